import os
from collections.abc import AsyncIterator
from pathlib import Path

import pytest
import pytest_asyncio
from editing import Editor
from lsprotocol import types as lsp
from pytest_lsp import LanguageClient, client_capabilities


@pytest.fixture
def binary(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> str:
    """The command line, which sees none of this machine's models."""
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    return os.environ["SHARDLENS"]


@pytest_asyncio.fixture
async def editor(request: pytest.FixtureRequest, binary: str, tmp_path: Path) -> AsyncIterator[Editor]:
    """A client with the abilities of VS Code; or, for the parameter `utf-8`, one that has no other ability."""
    client = LanguageClient()
    client.published = []
    client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: client.published.append(params))
    client.feature(lsp.WORKSPACE_INLAY_HINT_REFRESH)(lambda params: None)
    client.feature(lsp.WINDOW_LOG_MESSAGE)(lambda params: print(params.message))
    await client.start_io(binary, "lsp")
    abilities = client_capabilities("visual-studio-code")
    if getattr(request, "param", None) == "utf-8":
        abilities = lsp.ClientCapabilities(general=lsp.GeneralClientCapabilities(position_encodings=["utf-8"]))
    folder = tmp_path / "my project é"
    folder.mkdir()
    result = await client.initialize_session(lsp.InitializeParams(abilities, root_uri=folder.as_uri()))
    yield Editor(client, folder, result.capabilities.position_encoding)
    await client.shutdown_session()
    await client.stop()
