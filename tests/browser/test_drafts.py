"""Nothing that is opened replaces anything."""

import json

import pytest
from harness import FIXTURES, GEMMA, ROOT, Lens, fragment, state
from playwright.sync_api import expect

HALF_HEAD = next((ROOT / "tests").rglob("half_lm_head/adapter_config.json")).parent
MINE, OTHER = GEMMA + "# mine\n", GEMMA + "# other\n"
LINK = fragment(state({"theirs.py": OTHER}))
LOG = "step 1: loss 2.5, and nothing else to tell\n"


@pytest.fixture
def mine(lens):
    lens.drop({"mine.py": MINE.encode()})
    return lens


@pytest.fixture
def new_tab(context, site):
    def new_tab():
        lens = Lens(context.new_page())
        lens.page.goto(site.url)
        lens.settle()
        return lens

    return new_tab


def open_example(lens, site):
    lens.button("Examples").click()
    lens.button("Open").nth(1).click()


def follow_a_link(lens, site):
    lens.page.goto(site.url + LINK)


def follow_a_link_from_elsewhere(lens, site):
    lens.page.goto("about:blank")
    lens.page.goto(site.url + LINK)


@pytest.mark.parametrize("leave", [open_example, follow_a_link, follow_a_link_from_elsewhere])
def test_what_is_opened_and_edited_is_a_draft_of_its_own(mine, site, leave):
    mine.replace("rank=4", "rank=2")
    leave(mine, site)
    expect(mine.tabs).not_to_have_text(["mine.py"])
    expect(mine.button("Undo")).to_be_disabled()
    mine.root.get_by_label("LoRA rank").fill("32")
    mine.reload()
    expect(mine.root.get_by_label("LoRA rank")).to_have_value("32")

    rows = mine.drafts()
    expect(rows).to_have_count(2)
    rows.filter(has_text="mine.py").locator(".opener").click()
    expect(mine.editor).to_have_value(MINE.replace("rank=4", "rank=2"))
    expect(mine.root.get_by_label("LoRA rank")).to_have_value("")


@pytest.mark.parametrize("leave", [open_example, follow_a_link])
@pytest.mark.main
def test_back_brings_the_draft_back_and_forward_the_other(mine, site, leave):
    leave(mine, site)
    expect(mine.tabs).not_to_have_text(["mine.py"])
    mine.editor.fill("x = 1")
    mine.page.go_back()
    expect(mine.editor).to_have_value(MINE)
    mine.page.go_forward()
    expect(mine.editor).to_have_value("x = 1")


def test_looking_makes_no_draft(lens, site):
    open_example(lens, site)
    lens.reload()
    expect(lens.tabs).to_have_text(["gemma_kv_heads.py"])
    follow_a_link(lens, site)
    lens.reload()
    expect(lens.editor).to_have_value(OTHER)
    expect(lens.drafts()).to_have_count(0)


@pytest.mark.main
def test_two_tabs_on_one_draft_each_keep_their_text(mine, new_tab):
    second = new_tab()
    expect(second.editor).to_have_value(MINE)
    second.editor.fill(OTHER)
    expect(mine.notice).to_contain_text("kept as a copy")
    mine.reload()
    second.reload()
    expect(mine.editor).to_have_value(MINE)
    expect(second.editor).to_have_value(OTHER)
    expect(second.drafts()).to_have_count(2)


def test_a_tab_that_slept_through_the_others_edits_writes_over_none(mine, new_tab):
    mine.page.add_init_script("addEventListener('storage', event => event.stopImmediatePropagation())")
    mine.reload()
    second = new_tab()
    second.editor.fill(OTHER)
    second.wait_until_saved()
    second.page.close()
    mine.editor.fill(MINE + "# and more")
    mine.reload()
    expect(mine.editor).to_have_value(MINE + "# and more")
    expect(mine.drafts()).to_contain_text(["# and more", "# other"])


def test_drafts_are_named_and_deleted(mine):
    rows = mine.drafts()
    mine.button("Rename mine.py").last.click()
    mine.page.keyboard.type("Gemma on v5e\n")
    mine.button("New draft").click()
    expect(mine.editor).to_be_focused()
    mine.page.keyboard.insert_text("x = 1")
    mine.reload()
    expect(mine.drafts().locator("strong")).to_have_text(["plan.py", "Gemma on v5e"])
    mine.button("Delete plan.py").click()
    mine.button("Delete for good").click()
    expect(rows).to_have_count(1)
    mine.reload()
    expect(mine.drafts().locator("strong")).to_have_text(["Gemma on v5e"])


