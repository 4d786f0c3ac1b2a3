"""A cursor names a place in the log, and the history that led there.

It carries part of that place's hash. After a restore the same revision may come round again with another
past, and a cursor from the lost one must not be taken for it.
"""

import re

from blackboard.board.replica import Replica
from blackboard.errors import Problem

_CURSOR = re.compile(r"([0-9]{1,18})-[0-9a-f]{12}")


async def cursor_at(board: Replica, revision: int) -> str:
    return f"{revision}-{(await board.hash_at(revision))[:6].hex()}"


async def revision_of(board: Replica, cursor: str | None) -> int:
    if not cursor:
        return board.head.revision
    if cursor == "0":
        return 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise Problem(
            400,
            "bad_cursor",
            "That is not a cursor. Pass one that the server gave you, or 0 for the beginning.",
        )
    revision = int(parts[1])
    if revision > board.head.revision or cursor != await cursor_at(board, revision):
        raise Problem(
            410,
            "resync",
            "This cursor is from a history that the board does not have, as after a restore. "
            "Resync: list the entries again and watch from the cursor that the list gives.",
        )
    return revision
