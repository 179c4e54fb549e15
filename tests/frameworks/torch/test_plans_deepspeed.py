"""Random DeepSpeed configs are an error exactly when DeepSpeed's own reader refuses them."""

import json
import os
import random
import subprocess
from pathlib import Path
from types import SimpleNamespace

os.environ["DS_ACCELERATOR"] = "cpu"

MODEL = Path(__file__).resolve().parents[2] / "truth" / "torch" / "models" / "tiny_llama.config.json"
BATCH_SIZES = {
    "train_batch_size": [4, 6, 8, 16, 24],
    "train_micro_batch_size_per_gpu": [1, 1, 2, 3, 0],
    "gradient_accumulation_steps": [1, 2, 4],
}
SETTINGS = {
    "stage": [0, 1, 2, 3, 3, 4, "3"],
    "offload_param": [{"device": "cpu"}, {"device": "gpu"}, {"device": "none"}, True, None, {"devise": "cpu"}]
    + [{"device": "cpu", "buffer_size": 0.5}, {"pin_memory": "maybe"}, {"buffer_count": "auto"}],
    "offload_optimizer": [{"device": "cpu", "pin_memory": True}, {"device": "CPU"}, {"device": "cpu", "ratio": 0.5}],
    "offload_params": [{"device": "cpu"}, "auto"],
    "reduce_bucket_size": [5e8, "auto", 0, "5e8", "500000"],
    "stage3_prefetch_bucket_size": [15099494.4, 0, -1, "auto"],
    "param_persistence_threshold": [1e4, "many", None],
    "stage3_gather_16bit_weights_on_model_save": [True, "true", "maybe"],
    "overlap_comm": [True, None, 2],
    "mics_shard_size": [2],
    "leaf_module": [{"classes": ["LlamaMLP"]}, {"classes": "LlamaMLP"}, {"class": ["LlamaMLP"]}],
    "cpu_offload": [True, False],
    "cpu_offload_param": [True],
    "compute_grad_norm": [True, False],
    "prefetch_bucket_size": [10, "auto"],
    "stage3_gather_fp16_weights_on_model_save": [True],
}
SECTIONS = {
    "fp16": [True, {"enabled": True, "loss_scale": 0}, {"opt_level": "O2"}, {"fp16_master_weights_and_grads": True}],
    "bf16": [False, None, {"enabled": "auto"}, {"loss_scale": 0}, {"loss_scale": "auto"}],
    "zero_optimization": [True, False, 3, {}],
    "communication_data_type": ["FP16", "float16"],
    "gradient_allreduce_op": ["sum", "mean", "max"],
}


def draw(rng):
    config = {name: rng.choice(values) for name, values in BATCH_SIZES.items() if rng.random() < 0.4}
    if "train_batch_size" not in config:
        config.setdefault("train_micro_batch_size_per_gpu", 1)
    config["zero_optimization"] = {"stage": 3} | {
        name: rng.choice(SETTINGS[name]) for name in rng.sample(list(SETTINGS), 2)
    }
    config |= {name: {"enabled": True} for name in ("fp16", "bf16") if rng.random() < 0.25}
    return config | {name: rng.choice(values) for name, values in SECTIONS.items() if rng.random() < 0.1}


def is_refused(config, devices, monkeypatch):
    from deepspeed.runtime import config as reader

    monkeypatch.setattr(reader, "dist", SimpleNamespace(get_rank=lambda: 0, get_world_size=lambda: devices))
    try:
        reader.DeepSpeedConfig(json.loads(json.dumps(config)))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def test_random_configs_get_the_real_verdict(tmp_path, monkeypatch):
    rng, differences, refused = random.Random(os.environ.get("SHARDLENS_SEED", "1")), [], 0
    count = 2 * int(os.environ.get("SHARDLENS_PLANS", "300"))
    for _ in range(count):
        config, devices = draw(rng), rng.choice([1, 2, 4])
        (tmp_path / "ds.json").write_text(json.dumps(config))
        command = [os.environ["SHARDLENS"], "check", tmp_path / "ds.json", "--model", MODEL, "--devices", str(devices)]
        status = subprocess.run(command, capture_output=True, check=False).returncode
        error = is_refused(config, devices, monkeypatch)
        refused += error is not None
        if status != (error is not None):
            differences.append((config, devices, status, error))
    assert differences == []
    assert 0 < refused < count