@pytest.mark.parametrize("lines", [0, 100_000])
def test_a_draft_of_format_1_becomes_one_of_the_list(lens, site, lines):
    old = json.loads((FIXTURES / "draft-v1.json").read_text())
    old["files"].append({"name": "train.log", "text": LOG * lines + "done"})
    lens.page.evaluate("draft => localStorage.setItem('shardlens.draft', draft)", json.dumps(old))
    follow_a_link_from_elsewhere(lens, site)
    lens.editor.fill("x = 1")
    lens.reload()
    rows = lens.drafts()
    expect(rows).to_have_count(2)
    rows.filter(has_text="rules.json").locator(".opener").click()
    expect(lens.editor).to_have_value(old["files"][0]["text"])
    expect(lens.button("Model: gemma_2b_en")).to_be_visible()
    lens.button("train.log").click()
    assert lens.download("Save") == old["files"][1]["text"]


def test_a_draft_of_format_2_opens(lens, site):
    record = (FIXTURES / "draft-v2.json").read_text()
    lens.page.evaluate("record => localStorage.setItem('shardlens.draft.0a', record)", record)
    lens.drafts().filter(has_text="One KV head").locator(".opener").click()
    expect(lens.finding("indivisible").first).to_contain_text("1 KV head")


def open_a_large_log(lens, tmp_path):
    (tmp_path / "train.log").write_text(LOG * 150_000)
    lens.root.locator("input[type=file]").set_input_files(tmp_path / "train.log")
    expect(lens.tabs).to_have_text(["mine.py", "train.log"])
    lens.wait_until_saved()
    lens.button("mine.py").click()
    lens.replace("# mine", "# still mine")


@pytest.mark.main
def test_a_large_log_is_kept_beside_the_script(mine, tmp_path):
    open_a_large_log(mine, tmp_path)
    mine.page.reload()
    expect(mine.editor).to_have_value(GEMMA + "# still mine\n")
    mine.button("train.log").click()
    assert mine.download("Save") == LOG * 150_000


def test_a_log_that_the_browser_refuses_is_asked_for_and_the_script_kept(mine, tmp_path):
    mine.page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new DOMException('full') } }")
    open_a_large_log(mine, tmp_path)
    expect(mine.root.get_by_role("alert")).to_contain_text("will not keep all of train.log")
    mine.reload()
    expect(mine.editor).to_have_value(GEMMA + "# still mine\n")
    expect(mine.finding("needs-input")).to_contain_text("train.log was not checked")


def test_a_browser_that_keeps_nothing_is_told_for_as_long_as_it_is_so(lens):
    lens.page.evaluate("() => { window.real = Storage.prototype.setItem; Storage.prototype.setItem = null }")
    lens.editor.fill("x = 1")
    lens.editor.press("2")
    expect(lens.root.get_by_role("alert")).to_contain_text("a reload would lose it")
    lens.page.evaluate("() => { Storage.prototype.setItem = real }")
    lens.editor.press("3")
    expect(lens.root.get_by_role("alert")).to_have_count(0)


def test_a_second_config_keeps_the_first_and_either_can_be_the_model(visit):
    lens = visit({"plan.py": 'tp_plan = "auto"'}, devices="2")
    first = (HALF_HEAD / "config.json").read_bytes()
    second = json.dumps(json.loads(first) | {"num_hidden_layers": 3}).encode()
    for content in [first, second, first]:
        lens.drop({"config.json": content})
    expect(lens.tabs).to_have_text(["plan.py", "config.json", "config-2.json"])
    assert lens.download_bytes("Save") == first
    lens.button("Model: Choose…").click()
    lens.button("Use config-2.json").click()
    expect(lens.verdict).to_contain_text("config-2.json on 2 devices")
    lens.button("config-2.json").dblclick()
    lens.page.keyboard.type("small.json\n")
    expect(lens.verdict).to_contain_text("small.json on 2 devices")
    lens.button("Remove small.json").click()
    expect(lens.verdict).to_contain_text("config.json on 2 devices")


@pytest.mark.parametrize("others", [[], ["adapter_config.json", "config.json"]], ids=["alone", "with configs"])
def test_a_checkpoint_is_asked_for_again_after_a_reload(lens, others):
    name = "adapter_model.safetensors"
    lens.drop({name: (HALF_HEAD / name).read_bytes() for name in [name, *others]})
    before = lens.verdict.inner_text()
    lens.reload()
    expect(lens.root.locator(".answer")).to_contain_text(f"{name} was not checked")
    expect(lens.verdict).to_have_class("verdict error")
    with lens.page.expect_file_chooser() as chooser:
        lens.button("Open the missing files…").click()
    chooser.value.set_files(HALF_HEAD / name)
    expect(lens.verdict).to_have_text(before, use_inner_text=True)
    expect(lens.tabs).to_have_text([name, *others])


def test_an_empty_checkpoint_is_refused(mine):
    mine.drop({"adapter_model.safetensors": b""})
    expect(mine.notice).to_contain_text("adapter_model.safetensors: this file is empty")
    expect(mine.tabs).to_have_text(["mine.py"])
    mine.drop({"adapter_model.safetensors": b"", "run.sh": b"python mine.py"})
    expect(mine.finding("needs-input")).to_contain_text("this file is empty")
