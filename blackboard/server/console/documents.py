"""An entry as a document: its blocks, with quotes highlighted and notes beside them."""

import html
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from markupsafe import Markup
from msgspec import Struct

from blackboard.board import Entry
from blackboard.server.console import values
from blackboard.server.console.markup import PARSER, as_html, clean, highlighted
from blackboard.text import Document
from blackboard.text.blocks import underlined_blocks


class _Piece(NamedTuple):
    start: int
    end: int
    html: str
    cleaned: Markup
    is_heading: bool


class Block(Struct):
    html: Markup
    is_heading: bool
    quotes: list[tuple[str, str]] = []
    notes: list[Any] = []


def _markdown(text: str) -> Iterator[tuple[int, int, str, bool]]:
    tokens, opening = PARSER.parse(text), 0
    for position, token in enumerate(tokens):
        if token.level == 0 and token.nesting <= 0:
            first, last = tokens[opening].map or (0, 0)
            yield first, last, as_html(tokens[opening : position + 1]), token.type == "heading_close"
            opening = position + 1


def _underlined(lines: list[str], *, plain: bool) -> Iterator[tuple[int, int, str, bool]]:
    for block in underlined_blocks(lines, plain=plain):
        words = html.escape(block.title or "\n".join(lines[block.first : block.last]))
        if block.level:
            markup = f'<p class="h{min(block.level + 1, 3)}">{words}</p>'
        else:
            markup = f"<p>{words}</p>" if block.kind == "prose" else f"<pre>{words}</pre>"
        yield block.first, block.last, markup, bool(block.level)


@lru_cache(maxsize=16)
def _pieces(text: str, format: str) -> list[_Piece]:
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    if format == "fields":
        spans = [(n, n + 1, f"<p>{html.escape(line)}</p>", False) for n, line in enumerate(lines)]
    else:
        spans = list(_markdown(text) if format == "markdown" else _underlined(lines, plain=format != "rst"))
    return [
        _Piece(starts[first], starts[last], markup, clean(markup), heading)
        for first, last, markup, heading in spans
    ]


def text_of(entry: Entry) -> str | None:
    """The prose in an entry that is a document: a string, or an object with a `text`."""
    top = values.tree(entry.value, depth=1)
    text = top.get("text") if isinstance(top, dict) else top
    return text if type(text) is str else None


class Annotated:
    """A version of an entry with quotes in it, each with a note or None. A note's `tint` colours its quote.

    It is laid out when a template asks for its blocks, which is off the event loop.
    """

    def __init__(
        self, entry: Entry, quotes: Sequence[tuple[str, object]], *, each_note_once: bool = False
    ) -> None:
        """Without ``each_note_once``, a note stands by each of its quotes, wherever in the value that is."""
        self.entry, self._quotes, self._once = entry, quotes, each_note_once
        self._placed: set[int] = set()
        top = values.tree(entry.value, depth=1)
        fields = top if isinstance(top, dict) else {}
        name, self._format = fields.get("name") or fields.get("title"), str(fields.get("format", "markdown"))
        self.name = name if type(name) is str else entry.key

    def _source(self) -> tuple[str, str]:
        """What is no document, or is quoted outside its text, is laid out by field."""
        text = text_of(self.entry)
        if text is None or not (self._once or all(quote in text for quote, _ in self._quotes)):
            return "\n".join(values.leaves(values.tree(self.entry.value))), "fields"
        return text.replace("\r\n", "\n").replace("\r", "\n"), self._format

    @cached_property
    def blocks(self) -> list[Block]:
        text, format = self._source()
        document, pieces = Document(text), _pieces(text, format)
        blocks = [Block(piece.cleaned, piece.is_heading) for piece in pieces]
        for quote, note in self._quotes:
            if (self._once and id(note) in self._placed) or not (pieces and (exact := document.exact(quote))):
                continue
            end = (start := text.find(exact)) + len(exact)
            first = max(bisect_right(pieces, start, key=lambda piece: piece.start) - 1, 0)
            if note is not None and not any(each is note for each in blocks[first].notes):
                blocks[first].notes.append(note)
                self._placed.add(id(note))
            for position in range(first, bisect_left(pieces, end, key=lambda piece: piece.start)):
                piece = pieces[position]
                part = text[max(start, piece.start) : min(end, piece.end)]
                blocks[position].quotes.append((part, getattr(note, "tint", "plain")))
        for piece, block in zip(pieces, blocks, strict=True):
            if block.quotes:
                block.html = highlighted(piece.html, tuple(block.quotes))
        return blocks

    def holds(self, note: object) -> bool:
        return bool(self.blocks) and id(note) in self._placed

    def excerpts(self) -> list[Block]:
        """The blocks that are quoted, each under its heading."""
        shown: list[Block] = []
        heading = None
        for block in self.blocks:
            if block.quotes:
                shown += [heading, block] if heading and not block.is_heading else [block]
                heading = None
            elif block.is_heading:
                heading = block
        return shown
