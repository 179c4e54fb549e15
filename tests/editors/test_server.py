"""`shardlens lsp`, driven by pytest-lsp's client."""

import http.server
import json
import os
import subprocess
import threading
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from editing import KEY_RULE, MISTYPED, PLAN, Editor, codes, plan_with
from lsprotocol import types as lsp

pytestmark = pytest.mark.asyncio
both_encodings = pytest.mark.parametrize("editor", ["utf-16", "utf-8"], indirect=True)
Level = lsp.DiagnosticSeverity

EXAMPLES = Path(__file__).parents[2] / "static/examples"
RULES = '{".*/key/kernel": ["model", null, null]}\n'
TRAINER = """\
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

arguments = TrainingArguments(deepspeed="ds.json", per_device_train_batch_size=2)
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen2.5-7B")
Trainer(model=model, args=arguments).train()
"""


def deepspeed(batch: object) -> str:
    return json.dumps({"zero_optimization": {"stage": 3}, "train_micro_batch_size_per_gpu": batch}, indent=1)


async def test_findings_follow_the_unsaved_text_and_go_with_the_file(editor: Editor) -> None:
    uri = await editor.open("train.py", PLAN)
    # It is about the whole run, so it stands where the model is named.
    assert [(found.code, found.range.start.line) for found in editor.shown(uri)] == [("large-replica", 9)]
    [error] = [found for found in await editor.type(uri, plan_with(KEY_RULE)) if found.severity == Level.Error]
    assert (error.code, error.source, editor.quote(uri, error.range)) == ("indivisible", "shardlens", KEY_RULE)
    assert Path(unquote(urlparse(error.code_description.href).path)).read_text().startswith("# indivisible\n")
    editor.client.text_document_did_close(lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri)))
    await editor.until(lambda: editor.shown(uri) == [])


async def test_a_burst_of_changes_ends_on_the_findings_of_the_last(editor: Editor) -> None:
    uri = await editor.open("untitled:Untitled-1", PLAN)
    for blank_lines in range(100):
        editor.send(uri, "\n" * blank_lines + plan_with(KEY_RULE))
    await editor.settled(uri)
    assert 1 < len(editor.published) < 100
    for sent in editor.published[1:]:
        assert [found.range.start.line for found in sent.diagnostics if found.code == "indivisible"] == [
            sent.version + 6
        ]


@both_encodings
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
async def test_ranges_and_fixes_fit_any_text(editor: Editor, start: str, newline: str) -> None:
    def saved(plan: str) -> str:
        return start + plan.replace('layout_map[".*ffw_g', 'é = "🙂"; layout_map[".*ffw_g').replace("\n", newline)

    uri = await editor.open("données/a b#1.py", saved(MISTYPED))
    [error] = [found for found in editor.shown(uri) if found.code == "unknown-axis"]
    assert editor.quote(uri, error.range) == 'layout_map[".*ffw_gating.*/kernel"] = (None, "modle")'
    fix = (await editor.actions(uri, 6))[0]
    assert (fix.kind, fix.is_preferred, editor.edited(uri, fix)) == ("quickfix", True, saved(PLAN))


async def test_fix_all_applies_the_safe_fixes_and_no_other(editor: Editor) -> None:
    wrong = (
        plan_with(KEY_RULE).replace('(None, "model")', '(None, "modle")').replace('("model", None)', '("modl", None)')
    )
    uri = await editor.open("train.py", wrong)
    [everything] = await editor.actions(uri, 0, ["source.fixAll"])
    assert editor.edited(uri, everything) == plan_with(KEY_RULE)
    await editor.type(uri, plan_with(KEY_RULE))
    assert await editor.actions(uri, 0, ["source.fixAll"]) == []
    choice = (await editor.actions(uri, 8))[0]
    assert not choice.is_preferred and "unsafe fix" in choice.title
    assert codes(await editor.type(uri, editor.edited(uri, choice)), Level.Error) == []


@pytest.mark.parametrize(
    ("line", "ignored"),
    [
        (KEY_RULE, f"{KEY_RULE}  # shardlens: ignore[indivisible]"),
        (f"{KEY_RULE}  # shardlens: ignore[head-split]", f"{KEY_RULE}  # shardlens: ignore[head-split, indivisible]"),
        (KEY_RULE.replace("= ", "= \\\n "), KEY_RULE.replace("= ", "= \\\n ") + "  # shardlens: ignore[indivisible]"),
    ],
)
async def test_a_finding_can_be_ignored_on_its_line(editor: Editor, line: str, ignored: str) -> None:
    uri = await editor.open("train.py", plan_with(line))
    [ignore] = [action for action in await editor.actions(uri, 8) if action.title.startswith("Ignore `indivisible`")]
    assert editor.edited(uri, ignore) == plan_with(ignored)
    assert "indivisible" not in codes(await editor.type(uri, plan_with(ignored)))


