"""NNX's built-in layers."""

from typing import Any

from . import host
from .arrays import Array, array, heed_explicit, windows
from .functions import einsum
from .nnx import Module, initialised
from .qwix import promoted, take
from .state import NOW, as_tuple, is_none
from .variables import BatchStat, LoRAParam, Param


def parameter(name: str, shape: Any, options: Any, kind: Any = Param) -> Any:
    """The variable that the options `name_init` and `name_metadata` are about."""
    value = initialised(options.get(name + "_init"), shape, options.get("param_dtype", "float32"))
    return kind(value, **options.get(name + "_metadata", {}))


def held(kernel: Any) -> Array:
    """A kernel, be it quantized or not."""
    return array(kernel["array"]["qvalue"] if isinstance(kernel, dict) else kernel)


class LinearGeneral(Module):
    def __init__(self, in_features: Any, out_features: Any, **options: Any) -> None:
        self.in_features, self.out_features = in_features, out_features
        batch = tuple(options.get("batch_axis", {}).values())
        self._dtype = options.get("dtype")
        self._is_plain = not batch and max(as_tuple(options.get("axis", -1))) < 0
        self.kernel = parameter("kernel", (*batch, *as_tuple(in_features), *as_tuple(out_features)), options)
        if options.get("use_bias", True):
            self.bias = parameter("bias", (*batch, *as_tuple(out_features)), options)

    def __call__(self, inputs: Any, **options: Any) -> Array:
        x, kernel, count = array(inputs), held(self.kernel), len(as_tuple(self.in_features))
        heed_explicit(x, kernel)
        if NOW.provider is not None and self._is_plain:
            take(kernel, list(range(count)), "dot_general", dtype=promoted(x, kernel, self._dtype))
        elif NOW.provider is not None:
            host.gap("model", "whether Qwix adds LoRA to this matrix product")
        return (
            x.ending(count, as_tuple(self.out_features))
            if self._is_plain
            else Array(host.unknown("a product over inner axes"))
        )


class Linear(LinearGeneral):
    pass


class Einsum(Module):
    def __init__(self, einsum_str: Any, kernel_shape: Any, bias_shape: Any = None, **options: Any) -> None:
        self.einsum_str, self.kernel = einsum_str, parameter("kernel", kernel_shape, options)
        if not is_none(bias_shape):
            self.bias = parameter("bias", bias_shape, options)

    def __call__(self, inputs: Any, einsum_str: Any = None, **options: Any) -> Array:
        return einsum(self.einsum_str if is_none(einsum_str) else einsum_str, inputs, held(self.kernel))


def convolve(inputs: Any, kernel: Array, options: Any) -> Array:
    take(kernel, list(range(len(kernel.sizes) - 1)), "conv_general_dilated")
    strides, padding = options.get("strides", 1), options.get("padding", "SAME")
    return windows(
        array(inputs), kernel.sizes[:-2], strides, padding, kernel.size_at(-1), options.get("kernel_dilation")
    )


def spread(inputs: Any, rank: int, features: Any) -> Array:
    return array(inputs).ending(rank + 1, [host.unknown("a transposed convolution")] * rank + [features])


