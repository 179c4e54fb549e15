"""Recomputes a file of `validate --dump` in float64: recompute.py FILE keras|torch

Prints each tensor's shape, and exits with 1 when a result is off.
"""

import json
import sys

import numpy as np
from safetensors import safe_open

with safe_open(sys.argv[1], "numpy") as file:
    about = file.metadata()
    tensors = {name: file.get_tensor(name) for name in file.keys()}
assert all(tensor.dtype == np.float32 and tensor.std() > 0 for tensor in tensors.values())
x, kernel, a, b, dy = (tensors[name].astype(np.float64) for name in ["x", "kernel", "lora_a", "lora_b", "dy"])
scale = float(about["scale"])
if about["kind"] == "embedding":
    x = np.eye(len(kernel))[x.astype(int)]

letters = "abcd"[: kernel.ndim]
inputs = "".join(letters[int(dimension)] for dimension in about["contracts"].split(","))
outputs = "".join(letter for letter in letters if letter not in inputs)
d_merged = np.einsum(f"t{inputs},t{outputs}->{letters}", x, dy)
if sys.argv[2] == "keras":
    merged = kernel + scale * a @ b
    d_a, d_b = d_merged @ b.T, a.reshape(-1, len(b)).T @ d_merged.reshape(-1, b.shape[1])
else:
    flip = np.transpose if inputs == "a" else np.asarray
    merged = kernel + scale * flip(b @ a)
    d_a, d_b = b.T @ flip(d_merged), flip(d_merged) @ a.T

expected = {
    "y": np.einsum(f"t{inputs},{letters}->t{outputs}", x, merged),
    "d_lora_a": scale * d_a,
    "d_lora_b": scale * d_b,
}
if about["kind"] != "embedding":
    expected["dx"] = np.einsum(f"t{outputs},{letters}->t{inputs}", dy, merged)
for name, wanted in expected.items():
    np.testing.assert_allclose(tensors[name], wanted, rtol=0, atol=1e-5 * np.abs(wanted).max(), err_msg=name)
print(json.dumps({"scale": scale, **{name: tensor.shape for name, tensor in tensors.items()}}))
