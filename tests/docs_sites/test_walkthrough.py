"""Follows docs/walkthroughs/docs-page.md in an empty folder, and reads the lesson from the disk as it says to."""

import os
import pathlib
import re
import subprocess

from playwright.sync_api import expect

PAGE = (pathlib.Path(__file__).parents[2] / "docs/walkthroughs/docs-page.md").read_text()


def follow(folder):
    """Writes each file and runs each command, in order. Gives the status of those whose output the page shows."""
    path = os.pathsep.join([os.path.dirname(os.path.abspath(os.environ["SHARDLENS"])), os.environ["PATH"]])
    statuses = []
    for language, name, text in re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', PAGE, re.S | re.M):
        if name:
            (folder / name).write_text(text)
            continue
        script = text if language == "sh" else text.splitlines()[0].removeprefix("$ ")
        ran = subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, check=language == "sh")
        statuses += [ran.returncode] if language == "console" else []
    return statuses


def test_the_walkthrough_gives_a_lesson_that_works_and_is_checked(tmp_path, page):
    assert follow(tmp_path) == [1, 0]

    page.goto((tmp_path / "site/index.html").as_uri())
    expect(page.locator("shard-lens .tensor .piece.held")).to_have_count(8)

    page.goto((tmp_path / "site/heads.html").as_uri())
    mesh, rule = page.locator("shard-lens").all()
    expect(rule.locator('.finding[data-code="indivisible"]')).to_contain_text("1 KV head")
    expect(rule.get_by_role("button", name="Apply fix").first).to_be_enabled()
    editor = mesh.locator("textarea")
    editor.fill(editor.input_value().replace("(1, 8)", "(8, 1)"))
    expect(rule.locator('.finding[data-code="indivisible"]')).to_have_count(0)
    expect(page.locator("shard-lens .mistakes")).to_have_count(0)
