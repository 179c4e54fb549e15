"""The functions of `jax.numpy`, `jax.lax`, `jax.nn` and `jax.random` that bear on shapes, and initializers."""

from typing import Any

from . import host
from .arrays import Array, array, broadcast, einsum_result, heed_explicit, product, terms, windows
from .qwix import take
from .sharding import put
from .state import NOW, as_tuple, is_none, same


class Pointwise:
    """An object and no function, so that a class can have it as a field's default."""

    def __call__(self, x: Any = None, *rest: Any, **options: Any) -> Any:
        return array(x)


class Initializer:
    """It serves as what makes an initializer too, as in `normal(0.02)`."""

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype

    def __call__(self, key: Any = None, shape: Any = None, dtype: Any = None, *rest: Any, **options: Any) -> Any:
        dtype = self.dtype if is_none(dtype) else dtype
        return zeros(shape, dtype, **options)


def initializer(*settings: Any, dtype: Any = None, **options: Any) -> Initializer:
    return Initializer(dtype)


POINTWISE, INITIALIZER = Pointwise(), Initializer()


def zeros(
    shape: Any = (), dtype: Any = None, *rest: Any, out_sharding: Any = None, device: Any = None, **more: Any
) -> Any:
    if host.known(dtype) and isinstance(dtype, int):
        return Array(host.unknown("an array whose dtype is given as a number, which JAX refuses"))
    made = Array(shape, dtype)
    made.is_meshless = NOW.mesh is None and not NOW.is_traced
    if not is_none(out_sharding):
        return put(made, out_sharding, "reshard")
    return made if is_none(device) or isinstance(device, int) else put(made, device, "device_put")


ones = empty = zeros


def full(shape: Any, fill_value: Any = 0, dtype: Any = None, **options: Any) -> Any:
    return zeros(shape, dtype, **options)


def zeros_like(x: Any, dtype: Any = None, **options: Any) -> Any:
    return array(x) if is_none(dtype) else array(x).astype(dtype)


ones_like = astype = zeros_like


def asarray(x: Any, dtype: Any = None, device: Any = None, **options: Any) -> Any:
    made = zeros_like(x, dtype)
    return made if is_none(device) or isinstance(device, int) else put(made, device, "device_put")


def arange(*bounds: Any, dtype: Any = "int32", **options: Any) -> Array:
    return Array((len(range(*bounds)),), dtype)


def eye(size: Any, *rest: Any, dtype: Any = None, **options: Any) -> Array:
    return Array((size, rest[0] if rest else size), dtype)


