"""Qwix's LoRA. It runs the model, and adapts each weight that a product takes in a module whose path a rule matches."""

import math
from typing import Any

from . import host
from .arrays import Array, Box, array
from .sharding import NamedSharding, put
from .state import NOW, is_none, same, under
from .variables import Param, Partitioned, born, mapped


class LoraRule:
    module_path: Any = ".*"
    op_names: Any = ()
    rank: Any = None
    weight_qtype: Any = None
    act_qtype: Any = None
    tile_size: Any = None

    def __init__(self, **settings: Any) -> None:
        for name in ("module_path", "op_names", "rank", "weight_qtype", "act_qtype", "tile_size"):
            setattr(self, name, settings.get(name, getattr(self, name)))
        self.rank = host.lora_rank(self.rank)
        host.setting("lora_rank", self.rank)
        host.setting("lora_targets", self.module_path)
        if not is_none(self.weight_qtype):
            host.setting("quantization", host.name(self.weight_qtype).split(".")[-1] or self.weight_qtype)
        if "act_static_scale" in settings or "weight_calibration_method" in settings:
            host.gap("model", "the scales and zero points that this calibration adds")


class LoraProvider:
    def __init__(self, rules: Any = None, disable_jit: Any = False, **settings: Any) -> None:
        self.rules: Any = [LoraRule(**settings)] if is_none(rules) else rules

    def hear_matmul(self) -> None:
        """Qwix sees `x @ w` only if JAX has not compiled the same product before, and then it may fail."""
        for name in list(NOW.module._weights())[:1] if NOW.module is not None else ():
            path = NOW.module._qwix_path(name)
            if is_none(path) or any([host.fullmatch(rule.module_path, path) for rule in self.rules]):
                host.gap("model acceptance", "how Qwix treats `@` in a module that it adapts; it follows `jnp.dot`")

    def is_readable(self) -> bool:
        rules: Any = self.rules if host.known(self.rules) else [self.rules]
        for rule in rules:
            needed = (rule.module_path, rule.op_names, rule.rank) if isinstance(rule, LoraRule) else rule
            if not host.known(needed):
                host.gap("model training", "the LoRA rule", needed, is_needed=True)
                return False
            if host.fullmatch(rule.module_path, "") is None:
                host.lapse("bad-module-path", rule.module_path, written=rule.module_path)
                return False
        return True


def apply_lora_to_model(model: Any, provider: Any, *inputs: Any, methods: Any = ("__call__",), **named: Any) -> Any:
    if not isinstance(provider, LoraProvider):
        host.gap("model training", "which adapters are added", provider)
    if not (isinstance(provider, LoraProvider) and provider.is_readable()) or host.opaque(model):
        return model
    if host.get(model, "_tree_node", None) is None:
        adapted = host.copy(model)
        adapted._provider = provider
        return adapted
    start, adapted = host.now(), mapped(model, Box, host.copy)
    before = host.leaves(adapted, Param)
    for path, variable in before.items():
        variable.owner = path.rpartition("/")[0]
    if not named.pop("skip_nnx_init", False):
        named.pop("rngs", None)
        under("provider", provider, getattr(adapted, methods[0]), inputs, named)
        after = [path.rpartition("/")[0] for path in host.leaves(adapted, Param) if path.endswith("_lora_a")]
        note_misses(provider, after, [variable.owner for variable in before.values() if len(array(variable).sizes) > 1])
    host.model(adapted, None, start)
    return adapted


def note_misses(provider: Any, adapted: Any, weighted: Any) -> None:
    for rule in provider.rules:
        patterns = (
            [rule.module_path] if "(" in rule.module_path or "[" in rule.module_path else rule.module_path.split("|")
        )
        missed = [pattern for pattern in patterns if not matches_any(pattern, adapted)]
        if missed:
            names = list(set([path.rpartition("/")[2] for path in weighted if path]))[:12]
            host.lapse("no-lora-target", "|".join(missed), "`" + "`, `".join(names) + "`", written=rule.module_path)


def matches_any(pattern: str, paths: Any) -> bool:
    for path in paths:
        if host.fullmatch(pattern, path):
            return True
    return False


def promoted(x: Array, kernel: Array, dtype: Any) -> Any:
    """The dtype to which a dense layer casts its kernel before the product, given the layer's own `dtype`."""
    if not is_none(dtype):
        return dtype
    return x.dtype if same(host.name(x.dtype).split(".")[-1] or x.dtype, "float32") else kernel.dtype


