"""Random `tp_plan`s get the verdict that transformers and PEFT give them on gloo ranks.

SHARDLENS_PLANS sets how many plans are drawn, and SHARDLENS_SEED which.
"""

import json
import os
import subprocess
from pathlib import Path

TRUTH = Path(__file__).resolve().parents[2] / "truth" / "torch"
PLACEMENT_ERRORS = {"head-split", "rank-mismatch", "indivisible"}
# What alone goes wrong in a run whose outputs are right, and the warnings that tell of it.
WARNINGS = {"gradients": {"wrong-gradient", "unsupported-lora"}, "padding": {"unpaired-styles"}}


def check(row, folder):
    config = json.loads((TRUTH / row["model"]).read_text()) | row.get("config", {})
    files = {"plan.py": row["layout"], "config.json": json.dumps(config)}
    if row["adapter"]:
        files["adapter_config.json"] = json.dumps(row["adapter"])
    for name, text in files.items():
        (folder / name).write_text(text)
    command = [os.environ["SHARDLENS"], "check", *files, "--devices", str(row["devices"]), "--format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def disagreement(row, report):
    """How the report differs from the recorded run, if it does."""
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    warnings = {finding["code"] for finding in report["findings"] if finding["severity"] == "warning"}
    outcome = row["outcome"]
    if outcome in ("runs", *WARNINGS):
        if errors and outcome != "padding":
            return f"false error: {errors[0]['message']}"
        if outcome in WARNINGS and not errors and not warnings & WARNINGS[outcome]:
            return "no warning"
        if outcome == "runs" and row["adapter"] is None and warnings & {"wrong-gradient", "unpaired-styles"}:
            return f"false warning: {warnings}"
    elif not errors:
        return "missed"
    if "expect" in row and outcome != "wrap":
        faults = {path: f["code"] for f in errors if f["code"] in PLACEMENT_ERRORS for path in f["variables"]}
        if row["expect"]["errors"] and faults != row["expect"]["errors"]:
            return f"other faults: {sorted(faults.keys() ^ row['expect']['errors'].keys())[:2]}"
        shards = {variable["path"]: variable["shard_shape"] for variable in report["variables"]}
        for path, shape in row["expect"]["shards"].items():
            if path not in faults and shards.get(path) != shape:
                return f"{path} is {shards.get(path)}, not {shape}"
    return None


def test_random_plans_get_the_real_verdict(tmp_path):
    import random_plans

    seed, count = os.environ.get("SHARDLENS_SEED", "1"), int(os.environ.get("SHARDLENS_PLANS", "30"))
    rows = list(random_plans.record_all(random_plans.draw(seed, index) for index in range(count)))
    differences = [(row["id"], row["layout"], row["outcome"], disagreement(row, check(row, tmp_path))) for row in rows]
    assert [difference for difference in differences if difference[-1]] == []
    assert len(rows) == count
