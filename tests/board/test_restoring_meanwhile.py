"""What goes on while a board is restored: reads, another restore, and a caller who leaves."""

import asyncio
import threading
from functools import partial

import pytest
from support.api import Team
from support.interleaving import Hold
from support.servers import Server, eventually

from blackboard.board.content.files import UNFINISHED, stored_objects
from blackboard.board.history.archive import Chunk, unpacked
from blackboard.board.history.arriving import ArrivingFiles
from blackboard.board.history.restoring import restore
from blackboard.errors import Problem
from blackboard.server.operations.files import Storage
from blackboard.server.restoring import Access
from blackboard.store.sqlite_writer import Writer

ANY = {"If-Match": "*"}


async def back_up(server):
    return (await server.admin.call("GET", "/v1/backup")).body


async def put_back(server, backup):
    return await server.admin.call("POST", "/v1/restore", backup, replace="true")


async def change_all(team, value):
    for key in ("A", "z"):
        await team.ana.put(f"S/entries/{key}", value, headers=ANY)


@pytest.mark.parametrize("database", [None])
async def test_a_listing_in_the_instant_of_the_commit_is_refused(server, team, monkeypatch):
    await change_all(team, "saved")
    backup = await back_up(server)
    await change_all(team, "lost")
    committed, go_on, end = threading.Event(), threading.Event(), Writer._end

    def end_slowly(writer):
        end(writer)
        if writer.new_keys is not writer._readers_keys:
            committed.set()
            go_on.wait()

    monkeypatch.setattr(Writer, "_end", end_slowly)
    restoring = asyncio.create_task(put_back(server, backup))
    await eventually(committed.is_set)
    listing = await team.bo.call("GET", "S/entries")
    go_on.set()
    assert (await restoring).status == 200
    assert listing.refusal == (503, "restarting"), listing.json


async def test_a_listing_that_a_restore_overtakes_is_refused(server, team):
    await change_all(team, "saved")
    backup = await back_up(server)
    await change_all(team, "lost")
    store = server.node.board.store
    with Hold(store, "entries", when=lambda space, keys, *_: keys.start == "`") as second_part:
        listing = asyncio.create_task(team.bo.call("GET", "S/entries"))
        await second_part.reached()
        assert (await put_back(server, backup)).status == 200
    assert (await listing).refusal == (503, "restarting")


async def test_another_node_does_not_list_the_restored_board_as_of_its_own_head(http, tmp_path, postgres):
    one, other = [await Server(http, tmp_path, postgres).start() for _ in range(2)]
    try:
        team = await Team.gather(one.admin)
        await change_all(team, "saved")
        backup = await back_up(one)
        await change_all(team, "lost")
        board = other.node.board
        await board.sync()
        with Hold(board.store, "entries", when=lambda space, *_: space == "team") as page:
            listing = asyncio.create_task(team.bo.at(other.url).call("GET", "S/entries", prefix="z"))
            await page.reached()
            await put_back(one, backup)
        assert (await listing).refusal == (503, "restarting")
    finally:
        await one.stop()
        await other.stop()


async def test_of_two_restores_at_once_the_later_changes_nothing(server, team):
    """It has read what the first then loses, and would hand out the first's version numbers again."""
    await change_all(team, "first")
    first = await back_up(server)
    await change_all(team, "second")
    await team.ana.put("S/files/report", b"in the second alone")
    second = await back_up(server)
    await change_all(team, "lost")
    storage = server.node.part(Storage)
    (name,) = [name async for name, _ in stored_objects(server.node.board.store)]
    with Hold(await storage.objects(), "put") as storing:
        later = asyncio.create_task(put_back(server, second))
        await storing.reached()
        assert (await put_back(server, first)).status == 200
    assert (await later).refusal == (409, "restore_overtaken")
    await server.restart()
    assert (await team.bo.get("S/entries/A"))["value"] == "first"
    objects = await server.node.part(Storage).objects()

    async def swept():
        return not await server.node.board.store.rows([UNFINISHED + name])

    await eventually(swept)
    assert not await objects.exists(name)


async def test_a_restore_without_files_is_overtaken_too(server, team):
    await change_all(team, "first")
    first = await back_up(server)
    await change_all(team, "second")
    second = await back_up(server)
    await change_all(team, "lost")
    with Hold(ArrivingFiles, "__aenter__") as before_the_lock:
        later = asyncio.create_task(put_back(server, second))
        await before_the_lock.reached()
        assert (await put_back(server, first)).status == 200
    assert (await later).refusal == (409, "restore_overtaken")
    await server.restart()
    assert (await team.bo.get("S/entries/A"))["value"] == "first"


async def test_a_restore_waits_until_the_one_before_has_deleted_its_files(server, team, tmp_path):
    (without := tmp_path / "without").write_bytes(await back_up(server))
    await team.ana.put("S/files/report", b"the figures")
    (with_file := tmp_path / "with").write_bytes(await back_up(server))
    await server.stop()
    server.options.alarms = False
    await server.start()
    store, objects = server.node.board.store, server.node.part(Storage).objects

    def restoring(file):
        source, access = partial(unpacked, file), Access(keep_tokens=True)
        return asyncio.create_task(restore(source, store, objects, access, replace=True))

    with Hold(await objects(), "delete") as deleting:
        earlier = restoring(without)
        await deleting.reached()
        with Hold(ArrivingFiles, "_claim", skip=1) as asking_again:
            later = restoring(with_file)
            await eventually(lambda: later.done() or asking_again.held)
    await asyncio.gather(earlier, later)
    await server.restart()
    assert (await team.bo.call("GET", "S/files/report")).body == b"the figures"


async def test_a_restore_is_reported_done_though_a_lost_file_cannot_be_deleted(server, team):
    backup = await back_up(server)
    await team.ana.put("S/files/report", b"lost")

    async def fail(name):
        raise Problem(503, "files_unavailable", "The file storage failed.")

    (await server.node.part(Storage).objects()).delete = fail
    assert (await put_back(server, backup)).status == 200


async def test_a_restore_goes_on_when_its_caller_leaves(server, team):
    backup = await back_up(server)
    await team.ana.put("S/entries/lost", 1)
    with Hold(ArrivingFiles, "__aenter__") as before_the_lock:
        restoring = asyncio.create_task(put_back(server, backup))
        await before_the_lock.reached()
        restoring.cancel()
        await eventually(lambda: not server.node.traffic._actors)
    await eventually(server.node.board.superseded.is_set)


async def test_a_crash_during_a_restore_would_leave_no_copy_of_the_backup(server, team):
    backup = await back_up(server)
    before = set(server.options.data.rglob("*"))
    with Hold(ArrivingFiles, "__aenter__") as before_the_lock:
        restoring = asyncio.create_task(put_back(server, backup))
        await before_the_lock.reached()
        assert set(server.options.data.rglob("*")) <= before
    assert (await restoring).status == 200


async def test_a_backup_that_cannot_be_read_again_leaves_the_files_of_the_board(server, team, tmp_path):
    await team.ana.put("S/files/report", b"the figures")
    (file := tmp_path / "saved").write_bytes(await back_up(server))
    readings = []

    async def failing_the_second_time():
        readings.append(file)
        async for part in unpacked(file):
            if len(readings) == 2 and isinstance(part, Chunk) and not part.data:
                raise OSError("The drive was pulled out.")
            yield part

    store, objects = server.node.board.store, server.node.part(Storage).objects
    with pytest.raises(OSError, match="pulled out"):
        await restore(failing_the_second_time, store, objects, Access(keep_tokens=True), replace=True)
    assert (await team.bo.call("GET", "S/files/report")).body == b"the figures"
