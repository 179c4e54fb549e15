"""Remake `saved.jsonl` and `files/` with the real torch, transformers and PEFT: python record.py."""

import argparse
import json
import shutil
import tempfile
from collections import OrderedDict
from pathlib import Path

import peft
import torch
import torch.distributed.checkpoint
import transformers
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
MODELS = HERE.parent / "truth/torch/models"
ADAPTERS = {
    "dora": ("tiny_llama", {"target_modules": ["q_proj"], "use_dora": True}),
    "head-copy": ("tiny_llama_tied", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head", "norm"]}),
    "vocabulary": ("tiny_llama", {"target_modules": ["embed_tokens", "lm_head"]}),
    "tied-vocabulary": ("tiny_llama_tied", {"target_modules": ["embed_tokens", "lm_head"]}),
    "biases": ("tiny_llama_bias", {"target_modules": ["q_proj"], "bias": "all", "lora_bias": True}),
    "ranks": ("tiny_llama", {"target_modules": ["q_proj", "v_proj"], "rank_pattern": {"v_proj": 2}}),
    "conv1d": ("tiny_gpt2", {"target_modules": "all-linear"}),
    "experts": ("tiny_mixtral", {"target_modules": "all-linear"}),
    "token-rows": ("tiny_llama", {"target_modules": ["q_proj"], "trainable_token_indices": [1, 2, 3]}),
    "tied-token-rows": ("tiny_llama_tied", {"target_modules": ["q_proj"], "trainable_token_indices": [1, 2]}),
    "fused": ("tiny_phi3", {"target_modules": "all-linear"}),
    "seq2seq": ("tiny_t5", {}),
}


def build(name):
    fields = json.loads((MODELS / f"{name}.config.json").read_text())
    config = transformers.AutoConfig.for_model(**fields)
    return getattr(transformers, fields["architectures"][0])(config)


def saved(model, /, **row):
    """The names and shapes that `save_pretrained` writes, with the adapter's config if there is one."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        tensors = load_file(next(Path(folder).glob("*.safetensors")))
        for config in Path(folder).glob("adapter_config.json"):
            row["adapter"] = {key: value for key, value in json.loads(config.read_text()).items() if value}
    return {**row, "tensors": {name: list(tensor.shape) for name, tensor in tensors.items()}}


def record_names():
    names = [path.name.split(".")[0] for path in sorted(MODELS.glob("tiny_*.config.json"))]
    rows = [saved(build(name), id=name, model=name) for name in names]
    for label, (name, fields) in ADAPTERS.items():
        rows.append(saved(peft.get_peft_model(build(name), peft.LoraConfig(r=4, **fields)), id=label, model=name))
    (HERE / "saved.jsonl").write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def record_pickles():
    """One small adapter in each form that `torch.save` gives it."""
    torch.manual_seed(0)
    files, layer = HERE / "files", "base_model.model.model.layers.0.self_attn"
    shared = torch.randn(4, 64)
    views = OrderedDict(
        [
            (f"{layer}.q_proj.lora_A.weight", shared[:, 32:]),
            (f"{layer}.q_proj.lora_B.weight", shared[:, :32].T),
            (f"{layer}.v_proj.lora_A.weight", torch.randn(6, 32).bfloat16()[2:]),
            (f"{layer}.v_proj.lora_B.weight", torch.nn.Parameter(torch.randn(16, 4).half())),
        ]
    )
    save_file({name: view.detach().contiguous() for name, view in views.items()}, files / "views.safetensors")
    torch.save(views, files / "zip.bin")
    torch.save(views, files / "legacy.bin", _use_new_zipfile_serialization=False)
    torch.save(views, files / "legacy-4.bin", _use_new_zipfile_serialization=False, pickle_protocol=4)
    training = {"step": 2**40, "args": argparse.Namespace(rate=0.1, tags={"a"}), "module": views}
    torch.save(training, files / "nested.pt", pickle_protocol=5)
    torch.save({"state": {0: {"exp_avg": shared}}, "param_groups": [{"lr": 0.1}]}, files / "optimizer.pt")
    beside = {"classifier_state_dict": {"weight": torch.randn(2, 32)}, "optimizer": {"state": {0: {"exp_avg": shared}}}}
    torch.save({"lora_state_dict": views, **beside}, files / "classifier.pt")
    torch.save({f"{layer}.q_proj.ia3_l": torch.ones(32, 1)}, files / "ia3.bin")
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.checkpoint.save({"small": torch.ones(2), "large": shared}, checkpoint_id=folder)
        shutil.copy(Path(folder) / "__0_0.distcp", files / "rank0.distcp")
    torch.save({}, files / "nothing.bin")


if __name__ == "__main__":
    record_pickles()
    record_names()
