"""Makes a memory recording again."""

import json
import pathlib
import subprocess
import sys

FOLDER = pathlib.Path(__file__).parents[1] / "truth" / "memory"


def measure_again(framework, scratch):
    """The bytes of the framework's first recording, as a multiple of those on file."""
    row = json.loads((FOLDER / f"{framework}.jsonl").read_text().splitlines()[0])
    recorded = row.pop("bytes")
    again = scratch / "again.jsonl"
    again.write_text(json.dumps(row) + "\n")
    subprocess.run([sys.executable, FOLDER / f"record_{framework}.py", again], check=True)
    return json.loads(again.read_text())["bytes"] / recorded
