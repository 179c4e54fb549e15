"""The inputs and options that `check`, `suggest` and `explore` share."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypedDict

from . import _models, _plans
from ._program import InputError, Job

MODEL_NAME = re.compile(r"[\w./-]+")
LIBRARIES = ("keras", "keras_hub", "jax", "torch", "transformers", "peft", "accelerate", "deepspeed")


class DeviceMesh(Protocol):
    """The `DeviceMesh` of Keras or torch, or JAX's `Mesh`."""

    @property
    def shape(self) -> object: ...


class Options(TypedDict, total=False):
    """Each overrides what the plan and the model say, like the command line's flag of the same name."""

    devices: int
    mesh: str | Mapping[str, int] | DeviceMesh
    accelerator: str
    lora_rank: int
    lora_targets: str | Sequence[str]
    dtype: str
    quantization: str
    batch_size: int
    sequence_length: int
    accumulation: int
    checkpointing: bool
    optimizer: str
    pins: Mapping[str, str]
    """Library versions, as in `{"keras": "3.13.2"}`."""
    values: Mapping[str, str]
    """Environment variables and arguments that the plan's text reads."""
    ignore: str | Sequence[str]
    """The codes of findings to silence. They move from a report's `findings` to its `ignored`."""
    fetch: bool
    """Whether the Hugging Face Hub may be asked for the config of a model that is in no folder or cache here."""
    isolated: bool
    """Whether to leave out the defaults of the nearest `shardlens.toml` or `pyproject.toml`."""


def job_of(function: str, layout_map: object, model: object, more: Sequence[object], options: Options) -> Job:
    """What the program is given for the arguments of the function of that name."""
    unknown = options.keys() - Options.__annotations__.keys()
    if unknown:
        raise TypeError(f"{function}() has no option {min(unknown)!r}; it has {', '.join(Options.__annotations__)}")
    if _models.is_live(layout_map) or (model is None and _is_model_name(layout_map)):
        layout_map, model = model, layout_map
    is_live = _models.is_live(model) or _plans.is_live(layout_map) or _is_live_mesh(options.get("mesh"))
    job = Job(pins=imported_versions() if is_live else {})
    job |= _models.describe(model, job)
    for index, plan in enumerate([layout_map, *more], start=1):
        job |= _plans.describe(plan, "plan" if index == 1 else f"input{index}")
    if options.get("optimizer") is None:
        job |= _models.optimizer(model)
    return job | _overrides(options)


def _is_model_name(given: object) -> bool:
    return isinstance(given, str) and bool(MODEL_NAME.fullmatch(given)) and not _plans.names_file(given)


def imported_versions() -> dict[str, str]:
    versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES}
    return {name.replace("_", "-"): str(version) for name, version in versions.items() if version}


def _overrides(options: Options) -> Job:
    apart = ("pins", "values", "fetch", "isolated")
    given = {name: value for name, value in options.items() if value is not None and name not in apart}
    if not given.get("ignore"):
        given.pop("ignore", None)
    if _is_live_mesh(given.get("mesh")):
        given |= _mesh_options(given.pop("mesh"))
    pins = {library.replace("_", "-"): version for library, version in options.get("pins", {}).items()}
    spelt = {name: _spell(value) for name, value in given.items()}
    fetch, isolated = bool(options.get("fetch")), bool(options.get("isolated"))
    return Job(options=spelt, pins=pins, values=options.get("values", {}), fetch=fetch, isolated=isolated)


def _is_live_mesh(mesh: object) -> bool:
    return hasattr(mesh, "axis_names") or hasattr(mesh, "mesh_dim_names")


def _mesh_options(mesh: Any) -> dict[str, object]:
    if isinstance(mesh.shape, Mapping):
        return {"mesh": mesh.shape}
    names = mesh.axis_names if hasattr(mesh, "axis_names") else mesh.mesh_dim_names
    if names:
        return {"mesh": dict(zip(names, mesh.shape))}
    if len(mesh.shape) == 1:
        return {"devices": mesh.shape[0]}
    raise InputError('the axes of the mesh have no names: make it with mesh_dim_names, such as ("dp", "tp")')


def _spell(value: object) -> str:
    """A value as the command line takes it."""
    if isinstance(value, Mapping):
        return ",".join(f"{axis}={size}" for axis, size in value.items())
    if isinstance(value, list | tuple | set):
        return ",".join(map(str, value))
    return str(value)
