"""What loads on demand: when it is asked for, and what happens when it does not come."""

import json
import struct

import pytest
from harness import DIST, GEMMA, Lens, fragment, state
from playwright.sync_api import expect
from test_gallery import CODES

RARE = {"model": "gpt2", "devices": "2"}
ZERO3 = {"ds.json": '{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3}}'}
LISTING = "dense/kernel (64, 32)\ndense/bias (32,)\n"
HEADER = json.dumps({"a.q_proj.lora_A.weight": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}}).encode()
CHECKPOINT = {"adapter_model.safetensors": struct.pack("<Q", len(HEADER)) + HEADER}


def parts(site):
    return sorted(path.split("/parts/")[1].split("-")[0] for path in site.requests if "/parts/" in path)


def cut_off(page, part):
    page.route(f"**/parts/{part}-*", lambda route: route.fulfill(status=503))


def test_the_first_verdict_and_the_table_need_no_part(page, visit):
    page.route("**/parts/*", lambda route: None)
    lens = visit()
    expect(lens.finding("rank-mismatch")).to_be_visible()
    expect(lens.rows.first).to_be_visible()
    lens.replace("value).*kernel", "value)/kernel")
    expect(lens.verdict).to_contain_text("No errors")


def test_the_gallery_needs_no_rare_family(lens, site):
    for index, code in enumerate(CODES):
        lens.button("Examples").click()
        lens.dialog.locator("li").nth(index).get_by_role("button", name="Open", exact=True).click()
        expect(lens.finding(code).first).to_be_visible()
    assert "families" not in parts(site)


def test_each_part_is_fetched_once_and_only_when_it_is_needed(lens, site):
    expect(lens.root.locator(".fix").first).to_be_visible()
    assert parts(site) == ["advice", "shared"]
    lens.button("Explain").first.click()
    expect(lens.dialog).to_contain_text("more entries than its tensor")
    lens.button("Close").click()
    lens.paste(LISTING)
    expect(lens.rows.first).to_contain_text("dense/")
    lens.drop(CHECKPOINT)
    expect(lens.finding("empty-tensor")).to_be_visible()
    assert parts(site) == ["advice", "checkpoints", "listings", "manual", "shared"]


@pytest.mark.main
def test_a_rare_family_gives_the_report_of_the_command_line(visit, site, native, tmp_path):
    (tmp_path / "ds.json").write_text(ZERO3["ds.json"])
    printed = native("check", "ds.json", "--model=gpt2", "--devices=2", "--format=json")
    assert json.loads(visit(ZERO3, **RARE).download("Download JSON")) == json.loads(printed.stdout)
    assert parts(site) == ["advice", "families", "pytorch", "shared"]


def test_a_family_that_does_not_come_gives_no_verdict_until_it_does(page, visit):
    cut_off(page, "families")
    lens = visit(ZERO3, **RARE)
    expect(lens.verdict).to_contain_text("No verdict yet")
    expect(lens.verdict).to_contain_text("status 503")
    expect(lens.root.locator(".finding")).to_have_count(0)
    page.unroute_all()
    expect(lens.verdict).to_contain_text("gpt2 on 2 devices")


def test_fixes_that_do_not_come_are_named_and_tried_again(page, visit):
    cut_off(page, "advice")
    lens = visit()
    expect(lens.root.get_by_role("alert").first).to_contain_text("There are no fixes yet")
    expect(lens.finding("rank-mismatch")).to_be_visible()
    page.unroute_all()
    expect(lens.root.locator(".fix").first).to_be_visible()
    expect(lens.root.locator(".chart").first).to_be_visible()
    expect(lens.root.get_by_role("alert")).to_have_count(0)


def test_a_checkpoint_is_refused_while_its_reader_does_not_come(page, visit):
    cut_off(page, "checkpoints")
    lens = visit({"plan.py": GEMMA})
    lens.drop(CHECKPOINT)
    expect(lens.notice).to_contain_text("did not arrive")
    page.unroute_all()
    lens.drop(CHECKPOINT)
    expect(lens.finding("empty-tensor")).to_be_visible()


@pytest.mark.parametrize("policy", ["", "worker-src 'none'"])
def test_the_standalone_file_holds_every_part(context, page, tmp_path, policy):
    meta = f'<head><meta http-equiv="Content-Security-Policy" content="{policy}">'
    (tmp_path / "lens.html").write_text((DIST / "standalone.html").read_text().replace("<head>", meta, 1))
    context.set_offline(True)
    page.goto((tmp_path / "lens.html").as_uri() + fragment(state(ZERO3, **RARE)))
    lens = Lens(page)
    expect(lens.verdict).to_contain_text("gpt2 on 2 devices")
    expect(lens.root.locator(".chart").first).to_be_visible()
    lens.drop(CHECKPOINT)
    lens.finding("empty-tensor").get_by_role("button", name="Explain").click()
    expect(lens.dialog.locator(".body")).to_contain_text("none of its values")
