"""The planner writes into the user's files, and the map leads to it."""

import json
import re

import pytest
from harness import GEMMA, ROOT, violations
from playwright.sync_api import expect

FIXTURES = ROOT / "tests/planner/fixtures"
KERAS = (FIXTURES / "keras_plain.py").read_text().replace('"preset"', '"gemma_2b_en"')
TORCH = (FIXTURES / "torch_trainer.py").read_text().replace('"model"', '"Qwen/Qwen2.5-7B"')
WRITE = "Write this plan"


def written(native, tmp_path, name, content, *options):
    """The folder as `suggest --write` leaves it."""
    (tmp_path / name).write_bytes(content)
    done = native("suggest", name, "--write", *options)
    assert done.returncode == 0, done.stderr
    return {path.name: path.read_bytes() for path in tmp_path.iterdir()}


def explore(lens):
    lens.button("Explore hardware").click()
    grid = lens.dialog.get_by_role("grid")
    expect(grid).to_be_visible()
    return grid


@pytest.mark.main
def test_the_plan_goes_into_the_script_after_its_diff_and_can_be_undone(visit, native, tmp_path):
    lens = visit({"train.py": KERAS}, devices="4", sequence_length="256")
    lens.button("Suggest a plan").click()
    added = lens.dialog.locator(".diff ins")
    expect(added.filter(has_text="set_distribution")).to_be_visible()
    shown = added.all_text_contents()
    expect(lens.editor).to_have_value(KERAS)
    lens.button(WRITE).click()
    wanted = written(native, tmp_path, "train.py", KERAS.encode(), "--devices=4", "--sequence-length=256")
    text = wanted["train.py"].decode()
    expect(lens.editor).to_have_value(text)
    assert len(shown) == len(text.splitlines()) - len(KERAS.splitlines()) and set(shown) <= set(text.splitlines())
    expect(lens.verdict).to_contain_text("gemma_2b_en on 4 devices")
    expect(lens.verdict).to_contain_text("No errors")
    lens.button("Undo").click()
    expect(lens.editor).to_have_value(KERAS)
    lens.button("Redo").click()
    lens.reload()
    expect(lens.editor).to_have_value(text)
    expect(lens.field("sequence_length").locator("input")).to_have_value("256")
    lens.button("Suggest a plan").click()
    expect(lens.dialog).to_contain_text("Your files hold this plan already")
    expect(lens.button(WRITE)).to_have_count(0)


def test_a_plan_that_fails_is_replaced_on_the_same_devices(visit):
    lens = visit({"plan.py": GEMMA.replace("gemma_7b_en", "gemma_2b_en")})
    lens.button("Suggest a plan").click()
    expect(lens.dialog.locator(".diff del").filter(has_text="(query|key|value).*kernel")).to_be_visible()
    lens.button(WRITE).click()
    expect(lens.verdict).to_contain_text("No errors")
    expect(lens.verdict).to_contain_text("gemma_2b_en on 8 devices")
    expect(lens.tabs).to_have_text(["plan.py"])


def test_a_notebook_is_saved_as_the_command_line_writes_it(lens, native, tmp_path):
    notebook = (FIXTURES / "keras_notebook.ipynb").read_bytes().replace(b'"preset\\"', b'"gemma_2b_en\\"')
    lens.drop({"train.ipynb": notebook})
    lens.button("Suggest a plan").click()
    expect(lens.dialog.locator(".diff b").first).to_contain_text("train.ipynb:cell")
    lens.button(WRITE).click()
    expect(lens.notice).to_contain_text("Wrote the plan into train.ipynb")
    wanted = written(native, tmp_path, "train.ipynb", notebook)["train.ipynb"]
    assert json.loads(lens.download("Save")) == json.loads(wanted)


def test_a_new_config_opens_as_a_tab_and_undo_takes_it_away(visit):
    lines = (ROOT / "static/examples/qwen_lora_sft.yaml").read_text().splitlines(keepends=True)
    recipe = "".join(line for line in lines if not line.startswith(("deepspeed", "quantization")))
    lens = visit({"sft.yaml": recipe}, devices="4")
    lens.button("Suggest a plan").click()
    lens.dialog.get_by_label("Written for").select_option(label="DeepSpeed config")
    expect(lens.dialog.locator(".diff")).to_contain_text("zero_optimization")
    lens.button(WRITE).click()
    expect(lens.tabs).to_have_text(["sft.yaml", re.compile(r"\.json$")])
    expect(lens.verdict).to_contain_text(re.compile("on 4 devices.*ZeRO"))
    lens.button("Undo this").click()
    expect(lens.tabs).to_have_text(["sft.yaml"])
    expect(lens.editor).to_have_value(recipe)


