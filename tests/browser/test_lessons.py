"""Elements that show chosen parts, ignore findings and continue one another."""

import re

import pytest
from harness import GEMMA, element, unpack, violations
from playwright.sync_api import expect

PARTS = {
    "rules": ".plan",
    "fields": ".setup",
    "verdict": ".verdict",
    "findings": ".findings",
    "table": ".grid",
    "picture": ".picture",
    "memory": ".memory",
    "proof": ".prove",
}
MESH = """\
import keras
mesh = keras.distribution.DeviceMesh((1, 8), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)"""
RULE = 'layout_map[".*key/kernel"] = ("model", None, None)'
LOAD = """\
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
import keras_hub
gemma = keras_hub.models.GemmaCausalLM.from_preset("gemma_2b_en")"""
SMALL = 'model="gemma_2b_en"'
AXE_ABOUT_THE_HOST = ["document-title", "html-has-lang", "landmark-one-main", "page-has-heading-one", "region"]


@pytest.fixture(autouse=True)
def tall(page):
    """Every element is then near the view."""
    page.set_viewport_size({"width": 1000, "height": 2400})


def shown(lens):
    lens.settle()
    return [part for part, selector in PARTS.items() if lens.root.locator(selector).count()]


@pytest.mark.parametrize("part", PARTS)
def test_each_part_can_be_shown_alone(host, part):
    (lens,) = host(element(GEMMA + 'layout_map["nothing"] = ("model",)', f'show="{part}"'))
    expect(lens.root.locator(PARTS[part])).to_be_visible()
    assert shown(lens) == [part]


@pytest.mark.main
def test_the_picture_stands_beside_the_rules_and_follows_them(host, page):
    (lens,) = host(element(f"{MESH}\n{RULE}", f'{SMALL} show="picture, rules" variable="key/kernel"'))
    picture = lens.root.locator(".picture")
    expect(picture.locator(".piece.failed").first).to_be_visible()
    assert shown(lens) == ["rules", "picture"]
    rules = lens.root.locator(".plan").bounding_box()
    assert picture.bounding_box()["x"] > rules["x"] + rules["width"]
    lens.replace('"model", None, None', 'None, "model", None')
    expect(picture.locator(".tensor .piece.held")).to_have_count(8)
    assert [found for found in violations(page) if found[0] not in AXE_ABOUT_THE_HOST] == []

    page.set_viewport_size({"width": 375, "height": 800})
    assert picture.bounding_box()["y"] > lens.root.locator(".plan").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_picture_that_cannot_be_drawn_says_why(host):
    without_model, without_variable = host(
        element(f"{MESH}\n{RULE}", 'show="picture"') + element(GEMMA, 'show="picture" variable="nothing"')
    )
    expect(without_model.finding("needs-input")).to_be_visible()
    expect(without_variable.root.get_by_role("alert")).to_have_text("No variable matches nothing.")


def test_an_ignored_error_is_counted_and_still_pictured(host):
    (lens,) = host(element(f"{MESH}\n{RULE}", f'{SMALL} ignore="indivisible"'))
    expect(lens.verdict).to_contain_text("1 finding ignored")
    expect(lens.finding("indivisible")).to_have_count(0)
    expect(lens.root.locator(".piece.failed").first).to_be_visible()


@pytest.mark.main
def test_an_element_continues_the_one_before_it_and_follows_its_edits(host):
    first, second = host(element(MESH, f"compact {SMALL}") + element(RULE, "compact continues"))
    expect(second.editor).to_have_value(RULE)
    expect(second.finding("indivisible").get_by_role("button", name="line 1", exact=True)).to_be_visible()
    expect(second.root.locator(".line.error")).to_have_count(1)
    expect(second.root.locator(".matches")).to_have_text("×18")
    first.settle()
    expect(first.finding("indivisible")).to_have_count(0)
    expect(first.finding("large-replica")).to_have_count(0)

    first.replace("(1, 8)", "(8, 1)")
    expect(second.verdict).to_contain_text("No errors")
    first.button("Undo").click()
    second.finding("indivisible").get_by_role("button", name="Apply fix").first.click()
    expect(second.finding("indivisible")).to_have_count(0)
    expect(first.editor).to_have_value(MESH)
    assert "DeviceMesh" not in second.editor.input_value()
    link = second.root.get_by_role("link", name="Open in playground")
    expect(link).to_have_attribute("href", re.compile("#v1"))
    assert "DeviceMesh" in unpack(link.get_attribute("href"))


def test_a_finding_is_reported_by_the_first_element_that_has_it(host):
    mesh, rule, load, last = host(
        element(MESH, "compact")
        + element(RULE, "compact continues")
        + element(LOAD, "compact continues")
        + element("gemma.backbone.enable_lora(rank=4)", "compact continues")
    )
    for unfinished in [mesh, rule]:
        expect(unfinished.verdict).to_contain_text("The plan goes on in a later block")
        expect(unfinished.root.locator(".finding")).to_have_count(0)
    expect(load.finding("indivisible")).to_contain_text("line 1 of an earlier block")
    expect(load.finding("indivisible")).to_contain_text("Make this change in the earlier block")
    expect(load.root.locator(".line.error")).to_have_count(0)
    expect(last.verdict).to_contain_text("No new errors")
    expect(last.finding("indivisible")).to_have_count(0)

    rule.replace('"model", None, None', 'None, "model", None')
    expect(last.verdict).not_to_contain_text("No new errors")
    expect(load.finding("indivisible")).to_have_count(0)


def test_an_element_continues_a_hidden_one_by_its_id(host):
    _, other, rule, picture = host(
        element(MESH, f'hidden id="mesh" name="train.py" {SMALL}')
        + element(GEMMA, "compact")
        + element(RULE, 'compact continues="mesh"')
        + '<shard-lens continues show="picture"></shard-lens>'
    )
    expect(rule.finding("indivisible")).to_contain_text("1 KV head")
    expect(rule.tabs).to_have_text(["train.py"])
    expect(picture.root.locator(".piece.failed").first).to_be_visible()
    expect(other.verdict).to_contain_text("No errors")
