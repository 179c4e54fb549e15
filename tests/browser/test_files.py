"""Every kind of input, dropped on the page."""

import json
import struct

import pytest
from harness import GEMMA, ROOT
from playwright.sync_api import expect

HALF_HEAD = next((ROOT / "tests").rglob("half_lm_head/adapter_config.json")).parent


def notebook(*cells):
    picture = {"output_type": "display_data", "data": {"image/png": "A" * 1_000_000}}
    code = [{"cell_type": "code", "source": cell, "outputs": [picture]} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Tuning"}, *code], "nbformat": 4})


@pytest.mark.parametrize("way", ["drop", "paste"])
@pytest.mark.main
def test_a_notebook_is_shown_by_cell_and_can_be_fixed(lens, way):
    text = notebook("!pip install keras==3.13.2", "this is (not Python", GEMMA)
    lens.drop({"tune.ipynb": text.encode()}) if way == "drop" else lens.paste(text)
    lens.finding("rank-mismatch").get_by_role("button", name="cell 4, line 7").first.click()
    assert "(query|key|value)" in lens.editor.evaluate("a => a.value.slice(a.selectionStart, a.selectionEnd)")
    lens.finding("rank-mismatch").get_by_role("button", name="Apply fix").first.click()
    expect(lens.finding("rank-mismatch")).to_have_count(0)
    saved = json.loads(lens.download("Save"))
    assert saved["cells"][2]["source"] == "this is (not Python"
    assert len(set(saved["cells"][3]["source"].splitlines()) - set(GEMMA.splitlines())) == 1


@pytest.mark.main
def test_a_checkpoint_with_its_configs(lens):
    names = ["adapter_model.safetensors", "adapter_config.json", "config.json"]
    lens.drop({name: (HALF_HEAD / name).read_bytes() for name in names})
    expect(lens.finding("partial-tensor")).to_contain_text("lm_head")
    expect(lens.root.get_by_role("list", name="Files").get_by_role("listitem")).to_have_count(3)


def test_only_the_header_of_a_huge_checkpoint_is_read(lens, tmp_path):
    size = 8 << 30
    tensors = {
        "base_model.model.lm_head.weight": {"dtype": "F32", "shape": [size // 4096, 1024], "data_offsets": [0, size]},
        "base_model.model.q_proj.lora_A.weight": {"dtype": "F32", "shape": [0], "data_offsets": [size, size]},
    }
    header = json.dumps(tensors).encode()
    with open(tmp_path / "huge.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + size)
    lens.root.locator("input[type=file]").set_input_files(tmp_path / "huge.safetensors")
    expect(lens.finding("empty-tensor")).to_be_visible()
    expect(lens.root.locator(".editor")).to_contain_text("Only its header was read")


def test_a_file_joins_the_users_own_and_can_be_removed(visit):
    lens = visit({"plan.py": 'tp_plan = "auto"'}, devices="2")
    lens.drop({"config.json": (HALF_HEAD / "config.json").read_bytes()})
    expect(lens.verdict).to_contain_text("config.json on 2 devices · tensor parallelism")
    lens.button("Remove config.json").click()
    expect(lens.finding("needs-input")).to_be_visible()


def test_utf16_with_crlf(lens):
    lens.drop({"plan.py": GEMMA.replace("\n", "\r\n").encode("utf-16")})
    expect(lens.editor).to_have_value(GEMMA)
    expect(lens.verdict).to_contain_text("gemma_7b_en on 8 devices")


def test_a_binary_file_is_refused_and_the_text_kept(lens):
    before = lens.editor.input_value()
    lens.drop({"photo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256))})
    expect(lens.notice).to_contain_text("photo.png: this is a binary file")
    expect(lens.editor).to_have_value(before)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("while True:\n    layout_map[str(len(rules))] = ()\n    rules = rules + [1]", "a long loop"),
        ("for i in range(10 ** 15):\n    layout_map[f'k{i}'] = ()", "limit of"),
        ("key = 'k'\nfor i in range(99):\n    key += key\nlayout_map[key] = ()", "a long loop"),
        ("def deeper(n):\n    return deeper(n + 1)\nlayout_map[deeper(0)] = ()", "a long recursion"),
        ("layout_map['k'] = " + "(" * 100_000, "limit of"),
    ],
    ids=["endless loop", "huge range", "doubling string", "endless recursion", "open brackets"],
)
def test_a_plan_that_takes_endless_work_names_the_cause(visit, text, cause):
    lens = visit({"plan.py": GEMMA.replace("keras.distribution.set", f"rules = []\n{text}\nkeras.distribution.set")})
    expect(lens.root.locator(".answer")).to_contain_text(cause)
    expect(lens.root.locator(".verdict.good")).to_have_count(0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("deep.json", '{"a": ' + "[" * 100_000),
        ("deep.yaml", "distributed_type: FSDP\nfsdp_config: " + "[" * 100_000),
        ("config.json", '{"model_type": "llama", "num_hidden_layers": 1000000000}'),
        ("config.json", '{"model_type": "llama", "hidden_size": 4611686018427387904}'),
    ],
    ids=["json", "yaml", "a billion layers", "overflow"],
)
def test_data_past_a_limit_is_refused_by_name(visit, name, text):
    expect(visit({name: text}).root.locator(".answer")).to_contain_text("limit of")


@pytest.mark.main
def test_nesting_within_the_limits_fits_the_stack(visit):
    nested = "[" * 12 + "deeper(n - 1)" + "]" * 12 + "[0]" * 12
    text = f"def deeper(n):\n    return {nested} if n else {'(' * 80}4{')' * 80}\n"
    lens = visit({"plan.py": text + GEMMA.replace("rank=4", "rank=deeper(8)")})
    expect(lens.root.get_by_label("LoRA rank")).to_have_attribute("placeholder", "4")
