"""The live playground, as a notebook's output."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ._program import InputError, Job, run

MARKER = "<!--shardlens:state-->"
FOLLOW_HEIGHT = """window.addEventListener("message", ({ source, data }) => {
  if (source === this.contentWindow && data.shardlens === "height") this.style.height = `${Number(data.height)}px`;
})"""
LARGEST_FILE = 1 << 20
"""A larger file on disk is not copied into the notebook."""


class Playground:
    """As a cell's result, it shows the playground, open on what a report checked. It stores a few megabytes.

    Where that cannot be done, it shows the static report and says why.
    """

    def __init__(self, job: Job, data: Mapping[str, Any], summary: str, static: str) -> None:
        try:
            frame = _frame(job, data)
        except InputError as error:
            reason = f"The playground cannot be shown: {error}"
            self._text, self._html = f"{summary}{reason}", f"<p>{html.escape(reason)}</p>{static}"
        else:
            # A viewer that removes frames keeps the static report.
            below = f"<details><summary>{html.escape(data['verdict'])}</summary>{static}</details>"
            self._text, self._html = summary, frame + below

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return self._html


def _frame(job: Job, data: Mapping[str, Any]) -> str:
    """Raises `InputError` unless the playground would give the verdict of `data`."""
    page = _standalone()
    if not _still_gives(job, data):
        raise InputError("the files have changed since they were checked. Call `check` again.")
    # Notebooks are passed on, so the output holds only what the verdict rests on.
    whole = json.dumps(_state(_with_defaults(job, data)), ensure_ascii=False)
    state = json.loads(run(["conceal"], job.folder, given=whole))
    if state is None:
        raise InputError("the verdict rests on a secret or a local file, which must not be stored in the notebook.")
    # No `<` is left that could close the script element.
    script = json.dumps(state).replace("<", "\\u003c")
    page = page.replace(MARKER, f'<script type="application/json" id="shardlens-state">{script}</script>', 1)
    return (
        '<iframe title="shardlens playground" sandbox="allow-scripts allow-downloads" allow="clipboard-write" '
        f'style="width:100%;height:44rem;max-height:60rem;border:0" '
        f'onload="{html.escape(FOLLOW_HEIGHT)}" srcdoc="{html.escape(page)}"></iframe>'
    )


@cache
def _standalone() -> str:
    return run(["embed", "--standalone"])


def _still_gives(job: Job, data: Mapping[str, Any]) -> bool:
    try:
        return bool(json.loads(job.run("check", "--format=json")) == data)
    except InputError:
        return False


def _with_defaults(job: Job, data: Mapping[str, Any]) -> Job:
    """The job with the project's options spelt out, since a playground cannot read `shardlens.toml`."""
    project = json.loads(job.run("defaults"))
    options, pins, values = {}, {}, {}
    for name, text in project["options"]:
        if name == "pin":
            library, _, pins[library] = text.partition("==")
        elif name == "value":
            variable, _, values[variable] = text.partition("=")
        else:
            options[name] = text
    # A project may ignore a finding that this plan lacks, but the playground would call that an unused ignore.
    met = {finding["code"] for finding in data["ignored"]} & set(re.split("[, ]", options.pop("ignore", "")))
    codes = ",".join(filter(None, [job.options.get("ignore"), *sorted(met)]))
    model = None if "model" in job.options else project["model"]
    paths = [Path(model)] if model and Path(model).is_absolute() and Path(model).is_file() else []
    more = {name: text for name, text in [("model", model), ("ignore", codes)] if text}
    return Job(options=options, pins=pins, values=values) | job | Job(paths=paths, options=more)


def _state(job: Job) -> dict[str, object]:
    """All that the check was given."""
    files = []
    for name in job.files:
        text = job.texts[name] if name in job.texts else _small_text(Path(name))
        if text is None:
            raise InputError(f"{Path(name).name} is not a text file of at most 1 MiB.")
        files.append({"name": Path(name).name, "text": text})
    options = {**job.options, **job.pins}
    if options.get("model") in job.files:
        del options["model"]
    if job.values:
        options["value"] = ";".join(f"{name}={text}" for name, text in job.values.items())
    return {"version": 1, "files": files, "options": options}


def _small_text(path: Path) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig") if path.stat().st_size <= LARGEST_FILE else None
    except (OSError, UnicodeDecodeError):
        return None
    return None if text is None or "\0" in text else text
