"""What all commands have in common."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support.manual import every_command
from support.servers import clean_environment, command, eventually

from blackboard.cli import COMMANDS, main

PROGRAM = Path(sys.executable).with_name("blackboard")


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

    asyncio.run(SqliteStore(tmp_path / "data").close())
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


@pytest.mark.skipif(not (shutil.which("bash") and PROGRAM.exists()), reason="needs bash and an installation")
def test_completion():
    script = """
        eval "$(blackboard completion bash)"
        compopt() { echo "$2"; }
        tab() { COMP_WORDS=(blackboard "$@"); COMP_CWORD=$#; COMPREPLY=()
                _blackboard_completion blackboard; echo "${COMPREPLY[*]}"; }
        tab rev; tab rules tu; tab review x --stage f; tab rules check te
    """
    environment = clean_environment(PATH=f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}")
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    # "default" hands the word to bash, which completes it as a path.
    assert done.stdout.split() == ["review", "tune", "final", "default"], done.stderr


def processes_below(pid):
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True).splitlines()
    return [int(line.split()[0]) for line in listed if int(line.split()[1]) == pid]


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return not state.strip() or state.strip().startswith("Z")


@pytest.mark.skipif(not shutil.which("ps"), reason="needs ps")
@pytest.mark.parametrize(
    ("line", "code"),
    [("serve --port 0", 0), ("review design.md --model {model}", 130)],
    ids=["serve", "review"],
)
async def test_ctrl_c_leaves_no_worker_behind(tmp_path, line, code):
    (tmp_path / "design.md").write_text("# Design\n\nWe ship on Monday.\n")
    asked = asyncio.Event()

    async def stall(reader, writer):
        asked.set()
        await reader.read()
        writer.close()

    async with await asyncio.start_server(stall, "127.0.0.1", 0) as stalling:
        url = f"http://127.0.0.1:{stalling.sockets[0].getsockname()[1]}"
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "blackboard", *line.format(model=f"anthropic:slow@{url}").split()),
            cwd=tmp_path,
            env=clean_environment(BLACKBOARD_DATA=str(tmp_path / "data")),
            stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            process_group=0,
        )
        try:
            if code:
                await asyncio.wait_for(asked.wait(), 60)
            workers = await eventually(lambda: processes_below(process.pid))
        finally:
            # A terminal sends it to the whole group.
            os.killpg(process.pid, signal.SIGINT)
        err = (await process.communicate())[1].decode()
        assert process.returncode == code and "Traceback" not in err, err
        assert all(map(has_ended, workers))
    assert (await command("verify", "--data", tmp_path / "data"))[0] == 0
