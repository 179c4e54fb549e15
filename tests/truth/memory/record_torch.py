#!/usr/bin/env python3
"""Record the peak of torch's memory tracker over two Transformers training steps, run on fake tensors.

    record_torch.py torch.jsonl     measure the rows that have no "bytes" yet

A row with several devices is measured as rank 0 of torch's fake process group.
"""

import contextlib
import json
import pathlib
import sys

import peft
import torch
import torch.distributed as dist
import transformers
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers.distributed import DistributedConfig

FOLDER = pathlib.Path(__file__).parent
OPTIMIZERS = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}


class Tracker(MemTracker):
    """Without the gradient hooks, which frozen parameters refuse. They only label memory, and add none."""

    def _track_module_params_and_buffers(self, module, install_grad_hooks=True):
        return super()._track_module_params_and_buffers(module, install_grad_hooks=False)


@contextlib.contextmanager
def fake_mesh(devices):
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=devices)
    try:
        yield dist.init_device_mesh("cpu", (devices,))
    finally:
        dist.destroy_process_group()


def split(model, devices):
    """Apply the model's own `tp_plan`, as `from_pretrained` does."""
    settings, _, mesh = type(model).prepare_distribute_model(DistributedConfig(tp_size=devices))
    return type(model).maybe_distribute_model(model, settings, mesh)


def build(row):
    settings = {**json.loads((FOLDER / row["model"]).read_text()), **row["config"]}
    config = transformers.AutoConfig.for_model(**settings)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, row["dtype"]))
    if row["strategy"] == "tp":
        model = split(model, row["devices"])
    if row["checkpointing"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if row["lora_rank"]:
        lora = peft.LoraConfig(r=row["lora_rank"], target_modules=row["lora_targets"], task_type="CAUSAL_LM")
        model = peft.get_peft_model(model, lora, low_cpu_mem_usage=True)
    return model.train()


def make_fake(model):
    """Swap each meta tensor for a fake one on the CPU, keeping ties."""
    fakes = {}
    for module in model.modules():
        for name, old in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            new = torch.empty(getattr(old, "_local_tensor", old).shape, dtype=old.dtype)
            if isinstance(old, DTensor):
                new = DTensor.from_local(new, old.device_mesh, old.placements, shape=old.shape, stride=old.stride())
            if isinstance(old, torch.nn.Parameter):
                new = torch.nn.Parameter(new, old.requires_grad)
            setattr(module, name, fakes.setdefault(id(old), (old, new))[1])


def shard(model, mesh):
    for module in list(model.modules()):
        if type(module).__name__ in model._no_split_modules:
            fully_shard(module, mesh=mesh)
    fully_shard(model, mesh=mesh)


def measure(row):
    with fake_mesh(row["devices"]) as mesh:
        return run_steps(build(row), mesh, row)


def run_steps(model, mesh, row):
    with FakeTensorMode(allow_non_fake_inputs=True):
        make_fake(model)
        tokens = torch.zeros(row["batch_size"], row["sequence_length"], dtype=torch.long)
        if row["strategy"] == "fsdp2":
            shard(model, mesh)
        optimizer = OPTIMIZERS[row["optimizer"]]([p for p in model.parameters() if p.requires_grad], foreach=False)
        tracker = Tracker()
        tracker.track_external(model, optimizer)
        with tracker:
            for _ in range(2):  # the optimizer's state exists only from the second step on
                outputs = model(input_ids=tokens, labels=tokens, use_cache=False)
                loss = outputs.loss
                del outputs  # as Trainer does
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                tracker.reset_mod_stats()
        return tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]


def main(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for row in rows:
        if "bytes" not in row:
            row["bytes"] = measure(row)
            print(row["id"], row["bytes"], flush=True)
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
