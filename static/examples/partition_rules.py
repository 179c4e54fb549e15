import jax
from jax.sharding import PartitionSpec as P

mesh = jax.make_mesh((2, 4), ("fsdp", "tensor"))

shapes = {
    "embed/table": (32000, 2048),
    "block_0/mlp/up/kernel": (2048, 8192),
    "block_0/mlp/up/lora_a": (2048, 16),
    "block_0/mlp/up/lora_b": (16, 8192),
    "block_0/mlp/down/kernel": (8192, 2048),
    "final_norm/scale": (2048,),
}

rules = [
    ("embed/table", P("tensor", "fsdp")),
    ("up/kernel", P("fsdp", "tensor")),
    ("down/kernel", P("tensor", "fsdp")),
    ("norm/scale", P()),
]
