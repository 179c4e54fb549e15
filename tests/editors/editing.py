"""An editor, as far as the tests need one: pytest-lsp's client, the open texts, and a project's folder."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types as lsp
from pytest_lsp import LanguageClient

PLAN = """\
import keras
import keras_hub

mesh = keras.distribution.DeviceMesh((1, 8), ["batch", "model"])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map["token_embedding/embeddings"] = ("model", None)
layout_map[".*ffw_gating.*/kernel"] = (None, "model")
layout_map[".*ffw_linear/kernel"] = ("model", None)
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map, batch_dim_name="batch"))
model = keras_hub.models.GemmaCausalLM.from_preset("gemma_2b_en")
"""
KEY_RULE = 'layout_map[".*/key/kernel"] = ("model", None, None)'
# The name of an axis has a slip in it, which has a safe fix.
MISTYPED = PLAN.replace('= (None, "model")', '= (None, "modle")')
PATIENCE = 60


def plan_with(line: str) -> str:
    """The plan with one more line, which is line 8 when counted from 0."""
    return PLAN.replace("keras.distribution.set_d", f"{line}\nkeras.distribution.set_d")


def codes(diagnostics: list[lsp.Diagnostic], least: lsp.DiagnosticSeverity = lsp.DiagnosticSeverity.Warning) -> list:
    return [found.code for found in diagnostics if found.severity <= least]


class Editor:
    def __init__(self, client: LanguageClient, folder: Path, encoding: str) -> None:
        self.client, self.folder = client, folder
        self.codec, self.unit = ("utf-8", 1) if encoding == "utf-8" else ("utf-16-le", 2)
        self.texts: dict[str, str] = {}
        self.versions: dict[str, int] = {}
        self.published: list[lsp.PublishDiagnosticsParams] = client.published

    def write(self, name: str, text: str) -> str:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path.as_uri()

    async def open(self, name: str, text: str, language: str = "python") -> str:
        uri = name if name.startswith("untitled:") else self.write(name, text)
        self.texts[uri], self.versions[uri] = text, 1
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, language, 1, text)))
        await self.settled(uri)
        return uri

    def send(self, uri: str, text: str) -> None:
        self.texts[uri] = text
        self.versions[uri] += 1
        document = lsp.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        changes = [lsp.TextDocumentContentChangeWholeDocument(text)]
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, changes))

    async def type(self, uri: str, text: str) -> list[lsp.Diagnostic]:
        self.send(uri, text)
        return await self.settled(uri)

    def shown(self, uri: str) -> list[lsp.Diagnostic]:
        return next((list(sent.diagnostics) for sent in reversed(self.published) if sent.uri == uri), [])

    async def until(self, holds: Callable[[], object]) -> None:
        async with asyncio.timeout(PATIENCE):
            while not holds():
                await asyncio.sleep(0.005)

    async def settled(self, uri: str) -> list[lsp.Diagnostic]:
        """The diagnostics of the newest version, once those of all other files have come too."""
        await self.until(lambda: any((sent.uri, sent.version) == (uri, self.versions[uri]) for sent in self.published))
        await self.hover(uri, 0, 0)
        return self.shown(uri)

    async def hover(self, uri: str, line: int, character: int) -> str | None:
        place = lsp.HoverParams(lsp.TextDocumentIdentifier(uri), lsp.Position(line, character))
        hover = await self.client.text_document_hover_async(place)
        return hover and hover.contents.value

    async def hints(self, uri: str) -> dict[int, str]:
        whole = lsp.Range(lsp.Position(0, 0), lsp.Position(9999, 0))
        request = lsp.InlayHintParams(lsp.TextDocumentIdentifier(uri), whole)
        return {hint.position.line: hint.label for hint in await self.client.text_document_inlay_hint_async(request)}

    async def actions(self, uri: str, line: int, only: list[str] | None = None) -> list[lsp.CodeAction]:
        cursor = lsp.Range(lsp.Position(line, 0), lsp.Position(line, 0))
        request = lsp.CodeActionParams(lsp.TextDocumentIdentifier(uri), cursor, lsp.CodeActionContext([], only))
        return list(await self.client.text_document_code_action_async(request))

    def offset(self, text: str, position: lsp.Position) -> int:
        start = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", text))][position.line]
        return start + len(text[start:].encode(self.codec)[: position.character * self.unit].decode(self.codec))

    def quote(self, uri: str, place: lsp.Range) -> str:
        text = self.texts[uri]
        return text[self.offset(text, place.start) : self.offset(text, place.end)]

    def edited(self, uri: str, action: lsp.CodeAction) -> str:
        """The text after an action, which may change no other."""
        if action.edit.document_changes:
            [change] = action.edit.document_changes
            assert (change.text_document.uri, change.text_document.version) == (uri, self.versions[uri])
            edits = change.edits
        else:
            assert list(action.edit.changes) == [uri]
            edits = action.edit.changes[uri]
        text = self.texts[uri]
        for edit in reversed(edits):
            text = (
                text[: self.offset(text, edit.range.start)] + edit.new_text + text[self.offset(text, edit.range.end) :]
            )
        return text
