"""`suggest`, and the plan that it gives."""

from __future__ import annotations

import ast
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._inputs import Options, job_of
from ._program import InputError, Job
from ._records import Verdict

if TYPE_CHECKING:
    from typing import Unpack

KERAS_FILE = "layout.py"
ANY_MODEL = "dense/kernel (1, 1)\ndense/bias (1,)\n"
"""The program reports a plan's mesh and rules only beside a model, and they do not depend on it."""


class Suggestion:
    """What `suggest` found. It prints as the plan and its reasons."""

    def __init__(self, data: dict[str, Any], changes: list[Path], pool: Sequence[object]) -> None:
        self._pool = pool
        self.data = data
        """All of it, as `shardlens suggest --format json` prints it."""
        self.plan: str = data["plan"]
        """Its name, as in `tp` or `batch=2,model=4`."""
        self.devices: int = data["devices"]
        self.source: str = data["source"]
        """The plan as a file of its own."""
        self.file: str = data["file"]
        """A name for that file."""
        self.reasons: list[str] = data["reasons"]
        self.fits: bool = data["fits"]
        """False if the estimated peak is more than the accelerator has."""
        self.fit: Verdict | None = data["fit"]
        """What `check` says of the fit. None without an accelerator."""
        self.changes = changes
        """The files that `write=True` changes or makes."""
        self.diff: str = data.get("diff", "")
        """How it changes them."""

    def distribution(self, devices: Sequence[object] | None = None) -> Any:
        """A plan for Keras as a live `ModelParallel`, or as a `DataParallel` if it splits no weight.

        Pass it to `keras.distribution.set_distribution` before you make the model.

        Args:
            devices: The plan takes the first of these. By default they are those of the mesh that `suggest` was
                given, or else all that Keras lists.

        Raises:
            InputError: If the plan is for another framework, or there are too few devices.
        """
        if self.file != KERAS_FILE:
            raise InputError(f"the plan `{self.plan}` is not for Keras: use its `source`, or a Keras model")
        from keras import distribution

        if devices is None:
            devices = self._pool if len(self._pool) >= self.devices else distribution.list_devices()
        if len(devices) < self.devices:
            raise InputError(
                f"the plan is for {self.devices} devices, and there are only {len(devices)}: "
                f"ask for one with devices={len(devices)}"
            )
        texts = {self.file: self.source, "model.txt": ANY_MODEL}
        job = Job(texts, options={"model": "model.txt", "devices": str(self.devices)}, isolated=True)
        return _distribution(distribution, json.loads(job.run("check", "--format=json")), devices)

    def __bool__(self) -> bool:
        """Like `fits`, so that `assert shardlens.suggest(...)` can fail."""
        return self.fits

    def __repr__(self) -> str:
        return "\n".join([self.diff or self.source, *self.reasons])


def _distribution(keras: Any, report: Mapping[str, Any], devices: Sequence[object]) -> Any:
    """Makes, with the module `keras.distribution`, the plan that a report describes."""
    axes = {axis["name"]: axis["size"] for axis in report["mesh"]}
    mesh = keras.DeviceMesh(tuple(axes.values()), list(axes), list(devices)[: math.prod(axes.values())])
    if report["plan"]["dialect"] == "replicated":
        return keras.DataParallel(device_mesh=mesh)
    layout_map = keras.LayoutMap(mesh)
    for rule in report["rules"]:
        layout_map[rule["key"]] = ast.literal_eval(rule["value"])
    return keras.ModelParallel(layout_map=layout_map, batch_dim_name=report["plan"]["batch_axes"][0])


def suggest(
    layout_map: object = None,
    model: object = None,
    *more: object,
    target: Literal["keras", "jax", "tp-plan", "deepspeed", "fsdp"] | None = None,
    plan: str | None = None,
    write: bool = False,
    **options: Unpack[Options],
) -> Suggestion:
    """Finds the plan that fits with the least communication. It takes what `check` takes, and:

    Args:
        target: The language to write the plan in.
        plan: One kind of plan, by the name that `explore` gives it.
        write: Whether to put the plan into the script, notebook or recipe that is given as a `Path`.

    Raises:
        InputError: If an input cannot be read, or no plan passes. With `write`, also if the plan does not fit or has
            no place in the files, which then stay as they are.
    """
    job = job_of("suggest", layout_map, model, more, options)
    job |= Job(options={name: value for name, value in [("target", target), ("plan", plan)] if value is not None})
    data = json.loads(job.run("suggest", "--format=json"))
    obstacle = _obstacle(data)
    if obstacle is None:
        data = json.loads(job.run("suggest", "--format=json", "--diff"))
    if write and obstacle is not None:
        raise InputError(f"the plan cannot be written: {obstacle}")
    if write:
        data = {**data, **json.loads(job.run("suggest", "--format=json", "--write"))}
        if not data["fits"]:
            raise InputError("\n".join(["nothing was written, since the plan does not fit", *data["reasons"]]))
    changes = [Path(name) for name in data["changes"] if obstacle is None]
    return Suggestion(data, changes, _devices_of(options.get("mesh"), getattr(layout_map, "device_mesh", None)))


def _obstacle(data: Mapping[str, Any]) -> str | None:
    """Why the plan cannot go into files of the user's, as a clause. Texts have a file only while the program runs."""
    if any(not Path(name).is_absolute() for name in data["changes"]):
        return "there is no file to write it into; pass your script, notebook or recipe as a Path"
    reason: str | None = data["unwritable"]
    return reason


def _devices_of(*meshes: Any) -> list[object]:
    """Those of the first that is a mesh of Keras or JAX."""
    return next((list(mesh.devices.flat) for mesh in meshes if hasattr(mesh, "devices")), [])
