"""A verdict that rests on something unread says so, and leads to the field that settles it."""

from playwright.sync_api import expect

SCRIPT = """import acme
model = AutoModelForCausalLM.from_pretrained("gpt2")
Trainer(model, TrainingArguments("out", per_device_train_batch_size=acme.size())).train()
"""


def test_an_incomplete_verdict_is_never_green_and_can_be_settled(visit):
    lens = visit({"train.py": SCRIPT}, accelerator="H100")
    expect(lens.verdict).to_contain_text("Incomplete")
    expect(lens.root.locator(".verdict.good")).to_have_count(0)
    expect(lens.verdict).not_to_contain_text("Fits")
    gaps = lens.root.get_by_label("Not checked")
    expect(gaps).to_contain_text("size()")
    expect(gaps).to_contain_text("shardlens cannot tell how large a training step is.")

    gaps.get_by_role("button", name="Fill in").click()
    lens.page.keyboard.type("2")
    expect(lens.root.locator(".verdict.good")).to_contain_text("No errors found")
    expect(lens.verdict).to_contain_text("Fits")
