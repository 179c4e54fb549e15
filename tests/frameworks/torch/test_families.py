"""Every family against the real model on the meta device, under whichever Transformers is installed.

A model must have the real names and shapes, or a gap that says that it may not. So must its adapter.
"""

import json
import os
import pathlib
import subprocess
import sys

import pytest
import torch
import transformers
from transformers.models.auto import modeling_auto

sys.path.insert(0, str(pathlib.Path(__file__).parents[2] / "torch_models"))
import architectures  # noqa: E402

FAMILIES = dict(architectures.families())
LANGUAGE = {*modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES}
ADAPTED = """gemma4 glm4_moe gpt_oss lfm2 llama4_text mistral3 phimoe qwen3_5 qwen3_vl vit whisper""".split()
architectures.quieten()


def check(folder, config, *others):
    """The report's variables, or `None` if it has a gap or the model is past a limit."""
    (folder / "config.json").write_text(json.dumps(config))
    command = [os.environ["SHARDLENS"], "check", folder / "config.json", *others, "--format", "json"]
    done = subprocess.run([*command, "--pin", f"transformers=={transformers.__version__}"], capture_output=True)
    # Under Transformers 4 each expert is a module, and LongCat has too many.
    if done.returncode == 2 and b"step limit" in done.stderr:
        return None
    assert done.returncode == 0, (config, done.stderr, done.stdout[:2000])
    report = json.loads(done.stdout)
    return report["variables"] if report["status"] == "passed" else None


def listed(variables):
    return [f"{variable['path']}:{','.join(map(str, variable['shape']))}" for variable in variables]


def is_exact(folder, case):
    variables = check(folder, case["config"])
    assert variables is None or listed(variables) == case["parameters"].replace(":frozen", "").split(), case["config"]
    return variables is not None


@pytest.mark.parametrize("model_type", FAMILIES)
def test_a_model_is_exact_or_has_a_gap(tmp_path, model_type):
    for case in architectures.cases(model_type, FAMILIES[model_type]):
        is_exact(tmp_path, case)


def test_nine_in_ten_language_models_are_exact(tmp_path):
    cases = [architectures.default(name, FAMILIES[name][0]) for name in sorted(LANGUAGE & FAMILIES.keys())]
    exact = [is_exact(tmp_path, case) for case in cases if case]
    print(f"{sum(exact)} of {len(exact)} are exact")
    assert sum(exact) >= 0.9 * len(exact) > 100


@pytest.mark.parametrize("model_type", ADAPTED)
def test_all_linear_finds_what_peft_does(tmp_path, model_type):
    import peft

    case = architectures.varied(model_type, FAMILIES[model_type][0], 0)
    with torch.device("meta"):
        adapter = peft.LoraConfig(r=2, target_modules="all-linear")
        model = peft.get_peft_model(architectures.build(case["config"]), adapter)
    variables = check(tmp_path, case["config"], "--lora-rank", "2", "--lora-targets", "all-linear")
    wanted = [f"{name}:{','.join(map(str, p.shape))}" for name, p in model.named_parameters() if p.requires_grad]
    assert sorted(listed(v for v in variables if v["trainable"])) == sorted(wanted)
