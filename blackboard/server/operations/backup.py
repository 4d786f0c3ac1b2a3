"""Backing up and restoring the whole board while it is served."""

import asyncio
from tempfile import TemporaryFile

from aiohttp import web

from blackboard.board import SYSTEM, Transaction
from blackboard.board.history.archive import Parts, packed, parts_of, unpacked
from blackboard.board.history.restoring import Restored, restore
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Feature, Who
from blackboard.server.operations.files import Storage
from blackboard.server.restoring import Access

feature = Feature("Backup")


@feature.operation("GET /v1/backup", "board.backup", who=Who.ADMIN)
async def back_up(call: Call) -> web.StreamResponse:
    """Download the whole board as of this moment: history, tokens, leases and files."""

    async def record(tx: Transaction) -> None:
        tx.note(SYSTEM, "", {}, type="board.backed_up")

    await call.node.reads.flush()
    await call.write(record)
    parts = parts_of(call.board.store, call.node.part(Storage).objects)
    return await call.stream(packed(parts), {"Content-Type": "application/gzip"})


async def _receive(call: Call, descriptor: int) -> None:
    try:
        with open(descriptor, "wb", closefd=False) as file:
            async for chunk in call.node.traffic.chunks(call.http):
                await asyncio.to_thread(file.write, chunk)
    except ConnectionError:
        raise
    except OSError as error:
        raise Problem(
            507,
            "no_room",
            f"The backup cannot be saved in the data folder: {error.strerror}. Nothing was changed.",
        ) from error


@feature.operation("POST /v1/restore", "board.restore", who=Who.ADMIN)
async def restore_backup(
    call: Call, replace: bool = False, despite_faults: bool = False, keep_tokens: bool = False
) -> Restored:
    """Replace the whole board with the backup in the request's body. It needs `replace=true`.

    Every server of the board then starts afresh by itself. Unless this board's log continues the backup's,
    all the backup's tokens are revoked; `keep_tokens=true` says that nothing happened after the backup.
    """

    async def receive_and_restore() -> Restored:
        # It has no name, so a crash leaves no copy of the board where an erasure would miss it.
        with TemporaryFile(dir=call.node.options.data, buffering=0) as file:

            def from_the_start() -> Parts:
                file.seek(0)
                return unpacked(file)

            await _receive(call, file.fileno())
            await call.refresh()
            return await restore(
                from_the_start,
                call.board.store,
                call.node.part(Storage).objects,
                Access(keep_tokens=keep_tokens),
                replace=replace,
                despite_faults=despite_faults,
                record=call.origin,
                around_commit=call.board.being_replaced,
            )

    return await call.see_through(receive_and_restore())
