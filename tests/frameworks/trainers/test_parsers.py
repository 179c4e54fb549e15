"""The recipes of `tests/recipes/cases.json` go through the trainer that $TRAINER names, and through shardlens.

Each `with_*.py` gives `keys()`, `parse(recipe)` and `adapt(parsed, model)` for one trainer.
"""

import importlib.metadata
import json
import os
import random
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
import yaml

os.environ |= {"DS_ACCELERATOR": "cpu", "AXOLOTL_DO_NOT_TRACK": "1", "USE_HF": "1"}

Keys = dict[str, Any]
NAME = os.environ["TRAINER"]
TESTS = Path(__file__).resolve().parents[2]
CASES = json.loads((TESTS / "recipes" / "cases.json").read_text())[NAME]
# With no pin, a key that only older releases take is a warning.
PACKAGE = {"swift": "ms-swift"}.get(NAME, NAME)
PIN = f"{PACKAGE}=={importlib.metadata.version(PACKAGE)}"
# ms-swift decorates its ring attention with what torch has since removed.
torch.jit.script = lambda function: function
trainer = importlib.import_module(f"with_{NAME}")


@pytest.fixture(scope="module", autouse=True)
def model(tmp_path_factory: pytest.TempPathFactory) -> Any:
    """A tiny Llama, in the folder that the recipes name."""
    from transformers import AutoConfig, AutoModelForCausalLM

    os.chdir(tmp_path_factory.mktemp("run"))
    config = AutoConfig.from_pretrained(TESTS / "truth" / "torch" / "models" / "tiny_llama.config.json")
    AutoModelForCausalLM.from_config(config).save_pretrained("tiny")
    return lambda: AutoModelForCausalLM.from_pretrained("tiny")


def recipe(*changes: Keys) -> Keys:
    keys = {key: value for change in (CASES["base"], *changes) for key, value in change.items()}
    return {key: "./tiny" if value == "Qwen/Qwen3-8B" else value for key, value in keys.items() if value is not None}


def check(keys: Keys) -> Keys:
    Path("recipe.yaml").write_text(yaml.safe_dump(keys))
    command = [os.environ["SHARDLENS"], "check", "recipe.yaml", "--devices", "1", "--pin", PIN, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    return json.loads(done.stdout)


def refusals(report: Keys) -> list[Keys]:
    return [it for it in report["findings"] if (it["severity"], it["code"]) == ("error", "invalid-config")]


@pytest.mark.parametrize("change", CASES["taken"], ids=json.dumps)
def test_settings_and_trained_weights_are_the_trainers(change: Keys, model: Any) -> None:
    report, (parsed, settings) = check(recipe(change)), trainer.parse(recipe(change))
    assert not refusals(report)
    assumed = {row["name"]: row["value"] for row in report["assumptions"]}
    assumed = {"accumulation": "1", "checkpointing": "false"} | assumed
    assert {name: assumed.get(name) for name in settings} == {name: json.dumps(it) for name, it in settings.items()}
    trained = sum(weight.numel() for weight in trainer.adapt(parsed, model()).parameters() if weight.requires_grad)
    assert report["parameters"]["trainable"] == trained


@pytest.mark.parametrize("change", CASES["refused"], ids=json.dumps)
def test_refusals_are_the_trainers(change: Keys, capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises((Exception, SystemExit)) as raised:
        trainer.parse(recipe(change))
    said = f"{raised.value} {capsys.readouterr().err}"
    quoted = [(finding.get("raises") or "").partition(": ")[2] for finding in refusals(check(recipe(change)))]
    assert any(all(part.strip() in said for part in quote.split("…")) for quote in quoted), (quoted, said)


def test_no_mixture_of_the_cases_is_refused_falsely() -> None:
    rng, taken = random.Random(0), 0
    for _ in range(50):
        keys = recipe(rng.choice(CASES["refused"] + CASES["taken"]), rng.choice(CASES["taken"]))
        try:
            trainer.parse(keys)
        except (Exception, SystemExit):
            continue
        taken += 1
        # Transformers refuses this one when the trainer is built.
        assert [it for it in refusals(check(keys)) if "purely quantized" not in (it.get("raises") or "")] == [], keys
    assert taken >= 10


def test_every_key_is_known() -> None:
    report = check(dict.fromkeys(set(trainer.keys()) - {"num_labels"}, 1) | recipe())
    said = [gap["what"] for gap in report["unchecked"]] + [finding["message"] for finding in report["findings"]]
    assert [text for text in said if "does not know as a key" in text or " the unknown key " in text] == []
