"""Save gives back the user's file, with their edits and no other change."""

import json

import pytest
from harness import GEMMA, unpack
from playwright.sync_api import expect

LINES = GEMMA.splitlines()
ENDINGS = ["\r\n", "\n", "\r\n", "\r"]
FILES = {
    "plain": GEMMA.encode(),
    "crlf": GEMMA.replace("\n", "\r\n").encode(),
    "mixed": "".join(line + ENDINGS[index % 4] for index, line in enumerate(LINES)).encode(),
    "bom, no last newline": GEMMA.rstrip().replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16-le": ("\ufeff# 分片 🙂\n" + GEMMA).replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": ("\ufeff" + GEMMA).encode("utf-16-be"),
    "latin-1": ("# café\n" + GEMMA.replace("rank=4)", "rank=4)  # né à 7b_ç")).encode("latin-1"),
    "with a cell's marker": ("# %% cell 1\n" + GEMMA).encode(),
}


def code(name, source, **more):
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": 3, "id": name, "metadata": {"tags": [name]}, "source": lines} | more


PICTURE = {"output_type": "display_data", "metadata": {}, "data": {"image/png": "iVBOR" * 1_500_000}}
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "id": "title", "metadata": {}, "source": ["# Private prose, né <b>"]},
        code("setup", "%pip install keras==3.13.2\n# %% cell 9\n\n", outputs=[]),
        {"cell_type": "raw", "id": "raw", "metadata": {}, "source": "raw words"},
        code("plan", GEMMA, outputs=[{"output_type": "stream", "name": "stdout", "text": ["private output\n"]}]),
        code("plot", "plot()", outputs=[]),
        {"cell_type": "markdown", "id": "end", "metadata": {}, "source": []},
    ],
    "metadata": {"kernelspec": {"name": "python3"}, "colab": {"scale": 1.0}},
    "nbformat": 4,
    "nbformat_minor": 5,
}
JUPYTER = json.dumps(NOTEBOOK, indent=1, ensure_ascii=False) + "\n"
NOTEBOOKS = {
    "jupyter": JUPYTER.encode(),
    "crlf and bom": JUPYTER.replace("\n", "\r\n").encode("utf-8-sig"),
    "one line, escaped": json.dumps(NOTEBOOK, separators=(",", ":")).replace("<", "\\u003c").encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_script_comes_back_with_only_its_edits(lens, kind):
    lens.drop({"plan.py": FILES[kind]})
    assert lens.download_bytes("Save") == FILES[kind]
    expected = FILES[kind]
    # Two neighbouring lines, and one far from them.
    for old, new in [("(1, 8)", "(2, 4)"), ("gemma_7b_en", "gemma_2b_en"), ("rank=4", "rank=16")]:
        lens.replace(old, new)
        encoding = kind if kind.startswith("utf-16") else "ascii"
        expected = expected.replace(old.encode(encoding), new.encode(encoding))
    lens.wait_until_saved()
    lens.reload()
    assert lens.download_bytes("Save") == expected


@pytest.mark.main
def test_a_new_line_ends_like_its_neighbours_and_theirs_stay(lens):
    lens.drop({"plan.py": b"a = 1\r\nb = 2\nc = 3\r\nd = 4\r\n"})
    lens.editor.fill("a = 5\nb = 6\nc = 7\nd = 4\ne = 8\n")
    assert lens.download_bytes("Save") == b"a = 5\r\nb = 6\nc = 7\r\nd = 4\r\ne = 8\r\n"


def test_edits_on_both_sides_of_a_byte_that_did_not_decode(lens):
    lens.drop({"plan.py": b"a = 1  # caf\xe9 au lait\n"})
    lens.replace("1", "2")
    lens.replace("lait", "rhum")
    assert lens.download_bytes("Save") == b"a = 2  # caf\xe9 au rhum\n"
    lens.replace("rhum", "thé")
    lens.button("Save").click()
    expect(lens.notice).to_contain_text("plan.py cannot be saved")


@pytest.mark.parametrize("kind", NOTEBOOKS)
def test_a_notebook_comes_back_with_only_its_edits(lens, kind):
    lens.drop({"tune.ipynb": NOTEBOOKS[kind]})
    assert lens.download_bytes("Save") == NOTEBOOKS[kind]
    lens.replace("rank=4", "rank=16")
    lens.replace("3.13.2", "3.13.1")
    lens.wait_until_saved()
    lens.reload()
    assert lens.download_bytes("Save") == NOTEBOOKS[kind].replace(b"rank=4", b"rank=16").replace(b"3.13.2", b"3.13.1")


def test_a_notebook_larger_than_local_storage_keeps_its_pictures(lens, tmp_path):
    large = json.dumps(NOTEBOOK | {"cells": [code("plan", GEMMA, outputs=[PICTURE])]}, indent=2).encode()
    (tmp_path / "large.ipynb").write_bytes(large)
    lens.root.locator("input[type=file]").set_input_files(tmp_path / "large.ipynb")
    expect(lens.tabs).to_have_text(["large.ipynb"])
    lens.wait_until_saved()
    lens.replace("rank=4", "rank=16")
    lens.reload()
    assert lens.download_bytes("Save") == large.replace(b"rank=4", b"rank=16")


def test_typing_above_the_first_cell_adds_a_cell_and_a_fix_keeps_to_its_own(lens):
    lens.drop({"tune.ipynb": JUPYTER.encode()})
    lens.replace("# %% cell 2", "import os\n# %% cell 2")
    lens.settle()
    expect(lens.finding("rank-mismatch")).to_contain_text("cell 4, line 7")
    lens.finding("rank-mismatch").get_by_role("button", name="Apply fix").first.click()
    expect(lens.finding("rank-mismatch")).to_have_count(0)
    saved = json.loads(lens.download("Save"))
    added = saved["cells"].pop(1)
    assert (added["cell_type"], added["source"]) == ("code", "import os")
    assert added["id"] not in JUPYTER
    assert saved["cells"][3]["source"].pop(6) != LINES[6] + "\n"
    saved["cells"][3]["source"].insert(6, LINES[6] + "\n")
    assert saved == NOTEBOOK


def test_a_cell_goes_with_its_marker_and_a_new_marker_makes_one(lens):
    lens.drop({"tune.ipynb": JUPYTER.encode()})
    lens.replace("# %% cell 5\nplot()", "# %% cell 40\nshow()")
    cells = json.loads(lens.download("Save"))["cells"]
    assert cells.pop(4)["source"] == "show()"
    assert cells == [cell for cell in NOTEBOOK["cells"] if cell["id"] != "plot"]


def test_a_link_holds_none_of_what_is_kept_for_saving(lens):
    lens.drop({"tune.ipynb": JUPYTER.encode()})
    held = unpack(lens.share())
    assert "enable_lora" in held
    for private in ["Private prose", "private output", "raw words", "kernelspec", "original"]:
        assert private not in held
