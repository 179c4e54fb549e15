"""Paths, axes and styles are completed inside a rule, and nowhere else."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from harness import DIST, GEMMA, ROOT, SUBPATH
from playwright.sync_api import expect

JAX = (ROOT / "static/examples/partition_rules.py").read_text()
TORCH = (
    (ROOT / "static/examples/tensor_parallel.py").read_text().replace('"auto"', '{"lm_head": "colwise_gather_output"}')
)
JSON = '{\n  "token_embedding/embeddings": ["model", null]\n}'
BARE = {"model": "gemma_7b_en", "mesh": "batch=1,model=8"}
LAST_RULE = 'ffw_linear/kernel"] = ("model", None)'


def type_after(lens, place, text):
    lens.select(place)
    lens.page.keyboard.press("ArrowRight")
    lens.page.keyboard.type(text)


def offered(lens):
    return lens.root.get_by_role("listbox", name="Completions").locator("bdi")


@pytest.mark.parametrize(
    ("text", "options", "place", "steps"),
    [
        pytest.param(
            GEMMA,
            {},
            LAST_RULE,
            [('\nlayout_map["pre_ffw', "decoder_block_.*/pre_ffw_norm/scale"), ('"] = ("mo', "model"), ('",)', None)],
            id="keras",
        ),
        pytest.param(
            JSON,
            BARE,
            "null]",
            [(',\n"block_3/ffw_l', "decoder_block_3/ffw_linear/kernel"), ('": [null, "m', "model"), ('"]', None)],
            id="json",
        ),
        pytest.param(
            JAX,
            {},
            'P("fsdp", "tensor")),',
            [("\n('lora_b", "block_.*/mlp/up/lora_b"), ("', P(None, ('fsdp', 't", "tensor"), ("'))),", None)],
            id="jax",
        ),
        pytest.param(
            TORCH,
            {},
            '"colwise_gather_output"',
            [(', "mlp.do', "model.layers.*.mlp.down_proj"), ('": "rowwise_s', "rowwise_split_input"), ('"', None)],
            id="tp_plan",
        ),
    ],
)
def test_a_whole_rule_is_typed_with_completions_and_reaches_its_variables(visit, text, options, place, steps):
    lens = visit({"plan.txt": text}, **options)
    type_after(lens, place, "")
    for typed, name in steps:
        lens.page.keyboard.type(typed)
        if name:
            expect(offered(lens)).to_have_text([name])
            lens.page.keyboard.press("Enter")
            expect(offered(lens)).to_have_count(0)
    lens.settle()
    line = lens.root.locator(".line").filter(has_text=steps[0][1])
    expect(line).to_contain_text(steps[1][1] + steps[2][0])
    expect(line.locator(".matches:not(.none)")).to_be_visible()
    expect(lens.finding("syntax-error")).to_have_count(0)


@pytest.mark.main
def test_keys_and_the_pointer_choose_and_one_undo_takes_it_back(visit):
    lens = visit({"plan.py": GEMMA})
    keyboard = lens.page.keyboard
    type_after(lens, LAST_RULE, '\nlayout_map["query')
    typed = lens.editor.input_value()
    names = [f"decoder_block_.*/attention/query/{name}" for name in ["kernel", "lora_kernel_a", "lora_kernel_b"]]
    expect(offered(lens)).to_have_text(names)
    assert Axe().run(lens.page).response["violations"] == []
    keyboard.press("ArrowUp")
    keyboard.press("Tab")
    expect(lens.editor).to_have_value(typed.replace('["query', f'["{names[2]}'))
    keyboard.press("ControlOrMeta+z")
    expect(lens.editor).to_have_value(typed)

    keyboard.press("Control+Space")
    expect(offered(lens)).to_have_count(3)
    keyboard.press("Escape")
    expect(offered(lens)).to_have_count(0)
    keyboard.type("/l")
    expect(offered(lens)).to_have_count(2)
    offered(lens).first.click()
    expect(lens.editor).to_have_value(typed.replace('["query', f'["{names[1]}'))
    expect(lens.editor).to_be_focused()


def test_in_the_middle_of_a_pattern_one_name_is_completed(visit):
    lens = visit({"plan.py": GEMMA})
    type_after(lens, "(query|", "attention_o")
    expect(offered(lens)).to_have_text(["attention_output"])
    lens.page.keyboard.press("Enter")
    expect(lens.editor).to_have_value(GEMMA.replace("|key|", "|attention_output|"))


@pytest.mark.parametrize(
    "line", ['print("dec', '# layout_map["dec', 'os.environ["dec', 'x = batch["dec', '{"size": 1, "dec', 'f(("a", "m']
)
def test_other_strings_are_left_alone(visit, line):
    lens = visit({"plan.py": GEMMA})
    type_after(lens, LAST_RULE, '\nlayout_map["dec')
    expect(offered(lens).first).to_be_visible()
    lens.page.keyboard.press("Shift+Home")
    lens.page.keyboard.type(line)
    lens.page.keyboard.press("Control+Space")
    lens.page.keyboard.press("Enter")
    assert f"\n{line}\n" in lens.editor.input_value()


def test_a_list_that_is_behind_the_keys_does_not_take_enter(visit):
    lens = visit({"plan.py": GEMMA})
    type_after(lens, LAST_RULE, '\nlayout_map["x"] = ("m')
    expect(offered(lens)).to_have_text(["model"])
    lens.page.keyboard.type('odel",)\n#')
    assert '\nlayout_map["x"] = ("model",)\n#\n' in lens.editor.input_value()


def test_on_a_phone_the_list_and_the_caret_stay_on_the_screen(page, visit):
    page.set_viewport_size({"width": 360, "height": 640})
    lens = visit({"plan.py": GEMMA})
    type_after(lens, LAST_RULE, '\nlayout_map["attention_o')
    expect(lens.root.locator(".completions")).to_be_in_viewport(ratio=1)
    page.keyboard.press("Enter")
    end = lens.root.locator(".line .text").filter(has_text="decoder_block_.*/").last.bounding_box()
    assert 100 < end["x"] + end["width"] < 360


def test_the_verdict_does_not_wait_for_names(page, site, visit):
    """The worker that is asked for names never answers. An answer is told by a name that no other one holds."""
    site.pages[SUBPATH + "shardlens.js"] = (DIST / "shardlens.js").read_text() + (
        ";{ const real = wasm_bindgen.answer; wasm_bindgen.answer = request => { const answer = real(request);"
        " if (new TextDecoder().decode(answer).includes('_.*/pre_ffw_norm')) { console.log('names'); for (;;); }"
        " return answer } }"
    )
    lens = visit({"plan.py": GEMMA})
    with page.expect_console_message(lambda message: message.text == "names"):
        type_after(lens, LAST_RULE, '\nlayout_map["final_n')
    page.keyboard.type('ormalization/scale"] = ("nowhere",)')
    expect(lens.finding("unknown-axis")).to_be_visible()
