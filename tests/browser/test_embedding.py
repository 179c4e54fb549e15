"""The <shard-lens> element, and the self-contained file."""

import html

import pytest
from harness import DIST, GEMMA, SUBPATH, Lens, state
from playwright.sync_api import expect

RULES = '{".*key/kernel": ["model", null, null]}'


def element(plan, attributes=""):
    return f"<shard-lens {attributes}><pre><code>{html.escape(plan)}</code></pre></shard-lens>"


@pytest.fixture
def host(page, site):
    """Opens a page of someone's documentation, and gives its embeds."""

    def host(body, head=""):
        script = f'<script src="..{SUBPATH}shard-lens.js"></script>'
        site.pages["/guide/index.html"] = f'<!doctype html><meta charset="utf-8">{head}{script}<body>{body}'
        page.goto(site.origin + "/guide/")
        return [Lens(page, root) for root in page.locator("shard-lens").all()]

    return host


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


def test_a_misspelt_attribute_is_named(host):
    (lens,) = host(element(GEMMA, 'lora-rnak="8"'))
    expect(lens.verdict).to_contain_text("There is no option lora_rnak")


def test_the_link_opens_the_same_plan_in_the_playground(host, context):
    (lens,) = host(element(GEMMA, 'compact keras="3.13.2"'))
    with context.expect_page() as opened:
        lens.root.get_by_role("link", name="Open in playground").click()
    playground = Lens(opened.value)
    expect(playground.finding("rank-mismatch")).to_be_visible()
    expect(playground.editor).to_have_value(GEMMA.strip())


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


def test_it_follows_the_hosts_theme(host, page):
    (lens,) = host(element(GEMMA, "compact"), "<style>[data-theme=night] body { color: #ddd }</style>")
    expect(lens.root.locator(".plan")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.evaluate("document.documentElement.dataset.theme = 'night'")
    expect(lens.root.locator(".plan")).to_have_css("background-color", "rgb(26, 30, 40)")


def test_it_starts_again_when_it_is_moved(host, page):
    (lens,) = host(element(GEMMA, "compact"))
    expect(lens.verdict).to_contain_text("No errors")
    page.evaluate("document.body.prepend(document.querySelector('shard-lens'))")
    expect(lens.verdict).to_contain_text("No errors")


def test_it_works_where_the_host_forbids_workers(host):
    (lens,) = host(element(GEMMA), """<meta http-equiv="Content-Security-Policy" content="worker-src 'none'">""")
    expect(lens.verdict).to_contain_text("No errors")


def test_the_plan_stays_when_the_module_cannot_be_loaded(host, site):
    site.pages[SUBPATH + "shardlens_bg.wasm"] = "not Wasm"
    (lens,) = host(element(GEMMA))
    expect(lens.root.get_by_role("alert")).to_contain_text("shardlens could not start")
    expect(lens.root.locator("pre")).to_be_visible()


def test_without_scripts_the_plan_shows_as_code(browser, site):
    site.pages["/guide.html"] = f'<script src="{SUBPATH}shard-lens.js"></script>' + element(GEMMA)
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(site.origin + "/guide.html")
        expect(page.get_by_text("enable_lora")).to_be_visible()


def test_the_standalone_file_works_offline(context, page, tmp_path):
    (tmp_path / "lens.html").write_bytes((DIST / "standalone.html").read_bytes())
    context.set_offline(True)
    page.goto((tmp_path / "lens.html").as_uri())
    expect(Lens(page).finding("rank-mismatch")).to_be_visible()


def test_the_standalone_file_starts_from_a_state_in_a_sandboxed_frame(page, site):
    given = state({"plan.py": GEMMA}, model="gemma_2b_en", devices="8")
    script = f'<script type="application/json" id="shardlens-state">{given}</script>'
    document = (DIST / "standalone.html").read_text().replace("<!--shardlens:state-->", script)
    site.pages["/cell.html"] = (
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
