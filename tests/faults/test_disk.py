"""A disk that is full or cannot flush: nothing acknowledged is lost, and the server recovers by itself."""

import asyncio
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from support.api import Team
from support.databases import OwnPostgres, needs
from support.servers import ServerProcess, eventually
from support.tasks import inbox, rule, state, step, submit, take, worker


async def write_through(ana, break_disk, round):
    """Write from several connections until each is refused. Gives the keys that were acknowledged."""
    acknowledged = []

    async def write(name):
        for n in range(10_000):
            key = f"k/{round}/{name}/{n}"
            reply = await ana.call("PUT", f"S/entries/{key}", key, headers={"Idempotency-Key": key})
            if reply.status != 200:
                assert reply.status == 503, reply.body
                assert reply.json["code"] in ("outcome_unknown", "store_unavailable")
                return key
            acknowledged.append(key)
            if len(acknowledged) == 20:
                break_disk()
        raise AssertionError("The fault never showed.")

    return acknowledged, await asyncio.gather(*map(write, "abcd"))


async def check_recovery(team, acknowledged, refused):
    ana = team.ana
    assert (await ana.post("S/read", {"keys": acknowledged}))["missing"] == []
    for key in refused:  # Written or not, a repeat leaves it there once.
        assert (await ana.put(f"S/entries/{key}", key, headers={"Idempotency-Key": key}))["version"] == 1
    assert (await team.admin.get("/v1/verification"))["ok"]


@pytest.mark.parametrize("fault", ["full", "fsync fails"])
async def test_sqlite_refuses_writes_serves_reads_and_recovers(http, tmp_path, faults, fault):
    server = await ServerProcess(http, tmp_path, **faults.variables(tmp_path)).start()
    try:
        team = await Team.gather(server.admin)
        ana, agent = team.ana, await worker(team.ana, "worker")
        task = await submit(ana, step("pay", risk="spending"))
        (approval,) = await inbox(ana)

        acknowledged, refused = await write_through(ana, lambda: faults.disk(fault), 1)
        assert (await rule(ana, approval, "approve")).status == 503
        assert (await ana.call("PUT", "S/files/report", b"bytes")).status == 503
        assert await state(ana, task) == "WAITING_APPROVAL"
        assert {event["key"] for event in await ana.all_events("k/")} == set(acknowledged)
        faults.disk("healthy")
        assert await take(agent) is None
        await check_recovery(team, acknowledged, refused)

        more, refused = await write_through(ana, lambda: faults.disk(fault), 2)
        await server.kill()
        faults.disk("healthy")
        await server.start()
        await check_recovery(team, acknowledged + more, refused)
        assert await state(ana, task) == "WAITING_APPROVAL"
    finally:
        await server.stop()


async def test_a_file_that_cannot_be_written_is_refused_clearly(http, tmp_path, faults):
    server = await ServerProcess(http, tmp_path, **faults.variables(tmp_path / "files")).start()
    try:
        ana = (await Team.gather(server.admin)).ana
        for fault in ("full", "fsync fails"):
            faults.disk(fault)
            assert (await ana.call("PUT", "S/files/report", b"bytes")).refusal == (503, "files_unavailable")
            assert (await ana.call("GET", "S/files/report")).status == 404
        faults.disk("healthy")
        await ana.put("S/files/report", b"bytes")
    finally:
        await server.stop()


@pytest.mark.parametrize("files", ["server.url", ""])
async def test_a_start_and_a_restore_with_no_room(http, tmp_path, faults, files):
    """The shim matches the start of a path, so either one file finds the disk full or all do."""
    if files:
        faults.disk("full")
    server = await ServerProcess(http, tmp_path, **faults.variables(tmp_path / files)).start()
    try:
        faults.disk("full")
        refusal = (await server.admin.call("POST", "/v1/restore", b"backup")).refusal
        assert refusal == ((422, "bad_backup") if files else (507, "no_room"))
    finally:
        await server.stop()


@needs("initdb")
async def test_postgres_on_a_failing_disk(http, tmp_path, faults, monkeypatch):
    with monkeypatch.context() as patch:
        for name, value in faults.variables(Path(tempfile.gettempdir(), "blackboard-postgres-")).items():
            patch.setenv(name, value)
        async with OwnPostgres() as postgres:
            server = await ServerProcess(http, tmp_path, postgres.url).start()
            try:
                team = await Team.gather(server.admin)
                for round, fault in enumerate(["full", "fsync fails"]):
                    written = await write_through(team.ana, lambda fault=fault: faults.disk(fault), round)
                    with suppress(AssertionError):  # It may have given up by itself.
                        await postgres.stop("immediate")
                    faults.disk("healthy")
                    await postgres.start()

                    async def ready():
                        return (await team.ana.call("GET", "/readyz")).status == 200

                    await eventually(ready)
                    await check_recovery(team, *written)
            finally:
                faults.disk("healthy")
                await server.stop()
