"""Suggested plans, run on real gloo ranks: a `tp_plan` must give the unsharded logits, and ZeRO must take a step."""

import json
import os
import pathlib
import subprocess
import sys

import pytest

TRUTH = pathlib.Path(__file__).parents[2] / "truth" / "torch"

# Model, strategy, devices and LoRA targets.
CASES = [
    ("tiny_llama", "tp", 2, ["q_proj", "o_proj", "down_proj"]),
    ("tiny_qwen3", "tp", 3, ["q_proj", "o_proj"]),
    ("tiny_phi3", "tp", 2, ["qkv_proj", "gate_up_proj"]),
    ("tiny_mixtral", "tp", 2, None),
    ("tiny_deepseek_v3", "tp", 2, None),
    ("tiny_opt", "tp", 2, None),
    ("tiny_bloom", "tp", 2, None),
    ("tiny_gpt2", "zero3", 2, ["c_attn"]),
]


def case(name, strategy, devices, targets):
    config = TRUTH / "models" / f"{name}.config.json"
    target = "tp-plan" if strategy == "tp" else "deepspeed"
    command = [os.environ["SHARDLENS"], "suggest", "--model", config, "--devices", str(devices), "--target", target]
    adapter = targets and {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": 4, "target_modules": targets}
    if adapter:
        command += ["--lora-rank", "4", "--lora-targets", ",".join(targets)]
    source = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    layout = "\n".join(line for line in source.splitlines() if not line.startswith("#"))
    return dict(id=name, model=str(config), strategy=strategy, layout=layout, devices=devices, adapter=adapter)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    """How each case ran. The recorder forks its ranks, so it gets a process of its own."""
    folder = tmp_path_factory.mktemp("suggest")
    (folder / "in.jsonl").write_text("".join(json.dumps(case(*row)) + "\n" for row in CASES))
    subprocess.run(
        [sys.executable, TRUTH / "record.py", "cases", folder / "in.jsonl", folder / "out.jsonl"], check=False
    )
    return {note["id"]: note for note in map(json.loads, (folder / "out.notes.jsonl").read_text().splitlines())}


@pytest.mark.parametrize("name", [row[0] for row in CASES])
def test_the_plan_runs(notes, name):
    assert notes.get(name) == {"id": name, "run": "gloo"}
