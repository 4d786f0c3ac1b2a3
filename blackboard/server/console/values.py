"""JSON values as people read them. A number is shown as it was written, and never through a float."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from markupsafe import Markup, escape
from msgspec import Raw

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
