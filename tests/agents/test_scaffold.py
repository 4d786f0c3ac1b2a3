"""A plugin from ``plugins new``, installed by pip as its own distribution into an environment of its own."""

import json
import shutil
import subprocess
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.manual import documented
from support.plugins import OFFLINE, python_apart
from support.servers import clean_environment

from blackboard.agents.scaffold import scaffold
from blackboard.errors import Problem
from blackboard.testing import sandbox

ROOT = Path(__file__).parents[2]


@pytest.fixture
def python(tmp_path):
    program = python_apart(tmp_path / "env")
    variables = clean_environment(**OFFLINE, BLACKBOARD_DATA=str(tmp_path / "data"))

    def python(*arguments, cwd=tmp_path, codes=(0,)):
        done = subprocess.run(
            [program, "-m", *map(str, arguments)], cwd=cwd, env=variables, capture_output=True, text=True
        )
        assert done.returncode in codes, done.stderr
        return done.stdout + done.stderr * (done.returncode == 1 or not done.stdout)

    return python


@pytest.mark.skipif(
    not (find_spec("pip") and find_spec("setuptools") and shutil.which("git")),
    reason="needs pip, setuptools and git",
)
def test_a_new_plugin_passes_its_tests_installs_from_git_and_takes_part_in_a_review(python, tmp_path):
    python("blackboard", "plugins", "new", "plain-words", "--into", "plugin.git")
    folder = tmp_path / "plugin.git"
    assert "Ran 3 tests" in python("unittest", cwd=folder)

    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "a"],
    ):
        subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    assert (
        python("blackboard", "plugins", "install", folder.as_uri())
        == "Installed blackboard-plain-words 0.1.0: plain-words.\n"
    )

    report = python(
        "blackboard",
        "review",
        ROOT / "examples" / "design.md",
        "--no-input",
        "--format",
        "json",
        codes=(3, 4),
    )
    opinions = [
        o
        for question in json.loads(report)["questions"]
        for o in question["opinions"]
        if o["agent"] == "plain-words"
    ]
    assert opinions
    assert all(opinion["answer"] and opinion["evidence"] for opinion in opinions)

    python("blackboard", "plugins", "remove", "plain-words")
    assert "No plugin plain-words" in python("blackboard", "plugins", "remove", "plain-words", codes=(1,))


@pytest.mark.parametrize("name", ["../up", "two words", "9lives", "", "admin", "x" * 100])
def test_a_bad_name_is_refused(name, tmp_path):
    with pytest.raises(Problem, match="cannot be a plugin's name"):
        scaffold(name, tmp_path / "new")


def test_existing_work_is_not_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(Problem, match="not empty"):
        scaffold("fresh", tmp_path)
    assert (tmp_path / "README.md").read_text() == "mine"


async def test_the_manual_shows_the_scaffold_and_a_watcher_that_works(tmp_path):
    template = files("blackboard.agents").joinpath("templates", "agent.py.in").read_text()
    shown = documented("plugins.md", "class UnfinishedAgent")
    assert template.replace("$Class", "UnfinishedAgent").replace("$agent", "unfinished") == shown
    scaffold("unfinished", tmp_path)
    assert documented("plugins.md", "entry-points") in (tmp_path / "pyproject.toml").read_text()

    names = {}
    exec(documented("plugins.md", "class WordCount"), names)
    async with sandbox(names["WordCount"]) as team:
        await team.board.put("notes/a", "one two three")
        assert (await team.written("counts/notes/a")).value == 3
