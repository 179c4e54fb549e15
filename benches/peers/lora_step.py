"""Times one LoRA step (y, dx, dA and dB in float32, factored, the kernel frozen) in JAX or PyTorch, on the CPU.

JAX shards the layer over simulated devices. PyTorch runs it whole, which shows what the machine's BLAS can do.
Prints the median seconds of a step.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from typing import Any


def shapes(args: argparse.Namespace) -> dict[str, tuple[int, int]]:
    return {
        "x": (args.tokens, args.inputs),
        "kernel": (args.inputs, args.outputs),
        "a": (args.inputs, args.rank),
        "b": (args.rank, args.outputs),
        "dy": (args.tokens, args.outputs),
    }


def step(x: Any, kernel: Any, a: Any, b: Any, dy: Any) -> dict[str, Any]:
    hidden = x @ a
    d_hidden = dy @ b.T
    return {
        "y": x @ kernel + hidden @ b,
        "dx": dy @ kernel.T + d_hidden @ a.T,
        "da": x.T @ d_hidden,
        "db": hidden.T @ dy,
    }


def prepare_jax(args: argparse.Namespace) -> Callable[[], object]:
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", args.devices)
    mesh = jax.sharding.Mesh(jax.devices(), ("model",))
    inputs, outputs = (None, "model") if args.split == "column" else ("model", None)
    specs = {
        "x": (None, inputs),
        "kernel": (inputs, outputs),
        "a": (inputs, None),
        "b": (None, outputs),
        "dy": (None, outputs),
    }
    at = {name: jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec)) for name, spec in specs.items()}
    key = jax.random.key(0)
    arrays = [jax.device_put(jax.random.normal(key, shape), at[name]) for name, shape in shapes(args).items()]
    compiled = jax.jit(step, out_shardings={"y": at["dy"], "dx": at["x"], "da": at["a"], "db": at["b"]})
    return lambda: jax.block_until_ready(compiled(*arrays))


def prepare_torch(args: argparse.Namespace) -> Callable[[], object]:
    import torch

    torch.set_num_threads(args.threads)
    arrays = [torch.randn(shape) for shape in shapes(args).values()]
    return lambda: step(*arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["jax", "torch"])
    parser.add_argument("--split", choices=["column", "row"], default="column")
    defaults = {"devices": 8, "tokens": 512, "inputs": 4096, "outputs": 14336, "rank": 16, "runs": 7}
    for name, default in {**defaults, "threads": os.cpu_count()}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()

    run = prepare_jax(args) if args.peer == "jax" else prepare_torch(args)
    run()
    times = []
    for _ in range(args.runs):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    print(statistics.median(times))


if __name__ == "__main__":
    main()
