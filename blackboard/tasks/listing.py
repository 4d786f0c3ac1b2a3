"""The index by which a space's tasks are listed."""

from collections.abc import AsyncIterator

from blackboard.board import View
from blackboard.board.view import in_turns
from blackboard.store import KeyRange
from blackboard.tasks.records import TASKS, Task

_LAST_REVISION = 16**12 - 1
_STRIDE = 250


def _rows(space: str) -> str:
    return f"tasks/{space}/"


def listing_row(space: str, id: str) -> str:
    """The newest task sorts first."""
    return f"{_rows(space)}{_LAST_REVISION - int(id[1:]):012x}"


async def newest_first(view: View, space: str, after: str | None) -> AsyncIterator[Task]:
    start = listing_row(space, after) if after else None
    while rows := await view.scan_rows(KeyRange.under(_rows(space), start), _STRIDE):
        start, addresses = rows[-1].key, [(space, TASKS + row.value.decode()) for row in rows]
        await view.prefetch(addresses)
        async for address in in_turns(addresses, _STRIDE):
            if task := await view.load(*address, Task):
                yield task
