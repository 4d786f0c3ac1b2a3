"""Finding the headings, paragraphs and code of a document, by line."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

Kind = Literal["prose", "code", "table", "links", "comment"]


class Block(NamedTuple):
    """Lines ``first`` up to but excluding ``last``, counted from 0. A heading has a ``level``."""

    first: int
    last: int
    kind: Kind = "prose"
    level: int = 0
    title: str = ""


# Below any heading that markup can declare, so that a mere label never closes a real section.
LABEL_LEVEL = 20

_BOLD_LINE = re.compile(r"(?:\*\*|__)([^*\n]{1,80}?)[:：]?(?:\*\*|__)[:：]?")
_ADORNMENT = re.compile(r"([=\-~^\"'`*+#_.:])\1{2,}")
_HASHES = re.compile(r"(#{1,6}) +(\S.*)")
_NUMBERED = re.compile(r"(\d+(?:\.\d+)*)[.)、]?\s|[一二三四五六七八九十]+、")
_CODE_DIRECTIVE = re.compile(r"\.\. +(code|code-block|sourcecode|raw|math|image|figure|contents)::")
_LINK_TARGET = re.compile(r"\.\. +[_\[|]|__ ")
_DIRECTIVE = re.compile(r"\.\. +[\w:-]+::")
_MARKDOWN_KINDS: dict[str, Kind] = {
    "paragraph_open": "prose",
    "fence": "code",
    "code_block": "code",
    "table_open": "table",
    "html_block": "prose",
}


def markdown_blocks(lines: list[str]) -> Iterator[Block]:
    from markdown_it import MarkdownIt  # Every server loads this module, and few split a document.

    # Only the block structure is wanted, and skipping inline markup is several times quicker.
    parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
    body = _after_front_matter(lines)
    tokens = parser.parse("\n" * body + "\n".join(lines[body:]))
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        first, last = token.map
        if token.type == "heading_open":
            yield Block(first, last, level=int(token.tag[1:]), title=tokens[index + 1].content)
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            yield Block(first, last, "comment")
        elif token.type == "paragraph_open" and (bold := _BOLD_LINE.fullmatch(lines[first].strip())):
            yield Block(first, first + 1, level=LABEL_LEVEL, title=bold[1])
            yield Block(first + 1, last)
        elif token.type in _MARKDOWN_KINDS:
            yield Block(first, last, _MARKDOWN_KINDS[token.type])


def _after_front_matter(lines: list[str]) -> int:
    if len(lines) > 2 and lines[0].rstrip() == "---" and re.match(r"[\w-]+:", lines[1]):
        return next((n + 1 for n in range(1, len(lines)) if lines[n].rstrip() == "---"), 0)
    return 0


def underlined_blocks(lines: list[str], *, plain: bool) -> Iterator[Block]:
    """reStructuredText, or with ``plain`` text whose headings may also be bare short lines."""
    styles: dict[tuple[str, bool], int] = {}
    nested: tuple[int, Kind] | None = None  # Lines indented deeper than this belong to a block of this kind.
    for first, last in _paragraphs(lines):
        if nested and _indent(lines[first]) > nested[0]:
            yield Block(first, last, nested[1])
            continue
        nested = None
        while heading := _underlined(lines, first, last, styles) or (plain and _bare(lines, first, last)):
            yield heading
            first = heading.last
        if first == last or _ADORNMENT.fullmatch("".join(lines[first:last]).strip()):
            continue
        kind = "prose" if plain else _rst_kind(lines[first].strip())
        yield Block(first, last, kind)
        ending = lines[last - 1].strip()
        if kind in ("code", "links", "comment"):
            nested = (_indent(lines[first]), kind)
        elif not plain and ending.endswith("::") and not ending.startswith(".. "):
            nested = (_indent(lines[last - 1]), "code")


def _paragraphs(lines: list[str]) -> Iterator[tuple[int, int]]:
    first = 0
    for written, run in groupby(lines, key=lambda line: bool(line.strip())):
        last = first + sum(1 for _ in run)
        if written:
            yield first, last
        first = last


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _rst_kind(opening: str) -> Kind:
    if _CODE_DIRECTIVE.match(opening) or opening.startswith(">>>"):
        return "code"
    if _LINK_TARGET.match(opening):
        return "links"
    if opening.startswith(("+-", "== ", "===")):
        return "table"
    if (opening + " ").startswith(".. ") and not _DIRECTIVE.match(opening):
        return "comment"
    return "prose"


def _underlined(lines: list[str], first: int, last: int, styles: dict[tuple[str, bool], int]) -> Block | None:
    """A heading's level is the order in which its style of adornment first appears."""
    overlined = first < last and bool(_ADORNMENT.fullmatch(lines[first].rstrip()))
    title = first + overlined
    if title + 1 >= last or not (rule := _ADORNMENT.fullmatch(lines[title + 1].rstrip())):
        return None
    level = styles.setdefault((rule[1], overlined), len(styles) + 1)
    return Block(first, title + 2, level=level, title=lines[title].strip())


def _bare(lines: list[str], first: int, last: int) -> Block | None:
    """A short line that is no sentence, and stands alone or is set off by capitals or a colon."""
    if first == last:
        return None
    line = lines[first].strip()
    if hashes := _HASHES.match(line):
        return Block(first, first + 1, level=len(hashes[1]), title=hashes[2])
    if len(line) > 60 or len(line.split()) > 7 or not line[0].isalnum() or line[-1] in ".,;!。，；！":
        return None
    if line[0].islower() or not (last == first + 1 or line.isupper() or line[-1] in ":："):
        return None
    numbered = _NUMBERED.match(line)
    level = 1 + (numbered[1] or "").count(".") if numbered else LABEL_LEVEL
    return Block(first, first + 1, level=level, title=line.rstrip(":："))
