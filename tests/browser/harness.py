"""Serves dist/ on loopback, under a subpath, and drives the Chromium or the Firefox on PATH."""

import base64
import html
import json
import mimetypes
import shutil
import tempfile
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Browser, Locator, Page, Playwright, expect

ROOT = Path(__file__).resolve().parents[2]
DIST = ROOT / "dist"
FIXTURES = Path(__file__).parent / "fixtures"
GEMMA = (FIXTURES / "gemma.py.txt").read_text()
SUBPATH = "/docs/v2/lens/"
# Where Firefox saves files. Its driver is not told of a download from a blob, so tests watch the folder.
DOWNLOADS = tempfile.TemporaryDirectory()
HUB = "https://huggingface.co/"


class Site(ThreadingHTTPServer):
    """`pages` are served beside the built files, or in place of them. `missing` are not. `requests` lists them all."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages: dict[str, str] = {}
        self.missing: set[str] = set()
        self.requests: list[str] = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = self.origin + SUBPATH
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Site

    def do_GET(self) -> None:
        self.server.requests.append(self.path)
        path = self.path + "index.html" if self.path.endswith("/") else self.path
        built = DIST / path.removeprefix(SUBPATH)
        if path in self.server.pages:
            body = self.server.pages[path].encode()
        elif path.startswith(SUBPATH) and path not in self.server.missing and built in DIST.rglob("*.*"):
            body = built.read_bytes()
        else:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", mimetypes.guess_type(path)[0] or "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def find(*names: str) -> str:
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, f"put {names[0]} on PATH"
    assert (DIST / "standalone.html").is_file(), "run scripts/bundle first"
    return program


def launch(playwright: Playwright, *options: str) -> Browser:
    program = find("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=program, args=options)


def launch_firefox(playwright: Playwright) -> Browser:
    """Mozilla's own build, over WebDriver BiDi. It grants the clipboard by a preference, not by a permission."""
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=find("firefox", "firefox-esr"),
        downloads_path=DOWNLOADS.name,
        firefox_user_prefs={"dom.events.testing.asyncClipboard": True},
    )


def state(files: dict[str, str], **options: str) -> str:
    return json.dumps({"version": 1, "files": [{"name": n, "text": t} for n, t in files.items()], "options": options})


def element(plan: str, attributes: str = "") -> str:
    return f"<shard-lens {attributes}><pre><code>{html.escape(plan)}</code></pre></shard-lens>"


def fragment(stored: str) -> str:
    return "#v1." + base64.urlsafe_b64encode(zlib.compress(stored.encode())).decode().rstrip("=")


def unpack(link: str) -> str:
    data = link.split("#v1.")[1]
    return zlib.decompress(base64.urlsafe_b64decode(data + "=" * (-len(data) % 4))).decode()


def violations(page: Page) -> list[tuple[str, str, str]]:
    """What axe-core finds."""
    found = Axe().run(page).response["violations"]
    return [(rule["id"], node["html"], node["failureSummary"]) for rule in found for node in rule["nodes"]]


class Lens:
    """The playground, or one embed, as a user handles it."""

    def __init__(self, page: Page, root: Locator | None = None) -> None:
        self.page = page
        self.root = root or page.locator("body")
        self.editor = self.root.locator("textarea:not(.model-text)")
        self.verdict = self.root.locator(".verdict")
        self.notice = self.root.locator(".notice")
        self.dialog = self.root.locator("dialog")
        self.tabs = self.root.get_by_role("list", name="Files").locator("li > button:first-child")
        self.rows = self.root.locator(".rows .row")

    def settle(self) -> None:
        """Waits for the verdict, and the details, on the text as it stands."""
        expect(self.root.locator(".app")).to_have_attribute("data-busy", "false")
        expect(self.root.locator('.detail[data-busy="true"]')).to_have_count(0)

    def button(self, name: str) -> Locator:
        return self.root.get_by_role("button", name=name, exact=True)

    def finding(self, code: str) -> Locator:
        return self.root.locator(f'.finding[data-code="{code}"]')

    def paste(self, text: str) -> None:
        """Pastes over the whole text, through the real clipboard."""
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.editor.focus()
        self.page.keyboard.press("ControlOrMeta+a")
        self.page.keyboard.press("ControlOrMeta+v")
        self.settle()

    def select(self, text: str) -> None:
        self.editor.evaluate(
            "(area, text) => { const at = area.value.indexOf(text); area.focus();"
            " area.setSelectionRange(at, at + text.length) }",
            text,
        )

    def drop(self, files: dict[str, bytes]) -> None:
        if self.notice.count():
            self.button("Dismiss").dispatch_event("click")
            expect(self.notice).to_have_count(0)
        transfer = self.page.evaluate_handle(
            """files => {
                const transfer = new DataTransfer();
                for (const [name, data] of Object.entries(files))
                    transfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], name));
                return transfer;
            }""",
            {name: base64.b64encode(content).decode() for name, content in files.items()},
        )
        self.verdict.dispatch_event("drop", {"dataTransfer": transfer})
        expect(self.notice).to_be_visible()
        self.settle()

    def clipboard(self, what: str) -> str:
        expect(self.notice).to_contain_text(f"Copied {what}")
        return str(self.page.evaluate("navigator.clipboard.readText()"))

    def download(self, button: str) -> str:
        return self.download_bytes(button).decode()

    def download_bytes(self, button: str) -> bytes:
        if self.page.evaluate("navigator.userAgent.includes('Firefox')"):
            self.button(button).click()
            return self.take_download()
        with self.page.expect_download() as started:
            self.button(button).click()
        return started.value.path().read_bytes()

    def take_download(self) -> bytes:
        """Firefox makes an empty file first, and writes to a `.part` beside it."""
        for _ in range(300):
            files = list(Path(DOWNLOADS.name).iterdir())
            if len(files) == 1 and files[0].suffix != ".part" and (content := files[0].read_bytes()):
                files[0].unlink()
                return content
            self.page.wait_for_timeout(100)
        raise AssertionError(f"no download was finished: {files}")

    def replace(self, old: str, new: str) -> None:
        """Types over a piece of the text."""
        self.select(old)
        self.page.keyboard.insert_text(new)

    def field(self, option: str) -> Locator:
        return self.root.locator(f'.field[data-option="{option}"]')

    def wait_until_saved(self) -> None:
        expect(self.root.locator(".keeper")).to_have_attribute("data-saving", "false")

    def reload(self) -> None:
        self.page.reload()
        self.settle()

    def drafts(self) -> Locator:
        """Opens the list of drafts, and gives its rows."""
        self.button("Drafts").click()
        expect(self.dialog).to_be_visible()
        return self.dialog.get_by_role("listitem")

    def share(self) -> str:
        self.button("Share").click()
        return self.dialog.get_by_label("Link", exact=True).input_value()
