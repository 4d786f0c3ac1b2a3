"""Checking that what is cited exists, may be read by the one who cites it, and says what is quoted."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from blackboard.board import Caller, Event, Reference, View
from blackboard.board.limits import check_key
from blackboard.board.shapes import Version
from blackboard.errors import Problem

# A JSON string, and the colon that makes it a field's name. Reading the text and not a decoded value keeps
# numbers that no float can hold out of the way.
_STRING = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')


class Evidence(Struct, forbid_unknown_fields=True):
    """To say that something is missing from an entry, cite it without a quote."""

    key: str
    version: Version
    quote: Annotated[str, Meta(max_length=20_000)] | None = None


Citations = Annotated[list[Evidence], Meta(max_length=50)]


@lru_cache(maxsize=8)
def _strings(json: bytes) -> list[str]:
    texts = b",".join(text for text, is_name in _STRING.findall(json) if not is_name)
    return msgspec.json.decode(b"[" + texts + b"]", type=list[str])


def forget_texts() -> None:
    """After an erasure."""
    _strings.cache_clear()


def holds_quote(event: Event, quote: str) -> bool:
    return event.value is not None and any(quote in text for text in _strings(event.value))


def references(evidence: Sequence[Evidence]) -> tuple[Reference, ...]:
    return tuple(dict.fromkeys(Reference(item.key, item.version) for item in evidence))


def not_grounded(detail: str) -> Problem:
    return Problem(422, "not_grounded", detail)


async def check_evidence(view: View, caller: Caller, space: str, evidence: Sequence[Evidence]) -> list[Event]:
    """Return the cited versions. They never change, so this can be done before the write."""
    cited = []
    for position, item in enumerate(evidence):
        where = f"evidence[{position}]"
        check_key(item.key, view.settings)
        event = await view.version(space, item.key, item.version)
        if event is None or event.value is None or not caller.may_read(event):
            raise not_grounded(
                f"{where}: there is no version {item.version} of {item.key} that you may read."
            )
        if event.audience is not None:
            raise not_grounded(f"{where}: {item.key} is private, and citing it would show it to others.")
        if item.quote is not None and not (item.quote.strip() and holds_quote(event, item.quote)):
            raise not_grounded(
                f"{where}: the quote is not in version {item.version} of {item.key}. "
                "Copy it exactly, or leave it out to say that something is missing."
            )
        cited.append(event)
    return cited
