import jax
import jax.numpy as jnp
import qwix
from flax import nnx
from jax.sharding import AxisType

fill = nnx.with_partitioning(nnx.initializers.normal(0.02), (None, "tp"))


class Net(nnx.Module):
    def __init__(self, rngs):
        self.widened = nnx.Linear(8, 8, kernel_init=fill, param_dtype=jnp.bfloat16, use_bias=False, rngs=rngs)
        self.narrowed = nnx.Linear(8, 8, kernel_init=fill, dtype=jnp.bfloat16, use_bias=False, rngs=rngs)
        self.narrow = nnx.Linear(8, 8, kernel_init=fill, param_dtype=jnp.bfloat16, use_bias=False, rngs=rngs)

    def __call__(self, x):
        return self.widened(x) + self.narrowed(x) + self.narrow(x.astype(jnp.bfloat16))


mesh = jax.make_mesh((4, 2), ("fsdp", "tp"), axis_types=(AxisType.Auto,) * 2)
with jax.set_mesh(mesh):
    model = nnx.jit(lambda: Net(nnx.Rngs(0)))()
    provider = qwix.LoraProvider(module_path=".*", rank=2, alpha=1.0, weight_qtype="int8")
    model = qwix.apply_lora_to_model(model, provider, jnp.ones((8, 8)), rngs=nnx.Rngs(1))
    state = nnx.state(model)
    nnx.update(model, jax.lax.with_sharding_constraint(state, nnx.get_partition_spec(state)))
