"""Prove it: the small experiment, run in the page."""

import html
import json
import re

import pytest
from harness import DIST, GEMMA, SUBPATH, Lens, fragment, state, violations
from playwright.sync_api import expect

RUN = "Run the small model"
SOUND = GEMMA.replace("value).*kernel", "value)/kernel")
SCRIPT = """from transformers import AutoModelForCausalLM
plan = {
    "model.layers.*.mlp.gate_up_proj": "colwise",
    "model.layers.*.mlp.down_proj": "rowwise",
}
model = AutoModelForCausalLM.from_pretrained("microsoft/Phi-3-mini-4k-instruct", tp_plan=plan)
"""
DRIFTING = """from transformers import AutoModelForCausalLM
plan = {
    "model.layers.*.self_attn.q_proj": "colwise",
    "model.layers.*.self_attn.k_proj": "colwise",
    "model.layers.*.self_attn.v_proj": "colwise",
    "model.layers.*.self_attn.o_proj": "rowwise",
    "model.layers.*.self_attn.q_norm": "replicate",
}
model = AutoModelForCausalLM.from_pretrained("Qwen/Qwen3-0.6B", tp_plan=plan)
"""
# Keeps the answer of each experiment from the page, so that a test can look at a run that has not ended.
HOLD_ANSWERS = """
const own = Object.getOwnPropertyDescriptor(Worker.prototype, "onmessage");
Object.defineProperty(Worker.prototype, "onmessage", { set(listener) {
    let isRunning = false;
    own.set.call(this, listener && ((event) => {
        isRunning ||= Boolean(event.data.steps);
        if (event.data.steps || !isRunning || window.released) listener(event);
    }));
} });
"""


def run(lens):
    lens.button(RUN).click()
    proof = lens.root.locator(".proof")
    expect(proof.locator(".sign")).to_be_visible()
    return proof


def trained(native, folder, text, *options):
    """The command line's run of the small model. The memory is too little for the slowest runs at real size."""
    (folder / "plan.py").write_text(text)
    printed = native("validate", "plan.py", "--format=json", "--tokens=2", "--memory=0.008", *options)
    (found,) = (run for run in json.loads(printed.stdout)["layers"] if run["kind"] == "training")
    return found


@pytest.mark.main
def test_a_sound_plan_gives_the_losses_and_collectives_of_the_command_line(visit, site, native, tmp_path):
    lens = visit({"plan.py": SOUND})
    expect(lens.root.locator(".prove")).to_contain_text("XLA computes the right result for any valid layout")
    assert not any("/parts/experiment" in path for path in site.requests)
    proof, expected = run(lens), trained(native, tmp_path, SOUND)
    expect(proof).to_contain_text("The sharded run matches the unsharded one.")
    losses = re.search(r"loss goes from (\d+\.\d+) to (\d+\.\d+)", proof.inner_text()).groups()
    assert list(map(float, losses)) == pytest.approx([expected["losses"]["sharded"][at] for at in (0, -1)], abs=2e-3)
    expect(proof.locator(".chart circle")).to_have_count(len(expected["losses"]["sharded"]) + 2)
    rows = [
        re.compile(f"^{re.escape(sent['layer'])}{sent['pass']} {sent['collective']} of {sent['tensor']} on .*B$")
        for sent in expected["collectives"]
    ]
    assert rows
    expect(proof.get_by_role("row")).to_have_text(rows)
    assert violations(lens.page) == []


@pytest.mark.parametrize(
    ("script", "fault"),
    [(SCRIPT, "The first tensor that differs is the output of"), (DRIFTING, "have drifted apart")],
    ids=["fused", "drifting"],
)
def test_a_wrong_plan_gives_wrong_numbers(visit, script, fault):
    proof = run(visit({"plan.py": script}, devices="2"))
    expect(proof).to_contain_text("gives different numbers")
    expect(proof).to_contain_text(fault)


def test_a_match_does_not_clear_an_error_that_the_run_cannot_test(visit):
    config = '{"train_batch_size": 3, "train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 3}}'
    proof = run(visit({"ds.json": config}, model="meta-llama/Llama-3.2-1B", devices="4", lora_rank="8"))
    expect(proof).to_contain_text("errors that this run cannot test")
    expect(proof.get_by_role("img", name="warning")).to_be_visible()


def test_it_is_offered_only_while_there_is_something_to_run(visit):
    lens = visit({"plan.py": SOUND}, keras="3.13.2")
    expect(lens.button(RUN)).to_be_visible()
    lens.replace("value)/kernel", "value).*kernel")
    expect(lens.finding("rank-mismatch")).to_be_visible()
    expect(lens.button(RUN)).to_have_count(0)
    expect(lens.button("Copy command")).to_be_visible()


def test_an_edit_takes_the_result_away(visit):
    lens = visit({"plan.py": SOUND})
    proof = run(lens)
    lens.replace("rank=4", "rank=8")
    expect(proof).to_be_empty()
    expect(run(lens)).to_contain_text("matches")


def test_a_run_shows_its_steps_holds_up_nothing_and_can_be_cancelled(page, visit):
    page.add_init_script(HOLD_ANSWERS)
    lens = visit({"plan.py": SOUND})
    lens.button(RUN).click()
    expect(lens.root.locator(".prove")).to_contain_text("Step 8 of 8")
    expect(lens.root.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "7")
    assert violations(page) == []
    assert "gemma" in lens.download("Download JSON")
    lens.button("Cancel").click()
    expect(lens.root.get_by_role("progressbar")).to_have_count(0)
    expect(lens.button(RUN)).to_be_focused()
    page.evaluate("window.released = true")
    expect(run(lens)).to_contain_text("matches")


def test_a_run_whose_code_does_not_come_can_be_tried_again(page, visit):
    page.route("**/parts/experiment-*", lambda route: route.fulfill(status=503))
    lens = visit({"plan.py": SOUND})
    lens.button(RUN).click()
    expect(lens.root.locator(".proof").get_by_role("alert")).to_contain_text("did not arrive")
    page.unroute_all()
    expect(run(lens)).to_contain_text("matches")


def test_it_runs_in_the_element(page, site):
    plan = f"<shard-lens readonly><pre>{html.escape(SOUND)}</pre></shard-lens>"
    site.pages["/guide.html"] = f'<meta charset="utf-8"><script src="{SUBPATH}shard-lens.js"></script>{plan}'
    page.goto(site.origin + "/guide.html")
    lens = Lens(page, page.locator("shard-lens"))
    expect(run(lens)).to_contain_text("matches")
    expect(lens.button("Copy command")).to_have_count(0)


@pytest.mark.parametrize("policy", ["", "worker-src 'none'"])
def test_it_runs_in_the_standalone_file(context, page, tmp_path, policy):
    meta = f'<head><meta http-equiv="Content-Security-Policy" content="{policy}">'
    (tmp_path / "lens.html").write_text((DIST / "standalone.html").read_text().replace("<head>", meta, 1))
    context.set_offline(True)
    page.goto((tmp_path / "lens.html").as_uri() + fragment(state({"plan.py": SOUND})))
    expect(run(Lens(page))).to_contain_text("matches")
