"""The table, the picture and the reason line say only what is true."""

import json
import re

import pytest
from harness import GEMMA, ROOT
from playwright.sync_api import expect

EXAMPLES = ROOT / "static/examples"
MISTRAL = "mistralai/Mistral-7B-v0.1"
FSDP = (EXAMPLES / "fsdp.yaml").read_text().replace("Llama", "Mistral")
COLOURS = "pieces => pieces.map(piece => getComputedStyle(piece).backgroundColor)"
# The texts of those elements that are cut short, or reach out of the card.
CLIPPED = """elements => elements.filter(element => {
    const [own, card] = [element, element.closest('.tensor, .card')].map(each => each.getBoundingClientRect());
    return element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight + 1
        || own.left < card.left || own.right > card.right;
}).map(element => element.textContent)"""


def zero(stage, **settings):
    return {
        "ds.json": json.dumps({"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": stage, **settings}})
    }


def choose(lens, text):
    """Gives the row, and the tensor that is drawn for it."""
    lens.root.get_by_label("Filter by text or regex").fill(text)
    expect(lens.rows).to_have_count(1)
    expect(lens.root.locator(".picture h3")).to_contain_text(re.compile(text))
    lens.rows.first.click()
    return lens.rows.first, lens.root.locator(".tensor.selected")


def one_tensor(visit, shape, spec, mesh):
    return visit(
        {"rules.json": json.dumps({"w/kernel": spec}), "model.txt": f"w/kernel {shape}\nw/bias (8,)\n"}, mesh=mesh
    )


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.main
def test_pytorch_rows_are_told_apart_and_show_spec_shard_and_size(page, visit, width):
    page.set_viewport_size({"width": width, "height": 800})
    lens = visit({"fsdp.yaml": FSDP}, model=MISTRAL, lora_rank="16")
    cells = lens.rows.locator("b, .wrap, [role=gridcell]:last-child > span")
    expect(lens.rows.first).to_be_visible()
    assert cells.evaluate_all(CLIPPED) == []
    lens.root.get_by_label("Filter by text or regex").fill("lora_")
    expect(lens.rows.locator("b")).to_have_text(
        [f"{layer}_proj.lora_{side}.default.weight" for layer in "qv" for side in "AB"]
    )
    for text in ['("fsdp", None)', "(2, 4096)", "1 MiB"]:
        expect(lens.rows.first).to_contain_text(text)
    assert cells.evaluate_all(CLIPPED) == []


def test_arrow_keys_keep_the_taller_rows_of_a_phone_in_view(page, visit):
    page.set_viewport_size({"width": 360, "height": 800})
    lens = visit({"plan.py": GEMMA})
    lens.root.get_by_label("Fold repeated blocks").uncheck()
    grid = lens.root.get_by_role("grid")
    expect(grid).to_have_attribute("aria-rowcount", "367")
    grid.evaluate("grid => grid.scrollIntoView()")
    for key in ["End"] + ["PageUp"] * 5:
        grid.press(key)
    expect(lens.root.locator('.row[aria-selected="true"][aria-rowindex="317"]')).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize(("shape", "spec"), [((64, 32), ["x", "y"]), ((16, 32, 8), ["x", "y", None])])
def test_all_256_pieces_of_a_16_by_16_mesh_are_drawn(page, visit, shape, spec, width):
    page.set_viewport_size({"width": width, "height": 800})
    lens = one_tensor(visit, shape, spec, "x=16,y=16")
    pieces, devices = lens.root.locator(".tensor .piece"), lens.root.locator(".devices .piece")
    expect(pieces).to_have_text([str(device) for device in range(256)])
    assert pieces.evaluate_all(COLOURS) == devices.evaluate_all(COLOURS)
    assert lens.root.locator(".piece").evaluate_all(CLIPPED) == []


def test_pieces_that_are_not_drawn_leave_a_gap(visit):
    rules = 'from jax.sharding import PartitionSpec as P\nrules = [("kernel", P(("y", "x"))), (".*", P())]\n'
    lens = visit({"plan.py": rules, "model.txt": "w/kernel (8192, 8)\nw/bias (8,)\n"}, mesh="x=64,y=128")
    expect(lens.root.locator(".tensor .piece")).to_have_text(["0", "128", "256", "384", "⋯", "8191"])
    expect(lens.root.locator(".tensor")).to_contain_text("5 of its 8,192 pieces are drawn")
    expect(lens.root.locator(".mesh")).to_contain_text("The first 256 of its 8,192 devices are drawn")


def test_the_legend_follows_the_chosen_tensor(visit):
    lens = visit({"plan.py": GEMMA.replace("value).*kernel", "value)/kernel")})
    devices = lens.root.locator(".devices .piece")
    for name, colours in [("kernel", 8), ("lora_kernel_b", 1)]:
        _, tensor = choose(lens, f"query/{name}")
        expect(lens.root.locator(".mesh code").last).to_have_text(name)
        assert len(set(devices.evaluate_all(COLOURS))) == colours
        assert set(devices.evaluate_all(COLOURS)) == set(tensor.locator(".piece").evaluate_all(COLOURS))


