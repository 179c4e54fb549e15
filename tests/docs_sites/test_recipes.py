"""Builds each recipe of docs/embedding.md as it is written there, and drives the site in Chromium."""

import functools
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

MANUAL = (pathlib.Path(__file__).parents[2] / "docs/embedding.md").read_text()

# What any site of that kind has already: a front page that leads to the guide.
FRONT_PAGES = {
    "Sphinx": {"index.rst": "Home\n====\n\n.. toctree::\n\n   guide/sharding\n"},
    "MkDocs Material": {"docs/index.md": "# Home\n\n[Sharding](guide/sharding.md)\n"},
    "mdBook": {
        "book.toml": '[book]\ntitle = "Guide"\n',
        "src/SUMMARY.md": "- [Home](home.md)\n- [Sharding](guide/sharding.md)\n",
        "src/home.md": "# Home\n\n[Sharding](guide/sharding.md)\n",
    },
}


@pytest.fixture
def origin(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def build(generator, project, origin):
    section = MANUAL.split(f"\n## {generator}\n")[1].split("\n## ")[0]
    files = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', section, re.S))
    for name, text in (files | FRONT_PAGES[generator]).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text.replace("https://example.org", origin))
    pages = [name for name in files if "sharding" in name]
    commands = re.search(r"```sh\n(.*?)```", section, re.S)[1].splitlines()
    for program, *arguments in [*map(shlex.split, commands), ["shardlens", "check", "--blocks", *pages]]:
        subprocess.run(
            [os.environ["SHARDLENS"] if program == "shardlens" else program, *arguments], cwd=project, check=True
        )


@pytest.mark.parametrize("generator", FRONT_PAGES)
def test_the_recipe_gives_a_working_element(generator, tmp_path, origin, page):
    build(generator, tmp_path / "project", origin)
    shutil.copytree(tmp_path / "project/site", tmp_path / "served/manual")
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{origin}/manual/", wait_until="networkidle")
    assert not any(url.endswith(".wasm") for url in urls)

    page.evaluate("window.stayed = true")
    page.locator("main, [role=main]").get_by_role("link", name="Sharding", exact=True).last.click()
    lens = page.locator("shard-lens")
    expect(lens.locator('.finding[data-code="indivisible"]')).to_contain_text("1 KV head")
    assert page.evaluate("window.stayed === true") == (generator == "MkDocs Material")

    # `s`, `/`, `n` and `p` are these hosts' own shortcuts, and must stay in the editor.
    mended, address = '{".*token_embedding/embeddings|splits": ["model", null]}', page.url
    lens.locator("textarea").fill("")
    lens.locator("textarea").press_sequentially(mended)
    expect(lens.locator("textarea")).to_have_value(mended)
    expect(lens.locator(".app")).to_have_attribute("data-busy", "false")
    expect(lens.locator('.finding[data-code="indivisible"]')).to_have_count(0)
    assert page.url == address
    assert [url for url in urls if not url.startswith((f"{origin}/", "blob:"))] == []
