"""Finds the `shardlens` program and runs it."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

OPTIMIZER = "compiled_optimizer.py"
"""The text that stands for a compiled model's optimizer."""
READINGS = 3
"""How often inputs that change under our hands are read before we give up."""


class InputError(ValueError):
    """An input could not be read, or an option makes no sense."""


def program() -> str:
    """The one that $SHARDLENS names, else the one installed with this package, else the one on PATH."""
    found = os.environ.get("SHARDLENS") or _installed() or shutil.which("shardlens")
    if not found:
        raise FileNotFoundError("cannot find the shardlens program: reinstall this package, or set $SHARDLENS to it")
    return os.path.abspath(shutil.which(found) or found)


def _installed() -> str | None:
    try:
        files = metadata.files("shardlens") or []
    except metadata.PackageNotFoundError:
        return None
    candidates = (Path(file.locate()) for file in files if file.name in ("shardlens", "shardlens.exe"))
    return next((str(path) for path in candidates if path.is_file()), None)


def run(arguments: Sequence[str], folder: str | None = None, given: str = "") -> str:
    """What the program prints, with `given` as its input. Findings are no failure; a refusal raises `InputError`."""
    environment = {**os.environ, "NO_COLOR": "1"}
    done = subprocess.run(
        [program(), *arguments], cwd=folder, env=environment, input=given.encode(errors="replace"), capture_output=True
    )
    complaint = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
    if done.returncode == 2:
        raise InputError(complaint)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"shardlens ended with status {done.returncode}: {complaint}")
    return done.stdout.decode()


@dataclass(frozen=True)
class Job:
    """Everything that one run of `check`, `suggest` or `explore` is given."""

    texts: Mapping[str, str] = field(default_factory=dict)
    """File names with their content."""
    paths: Sequence[Path] = ()
    """Absolute paths of files that are on disk already."""
    options: Mapping[str, str] = field(default_factory=dict)
    """By name, as in `lora_rank`. The `model` may be the name of a text or a path."""
    pins: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    fetch: bool = False
    isolated: bool = False
    folder: str = field(default_factory=os.getcwd)
    """Where relative paths in the texts start."""

    def __or__(self, other: Job) -> Job:
        """Both together; where they differ, `other` wins."""
        return Job(
            {**self.texts, **other.texts},
            [*self.paths, *other.paths],
            {**self.options, **other.options},
            {**self.pins, **other.pins},
            {**self.values, **other.values},
            self.fetch or other.fetch,
            self.isolated or other.isolated,
            self.folder,
        )

    @property
    def files(self) -> list[str]:
        """The texts' names and the paths. The optimizer is last, since one made before the plan misses the plan."""
        return sorted([*self.texts, *map(str, self.paths)], key=lambda name: name == OPTIMIZER)

    def run(self, command: str, *flags: str) -> str:
        files = [name for name in self.files if name != self.options.get("model")]
        arguments = [
            *(f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()),
            *(f"--pin={library}=={version}" for library, version in self.pins.items()),
            *(f"--value={name}={text}" for name, text in self.values.items()),
            *(["--fetch"] if self.fetch else []),
            # Given nothing to read, the program would turn to the runs of the project.
            *(["--isolated"] if self.isolated or not (files or "model" in self.options) else []),
            f"--working-directory={self.folder}",
        ]
        with tempfile.TemporaryDirectory(prefix="shardlens-") as folder:
            for name, text in self.texts.items():
                Path(folder, name).write_bytes(text.encode(errors="replace"))
            return run([command, *flags, *arguments, "--", *files], folder)

    def views(self, command: str, *formats: str) -> list[str]:
        """The command's JSON, and then what it prints with each flag of `formats`, all for one state of the files.

        The program also reads files that the inputs only name, so no copy of the inputs could be checked later.
        """
        data = self.run(command, "--format=json")
        for _ in range(READINGS):
            with ThreadPoolExecutor() as pool:
                views = list(pool.map(lambda flag: self.run(command, flag), formats))
            before, data = data, self.run(command, "--format=json")
            if data == before:
                return [data, *views]
        raise InputError("the files kept changing while they were being read: save them, and try again")
