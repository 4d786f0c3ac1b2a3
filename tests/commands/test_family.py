"""What all commands have in common."""

import asyncio
import os

import click
import pytest
from click.testing import CliRunner
from support.manual import every_command
from support.servers import command

from blackboard.cli import COMMANDS, main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, on a data folder of its own."""
    monkeypatch.chdir(tmp_path)
    unset = {name: None for name in os.environ if name.startswith("BLACKBOARD_")}
    runner = CliRunner(env=unset | {"BLACKBOARD_DATA": str(tmp_path / "data"), "BLACKBOARD_EMBEDDER": "none"})
    return lambda line: runner.invoke(main, line, prog_name="blackboard", catch_exceptions=False)


def test_the_same_flags_everywhere():
    faults = []
    for name, each in every_command().items():
        options = {option.opts[0]: option for option in each.params if isinstance(option, click.Option)}
        faults += [f"{name} {flag} has no help" for flag, option in options.items() if not option.help]
        if "--space" in options and "-s" not in options["--space"].opts:
            faults.append(f"{name} lacks -s")
        if "--url" in options and not {"--token", "--data"} <= options.keys():
            faults.append(f"{name} lacks --token or --data")
        if "--format" in options and not {"text", "json"} <= set(options["--format"].type.choices):
            faults.append(f"{name} lacks a format")
    assert not faults


def test_help_lists_every_command_under_a_heading(run):
    shown = run("--help").output
    assert all(f"\n  {name} " in shown for name in COMMANDS)
    assert shown.index("Review and decide:") < shown.index("\n  review ") < shown.index("Run a server:")
    assert run("help").output == shown
    assert run("help rules tune").output == run("rules tune --help").output


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("reveiw", 2, "Did you mean 'review'"),
        ("rules tuen", 2, "Did you mean 'tune'"),
        ("review absent.md", 1, "absent.md cannot be read"),
        ("restore absent.backup", 1, "There is no file absent.backup"),
        ("verify .", 1, "There is no file ."),
        ("upload key absent.csv", 1, "There is no file absent.csv"),
        ("rules check absent.yaml", 1, "Cannot read the rule file"),
        ("usage --since Monday", 2, "or an age such as"),
        ("backup board.backup", 1, "There is no board"),
        ("list", 1, "Start one with `blackboard serve`"),
        ("list --url http://127.0.0.1:1", 1, "needs a token"),
        ("list --data postgresql://ana:hunter2@db/board", 2, "goes after --database"),
    ],
)
def test_a_likely_mistake_gets_one_line(run, line, code, says):
    result = run(line)
    assert result.exit_code == code and says in result.stderr.splitlines()[-1]
    assert "hunter2" not in result.output


async def test_a_wrong_token_is_explained_in_flags(server):
    code, _, err = await command("inbox", "--url", server.url, "--token", "stale")
    assert code == 1 and "BLACKBOARD_TOKEN" in err


def test_a_folder_whose_server_has_stopped_is_opened_and_the_only_space_needs_no_name(run, tmp_path):
    from blackboard.store.sqlite import SqliteStore

    asyncio.run(SqliteStore(tmp_path / "data", 100).close())
    assert "spaces add" in run("list").stderr
    run("spaces add team")
    run("put plan 7")
    assert run("get plan").stdout == "7\n"
    assert "No server is running" in run("watch").stderr
    assert "up to 64 letters" in run("people add 'Dee Dee'").stderr
    assert "no space taem" in run("people add dee -s taem").stderr
    assert run("people add dee -s team").exit_code == 0
    run("spaces add other")
    assert "Yours are other, team" in run("get plan").stderr
