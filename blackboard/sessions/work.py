"""Rows that say what awaits a seat: an opinion, a mediation, or its part in a brainstorm."""

from collections.abc import AsyncIterator

from blackboard.arbiter import Seat
from blackboard.board import Caller, Event, View

WORK_ITEMS = 100
"""The most of one kind that an agent is shown at a time."""


def work_row(kind: str, seat: Seat, space: str, id: str) -> str:
    return f"{kind}/{seat.agent}/{seat.person}/{space}/{id}"


async def work_of(view: View, caller: Caller, kind: str, prefix: str) -> AsyncIterator[Event]:
    """The entries under ``prefix`` that the caller's rows of one kind point to, up to a page of them."""
    addresses = [(space, prefix + id) async for space, id in _awaited(view, caller, kind)]
    await view.prefetch(addresses)
    room = view.settings.page_bytes
    for address in addresses:
        if room > 0 and (event := await view.get(*address)):
            room -= len(event.value or b"")
            yield event


async def _awaited(view: View, caller: Caller, kind: str) -> AsyncIterator[tuple[str, str]]:
    if not caller.may("answer"):
        return
    prefix, left = f"{kind}/{caller.actor}/{caller.principal}/", WORK_ITEMS
    # A token for a few spaces must not pay for the work that its agent has in all the others.
    few = caller.spaces is not None and len(caller.spaces) <= 8
    for scope in [f"{space}/" for space in sorted(caller.spaces or ())] if few else [""]:
        async for row in view.rows(prefix + scope, stride=WORK_ITEMS):
            space, _, id = row.key.removeprefix(prefix).partition("/")
            if caller.may_enter(space):
                yield space, id
                if not (left := left - 1):
                    return
