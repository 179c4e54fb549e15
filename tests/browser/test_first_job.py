"""Someone has a few rules and a model, and has read no manual."""

import re

import pytest
from harness import GEMMA, violations
from playwright.sync_api import expect

RULES = 'layout_map["token_embedding/embeddings"] = ("model", None)\n'
RULES += 'layout_map[".*ffw_linear/kernel"] = ("model", None, None)\n'
LISTING = "token_embedding/embeddings (256000, 2048)\ndecoder_block_0/ffw_linear/kernel (16384, 2048)\n"
FLAG = re.compile(r"(?<![\w-])--[a-z]")


def start(lens, text):
    lens.button("Paste your plan").click()
    expect(lens.editor).to_be_focused()
    expect(lens.editor).to_be_in_viewport()
    lens.paste(text)


def give_the_mesh(lens):
    expect(lens.field("mesh")).to_be_visible()
    expect(lens.field("mesh")).to_contain_text("Fill this in to get a verdict")
    assert not FLAG.search(lens.root.inner_text())
    lens.button("Fill in Mesh").click()
    expect(lens.root.get_by_label("Mesh", exact=True)).to_be_focused()
    lens.page.keyboard.type("batch=1,model=8")
    expect(lens.field("mesh").locator(".about")).to_have_count(0)


@pytest.mark.parametrize("text", [f"{RULES}\n{LISTING}", f"{LISTING}\n{RULES}"], ids=["rules first", "model first"])
@pytest.mark.main
def test_rules_and_a_model_in_one_paste(lens, text):
    start(lens, text)
    give_the_mesh(lens)
    lens.finding("rank-mismatch").get_by_role("button", name="line").first.click()
    assert "ffw_linear" in lens.editor.evaluate("a => a.value.slice(a.selectionStart, a.selectionEnd)")
    lens.button("Suggest a plan").click()
    lens.button("Write this plan").click()
    expect(lens.verdict).to_contain_text("No errors")


def test_the_caret_stays_in_its_field_when_a_verdict_adds_fields(lens):
    start(lens, f"{RULES}\n{LISTING}")
    fields = lens.root.locator(".field[data-option]")
    before, mesh = fields.count(), lens.root.get_by_label("Mesh", exact=True)
    mesh.fill("batch=1")
    expect(fields).not_to_have_count(before)
    expect(mesh).to_be_focused()