def test_a_variable_made_before_the_distribution_is_on_one_device(visit):
    lens = visit({"plan.py": (EXAMPLES / "loaded_too_early.py").read_text()})
    # The fix comes later than the table, and would move the row from under the pointer.
    expect(lens.root.locator(".fix")).to_be_visible()
    row, tensor = choose(lens, "query/kernel")
    expect(row).to_contain_text("device 0 only")
    expect(tensor).to_contain_text("stay on device 0")
    expect(tensor).not_to_contain_text("replicated")
    expect(lens.root.locator(".devices .held")).to_have_text(["0"])
    for said in [".picture", ".reason"]:
        expect(lens.root.locator(said)).to_contain_text(
            "while no distribution is set, so .*attention/(query|key|value)/kernel is never applied to it"
        )
    # Its adapters are made afterwards.
    expect(lens.root.locator(".tensor").last).to_contain_text("replicated")

    lens.select("attention_output")
    lens.page.keyboard.press("ArrowRight")
    expect(lens.root.locator(".reason")).to_contain_text(
        "matches 32 variables in 32 blocks created while no distribution is set"
    )


def test_a_distribution_that_is_never_set_is_owned_beside_the_picture(visit):
    lens = visit({"plan.py": GEMMA.replace("keras.distribution.set_distribution", "distribution = ")})
    expect(lens.root.locator(".picture .caveat")).to_contain_text("the model stays on one device")


def test_a_rule_that_comes_too_late_is_not_blamed_for_its_regex(visit):
    lens = visit({"plan.py": GEMMA + 'layout_map[".*pre_ffw_norm/scale"] = ("model",)\n'})
    choose(lens, "pre_ffw_norm")
    expect(lens.root.locator(".picture")).to_contain_text("matches, but is not active when the variable is created")


def test_a_variable_that_fails_is_on_no_device(visit):
    lens = visit({"plan.py": GEMMA}, keras="3.13.2")
    row, _ = choose(lens, "query/lora_kernel_b")
    expect(row).to_contain_text("counted whole")
    expect(lens.root.locator(".devices .empty")).to_have_count(8)
    lens.select("(query|")
    lens.page.keyboard.press("ArrowRight")
    expect(lens.root.locator(".reason")).to_contain_text("196 variables in 28 blocks, of which 56 cannot be placed")


def test_both_of_two_ambiguous_rules_reach_the_variable(visit):
    rules = '{".*/kernel": ["x", null],\n"w/.*el": [null, "x"]}'
    lens = visit({"rules.json": rules, "model.txt": "w/kernel (8, 8)\nw/bias (8,)\n"}, mesh="x=2")
    expect(lens.root.locator(".picture")).to_contain_text("Another key matches too")
    lens.select("w/.*el")
    lens.page.keyboard.press("ArrowRight")
    expect(lens.root.locator(".reason")).to_contain_text("matches 1 variable, of which 1 cannot be placed")


def test_a_variable_that_no_jax_rule_matches_is_not_replicated(visit):
    row, tensor = choose(visit({"plan.py": (EXAMPLES / "partition_rules.py").read_text()}), "lora_a")
    for shown in [row, tensor]:
        expect(shown).to_contain_text("unmatched-variable")
        expect(shown).not_to_contain_text("replicated")


def test_rules_without_a_mesh_place_nothing(visit):
    row, tensor = choose(
        visit({"rules.json": '{".*ffw_linear/kernel": ["model", null]}'}, model="gemma_2b_en"), "ffw_linear"
    )
    for shown in [row, tensor]:
        expect(shown).to_contain_text("not known")


def test_uneven_and_empty_shards(visit):
    lens = visit({"fsdp.yaml": FSDP}, model=MISTRAL, lora_rank="7", devices="6")
    row, tensor = choose(lens, "q_proj.lora_A")
    expect(row).to_contain_text("≤ (2, 4096)")
    expect(tensor).to_contain_text("the smallest piece is (1, 4096)")
    expect(tensor).to_contain_text("nothing in 2 of its 6 pieces")
    for drawn in [tensor, lens.root.locator(".devices")]:
        expect(drawn.locator(".empty")).to_have_text(["4", "5"])
    assert tensor.locator(".pieces").bounding_box()["height"] < 200


def test_fsdp1_has_no_pieces_of_one_variable(visit):
    row, tensor = choose(visit({"fsdp.yaml": FSDP.replace("version: 2", "version: 1")}, model=MISTRAL), "q_proj")
    expect(row).to_contain_text("on average")
    expect(tensor.locator(".piece")).to_have_text(["?"])


@pytest.mark.parametrize(
    ("files", "name", "remark", "note"),
    [
        (zero(2), "q_proj", "replicated", "its gradient and optimizer state are partitioned"),
        (zero(3), "q_proj", "flat 1/64", "5 of its 64 pieces are drawn"),
        (zero(3), "input_layernorm", "+ gathered", "every device also keeps all"),
        (zero(3, offload_param={"device": "cpu"}), "q_proj", "on the host", "kept in the host's memory"),
    ],
)
def test_zero_says_where_a_variable_is(visit, files, name, remark, note):
    row, tensor = choose(visit(files, model=MISTRAL, devices="64"), name)
    expect(row).to_contain_text(remark)
    expect(tensor).to_contain_text(note)
