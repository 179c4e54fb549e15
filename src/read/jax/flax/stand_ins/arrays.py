"""Arrays, as their shapes."""

import math
from typing import Any

from . import host
from .state import NOW, as_tuple, is_none, is_slice, same


class Operand:
    def __operator__(self, name: str, left: Any, right: Any) -> Any:
        return matmul(left, right) if name == "__matmul__" else broadcast(left, right)

    def __getitem__(self, key: Any) -> Any:
        return index(array(self), as_tuple(key) if isinstance(key, tuple) else (key,))

    def __len__(self) -> Any:
        return array(self).size_at(0)

    def __iter__(self) -> Any:
        length = array(self).size_at(0)
        return [self[0]] * length if host.known(length) else None


class Box(Operand):
    """Holds an array with its annotation, and adds nothing to a path."""

    _tree_node = "box"
    value: Any
    note: Any = None


class Tail:
    """The shape of an array whose rank is not known."""

    def __init__(self, of: "Array") -> None:
        self.of = of

    def __getitem__(self, key: Any) -> Any:
        return self.of.size_at(key) if isinstance(key, int) else host.unknown(self.of.cause)


class Array(Operand):
    # Unless it is None, the rank is not known for this reason, and `sizes` are only the last ones.
    cause: Any = None
    # The report of the variable that it is, and of the request that placed it.
    origin: Any = None
    put: Any = None
    placed: Any = None
    is_abstract = False
    # Tells the variable from all others. Unlike a report, it can be compared.
    serial = -1
    # Whether it was made while no mesh was set.
    is_meshless = False
    sizes: Any

    def __init__(self, sizes: Any, dtype: Any = None) -> None:
        self.dtype = "float32" if is_none(dtype) else dtype
        if isinstance(sizes, Tail):
            self.sizes, self.cause = sizes.of.sizes, sizes.of.cause
        elif host.opaque(sizes):
            self.sizes, self.cause = (), sizes
        else:
            self.sizes = as_tuple(sizes)
        self.is_ranked = is_none(self.cause)

    def __getattr__(self, name: str) -> Any:
        if name == "shape":
            return self.sizes if self.is_ranked else Tail(self)
        if name in ("ndim", "size") and self.is_ranked:
            return len(self.sizes) if name == "ndim" else math.prod(self.sizes)
        if name in ("sum", "mean", "max", "min", "var", "std", "prod", "any", "all", "argmax"):
            return lambda axis=None, keepdims=False, **options: reduce(self, axis, keepdims=keepdims)
        if name in ("block_until_ready", "copy", "clip", "round", "cumsum"):
            return lambda *arguments, **options: self
        if name == "T":
            return self.transpose()
        if name == "sharding" and self.placed is not None:
            return self.placed
        return host.unknown("an operation on an array that shardlens does not follow")

    def size_at(self, axis: Any) -> Any:
        if host.known(axis) and -len(self.sizes) <= axis < (len(self.sizes) if self.is_ranked else 0):
            return self.sizes[axis]
        return host.unknown(self.cause)

    def ending(self, dropped: int, sizes: Any) -> "Array":
        """With other sizes in the place of the last few."""
        made = Array(self.sizes[: max(len(self.sizes) - dropped, 0)] + tuple(sizes), self.dtype)
        made.cause, made.is_ranked = self.cause, self.is_ranked
        return made

    def resized(self, sizes: Any) -> "Array":
        """`sizes` count only if the rank is known."""
        return Array(sizes if self.is_ranked else self.cause, self.dtype)

    def astype(self, dtype: Any) -> Any:
        cast = host.copy(self)
        cast.dtype = dtype
        return cast

    def reshape(self, *sizes: Any, **options: Any) -> "Array":
        made = Array(sizes[0] if len(sizes) == 1 else sizes, self.dtype)
        rest = [size for size in made.sizes if not same(size, -1)]
        if len(rest) < len(made.sizes):
            free = quotient(self.sizes, rest) if self.is_ranked else host.unknown(self.cause)
            made.sizes = tuple([free if same(size, -1) else size for size in made.sizes])
        return made

    def flatten(self) -> "Array":
        return self.reshape(-1)

    def transpose(self, *axes: Any) -> "Array":
        order = axes[0] if len(axes) == 1 else axes
        if not host.known(order):
            return Array(host.unknown(order))
        return self.resized([self.size_at(axis) for axis in order] if order else self.sizes[::-1])

    def swapaxes(self, a: Any, b: Any) -> "Array":
        sizes = list(self.sizes)
        if not (self.is_ranked and host.known((a, b))):
            return Array(host.unknown("an exchange of axes"))
        sizes[a], sizes[b] = sizes[b], sizes[a]
        return self.resized(sizes)

    def squeeze(self, axis: Any = None) -> Any:
        if is_none(axis):
            return self.resized([size for size in self.sizes if size != 1])
        return reduce(self, axis)


