"""Models and files that the verdict asks for. The Hub is a mocked route."""

import html
import json

import pytest
from harness import HUB, ROOT, SUBPATH, Lens, unpack, violations
from playwright.sync_api import expect

ID = "acme/small-llama"
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 96,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "vocab_size": 1000,
}
SCRIPT = f"""from transformers import AutoModelForCausalLM
secret = "do-not-send"
model = AutoModelForCausalLM.from_pretrained("{ID}", tp_plan="auto")
"""
ASK = f"Ask huggingface.co for the config of {ID}"


class Hub:
    """`files` maps `ID/NAME` to its JSON, or to a function that answers the route."""

    def __init__(self, context):
        self.files, self.requests = {f"{ID}/config.json": CONFIG}, []
        context.mocked.append(HUB)
        context.route(HUB + "**", self.answer)

    def answer(self, route):
        self.requests.append(route.request)
        found = self.files.get(route.request.url.removeprefix(HUB).replace("/resolve/main", ""))
        found = found or refusal(404, "EntryNotFound")
        found(route) if callable(found) else route.fulfill(json=found, headers={"Access-Control-Allow-Origin": "*"})


def refusal(status, code="", body=""):
    headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*", "X-Error-Code": code}
    return lambda route: route.fulfill(status=status, headers=headers, body=body)


@pytest.fixture
def hub(context):
    return Hub(context)


def test_a_click_sends_only_the_id_and_the_config_stays_as_a_file(hub, visit, context):
    context.add_cookies([{"name": "token", "value": "mine", "url": HUB, "sameSite": "None", "secure": True}])
    lens = visit({"train.py": SCRIPT}, devices="2")
    expect(lens.button(ASK)).to_be_visible()
    expect(lens.root).not_to_contain_text("--fetch")
    assert violations(lens.page) == []
    assert hub.requests == []

    lens.button(ASK).click()
    expect(lens.finding("head-split")).to_be_visible()
    expect(lens.tabs).to_have_text(["train.py", f"{ID}/config.json"])
    expect(lens.editor).to_have_value(SCRIPT)
    expect(lens.button(ASK)).to_have_count(0)
    (request,) = hub.requests
    assert (request.method, request.url) == ("GET", f"{HUB}{ID}/resolve/main/config.json")
    assert not {"cookie", "referer", "authorization"} & {name for name, v in request.all_headers().items() if v}

    lens.wait_until_saved()
    lens.reload()
    expect(lens.finding("head-split")).to_be_visible()
    link = lens.share()
    assert f"{ID}/config.json" in unpack(link)
    other = Lens(context.new_page())
    other.page.goto(link)
    expect(other.finding("head-split")).to_be_visible()
    assert len(hub.requests) == 1


@pytest.mark.parametrize("files", [{}, {"ds.json": '{"zero_optimization": {"stage": 3}}'}])
def test_the_model_field_may_name_it(hub, visit, files):
    lens = visit(files, model=f"hf://{ID}", devices="2")
    expect(lens.button(ASK)).to_be_visible()
    expect(lens.root).not_to_contain_text("--")
    lens.button(ASK).click()
    expect(lens.rows.filter(has_text="embed_tokens")).to_contain_text("(1000, 96)")


