"""Commands at a real terminal: completion, progress and Ctrl-C."""

import asyncio
import fcntl
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from support.servers import clean_environment, command, eventually

from blackboard.cli.shared.progress import working

PROGRAM = Path(sys.executable).with_name("blackboard")
ENVIRONMENT = clean_environment(PATH=f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}", TERM="xterm")


def needs(shell):
    there = shutil.which(shell) and PROGRAM.exists()
    return pytest.mark.skipif(not there, reason=f"needs {shell} and an installation")


class Terminal:
    def __init__(self, screen, process):
        self.screen, self.process, self.shown = screen, process, ""

    def type(self, text):
        os.write(self.screen, text.encode())

    def shows(self, text):
        while text not in self.shown:
            assert select.select([self.screen], [], [], 60)[0], self.shown
            self.shown += os.read(self.screen, 4096).decode(errors="replace")


@contextmanager
def terminal(*arguments, **variables):
    screen, device = pty.openpty()
    with subprocess.Popen(
        arguments,
        stdin=device,
        stdout=device,
        stderr=device,
        env=ENVIRONMENT | variables,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            yield Terminal(screen, process)
        finally:
            process.kill()
            os.close(screen)
            os.close(device)


@needs("bash")
def test_bash_completes():
    script = """
        eval "$(blackboard completion bash)"
        compopt() { echo "$2"; }
        tab() { COMP_WORDS=(blackboard "$@"); COMP_CWORD=$#; COMPREPLY=()
                _blackboard_completion blackboard; echo "${COMPREPLY[*]}"; }
        tab rev; tab review x --stage f; tab rules check te; tab inbox a; tab help rules tu
    """
    done = subprocess.run(["bash", "-c", script], env=ENVIRONMENT, capture_output=True, text=True)
    # "default" hands the word to bash, which completes it as a path.
    assert done.stdout.split() == ["review", "final", "default", "answer", "tune"], done.stderr


@needs("zsh")
def test_zsh_completes():
    with terminal("zsh", "--no-rcs") as zsh:
        zsh.type('autoload compinit; compinit -uD; eval "$(blackboard completion zsh)"; PS1=re""ady\n')
        zsh.shows("ready")
        zsh.type("blackboard rules tu\t")
        zsh.shows("tune")


@needs("fish")
def test_fish_completes(tmp_path):
    script = "blackboard completion fish | source; complete --do-complete 'blackboard rules tu'"
    done = subprocess.run(
        ["fish", "--no-config", "-c", script], env=ENVIRONMENT | {"HOME": tmp_path}, capture_output=True
    )
    assert done.stdout.startswith(b"tune\t"), done.stderr


def test_progress_is_drawn_on_a_terminal_alone_and_then_cleared(capfd):
    script = f"from {working.__module__} import working\nwith working('[b]Work') as to: to(0.5); input()"
    with terminal(sys.executable, "-c", script) as screen:
        screen.shows("[b]Work")
        screen.shows("50%")
        screen.type("\n")
        screen.shows("\x1b[?25h")  # The cursor is back.
        assert screen.process.wait(60) == 0
    with working("Work") as reached:
        reached(0.5)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("line", "prompt"), [("erase", "The secret"), ("people remove bo", "Go on?")])
async def test_one_ctrl_c_ends_a_prompt(line, prompt):
    # Neither gets as far as a request.
    nowhere = {"BLACKBOARD_URL": "http://127.0.0.1:0", "BLACKBOARD_TOKEN": "unused"}
    with terminal(sys.executable, "-m", "blackboard", *line.split(), **nowhere) as screen:
        screen.shows(prompt)
        await eventually(lambda: psutil.Process(screen.process.pid).status() == psutil.STATUS_SLEEPING)
        screen.type("\x03")
        screen.shows("Stopped.")
        assert screen.process.wait(60) == 130


@pytest.mark.parametrize(
    ("line", "stop", "code"),
    [("serve --port 0", signal.SIGHUP, 0), ("review design.md --model {model}", signal.SIGINT, 130)],
    ids=["serve", "review"],
)
async def test_ctrl_c_or_closing_the_terminal_leaves_no_worker(tmp_path, line, stop, code):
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
            workers = await eventually(lambda: psutil.Process(process.pid).children())
        finally:
            # A terminal sends it to the whole group.
            os.killpg(process.pid, stop)
        err = (await process.communicate())[1].decode()
        assert process.returncode == code and "Traceback" not in err, err
        assert not [each for each in workers if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert (await command("verify", "--data", tmp_path / "data"))[0] == 0
