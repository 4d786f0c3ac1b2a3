"""Showing entries to a model as data."""

import hashlib
from collections.abc import Iterator
from typing import Any

from blackboard.agents import Entry


def strings_in(value: Any) -> Iterator[str]:
    """The texts that a quote may come from."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from strings_in(part)


def text_of(entry: Entry) -> str:
    """Text as it is, a document by its ``text``, and anything else as JSON."""
    value = entry.value
    if isinstance(value, dict) and isinstance(value.get("text"), str):
        return str(value["text"])
    return value if isinstance(value, str) else bytes(entry.json).decode()


def fenced(text: str) -> str:
    """Between marker lines. A text cannot hold its own hash, so it cannot close them and speak for us."""
    marker = "=====" + hashlib.sha256(text.encode()).hexdigest()[:16]
    return f"{marker}\n{text}\n{marker}"
