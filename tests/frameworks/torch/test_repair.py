"""`shardlens repair` against the real PEFT, torch and safetensors."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

RECORDED = Path(__file__).parents[2] / "truth/torch/checkpoints"
WEIGHTS = "adapter_model.safetensors"


def repair(folder, *inputs):
    """Repair into a new adapter folder."""
    config = RECORDED / "healthy/adapter_config.json"
    options = [config, "--model", RECORDED / "healthy/config.json", "--output", folder / WEIGHTS]
    subprocess.run([os.environ["SHARDLENS"], "repair", *inputs, *options], check=True)
    return folder


def loaded(folder):
    """The LoRA tensors that PEFT ends up with."""
    base = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(RECORDED / "healthy/config.json"))
    return get_peft_model_state_dict(PeftModel.from_pretrained(base, folder), save_embedding_layers=False)


def same(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_peft_loads_the_repaired_half_head(tmp_path):
    broken = RECORDED / "half_lm_head"
    with pytest.raises(RuntimeError, match="size mismatch"):
        loaded(broken)
    factors = {name: tensor for name, tensor in load_file(broken / WEIGHTS).items() if "lora_" in name}
    assert same(loaded(repair(tmp_path / "out", broken / WEIGHTS)), factors)


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
def test_peft_skips_prefixed_names_until_they_are_repaired(tmp_path):
    tensors = load_file(RECORDED / "healthy" / WEIGHTS)
    save_file({f"_orig_mod.{name}": tensor for name, tensor in tensors.items()}, tmp_path / WEIGHTS)
    shutil.copy(RECORDED / "healthy/adapter_config.json", tmp_path)
    assert not same(loaded(tmp_path), tensors)
    assert same(loaded(repair(tmp_path / "out", tmp_path / WEIGHTS)), tensors)


@pytest.mark.parametrize("zipped", [True, False])
def test_joins_views_that_torch_saved(tmp_path, zipped):
    full = load_file(RECORDED / "tp2_shards/full" / WEIGHTS)
    files = [tmp_path / f"dp_rank_00_tp_rank_{rank:02}_pp_rank_00.pt" for rank in range(2)]
    for rank, file in enumerate(files):
        views = dict(full)
        for name, tensor in full.items():
            by_rows = "o_proj" in name or "down_proj" in name
            if by_rows == ("lora_A" in name):
                views[name] = tensor.chunk(2, dim=int(by_rows))[rank]
        torch.save(views, file, _use_new_zipfile_serialization=zipped)
    assert same(loaded(repair(tmp_path / "out", *files)), full)


def test_joins_the_local_parts_of_dtensors(tmp_path):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    full = load_file(RECORDED / "tp2_shards/full" / WEIGHTS)
    files = [tmp_path / f"rank{rank}.pt" for rank in range(2)]
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    try:
        mesh = init_device_mesh("cpu", (2,))
        for rank, file in enumerate(files):
            parts = {name: DTensor.from_local(whole.chunk(2)[rank], mesh, [Shard(0)]) for name, whole in full.items()}
            torch.save(parts, file)
    finally:
        torch.distributed.destroy_process_group()
    assert same(loaded(repair(tmp_path / "out", *files)), full)
