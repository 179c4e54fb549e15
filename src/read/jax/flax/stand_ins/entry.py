"""What the evaluator calls: about a name, about a call that nothing follows, and at the end."""

import math
from typing import Any

from . import host, linen, names, nnx, sharding, variables
from .arrays import Array, Box, array
from .state import NOW, is_none
from .variables import LoRAParam, Param, Variable

resolve = names.resolve


def unfollowed(name: str, arguments: Any, result: Any) -> Any:
    """Says what a call that nothing follows may have changed."""
    classes = (nnx.Module, nnx.Rngs, linen.Module, Box, Array, sharding.Mesh)
    given = [leaf for leaf in host.leaves(arguments, classes).values() if not host.opaque(leaf)][:8]
    is_jax = name.startswith(("jax.", "jnp.", "numpy.", "np.", "einops.", "optax.", "math."))
    has_variables = any(
        [
            isinstance(leaf, (nnx.Module, linen.Module, Box)) or not is_none(host.get(leaf, "origin", None))
            for leaf in given
        ]
    )
    if is_jax:
        return result
    if (
        NOW.is_initialising
        and given
        and (isinstance(NOW.module, linen.Module) or not isinstance(given[0], Array) or has_variables)
    ):
        host.unfollowed(result, "part")
    elif has_variables and NOW.provider is not None:
        host.unfollowed(result, "part")
    elif has_variables and NOW.module is None and not NOW.is_traced and host.unfollowed(result, "model"):
        NOW.is_handed_on = True
    elif any([isinstance(leaf, sharding.Mesh) for leaf in given]) and not name.startswith("tunix."):
        NOW.may_have_mesh = True
    return result


def held_in(tree: Any) -> Any:
    """A tree's variables by path. A variable that stands in it twice counts once."""
    if isinstance(tree, nnx.Module):
        return host.leaves(tree, Variable)
    found = {path: leaf for path, leaf in host.leaves(tree, (Box, Array)).items() if not is_none(array(leaf).origin)}
    first_paths = {array(leaf).origin: path for path, leaf in list(found.items())[::-1]}
    return {path: leaf for path, leaf in found.items() if first_paths[array(leaf).origin] == path}


def merit(found: Any, wrt: Any) -> Any:
    """Sharded variables come first, then those that are trained, then the most."""
    arrays = [array(leaf) for leaf in found.values()]
    is_placed = any([not is_none(x.put) for x in arrays])
    is_noted = any([host.get(leaf, "note", None) is not None for leaf in found.values()])
    size = sum([math.prod(x.sizes) if host.known(x.sizes) else 2**40 for x in arrays])
    return (int(is_placed), int(is_placed or is_noted), int(not is_none(wrt)), size)


def finish(top_level: Any) -> None:
    best: Any = None
    seen: list[Any] = []
    for time, tree, wrt, _ in sorted(host.models(), key=lambda model: int(is_none(model[2]))):
        if not host.opaque(tree) and not any([tree is other for other in seen]):
            seen.append(tree)
            found = held_in(tree)
            score = (int(not isinstance(tree, nnx.Pytree)), *merit(found, wrt))
            if found and (best is None or score > best[0]):
                best = score, time, tree, wrt, found
    if best is None:
        return list_arrays(top_level)
    _, time, tree, wrt, found = best
    host.choose(
        time,
        host.get(tree, "_name", host.name(tree) if isinstance(tree, nnx.Module) else NOW.name),
        host.get(tree, "_sizes", None),
    )
    if is_none(wrt):
        wrt = LoRAParam if any([isinstance(leaf, LoRAParam) for leaf in found.values()]) else Param
    for path, leaf in found.items():
        is_state = path.startswith(("batch_stats/", "cache/")) or "/array/" in path
        is_state = is_state or array(leaf).serial in NOW.frozen
        list_variable(path, leaf, not is_state and (not isinstance(leaf, Variable) or nnx.selects(wrt, path, leaf)))


def list_arrays(top_level: Any) -> None:
    """Without modules, the model is the largest tree of sharded arrays that has a name."""
    best: Any = None
    for name, tree in top_level.items():
        found = {path or name: x for path, x in host.leaves(tree, Array).items() if isinstance(x, Array)}
        score = (int(not isinstance(tree, Array)), *merit(found, None))
        if (
            score[1]
            and all([x.is_ranked and host.known(x.sizes) for x in found.values()])
            and (best is None or score >= best[0])
        ):
            best = score, name, found
    if best is not None:
        host.choose(None, best[1], None)
        host.setting("batch_axes", None)
        for path, x in best[2].items():
            list_variable(path, x, True)


def settled(path: str, leaf: Any) -> Any:
    """A variable's array, where its annotation puts it if the script leaves that to code that is out of sight."""
    x, note, initial = array(leaf), host.get(leaf, "note", None), host.get(leaf, "initial", None)
    if initial is not None and not x.is_ranked and initial.is_ranked:
        if note is not None:
            host.gap("placement", "where the variables' new values are placed", x.cause)
        x = initial
    elif initial is not None and is_none(x.origin):
        x = host.copy(x)
        x.origin = initial.origin
    if note is None or x.placed is not None or (host.known(note.spec.entries) and not any(note.spec.entries)):
        return x
    if NOW.has_meshes and not (x.is_abstract or NOW.is_handed_on or host.get(leaf, "is_derived", False)):
        how = "give `jax.jit` the `out_shardings` that `nn.get_sharding` works out, and make the variables with that"
        if isinstance(leaf, Variable):
            how = "put the state on `nnx.get_named_sharding(state, mesh)` with `jax.device_put`, and update the model"
        host.lapse("unused-annotation", note.spec.entries, path, how, written=note.spec.written)
        return x
    NOW.rules = NOW.rules or NOW.last_rules
    if note.is_logical and not (note.rules or NOW.rules):
        host.gap(
            "placement", "which mesh axes the logical names stand for, since shardlens found no logical axis rules"
        )
        return x
    spec = sharding.by_priority(note.spec, note.rules) if note.is_logical else variables.spec_of(leaf)
    return sharding.put(x, sharding.NamedSharding(note.mesh or NOW.mesh, spec), "intention")


def list_variable(path: str, leaf: Any, trains: Any) -> None:
    x, note = settled(path, leaf), host.get(leaf, "note", None)
    layer, _, name = path.replace("/array/qvalue", "").replace("/array/scale", "_scale").rpartition("/")
    usual = (
        "lora_" + name[-1] if name.endswith(("_lora_a", "_lora_b")) else "kernel_scale" if "/array/s" in path else name
    )
    host.variable(
        path,
        x.sizes if x.is_ranked else x.cause,
        x.dtype,
        known_as=f"{layer}/{usual}" if layer else usual,
        trains=trains,
        origin=x.origin,
        put=x.put,
        spec=None if x.placed is None else x.placed.spec.entries,
        slots=None if note is None or note.slots is None else note.slots.entries,
    )
