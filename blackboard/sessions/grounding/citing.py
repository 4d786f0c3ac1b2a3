"""An index from entries to the questions that cite them, built so that uncited writes cost next to nothing.

A write first looks, in memory, at whether anything in its space was ever cited. Only then does its batch
ask the store, once, which of its keys were.
"""

from collections.abc import AsyncIterator, Iterable, Sequence
from hashlib import sha256

from blackboard.board import SYSTEM, Event, Origin, Transaction
from blackboard.sessions.grounding.evidence import Evidence


def _space_mark(space: str) -> str:
    return f"_cited/{space}"


def _key_mark(space: str, key: str) -> str:
    return f"cited/{space}/{sha256(key.encode()).hexdigest()[:32]}"


async def index(tx: Transaction, space: str, question: str, evidence: Iterable[Evidence]) -> None:
    for key in {item.key for item in evidence}:
        if await tx.get(SYSTEM, _space_mark(space)) is None:
            with tx.acting_as(Origin.of_server("evidence.index")):
                await tx.put(SYSTEM, _space_mark(space), {}, type="evidence.indexed")
        mark = _key_mark(space, key)
        tx.set_row(mark)
        tx.set_row(f"{mark}/{question}")


def forget(tx: Transaction, space: str, key: str, question: str | None) -> None:
    """That question no longer rests on the key. With None, no question does."""
    mark = _key_mark(space, key)
    tx.drop_row(mark if question is None else f"{mark}/{question}")


async def cited_changes(tx: Transaction, events: Sequence[Event]) -> list[Event]:
    """The last change in the batch of each entry that an opinion cites."""
    changes = {(e.space, e.key): e for e in events if e.version > 1 and e.key[0] != "_"}
    spaces = {space for space, _ in changes}
    citing = {space for space in spaces if await tx.get(SYSTEM, _space_mark(space))}
    if not citing:
        return []
    marks = {_key_mark(*address): event for address, event in changes.items() if event.space in citing}
    return [marks[mark] for mark in await tx.rows_at(marks)]


async def cited_among(tx: Transaction, space: str, keys: Iterable[str]) -> set[str]:
    marks = {_key_mark(space, key): key for key in keys}
    return {marks[mark] for mark in await tx.rows_at(marks)}


async def questions_citing(
    tx: Transaction, space: str, key: str, after: str, stride: int
) -> AsyncIterator[str]:
    prefix = f"{_key_mark(space, key)}/"
    async for row in tx.rows(prefix, prefix + after, stride):
        yield row.key.removeprefix(prefix)
