"""What waits for whom, from the rows that inboxes and queues are kept in."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from blackboard.board import Board, Caller, Row
from blackboard.board.shapes import moment
from blackboard.board.view import value_of
from blackboard.sessions.escalations import ESCALATIONS, Escalation, space_of
from blackboard.sessions.panels.questions import QUESTIONS
from blackboard.sessions.session import SESSIONS
from blackboard.store import Address, KeyRange

MOST_ROWS = 20_000
"""Of each kind. Counts stop there, so that a flood cannot stall the server."""
_DATED = 200
"""Of one agent's queue, how many items are read to find the oldest."""

Kind = Literal["ruling", "opinion", "brainstorm", "message", "step"]
_SEATED: dict[str, tuple[Kind, str]] = {
    "awaited": ("opinion", QUESTIONS),
    "stage": ("brainstorm", SESSIONS),
}


class Wait(Struct, kw_only=True):
    """Things of one kind that wait for a person or an agent, or for any agent with a capability."""

    kind: Kind
    on: str | None
    person: str | None = None
    """Whom that agent acts for."""
    capability: str | None = None
    count: int
    since: datetime
    space: str
    key: str
    """Of the one that has waited longest."""


async def _rows(board: Board, prefix: str) -> list[Row]:
    return await board.scan_rows(KeyRange.under(prefix), MOST_ROWS)


async def _rulings(board: Board, caller: Caller) -> list[Wait]:
    ids = {row.key.rpartition("/")[2] for row in await _rows(board, "inbox/")}
    addresses = [(space_of(id), ESCALATIONS + id) for id in ids if caller.may_enter(space_of(id))]
    await board.prefetch(addresses)
    by_person: dict[str, list[tuple[datetime, str, str]]] = defaultdict(list)
    for address in addresses:
        if (event := await board.get(*address)) and caller.in_audience(event):
            escalation = value_of(event, Escalation)
            by_person[escalation.person].append((escalation.opened_at or moment(event.time), *address))
    return [
        Wait(kind="ruling", on=person, count=len(items), since=since, space=space, key=key)
        for person, items in by_person.items()
        for since, space, key in [min(items)]
    ]


Queue = tuple[Kind, str | None, str | None, str | None]


def _steps(rows: list[Row]) -> Iterator[tuple[Queue, Address]]:
    for row in rows:
        _, space, wanted, person, _ = row.key.split("/")
        if wanted.startswith("="):
            yield ("step", wanted[1:], person, None), (space, row.value.decode())
        elif person == "*":
            yield ("step", None, None, wanted), (space, row.value.decode())


async def _queued(board: Board, caller: Caller) -> dict[Queue, list[Address]]:
    items = list(_steps(await _rows(board, "queue/")))
    for name, (kind, prefix) in _SEATED.items():
        for row in await _rows(board, f"{name}/"):
            _, agent, person, space, id = row.key.split("/")
            items.append(((kind, agent, person, None), (space, prefix + id)))
    for row in await _rows(board, "mail/"):
        _, space, agent, person, _ = row.key.split("/")
        items.append((("message", agent, person, None), (space, row.value.decode())))
    queues: dict[Queue, list[Address]] = defaultdict(list)
    for queue, address in items:
        if caller.may_enter(address[0]):
            queues[queue].append(address)
    return queues


async def waits(board: Board, caller: Caller) -> list[Wait]:
    """The longest first. An item has waited since it last changed."""
    found = await _rulings(board, caller)
    queued = await _queued(board, caller)
    await board.prefetch([address for addresses in queued.values() for address in addresses[:_DATED]])
    for (kind, agent, person, capability), addresses in queued.items():
        await board.prefetch(addresses[:_DATED])
        events = [event for address in addresses[:_DATED] if (event := await board.get(*address))]
        shown = [event for event in events if caller.in_audience(event)]
        if oldest := min(shown, key=lambda event: event.time, default=None):
            found.append(
                Wait(
                    kind=kind,
                    on=agent,
                    person=person,
                    capability=capability,
                    count=len(addresses) if len(shown) == len(events) else len(shown),
                    since=moment(oldest.time),
                    space=oldest.space,
                    key=oldest.key,
                )
            )
    return sorted(found, key=lambda wait: wait.since)
