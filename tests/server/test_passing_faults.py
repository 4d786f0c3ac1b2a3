"""One failure, of whatever kind, ends nothing for the rest of the server's life."""

import asyncio

import pytest
from support.databases import OwnPostgres, needs
from support.interleaving import in_one_commit
from support.servers import Server, eventually

from blackboard.server.operations.mcp import Mcp
from blackboard.store import StoreUnavailable
from blackboard.store.audit import READ


def fail_once(owner, method, error):
    """Gives a list that is empty until the failure."""
    failed = []

    def failing(*_):
        delattr(owner, method)
        failed.append(error)
        raise error

    setattr(owner, method, failing)
    return failed


def fail_one_commit(board, type):
    """As a passing fault in a trigger does."""

    async def trigger(tx, events):
        if any(event.type == type for event in events):
            board.triggers.remove(trigger)
            raise KeyError(type)

    board.triggers.append(trigger)


def always_fail_on(board, key):
    async def trigger(tx, events):
        if any(event.key == key for event in events):
            raise KeyError(key)

    board.triggers.append(trigger)


async def test_a_write_that_a_trigger_fails_on_takes_no_other_with_it(server, team):
    always_fail_on(server.node.board, "bad")
    unless_bad = {"checks": [{"key": "bad", "version": 0}], "writes": [{"key": "after", "value": 3}]}
    replies = await in_one_commit(
        server,
        team.ana.call("PUT", "S/entries/before", 1, headers={"Idempotency-Key": "first"}),
        team.bo.call("PUT", "S/entries/bad", 2),
        # Refused at the first try, because of a write that then never happened.
        team.ana.call("POST", "S/txn", unless_bad),
        team.ana.call("PUT", "S/entries/before", 4),
    )
    assert [reply.status // 100 for reply in replies] == [2, 5, 2, 4]
    assert [event["key"] for event in await team.ana.all_events()] == ["brief", "before", "after"]


async def test_an_alarm_that_a_trigger_fails_on_waits_and_holds_up_no_other(server, team):
    server.stop_clock()
    board = server.node.board
    for key in ("bad", "good"):
        await team.ana.put(f"S/entries/{key}", 1, ttl=3600)
    always_fail_on(board, "bad")
    server.skip(3600)

    async def put_off():
        return (await board.row("expiry/team/bad")).due > board.now

    await eventually(put_off)
    assert (await team.ana.all_events("good"))[-1]["type"] == "entry.expired"


@pytest.mark.parametrize("database", [None])
async def test_alarms_go_on_after_a_commit_has_failed(server, team, caplog):
    fail_one_commit(server.node.board, "entry.expired")
    await team.ana.put("S/entries/note", 1, ttl=3600)

    async def expired():
        server.skip(3600)
        return (await team.ana.all_events("note"))[-1]["type"] == "entry.expired"

    await eventually(expired)
    assert "KeyError" in caplog.text


@pytest.mark.parametrize("database", [None])
async def test_reads_are_still_recorded_after_a_commit_has_failed(server, team, caplog):
    fail_one_commit(server.node.board, READ)
    await (await team.ana.add_agent("reader")).get("S/entries/brief")
    await eventually(lambda: server.node.board.store.fetch("SELECT 1 FROM events WHERE type = ?", (READ,)))
    assert "KeyError" in caplog.text


@pytest.mark.parametrize("database", [None])
async def test_one_failed_read_of_sqlite_fails_no_later_long_poll(server, team):
    board = server.node.board
    fail_once(board.store, "head", StoreUnavailable("disk I/O error"))
    with pytest.raises(StoreUnavailable):
        await board.sync()
    polling = asyncio.create_task(team.bo.call("GET", "S/events", wait=60))
    await server.parked()
    await team.ana.put("S/entries/news", 1)
    assert (await polling).status == 200


@pytest.mark.parametrize("database", [None])
async def test_the_tools_load_at_the_next_call_if_they_could_not(server, team):
    fail_once(server.node.part(Mcp), "_load", OSError("Too many open files"))
    ping, accept = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, "application/json, text/event-stream"
    headers = {"Accept": accept, "Content-Type": "application/json"}
    statuses = [(await team.ana.call("POST", "/mcp", ping, headers=headers)).status for _ in range(2)]
    assert statuses == [500, 200]


@needs("initdb")
async def test_a_node_reconnects_though_its_certificates_were_missing_for_a_moment(
    http, tmp_path, monkeypatch, caplog
):
    async with OwnPostgres() as postgres:
        server = await Server(http, tmp_path, postgres.url).start()
        try:
            await postgres.stop("fast")
            with monkeypatch.context() as meanwhile:
                meanwhile.setenv("PGSSLMODE", "verify-full")
                meanwhile.setenv("HOME", str(tmp_path))
                await eventually(lambda: "root certificate" in caplog.text)
            await postgres.start()

            async def ready():
                return (await server.admin.call("GET", "/v1/me")).status == 200

            await eventually(ready)
        finally:
            await server.stop()
