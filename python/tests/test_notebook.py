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

CELL = """%%shardlens --model gemma_2b_en --mesh batch=1,model=8
# </script><script>document.title = "escaped"</script> "><b id=escaped>
{".*/key/kernel": ("model", None, None)}
"""
LIVE_CELL = CELL.replace("--model", "--playground --model")
PROJECT = """model = "model.txt"
mesh = "batch=1,model=4"
pin = ["keras==3.13.2"]
ignore = ["dead-rule", "large-replica"]

[runs.other]
model = "gemma_2b_en"
"""
MOST_BYTES = 40_000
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


def test_the_magic_ignores_each_code_that_it_is_given(run):
    run(CELL.replace("--model", "--ignore indivisible --ignore large-replica --model"))
    assert run("sorted(finding.code for finding in _.ignored)")["text/plain"] == "['indivisible', 'large-replica']"


def test_the_cell_is_not_run(run):
    run("%%shardlens --model gemma_2b_en\nimport keras\nmarker = 1")
    assert run("'marker' in dir()")["text/plain"] == "False"


def test_a_wrong_option_is_an_ordinary_error(run):
    error = run("%%shardlens --modle gemma_2b_en\n{}")
    assert (error["ename"], "--modle" in error["evalue"]) == ("InputError", True)


def test_the_output_is_a_small_static_report(run, browser):
    shown = run(CELL)["text/html"]
    assert len(shown.encode()) < MOST_BYTES and "--playground" in shown
    page = browser.new_page()
    page.set_content(shown)
    assert page.locator("script, iframe, img, #escaped").count() == 0
    verdict, fit = page.locator(".verdict").all_inner_texts()
    assert repr(verdict) == run("_.verdict")["text/plain"] and "on each device" in fit
    expect(page.locator("article").first).to_contain_text("1 KV head")
    expect(page.locator(".tensor")).to_contain_text("indivisible")


def test_the_picture_numbers_the_pieces_even_without_styles(browser):
    report = shardlens.check({".*/query/kernel": ("model", "batch", None)}, "gemma_2b_en", mesh="batch=2,model=4")
    page = browser.new_page()
    page.set_content(report._repr_html_())
    page.evaluate("document.querySelector('style').remove()")
    rows = [row.split() for row in page.locator("table.pieces tr").all_inner_texts()]
    assert rows == [["0", "4"], ["1", "5"], ["2", "6"], ["3", "7"]]
    expect(page.get_by_text(".playground()")).to_be_visible()


def test_names_stay_text(browser):
    report = shardlens.check(model="<b>`<i>/kernel (4, 4)\n<b>`<i>/bias (4,)")
    page = browser.new_page()
    page.set_content(report._repr_html_())
    assert page.locator("b, i").count() == 0
    assert "<b" in page.locator(".title").inner_text()


def test_the_playground_needs_no_server(run, browser):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(run(LIVE_CELL)["text/html"])
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("1 KV head").first).to_be_visible(timeout=60_000)
    assert frame.locator("#escaped").count() == page.locator("#escaped").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == []


def test_the_output_holds_only_what_the_verdict_rests_on(tmp_path, browser):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT)
    report = shardlens.check(script, values={"WAYS": "8", "DOOR": "plumdoor"})
    shown = report.playground()._repr_html_()
    stored = shown + report._repr_html_() + repr(report) + json.dumps(report.data)
    assert [word for word in SECRETS if word in stored] == []

    page = browser.new_page()
    page.set_content(shown)
    frame = page.frame_locator("iframe")
    expect(frame.get_by_text("1 KV head").first).to_be_visible(timeout=60_000)
    codes = [finding.get_attribute("data-code") for finding in frame.locator(".finding").all()]
    assert codes == [finding.code for finding in report.findings]
    assert 'from_preset("gemma_2b_en", note="REDACTED")' in frame.locator("textarea").input_value()


def test_the_project_beside_the_notebook_gives_its_defaults(tmp_path, monkeypatch, browser):
    monkeypatch.chdir(tmp_path)
    Path("model.txt").write_text("dense/kernel (4, 6)\ndense/bias (6,)")
    Path("shardlens.toml").write_text(PROJECT)
    rules = {"dense/kernel": (None, "model"), "absent": (None,)}
    report = shardlens.check(rules)
    assert [[finding.code for finding in some] for some in (report.errors, report.ignored)] == [
        ["indivisible"],
        ["dead-rule"],
    ]
    assert shardlens.check(rules, Path("model.txt"), isolated=True).ignored == []
    with pytest.raises(shardlens.InputError, match="nothing to read"):
        shardlens.check()

    page = browser.new_page()
    page.set_content(report.playground()._repr_html_())
    findings = page.frame_locator("iframe").locator(".finding")
    expect(findings.first).to_be_visible(timeout=60_000)
    assert [it.get_attribute("data-code") for it in findings.all()] == [it.code for it in report.findings]


def test_a_plan_that_needs_a_known_kind_of_secret_gets_no_playground():
    key = "0f1e" * 8
    report = shardlens.check({f"{key}/kernel": ("model", None)}, "gemma_2b_en", mesh="batch=1,model=8")
    shown = report.playground()._repr_html_()
    assert "rests on a secret" in shown and "<iframe" not in shown and key not in shown


def test_without_scripts_the_static_report_remains(run, browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(run(LIVE_CELL)["text/html"])
    assert "1 KV head" in page.locator("details article").first.text_content()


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