@pytest.mark.parametrize(("base", "requests"), [("acme/base", 3), ("meta-llama/Llama-3.2-1B", 2)])
def test_an_adapter_leads_to_its_base(hub, visit, base, requests):
    adapter = {"peft_type": "LORA", "r": 4, "target_modules": ["q_proj"], "base_model_name_or_path": base}
    hub.files = {f"{ID}/adapter_config.json": adapter, "acme/base/config.json": CONFIG}
    lens = visit({"train.py": SCRIPT}, devices="1")
    lens.button(ASK).click()
    expect(lens.verdict).to_contain_text(f"{base} on 1 device")
    assert len(hub.requests) == requests


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (refusal(401, "GatedRepo"), "it is gated"),
        (refusal(401), "no such model"),
        (refusal(404, "EntryNotFound"), "no config.json or adapter_config.json"),
        (refusal(429), "too many requests"),
        (refusal(500), "status 500"),
        (refusal(200, body="<html>Sign in to this network"), "check for a proxy"),
        (lambda route: route.abort(), "could not be reached"),
        (lambda route: None, "timed out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_refusal_has_its_message_and_can_be_tried_again(hub, visit, answer, message):
    hub.files[f"{ID}/config.json"] = answer
    lens = visit({"train.py": SCRIPT}, devices="2")
    if message == "timed out":
        lens.page.evaluate("""() => {
            const timeout = AbortSignal.timeout;
            AbortSignal.timeout = () => (AbortSignal.timeout = timeout).call(AbortSignal, 1);
        }""")
    lens.button(ASK).click()
    expect(lens.root.locator(".wants").get_by_role("alert")).to_contain_text(message)
    expect(lens.tabs).to_have_count(1)
    hub.files[f"{ID}/config.json"] = CONFIG
    lens.button(ASK).click()
    expect(lens.finding("head-split")).to_be_visible()


def test_a_gated_config_can_be_pasted(hub, visit):
    hub.files[f"{ID}/config.json"] = refusal(401, "GatedRepo")
    lens = visit({"train.py": SCRIPT}, devices="2")
    lens.button(ASK).click()
    expect(lens.root.locator(".wants a")).to_have_attribute("href", f"{HUB}{ID}/resolve/main/config.json")
    lens.button("Paste it").click()
    expect(lens.editor).to_have_value("")
    lens.paste(json.dumps(CONFIG))
    expect(lens.finding("head-split")).to_be_visible()


@pytest.mark.parametrize("name", ["./out/final", "/data/llama", "meta-llama/Llama-3.2-1B", "a/b?c=d"])
def test_nothing_is_offered_for_a_path_or_a_known_id(visit, name):
    lens = visit({"train.py": SCRIPT.replace(ID, name)}, devices="2")
    expect(lens.root.locator(".wants")).to_have_count(0)


def test_an_embed_asks_only_on_a_click(hub, page, site):
    plan = f"<pre>{html.escape(SCRIPT)}</pre>"
    site.pages["/guide.html"] = (
        f'<script src="{SUBPATH}shard-lens.js"></script><shard-lens compact readonly devices="2">{plan}</shard-lens>'
        f'<shard-lens compact devices="2">{plan}</shard-lens>'
    )
    page.goto(site.origin + "/guide.html")
    fixed, editable = (Lens(page, root) for root in page.locator("shard-lens").all())
    expect(editable.button(ASK)).to_be_visible()
    expect(fixed.finding("needs-input")).to_be_visible()
    expect(fixed.button(ASK)).to_have_count(0)
    assert hub.requests == []
    editable.button(ASK).click()
    expect(editable.finding("head-split")).to_be_visible()


@pytest.mark.parametrize("is_pasted", [False, True])
def test_a_file_that_a_recipe_names_is_asked_for(visit, is_pasted):
    recipe, config = (ROOT / "static/examples" / name for name in ["qwen_lora_sft.yaml", "ds_z3.json"])
    lens = visit({recipe.name: recipe.read_text().replace(config.name, f"configs/{config.name}")}, devices="4")
    wants = lens.root.locator(".wants")
    expect(wants).to_contain_text(f"Your files refer to configs/{config.name}, which is not open here.")
    expect(lens.finding("invalid-config")).to_have_count(0)
    if is_pasted:
        lens.button("Paste it").click()
        lens.paste(config.read_text())
    else:
        with lens.page.expect_file_chooser() as chooser:
            lens.button("Open it…").click()
        chooser.value.set_files(config)
    expect(lens.finding("invalid-config")).to_contain_text("cannot shard 8-bit weights")
    expect(wants).to_have_count(0)
