"""The memory recordings are still what the framework does."""

import json
import pathlib
import subprocess
import sys

import pytest

FOLDER = pathlib.Path(__file__).parents[2] / "truth" / "memory"


def test_a_recording_can_be_made_again(tmp_path):
    row = json.loads((FOLDER / "torch.jsonl").read_text().splitlines()[0])
    recorded = row.pop("bytes")
    again = tmp_path / "again.jsonl"
    again.write_text(json.dumps(row) + "\n")
    subprocess.run([sys.executable, FOLDER / "record_torch.py", again], check=True)
    assert json.loads(again.read_text())["bytes"] == pytest.approx(recorded, rel=0.05)