@both_encodings
async def test_a_rule_shows_its_matches(editor: Editor) -> None:
    uri = await editor.open("train.py", plan_with(f'{KEY_RULE}\nlayout_map["absent"] = (None,)'))
    assert await editor.hints(uri) == {5: "1 match", 6: "36 matches", 7: "18 matches", 8: "18 matches", 9: "no match"}
    sound = " ".join((await editor.hover(uri, 7, 14)).split())
    assert "matches 18 variables" in sound and "A device holds 288 MiB of 2.25 GiB." in sound
    assert "decoder_block_*/ffw_linear/kernel 18 (16384, 2048) (2048, 2048) 288 MiB" in sound
    refused = await editor.hover(uri, 8, 14)
    assert "refused" in refused and "`indivisible`" in refused and "A device holds" not in refused
    assert await editor.hover(uri, 0, 3) is None


async def test_a_statement_that_is_being_typed_raises_no_alarm(editor: Editor) -> None:
    uri = await editor.open("train.py", plan_with(KEY_RULE))
    for line in [
        'layout_map["token_embedding/embeddings"] = ("model", None)',
        "mesh = keras.distribution.DeviceMesh((1, 8)",
    ]:
        whole = next(whole for whole in PLAN.splitlines() if whole.startswith(line))
        shown = await editor.type(uri, plan_with(KEY_RULE).replace(whole, line[:-3]))
        assert set(codes(shown)) <= {"indivisible", "large-replica"} and "syntax-error" in codes(
            shown, Level.Information
        )
    editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(lsp.TextDocumentIdentifier(uri)))
    await editor.until(lambda: "syntax-error" in codes(editor.shown(uri)))


async def test_other_files_get_nothing_whatever_the_defaults(editor: Editor) -> None:
    editor.write("shardlens.toml", 'model = "gemma_7b_en"\ndevices = 8\naccelerator = "8GB"\nignore = ["dead-rule"]\n')
    files = {
        "empty.py": "",
        "tool.py": "import torch\nprint(torch.ones(\n",
        "chat.py": "from transformers import AutoModel\nimport sys\nAutoModel.from_pretrained(sys.argv[1])\n",
        "digits.py": "import keras\nkeras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).fit(x, y)\n",
        "layers.py": "from flax import nnx\nlayer = nnx.Linear(int(input()), 2, rngs=nnx.Rngs(0))\n",
        "package.json": '{"name": "x", "files": ["dist", null]}',
        "groups.json": '{"admins": ["ann", "bo"], "guests": [null]}',
        "cut.json": '{"a/b": [',
        "ci.yaml": "on: push\njobs:\n  test:\n    steps: [{run: pytest}]\n",
        "build.sh": "#!/bin/sh\npython setup.py build\n",
        "README.md": f"# Title\n\n```python\n{plan_with(KEY_RULE)}```\n",
    }
    for name, text in files.items():
        assert editor.shown(await editor.open(name, text)) == [], name


async def test_a_plan_that_its_backend_ignores_is_still_checked(editor: Editor) -> None:
    uri = await editor.open("train.py", 'import os\nos.environ["KERAS_BACKEND"] = "tensorflow"\n' + PLAN)
    assert "wrong-backend" in codes(editor.shown(uri))


async def test_what_is_missing_is_asked_for_in_the_projects_terms(editor: Editor) -> None:
    uri = await editor.open("train.py", PLAN.replace('"gemma_2b_en"', 'input("Which?")'))
    [request] = [found for found in editor.shown(uri) if found.code == "needs-input"]
    assert request.severity == Level.Information and "`model` in `shardlens.toml`" in request.message


async def test_the_projects_file_is_followed_as_it_changes(editor: Editor) -> None:
    uri = await editor.open("plans/rules.json", RULES, "json")
    assert set(codes(editor.shown(uri), Level.Hint)) == {"needs-input"} and codes(editor.shown(uri)) == []
    run = '[runs.{}]\nfiles = ["plans/rules.json"]\nmodel = "{}"\nmesh = "batch=1,model=8"\n'
    editor.write("shardlens.toml", run.format("small", "gemma_2b_en") + run.format("large", "gemma_7b_en"))
    await editor.until(lambda: codes(editor.shown(uri), Level.Error) == ["indivisible"])
    assert set((await editor.hints(uri))[0].split(" | ")) == {"18 matches", "28 matches"}
    assert not any("Ignore" in action.title for action in await editor.actions(uri, 0))
    script = await editor.open("train.py", PLAN)
    editor.write("shardlens.toml", "devics = 8\n")
    await editor.until(lambda: any("did you mean `devices`" in found.message for found in editor.shown(script)))


@pytest.mark.parametrize("project", ["", '[runs.train]\nfiles = ["train.py", "ds.json"]\n'])
async def test_a_run_sees_the_unsaved_text_of_all_its_files(editor: Editor, project: str) -> None:
    editor.write("shardlens.toml", project)
    config = editor.write("ds.json", deepspeed(4))
    script = await editor.open("train.py", TRAINER)

    def errors() -> list[lsp.Diagnostic]:
        return [found for uri in (script, config) for found in editor.shown(uri) if found.severity == Level.Error]

    [error] = errors()
    assert {related.location.uri for related in error.related_information} & {script, config}
    await editor.open("ds.json", deepspeed(4), "json")
    assert len(errors()) == 1
    await editor.type(config, deepspeed("auto"))
    assert errors() == []
    editor.client.text_document_did_close(lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(config)))
    await editor.until(errors)


