"""Asking at the terminal while other work goes on."""

import asyncio
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import click

from blackboard.cli.terminal import printable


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


def as_answer(typed: str, options: Sequence[str]) -> str | float:
    """An option by its text in any letter case, or by its place in the list. With no options, a number."""
    if typed in options:
        return typed
    if not options:
        try:
            number = float(typed)
        except ValueError:
            number = float("nan")
        if abs(number) < float("inf"):
            return number
        raise ValueError("The answer must be a number, such as 12.5.")
    alike = [option for option in options if option.casefold() == typed.casefold()]
    if len(alike) == 1:
        return alike[0]
    if has_places(options) and typed.isdecimal() and 1 <= int(typed) <= len(options):
        return options[int(typed) - 1]
    raise ValueError(f"The answer must be one of: {', '.join(options)}.")


def has_places(options: Sequence[str]) -> bool:
    """Options that are numbers themselves are not numbered, or 2 could mean either."""
    return not any(option.isdecimal() for option in options)


def menu(options: Sequence[str]) -> str:
    if not options:
        return "a number"
    if has_places(options):
        return "  ".join(f"[{place}] {option}" for place, option in enumerate(options, 1))
    return " / ".join(options)
