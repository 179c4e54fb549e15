"""`shardlens.suggest` and `shardlens.explore`."""

from pathlib import Path

import pytest
import shardlens

SCRIPT = """import keras_hub

model = keras_hub.models.GemmaCausalLM.from_preset("gemma_2b_en")
model.backbone.enable_lora(rank=8)
model.preprocessor.sequence_length = 256
model.fit(["a"] * 64, batch_size=8)
"""
RECIPE = """model_name_or_path: Qwen/Qwen3-8B
stage: sft
do_train: true
finetuning_type: lora
cutoff_len: 512
bf16: true
"""


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "train.py"
    path.write_text(SCRIPT)
    return path


def test_a_suggestion_passes_its_check():
    suggestion = shardlens.suggest("gemma_2b_en", mesh={"batch": 1, "model": 8})
    assert (suggestion.plan, suggestion.devices, suggestion.fit) == ("batch=1,model=8", 8, None)
    report = shardlens.check(suggestion.source, "gemma_2b_en")
    assert report.ok and report.memory.weights < report.data["parameters"]["total"] * 4 / 7
    assert all(part in repr(suggestion) for part in [suggestion.source, *suggestion.reasons])


def test_the_target_chooses_the_language():
    suggestion = shardlens.suggest("Qwen/Qwen3-8B", devices=2, target="deepspeed")
    assert "zero_optimization" in suggestion.source
    with pytest.raises(shardlens.InputError, match="not for Keras"):
        suggestion.distribution()
    with pytest.raises(shardlens.InputError, match="tp-plan"):
        shardlens.suggest("Qwen/Qwen3-8B", target="megatron")


def test_only_write_changes_the_script(script):
    suggestion = shardlens.suggest(script, accelerator="kaggle-tpu")
    assert (suggestion.changes, script.read_text()) == ([script], SCRIPT)
    assert "+keras.distribution.set_distribution(" in suggestion.diff

    assert shardlens.suggest(script, accelerator="kaggle-tpu", write=True).diff == suggestion.diff
    report = shardlens.check(script, accelerator="kaggle-tpu")
    assert (report.ok, report.data["plan"]["devices"], report.memory.fit.verdict) == (True, 8, suggestion.fit)
    assert shardlens.suggest(script, accelerator="kaggle-tpu", write=True).changes == []


def test_a_new_file_is_made_beside_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sft.yaml").write_text(RECIPE)
    suggestion = shardlens.suggest(Path("sft.yaml"), devices=4, plan="zero3", write=True)
    assert len(suggestion.changes) == 2 and set(suggestion.changes) == set(tmp_path.iterdir())
    assert "ZeRO" in shardlens.check(Path("sft.yaml"), devices=4).data["plan"]["dialect"]


def test_a_recipe_names_a_new_file_from_the_notebooks_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = Path("configs/sft.yaml")
    recipe.parent.mkdir()
    recipe.write_text(RECIPE)
    shardlens.suggest(recipe, devices=4, plan="zero3", write=True)
    assert "deepspeed: configs/ds_zero3.json\n" in recipe.read_text()
    assert "ZeRO" in shardlens.check(recipe, devices=4).data["plan"]["dialect"]


def test_what_cannot_be_written_raises(script):
    assert not shardlens.suggest(script, accelerator="2GiB", devices=1)
    with pytest.raises(shardlens.InputError, match="does not fit"):
        shardlens.suggest(script, accelerator="2GiB", devices=1, write=True)
    assert script.read_text() == SCRIPT
    with pytest.raises(shardlens.InputError, match="as a Path"):
        shardlens.suggest(SCRIPT, write=True)
    with pytest.raises(shardlens.InputError, match="none of your files"):
        shardlens.suggest("gemma_2b_en", write=True)


def test_the_smallest_hardware_is_a_plan_that_fits(script):
    table = shardlens.explore(script, devices=2)
    cell = table.smallest
    assert cell in [row.cells.get(cell.accelerator) for row in table.rows] and cell.plan in str(table)
    assert shardlens.suggest(script, accelerator=cell.accelerator, devices=cell.devices, plan=cell.plan).fit == "fits"


def test_a_row_says_why_it_is_not_legal():
    table = shardlens.explore("Qwen/Qwen3-8B", devices=16, accelerator="1GiB")
    assert (table.accelerators, table.smallest) == (["1GiB"], None)
    (row,) = [row for row in table.rows if not row.legal]
    assert (row.devices, row.plan, row.cells) == (16, "tp", {})
    assert "8 KV heads" in row.reason and row.reason in table.text
