"""A watcher's place, kept by the server so that the watcher needs no disk of its own."""

import msgspec

from blackboard.access.names import Name
from blackboard.board import Transaction
from blackboard.board.cursors import revision_of
from blackboard.board.shapes import Version
from blackboard.server.call import Body, Call
from blackboard.server.catalogue import Feature

feature = Feature("Watching")


class Bookmark(Body):
    cursor: str
    revision: Version = 0
    """The last event after the cursor that is dealt with, for a watcher that stopped inside a page."""


def _row(call: Call, space: str, name: str) -> str:
    return f"bookmark/{space}/{call.caller.principal}/{call.caller.actor}/{name}"


@feature.operation("PUT S/bookmarks/{name}", "bookmarks.put", action="read")
async def put_bookmark(call: Call, space: str, name: Name, body: Bookmark) -> None:
    """Keep a cursor under a name of your own. It makes no event."""
    await revision_of(call.board, body.cursor)

    async def work(tx: Transaction) -> None:
        tx.set_row(_row(call, space, name), body)

    await call.write(work)


@feature.operation("GET S/bookmarks/{name}", "bookmarks.get", action="read")
async def get_bookmark(call: Call, space: str, name: Name) -> Bookmark | None:
    """Get a cursor that you kept, or 204."""
    row = await call.board.row(_row(call, space, name))
    return msgspec.json.decode(row.value, type=Bookmark) if row else None
