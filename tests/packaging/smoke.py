"""Uses an installed wheel as a user would, on any system.

Run it with the Python that has the wheel. Its argument is the built playground, which the wheel must carry.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import shardlens

EXAMPLE = Path(__file__).resolve().with_name("gemma.py")
DIST = Path(sys.argv[1]).resolve()
PROGRAM = shutil.which("shardlens", path=sysconfig.get_path("scripts"))


def run(*arguments, status=0):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done
    return done.stdout


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def use_it():
    shutil.copy(EXAMPLE, "gemma.py")
    run("check", "gemma.py")
    assert "error[rank-mismatch]" in run("check", "gemma.py", "--pin=keras==3.13.2", status=1)

    report = shardlens.check(Path("gemma.py"), pins={"keras": "3.13.2"})
    assert [error.code for error in report.errors] == ["rank-mismatch"], report
    assert "lora_kernel_b" in report._repr_html_()
    assert report.playground()._repr_html_().startswith("<iframe"), report.playground()

    run("embed", "site")
    assert files(Path("site")) == files(DIST) != {}
    run("suggest", "gemma.py", "--write")
    assert Path("gemma.py").read_bytes() != EXAMPLE.read_bytes()
    run("check", "gemma.py")


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    try:
        use_it()
    finally:
        # Windows cannot remove the working directory.
        os.chdir(DIST)
print("The wheel works.")
