"""A document as sections and passages, each an exact piece of its text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import Literal

from msgspec import Struct

from blackboard.text.blocks import LABEL_LEVEL, Kind, markdown_blocks, underlined_blocks

Format = Literal["markdown", "rst", "text"]

LONGEST_PASSAGE = 1200
LONGEST_TITLE = 200

_LINE_END = re.compile(r"\r\n?|\n")
_SENTENCE_END = re.compile(
    r"(?<!\be\.g)(?<!\bi\.e)(?<!\d)[.!?][)\"'*]?(?=\s)|(?<=[^\n]{4}\d)\.(?=\s)|[。！？；]"
)
_LINK = re.compile(r"\[[^\[\]\n]{0,300}\](?:\([^()\s]{0,500}\)|: *\S+)|https?://\S+")
_RUN_IN_HEADING = re.compile(r"[-*+\d. ]*\**([^\n:：.*,，]{2,30})(?:[:：](?!:)\**|\.\*\*|\*\*[:：])\s*")
_WORD = re.compile(r"[^\W\d_]")


class Passage(Struct, frozen=True):
    """A paragraph, list item, table or piece of code. ``text`` is exactly what stands at ``start``."""

    text: str
    start: int
    line: int
    kind: Kind
    headings: tuple[str, ...]
    """The titles that it stands under, outermost first."""

    @property
    def last_line(self) -> int:
        return self.line + len(_LINE_END.findall(self.text))

    @property
    def label(self) -> tuple[str, str] | None:
        """For a passage like "Security: links are signed", the label and the rest."""
        found = _RUN_IN_HEADING.match(self.text)
        return (found[1], self.text[found.end() :]) if found else None


class Section(Struct):
    """A heading and its passages up to the next heading. Text before any heading has level 0."""

    title: str
    level: int
    line: int
    headings: tuple[str, ...]
    passages: list[Passage]


class Document:
    """A text whose structure is worked out when it is first asked for."""

    def __init__(self, text: str, format: Format = "markdown") -> None:
        self.text = text
        self.format = format

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(end.end() for end in _LINE_END.finditer(self.text))]

    @cached_property
    def sections(self) -> list[Section]:
        return _sections(self.text, self.format, self._line_starts)

    @cached_property
    def passages(self) -> list[Passage]:
        return [passage for section in self.sections for passage in section.passages]

    @cached_property
    def everything(self) -> list[Passage]:
        """The passages, and each line that was only guessed to be a heading and has nothing under it."""
        found: list[Passage] = []
        bounds = [*self._line_starts, len(self.text)]
        for section, following in zip_longest(self.sections, self.sections[1:]):
            found += section.passages
            guessed = self.format == "text" or section.level == LABEL_LEVEL
            if guessed and not (section.passages or (following and following.level > section.level)):
                start, end = bounds[section.line - 1], bounds[section.line]
                found += [
                    Passage(self.text[first:last], first, section.line, "prose", section.headings[:-1])
                    for first, last in _pieces(self.text, start, end)
                ]
        return found

    @property
    def prose(self) -> list[Passage]:
        """The passages that say something: no code, comments or lists of links."""
        return [passage for passage in self.passages if passage.kind in ("prose", "table")]

    @property
    def title(self) -> str | None:
        """The first heading, if all others stand under it."""
        headed = [section for section in self.sections if section.level]
        if len(headed) > 1 and any(section.level <= headed[0].level for section in headed[1:]):
            return None
        return headed[0].title if headed and headed[0] is self.sections[0] else None

    @property
    def topic_titles(self) -> list[str]:
        """The distinct titles of its sections. The document's own names no one topic, and is left out."""
        sections = self.sections[1:] if self.title else self.sections
        return list(dict.fromkeys(section.title for section in sections if section.level))

    def line_of(self, quote: str) -> int | None:
        """The line on which ``quote`` first stands, counted from 1."""
        start = self.text.find(quote)
        return None if start < 0 else bisect_right(self._line_starts, start)

    def exact(self, quote: str) -> str | None:
        """``quote`` as the text has it, where the two differ at most in spaces and line breaks."""
        words = quote.split()
        if not words or quote in self.text:
            return quote.strip() or None
        # A pattern with gaps in it would take quadratic time on a repetitive text.
        wanted = " ".join(words)
        start = self._squeezed.find(wanted)
        if start < 0:
            return None
        return self.text[self._unsqueezed(start) : self._unsqueezed(start + len(wanted) - 1) + 1]

    @cached_property
    def _squeezed(self) -> str:
        return " ".join(self.text.split())

    @cached_property
    def _word_starts(self) -> list[int]:
        return [word.start() for word in re.finditer(r"\S+", self.text)]

    def _unsqueezed(self, position: int) -> int:
        """Where a character of a word of the squeezed text stands in the text itself."""
        word = self._squeezed.count(" ", 0, position)
        return self._word_starts[word] + position - (self._squeezed.rfind(" ", 0, position) + 1)


def split(text: str, format: Format = "markdown") -> Document:
    """Split ``text`` in time proportional to its length. No passage is longer than 1,200 characters."""
    return Document(text, format)


def _sections(text: str, format: Format, starts: list[int]) -> list[Section]:
    # Text copied from a web page has no-break spaces after its marks. Passages are cut from `text` itself.
    lines = _LINE_END.split(text.removeprefix("\ufeff").replace("\xa0", " "))
    bounds = [*starts, len(text)]
    blocks = (
        markdown_blocks(lines) if format == "markdown" else underlined_blocks(lines, plain=format == "text")
    )
    sections = [Section("", 0, 1, (), [])]
    enclosing: list[Section] = []
    for block in blocks:
        if block.level:
            enclosing = [section for section in enclosing if section.level < block.level]
            title = block.title[:LONGEST_TITLE]
            headings = (*(section.title for section in enclosing), title)
            sections.append(Section(title, block.level, block.first + 1, headings, []))
            enclosing.append(sections[-1])
            continue
        for start, end in _pieces(text, bounds[block.first], bounds[block.last]):
            piece = text[start:end]
            kind = "links" if block.kind == "prose" and _mostly_links(piece) else block.kind
            passage = Passage(piece, start, bisect_right(starts, start), kind, sections[-1].headings)
            sections[-1].passages.append(passage)
    return sections if sections[0].passages else sections[1:]


def sentences(text: str) -> list[str]:
    """The sentences of ``text``, each an exact piece of it."""
    ends = [end.end() for end in _SENTENCE_END.finditer(text)]
    pieces = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [piece for piece in pieces if piece]


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cut a long block after a sentence, else a line, else a word. Surrounding space is left out."""
    while start < end:
        window = text[start : min(end, start + LONGEST_PASSAGE)]
        if end - start > LONGEST_PASSAGE:
            sentence = max((found.end() for found in _SENTENCE_END.finditer(window)), default=0)
            cuts = (sentence, window.rfind("\n"), window.rfind(" "), LONGEST_PASSAGE)
            window = window[: next(cut for cut in cuts if cut > LONGEST_PASSAGE // 3)]
        if window.strip():
            yield start + len(window) - len(window.lstrip()), start + len(window.rstrip())
        start += len(window)


def _mostly_links(text: str) -> bool:
    rest, links = _LINK.subn("", text)
    return links > 0 and len(_WORD.findall(rest)) < 12 * links and len(rest) < len(text) / 3
