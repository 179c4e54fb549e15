"""Indenting, undo by words, each tab's caret, and an editor that stays put."""

import pytest
from harness import GEMMA
from playwright.sync_api import expect

BLOCK = "if x:\n    a = 1\n\n    b = 2\nc = 3\n"
LONG = "".join(f"value_{number} = {number}  # {'wide ' * 40}\n" for number in range(200))
UNDO = "ControlOrMeta+z"


def selected(lens):
    return lens.editor.evaluate("area => area.value.slice(area.selectionStart, area.selectionEnd)")


def place(lens):
    return lens.editor.evaluate(
        "area => { const view = area.closest('.editor');"
        " return [area.selectionStart, area.selectionEnd, view.scrollLeft, view.scrollTop] }"
    )


def caret_after(lens, text):
    lens.select(text)
    lens.page.keyboard.press("ArrowRight")


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        (BLOCK, "a = 1", "if x:\n    a = 1\n    z\n\n    b = 2\nc = 3\n"),
        (BLOCK, "c = 3", BLOCK + "z\n"),
        ("if x:\n\ta = 1", "a = 1", "if x:\n\ta = 1\n\tz"),
        ("  with y:  # 分片", "分片", "  with y:  # 分片\n      z"),
        ('{\n  "a": {\n', '"a": {', '{\n  "a": {\n    z\n'),
        ("stage: sft\nlora:", "lora:", "stage: sft\nlora:\n  z"),
        ("datasets:\n  - path: it's", "it's", "datasets:\n  - path: it's\n    z"),
        ("trl sft \\", "\\", "trl sft \\\n    z"),
        ("rank: int = 8\nif rank:", "if rank:", "rank: int = 8\nif rank:\n    z"),
        ("  a = 1  # note:", "note:", "  a = 1  # note:\n  z"),
    ],
)
def test_enter_keeps_the_indent(visit, text, after, expected):
    lens = visit({"plan.py": text})
    caret_after(lens, after)
    lens.page.keyboard.type("\nz")
    expect(lens.editor).to_have_value(expected)
    lens.page.keyboard.press(UNDO)
    lens.page.keyboard.press(UNDO)
    expect(lens.editor).to_have_value(text)


@pytest.mark.main
def test_tab_indents_and_outdents_a_selection(visit):
    lens = visit({"plan.py": BLOCK})
    keyboard = lens.page.keyboard
    lens.select("a = 1\n\n    b = 2\n")
    keyboard.press("Tab")
    indented = "if x:\n        a = 1\n\n        b = 2\nc = 3\n"
    expect(lens.editor).to_have_value(indented)
    assert selected(lens) == "a = 1\n\n        b = 2\n"
    for _ in range(3):
        keyboard.press("Shift+Tab")
    expect(lens.editor).to_have_value("if x:\na = 1\n\nb = 2\nc = 3\n")
    keyboard.press(UNDO)
    expect(lens.editor).to_have_value(BLOCK)

    caret_after(lens, "c = 3")
    keyboard.press("ControlOrMeta+]")
    expect(lens.editor).to_have_value(BLOCK.replace("c =", "    c ="))
    keyboard.press("ControlOrMeta+[")
    expect(lens.editor).to_have_value(BLOCK)


def test_tab_neither_traps_nor_edits_in_passing(visit):
    lens = visit({"plan.py": BLOCK})
    keyboard = lens.page.keyboard
    lens.select("a = 1\n\n    b")
    keyboard.press("Escape")
    keyboard.press("Tab")
    expect(lens.editor).not_to_be_focused()

    keyboard.press("Shift+Tab")
    expect(lens.editor).to_be_focused()
    assert selected(lens) == "a = 1\n\n    b"
    keyboard.press("Shift+Tab")
    expect(lens.editor).not_to_be_focused()
    expect(lens.editor).to_have_value(BLOCK)


@pytest.mark.main
def test_undo_goes_by_words(visit):
    lens = visit({"plan.py": "# "})
    keyboard = lens.page.keyboard
    caret_after(lens, "# ")
    keyboard.type("all good, well")
    for left in ["# all good, ", "# all ", "# "]:
        keyboard.press(UNDO)
        expect(lens.editor).to_have_value(left)
    for _ in range(3):
        keyboard.press("ControlOrMeta+Shift+z")
    for _ in "good, well":
        keyboard.press("Backspace")
    for left in ["# all good", "# all good, well"]:
        keyboard.press(UNDO)
        expect(lens.editor).to_have_value(left)


def test_typing_in_another_place_is_another_step(visit):
    lens = visit({"plan.py": "a b"})
    for after in ["a", "b"]:
        caret_after(lens, after)
        lens.page.keyboard.type("xx")
    lens.page.keyboard.press(UNDO)
    expect(lens.editor).to_have_value("axx b")