def test_without_a_script_the_plan_is_a_file_beside_the_model(visit):
    lens = visit({"model.txt": "dense/kernel (64, 32)\ndense/bias (32,)\n"}, devices="4")
    lens.button("Suggest a plan").click()
    expect(lens.dialog).to_contain_text("cannot be written into your files: none of your files loads the model")
    lens.button("Add it as a file").click()
    expect(lens.tabs).to_have_text(["model.txt", re.compile(r"\.py$")])
    expect(lens.editor).to_have_value(re.compile("LayoutMap"))
    expect(lens.verdict).to_contain_text("No errors")
    expect(lens.verdict).to_contain_text("on 4 devices")


def test_the_map_is_the_table_of_the_command_line(visit, native, tmp_path):
    (tmp_path / "train.py").write_text(TORCH)
    table = json.loads(native("explore", "train.py", "--format=json").stdout)
    grid = explore(visit({"train.py": TORCH}, devices="2", accelerator="L4"))
    rows = grid.get_by_role("row").all()[1:]
    assert len(rows) == len(table["rows"]) and not all(row["legal"] for row in table["rows"])
    for shown, row in zip(rows, table["rows"]):
        words = {"tight": "tight", "out-of-memory": "no", "unknown": "?"}
        wanted = [words.get(cell["fit"], str(cell["largest_batch"])) for cell in row["cells"]]
        is_over = [cell["fit"] == "tight" and row["peak"] > cell["limit"] for cell in row["cells"]]
        wanted = ["hardly" if over else word for word, over in zip(wanted, is_over)]
        assert shown.get_by_role("button").all_inner_texts() == wanted
        assert shown.locator("svg rect").count() == len(wanted)
        expect(shown).to_contain_text("Sent" if row["legal"] else "Not valid: " + row["reason"].replace("`", ""))
    row, column = table["smallest"]
    expect(grid.locator(".smallest")).to_have_count(1)
    expect(rows[row].get_by_role("button").nth(column)).to_have_class("smallest")
    grid.page.get_by_label("Only L4").check()
    expect(grid.locator(".columns b")).to_have_text(["L4"])


@pytest.mark.main
def test_a_cell_writes_its_plan_and_its_hardware_as_one_step(visit, native, tmp_path):
    lens = visit({"train.py": TORCH}, devices="2")
    explore(lens).get_by_role("button", name=re.compile("^4 × .*H100.*, fsdp: fits")).click()
    expect(lens.dialog.locator(".diff")).to_contain_text("fsdp")
    expect(lens.dialog).to_contain_text("The Devices field will be set to 4")
    lens.button(WRITE).click()
    wanted = written(native, tmp_path, "train.py", TORCH.encode(), "--devices=4", "--accelerator=H100", "--plan=fsdp")
    expect(lens.editor).to_have_value(wanted["train.py"].decode())
    expect(lens.verdict).to_contain_text(re.compile("on 4 devices.*H100.*Fits"))
    lens.button("Undo this").click()
    expect(lens.editor).to_have_value(TORCH)
    expect(lens.root.get_by_label("Devices", exact=True)).to_have_value("2")
    expect(lens.verdict).not_to_contain_text("H100")


@pytest.mark.parametrize(("scheme", "width"), [("dark", 1440), ("light", 360)])
def test_the_map_works_by_keyboard_and_keeps_to_the_screen(page, visit, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 700})
    lens = visit({"train.py": KERAS})
    grid = explore(lens)
    assert violations(page) == []
    assert lens.dialog.evaluate("dialog => dialog.scrollWidth - dialog.clientWidth") == 0
    page.keyboard.press("Tab")
    expect(grid.locator(".smallest")).to_be_focused()
    row = grid.get_by_role("row").filter(has=page.locator(".smallest"))
    below = row.locator("xpath=following-sibling::*[.//button][1]").get_by_role("button")
    for key in ["End", "ArrowLeft", "ArrowDown"]:
        page.keyboard.press(key)
    expect(below.nth(-2)).to_be_focused()
    label = below.nth(-2).get_attribute("aria-label")
    page.keyboard.press("Enter")
    expect(lens.dialog.get_by_role("heading", name=label)).to_be_visible()
    expect(lens.button(WRITE)).to_be_in_viewport()
    assert violations(page) == []
    expect(lens.button("Back to the map")).to_be_focused()
    page.keyboard.press("Enter")
    expect(below.nth(-2)).to_be_focused()
