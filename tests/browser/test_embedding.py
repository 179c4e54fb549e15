"""The <shard-lens> element, and the self-contained file."""

import html
import re
import shutil

import pytest
from harness import DIST, GEMMA, SUBPATH, Lens, element, state
from playwright.sync_api import expect

RULES = '{".*key/kernel": ["model", null, null]}'
KV = 'compact model="gemma_2b_en" mesh="batch=1,model=8"'


@pytest.mark.main
def test_several_embeds_keep_their_own_state_and_share_one_download(host, site):
    first, second = host(
        element(RULES, 'compact model="gemma_2b_en" mesh="batch=1,model=8" id="kv" class="wide"')
        + element(GEMMA, 'compact readonly pin="keras==3.13.2" lora-rank="8"')
    )
    expect(first.finding("indivisible")).to_contain_text("1 KV head")
    second.root.scroll_into_view_if_needed()
    expect(second.finding("rank-mismatch")).to_be_visible()
    expect(second.root.locator(".fix").first).to_be_visible()
    expect(second.editor).not_to_be_editable()
    expect(second.root.get_by_role("button", name="Apply fix")).to_have_count(0)
    expect(second.rows).to_have_count(0)

    first.editor.fill(RULES.replace("key", "query"))
    expect(first.verdict).to_contain_text("No errors")
    expect(second.finding("rank-mismatch")).to_be_visible()
    assert site.requests.count(SUBPATH + "shardlens_bg.wasm") == 1


def test_nothing_is_fetched_until_an_embed_nears_the_view(host, site, page):
    (lens,) = host('<div style="height: 5000px"></div>' + element(GEMMA))
    page.wait_for_load_state("networkidle")
    assert [path for path in site.requests if path.startswith(SUBPATH)] == [SUBPATH + "shard-lens.js"]
    lens.root.scroll_into_view_if_needed()
    expect(lens.rows.first).to_be_visible()


def test_each_pre_is_a_file_and_indentation_is_dropped(host):
    (lens,) = host(
        """<shard-lens model="mistralai/Mistral-7B-v0.1">
             <pre data-name="ds.json">
               {"train_micro_batch_size_per_gpu": 1,
                "zero_optimization": {"stage": 3}}
             </pre>
             <pre data-name="run.sh">deepspeed --num_gpus 4 train.py</pre>
           </shard-lens>"""
    )
    expect(lens.verdict).to_contain_text("4 devices · ZeRO-3")
    assert lens.editor.input_value().startswith('{"train_micro_batch_size_per_gpu": 1,\n "zero')


@pytest.mark.parametrize(
    ("attribute", "said"),
    [
        ('lora-rnak="8"', "There is no attribute lora-rnak, so it is not used. Did you mean lora-rank?"),
        ('data-expcet="indivisible"', "Did you mean data-expect?"),
        ('data-model="gemma_2b_en"', "Did you mean model?"),
        ('lora-rank="eight"', 'lora-rank="eight" is not used'),
        ('show="pictrue"', "there is no part pictrue"),
        ('theme="drak"', "it must be light or dark"),
        ('readonly="false"', "write readonly alone"),
        ('ignore="indivisble"', "indivisible"),
        ('data-expect="indivisble"', "indivisible"),
        ('pin="kears==3.13.2"', "kears"),
        ("continues", "no <shard-lens> comes before it"),
        ('continues="mesh"', "no <shard-lens> before it has that id"),
    ],
)
def test_a_mistyped_attribute_is_named_and_done_without(host, attribute, said):
    (lens,) = host(element(GEMMA, f"compact {attribute}"))
    expect(lens.root.locator(".mistakes")).to_contain_text(said)
    expect(lens.verdict).to_contain_text("No errors")


def test_the_attributes_of_a_site_are_no_mistakes(host):
    own = 'id="a" class="b" style="margin: 0" title="c" data-v-1f data-theme="x" aria-label="d" v-pre markdown="0"'
    (lens,) = host(element(GEMMA, f'compact="" theme="dark" lora_rank="8" data-expect="dead-rule" {own}'))
    expect(lens.verdict).to_contain_text("No errors")
    expect(lens.root.locator(".mistakes")).to_have_count(0)


def test_the_link_opens_the_same_plan_in_the_playground(host, context):
    (lens,) = host(element(GEMMA, 'compact keras="3.13.2"'))
    with context.expect_page() as opened:
        lens.root.get_by_role("link", name="Open in playground").click()
    playground = Lens(opened.value)
    expect(playground.finding("rank-mismatch")).to_be_visible()
    expect(playground.editor).to_have_value(GEMMA.strip())