@pytest.mark.main
def test_on_a_phone_from_the_first_screen_to_a_verdict(page, visit):
    page.set_viewport_size({"width": 360, "height": 640})
    lens = visit()
    expect(lens.button("Paste your plan")).to_be_in_viewport(ratio=1)
    start(lens, RULES)
    give_the_mesh(lens)
    expect(lens.field("model")).to_contain_text("Fill this in to get a verdict")
    assert not FLAG.search(lens.root.inner_text())
    assert violations(page) == []
    lens.button("Paste the model").click()
    expect(lens.dialog.get_by_role("textbox")).to_be_focused()
    page.keyboard.insert_text(LISTING)
    lens.button("Use this model").click()
    expect(lens.finding("rank-mismatch")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_pasted_model_outranks_the_chosen_one(visit):
    lens = visit({"plan.py": RULES}, mesh="batch=1,model=8", model="gemma_2b_en")
    lens.button("Paste a model").click()
    lens.dialog.get_by_role("textbox").fill(LISTING)
    lens.button("Use this model").click()
    expect(lens.verdict).to_contain_text("model.txt on 8 devices")
    lens.button("Paste a model").click()
    lens.dialog.get_by_role("textbox").fill(LISTING.replace("2048", "1024"))
    lens.button("Use this model").click()
    expect(lens.verdict).to_contain_text("model-2.txt on 8 devices")


def test_text_that_was_not_used_is_pointed_out(visit):
    lens = visit({"plan.py": GEMMA, "notes.txt": "print(12)\n"})
    expect(lens.verdict).to_contain_text("not checked")
    unused = lens.root.get_by_role("region", name="Not checked").get_by_role("listitem").filter(has_text="notes.txt")
    expect(unused).to_be_in_viewport()
    unused.get_by_role("button").click()
    expect(lens.editor).to_have_value("print(12)\n")


@pytest.mark.parametrize(
    ("option", "label", "good", "bad", "complaint"),
    [
        ("lora_rank", "LoRA rank", "16", "16x", "LoRA rank must be a whole number"),
        ("mesh", "Mesh", "batch=2,model=4", "batch=2,model=", "batch=1,model=8"),
        ("accelerator", "Accelerator", "v5e-8", "v5z", "There is no accelerator"),
        ("devices", "Devices", "8", "4", "needs 8 devices"),
    ],
)
def test_a_bad_value_marks_its_field_and_the_last_verdict_stands(visit, option, label, good, bad, complaint):
    lens = visit({"plan.py": GEMMA}, **{"mesh": "batch=1,model=8", "keras": "3.13.2", option: good})
    lens.root.get_by_text("More assumptions").click()
    figures = lens.verdict.locator(".facts").inner_text()
    lens.root.get_by_label(label, exact=True).fill(bad)
    lens.settle()
    expect(lens.field(option)).to_contain_text(complaint)
    expect(lens.root.locator("[aria-invalid]")).to_have_count(1)
    expect(lens.root.get_by_label(label, exact=True)).to_be_focused()
    expect(lens.verdict).to_contain_text(f"The value in the {label} field is not used")
    expect(lens.verdict.locator(".facts")).to_have_text(figures, use_inner_text=True)
    expect(lens.finding("rank-mismatch")).to_be_visible()
    expect(lens.rows.first).to_be_visible()

    # The verdict that stands is still about the text as it is typed.
    lens.replace("value).*kernel", "value)/kernel")
    expect(lens.finding("rank-mismatch")).to_have_count(0)


def test_an_unknown_model_marks_its_field(visit):
    lens = visit({"plan.py": GEMMA}, devices="8")
    lens.button("Model: gemma_7b_en").click()
    lens.dialog.get_by_label("Search models").fill("gemma_99b")
    lens.page.keyboard.press("Enter")
    expect(lens.field("model").locator(".about")).to_contain_text("gemma_99b is not")
    expect(lens.verdict).to_contain_text("gemma_7b_en on 8 devices")


def test_enter_in_the_picker_takes_the_exact_name(visit):
    lens = visit({"plan.py": GEMMA})
    picker = lens.root.locator(".picker")
    picker.click()
    expect(lens.dialog.locator(".models span").first).to_be_visible()
    names = lens.dialog.locator(".models span").all_inner_texts()
    hidden = [name for at, name in enumerate(names) if any(name.lower() in other.lower() for other in names[:at])]
    assert "gemma3_4b" in hidden
    lens.button("Close").click()
    for name in hidden:
        picker.click()
        lens.dialog.get_by_label("Search models").fill(name)
        expect(lens.dialog.locator(".models span").first).to_be_visible()
        lens.page.keyboard.press("Enter")
        expect(picker).to_have_text(name)


def open_example(lens, code):
    lens.button("Examples").click()
    lens.dialog.locator(f'[data-code="{code}"]').get_by_role("button", name="Open", exact=True).click()
    expect(lens.finding(code).first).to_be_visible()


def test_files_replace_an_example_whatever_was_clicked(lens):
    lens.finding("rank-mismatch").get_by_role("button", name="Apply fix").first.click()
    lens.root.get_by_label("Devices").fill("4")
    lens.button("New file").click()
    lens.reload()
    lens.drop({"mine.py": GEMMA.encode()})
    expect(lens.tabs).to_have_text(["mine.py"])
    expect(lens.root.get_by_label("Devices")).to_have_value("")


def test_files_join_an_example_that_was_typed_in(lens):
    open_example(lens, "zero-fetch-order")
    lens.replace("import", "import ")
    lens.drop({"run.sh": b"deepspeed --num_gpus 4 jamba.py"})
    expect(lens.tabs).to_have_text(["jamba.py", "zero3.json", "run.sh"])


@pytest.mark.parametrize("code", ["zero-fetch-order", "batch-mismatch"])
def test_a_paste_over_an_example_takes_its_other_files_and_its_options_away(lens, code):
    open_example(lens, code)
    lens.paste(GEMMA)
    expect(lens.tabs).to_have_count(1)
    expect(lens.verdict).to_contain_text("gemma_7b_en on 8 devices")


def test_a_tab_is_renamed_by_keyboard_and_takes_no_name_in_use(visit):
    lens = visit({"plan.py": GEMMA, "run.sh": "python plan.py"})
    for keys, end in [("no.py", "Escape"), ("run.sh", "Enter"), ("gemma.py", "Enter")]:
        lens.button("Rename plan.py").press("Enter")
        lens.page.keyboard.type(keys)
        lens.page.keyboard.press(end)
        expect(lens.tabs.first).to_be_focused()
    lens.reload()
    expect(lens.tabs).to_have_text(["gemma.py", "run.sh"])


def test_the_gallery_names_no_flag(lens):
    lens.button("Examples").click()
    expect(lens.dialog).to_contain_text("Half an lm_head")
    assert not FLAG.search(lens.dialog.inner_text())


@pytest.mark.parametrize(
    ("code", "options", "field"),
    [
        ("needs-input", {"text": RULES}, "8 in the LoRA rank field"),
        ("version-dependent", {}, "3.13.2 in the keras field"),
        ("out-of-memory", {"accelerator": "v2-8", "batch_size": "512"}, "Dtype: bfloat16"),
        ("device-mismatch", {"accelerator": "v4-8"}, "Accelerator: v4-16"),
    ],
)
def test_the_manual_names_fields_for_flags(visit, code, options, field):
    options = dict(options)
    lens = visit({"plan.py": options.pop("text", GEMMA)}, **options)
    lens.finding(code).first.get_by_role("button", name="Explain").click()
    expect(lens.dialog).to_contain_text(field)
    assert not FLAG.search(lens.dialog.inner_text())
