"""``blackboard review`` as a user runs it."""

import json
import os
import shlex
import subprocess
import sys
import tempfile

import pytest
from support.servers import ADMIN_TOKEN, clean_environment, command

GERMAN = "# Export\n\nDie Links sind signiert und laufen nach sieben Tagen ab. \x1b[2J\n"


def at_a_terminal(*arguments, typed):
    pty = pytest.importorskip("pty")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed.encode())
    out = tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(
        [sys.executable, "-m", "blackboard", *map(str, arguments)],
        stdin=terminal,
        stderr=terminal,
        stdout=out,
        env=clean_environment(),
    )
    os.close(terminal)
    screen = b""
    with open(keyboard, "rb", buffering=0) as shown:
        try:
            while more := shown.read(4096):
                screen += more
        except OSError:
            pass  # How Linux says that the terminal has closed.
    with out:
        process.wait()
        out.seek(0)
        return process.returncode, out.read().decode(), screen.decode()


async def test_the_report_opens_with_one_screen_and_its_resume_command_asks_the_person(example, tmp_path):
    code, out, _ = await command(
        "review", example, "--data", tmp_path, "--no-input", PYTHONIOENCODING="ascii"
    )
    top, _, rest = out.partition("\nEvidence\n")
    assert code == 4 and top.startswith("design.md: waiting for a person") and top.count("\n") <= 24
    assert (
        "not found" in top and top.index("Missing, or put in") < top.index("disagreed") and "line 49" in rest
    )

    resume, record = (shlex.split(line)[3:] for line in out.splitlines()[-3::2])
    code, out, screen = at_a_terminal(*resume, "--format", "json", typed="nonsense\n1\nIt is enough.\n")
    report = json.loads(out)
    assert (code, report["outcome"]) == (3, "changes_requested") and "The old download button" in screen
    assert [each["ruling"]["reason"] for each in report["questions"] if each["ruling"]] == ["It is enough."]
    code, out, _ = await command(*record)
    assert code == 0 and "admin ruled covered" in out and "Add “Rollout and rollback”" in out


def test_another_language_is_not_checked_and_at_most_five_things_are_asked(tmp_path):
    (tmp_path / "de.md").write_text(GERMAN)
    code, out, screen = at_a_terminal(
        "review", tmp_path / "de.md", "--data", tmp_path / "data", typed="\n" * 9
    )
    assert code == 4 and "Cannot check" in out and "missing" not in out.lower()
    assert screen.count("Your ruling") == 5


async def test_a_file_or_model_that_cannot_be_used_gets_one_line(example, tmp_path):
    for arguments in ([tmp_path / "absent.md"], [example, "--model", "nonsense"]):
        code, out, err = await command("review", *arguments, "--data", tmp_path / "data")
        assert (code, out, err.count("\n")) == (1, "", 1)


async def test_on_a_running_server_guests_are_told_its_public_address(spawn, example, tmp_path):
    server = await spawn("--public-url", "https://board.example", agents=True)
    (rules := tmp_path / "rules.yaml").write_text("checklist: {scope: null}")
    arguments = "review", example, "--url", server.url, "--invite", "bo", "--rules", rules, "--format", "json"
    code, out, err = await command(*arguments, BLACKBOARD_TOKEN=ADMIN_TOKEN)
    assert (code, json.loads(out)["awaited_people"], len(json.loads(out)["questions"])) == (4, ["bo"], 9)

    token = err.partition("privately: ")[2].split()[0]
    join = next(line for line in err.splitlines() if line.endswith("--in-person")).partition("blackboard ")[2]
    assert "--url https://board.example" in join
    join = shlex.split(join.replace("https://board.example", server.url))
    assert (await command(*join, BLACKBOARD_TOKEN=token))[0] == 0
