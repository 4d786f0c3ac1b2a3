"""A caller who hangs up leaves nothing open and nothing behind."""

import asyncio
import threading

import apsw
import pytest
from support.interleaving import Hold
from support.servers import eventually

from blackboard.board.content.files import UNFINISHED
from blackboard.server.operations.files import Storage


async def hang_up(server, calling):
    calling.cancel()
    await eventually(lambda: not server.node.traffic._actors)


async def test_an_upload_that_is_still_being_stored_is_swept_only_afterwards(server, team):
    objects = await server.node.part(Storage).objects()
    put, names = objects.put, []

    class Bucket:
        """It takes the whole body into memory, and stores it a while later."""

        async def take(self, name, chunks):
            names.append(name)
            await self.store(name, [chunk async for chunk in chunks])

        async def store(self, name, chunks):
            async def again():
                for chunk in chunks:
                    yield chunk

            await put(name, again())
            names.append(name)

    async def swept():
        server.skip(2)
        return not await server.node.board.store.rows([UNFINISHED + names[0]])

    bucket = Bucket()
    objects.put = bucket.take
    with Hold(bucket, "store") as storing:
        uploading = asyncio.create_task(team.ana.put("S/files/report", b"the figures"))
        await storing.reached()
        await hang_up(server, uploading)
        await server.node.board.flush()
        (alarm,) = await server.node.board.store.rows([UNFINISHED + names[0]])
        assert alarm.due > server.node.board.now + 3600
    await eventually(swept)
    assert len(names) == 2 and not await objects.exists(names[0])


@pytest.mark.parametrize("database", [None])
async def test_a_snapshot_is_closed_only_once_its_thread_has_let_go_of_it(server):
    begun, go_on, before = threading.Event(), threading.Event(), apsw.connections()

    async def read():
        async with server.node.board.store.snapshot() as snapshot:
            snapshot.connection.create_scalar_function("slowly", lambda: begun.set() or go_on.wait())
            await snapshot.fetch("SELECT slowly()")

    reading = asyncio.create_task(read())
    await eventually(begun.is_set)
    reading.cancel()
    await asyncio.wait([reading], timeout=0.6)
    go_on.set()
    await asyncio.wait([reading])
    assert reading.cancelled(), reading.exception()
    assert [each for each in apsw.connections() if each not in before] == []
