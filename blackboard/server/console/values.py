"""JSON values as people read them. A number is shown as it was written, and never through a float."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from markupsafe import Markup, escape
from msgspec import Raw

_CONTEXT_LINES = 3
_MOST_COMPARED = 4000
"""Lines of each side, after what they share at both ends. Comparing takes the square of it."""
_WORDS_COMPARED_UP_TO = 2000
_UNUSUAL = re.compile(r"[^\t\n -~]")
_JOINERS = "\u200c\u200d"


class Literal(str):
    """The JSON text of something that is not a string."""


def tree(raw: Raw | bytes, depth: int = 8) -> Any:
    """Dictionaries and lists of strings. What lies deeper than ``depth`` stays JSON."""
    text = bytes(raw).strip()
    try:
        if text.startswith(b'"'):
            return msgspec.json.decode(text)
        if depth and text.startswith(b"{") and (fields := msgspec.json.decode(text, type=dict[str, Raw])):
            return {name: tree(part, depth - 1) for name, part in fields.items()}
        if depth and text.startswith(b"[") and (items := msgspec.json.decode(text, type=list[Raw])):
            return [tree(item, depth - 1) for item in items]
    except msgspec.DecodeError:  # Half of a surrogate pair is JSON, but no text.
        pass
    return Literal(text.decode())


def pretty(raw: Raw) -> str:
    return msgspec.json.format(bytes(raw), indent=2).decode()


def preview(raw: Raw, most: int = 140) -> str:
    text = " · ".join(filter(None, islice(leaves(tree(raw, depth=2)), 8)))
    return text if len(text) <= most else text[:most] + "…"


def visible(text: str) -> Markup:
    """Spell out the characters that hide or reorder text, since a ruling covers what was seen."""

    def spelt(found: re.Match[str]) -> str:
        hidden = unicodedata.category(found[0]) in ("Cc", "Cf") and found[0] not in _JOINERS
        return f'<span class="unseen">U+{ord(found[0]):04X}</span>' if hidden else found[0]

    return Markup(_UNUSUAL.sub(spelt, str(escape(text))))


def leaves(value: Any, path: str = "") -> Iterator[str]:
    """A line for each value, and for each line of a longer text."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, f"{path}[]")
    elif "\n" in value:
        yield from [f"{path}:"] * bool(path) + value.split("\n")
    else:
        yield f"{path}: {value}" if path else value


class Line(NamedTuple):
    kind: str
    """same, added, removed, or gap where unchanged lines are left out."""
    text: str


def _with_words_marked(line: str, other: str) -> Markup:
    ours, theirs = (re.findall(r"\w+|\W", each) for each in (line, other))
    parts = (
        (Markup("{}") if change == "equal" else Markup("<mark>{}</mark>")).format("".join(ours[start:end]))
        for change, start, end, _, _ in difflib.SequenceMatcher(None, ours, theirs).get_opcodes()
        if start < end
    )
    return Markup("").join(parts)


def _shared(old: list[str], new: list[str]) -> int:
    differing = (n for n, (before, after) in enumerate(zip(old, new, strict=False)) if before != after)
    return max(next(differing, min(len(old), len(new))) - _CONTEXT_LINES, 0)


def difference(old: list[str], new: list[str]) -> list[Line]:
    start = _shared(old, new)
    old, new = old[start:], new[start:]
    end = _shared(old[::-1], new[::-1])
    old, new = old[: len(old) - end], new[: len(new) - end]
    lines: list[Line] = []
    matcher = difflib.SequenceMatcher(None, old[:_MOST_COMPARED], new[:_MOST_COMPARED])
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        lines += [Line("gap", "⋯")] * bool(lines)
        for change, *bounds in group:
            before, after = old[bounds[0] : bounds[1]], new[bounds[2] : bounds[3]]
            if change == "equal":
                lines += [Line("same", text) for text in before]
                continue
            if len(before) == len(after) and sum(map(len, before + after)) < _WORDS_COMPARED_UP_TO:
                before, after = (
                    [*map(_with_words_marked, before, after)],
                    [*map(_with_words_marked, after, before)],
                )
            lines += [Line("removed", text) for text in before] + [Line("added", text) for text in after]
    if max(len(old), len(new)) > _MOST_COMPARED:
        lines.append(Line("gap", f"Only the first {_MOST_COMPARED:,} lines of the change were compared."))
    return lines


def changes(old: Raw, new: Raw) -> list[Line]:
    """By field, or as JSON where that hides it, as when 1 becomes "1"."""
    by_field = difference(list(leaves(tree(old))), list(leaves(tree(new))))
    return by_field or difference(pretty(old).split("\n"), pretty(new).split("\n"))
