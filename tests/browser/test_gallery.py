"""Each example's card, its finding's first fix and the Compare view tell one story."""

import re

import pytest
from harness import ROOT
from playwright.sync_api import expect

CODES = re.findall(r'code: "(.+)"', (ROOT / "src/web/gallery.rs").read_text())
# The examples that another release mends, each with that library.
CAUSES = {"rank-mismatch": "keras", "zero-init-recursion": "peft", "zero-fetch-order": "transformers"}


def texts(lens):
    found = {}
    for tab in lens.tabs.all():
        tab.click()
        expect(tab).to_have_attribute("aria-current", "true")
        found[tab.inner_text()] = lens.editor.input_value()
    return found


@pytest.mark.parametrize(("index", "code"), list(enumerate(CODES)), ids=CODES)
def test_the_card_the_fix_and_the_comparison_agree(lens, index, code):
    card = lens.dialog.locator("li").nth(index)
    lens.button("Examples").click()
    expect(card).to_be_visible()
    promised = card.locator("p", has_text="Fix: ").locator("code").all_inner_texts()
    can_be_mended = card.get_by_role("button").count() == 2
    card.get_by_role("button", name="Open", exact=True).click()
    expect(lens.notice).to_contain_text("Opened")
    lens.settle()
    expect(lens.root.locator(".findings")).to_have_attribute("data-busy", "false")
    assert [it.get_attribute("data-code") for it in lens.root.locator(".finding.error").all()] == [code]

    lens.button("Compare versions").click()
    sides = lens.dialog.locator(".side")
    expect(sides).to_have_count(2)
    if code in CAUSES:
        expect(lens.dialog.get_by_label("Library")).to_have_value(CAUSES[code])
        expect(sides.first).to_contain_text(code)
        expect(sides.last).to_contain_text("No errors")
    else:
        expect(lens.dialog).to_contain_text(f"give {code}, so moving between them does not fix it")
    lens.button("Close").click()

    fix = lens.finding(code).locator(".fix").first
    if not can_be_mended:
        expect(fix).to_have_count(0)
        expect(lens.finding(code)).to_contain_text(promised[0])
        return
    expect(fix).to_contain_text(promised[0])
    fix.get_by_role("button").click()
    expect(lens.verdict).to_contain_text("No errors")
    fixed = texts(lens)
    lens.button("Examples").click()
    card.get_by_role("button", name="Open with the fix").click()
    expect(lens.notice).to_contain_text("the example with its fix")
    assert texts(lens) == fixed
