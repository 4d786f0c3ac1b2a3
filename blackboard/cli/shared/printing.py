"""Printing text, JSON and tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import click
import msgspec

from blackboard.cli.shared.terminal import printable
from blackboard.client import encode
from blackboard.prose import one_line

Json = dict[str, Any]
"""An object as the server gave it."""


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def print_json(value: object, *, indent: int = 2) -> None:
    """An indent of 0 gives one line."""
    say(msgspec.json.format(encode(value), indent=indent).decode())


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "None.") -> None:
    """Aligned columns, a row to a line, with nothing cut."""
    from rich.cells import cell_len

    cells = [[printable(one_line("" if cell is None else cell)) for cell in row] for row in rows]
    if not cells:
        say(empty, err=True)
        return
    heading = [column.upper() for column in columns]
    widths = [max(map(cell_len, column)) for column in zip(heading, *cells, strict=True)]
    for row in (heading, *cells):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), bold=row is heading)
