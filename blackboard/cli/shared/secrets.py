"""Taking a secret without leaving it in the shell's history or the list of processes."""

import sys

import click

from blackboard.errors import Problem


def read_secret(what: str) -> str:
    """Ask for it unseen at a terminal, or take the first line of standard input."""
    if sys.stdin.isatty():
        typed: str = click.prompt(what, hide_input=True, err=True)
    else:
        typed = sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace")
    if not typed.strip():
        raise Problem(400, "no_secret", f"{what} is missing. Type it when asked, or pipe it in.")
    return typed.strip()
