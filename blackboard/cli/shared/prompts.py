"""Reading what a person types or pipes in."""

import asyncio
import sys
import threading
from concurrent.futures import Future

import click

from blackboard.cli.shared.signals import interruptible
from blackboard.cli.shared.terminal import printable
from blackboard.errors import Problem


async def read_line(prompt: str) -> str | None:
    """What was typed, or None at the end of input. Other work goes on meanwhile."""
    click.echo(printable(prompt), nl=False, err=True)
    typed: Future[bytes] = Future()
    typed.set_running_or_notify_cancel()

    # A daemon thread on the bare descriptor, so that Ctrl-C ends the program without waiting for a line.
    def read() -> None:
        try:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keyboard:
                typed.set_result(keyboard.readline())
        except OSError:
            typed.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    line = await asyncio.wrap_future(typed)
    if not (line and sys.stdin.isatty()):
        click.echo(err=True)
    return line.decode(errors="replace").strip() if line else None


def read_all() -> bytes:
    with interruptible():
        return sys.stdin.buffer.read()


def read_secret(what: str) -> str:
    """Ask for it unseen, or take it from a pipe, so that it stays out of the shell's history."""
    try:
        with interruptible():
            given: str = (
                click.prompt(f"{what} (not shown)", hide_input=True, err=True)
                if sys.stdin.isatty()
                else read_all().decode("utf-8-sig")
            )
    except UnicodeError as error:
        raise Problem(400, "bad_text", f"{what} on standard input is not UTF-8.") from error
    if not given.strip():
        raise Problem(400, "no_secret", f"{what} is missing. Type it when asked, or pipe it in.")
    return given.strip()
