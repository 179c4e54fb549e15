"""Record `print(model)` of real models, plain and wrapped by PEFT, beside their `named_parameters()`."""

import json
from pathlib import Path

import peft
import transformers

HERE = Path(__file__).parent
MODELS = HERE.parent / "truth/torch/models"
WRAPPED = dict(target_modules=["embed_tokens", "q_proj", "down_proj"], modules_to_save=["lm_head", "norm"])
CASES = [
    *[(name, None) for name in ("llama_bias", "gemma3", "qwen3", "phi3", "gpt2", "opt", "falcon", "t5", "mixtral")],
    ("llama", dict(task_type="CAUSAL_LM", **WRAPPED)),
    ("llama", dict(use_dora=True, lora_dropout=0.1, **WRAPPED)),
    ("gpt2", dict(lora_bias=True, fan_in_fan_out=True)),
]


def record(name, adapter):
    config = transformers.AutoConfig.from_pretrained(MODELS / f"tiny_{name}.config.json")
    model = getattr(transformers, config.architectures[0])._from_config(config)
    if adapter:
        model = peft.get_peft_model(model, peft.LoraConfig(r=4, **adapter))
    parameters = [f"{path} {p.shape} {p.dtype} {p.requires_grad}" for path, p in model.named_parameters()]
    return {"model": name, "wrapped": bool(adapter), "printed": str(model), "parameters": "\n".join(parameters)}


if __name__ == "__main__":
    (HERE / "printed.jsonl").write_text("".join(json.dumps(record(*case)) + "\n" for case in CASES))