def draw(key: Any = None, shape: Any = (), dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return zeros(shape, dtype, **options)


def draw_integers(key: Any = None, shape: Any = (), *rest: Any, **options: Any) -> Array:
    return Array(shape, "int32")


def key(*seed: Any, **options: Any) -> Array:
    return Array((), "uint32")


def split_key(key: Any, num: Any = 2) -> Array:
    return Array(as_tuple(num), "uint32")


def reshape(x: Any, shape: Any = None, newshape: Any = None, **options: Any) -> Array:
    return array(x).reshape(newshape if is_none(shape) else shape)


def transpose(x: Any, axes: Any = ()) -> Array:
    return array(x).transpose(() if is_none(axes) else axes)


def swapaxes(x: Any, axis1: Any, axis2: Any) -> Array:
    return array(x).swapaxes(axis1, axis2)


def squeeze(x: Any, axis: Any = None) -> Any:
    return array(x).squeeze(axis)


def broadcast_to(x: Any, shape: Any, **options: Any) -> Array:
    return Array(shape, array(x).dtype)


def along(value: Any, axis: Any, sizes: Any, dropped: int = 1) -> Array:
    """With `sizes` in the place of `dropped` dimensions at `axis`."""
    x = array(value)
    if not isinstance(axis, int) or not (x.is_ranked or -len(x.sizes) - 1 + dropped <= axis < 0):
        return Array(host.unknown(x.cause))
    at = axis if axis >= 0 else len(x.sizes) + 1 - dropped + axis
    return x.ending(len(x.sizes) - at, (*sizes, *x.sizes[at + dropped :]))


def expand_dims(x: Any, axis: Any) -> Array:
    return along(x, axis, (1,), 0)


def concatenate(arrays: Any, axis: Any = 0, **options: Any) -> Array:
    if not isinstance(arrays, (list, tuple)):
        return Array(host.unknown(arrays))
    return along(arrays[0], axis, (sum([array(x).size_at(axis) for x in arrays]),))


def stack(arrays: Any, axis: Any = 0, **options: Any) -> Array:
    return along(arrays[0], axis, (len(arrays),), 0)


def split(x: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    size, cuts = array(x).size_at(axis), indices_or_sections
    if isinstance(cuts, int):
        return [along(x, axis, (size // cuts,))] * cuts
    return [along(x, axis, (end - start,)) for start, end in zip([0, *cuts], [*cuts, size])]


def repeat(x: Any, repeats: Any, axis: Any = None, **options: Any) -> Array:
    return along(x, axis, (array(x).size_at(axis) * repeats,) if isinstance(axis, int) else ())


def tile(value: Any, reps: Any) -> Array:
    x, times = array(value), as_tuple(reps)
    sizes = (1,) * (len(times) - len(x.sizes)) + x.sizes
    return x.resized([size * factor for size, factor in zip(sizes, (1,) * (len(sizes) - len(times)) + times)])


def gather(x: Any, indices: Any, axis: Any = None, **options: Any) -> Any:
    return array(x)[array(indices)] if same(axis, 0) else Array(host.unknown("the result of `take()`"))


def pad(value: Any, pad_width: Any, *rest: Any, **options: Any) -> Array:
    x, widths = array(value), as_tuple(pad_width)
    if rest and isinstance(rest[0], (tuple, list)) or not (x.is_ranked and host.known(pad_width)):
        return Array(host.unknown("the result of `pad()`"))
    pairs = widths if isinstance(widths[0], (tuple, list)) else (widths,)
    return x.resized([size + sum((as_tuple(pair) * 2)[:2]) for size, pair in zip(x.sizes, pairs * len(x.sizes))])


def resize(image: Any, shape: Any, *rest: Any, **options: Any) -> Array:
    return Array(shape, array(image).dtype)


def outer(a: Any, b: Any, **options: Any) -> Array:
    return Array((array(a).size, array(b).size))


class Encoding:
    """One of tiktoken's, which gives a model the size of its vocabulary."""

    def __init__(self, encoding_name: Any) -> None:
        sizes = {"gpt2": 50257, "r50k_base": 50257, "p50k_base": 50281, "cl100k_base": 100277, "o200k_base": 200019}
        self.n_vocab = sizes.get(encoding_name, host.unknown("the size of this vocabulary"))

    def __getattr__(self, name: str) -> Any:
        return host.unknown("what the tokenizer gives")


def one_hot(x: Any, num_classes: Any, **options: Any) -> Array:
    return array(x).ending(0, (num_classes,))


def pairwise(a: Any, b: Any, **options: Any) -> Array:
    return broadcast(a, b)


def where(condition: Any, x: Any = 0, y: Any = 0, **options: Any) -> Array:
    return broadcast(broadcast(x, y), condition)


def pool(x: Any, window_shape: Any, strides: Any = None, padding: Any = "VALID", **options: Any) -> Array:
    return windows(array(x), window_shape, strides, padding, array(x).size_at(-1))


def dot(a: Any, b: Any, **options: Any) -> Array:
    rank = len(array(b).sizes)
    if NOW.provider is not None and rank:
        take(b, [max(rank - 2, 0)], "dot_general")
    if rank > 2:
        return array(a).ending(1, array(b).sizes[:-2] + array(b).sizes[-1:])
    return product(a, b)


def dot_general(lhs: Any, rhs: Any, dimension_numbers: Any, *rest: Any, **options: Any) -> Array:
    a, b = array(lhs), array(rhs)
    (left, right), (batch, right_batch) = dimension_numbers
    if not (host.known((left, right, batch, right_batch)) and b.is_ranked) or (batch and NOW.provider is not None):
        if NOW.provider is not None:
            host.gap("model", "whether Qwix adds LoRA to this matrix product")
        return Array(host.unknown("the result of `dot_general()`"))
    heed_explicit(a, b)
    take(b, list(right), "dot_general")
    free = [size for axis, size in enumerate(b.sizes) if axis not in right and axis not in right_batch]
    kept = [size for axis, size in enumerate(a.sizes) if axis not in left and axis not in batch]
    return a.resized([a.size_at(axis) for axis in batch] + kept).ending(0, free)


def einsum(equation: Any, *values: Any, **options: Any) -> Array:
    operands = [array(value) for value in values]
    if len(operands) == 2:
        heed_explicit(operands[0], operands[1])
    if NOW.provider is not None and len(operands) == 2:
        (left, right), output = terms(equation) if isinstance(equation, str) else (("", "."), "")
        if "." not in right:
            shared = [axis for axis, letter in enumerate(right) if letter in left]
            take(operands[1], [axis for axis in shared if right[axis] not in output], "einsum", shared)
        elif not is_none(operands[1].origin):
            host.gap("model", "whether Qwix adds LoRA to this matrix product")
    return einsum_result(equation, operands)
