"""What no well-behaved client sends, written straight to the server's input."""

import json
import re
import subprocess

import pytest


def frame(body: bytes | dict) -> bytes:
    body = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", **body}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def converse(binary: str, *frames: bytes) -> tuple[int, dict]:
    """The exit status, and the result or the error code of each request."""
    done = subprocess.run([binary, "lsp"], input=b"".join(frames), capture_output=True, timeout=60, check=False)
    assert done.stderr == b""
    messages = map(json.loads, re.split(rb"Content-Length: \d+\r\n\r\n", done.stdout)[1:])
    return done.returncode, {
        it["id"]: it["error"]["code"] if "error" in it else it["result"] for it in messages if "id" in it
    }


START = frame({"id": 0, "method": "initialize", "params": {"capabilities": {"general": 7}}})
END = frame({"id": "last", "method": "shutdown"}) + frame({"method": "exit"})
ITEM = {"uri": "untitled:1", "languageId": "python", "version": 1, "text": "é"}
BACKWARDS = {"start": {"line": 7, "character": 1}, "end": {"line": 0, "character": 1}}


@pytest.mark.parametrize(
    "bad",
    [
        frame(b"{"),
        frame(b"[]"),
        frame(b"\xff\xfe"),
        frame(b"[" * 100_000),
        b"no header\r\n\r\n{}",
        b"Content-Length: 99999999999999\r\n\r\n{}",
        frame({"id": 99, "result": None}),
        frame({"method": "textDocument/didOpen", "params": 3}),
        frame({"method": "textDocument/didOpen", "params": {"textDocument": {**ITEM, "uri": "file:///%ff%00"}}}),
        frame({"method": "textDocument/didChange", "params": {"textDocument": ITEM, "contentChanges": [{"text": ""}]}}),
        frame({"method": "textDocument/didOpen", "params": {"textDocument": ITEM}})
        + frame(
            {
                "method": "textDocument/didChange",
                "params": {"textDocument": ITEM, "contentChanges": [{"range": BACKWARDS, "text": "x"}]},
            }
        ),
    ],
    ids=lambda bad: repr(bad[-30:]),
)
def test_the_server_goes_on_after_a_bad_message(binary: str, bad: bytes) -> None:
    hover = {"textDocument": ITEM, "position": {"line": 5, "character": 5}}
    status, answers = converse(
        binary, START, bad, frame({"id": 1, "method": "textDocument/hover", "params": hover}), END
    )
    assert (status, answers[1], answers["last"]) == (0, None, None)


def test_a_bad_request_gets_the_protocols_error(binary: str) -> None:
    early, unknown, empty = (
        frame({"id": number, "method": method})
        for number, method in enumerate(["textDocument/hover", "textDocument/rename", "textDocument/hover"], 1)
    )
    status, answers = converse(binary, early, START, unknown, empty)
    assert (status, answers[1], answers[2], answers[3]) == (1, -32002, -32601, -32602)
