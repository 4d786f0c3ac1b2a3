"""What changed between two texts, or two values, line by line."""

import difflib
import re
from typing import NamedTuple

from markupsafe import Markup
from msgspec import Raw

from blackboard.server.console.values import leaves, pretty, tree

_CONTEXT_LINES = 3
_MOST_COMPARED = 4000
"""Lines of each side, after what they share at both ends. Comparing takes the square of it."""
_WORDS_COMPARED_UP_TO = 2000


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
