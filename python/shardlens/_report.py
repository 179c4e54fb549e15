"""The result of a check."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, TypeVar

from . import _display
from ._program import Job


@dataclass(frozen=True)
class Finding:
    """Something wrong or worth knowing. `shardlens explain CODE` describes each code."""

    code: str
    severity: Literal["error", "warning", "note"]
    message: str
    variables: list[str]
    raises: str | None
    """The error that the framework would raise."""
    help: list[str]


@dataclass(frozen=True)
class Variable:
    """Where one variable lands."""

    path: str
    shape: list[int]
    dtype: str
    trainable: bool
    spec: list[str | list[str] | None]
    shard_shape: list[int] | None
    """What device 0 holds, or None where placement fails."""
    bytes: int


_Record = TypeVar("_Record", Finding, Variable)


def _records(kind: type[_Record], rows: list[dict[str, Any]]) -> list[_Record]:
    return [kind(**{field.name: row[field.name] for field in fields(kind)}) for row in rows]


class PlanError(Exception):
    """The plan has errors. `report` holds them."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n" + self.report.summary


class Report:
    """What `check` found. As a cell's result it shows the playground, or text where scripts cannot run."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.data: dict[str, Any] = json.loads(job.check("--format=json"))
        """All of it, as `shardlens check --format json` prints it."""
        self.status: Literal["passed", "failed", "incomplete"] = self.data["status"]
        """`incomplete` when an input is needed, or something that bears on the verdict was not understood."""
        self.verdict: str = self.data["verdict"]
        self.findings = _records(Finding, self.data["findings"])
        self.variables = _records(Variable, self.data["variables"])

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def ok(self) -> bool:
        """Whether no error was found."""
        return not self.errors

    def raise_for_errors(self) -> None:
        """Raises `PlanError` if any finding is an error, so that a notebook stops before it queues."""
        if self.errors:
            raise PlanError(self)

    @cached_property
    def summary(self) -> str:
        """The findings, the verdict and what was not checked."""
        return self._job.check("--quiet")

    @cached_property
    def text(self) -> str:
        return self._job.check()

    @cached_property
    def markdown(self) -> str:
        return self._job.check("--format=markdown")

    @cached_property
    def html(self) -> str:
        """A static page."""
        return self._job.check("--format=html")

    def __bool__(self) -> bool:
        """Like `ok`, so that `assert shardlens.check(...)` can fail."""
        return self.ok

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return _display.inline(self._job, self.verdict, self.text)
