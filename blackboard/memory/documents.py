"""Remembering a document, as one item for each few paragraphs."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from blackboard.board import Transaction
from blackboard.board.content.context_policy import WITHHELD, shared_text
from blackboard.errors import Problem
from blackboard.memory import items
from blackboard.memory.items import MEMORY, Item
from blackboard.text import Format, split
from blackboard.text.document import LONGEST_PASSAGE


class Remembered(Struct):
    added: int
    kept: int
    forgotten: int


def pieces_of(whole: Item, format: Format, most: int) -> dict[str, Item]:
    """By id. An id follows from the owner, the source and the text, so a document can be added again."""
    text = whole.text if whole.tier == "private" else shared_text(whole.text)
    pieces = {
        _ids(whole) + items.digest(piece): replace(whole, text=piece, source=f"{whole.source}:{line}")
        for line, piece in _pieces(text, format)
    }
    if len(pieces) > most:
        raise Problem(422, "too_many_keys", f"This makes over {most} items (max_writes). Split the document.")
    return pieces


def _ids(whole: Item) -> str:
    return items.digest(whole.person, whole.tier, whole.task or "", whole.source) + "-"


def _pieces(text: str, format: Format) -> Iterator[tuple[int, str]]:
    """Each piece carries its headings, which often say what it is about."""
    for section in split(text, format).sections:
        groups: list[tuple[int, str]] = []
        for passage in section.passages:
            if passage.kind in ("comment", "links") or passage.text == WITHHELD:
                continue
            if groups and len(groups[-1][1]) + len(passage.text) < LONGEST_PASSAGE // 2:
                groups[-1] = groups[-1][0], f"{groups[-1][1]}\n\n{passage.text}"
            else:
                groups.append((passage.line, passage.text))
        title = " > ".join(section.headings)
        if title and not section.passages and format == "text":
            # In plain text, a short line that looks like a heading may be the whole note.
            yield section.line, title
        yield from ((line, f"{title}\n\n{body}" if title else body) for line, body in groups)


async def remember(tx: Transaction, space: str, whole: Item, pieces: dict[str, Item]) -> Remembered:
    """Make the items from this source match the document as it is now."""
    place, caller = items.home(space, whole), tx.origin.caller
    earlier = {event.key: event async for event in tx.entries(place, MEMORY + _ids(whole))}
    await tx.prefetch([(place, MEMORY + id) for id in pieces])
    outcome = Remembered(0, 0, 0)
    for id, piece in pieces.items():
        event = earlier.pop(MEMORY + id, None)
        known = items.read_item(event)
        if known is None:
            await items.store(tx, space, id, piece, type="memory.added")
            outcome.added += 1
            continue
        # A correction or confirmation made since then stands. Only the line may have moved.
        moved = replace(known, source=piece.source, sensitive=piece.sensitive)
        if moved != known and not (caller.is_agent and known.status == "confirmed"):
            await items.store(tx, space, id, moved, type="memory.corrected")
        outcome.kept += 1
    for key, event in earlier.items():
        if known := items.read_item(event):
            if known.tier != whole.tier:
                continue  # It has been promoted, and is no longer the document's alone.
            await items.check_may_change(tx, caller, event, known)
        await tx.delete(place, key, type="memory.forgotten")
        outcome.forgotten += 1
    return outcome
