"""Try a sharding plan on real devices, and compare what JAX does with what shardlens predicted.

    python probe.py                   on this host's devices
    python probe.py --simulate        on simulated CPU devices
    python probe.py --distributed     on every host of a TPU pod, or of a Slurm or MPI job
    python probe.py --coordinator HOST:PORT --processes N --process I

It exits with 0 when every variable lands as predicted and every layer's LoRA step matches the unsharded one.
"""

import argparse
import math
import os
import string
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

PLAN: dict[str, Any] = {}
DEVICES = math.prod(PLAN["mesh"].values())


def start() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--process", type=int)
    args = parser.parse_args()
    if args.simulate:
        count = DEVICES // (args.processes or 1)
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count={count}"
        jax.config.update("jax_platforms", "cpu")
    if args.distributed or args.coordinator:
        jax.distributed.initialize(args.coordinator, args.processes, args.process)
    if jax.device_count() < DEVICES:
        sys.exit(
            f"The plan needs {DEVICES} devices, and JAX has {jax.device_count()}. Pass --simulate to simulate them."
        )
    jax.config.update("jax_default_matmul_precision", "highest")


def sharding(spec: list[list[str]], axes: dict[str, int]) -> Any:
    devices = np.array(jax.devices()[: math.prod(axes.values())]).reshape(tuple(axes.values()))
    return NamedSharding(Mesh(devices, tuple(axes)), PartitionSpec(*(tuple(names) or None for names in spec)))


def place(whole: Any, spec: list[list[str]], axes: dict[str, int] = PLAN["mesh"]) -> Any:
    """Every host has the same seeded array, and hands its own devices their parts."""
    return jax.make_array_from_callback(whole.shape, sharding(spec, axes), lambda index: whole[index])


def check_variable(variable: dict[str, Any]) -> tuple[bool, str]:
    try:
        target = sharding(variable["spec"], variable.get("mesh", PLAN["mesh"]))
        array = jax.jit(lambda: jnp.zeros(variable["shape"], jnp.int8), out_shardings=target)()
    except Exception as error:  # JAX has no one class for a spec that it refuses.
        return "refused" in variable, f"refused, predicted {variable.get('refused', 'to fit')}: {str(error)!r}"
    shapes = sorted({shard.data.shape for shard in array.addressable_shards})
    predicted = [tuple(shape) for shape in variable.get("shards", [])]
    return set(shapes) <= set(predicted), f"shards {shapes}, predicted {predicted or variable['refused']}"


def check_layer(layer: dict[str, Any]) -> tuple[bool, str]:
    """An embedding is run as a product too, which is what looking up rows amounts to."""
    variables = [PLAN["variables"][index] for index in layer["weights"]]
    shape, contracts = variables[0]["shape"], layer["contracts"]
    keeps = [d for d in range(len(shape)) if d not in contracts]
    letters = string.ascii_lowercase[: len(shape)]
    equation = f"T{''.join(letters[d] for d in contracts)},{letters}->T{''.join(letters[d] for d in keeps)}"

    def step(x: Any, dy: Any, kernel: Any, *factors: Any) -> list[Any]:
        def forward(x: Any, *factors: Any) -> Any:
            return jnp.einsum(equation, x, kernel + layer["scale"] * jnp.matmul(*factors) if factors else kernel)

        y, backward = jax.vjp(forward, x, *factors)
        return [y, *backward(dy)]

    random = np.random.default_rng(0)
    activations = [[PLAN["tokens"], *(shape[d] for d in side)] for side in (contracts, keeps)]
    wholes = [random.standard_normal(size, np.float32) for size in activations + [v["shape"] for v in variables]]
    by_token = (
        [PLAN["batch_axes"]] if PLAN["tokens"] % math.prod(map(PLAN["mesh"].get, PLAN["batch_axes"])) == 0 else []
    )
    placed = [place(whole, by_token) for whole in wholes[:2]]
    placed += [place(whole, v["spec"], v.get("mesh", PLAN["mesh"])) for whole, v in zip(wholes[2:], variables)]
    results = jax.block_until_ready(jax.jit(step)(*placed))
    expected = jax.jit(step)(*jax.device_put(wholes, jax.local_devices(backend="cpu")[0]))
    errors = [
        np.abs(np.asarray(shard.data) - wanted[shard.index]).max() / np.abs(wanted).max()
        for result, wanted in zip(results, map(np.asarray, expected))
        for shard in result.addressable_shards
    ]
    error = np.max(errors, initial=0)
    return error <= PLAN["tolerance"], f"worst error {error:.1e}"


def main() -> int:
    start()
    differences = 0
    for check, items in [(check_variable, PLAN["variables"]), (check_layer, PLAN["layers"])]:
        for item in items:
            agrees, detail = check(item)
            differences += not agrees
            if jax.process_index() == 0 or not agrees:
                print("ok     " if agrees else "DIFFERS", repr(item["path"]), detail, flush=True)
    refused = any("refused" in variable for variable in PLAN["variables"])
    verdict = "JAX refuses the plan, as predicted" if refused else "all as predicted"
    print(f"Process {jax.process_index()}:", f"{differences} differ from the prediction" if differences else verdict)
    return 1 if differences or refused else 0


if __name__ == "__main__":
    sys.exit(main())