async def test_recipes_and_shell_scripts_are_checked(editor: Editor) -> None:
    editor.write("ds_z3.json", (EXAMPLES / "ds_z3.json").read_text())
    recipe = await editor.open("run.yaml", (EXAMPLES / "qwen_lora_sft.yaml").read_text(), "yaml")
    serve = await editor.open("serve.sh", "vllm serve Qwen/Qwen2.5-7B \\\n  --tensor-parallel-size 8\n", "shellscript")
    for uri in (recipe, serve):
        [error] = [found for found in editor.shown(uri) if found.severity == Level.Error]
        [ignore] = [
            it for it in await editor.actions(uri, error.range.start.line) if f"Ignore `{error.code}`" in it.title
        ]
        assert codes(await editor.type(uri, editor.edited(uri, ignore)), Level.Error) == []


@both_encodings
async def test_marked_blocks_are_checked_in_place(editor: Editor) -> None:
    def page(plan: str) -> str:
        block = f"<!-- shardlens: -->\n```python\n{plan}```\n"
        quoted = "".join(f"> {line}\n" for line in block.splitlines())
        return (
            f"# Título\n\n{quoted}\n<!-- shardlen: --devices 8 -->\n```\n```\n\n<!-- shardlens: pipe -->\n```\nx\n```\n"
        )

    os.mkfifo(editor.folder / "pipe")
    uri = await editor.open("guide.md", page(MISTYPED), "markdown")
    axis, misspelt, piped = [found for found in editor.shown(uri) if found.severity == Level.Error]
    assert (axis.code, axis.range.start) == ("unknown-axis", lsp.Position(10, 2))
    assert "`shardlen` is misspelt" in misspelt.message and "only plain files are read" in piped.message
    assert (await editor.hints(uri))[11] == "18 matches"
    assert editor.edited(uri, (await editor.actions(uri, 10))[0]) == page(PLAN)


async def test_a_notebook_is_checked_across_its_cells(editor: Editor) -> None:
    uri = (editor.folder / "tune.ipynb").as_uri()
    lines = MISTYPED.splitlines(keepends=True)
    texts = {f"cell:{index}": "".join(part).rstrip() for index, part in enumerate([lines[:5], lines[5:7], lines[7:]])}
    editor.texts, editor.versions = texts, dict.fromkeys(texts, 1)
    cells = [lsp.NotebookCell(lsp.NotebookCellKind.Code, cell) for cell in texts]
    items = [lsp.TextDocumentItem(cell, "python", 1, text) for cell, text in texts.items()]
    notebook = lsp.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    editor.client.notebook_document_did_open(lsp.DidOpenNotebookDocumentParams(notebook, items))
    [error] = [found for found in await editor.settled("cell:1") if found.severity == Level.Error]
    assert (error.code, error.range.start.line, (await editor.hints("cell:2"))[0]) == ("unknown-axis", 1, "18 matches")
    [everything] = await editor.actions("cell:1", 0, ["source.fixAll"])
    assert editor.edited("cell:1", everything) == texts["cell:1"].replace("modle", "model")

    def change(**cells: object) -> None:
        event = lsp.NotebookDocumentChangeEvent(cells=lsp.NotebookDocumentCellChanges(**cells))
        document = lsp.VersionedNotebookDocumentIdentifier(2, uri)
        editor.client.notebook_document_did_change(lsp.DidChangeNotebookDocumentParams(document, event))

    typed = lsp.TextDocumentContentChangePartial(error.range, KEY_RULE)
    change(
        text_content=[lsp.NotebookDocumentCellContentChanges(lsp.VersionedTextDocumentIdentifier(2, "cell:1"), [typed])]
    )
    await editor.until(lambda: codes(editor.shown("cell:1"), Level.Error) == ["indivisible"])
    removal = lsp.NotebookCellArrayChange(1, 1)
    change(structure=lsp.NotebookDocumentCellChangeStructure(removal, did_close=[lsp.TextDocumentIdentifier("cell:1")]))
    await editor.until(lambda: editor.shown("cell:1") == [])


@pytest.fixture
def hub(monkeypatch: pytest.MonkeyPatch):
    """A stand-in for the Hub. It gives the paths that were asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield asked
        server.shutdown()


async def test_the_hub_is_never_asked(hub: list[str], editor: Editor, binary: str) -> None:
    editor.write("shardlens.toml", 'fetch = true\n[runs.train]\nfiles = ["train.py"]\n')
    editor.write("ds.json", deepspeed("auto"))
    script = TRAINER.replace("Qwen/Qwen2.5-7B", "someone/unheard-of")
    uri = await editor.open("train.py", script)
    await editor.open("guide.md", f"<!-- shardlens: --fetch -->\n```python\n{script}```\n", "markdown")
    assert hub == [] and any("shardlens check --fetch" in found.message for found in editor.shown(uri))
    subprocess.run([binary, "check"], cwd=editor.folder, capture_output=True, check=False)
    assert hub != []
