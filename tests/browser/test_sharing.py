"""Drafts and share links."""

import json

import pytest
from harness import FIXTURES, GEMMA, ROOT, Lens, fragment, state, unpack
from playwright.sync_api import expect

# Made up here, in the shapes that real ones have.
KAGGLE_KEY, HUB_TOKEN, PASSWORD = "0f1e" * 8, "hf_" + "Ab" * 17, "correct-horse"


@pytest.mark.main
def test_a_draft_survives_a_reload(lens):
    lens.paste(GEMMA)
    lens.root.get_by_label("LoRA rank").fill("16")
    lens.page.reload()
    expect(lens.editor).to_have_value(GEMMA)
    expect(lens.root.get_by_label("LoRA rank")).to_have_value("16")


@pytest.mark.main
def test_a_shared_link_reopens_with_the_same_verdict(visit, context):
    lens = visit({"plan.py": GEMMA}, keras="3.13.2")
    link = lens.share()
    lens.button("Copy link").click()
    assert lens.clipboard("the link") == link

    other = Lens(context.new_page())
    other.page.goto(link)
    expect(other.finding("rank-mismatch").locator(".message")).to_have_text(
        lens.finding("rank-mismatch").locator(".message").inner_text()
    )
    assert other.editor.input_value().split() == GEMMA.split()


def test_a_link_holds_only_the_plan_and_no_secret(visit):
    plan = GEMMA.replace('"gemma_7b_en"', f'"gemma_7b_en", token="{PASSWORD}"')
    plan = plan.replace("rank=4)", "rank=4)  # ask Dana")
    before = f'import os\nos.environ["KAGGLE_KEY"] = "{KAGGLE_KEY}"\nlogin("{HUB_TOKEN}")\n'
    after = 'for row in load("/home/dana/patients.csv"):\n    print(row)\n'
    lens = visit({"plan.py": before + plan + after}, value=f"HF_TOKEN={HUB_TOKEN}")
    held = unpack(lens.share())
    for private in [KAGGLE_KEY, HUB_TOKEN, PASSWORD, "Dana", "patients", "KAGGLE_KEY"]:
        assert private not in held
    assert "(query|key|value).*kernel" in held
    expect(lens.dialog).to_contain_text('token="REDACTED"')
    expect(lens.dialog.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(
    "form",
    ['HF_TOKEN = "{}"', '{{"api_key": "{}"}}', "--hub-token {}", "https://me:{}@host/x", 'os.getenv("HF_TOKEN", "{}")'],
)
def test_a_secret_on_a_line_that_must_stay_is_blanked(visit, form):
    lens = visit({"plan.py": GEMMA.replace("rank=4", f"rank=len(['''{form.format(PASSWORD)}'''])")})
    held = unpack(lens.share())
    assert "REDACTED" in held
    assert PASSWORD not in held


CASES = json.loads((ROOT / "tests/reports/secrets.json").read_text())
"""Their secrets all start with `plum`, and look like any other word."""


def messages(lens):
    lens.settle()
    return [
        (found.get_attribute("data-code"), lens.verdict.inner_text()) for found in lens.root.locator(".finding").all()
    ]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_a_link_holds_only_what_its_verdict_rests_on(visit, context, case):
    lens = visit({name: "\n".join(lines) + "\n" for name, lines in case["files"].items()}, **case["options"])
    expect(lens.finding(case["code"]).first).to_be_visible()
    seen, link = messages(lens), lens.share()
    assert "plum" not in unpack(link).lower()
    expect(lens.dialog.get_by_role("alert")).to_have_count(0)

    other = Lens(context.new_page())
    other.page.goto(link)
    expect(other.finding(case["code"]).first).to_be_visible()
    assert messages(other) == seen


def test_the_reports_that_the_page_writes_hold_no_secret(visit):
    lens = visit(
        {"plan.py": GEMMA.replace("None, None)\n", 'None, None); door = "plumcake"  # plumpie\n')}, keras="3.13.2"
    )
    lens.button("Copy as Markdown").click()
    for report in [lens.clipboard("the report"), lens.download("Download HTML")]:
        assert "# REDACTED" in report
        assert "plum" not in report


def test_a_link_to_a_notebook_holds_none_of_its_prose_outputs_or_metadata(lens):
    printed = {"output_type": "stream", "name": "stdout", "text": ["plumprinted"]}
    cells = [
        {"cell_type": "markdown", "source": "Log in with plumprose."},
        {
            "cell_type": "code",
            "source": "%env CODE=plumenv\n!pip install keras==3.13.2  # plumpip",
            "outputs": [printed],
        },
        {"cell_type": "code", "source": GEMMA.replace("rank=4)", "rank=4)  # plumcomment"), "outputs": []},
    ]
    lens.drop({"tune.ipynb": json.dumps({"nbformat": 4, "metadata": {"by": "plummeta"}, "cells": cells}).encode()})
    expect(lens.finding("rank-mismatch")).to_be_visible()
    held = unpack(lens.share())
    assert "plum" not in held
    assert "# %% cell 2\\n!pip install keras==3.13.2\\n# %% cell 3" in held
    expect(lens.dialog.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (fragment(state({"plan.py": GEMMA}))[:-9], "damaged or cut short"),
        ("#v1.%%%", "damaged or cut short"),
        (fragment('{"version": 1, "files": 7}'), "damaged or cut short"),
        ("#v2.AAAA", "format 2"),
        (fragment(state({"plan.py": " " * (9 << 20)})), "decompressed share link limit of 8 MiB"),
    ],
    ids=["cut short", "not base64", "wrong shape", "newer", "too large"],
)
def test_a_damaged_link_is_told_and_the_draft_kept(lens, site, damage, message):
    lens.paste(GEMMA)
    lens.page.goto("about:blank")
    lens.page.goto(site.url + damage)
    expect(lens.notice).to_contain_text(message)
    expect(lens.editor).to_have_value(GEMMA)


