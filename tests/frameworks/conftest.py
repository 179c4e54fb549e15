"""Shared by the tests that need a real framework. `scripts/test-frameworks` runs them."""

import os

# Read once, when the framework is imported: JAX on eight CPU devices, and no look at the network.
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("XLA_FLAGS", "--xla_force_host_platform_device_count=8")
os.environ.setdefault("HF_HUB_OFFLINE", "1")


def pytest_sessionstart():
    assert os.path.isfile(os.environ.get("SHARDLENS", "")), (
        "$SHARDLENS must name the binary: use scripts/test-frameworks"
    )
