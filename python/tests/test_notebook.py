"""The cell magic in a real kernel, and what it displays in a real browser."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shardlens
from kernel import notebook
from playwright.sync_api import expect, sync_playwright
from shardlens import _display

CELL = """%%shardlens --model gemma_2b_en --mesh batch=1,model=8
# </script><script>document.title = "escaped"</script> "><b id=escaped>
{".*/key/kernel": ("model", None, None)}
"""
SECRETS = ["plumdoc", "plumname", "plumrule", "plumnote", "plumdoor"]
SCRIPT = """"Call enable_lora( as plumdoc."
import os, keras, keras_hub
NAME, DOOR = "plumname", os.getenv("DOOR")
mesh = keras.distribution.DeviceMesh((1, int(os.environ["WAYS"])), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map[".*/key/kernel"] = ("model", None, None)  # plumrule
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
keras_hub.models.GemmaCausalLM.from_preset("gemma_2b_en", note="plumnote")
"""


@pytest.fixture(scope="module")
def run():
    with notebook() as run:
        assert run("import shardlens") == {}
        yield run


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def test_the_magic_gives_a_report(run):
    assert "error[indivisible]" in run(CELL)["text/plain"]
    assert run("_.raise_for_errors()")["ename"] == "PlanError"


def test_the_cell_is_not_run(run):
    run("%%shardlens --model gemma_2b_en\nimport keras\nmarker = 1")
    assert run("'marker' in dir()")["text/plain"] == "False"


def test_a_wrong_option_is_an_ordinary_error(run):
    error = run("%%shardlens --modle gemma_2b_en\n{}")
    assert (error["ename"], "--modle" in error["evalue"]) == ("InputError", True)


def test_the_output_is_the_playground_and_needs_no_server(run, browser):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(run(CELL)["text/html"])
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("1 KV head").first).to_be_visible(timeout=60_000)
    assert frame.locator("#escaped").count() == page.locator("#escaped").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == []


def test_the_output_holds_only_what_the_verdict_rests_on(tmp_path, browser):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT)
    report = shardlens.check(script, values={"WAYS": "8", "DOOR": "plumdoor"})
    shown = report._repr_html_()
    assert [word for word in SECRETS if word in shown + repr(report) + json.dumps(report.data)] == []

    page = browser.new_page()
    page.set_content(shown)
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("1 KV head").first).to_be_visible(timeout=60_000)
    codes = [finding.get_attribute("data-code") for finding in frame.locator(".finding").all()]
    assert codes == [finding.code for finding in report.findings]
    assert 'from_preset("gemma_2b_en", note="REDACTED")' in frame.locator("textarea").input_value()


def test_a_plan_that_needs_a_known_kind_of_secret_is_shown_as_text():
    key = "0f1e" * 8
    shown = shardlens.check({f"{key}/kernel": ("model", None)}, "gemma_2b_en", mesh="batch=1,model=8")._repr_html_()
    assert shown.startswith("<pre")


def test_without_scripts_the_text_remains(run, browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(run(CELL)["text/html"])
    assert "error[indivisible]" in page.locator("details pre").text_content()


def test_without_the_playground_the_output_is_text(monkeypatch):
    monkeypatch.setattr(_display, "_standalone", lambda: None)
    shown = shardlens.check(model="<b>/kernel (4, 4)\n<b>/bias (4,)")._repr_html_()
    assert shown.startswith("<pre") and "&lt;b&gt;/kernel" in shown and "<b>" not in shown


def test_the_program_serves_the_playground(browser):
    command = [shardlens._program.program(), "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(word for word in server.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
            page = browser.new_page()
            page.goto(address)
            expect(page.get_by_text("token_embedding/embeddings").first).to_be_attached(timeout=60_000)
            assert page.request.get(address + "Cargo.toml").status == 404
            assert page.request.post(address).status == 405
        finally:
            server.terminate()


def test_the_program_writes_the_built_folder(tmp_path):
    def files(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}

    package = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "shardlens", "embed", tmp_path / "lens"], cwd=package, check=True)
    assert files(tmp_path / "lens") == files(package.parent / "dist")
