"""Meshes and specs, and the calls that put an array on them."""

from typing import Any

import jax

from . import host
from .arrays import Array, array
from .state import NOW, Setting, as_tuple, is_none, is_slice, same


class Mesh:
    """`made` is what JAX's own call gave, by which the reader knows the sizes."""

    def __init__(self, made: Any, types: Any = None, is_explicit: bool = False) -> None:
        self.made, self.is_explicit = made, is_explicit
        NOW.has_meshes = True
        if not is_none(types):
            kinds = set([host.name(kind).split(".")[-1] for kind in as_tuple(types)])
            self.is_explicit = list(kinds) == ["Explicit"]
            if list(kinds) not in (["Auto"], ["Explicit"]):
                host.gap("acceptance placement", "a mesh whose axes are not all `Auto` or all `Explicit`")

    def __getattr__(self, name: str) -> Any:
        return self if name == "abstract_mesh" else getattr(self.made, name)

    def __enter__(self) -> None:
        self.before, NOW.old_mesh = NOW.old_mesh, self

    def __exit__(self, *error: Any) -> None:
        NOW.old_mesh = self.before


def make_mesh(axis_shapes: Any, axis_names: Any, axis_types: Any = None, **options: Any) -> Mesh:
    made = jax.make_mesh(axis_shapes, axis_names, **options)
    return Mesh(made, axis_types, is_none(axis_types) and host.makes_explicit_meshes())


def mesh_of_devices(devices: Any, axis_names: Any, axis_types: Any = None) -> Mesh:
    return Mesh(jax.sharding.Mesh(devices, axis_names), axis_types)


def as_mesh(mesh: Any) -> Any:
    return mesh if isinstance(mesh, Mesh) or is_none(mesh) else Mesh(mesh)


def set_mesh(mesh: Any) -> Setting:
    return Setting("mesh", as_mesh(mesh))


def get_mesh() -> Any:
    return host.unknown("the mesh that is set") if NOW.mesh is None else NOW.mesh


class PartitionSpec:
    UNCONSTRAINED = None
    # Whether the text at `written` is this very spec.
    is_literal = True
    # The argument that names it, where that is another place.
    used: Any = None

    def __init__(self, *entries: Any, **hidden: Any) -> None:
        self.entries: Any = entries if host.known(len(hidden)) else host.unknown("a spec with `*`")
        self.written: Any = True

    def __iter__(self) -> Any:
        return self.entries

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, key: Any) -> Any:
        return self.entries[key.start : key.stop] if is_slice(key) else self.entries[key]

    def changed(self, entries: Any) -> Any:
        if same(tuple(entries), self.entries):
            return self
        spec = host.copy(self)
        spec.entries, spec.is_literal = tuple(entries), False
        return spec

    def with_axis(self, axis: int, name: Any) -> Any:
        if not host.known(self.entries):
            return self
        padded = self.entries + (None,) * (axis - len(self.entries))
        return self.changed((*padded[:axis], name, *padded[axis:]))

    def padded(self, rank: int) -> Any:
        return self.entries + (None,) * (rank - len(self.entries))


def as_spec(value: Any) -> Any:
    if isinstance(value, PartitionSpec):
        return value
    spec = PartitionSpec()
    spec.entries, spec.written = value if host.opaque(value) else tuple(value), value
    return spec


WHOLE = PartitionSpec()


class NamedSharding:
    def __init__(self, mesh: Any, spec: Any, **options: Any) -> None:
        self.mesh, self.spec = as_mesh(mesh), as_spec(spec)

    def __getattr__(self, name: str) -> Any:
        return host.unknown("a property of a sharding")


def named_sharding(mesh: Any, spec: Any, **options: Any) -> NamedSharding:
    """JAX judges the axes at once."""
    sharding = NamedSharding(mesh, spec)
    if host.known(sharding.spec.entries) and sharding.spec.entries and isinstance(mesh, Mesh):
        report("device_put", None, sharding.spec, mesh, None, False)
    return sharding


def report(way: str, sizes: Any, spec: Any, mesh: Any, origin: Any, is_strict: bool) -> Any:
    return host.place(
        way,
        sizes,
        spec.entries,
        None if mesh is None else mesh.made,
        origin=origin,
        is_strict=is_strict,
        is_explicit=mesh is not None and mesh.is_explicit,
        written=spec.written,
        used=spec.used,
        is_literal=spec.is_literal,
    )


WITHOUT_MESH = {
    "constraint": (
        "with_sharding_constraint",
        "RuntimeError: with_sharding_constraint requires a non-empty mesh in context",
    ),
    "jit": ("jit", "RuntimeError: jit requires a non-empty mesh in context"),
    "device_put": (
        "device_put",
        "ValueError: Please set a mesh via `jax.set_mesh` if a PartitionSpec is passed to device_put",
    ),
}