def array(value: Any) -> Array:
    if isinstance(value, Array):
        return value
    if isinstance(value, Box):
        return array(value.value)
    if isinstance(value, (int, float, bool)):
        return Array((), "float32" if isinstance(value, float) else "int32")
    if isinstance(value, (list, tuple)) and host.known(len(value)) and len(value) > 0:
        item = array(value[0])
        return item.resized((len(value), *item.sizes))
    return Array(host.unknown(value))


def quotient(sizes: Any, divisors: Any) -> Any:
    """A size that is not known cancels another, as a batch size does that is read from the array itself."""
    above, below = [size for size in sizes if host.known(size)], [size for size in divisors if host.known(size)]
    if len(sizes) - len(above) == len(divisors) - len(below) <= 1 and (
        len(below) == len(divisors) or len(divisors) == 2
    ):
        return math.prod(above) // max(math.prod(below), 1)
    return host.unknown((*sizes, *divisors))


def joined(a: Any, b: Any) -> Any:
    """The sizes that two shapes broadcast to."""
    if len(a) < len(b):
        a, b = b, a
    extra = len(a) - len(b)
    pick = [y if same(x, 1) or (not host.known(x) and not same(y, 1)) else x for x, y in zip(a[extra:], b)]
    return tuple(a[:extra]) + tuple(pick)


def broadcast(left: Any, right: Any) -> Array:
    if isinstance(left, (int, float, bool)):
        return array(right)
    a = array(left)
    if isinstance(right, (int, float, bool)) or (isinstance(right, Array) and right is a):
        return a
    b = array(right)
    if a.is_ranked and b.is_ranked:
        sizes = joined(a.sizes, b.sizes)
        return (
            a if len(b.sizes) <= len(a.sizes) and (same(sizes, a.sizes) or 1 not in known(a)) else Array(sizes, a.dtype)
        )
    # An update of a variable keeps its shape.
    if not is_none(a.origin) and not b.sizes:
        return a
    open_ended, other = (b, a) if a.is_ranked else (a, b)
    length = max(len(a.sizes), len(b.sizes))
    padded = [
        (host.unknown(open_ended.cause),) * (0 if x.is_ranked else length - len(x.sizes)) + x.sizes for x in (a, b)
    ]
    return open_ended.ending(length, joined(padded[0], padded[1])) if other.sizes else open_ended


def known(x: Array) -> Any:
    return [size for size in x.sizes if host.known(size)]


def reduce(
    value: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, **rest: Any
) -> Array:
    x = array(value)
    if not host.known((axis, keepdims)):
        return Array(host.unknown((axis, keepdims)))
    if axis is None:
        return x.resized([1] * len(x.sizes)) if keepdims else Array(())
    axes, rank = as_tuple(axis), len(x.sizes)
    if not x.is_ranked and not (-rank <= min(axes) and max(axes) < 0):
        return Array(x.cause)
    gone = [at + rank if at < 0 else at for at in axes]
    return x.ending(rank, [1 if at in gone else x.sizes[at] for at in range(rank) if keepdims or at not in gone])


