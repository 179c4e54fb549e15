"""Record what PEFT makes of many LoraConfigs: the parameters that it adds or moves, or its refusal.

record.py OUT.jsonl             the cases below
record.py OUT.jsonl --random N  N seeded random ones instead, for a new release of PEFT
"""

import argparse
import copy
import functools
import json
import random
import warnings
from pathlib import Path

import peft
import torch
import transformers

TRUTH = Path(__file__).parent.parent / "truth/torch"
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
SEVEN = [*ATTENTION, "gate_proj", "up_proj", "down_proj"]
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]
FAMILIES = sorted(path.name[5:-12] for path in TRUTH.glob("models/tiny_*.config.json"))

CASES = [
    *[(name, {}) for name in FAMILIES],
    *[(name, {"target_modules": "all-linear"}) for name in FAMILIES],
    *[
        (name, {"target_modules": SEVEN})
        for name in ("phi3", "mixtral", "qwen3_moe", "deepseek_v3", "jamba", "gpt_oss")
    ],
    ("llama", {"target_modules": "ALL-LINEAR", "exclude_modules": ["down_proj", "layers.0.self_attn.q_proj"]}),
    ("llama", {"target_modules": "q_proj"}),
    ("llama", {"target_modules": ["proj"]}),
    ("llama", {"target_modules": []}),
    ("llama", {"target_modules": ["q_proj", "query"]}),
    ("llama", {"target_modules": ["mlp"]}),
    ("llama", {"target_modules": ["norm"]}),
    ("llama", {"target_modules": ".*mlp.*"}),
    ("llama", {"target_modules": r"(?!.*\.0\.).*\.(q|v)_proj"}),
    ("llama", {"target_modules": "*.q_proj"}),
    ("llama", {"target_modules": SEVEN, "exclude_modules": ".*self_attn.*"}),
    ("llama", {"target_modules": ["q_proj"], "exclude_modules": ["q_proj"]}),
    ("llama", {"target_modules": ["q_proj"], "exclude_modules": ".*"}),
    ("llama", {"layers_to_transform": 0}),
    ("llama", {"layers_to_transform": []}),
    ("llama", {"layers_to_transform": [7]}),
    ("llama", {"layers_to_transform": [1], "layers_pattern": "layers"}),
    ("llama", {"layers_to_transform": [1], "layers_pattern": ["h", "lay.*"]}),
    ("llama", {"layers_to_transform": [1], "layers_pattern": "h"}),
    ("llama", {"layers_pattern": "layers"}),
    ("llama", {"target_modules": "all-linear", "layers_to_transform": [0]}),
    ("llama", {"target_modules": "all-linear", "layers_pattern": "layers"}),
    ("llama", {"target_modules": ["model.layers.0.mlp.up_proj", "lm_head", "embed_tokens"], "layers_to_transform": 1}),
    ("t5", {"layers_to_transform": [1]}),
    ("t5", {"layers_to_transform": [1], "layers_pattern": "layer"}),
    ("llama", {"rank_pattern": {"proj": 2, "1.self_attn.q_proj": 3, "q_proj": 5, "^model.layers.0.*v_proj": 7}}),
    ("llama", {"alpha_pattern": {"v_proj": 3}, "use_rslora": True}),
    ("llama", {"rank_pattern": {"v_proj": 0}}),
    ("llama", {"r": 0}),
    ("llama", {"task_type": "CASUAL_LM"}),
    ("llama", {"modules_to_save": ["norm", "head"]}),
    ("llama", {"modules_to_save": ["layers"]}),
    ("llama", {"modules_to_save": ["layers.1"]}),
    ("llama", {"modules_to_save": ["self_attn"]}),
    ("llama", {"target_modules": ["q_proj", "lm_head"], "modules_to_save": ["lm_head"]}),
    ("llama_tied", {"modules_to_save": ["lm_head"]}),
    ("llama_tied", {"modules_to_save": ["embed_tokens"]}),
    ("llama_tied", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    ("llama_tied", {"modules_to_save": ["embed_tokens", "lm_head"], "ensure_weight_tying": True}),
    ("llama_tied", {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}),
    ("llama_tied", {"target_modules": ["embed_tokens", "lm_head"]}),
    ("llama_tied", {"target_modules": ["lm_head"], "use_dora": True}),
    ("llama_tied", {"target_modules": ["q_proj", "lm_head"], "ensure_weight_tying": True}),
    ("llama_tied", {"trainable_token_indices": [1, 2, 3]}),
    ("llama", {"trainable_token_indices": {"embed_tokens": [1, 2], "lm_head": [5]}}),
    ("llama", {"trainable_token_indices": [1], "modules_to_save": ["embed_tokens"]}),
    ("llama", {"target_modules": ["embed_tokens", "down_proj"], "use_dora": True}),
    ("llama", {"target_modules": ["embed_tokens"], "lora_bias": True}),
    ("llama", {"use_dora": True, "lora_bias": True}),
    ("llama", {"lora_bias": True, "init_lora_weights": "gaussian"}),
    ("llama", {"target_modules": [], "target_parameters": ["up_proj.weight"]}),
    ("llama", {"target_parameters": ["q_proj.weight"]}),
    ("llama", {"target_parameters": ["norm.weight"]}),
    ("llama", {"target_parameters": ["nothing"]}),
    ("llama_bias", {"bias": "all"}),
    ("llama_bias", {"bias": "all", "modules_to_save": ["up_proj"]}),
    ("llama_bias", {"bias": "lora_only", "lora_bias": True}),
    ("llama_bias", {"bias": "some"}),
    ("gpt2", {"target_modules": ["wte", "wpe", "c_proj"], "use_dora": True, "bias": "all"}),
    ("bert", {"target_modules": ["dense", "decoder"], "bias": "lora_only"}),
    ("bert", {"modules_to_save": ["cls"]}),
    ("bert", {"modules_to_save": ["decoder"]}),
    ("t5", {"target_modules": ["shared", "embed_tokens", "relative_attention_bias"]}),
    ("t5", {"modules_to_save": ["lm_head", "embed_tokens"]}),
    ("opt", {"target_modules": ["embed_positions", "fc1"]}),
    ("mamba", {"target_modules": ["conv1d"]}),
    ("mamba", {"target_modules": ["embeddings", "x_proj", "dt_proj"]}),
    ("mamba", {"target_modules": ["in_proj"], "target_parameters": ["A_log"]}),
    ("jamba", {"target_modules": ["conv1d"]}),
    ("jamba", {"target_modules": ["conv1d"], "r": 128, "use_dora": True}),
    ("jamba", {"target_modules": ["router"]}),
    ("jamba", {"target_parameters": ["experts.down_proj"]}),
    ("mixtral", {"target_modules": ["w1", "w2", "w3", "gate"]}),
    ("mixtral", {"target_modules": ["w1", "w2"]}),
    ("mixtral", {"target_modules": ["w2"], "layers_to_transform": [0]}),
    ("mixtral", {"target_modules": r".*\.0\..*(w1|w3|q_proj)"}),
    ("mixtral", {"target_modules": "nothing"}),
    ("mixtral", {"target_modules": ["experts"]}),
    ("mixtral", {"target_parameters": EXPERTS, "rank_pattern": {"experts.down_proj": 1}}),
    ("mixtral", {"target_modules": "all-linear", "lora_dropout": 0.05}),
    ("mixtral", {"target_modules": "all-linear", "use_dora": True}),
    ("mixtral", {"target_modules": ATTENTION, "modules_to_save": ["gate"], "lora_dropout": 0.05}),
    ("qwen3_moe", {"target_modules": ["gate_proj", "q_proj"]}),
    ("qwen3_moe", {"target_modules": ["mlp.gate", "down_proj"]}),
    ("qwen3_moe", {"target_modules": ".*_proj"}),
    ("qwen3_moe", {"target_modules": SEVEN, "rank_pattern": {"gate_up_proj": 3}, "use_rslora": True}),
    ("deepseek_v3", {"target_modules": ["shared_experts.gate_proj", "q_a_proj"]}),
    ("gpt_oss", {"target_modules": "all-linear", "target_parameters": ["1.mlp.experts.down_proj", "gate_up_proj"]}),
    ("gpt_oss", {"target_parameters": ["router.weight"], "bias": "lora_only"}),
    ("llama_classifier", {"task_type": "SEQ_CLS", "target_modules": "all-linear"}),
    ("llama_classifier", {"target_modules": "all-linear"}),
    ("llama_classifier", {"task_type": "SEQ_CLS", "target_modules": ["q_proj", "score"]}),
    ("bert_tokens", {"task_type": "TOKEN_CLS"}),
    ("bert_tokens", {"task_type": "TOKEN_CLS", "target_modules": "all-linear"}),
    ("bert_answers", {"task_type": "QUESTION_ANS"}),
    ("llama_half", {"use_dora": True, "modules_to_save": ["lm_head"], "target_modules": ["embed_tokens", "q_proj"]}),
]


def config_path(name):
    return next(TRUTH.glob(f"models*/tiny_{name}.config.json"))


@functools.cache
def base_model(name):
    config = transformers.AutoConfig.from_pretrained(config_path(name))
    with torch.device("meta"):
        return getattr(transformers, config.architectures[0])._from_config(config)


def random_case(rng):
    name = rng.choice(FAMILIES)
    modules = dict(base_model(name).named_modules())
    weighted = [path for path, module in modules.items() if hasattr(module, "weight")]
    likely = [path for path in weighted if modules[path].weight.ndim > 1]
    parameters = [path for path, _ in base_model(name).named_parameters()]

    def tails(paths, most):
        return [".".join(rng.choice(paths).split(".")[-rng.choice([1, 1, 1, 2, 3, 9]) :]) for _ in range(most)]

    targets = tails(likely, 3) + rng.sample([*SEVEN, "w1", "w2", "w3", "gate"], rng.choice([0, 0, 2, 11]))
    choices = {
        "exclude_modules": rng.choice([tails(likely, 2), r".*\.0\..*"]),
        "layers_to_transform": rng.choice([0, [1], [0, 1]]),
        "rank_pattern": dict.fromkeys(tails(likely, 2), 3),
        "modules_to_save": rng.choice([tails(weighted, 2), tails(list(modules)[1:], 1)]),
        "target_parameters": tails(parameters, 1),
        "bias": rng.choice(["all", "lora_only"]),
        "use_dora": True,
        "lora_bias": True,
        "ensure_weight_tying": True,
    }
    fields = {key: value for key, value in choices.items() if rng.random() < 0.15}
    regex = f".*({'|'.join(targets)})"
    return name, {"target_modules": rng.choice([targets, targets, targets, regex, "all-linear", None]), **fields}


def record(name, fields):
    adapter = {"peft_type": "LORA", "r": 4, **fields}
    row = {"model": str(config_path(name).relative_to(TRUTH)), "adapter": adapter}
    base = base_model(name)
    try:
        model = peft.get_peft_model(copy.deepcopy(base), peft.get_peft_config(copy.deepcopy(adapter)))
    except Exception as error:
        return {**row, "raises": f"{type(error).__name__}: {str(error).splitlines()[0]}"}
    unchanged = dict(base.named_parameters())
    changed = [
        f"{index} {path} {','.join(map(str, p.shape))} {str(p.dtype).removeprefix('torch.')}"
        + " trainable" * p.requires_grad
        for index, (path, p) in enumerate(model.base_model.model.named_parameters())
        if p.requires_grad or path not in unchanged
    ]
    return {**row, "totals": model.get_nb_trainable_parameters(), "changed": changed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--random", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cases = [random_case(random.Random(seed)) for seed in range(arguments.random)] if arguments.random else CASES
    arguments.out.write_text("".join(json.dumps(record(*case)) + "\n" for case in cases))


if __name__ == "__main__":
    main()
