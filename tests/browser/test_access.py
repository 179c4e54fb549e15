"""axe-core, the keyboard, and small screens."""

import pytest
from harness import GEMMA, violations
from playwright.sync_api import expect


@pytest.mark.parametrize(("scheme", "width"), [("light", 1440), ("dark", 1440), ("light", 360)])
def test_axe_finds_nothing_and_nothing_overflows(page, visit, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    lens = visit({"plan.py": GEMMA}, keras="3.13.2", accelerator="v5e-8")
    lens.root.get_by_text("More assumptions").click()
    expect(lens.root.locator(".fix").first).to_be_visible()
    expect(lens.root.locator(".chart").first).to_be_visible()
    assert violations(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    "name",
    [
        "Drafts",
        "Examples",
        "Suggest a plan",
        "Explore hardware",
        "Compare versions",
        "Share",
        "Model: gemma_7b_en",
        "Paste a model",
    ],
)
@pytest.mark.main
def test_dialogs_work_by_keyboard_and_axe_finds_nothing(lens, name):
    lens.button(name).press("Enter")
    expect(lens.dialog).to_be_visible()
    expect(lens.dialog).not_to_contain_text("Working…")
    assert violations(lens.page) == []
    lens.button("Close").press("Enter")
    expect(lens.button(name)).to_be_focused()


@pytest.mark.main
def test_the_caret_and_the_arrow_keys_link_rules_and_variables(visit):
    lens = visit({"plan.py": GEMMA})
    lens.select("ffw_linear")
    lens.page.keyboard.press("ArrowRight")
    expect(lens.root.locator(".reason")).to_contain_text("decoder_block_*/ffw_linear/kernel")
    lens.page.keyboard.press("Tab")
    expect(lens.editor).not_to_be_focused()

    lens.root.get_by_role("grid").press("Home")
    expect(lens.root.locator(".line.lit")).to_contain_text("token_embedding/embeddings")
    expect(lens.root.locator(".picture h3")).to_contain_text("token_embedding/embeddings")
