"""`shardlens.check` on text, names, dicts and paths."""

import json
import pickle
import subprocess
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest
import shardlens
from shardlens import _playground, _program

RULES = {".*/key/kernel": ("model", None, None)}
MESH = {"batch": 1, "model": 8}


def test_one_kv_head_does_not_split_eight_ways():
    report = shardlens.check(RULES, "gemma_2b_en", mesh=MESH)
    assert [error.code for error in report.errors] == ["indivisible"]
    assert len(report.errors[0].variables) == 18
    assert not report
    with pytest.raises(shardlens.PlanError, match=r"error\[indivisible\]") as raised:
        report.raise_for_errors()
    assert pickle.loads(pickle.dumps(raised.value)).report.data == report.data


@pytest.mark.parametrize("codes", ["indivisible", ["indivisible"]])
def test_an_ignored_finding_is_kept_apart(codes):
    report = shardlens.check(RULES, "gemma_2b_en", mesh=MESH, ignore=codes)
    assert report.ok and [finding.code for finding in report.ignored] == ["indivisible"]
    assert "ignored" in report._repr_html_()


def test_sixteen_heads_do():
    report = shardlens.check(RULES, "gemma_7b_en", mesh=MESH)
    report.raise_for_errors()
    key = next(variable for variable in report.variables if variable.path.endswith("key/kernel"))
    assert (key.shape, key.spec, key.shard_shape) == ([16, 3072, 256], ["model", None, None], [2, 3072, 256])
    assert all(report.verdict in text for text in [str(report), repr(report), report.markdown, report.html])


def test_options_and_pins_reach_the_program():
    rules = {".*query.*kernel": ("model", None, None)}
    options = {"mesh": "batch=1,model=8", "lora_rank": 8, "lora_targets": ["query", "value"], "checkpointing": True}
    assert shardlens.check(rules, "gemma_7b_en", **options).ok
    old = shardlens.check(rules, "gemma_7b_en", pins={"keras": "3.13.2"}, **options)
    assert [error.code for error in old.errors] == ["rank-mismatch"]


def test_text_and_paths_give_the_same_variables(tmp_path, monkeypatch):
    plan, model = json.dumps({"café/kernel": [None, "model"]}), "café/kernel (16, 64)\ncafé/bias (64,)\n"
    monkeypatch.chdir(tmp_path)
    Path("-plan").write_text(plan, encoding="utf-8")
    Path("model").write_text(model, encoding="utf-8")
    from_text = shardlens.check(plan, model, mesh=MESH).variables
    assert [variable.shard_shape for variable in from_text] == [[16, 8], [64]]
    assert shardlens.check(Path("-plan"), Path("model"), mesh=MESH).variables == from_text


@pytest.mark.parametrize(
    ("arguments", "options", "error", "cause"),
    [
        ((RULES, "gemma_7c_en"), {}, shardlens.InputError, "gemma_7b_en"),
        ((Path("absent.py"),), {}, shardlens.InputError, "cannot read"),
        ((RULES, "gemma_7b_en"), {"devices": 0}, shardlens.InputError, "devices must be"),
        ((RULES, "gemma_7b_en"), {"device": 8}, TypeError, "no option 'device'"),
        ((8,), {}, TypeError, "a plan is"),
        ((RULES, 8), {}, TypeError, "a model is"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, error, cause):
    with pytest.raises(error, match=cause):
        shardlens.check(*arguments, **options)


def test_importing_it_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import shardlens; "
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], text=True)
    assert imported.split() == ["shardlens"]


def test_the_status_tells_an_incomplete_verdict_from_a_pass():
    script = """
model = AutoModelForCausalLM.from_pretrained("gpt2")
Trainer(model, TrainingArguments("out", per_device_train_batch_size=SIZE)).train()
"""
    assert shardlens.check(script.replace("SIZE", "4")).status == "passed"
    report = shardlens.check("import acme" + script.replace("SIZE", "acme.size()"))
    assert report.status == "incomplete"
    assert "No errors found" not in report.summary
    assert shardlens.check(RULES, "gemma_2b_en", mesh=MESH).status == "failed"


SMALL = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4}


def test_a_folder_is_found_from_the_kernels_working_directory(tmp_path, monkeypatch):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/config.json").write_text(json.dumps(SMALL))
    monkeypatch.chdir(tmp_path)
    script = "import transformers\ntransformers.AutoModelForCausalLM.from_pretrained('./base')"
    for report in shardlens.check(script), shardlens.check(model="base"), shardlens.check(model=Path("base")):
        assert len(report.variables) == 21


