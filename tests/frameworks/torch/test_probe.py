"""The torchrun form of `shardlens probe`, on gloo."""

import subprocess
import sys

import pytest
from probing import write_probe

PACKED = """
tp_plan = {"model.layers.*.mlp.gate_up_proj": "packed_colwise", "model.layers.*.mlp.down_proj": "rowwise"}
"""
FSDP = "distributed_type: FSDP\nnum_processes: 3\nfsdp_config:\n  fsdp_version: 2\n"
LORA = ["--lora-rank=2", "--lora-targets=q_proj,up_proj,down_proj,embed_tokens"]


def torchrun(script, processes):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launcher, f"--nproc-per-node={processes}", script, "--cpu"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900)
    return result.stdout, result.returncode


@pytest.mark.parametrize(
    ("plan", "model", "devices", "options", "shard"),
    [
        ('tp_plan = "auto"', "tiny_llama", 2, LORA, [88, 64]),
        (PACKED, "tiny_phi3", 3, [], [86, 96]),
        ('{"zero_optimization": {"stage": 3}}', "tiny_llama", 3, LORA, [3755]),
        (FSDP, "tiny_llama", 3, LORA, [59, 64]),
    ],
    ids=["tensor-parallel", "packed-and-uneven", "zero-3", "fsdp-with-an-empty-rank"],
)
def test_shards_and_steps_are_as_predicted(tmp_path, plan, model, devices, options, shard):
    output, status = torchrun(write_probe(tmp_path, plan, f"torch/{model}", f"--devices={devices}", *options), devices)
    assert status == 0 and output.count("all as predicted") == devices, output
    assert f"shard {shard}, predicted {shard}" in output and "down_proj' worst error" in output, output


def test_a_wrong_prediction_is_noticed_on_its_rank(tmp_path):
    script = write_probe(tmp_path, 'tp_plan = "auto"', "torch/tiny_llama", "--devices=2", "--layer=lm_head")
    script.write_text(script.read_text().replace('"shards": [[128, 64]]', '"shards": [[128, 64], [127, 64]]'))
    output, status = torchrun(script, 2)
    assert status != 0 and "DIFFERS on rank 1 'lm_head.weight'" in output, output
