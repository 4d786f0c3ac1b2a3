"""Asking at the terminal while other work goes on."""

import asyncio
import sys
import threading
from concurrent.futures import Future

import click

from blackboard.cli.shared.terminal import printable


async def read_line(prompt: str) -> str | None:
    """What was typed, or None at the end of input. The prompt goes to standard error, like progress."""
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
