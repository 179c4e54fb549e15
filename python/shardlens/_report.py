"""The result of a check."""

from __future__ import annotations

import json
from typing import Any, Literal

from ._playground import Playground
from ._program import Job
from ._records import Finding, Memory, Variable, finding_of, memory_of, record


class PlanError(Exception):
    """The plan has errors. `report` holds them."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n" + self.report.summary


class Report:
    """What `check` found at the time, whatever becomes of the files.

    As a cell's result it shows a small static report. `playground()` shows the live one.
    """

    _way_to_playground = "call <code>.playground()</code> on this report"

    def __init__(self, job: Job) -> None:
        self._job = job
        data, summary, text, markdown, html, self._static = job.views(
            "check", "--quiet", "--verbose", "--format=markdown", "--format=html", "--format=notebook"
        )
        self.data: dict[str, Any] = json.loads(data)
        """All of it, as `shardlens check --format json` prints it."""
        self.status: Literal["passed", "failed", "incomplete"] = self.data["status"]
        """`incomplete` when an input is needed, or something that bears on the verdict was not understood."""
        self.verdict: str = self.data["verdict"]
        self.findings: list[Finding] = [finding_of(row) for row in self.data["findings"]]
        self.ignored: list[Finding] = [finding_of(row) for row in self.data["ignored"]]
        """The findings that `ignore` or a comment silenced."""
        self.variables: list[Variable] = [record(Variable, row) for row in self.data["variables"]]
        self.memory: Memory | None = memory_of(self.data["memory"])
        """On the fullest device. None without a model."""
        self.summary = summary
        """The findings, the verdict and what was not checked."""
        self.text = text
        """The whole report, with its tables."""
        self.markdown = markdown
        self.html = html
        """A static page."""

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

    def playground(self) -> Playground:
        """The live playground, open on what was checked. Showing it adds a few megabytes to the notebook."""
        return Playground(self._job, self.data, self.summary, self._static)

    def __bool__(self) -> bool:
        """Like `ok`, so that `assert shardlens.check(...)` can fail."""
        return self.ok

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f"{self._static}<p><small>To try changes in the live playground, {self._way_to_playground}.</small></p>"
