"""Drawing a report's blocks on a terminal."""

from collections.abc import Iterable

import click
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from blackboard.cli.shared.terminal import printable
from blackboard.prose import one_line
from blackboard.sessions.records.pages import Block, Heading, Items, Paragraph, Quotes, as_html, as_markdown

_STYLES = {"plain": "", "good": "green", "bad": "red", "waiting": "yellow", "quiet": "dim"}
_WIDEST, _WIDEST_LABEL = 110, 24


def show(blocks: list[Block], format: str) -> None:
    """Print as ``text``, ``markdown`` or ``html``."""
    if format == "text":
        draw(blocks)
    else:
        # These are for files, which are UTF-8 whatever the locale.
        click.echo(printable(as_html(blocks) if format == "html" else as_markdown(blocks)).encode(), nl=False)


def draw(blocks: Iterable[Block], *, err: bool = False) -> None:
    console = Console(stderr=err, highlight=False)
    console.width = min(console.width, _WIDEST) if console.is_terminal else _WIDEST
    blocks = list(blocks)
    labels = [label for block in blocks if isinstance(block, Items) for label, _ in block.items]
    label_width = min(_WIDEST_LABEL, console.width // 3, max(map(cell_len, labels), default=10))
    with console.capture() as drawn:
        for position, block in enumerate(blocks):
            match block:
                case Heading(text, _, tone):
                    if position:
                        console.print()
                    console.print(_text(text, f"bold {_STYLES[tone]}"))
                case Paragraph(text, tone):
                    console.print(_text(text, _STYLES[tone]))
                case Items(items) if items:
                    console.print(_columns([(_text(a, "bold"), _text(b)) for a, b in items], label_width))
                case Quotes(quotes) if quotes:
                    rows = [
                        (_text(source, "cyan"), _text(f"“{quote}”", "italic")) for source, quote in quotes
                    ]
                    console.print(_columns(rows, label_width))
    text = "\n".join(line.rstrip() for line in drawn.get().splitlines())
    click.echo(text.encode(console.encoding, "replace").decode(console.encoding), err=err)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(one_line(text)), style)


def _columns(rows: list[tuple[Text, Text]], label_width: int) -> Padding:
    table = Table.grid(padding=(0, 2, 0, 0))
    table.add_column(width=label_width, overflow="fold")
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return Padding(table, (0, 0, 0, 2))
