"""Typing, fixing and undoing."""

import re

import pytest
from harness import DIST, GEMMA, SUBPATH
from playwright.sync_api import expect


def test_opens_on_the_gemma_example_already_analysed(lens):
    expect(lens.verdict).to_contain_text("1 error to fix")
    expect(lens.finding("rank-mismatch")).to_contain_text("lora_kernel_b")
    expect(lens.root.locator(".tensor")).to_have_count(3)
    expect(lens.root.get_by_role("group", name="Weights on each device")).to_contain_text("device 7")


@pytest.mark.main
def test_the_gemma_story(lens):
    lens.paste(GEMMA)
    expect(lens.finding("version-dependent")).to_be_visible()
    expect(lens.finding("rank-mismatch")).to_have_count(0)

    lens.root.get_by_label("keras version").select_option("3.13.2")
    expect(lens.finding("rank-mismatch")).to_contain_text("lora_kernel_b")
    expect(lens.root.locator(".line.error")).to_contain_text("(query|key|value).*kernel")
    expect(lens.root.locator(".line.error .matches")).to_have_text("×196")

    lens.select(".*kernel")
    lens.page.keyboard.type("/kernel")
    expect(lens.verdict).to_contain_text("No errors found")
    expect(lens.root.locator(".line.error")).to_have_count(0)


def test_the_picker_finds_gemma_2b_and_its_one_kv_head(visit):
    lens = visit({"plan.py": GEMMA})
    lens.button("Model: gemma_7b_en").click()
    lens.dialog.get_by_label("Search models").fill("GEMMA_2b en")
    lens.dialog.get_by_role("button", name=re.compile("^gemma_2b_en")).click()
    expect(lens.finding("indivisible").first).to_contain_text("1 KV head")


@pytest.mark.main
def test_a_fix_is_one_click_and_can_be_undone(lens):
    before = lens.editor.input_value()
    lens.finding("rank-mismatch").get_by_role("button", name="Apply fix").first.click()
    expect(lens.verdict).to_contain_text("No errors")
    after = lens.editor.input_value()
    assert after != before

    lens.page.keyboard.press("ControlOrMeta+z")
    expect(lens.editor).to_have_value(before)
    expect(lens.finding("rank-mismatch")).to_be_visible()
    lens.page.keyboard.press("ControlOrMeta+Shift+z")
    expect(lens.editor).to_have_value(after)


@pytest.mark.main
def test_undo_takes_back_typing_and_options_in_order(visit):
    lens = visit({"plan.py": GEMMA})
    lens.select("import keras_hub")
    lens.page.keyboard.type("#")
    lens.root.get_by_label("LoRA rank").fill("0")
    expect(lens.rows.filter(has_text="lora_kernel")).to_have_count(0)
    lens.button("Undo").click()
    expect(lens.root.get_by_label("LoRA rank")).to_have_value("")
    expect(lens.editor).to_have_value(GEMMA.replace("import keras_hub", "#"))
    lens.button("Undo").click()
    expect(lens.editor).to_have_value(GEMMA)


@pytest.mark.main
def test_a_finding_selects_its_text_after_wide_characters(visit):
    lens = visit({"plan.py": "# 分片 🙂\n" + GEMMA}, keras="3.13.2")
    lens.finding("rank-mismatch").get_by_role("button", name="line 8").first.click()
    selected = lens.editor.evaluate("area => area.value.slice(area.selectionStart, area.selectionEnd)")
    assert "(query|key|value).*kernel" in selected
    assert "\n" not in selected


def test_rules_and_variables_light_each_other(visit):
    lens = visit({"plan.py": GEMMA})
    lens.editor.hover(position={"x": 40, "y": 9 * 20 + 10})
    expect(lens.root.locator(".row.lit")).to_have_text([re.compile("ffw_linear/kernel")])
    expect(lens.root.locator(".reason")).to_contain_text("28 variables in 28 blocks")

    lens.rows.filter(has_text="query/lora_kernel_b").hover()
    expect(lens.root.locator(".line.lit")).to_contain_text("(query|key|value)")
    expect(lens.root.locator(".reason")).not_to_contain_text("28 variables")
    expect(lens.root.locator(".reason")).not_to_be_empty()


def test_a_bad_option_is_named_and_the_text_kept(visit):
    lens = visit({"plan.py": GEMMA})
    lens.root.get_by_label("Devices").fill("many")
    expect(lens.verdict).to_contain_text("Devices must be a whole number")
    expect(lens.editor).to_have_value(GEMMA)


def test_an_empty_editor_says_what_to_do(lens):
    lens.editor.fill("")
    expect(lens.verdict).to_contain_text("Nothing to check yet")


def with_faulty_engine(site, fault):
    """Has the engine do `fault` whenever a request holds the word FAULTY."""
    site.pages[SUBPATH + "shardlens.js"] = (DIST / "shardlens.js").read_text() + (
        ";{ const real = wasm_bindgen.answer; wasm_bindgen.answer = request => {"
        f" if (new TextDecoder().decode(request).includes('FAULTY')) {{ {fault} }} return real(request) }} }}"
    )


def test_an_engine_failure_is_told_and_the_text_kept(site, visit):
    with_faulty_engine(site, "throw new RangeError('out of stack')")
    lens = visit()
    lens.paste(GEMMA + "# FAULTY")
    expect(lens.verdict).to_contain_text("shardlens failed")
    expect(lens.verdict).to_contain_text("out of stack")
    expect(lens.editor).to_have_value(GEMMA + "# FAULTY")
    lens.paste(GEMMA)
    expect(lens.verdict).to_contain_text("No errors")


def test_typing_goes_on_while_the_engine_is_stuck(site, visit):
    with_faulty_engine(site, "for (;;);")
    lens = visit({"plan.py": GEMMA})
    lens.select("import keras_hub")
    lens.page.keyboard.type("# FAULTY, and still typing")
    expect(lens.root.locator(".line").nth(1)).to_contain_text("still typing")
    expect(lens.root.locator(".app")).to_have_attribute("data-busy", "true")
    lens.paste(GEMMA.replace("gemma_7b_en", "gemma_2b_en"))
    expect(lens.finding("indivisible").first).to_be_visible()
