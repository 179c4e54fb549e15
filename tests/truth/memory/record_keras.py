#!/usr/bin/env python3
"""Record what XLA allots to one device for a compiled KerasHub training step.

    record_keras.py keras.jsonl     measure the rows that have no "bytes" yet

The step is Keras's own `train_step`, with the task's default loss and metric, compiled for simulated CPU devices
from shapes alone. A row's `layout` is executed as Python, so use trusted files only.
"""

import json
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent.parent / "keras"))

from record import abstract, jax, keras, keras_hub, run_layout

FOLDER = pathlib.Path(__file__).parent


def build_task(row):
    config = json.loads((FOLDER / row["model"]).read_text())
    config["config"].update(row["config"])
    optimizer = keras.optimizers.get(row["optimizer"])
    with abstract():
        backbone = keras.saving.deserialize_keras_object(config)
        if row["lora_rank"]:
            backbone.enable_lora(row["lora_rank"])
        task_class = getattr(keras_hub.models, config["class_name"].replace("Backbone", "CausalLM"))
        task = task_class(backbone=backbone, preprocessor=None, compile=False)
        optimizer.build(task.trainable_variables)
    task.compile(optimizer=optimizer)
    tokens = keras.KerasTensor((1, 1), "int32")
    task._compile_metrics.build(tokens, keras.KerasTensor((1, 1, backbone.vocabulary_size)))
    return task


def measure(row):
    """Bytes of the step's arguments, results and temporaries, a donated buffer counting once."""
    keras.backend.clear_session(free_memory=False)
    distribution = run_layout(row["layout"], row["devices"])
    with distribution.scope():
        task = build_task(row)

    def like(variable, owner=None):
        layout = distribution.get_variable_layout(variable if owner is None else owner)
        sharding = getattr(layout, "backend_layout", layout)  # older Keras gives JAX's own for some variables
        return jax.ShapeDtypeStruct(variable.shape, variable.dtype, sharding=sharding)

    def owner(slot):
        name = slot.path.split("/")[-1]
        alike = (v for v in task.trainable_variables if v.shape == slot.shape)
        return next((v for v in alike if name.startswith(v.path.replace("/", "_") + "_")), None)

    def data(dtype):
        shape = (row["batch_size"], row["sequence_length"])
        return jax.ShapeDtypeStruct(shape, dtype, sharding=distribution.get_data_layout(shape).backend_layout)

    state = (
        [like(v) for v in task.trainable_variables],
        [like(v) for v in task.non_trainable_variables],
        [like(v, owner(v)) for v in task.optimizer.variables],
        [like(v) for v in task.metrics_variables],
    )
    batch = ({"token_ids": data("int32"), "padding_mask": data("bool")}, data("int32"), data("float32"))
    step = jax.jit(task.train_step, donate_argnums=0, out_shardings=(None, jax.tree.map(lambda v: v.sharding, state)))
    with distribution.scope():
        lowered = step.lower(state, batch)
    memory = lowered.compile({"xla_backend_optimization_level": 0}).memory_analysis()
    results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + results + memory.temp_size_in_bytes, memory.argument_size_in_bytes


def main(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for row in rows:
        if "bytes" not in row:
            row["bytes"], row["state_bytes"] = measure(row)
            print(row["id"], row["bytes"], flush=True)
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