def test_following_a_link_leaves_the_draft_until_it_is_edited(lens, site):
    lens.paste(GEMMA)
    lens.page.reload()
    expect(lens.editor).to_have_value(GEMMA)
    lens.page.goto(site.url + fragment(state({"other.py": "x = 1"})))
    expect(lens.editor).to_have_value("x = 1")
    lens.page.goto(site.url)
    expect(lens.editor).to_have_value(GEMMA)


@pytest.mark.main
def test_a_link_of_format_1_still_opens(page, site):
    page.goto(site.url + (FIXTURES / "link-v1.txt").read_text().strip())
    expect(Lens(page).finding("indivisible").first).to_contain_text("1 KV head")


def test_a_draft_of_format_1_still_opens(lens):
    draft = (FIXTURES / "draft-v1.json").read_text()
    lens.page.evaluate("draft => localStorage.setItem('shardlens.draft', draft)", draft)
    lens.page.reload()
    expect(lens.finding("indivisible").first).to_contain_text("1 KV head")


def test_a_draft_of_a_newer_format_is_left_alone(lens):
    lens.page.evaluate("""localStorage.setItem('shardlens.draft', '{"version": 2}')""")
    lens.page.reload()
    expect(lens.notice).to_contain_text("format 2")
    lens.page.reload()
    assert lens.page.evaluate("localStorage.getItem('shardlens.draft')") == '{"version": 2}'


@pytest.mark.parametrize("tail", [".", ")", ").", "%29", ","])
def test_a_link_opens_with_the_punctuation_that_follows_it(page, site, tail):
    page.goto(site.url + fragment(state({"plan.py": GEMMA})) + tail)
    expect(Lens(page).editor).to_have_value(GEMMA)


@pytest.mark.main
def test_ignored_findings_are_shown_apart_and_stay_ignored_in_a_link(visit, context):
    comment = "# shardlens: ignore[dead-rule]"
    rule = f'layout_map["no_such_layer/kernel"] = ("model", None)  {comment}\n'
    plan = GEMMA.replace("layout_map[", rule + "layout_map[", 1)
    lens = visit({"plan.py": plan}, keras="3.13.2", ignore="rank-mismatch")
    expect(lens.verdict).to_contain_text("No errors except those ignored")
    expect(lens.verdict).to_contain_text("2 findings ignored")
    expect(lens.root.locator(".finding.error")).to_have_count(0)
    lens.root.locator(".ignored summary").click()
    expect(lens.root.locator(".ignored li")).to_contain_text(["rank-mismatch", "dead-rule"])

    opened = Lens(context.new_page())
    opened.page.goto(lens.share())
    expect(opened.verdict).to_contain_text("2 findings ignored")
    assert comment in opened.editor.input_value()
    opened.root.get_by_text("More assumptions").click()
    opened.root.get_by_label("Findings to ignore").fill("")
    expect(opened.finding("rank-mismatch")).to_be_visible()