class Conv(Module):
    def __init__(self, in_features: Any, out_features: Any, kernel_size: Any, strides: Any = 1, **options: Any) -> None:
        self.in_features, self.out_features = in_features, out_features
        kept: dict[str, Any] = {key: options[key] for key in ("padding", "kernel_dilation") if key in options}
        self._options = {"strides": strides, **kept}
        channels = (in_features // options.get("feature_group_count", 1), out_features)
        self.kernel = parameter(
            "kernel", as_tuple(kernel_size) + channels[:: -1 if options.get("transpose_kernel") else 1], options
        )
        if options.get("use_bias", True):
            self.bias = parameter("bias", (out_features,), options)

    def __call__(self, inputs: Any, **options: Any) -> Array:
        return convolve(inputs, held(self.kernel), self._options)


class ConvTranspose(Conv):
    def __call__(self, inputs: Any, **options: Any) -> Array:
        return spread(inputs, len(held(self.kernel).sizes) - 2, self.out_features)


class Embed(Module):
    def __init__(self, num_embeddings: Any, features: Any, **options: Any) -> None:
        self.num_embeddings, self.features = num_embeddings, features
        self.embedding = parameter("embedding", (num_embeddings, features), options)

    def __call__(self, inputs: Any, **options: Any) -> Array:
        return array(inputs).ending(0, (self.features,))

    def attend(self, query: Any, **options: Any) -> Array:
        return array(query).ending(1, (self.num_embeddings,))


class Dropout(Module):
    def __call__(self, inputs: Any, *rest: Any, **options: Any) -> Any:
        return inputs


class LayerNorm(Module):
    _parts: Any = ("scale", "bias")

    def __init__(self, num_features: Any, *groups: Any, **options: Any) -> None:
        self.num_features = num_features
        for name in self._parts:
            if name in ("mean", "var"):
                setattr(self, name, BatchStat(Array((num_features,))))
            elif options.get("use_" + name, True):
                setattr(self, name, parameter(name, (num_features,), options))

    def __call__(self, x: Any, *rest: Any, **options: Any) -> Any:
        return x


GroupNorm = InstanceNorm = LayerNorm


class RMSNorm(LayerNorm):
    _parts = ("scale",)


class BatchNorm(LayerNorm):
    _parts = ("mean", "var", "scale", "bias")


class MultiHeadAttention(Module):
    def __init__(
        self,
        num_heads: Any,
        in_features: Any,
        qkv_features: Any = None,
        out_features: Any = None,
        num_kv_heads: Any = None,
        in_kv_features: Any = None,
        **options: Any,
    ) -> None:
        self.num_heads, self.head_dim = num_heads, (qkv_features or in_features) // num_heads
        self.query = LinearGeneral(in_features, (num_heads, self.head_dim), **options)
        for name in ("key", "value"):
            setattr(
                self,
                name,
                LinearGeneral(in_kv_features or in_features, (num_kv_heads or num_heads, self.head_dim), **options),
            )
        own = {name[4:]: value for name, value in options.items() if name.startswith("out_") and value}
        self.out = LinearGeneral((num_heads, self.head_dim), out_features or in_features, **{**options, **own})
        for name in ("query_ln", "key_ln") if options.get("normalize_qk") else ():
            dtype, metadata = options.get("param_dtype", "float32"), options.get(name + "_scale_metadata", {})
            setattr(self, name, RMSNorm(self.head_dim, param_dtype=dtype, scale_metadata=metadata))

    def __call__(self, inputs_q: Any, *rest: Any, **options: Any) -> Any:
        heads = [getattr(self, name)(inputs_q) for name in ("query", "key", "value")]
        return self.out(heads[0])


class Sequential(Module):
    def __init__(self, *layers: Any) -> None:
        self.layers = list(layers)

    def __call__(self, x: Any, *rest: Any, **options: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x


class LoRA(Module):
    def __init__(
        self, in_features: Any, lora_rank: Any, out_features: Any, base_module: Any = None, **options: Any
    ) -> None:
        self.out_features, self.base_module = out_features, base_module
        rank, kind = host.lora_rank(lora_rank), options.get("lora_param_type", LoRAParam)
        host.setting("lora_rank", rank)
        options = {"a_init": options.get("a_initializer"), "b_init": options.get("b_initializer"), **options}
        self.lora_a = parameter("a", (in_features, rank), options, kind)
        self.lora_b = parameter("b", (rank, out_features), options, kind)

    def __call__(self, x: Any, **options: Any) -> Array:
        if not is_none(self.base_module):
            self.base_module(x)
        if NOW.provider is not None:
            NOW.provider.hear_matmul()
        return array(x).ending(1, (self.out_features,))


class LoRALinear(Linear):
    def __init__(self, in_features: Any, out_features: Any, lora_rank: Any = None, **options: Any) -> None:
        super().__init__(in_features, out_features, **options)
        self.lora = LoRA(
            in_features,
            lora_rank,
            out_features,
            **{**options, "param_dtype": options.get("lora_param_dtype", "float32")},
        )
