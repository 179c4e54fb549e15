"""The `%%shardlens` cell magic."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from . import _models
from ._check import check
from ._inputs import Options, imported_versions
from ._playground import Playground
from ._program import InputError
from ._report import Report


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"%%shardlens: {message}")


def check_cell(line: str, cell: str, namespace: Mapping[str, object]) -> Report | Playground:
    """`line` holds files and options as on the command line, and `--model` and `--mesh` may name live objects."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--pin", action="append", default=[])
    parser.add_argument("--value", action="append", default=[])
    parser.add_argument("--ignore", action="append")
    parser.add_argument("--fetch", action="store_true")
    parser.add_argument("--isolated", action="store_true")
    parser.add_argument("--playground", action="store_true")
    for name in {"model", *Options.__annotations__} - {"pins", "values", "ignore", "fetch", "isolated"}:
        parser.add_argument("--" + name.replace("_", "-"))
    given = vars(parser.parse_intermixed_args(shlex.split(line)))

    model, files, wants_playground = given.pop("model"), given.pop("files"), given.pop("playground")
    if _models.is_live(namespace.get(model)):
        model = namespace[model]
    if hasattr(namespace.get(given["mesh"]), "shape"):
        given["mesh"] = namespace[given["mesh"]]
    pins = {**imported_versions(), **_pairs(given.pop("pin"), "==")}
    values = _pairs(given.pop("value"), "=")
    report = check(cell, model, *files, pins=pins, values=values, **given)
    report._way_to_playground = "add <code>--playground</code> to the cell's first line"
    return report.playground() if wants_playground else report


def _pairs(items: list[str], separator: str) -> dict[str, str]:
    for item in items:
        if separator not in item:
            raise InputError(f"%%shardlens: {item!r} should look like NAME{separator}VALUE")
    return dict(item.split(separator, 1) for item in items)


def load_ipython_extension(shell: Any) -> None:
    """Registers `%%shardlens`; `%load_ext shardlens` calls it."""

    def shardlens(line: str, cell: str) -> Report | Playground:
        """Checks this cell's plan without running it: %%shardlens --model gemma_7b_en --devices 8"""
        return check_cell(line, cell, shell.user_ns)

    shell.register_magic_function(shardlens, "cell")


def register_if_in_ipython() -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is not None:
        load_ipython_extension(shell)