@pytest.mark.main
def test_styles_and_keys_do_not_leak(host, page):
    style = "<style>body { letter-spacing: 9px } h2, textarea { display: none !important }</style>"
    listener = "<script>keys = []; addEventListener('keydown', event => keys.push(event.key))</script>"
    (lens,) = host('<p class="card">Host</p><input>' + element(GEMMA, "compact"), style + listener)
    expect(lens.verdict.locator("h2")).to_be_visible()
    expect(lens.verdict).to_have_css("letter-spacing", "normal")
    expect(page.locator("body > .card")).to_have_css("border-top-width", "0px")

    lens.editor.press("s")
    typed = lens.editor.input_value()
    page.locator("body > input").press("ControlOrMeta+z")
    assert page.evaluate("keys")[-1] == "z"
    assert "s" not in page.evaluate("keys")
    expect(lens.editor).to_have_value(typed)


@pytest.mark.main
def test_it_follows_the_hosts_theme(host, page):
    (lens,) = host(element(GEMMA, "compact"), "<style>[data-theme=night] body { color: #ddd }</style>")
    expect(lens.root.locator(".plan")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.evaluate("document.documentElement.dataset.theme = 'night'")
    expect(lens.root.locator(".plan")).to_have_css("background-color", "rgb(26, 30, 40)")


def test_the_hosts_shortcuts_work_unless_the_editor_has_the_focus(host, page):
    listener = "<script>keys = []; addEventListener('keydown', e => e.defaultPrevented || keys.push(e.key))</script>"
    (lens,) = host(element(RULES, KV), listener)
    lens.editor.press("End")
    lens.editor.press("/")
    typed = lens.editor.input_value()
    lens.verdict.locator("h2").click()
    page.keyboard.press("s")
    lens.button("Save").focus()
    page.keyboard.press("n")
    page.keyboard.press("Control+z")
    assert page.evaluate("keys") == ["s", "n", "Control", "z"]
    expect(lens.editor).to_have_value(typed)
    lens.editor.press("Control+z")
    expect(lens.editor).to_have_value(RULES)


@pytest.mark.main
def test_it_keeps_edits_and_their_history_when_it_is_moved(host, page):
    (lens,) = host("<p>Before</p>" + element(RULES, KV))
    lens.editor.fill(RULES.replace("key", "query"))
    expect(lens.verdict).to_contain_text("No errors")
    page.evaluate("document.body.prepend(lens = document.querySelector('shard-lens'))")
    expect(lens.editor).to_have_value(RULES.replace("key", "query"))
    page.evaluate("lens.remove()")
    expect(lens.root).to_have_count(0)
    page.evaluate("document.body.append(lens)")
    expect(lens.verdict).to_contain_text("No errors")
    lens.button("Undo").click()
    expect(lens.finding("indivisible")).to_be_visible()


@pytest.mark.parametrize("hiding", ["hidden", 'class="gone"', 'style="display: none"'])
def test_it_can_be_hidden(host, page, site, hiding):
    (lens,) = host(element(RULES, f"{KV} {hiding}"), "<style>.gone { display: none }</style>")
    page.wait_for_load_state("networkidle")
    expect(lens.root).to_be_hidden()
    assert SUBPATH + "shardlens_bg.wasm" not in site.requests
    name, _, value = hiding.partition("=")
    lens.root.evaluate("(lens, name) => lens.removeAttribute(name)", name)
    expect(lens.finding("indivisible")).to_be_visible()
    lens.root.evaluate("(lens, [name, value]) => lens.setAttribute(name, value)", [name, value.strip('"')])
    expect(lens.verdict).to_be_hidden()


@pytest.fixture
def preview(tmp_path):
    """The address of a page on the disk, beside a copy of the folder."""
    shutil.copytree(DIST, tmp_path / "my docs/lens")
    plan = element('{"train_micro_batch_size_per_gpu": 1, "zero_optimization": {"stage": 3}}', "model=gpt2 devices=2")
    (tmp_path / "my docs/guide.html").write_text(f'<!doctype html><script src="lens/shard-lens.js"></script>{plan}')
    return (tmp_path / "my docs/guide.html").as_uri()


@pytest.mark.main
def test_it_works_from_the_disk_with_its_parts_and_its_workers(page, preview):
    page.add_init_script(
        "answers = 0; Worker = class extends Worker { constructor(source) { super(source);"
        " this.addEventListener('message', () => answers++) } }"
    )
    page.goto(preview)
    lens = Lens(page, page.locator("shard-lens"))
    expect(lens.verdict).to_contain_text("gpt2 on 2 devices")
    expect(lens.root.locator(".chart").first).to_be_visible()
    assert page.evaluate("answers") > 0
    expect(page.locator("iframe")).to_have_count(0)
    link = lens.root.get_by_role("link", name="Open in playground")
    expect(link).to_have_attribute("href", re.compile("#v1"))
    page.goto(link.get_attribute("href"))
    expect(Lens(page).verdict).to_contain_text("gpt2 on 2 devices")


def test_from_the_disk_a_missing_file_is_named(page, preview, tmp_path):
    (tmp_path / "my docs/lens/standalone.html").unlink()
    page.goto(preview)
    expect(page.get_by_role("alert")).to_contain_text("standalone.html could not be loaded")


def test_it_works_where_the_host_forbids_workers(host):
    (lens,) = host(element(GEMMA), """<meta http-equiv="Content-Security-Policy" content="worker-src 'none'">""")
    expect(lens.verdict).to_contain_text("No errors")


@pytest.mark.parametrize("file", ["shardlens_bg.wasm", "shardlens.js", "shard-lens.css"])
def test_the_plan_stays_and_a_failed_load_is_tried_again(host, site, file):
    site.missing.add(SUBPATH + file)
    (lens,) = host(element(GEMMA))
    expect(lens.root.get_by_role("alert")).to_contain_text(f"{file} could not be loaded")
    expect(lens.root.locator("pre")).to_be_visible()
    site.missing.clear()
    expect(lens.verdict).to_contain_text("No errors")
    expect(lens.root.get_by_role("alert")).to_have_count(0)


def test_a_playground_that_cannot_start_says_that_the_draft_is_safe(lens, page, site):
    lens.editor.fill(GEMMA)
    lens.wait_until_saved()
    site.pages[SUBPATH + "shardlens_bg.wasm"] = "not Wasm"
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Your draft is safe")
    site.pages.clear()
    expect(lens.editor).to_have_value(GEMMA)


def test_without_scripts_the_plan_shows_as_code(browser, site):
    site.pages["/guide.html"] = f'<script src="{SUBPATH}shard-lens.js"></script>' + element(GEMMA)
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(site.origin + "/guide.html")
        expect(page.get_by_text("enable_lora")).to_be_visible()


@pytest.mark.main
def test_the_standalone_file_works_offline(context, page, tmp_path):
    (tmp_path / "lens.html").write_bytes((DIST / "standalone.html").read_bytes())
    context.set_offline(True)
    page.goto((tmp_path / "lens.html").as_uri())
    expect(Lens(page).finding("rank-mismatch")).to_be_visible()


def test_the_standalone_file_offers_no_link_to_itself(page, site):
    page.goto((DIST / "standalone.html").as_uri())
    lens = Lens(page)
    lens.button("Share").click()
    ending = lens.dialog.get_by_label("End of a link").input_value()
    assert ending.startswith("#v1.")
    expect(lens.dialog).to_contain_text("would not open for anyone else")
    page.goto(site.url + ending)
    expect(lens.notice).to_contain_text("Opened a shared plan")


@pytest.mark.main
def test_the_standalone_file_starts_from_a_state_in_a_sandboxed_frame(page, site):
    given = state({"plan.py": GEMMA}, model="gemma_2b_en", devices="8")
    script = f'<script type="application/json" id="shardlens-state">{given}</script>'
    document = (DIST / "standalone.html").read_text().replace("<!--shardlens:state-->", script)
    site.pages["/cell.html"] = (
        '<meta charset="utf-8">'
        "<script>onmessage = ({ data }) => document.querySelector('iframe').height = data.height</script>"
        f'<iframe sandbox="allow-scripts" width="900" srcdoc="{html.escape(document)}"></iframe>'
    )
    page.goto(site.origin + "/cell.html")
    lens = Lens(page, page.frame_locator("iframe").locator("body"))
    expect(lens.finding("indivisible").first).to_contain_text("1 KV head")
    page.wait_for_function("document.querySelector('iframe').height > 800")
    lens.root.get_by_label("LoRA rank").fill("0")
    expect(lens.root.locator(".totals")).to_contain_text("2,506,172,416")
    assert [path for path in site.requests if path != "/favicon.ico"] == ["/cell.html"]
