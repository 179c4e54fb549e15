"""Layout maps, run through the installed Keras and through shardlens.

$SHARDLENS_RANDOM_MAPS sets how many random maps are tried, and $SHARDLENS_SEED which.
"""

import functools
import json
import os
import pathlib
import random
import subprocess
import sys

import pytest

TRUTH = pathlib.Path(__file__).parents[2] / "truth" / "keras"
sys.path[:0] = [str(TRUTH), str(pathlib.Path(__file__).parent)]

import jax  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402
import record  # noqa: E402
from random_maps import layout_source  # noqa: E402

MODELS = [
    ("gemma_tiny", 4, None),
    ("gemma_tiny", None, None),
    ("llama_tiny", 8, ("query", "feedforward_output_dense", "token_embedding")),
    ("gpt2_tiny", 6, None),
    ("bert_tiny", None, None),
    ("qwen_moe_tiny", 4, None),
    ("t5_1_1_base_2l", None, None),
    ("mistral_7b_2l", 16, None),
]
PLACEMENT_ERRORS = set(record.ERROR_KINDS.values())


@functools.cache
def inventory(config, rank, targets):
    return record.inventory(TRUTH / config, rank, targets and list(targets))


def shardlens(plan, config, devices, rank, targets, *more):
    options = ["--devices", str(devices), "--pin", f"keras=={keras.__version__}", "--format", "json"]
    options += ["--model", TRUTH / config] if config else []
    options += ["--lora-rank", str(rank)] if rank else []
    options += ["--lora-targets", ",".join(targets)] if targets else []
    done = subprocess.run([os.environ["SHARDLENS"], "check", plan, *options, *more], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def verdict_of(report):
    failed = [f for f in report["findings"] if f["severity"] == "error" and f["code"] in PLACEMENT_ERRORS]
    errors = {path: finding["code"] for finding in failed for path in finding["variables"]}
    return {
        "errors": errors,
        "shards": {v["path"]: v["shard_shape"] for v in report["variables"] if v["path"] not in errors},
    }


def is_mended(plan, config, devices, rank, targets):
    """Mend the plan in place. Whatever shardlens then says of it, Keras must say too."""
    report = shardlens(plan, config, devices, rank, targets, "--fix", "--unsafe-fixes")
    if any(finding["severity"] == "error" for finding in report["findings"]):
        return False
    assert record.verdict(inventory(config, rank, targets), plan.read_text(), devices) == verdict_of(report), (
        plan.read_text()
    )
    return True


def test_random_maps_get_the_same_verdict_and_are_mended(tmp_path):
    source_of_chance = random.Random(int(os.environ.get("SHARDLENS_SEED", "1")))
    plan, count, failing, mended = tmp_path / "plan.py", int(os.environ.get("SHARDLENS_RANDOM_MAPS", "300")), 0, 0
    for _ in range(count):
        name, rank, targets = source_of_chance.choice(MODELS)
        config = f"models/{name}.config.json"
        variables = inventory(config, rank, targets)
        source, devices = layout_source(variables, source_of_chance)
        plan.write_text(source)
        report = shardlens(plan, config, devices, rank, targets)
        try:
            expected = record.verdict(variables, source, devices)
        except RuntimeError as error:
            assert "reaches no variable" in str(error)
            assert any(finding["code"] == "unknown-axis" for finding in report["findings"]), source
            continue
        assert verdict_of(report) == expected, f"{name}\n{source}"
        if expected["errors"]:
            failing += 1
            mended += is_mended(plan, config, devices, rank, targets)
    print(f"Keras {keras.__version__}: {count} maps agree; {mended} of the {failing} that fail are mended")
    assert mended >= 0.9 * failing > 0


def test_the_recorded_failures_are_mended(tmp_path):
    suite = "cases-keras-3.13.jsonl" if keras.__version__.startswith("3.13") else "cases.jsonl"
    cases = [json.loads(line) for line in (TRUTH / suite).read_text().splitlines()]
    failing, plan = [case for case in cases if case["expect"]["errors"]], tmp_path / "plan.py"
    for case in failing:
        plan.write_text(case["layout"])
        targets = case["lora_targets"] and tuple(case["lora_targets"])
        assert is_mended(plan, case["model"], case["devices"], case["lora_rank"], targets), case["id"]
    print(f"Keras {keras.__version__} accepts all {len(failing)} mended plans")


HEAD = """
D = keras.distribution
mesh = D.DeviceMesh((2, 4), ("batch", "model"), D.list_devices()[:8])
rules = D.LayoutMap(mesh)
rules[".*up/kernel"] = (None, "model")
plan = D.ModelParallel(layout_map=rules)
def build():
    inputs = keras.Input((8,))
    return keras.Model(inputs, keras.layers.Dense(4)(keras.layers.Dense(16, name="up")(inputs)))
def train(model, batch=4, optimizer="adam"):
    model.compile(optimizer=optimizer, loss="mse")
    model.fit(np.ones((12, 8)), np.ones((12, 4)), batch_size=batch, verbose=0)
"""


@pytest.mark.parametrize(
    "lines",
    [
        "D.set_distribution(plan)\ntrain(build())",
        "D.set_distribution(plan)\ntrain(build(), 3)",
        "model = build()\nD.set_distribution(plan)\ntrain(model)",
        "with plan.scope():\n    train(build())",
        "with plan.scope():\n    model = build()\ntrain(model)",
        "adam = keras.optimizers.Adam()\nD.set_distribution(plan)\ntrain(build(), optimizer=adam)",
        "with plan.scope():\n    model = build()\nmodel.get_layer('up').enable_lora(2)\n"
        "with plan.scope():\n    train(model)",
        "train(build())\nD.set_distribution(plan)\ntrain(build())",
        "rules['adam.*'] = ('model',)\nD.set_distribution(plan)\ntrain(build())",
        "rules['.*up/output'] = ('batch', 'model')\nD.set_distribution(plan)\ntrain(build())",
        "rules['.*up/output'] = ('batch', None, None)\nD.set_distribution(plan)\ntrain(build())",
        "D.set_distribution(D.ModelParallel(layout_map=rules, batch_dim_name='data'))\ntrain(build())",
        "D.set_distribution(D.DataParallel(devices=D.list_devices()[:4]))\ntrain(build())",
        "D.set_distribution(D.DataParallel(mesh))\ntrain(build())",
        "rules.pop('absent', None)\nD.set_distribution(plan)\ntrain(build())",
        "rules['.*bias'] = jax.sharding.PartitionSpec('model')\nD.set_distribution(plan)\ntrain(build())",
        "twice = D.LayoutMap(D.DeviceMesh((2, 4), 'aa', D.list_devices()[:8]))\n"
        "D.set_distribution(D.ModelParallel(layout_map=twice))\ntrain(build())",
    ],
)
def test_a_script_has_an_error_exactly_when_keras_raises(lines, tmp_path):
    keras.backend.clear_session()
    try:
        exec(HEAD + lines, {"keras": keras, "np": np, "jax": jax})
        raised = None
    except Exception as error:
        raised = repr(error)[:300]
    finally:
        keras.distribution.set_distribution(None)
    plan = tmp_path / "plan.py"
    plan.write_text(HEAD + lines)
    errors = [f["message"] for f in shardlens(plan, None, 8, None, None)["findings"] if f["severity"] == "error"]
    assert bool(errors) == bool(raised), (errors, raised)
