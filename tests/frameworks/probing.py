"""Writes a probe script for a plan and a recorded model."""

import os
import subprocess
from pathlib import Path

TRUTH = Path(__file__).parents[1] / "truth"


def write_probe(folder, plan, model, *options, status=0):
    framework, name = model.split("/")
    (folder / "plan").write_text(plan)
    config = TRUTH / framework / "models" / f"{name}.config.json"
    command = [os.environ["SHARDLENS"], "probe", folder / "plan", "--model", config, *options]
    written = subprocess.run(command, capture_output=True, text=True)
    assert written.returncode == status, written.stderr
    script = folder / "probe.py"
    script.write_text(written.stdout)
    return script
