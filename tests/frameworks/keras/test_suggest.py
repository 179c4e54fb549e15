"""Suggested layout maps, placed by the real Keras and JAX."""

import importlib.util
import math
import os
import pathlib
import subprocess

import pytest

TRUTH = pathlib.Path(__file__).parents[2] / "truth" / "keras"
spec = importlib.util.spec_from_file_location("record", TRUTH / "record.py")
record = importlib.util.module_from_spec(spec)
spec.loader.exec_module(record)

# One KV head; heads, or a vocabulary, that do not divide; an untied head; experts that do and do not divide.
MODELS = ["gemma_2b", "qwen2_5_0_5b", "gpt2_base", "llama3_8b", "mixtral_8x7b", "qwen1_5_moe_2_7b"]


def suggest(config, *options):
    command = [os.environ["SHARDLENS"], "suggest", "--model", config, *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", MODELS)
def test_every_variable_is_placed_evenly(name):
    config = TRUTH / "models" / f"{name}_2l.config.json"
    variables = record.inventory(config, 8)
    verdict = record.verdict(variables, suggest(config, "--mesh", "batch=1,model=8", "--lora-rank", "8"), 8)
    assert verdict["errors"] == {}
    held = sum(math.prod(verdict["shards"][variable.path]) for variable in variables)
    assert held <= 1.15 * sum(math.prod(variable.shape) for variable in variables) / 8


@pytest.mark.parametrize("mesh", ["batch=1,model=8", "data=2,model=4"])
def test_a_small_model_trains_under_its_layout(mesh):
    config = TRUTH / "models" / "gemma_tiny.config.json"
    with record.run_layout(suggest(config, "--mesh", mesh, "--lora-rank", "4"), 8).scope():
        model = record.keras_hub.models.GemmaCausalLM(record.build(config, 4), preprocessor=None)
        tokens = record.jax.numpy.ones((2, 8), "int32")
        inputs = {"token_ids": tokens, "padding_mask": tokens}
        # The task's own `fit` needs a data loader for its preprocessing.
        history = record.keras.Model.fit(model, inputs, tokens, batch_size=2, verbose=0)
    assert math.isfinite(history.history["loss"][0])
