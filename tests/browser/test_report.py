"""The table, the pictures, the tools, and their agreement with the command line."""

import json
import re
import shlex

import pytest
from harness import GEMMA, ROOT
from playwright.sync_api import expect

EXAMPLES = ROOT / "static/examples"
ZERO3 = '{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3}}'


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["gemma_lora.py"], {"accelerator": "v5e-8"}),
        (["partition_rules.py"], {}),
        (["tensor_parallel.py"], {}),
        (["jamba.py", "zero3.json"], {}),
        (["fsdp.yaml"], {"model": "mistralai/Mistral-7B-v0.1"}),
        (["half_lm_head.log"], {}),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_wasm_and_native_give_the_same_report(visit, native, tmp_path, names, options):
    files = {name: (EXAMPLES / name).read_text() for name in names}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    printed = native("check", *names, *(f"--{name}={value}" for name, value in options.items()), "--format=json")
    assert json.loads(visit(files, **options).download("Download JSON")) == json.loads(printed.stdout)


@pytest.mark.main
def test_markdown_and_html_reports(lens):
    lens.button("Copy as Markdown").click()
    assert "rank-mismatch" in lens.clipboard("the report")
    assert "lora_kernel_b" in lens.download("Download HTML")


def test_the_validate_command_is_quoted_and_the_command_line_takes_it(visit, native, tmp_path):
    name = "-my plan's $(draft).py"
    lens = visit({name: GEMMA}, keras="3.13.2", lora_rank="8")
    lens.button("Copy command").click()
    words = shlex.split(lens.clipboard("the command"))
    assert words == ["shardlens", "validate", f"./{name}", "--pin", "keras==3.13.2", "--lora-rank", "8"]
    (tmp_path / name).write_text(lens.download("Save"))
    assert "rank-mismatch" in native("check", *words[2:]).stdout


@pytest.mark.main
def test_the_table_folds_filters_and_sorts(visit):
    lens = visit({"plan.py": GEMMA}, keras="3.13.2")
    expect(lens.rows.filter(has_text="decoder_block_*/ffw_linear/kernel")).to_contain_text("×28")
    lens.root.get_by_role("button", name="Per device").click()
    lens.root.get_by_role("button", name="Per device").click()
    expect(lens.rows.first).to_contain_text("ffw_")

    search = lens.root.get_by_label("Filter by text or regex")
    search.fill(r"block_3/.*(query|key)/kernel$")
    expect(lens.rows).to_have_text([re.compile("decoder_block_3/")] * 2)
    search.fill("(")
    expect(lens.rows).to_have_count(0)
    search.fill("")

    lens.finding("rank-mismatch").get_by_role("button", name="Show 56 variables").click()
    expect(lens.rows).to_have_text([re.compile("lora_kernel_b")] * 2)
    lens.root.get_by_label("Fold repeated blocks").uncheck()
    expect(lens.root.get_by_role("grid")).to_have_attribute("aria-rowcount", "57")


def test_a_hundred_thousand_variables_by_keyboard(lens):
    lens.drop({"weights.txt": "".join(f"w{index}x/kernel (64, 8)\n" for index in range(100_000)).encode()})
    grid = lens.root.get_by_role("grid")
    expect(grid).to_have_attribute("aria-rowcount", "100001")
    expect(lens.root.locator(".totals")).to_contain_text("51,200,000")
    grid.press("End")
    expect(lens.root.locator(".picture h3")).to_contain_text("w99999x/kernel")
    expect(lens.root.locator('.row[aria-selected="true"]')).to_be_in_viewport()
    assert lens.rows.count() < 100
    assert lens.root.locator(".line").count() < 200


def test_a_kernel_and_its_factor_share_their_colours(visit):
    plan = GEMMA.replace("value).*kernel", "value)/(kernel|lora_kernel_a)")
    tensors = visit({"plan.py": plan}).root.locator(".tensor")
    expect(tensors.nth(1).locator(".piece")).to_have_text([str(device) for device in range(8)])
    colours = "pieces => pieces.map(piece => getComputedStyle(piece).backgroundColor)"
    kernel, factor = (tensors.nth(index).locator(".piece").evaluate_all(colours) for index in range(2))
    assert kernel == factor
    assert len(set(kernel)) == 8
    expect(tensors.nth(2)).to_contain_text("replicated")


def test_zero_3_partitions_are_shown_flat(visit):
    lens = visit({"ds.json": ZERO3}, model="mistralai/Mistral-7B-v0.1", devices="3")
    expect(lens.rows.first).to_contain_text("flat 1/3")
    expect(lens.root.locator(".tensor.flat").first).to_contain_text("3 partitions of 43,690,667")
    expect(lens.root.locator(".tensor.flat").first).to_contain_text("padded with 1 element")


def test_the_fit_tells_exact_figures_from_estimates(visit):
    lens = visit({"plan.py": GEMMA}, batch_size="64", sequence_length="4096")
    lens.root.get_by_label("Accelerator", exact=True).fill("v5e-8")
    expect(lens.root.locator(".fit")).to_contain_text("Out of memory")
    chart = lens.root.get_by_role("group", name="Memory on the fullest device")
    expect(chart).to_contain_text(re.compile(r"base\s+\d"))
    expect(chart).to_contain_text(re.compile(r"logits\s+≈"))
    expect(chart).to_contain_text("limit")


def test_two_versions_side_by_side(visit):
    lens = visit({"plan.py": GEMMA})
    lens.button("Compare versions").click()
    expect(lens.dialog.locator(".side")).to_have_text([re.compile("3.13.2.*rank-mismatch"), re.compile("No errors")])
    expect(lens.dialog.get_by_role("row").filter(has_text="query/lora_kernel_b")).to_contain_text("rank-mismatch")


def test_a_finding_opens_its_page_of_the_manual(lens):
    explain = lens.finding("rank-mismatch").get_by_role("button", name="Explain")
    explain.click()
    expect(lens.dialog.locator("pre").first).to_be_visible()
    lens.page.keyboard.press("Escape")
    expect(lens.dialog).to_have_count(0)
    expect(explain).to_be_focused()


def test_markup_in_names_stays_text(visit, site):
    markup = "</svg><img>"
    plan = json.dumps({".*kernel": ["model", None], markup: [markup]})
    listing = f"{markup}/kernel (64, 8)\n{markup}/bias (8,)\n"
    lens = visit({f"{markup}.json": plan, "model.txt": listing}, mesh="batch=1,model=8")
    expect(lens.rows.first).to_contain_text(markup)
    expect(lens.root.locator(".findings")).to_contain_text(markup)
    expect(lens.root.locator(".chart").first).to_be_visible()
    lens.share()
    expect(lens.dialog).to_contain_text(markup)
    expect(lens.root.locator("img")).to_have_count(0)
    assert {path.rsplit("/")[-1] for path in site.requests if "/parts/" not in path} == {
        "",
        "shard-lens.css",
        "shard-lens.js",
        "shardlens.js",
        "shardlens_bg.wasm",
    }
