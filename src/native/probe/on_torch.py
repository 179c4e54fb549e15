"""Try a sharding plan on real devices, and compare what PyTorch does with what shardlens predicted.

    torchrun --nproc-per-node N probe.py          on GPUs with NCCL; add torchrun's options for several hosts
    torchrun --nproc-per-node N probe.py --cpu    on CPU processes with gloo

It exits with 0 when every variable lands as predicted and every layer's LoRA step matches the unsharded one.
"""

import argparse
import functools
import math
import os
import sys
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

PLAN: dict[str, Any] = {}
DEVICES = math.prod(PLAN["mesh"].values())


def start() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cpu", action="store_true")
    on_gpu = not parser.parse_args().cpu and torch.cuda.is_available()
    if int(os.environ.get("WORLD_SIZE", "0")) != DEVICES:
        sys.exit(f"The plan needs {DEVICES} processes: torchrun --nproc-per-node {DEVICES} {sys.argv[0]}")
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if on_gpu else "gloo")


@functools.cache
def mesh(*sizes: int) -> Any:
    return init_device_mesh("cuda" if dist.get_backend() == "nccl" else "cpu", sizes or tuple(PLAN["mesh"].values()))


def placements(spec: list[list[str]]) -> list[Any]:
    dimension_of = {axis: dimension for dimension, axes in enumerate(spec) for axis in axes}
    return [Shard(dimension_of[axis]) if axis in dimension_of else Replicate() for axis in PLAN["mesh"]]


def store(whole: Any, variable: dict[str, Any]) -> Any:
    """The variable as a DTensor. A packed dimension becomes two, and a flat variable is padded."""
    if "flat" in variable:
        pieces = variable["flat"]
        padded = torch.nn.functional.pad(whole.flatten(), (0, -whole.numel() % pieces))
        return distribute_tensor(padded, mesh(DEVICES // pieces, pieces), [Replicate(), Shard(0)])
    if "packs" in variable:
        dimension = next(d for d, axes in enumerate(variable["spec"]) if axes)
        packs, pieces = variable["packs"][dimension], variable["pieces"][dimension]
        unpacked = whole.unflatten(dimension, (packs, -1))
        return distribute_tensor(unpacked, mesh(pieces, DEVICES // pieces), [Shard(dimension + 1), Replicate()])
    return distribute_tensor(whole, mesh(), placements(variable["spec"]))


def use(stored: Any, variable: dict[str, Any]) -> Any:
    """What a product sees: the variable as it is stored, or gathered where the layout only stores it."""
    if "flat" in variable or "packs" in variable:
        whole = stored.full_tensor().flatten()[: math.prod(variable["shape"])].view(variable["shape"])
        return DTensor.from_local(whole, mesh(), placements([]))
    return stored.redistribute(mesh(), placements([])) if PLAN["gathers_weights"] else stored


def check_variable(variable: dict[str, Any]) -> tuple[bool, str]:
    try:
        shape = list(store(torch.empty(variable["shape"], device="meta"), variable).to_local().shape)
    except Exception as error:  # PyTorch has no one class for a placement that it refuses.
        return "refused" in variable, f"refused, predicted {variable.get('refused', 'to fit')}: {str(error)!r}"
    if "packs" in variable:
        dimension = next(d for d, axes in enumerate(variable["spec"]) if axes)
        shape[dimension : dimension + 2] = [shape[dimension] * shape[dimension + 1]]
    shards = variable.get("shards", [variable.get("refused")])
    predicted = shards[dist.get_rank() % len(shards)]
    return shape == predicted, f"shard {shape}, predicted {predicted}"


def step(layer: dict[str, Any], x: Any, dy: Any, kernel: Any, *factors: Any) -> Any:
    """An embedding is run as a product too, which is what looking up rows amounts to."""
    y = x @ (kernel if layer["contracts"] == [0] else kernel.T)
    if factors:
        y = y + layer["scale"] * (x @ factors[0].T @ factors[1].T)
    y.backward(dy)
    return y.detach()


def check_layer(layer: dict[str, Any]) -> tuple[bool, str]:
    variables = [PLAN["variables"][index] for index in layer["weights"]]
    shape, contracted = variables[0]["shape"], layer["contracts"][0]
    if len(shape) > 2:
        return True, "placed, but not run: only matrices are"
    torch.manual_seed(0)
    activations = [[PLAN["tokens"], shape[side]] for side in (contracted, 1 - contracted)]
    wholes = [torch.randn(size) for size in activations + [variable["shape"] for variable in variables]]
    placed = [distribute_tensor(whole.clone(), mesh(), placements([PLAN["batch_axes"]])) for whole in wholes[:2]]
    placed += [store(whole.clone(), variable) for whole, variable in zip(wholes[2:], variables)]
    differentiated = [0, *range(3, len(wholes))]
    for index in differentiated:
        wholes[index].requires_grad_()
        placed[index].requires_grad_()
    pairs = [(step(layer, *placed[:2], *map(use, placed[2:], variables)), step(layer, *wholes))]
    pairs += [(placed[index].grad, wholes[index].grad) for index in differentiated]
    errors = [
        (found.full_tensor().cpu().flatten()[: wanted.numel()] - wanted.flatten()).abs().max() / wanted.abs().max()
        for found, wanted in pairs
    ]
    error = float(torch.stack(errors).max())
    return error <= PLAN["tolerance"], f"worst error {error:.1e}"


def main() -> int:
    start()
    rank, differences = dist.get_rank(), 0
    for check, items in [(check_variable, PLAN["variables"]), (check_layer, PLAN["layers"])]:
        for item in items:
            agrees, detail = check(item)
            differences += not agrees
            if rank == 0 or not agrees:
                print("ok     " if agrees else f"DIFFERS on rank {rank}", repr(item["path"]), detail, flush=True)
    refused = any("refused" in variable for variable in PLAN["variables"])
    verdict = "PyTorch refuses the plan, as predicted" if refused else "all as predicted"
    print(
        f"Rank {rank}: {f'{differences} differ from the prediction' if differences else verdict}\n", end="", flush=True
    )
    # torchrun ends all ranks when one fails, so none leaves before all have spoken.
    dist.barrier()
    dist.destroy_process_group()
    return 1 if differences or refused else 0


if __name__ == "__main__":
    sys.exit(main())