def put(value: Any, sharding: Any, way: str) -> Any:
    """The array once it has been asked to lie on a `NamedSharding` or a bare spec."""
    x = array(value)
    spec = sharding.spec if isinstance(sharding, NamedSharding) else sharding
    if not (isinstance(spec, PartitionSpec) and host.known(spec.entries)):
        cause = spec.entries if isinstance(spec, PartitionSpec) else spec
        if is_none(x.origin):
            host.gap("", "how an array is sharded", cause)
        else:
            host.gap("placement", "how the variables are sharded", cause)
            NOW.is_handed_on = True
        return value
    mesh = sharding.mesh if isinstance(sharding, NamedSharding) else NOW.mesh
    if way == "constraint" and x.is_meshless and x.placed is None and not NOW.is_traced:
        if NOW.mesh is not None and isinstance(sharding, PartitionSpec):
            host.gap("acceptance", "whether JAX takes a bare spec, outside `jit`, for an array made without a mesh")
    if mesh is None and way == "constraint":
        mesh = NOW.old_mesh
    if mesh is None and not NOW.may_have_mesh:
        if way in ("annotation", "optimizer"):
            what = "a variable" if way == "annotation" else "optimizer state"
            host.lapse("annotation-without-mesh", spec.entries, what)
        elif way in WITHOUT_MESH:
            host.lapse("spec-without-mesh", spec.entries, *WITHOUT_MESH[way])
    is_explicit = mesh is not None and mesh.is_explicit
    is_lazy = way in ("annotation", "optimizer", "constraint")
    if is_explicit and way in ("annotation", "optimizer", "reshard"):
        while x.is_ranked and len(spec.entries) > len(x.sizes) and spec.entries[-1] is None:
            spec = spec.changed(spec.entries[:-1])
    request = None
    if spec.entries:
        is_strict = not (is_lazy and NOW.is_traced) or (is_explicit and way != "constraint")
        request = report(way, x.sizes if x.is_ranked else None, spec, mesh, x.origin, is_strict)
        if not (x.is_ranked and host.known(x.sizes)) and is_strict and any(spec.entries):
            host.gap("", "whether the data can be split evenly as its spec asks")
    if is_explicit and way == "constraint":
        return asserted(x, spec, mesh)
    is_lost = x.is_abstract and way != "intention"
    if is_lost or way == "shard_map" or (way == "device_put" and NOW.is_traced and not is_explicit):
        return x
    if is_none(x.origin) and way == "device_put" and spec.entries and spec.entries[0] is not None:
        host.setting("batch_axes", as_tuple(spec.entries[0]))
    moved = host.copy(x)
    moved.put, moved.placed = request, NamedSharding(mesh, spec)
    return moved


def asserted(x: Array, spec: Any, mesh: Any) -> Array:
    """On `Explicit` axes a constraint only tests how its array is split."""
    axes = len(mesh.axis_names)
    if NOW.mesh is None and any(spec.entries):
        error = "ValueError: The spec of NamedSharding passed to with_sharding_constraint can only refer to Auto axes"
        host.lapse("explicit-constraint", spec.entries, axes, error)
    elif is_none(x.origin):
        host.gap(
            "acceptance", "whether arrays satisfy the sharding constraints, which act as assertions on `Explicit` axes"
        )
    elif len(spec.entries) <= len(x.sizes):
        present = (WHOLE if x.placed is None else x.placed.spec).padded(len(x.sizes))
        if [as_tuple(entry) for entry in present] != [as_tuple(entry) for entry in spec.padded(len(x.sizes))]:
            error = "AssertionError: `with_sharding_constraint` acts as an assert when all axes of mesh are of type "
            error += "`Explicit`."
            host.lapse("explicit-constraint", spec.entries, axes, error)
    return x


def stacked(x: Array, axis: int, size: Any) -> Any:
    """With one more dimension, which nothing splits."""
    if not x.is_ranked:
        return x
    at = axis if axis >= 0 else len(x.sizes) + 1 + axis
    made = host.copy(x)
    made.sizes = (*x.sizes[:at], size, *x.sizes[at:])
    if x.placed is not None:
        made.placed = host.copy(x.placed)
        made.placed.spec = x.placed.spec.with_axis(at, None)
    return made


def unstacked(x: Array, axis: int) -> Any:
    if not x.is_ranked or not x.sizes:
        return x
    at = axis % len(x.sizes)
    made = host.copy(x)
    made.sizes = x.sizes[:at] + x.sizes[at + 1 :]
    if x.placed is not None:
        made.placed = host.copy(x.placed)
        made.placed.spec = x.placed.spec.changed(x.placed.spec.entries[:at] + x.placed.spec.entries[at + 1 :])
    return made


def logical_axis_rules(rules: Any) -> Setting:
    NOW.last_rules = rules
    return Setting("rules", rules)


def by_aliases(spec: Any, own_rules: Any) -> Any:
    """NNX's reading of logical names: the last rule for a name holds, and a name without one is a mesh axis."""
    if not host.known((spec.entries, NOW.rules, own_rules)):
        return as_spec(host.unknown((spec.entries, NOW.rules, own_rules)))
    if not (NOW.rules or own_rules):
        return spec
    rules = dict([*NOW.rules, *(own_rules or ())])
    return spec.changed([rules.get(entry, entry) for entry in spec.entries])


def by_priority(spec: Any, given: Any = None) -> Any:
    """Linen's: the first rule whose mesh axes are free holds, and a name without one is not split."""
    rules = NOW.rules if is_none(given) else given
    if not host.known((spec.entries, rules)):
        return as_spec(host.unknown((spec.entries, rules)))
    names = [name for name in spec.entries if isinstance(name, str)]
    for name in names:
        if len([other for other in names if other == name]) > 1:
            host.lapse("repeated-logical-name", spec.entries, name, written=spec.written)
    chosen: dict[str, Any] = {}
    taken: list[Any] = []
    for name, axes in rules:
        wanted = [axis for axis in as_tuple(axes) if axis is not None]
        if name in names and name not in chosen and not any([axis in taken for axis in wanted]):
            chosen[name] = axes
            taken += wanted
    return spec.changed([chosen.get(entry) if isinstance(entry, str) else entry for entry in spec.entries])
