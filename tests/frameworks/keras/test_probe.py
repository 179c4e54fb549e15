"""The JAX form of `shardlens probe`, on simulated CPU devices."""

import os
import socket
import subprocess
import sys

from probing import write_probe

PLAN = """
import keras
mesh = keras.distribution.DeviceMesh((2, 4), ["batch", {axis!r}])
layout_map = keras.distribution.LayoutMap(mesh)
layout_map["token_embedding/embeddings"] = ({axis!r}, "batch")
layout_map[".*attention/query/.*kernel{ending}"] = ({axis!r}, "batch", None)
layout_map[".*attention_output/kernel"] = ({axis!r}, None, "batch")
layout_map[".*ffw_gating.*/kernel"] = ("batch", {axis!r})
layout_map[".*ffw_linear/kernel"] = ({axis!r}, "batch")
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layout_map))
"""


def write(folder, axis="model", ending="", status=0):
    plan = PLAN.format(axis=axis, ending=ending)
    return write_probe(folder, plan, "keras/gemma_tiny", "--devices=8", "--lora-rank=4", status=status)


def start(script, *options):
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    command = [sys.executable, script, *options]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process):
    try:
        return process.communicate(timeout=600)[0], process.returncode
    finally:
        process.kill()


def test_shards_and_steps_are_as_predicted_whatever_the_axis_is_called(tmp_path):
    output, status = finish(start(write(tmp_path, axis='it\'s "model" {x}'), "--simulate"))
    assert status == 0, output
    assert "'decoder_block_0/attention/query/kernel' shards [(2, 32, 16)], predicted [(2, 32, 16)]" in output
    assert "'decoder_block_0/attention/query' worst error" in output


def test_a_wrong_prediction_is_noticed(tmp_path):
    script = write(tmp_path)
    script.write_text(script.read_text().replace('"shards": [[2, 32, 16]]', '"shards": [[4, 32, 16]]'))
    output, status = finish(start(script, "--simulate"))
    assert status == 1 and "DIFFERS 'decoder_block_0/attention/query/kernel'" in output, output


def test_jax_refuses_what_was_predicted_to_fail(tmp_path):
    output, status = finish(start(write(tmp_path, ending=".*", status=1), "--simulate"))
    assert status == 1 and "JAX refuses the plan, as predicted" in output, output


def test_too_few_devices_are_named(tmp_path):
    output, status = finish(start(write(tmp_path)))
    assert status == 1 and "needs 8 devices, and JAX has 1" in output, output


def test_two_processes_share_the_mesh(tmp_path):
    script = write(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    processes = [start(script, "--simulate", coordinator, "--processes=2", f"--process={index}") for index in (0, 1)]
    for index, (output, status) in enumerate([finish(process) for process in processes]):
        assert status == 0 and f"Process {index}: all as predicted" in output, output