def take(weight: Any, contracted: Any, operation: str, shared: Any = None, dtype: Any = None) -> None:
    """Hears that the present module multiplies by `weight`, which it casts to `dtype`.

    `shared` are the axes that the input has too.
    """
    module, x = NOW.module, array(weight)
    if NOW.provider is None or module is None:
        return
    own = module._weights()
    names = [name for name, held in own.items() if same(str(array(held).sizes), str(x.sizes))]
    exact = [name for name in names if array(own[name]) is x]
    if len(exact or names) != 1 or (exact or names)[0] + "_lora_a" in own:
        return
    name = (exact or names)[0]
    path = module._qwix_path(name)
    if is_none(path):
        return host.gap("model", "which adapters Qwix adds inside a transform, or outside the model")
    for rule in NOW.provider.rules:
        if host.fullmatch(rule.module_path, path) and (not rule.op_names or operation in rule.op_names):
            shared = contracted if shared is None else shared
            return adapt(module, name, own[name], rule, contracted, operation, shared, dtype)


def adapt(
    module: Any, name: str, held: Any, rule: Any, contracted: Any, operation: str, shared: Any, cast: Any
) -> None:
    x, note = array(held), host.get(held, "note", None)
    # Qwix quantizes the kernel as the product gets it, and the factors then take the dtype of the scales.
    dtype = x.dtype if is_none(cast) or is_none(rule.weight_qtype) else cast
    rank = len(x.sizes)
    if note is not None and host.known(note.spec.entries) and len(note.spec.entries) < rank:
        is_quantized = not is_none(rule.weight_qtype)
        needs = max([axis for side in sides(rank, contracted, operation, shared) for axis in side if axis is not None])
        if is_quantized or len(note.spec.entries) <= needs:
            error = "AssertionError" if is_quantized else "IndexError: tuple index out of range"
            written = note.spec.written if note.spec.is_literal else None
            host.lapse("short-annotation", note.spec.entries, rank, note.spec.padded(rank), error, written=written)
        note = note.changed(note.spec.changed(note.spec.padded(rank)))
    if not is_none(rule.weight_qtype):
        if operation == "conv_general_dilated" and is_none(rule.act_qtype):
            error = "ValueError: conv_general_dilated requires same act_qtype and weight_qtype."
            host.lapse("quantized-convolution", module._qwix_path(name), error, written=rule.module_path)
        quantize(module, name, held, note, rule, contracted, dtype)
    for suffix, axes in zip(("_lora_a", "_lora_b"), sides(rank, contracted, operation, shared)):
        sizes = [rule.rank if axis is None else x.sizes[axis] for axis in axes]
        if operation == "dot_general":
            is_input = suffix == "_lora_a"
            merged = [x.sizes[axis] for axis in range(rank) if (axis in contracted) == is_input]
            sizes[0 if is_input else 1] = math.prod(merged)
        factor = born(Array(sizes, dtype))
        if isinstance(held, Partitioned) and NOW.is_initialising:
            # Qwix unboxes the factor while it still has the kernel's annotation, which under a mesh applies that.
            Partitioned(factor, held.note).unbox()
        if x.placed is not None and not NOW.is_traced:
            entries = x.placed.spec.padded(rank)
            spec = x.placed.spec.changed([None if axis is None else entries[axis] for axis in axes])
            factor = put(factor, NamedSharding(x.placed.mesh, spec), "device_put" if x.placed.mesh else "intention")
        module._adopt(name + suffix, factor, follow(note, axes, sizes))


def sides(rank: int, contracted: Any, operation: str, shared: Any) -> Any:
    """For each factor, the weight's axis that each of its own takes its spec from."""
    free = [axis for axis in range(rank) if axis not in shared]
    if operation == "dot_general":
        return [contracted[0], None], [None, free[0] if free else None]
    return [*shared, None], [None, *free]


def follow(note: Any, axes: Any, sizes: Any) -> Any:
    if note is None or not host.known(note.spec.entries):
        return note
    entries = [None if axis is None or same(size, 1) else note.spec.entries[axis] for axis, size in zip(axes, sizes)]
    return note.changed(note.spec.changed(entries))


def quantize(module: Any, name: str, held: Any, note: Any, rule: Any, contracted: Any, dtype: Any) -> None:
    x, tile = array(held), rule.tile_size
    if not (isinstance(held, Param) and (is_none(tile) or isinstance(tile, int)) and host.known(x.sizes)):
        return host.gap("model precision", "how Qwix quantizes these weights")
    sizes = [1 if axis in contracted else size for axis, size in enumerate(x.sizes)]
    if tile:
        rows = x.sizes[contracted[-1]]
        sizes[contracted[-1]] = max(rows // tile, 1)
        if rows % tile:
            host.lapse("uneven-tiles", tile, rows, f"{held.owner}/{name}", x.sizes, written=tile)
    kind = host.name(rule.weight_qtype).split(".")[-1] or rule.weight_qtype
    values, scale = (
        held.replace(x.astype("4bit" if same(kind, "int4") else kind)),
        held.replace(born(Array(sizes, dtype))),
    )
    scale.initial = scale.value
    for part in (values, scale):
        part.note = follow(note, range(len(sizes)), part.value.sizes)
    # The scales come out of a computation, and so lie as XLA sees fit until they are put somewhere.
    scale.is_derived = x.placed is not None
    setattr(module, name, {"array": {"qvalue": values, "scale": scale}})
