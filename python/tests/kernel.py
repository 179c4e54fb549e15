"""A real Jupyter kernel in this Python environment, for the tests here and those that need Keras."""

import os
from contextlib import contextmanager
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

PATIENCE = 600


@contextmanager
def notebook():
    """Yields a function that runs a cell, and returns its result's MIME bundle or else its error."""
    # With no kernel folders, the only kernel is this interpreter's own.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])})
    client = manager.client()
    client.start_channels()

    def run(cell):
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, timeout=PATIENCE)
        contents = {message["msg_type"]: message["content"] for message in messages}
        return contents.get("error") or contents.get("execute_result", {}).get("data", {})

    try:
        client.wait_for_ready(timeout=PATIENCE)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