def test_a_project_in_the_temporary_folder_is_not_the_users(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "shardlens.toml").write_text('ignore = ["indivisible"]')
    assert not shardlens.check(RULES, "gemma_2b_en", mesh=MESH).ok


def test_the_hub_is_asked_only_with_fetch(tmp_path, monkeypatch):
    (tmp_path / "acme/small/resolve/main").mkdir(parents=True)
    (tmp_path / "acme/small/resolve/main/config.json").write_text(json.dumps(SMALL))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        for name in "HF_HUB_OFFLINE", "HF_TOKEN", "HF_ASSETS_CACHE":
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(shardlens.InputError, match="--fetch"):
            shardlens.check(model="acme/small")
        assert len(shardlens.check(model="acme/small", fetch=True).variables) == 21
        hub.shutdown()


def test_memory_adds_up_and_gives_the_fit():
    report = shardlens.check("gemma_2b_en", lora_rank=8, sequence_length=128, accelerator="a100-80gb")
    memory = report.memory
    assert memory.weights == memory.base + memory.adapters == sum(variable.bytes for variable in report.variables)
    assert (memory.gradients, memory.optimizer, memory.cache) == (memory.adapters, 2 * memory.adapters, None)
    assert memory.low < memory.total < memory.high < memory.fit.limit
    assert memory.fit.verdict == "fits"
    assert shardlens.check(RULES, mesh=MESH).memory is None


def test_a_fix_says_what_to_replace():
    plan = '{".*/key/kernel": ("model", None, None)}'
    (error,) = shardlens.check(plan, "gemma_2b_en", mesh=MESH).errors
    assert (error.location.file, error.location.line) == ("plan.py", 1)
    fix = error.fixes[0]
    (edit,) = fix.edits
    fixed = plan[: edit.location.column - 1] + edit.text + plan[edit.location.end_column - 1 :]
    report = shardlens.check(fixed, "gemma_2b_en", mesh=MESH)
    assert (report.ok, report.memory.weights) == (True, fix.weights)


@pytest.mark.parametrize("name", ["train.py", "my plan", "project", "misspelt.ipynb"])
def test_a_string_that_names_a_file_gets_a_hint(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("train.py").touch()
    Path("my plan").touch()
    Path("project").mkdir()
    for arguments in [name], [name, "gemma_2b_en"], [RULES, "gemma_2b_en", name]:
        with pytest.raises(shardlens.InputError, match=rf"Path\('{name}'\)"):
            shardlens.check(*arguments)


def test_a_report_outlives_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(_playground, "_standalone", lambda: _playground.MARKER)
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps(RULES))
    report = shardlens.check(plan, "gemma_2b_en", mesh=MESH)
    assert report.playground()._repr_html_().startswith("<iframe")
    unread = shardlens.check(plan, "gemma_2b_en", mesh=MESH)
    for change in partial(plan.write_text, json.dumps({".*/query/kernel": RULES[".*/key/kernel"]})), plan.unlink:
        change()
        for text in unread.summary, unread.text, unread.markdown, unread.html, unread._repr_html_():
            assert report.verdict in text and "1 KV head" in text
        shown = unread.playground()._repr_html_()
        assert "the files have changed" in shown and "1 KV head" in shown and "<iframe" not in shown


def test_a_report_outlives_the_files_that_its_inputs_name(tmp_path, monkeypatch):
    config = tmp_path / "base/config.json"
    config.parent.mkdir()
    config.write_text(json.dumps(SMALL))
    monkeypatch.chdir(tmp_path)
    report = shardlens.check("import transformers\ntransformers.AutoModelForCausalLM.from_pretrained('./base')")
    config.unlink()
    assert "in 21 variables" in report.text


def test_a_file_that_is_saved_during_a_check_is_read_again(tmp_path, monkeypatch):
    plan, run = tmp_path / "plan.json", _program.run
    plan.write_text(json.dumps({".*/query/kernel": RULES[".*/key/kernel"]}))

    def run_and_save(arguments, folder):
        printed = run(arguments, folder)
        if "--format=json" in arguments:
            plan.write_text(json.dumps(RULES))
        return printed

    monkeypatch.setattr(_program, "run", run_and_save)
    report = shardlens.check(plan, "gemma_2b_en", mesh=MESH)
    assert report.status == "failed" and report.verdict in report.summary
