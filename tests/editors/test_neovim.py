"""The set-up of docs/editors.md, in a real Neovim."""

import json
import os
import re
import subprocess
from pathlib import Path

from editing import MISTYPED, PLAN

HERE = Path(__file__).parent


def test_the_documented_set_up_shows_a_finding_and_fixes_it(binary: str, tmp_path: Path) -> None:
    [settings] = re.findall(r"```lua\n(.*?)```", (HERE.parents[1] / "docs/editors.md").read_text(), re.DOTALL)
    (tmp_path / "init.lua").write_text(settings)
    (tmp_path / "train.py").write_text(MISTYPED)
    homes = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ["CONFIG", "DATA", "STATE", "CACHE"]}
    environment = {**os.environ, **homes, "PATH": f"{Path(binary).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [
        "nvim",
        "--headless",
        "-u",
        "init.lua",
        "train.py",
        "-c",
        f"luafile {HERE / 'session.lua'}",
        "-c",
        "cquit",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["errors"] == [["unknown-axis", 6]]
    assert seen["hints"] == ["1 match", "36 matches", "18 matches"]
    assert "decoder_block_*/ffw_linear/kernel" in seen["hover"]
    assert (tmp_path / "train.py").read_text() == PLAN
