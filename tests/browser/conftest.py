"""Every test also fails on an uncaught exception, and on any request for something other than the site itself."""

import os
import subprocess

import pytest
from harness import SUBPATH, Lens, Site, fragment, launch, launch_firefox, state
from playwright.sync_api import expect, sync_playwright

# Far longer than anything takes: it only ends a test that has failed.
PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="drive Firefox, not Chromium")


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def browser(playwright, pytestconfig):
    return launch_firefox(playwright) if pytestconfig.getoption("firefox") else launch(playwright)


@pytest.fixture
def site():
    with Site() as site:
        yield site
        site.shutdown()


@pytest.fixture
def context(browser, site):
    permissions = ["clipboard-read", "clipboard-write"] if browser.browser_type.name == "chromium" else []
    context = browser.new_context(viewport={"width": 1440, "height": 900}, permissions=permissions)
    context.set_default_timeout(PATIENCE)
    urls, errors = [], []
    # The addresses that a test answers itself, with a route.
    context.mocked = []
    context.on("request", lambda request: urls.append(request.url))
    context.on("weberror", lambda error: errors.append(error.error))
    yield context
    context.close()
    assert [url for url in urls if not url.startswith((site.origin + "/", "blob:", "file:", *context.mocked))] == []
    assert errors == []


@pytest.fixture
def page(context):
    return context.new_page()


@pytest.fixture
def visit(page, site):
    """Opens the playground, on these files and options if any are given."""

    def visit(files=None, **options):
        page.goto(site.url + (fragment(state(files or {}, **options)) if files or options else ""))
        lens = Lens(page)
        lens.settle()
        return lens

    return visit


@pytest.fixture
def lens(visit):
    return visit()


@pytest.fixture
def host(page, site):
    """Opens a page of someone's documentation, and gives its embeds."""

    def host(body, head=""):
        script = f'<script src="..{SUBPATH}shard-lens.js"></script>'
        site.pages["/guide/index.html"] = f'<!doctype html><meta charset="utf-8">{head}{script}<body>{body}'
        page.goto(site.origin + "/guide/")
        return [Lens(page, root) for root in page.locator("shard-lens").all()]

    return host


@pytest.fixture
def native(tmp_path):
    """Runs the command line in the test's own folder."""
    program = os.path.abspath(os.environ["SHARDLENS"])
    return lambda *words: subprocess.run([program, *words], cwd=tmp_path, capture_output=True, text=True, check=False)