def test_undo_takes_back_whole_compositions(visit):
    lens = visit({"plan.py": "# "})
    caret_after(lens, "# ")
    session = lens.page.context.new_cdp_session(lens.page)
    for drafts, result in [(["f", "fen", "fen p", "fen pian"], "分片"), (["m", "mo x"], "模型"), (["n", "no"], "")]:
        for draft in drafts:
            session.send(
                "Input.imeSetComposition", {"text": draft, "selectionStart": len(draft), "selectionEnd": len(draft)}
            )
        session.send("Input.insertText", {"text": result})
    expect(lens.editor).to_have_value("# 分片模型")
    for left in ["# 分片", "# "]:
        lens.page.keyboard.press(UNDO)
        expect(lens.editor).to_have_value(left)


def test_nothing_is_undone_behind_a_dialog(visit):
    lens = visit({"plan.py": GEMMA})
    caret_after(lens, "import keras_hub")
    lens.page.keyboard.type("  # mine")
    typed = lens.editor.input_value()
    lens.button("Examples").click()
    expect(lens.dialog).to_be_visible()
    lens.page.keyboard.press(UNDO)
    lens.page.keyboard.press("Escape")
    expect(lens.dialog).to_have_count(0)
    expect(lens.editor).to_have_value(typed)
    lens.page.keyboard.press(UNDO)
    expect(lens.editor).to_have_value(typed.replace("mine", ""))


@pytest.mark.main
def test_each_tab_keeps_its_caret_and_scroll(visit):
    files = {"a.py": "x = 1\n", "b.py": LONG, "c.py": LONG.replace("value", "other")}
    lens = visit(files)
    left = {}
    for name, word, scroll in [("b.py", "value_150", [90, 2900]), ("c.py", "other_40", [0, 700])]:
        lens.button(name).click()
        expect(lens.editor).to_have_value(files[name])
        assert place(lens) == [0, 0, 0, 0]
        lens.select(word)
        lens.root.locator(".editor").evaluate("(view, to) => view.scrollTo(...to)", scroll)
        left[name] = place(lens)
        assert left[name][2:] == scroll

    lens.button("Remove a.py").click()
    for name, word in [("b.py", "value_150"), ("c.py", "other_40"), ("c.py", "other_40")]:
        lens.button(name).click()
        expect(lens.editor).to_have_value(files[name])
        assert place(lens) == left[name]
        expect(lens.root.locator(".line").filter(has_text=f"{word} ")).to_be_in_viewport()


def test_a_renamed_tab_keeps_its_place(visit):
    lens = visit({"a.py": "x = 1\n", "b.py": LONG})
    lens.button("b.py").click()
    lens.select("value_150")
    lens.root.locator(".editor").evaluate("view => view.scrollTo(0, 2900)")
    left = place(lens)
    lens.button("Rename b.py").click()
    lens.root.get_by_label("Name of the file").fill("mine.py")
    lens.page.keyboard.press("Enter")
    for name in ["a.py", "mine.py"]:
        lens.button(name).click()
    expect(lens.editor).to_have_value(LONG)
    assert place(lens) == left


@pytest.mark.parametrize("scrolled", [False, True])
@pytest.mark.parametrize("keras", ["3.13.2", "3.16.0"])
@pytest.mark.main
def test_on_a_phone_the_editor_stays_put_while_the_verdict_changes(page, visit, keras, scrolled):
    page.set_viewport_size({"width": 390, "height": 740})
    lens = visit({"plan.py": GEMMA}, keras=keras)
    # Safari has no scroll anchoring.
    page.add_style_tag(content="* { overflow-anchor: none !important }")
    caret_after(lens, "(1, 8")
    editor = lens.root.locator(".editor")
    editor.evaluate("(view, block) => view.scrollIntoView({ block })", "start" if scrolled else "nearest")
    # An observer made after the page's own sees what is painted. At any other moment, a fix may just have arrived.
    top = """view => new Promise(resolve => new ResizeObserver((_, observer) => {
        observer.disconnect();
        resolve(view.getBoundingClientRect().top);
    }).observe(view))"""
    start, verdicts = editor.evaluate(top), set()
    for key in ["1", "Backspace", "(", "Backspace", "Backspace", "1"]:
        page.keyboard.press(key)
        lens.settle()
        verdicts.add(lens.verdict.inner_text())
        assert editor.evaluate(top) == pytest.approx(start, abs=1)
    assert len(verdicts) > 2


def test_yaml_and_shell_are_not_coloured_as_python(visit):
    text = (
        "model: Qwen/Qwen2.5-7B-in  # base\nnote: it's for\nlr: 1.0e-4\ntrl sft --rank 8 \\\n  $OUT/for#1\nelse: f(1)"
    )
    lens = visit({"plan.py": text})
    coloured = {
        "call": ["model", "note", "lr", "--rank", "f"],
        "constant": ["1.0e-4", "8", "1"],
        "keyword": ["else"],
        "comment": ["# base"],
        "magic": ["$OUT/for#1"],
        "text": [],
    }
    for kind, words in coloured.items():
        assert "".join(lens.root.locator(f".code .{kind}").all_text_contents()) == "".join(words)
