"""The quickest way to get a layout map's verdict from Keras and JAX. Prints how many variables fail.

    keras_verdict.py PLAN CONFIG DEVICES LORA_RANK

The model is built without storage on simulated devices, TensorFlow is kept from loading, and the interpreter does not
stop to shut down.
"""

import importlib
import os
import sys
from pathlib import Path

plan, config, devices, rank = sys.argv[1:]
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={devices}"
sys.modules.update(dict.fromkeys(["tensorflow", "tensorflow_text"]))  # type: ignore[arg-type]
sys.path.insert(0, str(Path(__file__).parents[2] / "tests/truth/keras"))
record = importlib.import_module("record")

verdict = record.verdict(record.inventory(config, int(rank)), Path(plan).read_text(), int(devices))
print(len(verdict["errors"]), flush=True)
os._exit(0)