def index(x: Array, keys: Any) -> Array:
    if len(keys) == 1 and host.name(keys[0]) == "Ellipsis":
        return x
    used = len([key for key in keys if not is_none(key) and host.name(key) != "Ellipsis"])
    gathered = [
        key
        for key in keys
        if host.name(key) != "Ellipsis" and not (is_none(key) or isinstance(key, int) or is_slice(key))
    ]
    if not x.is_ranked or used > len(x.sizes) or len(gathered) > 1:
        return Array(host.unknown(x.cause))
    if gathered and len(keys) == 1:
        return array(keys[0]).ending(0, x.sizes[1:]).astype(x.dtype)  # type: ignore[no-any-return]
    if gathered:
        return Array(host.unknown(gathered[0]))
    sizes: Any = ()
    at = 0
    for key in keys:
        if is_none(key):
            sizes += (1,)
        elif host.name(key) == "Ellipsis":
            sizes += x.sizes[at : at + len(x.sizes) - used]
            at += len(x.sizes) - used
        else:
            if is_slice(key):
                sizes += (len(range(x.sizes[at])[key.start : key.stop : key.step]),)
            at += 1
    return x.resized(sizes + x.sizes[at:])


def heed_explicit(a: Array, b: Array) -> None:
    if any([x.placed is not None and host.get(x.placed.mesh, "is_explicit", False) for x in (a, b)]):
        host.gap(
            "acceptance", "whether JAX can infer the sharding of each matrix product, which `Explicit` axes require"
        )


def matmul(left: Any, right: Any, **options: Any) -> Array:
    if NOW.provider is not None:
        NOW.provider.hear_matmul()
    return product(left, right)


def product(left: Any, right: Any) -> Array:
    a, b = array(left), array(right)
    heed_explicit(a, b)
    if not b.is_ranked:
        return b.ending(len(b.sizes), b.sizes[-1:] if len(b.sizes) > 1 else ())
    if len(b.sizes) <= 2:
        return a.ending(1, b.sizes[1:])
    if not a.is_ranked:
        return a.ending(len(a.sizes), b.sizes[-1:])
    return Array(joined(a.sizes[:-2], b.sizes[:-2]) + a.sizes[-2:-1] + b.sizes[-1:], a.dtype)


def terms(equation: str) -> Any:
    """The operands' letters and the result's, with `.` for an ellipsis."""
    inputs, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        once = sorted([letter for letter in inputs if letter not in ",." and inputs.count(letter) == 1])
        output = ("." if "." in inputs else "") + "".join(once)
    return inputs.split(","), output


def einsum_result(equation: Any, operands: Any) -> Array:
    if not isinstance(equation, str):
        return Array(host.unknown(equation))
    inputs, output = terms(equation)
    sizes: dict[str, Any] = {}
    batch: Any = ()
    cause = None
    for letters, x in zip(inputs, operands):
        before, dots, after = letters.partition(".") if "." in letters else ("", "", letters)
        named = [(letter, x.size_at(at - len(after))) for at, letter in enumerate(after)]
        for letter, size in named + [(letter, x.size_at(at)) for at, letter in enumerate(before)]:
            if letter not in sizes or not host.known(sizes[letter]) or (sizes[letter] == 1 and host.known(size)):
                sizes[letter] = size
        if dots and x.is_ranked:
            batch = joined(batch, x.sizes[len(before) : len(x.sizes) - len(after)])
        elif dots:
            cause = x.cause
    before, dots, after = output.partition(".")
    last = [sizes.get(letter, host.unknown(equation)) for letter in after]
    if dots and not is_none(cause):
        return Array(cause).ending(0, last)
    return Array([sizes.get(letter, 1) for letter in before] + list(batch if dots else ()) + last, operands[0].dtype)


def windows(x: Array, window: Any, strides: Any, padding: Any, features: Any, dilation: Any = None) -> Array:
    """What a convolution or a pooling gives."""
    count = len(window)
    steps, gaps = [as_tuple(1 if is_none(given) else given) * count for given in (strides, dilation)]
    sizes = []
    for at in range(count):
        size, reach = x.size_at(at - count - 1), (window[at] - 1) * gaps[at] + 1
        if isinstance(padding, str):
            added = 0 if padding.upper() == "VALID" else reach - 1
        else:
            sides = (as_tuple(padding) * count)[at]
            added = sum(sides) if isinstance(sides, (tuple, list)) else 2 * sides
        sizes.append((size + added - reach) // steps[at] + 1)
    return x.ending(count + 1, [*sizes, features])
