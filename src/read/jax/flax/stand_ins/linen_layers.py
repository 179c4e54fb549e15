"""Linen's built-in layers. Their fields stand in Flax's order as far as scripts pass them by position."""

import math
from typing import Any

from . import host
from .arrays import Array, array, heed_explicit
from .functions import einsum
from .linen import Module
from .nnx import initialised
from .nnx_layers import convolve, spread
from .qwix import promoted, take
from .state import NOW, as_tuple, is_none
from .variables import Partitioned


class Layer(Module):
    """It keeps every keyword, whether or not that is one of its fields."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._given = {**keywords, **dict(zip([name for name in host.fields(self) if name[0] != "_"], arguments))}

    def _make(self, name: str, shape: Any) -> Any:
        made = initialised(self._given.get(name + "_init"), shape, self._given.get("param_dtype", "float32"))
        return self._keep("params", name, made)

    def _offer(self, name: str, shape: Any) -> None:
        if self._given.get("use_" + name, True):
            self._make(name, shape)


class Dense(Layer):
    features: Any
    use_bias: Any

    def __call__(self, inputs: Any) -> Array:
        x, axes, features = array(inputs), as_tuple(self._given.get("axis", -1)), as_tuple(self.features)
        axes = sorted([axis - len(x.sizes) if x.is_ranked and axis >= 0 else axis for axis in axes])
        batch = [x.size_at(axis) for axis in self._given.get("batch_dims", ())]
        kernel = self._make("kernel", (*batch, *[x.size_at(axis) for axis in axes], *features))
        self._offer("bias", (*batch, *features))
        heed_explicit(x, array(kernel))
        if NOW.provider is not None:
            dtype = promoted(x, array(kernel), self._given.get("dtype"))
            take(kernel, list(range(len(batch), len(batch) + len(axes))), "dot_general", dtype=dtype)
        rank = len(x.sizes)
        return x.ending(rank, [size for at, size in enumerate(x.sizes) if at - rank not in axes] + list(features))


class DenseGeneral(Layer):
    features: Any
    axis: Any
    __call__: Any = Dense.__call__

    def _make(self, name: str, shape: Any) -> Any:
        """Flax initializes it flat, and under a mesh it applies the annotation to that shape first."""
        init, dtype = self._given.get(name + "_init"), self._given.get("param_dtype", "float32")
        made, count = initialised(init, shape, dtype), len(as_tuple(self.features))
        if isinstance(made, Partitioned) and self._pass is not None and self._pass.is_init:
            flat = (math.prod(shape[:-count]), math.prod(shape[-count:])) if name == "kernel" else (math.prod(shape),)
            if len(flat) < len(shape):
                Partitioned(Array(flat, dtype), made.note).unbox()
        return self._keep("params", name, made)


class Einsum(Layer):
    shape: Any
    einsum_str: Any = None

    def __call__(self, inputs: Any, einsum_str: Any = None) -> Array:
        equation = self.einsum_str if is_none(einsum_str) else einsum_str
        kernel = self._make("kernel", self.shape)
        result = einsum(equation, inputs, kernel)
        letters, output = equation.replace(" ", "").split(",")[1].split("->")
        self._offer(
            "bias",
            tuple([self.shape[letters.find(letter)] for letter in output if letter in letters and letter != "."]),
        )
        return result


class Conv(Layer):
    features: Any
    kernel_size: Any
    strides: Any
    padding: Any

    def _kernel(self, inputs: Any) -> Array:
        channels = (array(inputs).size_at(-1) // self._given.get("feature_group_count", 1), self.features)
        kernel = self._make(
            "kernel", as_tuple(self.kernel_size) + channels[:: -1 if self._given.get("transpose_kernel") else 1]
        )
        self._offer("bias", (self.features,))
        return array(kernel)

    def __call__(self, inputs: Any) -> Array:
        return convolve(inputs, self._kernel(inputs), self._given)


class ConvTranspose(Conv):
    def __call__(self, inputs: Any) -> Array:
        return spread(inputs, len(self._kernel(inputs).sizes) - 2, self.features)


class Embed(Layer):
    num_embeddings: Any
    features: Any

    def setup(self) -> None:
        self.embedding = self._make("embedding", (self.num_embeddings, self.features))

    def __call__(self, inputs: Any) -> Array:
        return array(inputs).ending(0, (self.features,))

    def attend(self, query: Any) -> Array:
        self._set_up()
        return array(query).ending(1, (self.num_embeddings,))


class Dropout(Layer):
    def __call__(self, inputs: Any, *rest: Any, **options: Any) -> Any:
        return inputs


class LayerNorm(Layer):
    _parts: Any = ("scale", "bias")

    def __call__(self, x: Any, *rest: Any, **options: Any) -> Any:
        axes = as_tuple(self._given.get("feature_axes", self._given.get("axis", -1)))
        shape = tuple([array(x).size_at(axis) for axis in axes])
        for name in self._parts:
            if name in ("mean", "var"):
                self._keep("batch_stats", name, Array(shape))
            else:
                self._offer(name, shape)
        return x


class GroupNorm(LayerNorm):
    pass


class InstanceNorm(LayerNorm):
    pass


class RMSNorm(LayerNorm):
    _parts = ("scale",)


class BatchNorm(LayerNorm):
    _parts = ("mean", "var", "scale", "bias")


class MultiHeadDotProductAttention(Layer):
    num_heads: Any

    def __call__(self, inputs_q: Any, inputs_k: Any = None, inputs_v: Any = None, **options: Any) -> Any:
        given, width = self._given, array(inputs_q).size_at(-1)
        inputs_k = options.get("inputs_kv", inputs_q) if is_none(inputs_k) else inputs_k
        shared: Any = {
            name: given[name] for name in ("kernel_init", "bias_init", "use_bias", "param_dtype") if name in given
        }
        features = (self.num_heads, (given.get("qkv_features") or width) // self.num_heads)
        inputs = {"query": inputs_q, "key": inputs_k, "value": inputs_k if is_none(inputs_v) else inputs_v}
        heads = [DenseGeneral(features, name=name, **shared)(x) for name, x in inputs.items()]
        for name in ("query_ln", "key_ln") if given.get("normalize_qk") else ():
            RMSNorm(name=name, param_dtype=given.get("param_dtype", "float32"))(heads[0])
        if given.get("decode"):
            host.gap("model", "the cache that attention keeps for decoding")
        own: Any = {name: given["out_" + name] for name in ("kernel_init", "bias_init") if given.get("out_" + name)}
        return DenseGeneral(given.get("out_features") or width, (-2, -1), name="out", **{**shared, **own})(heads[0])


class MultiHeadAttention(MultiHeadDotProductAttention):
    pass


class SelfAttention(MultiHeadDotProductAttention):
    def __call__(self, inputs_q: Any, *rest: Any, **options: Any) -> Any:
        return super().__call__(inputs_q)


class Sequential(Module):
    layers: Any

    def __call__(self, x: Any, *rest: Any, **options: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x
