"""A node whose database refuses, hangs, loses a commit's answer or is restored; and a node that stops."""

import asyncio
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from support.api import Team
from support.databases import OwnPostgres, connected, needs, run
from support.relay import Relay
from support.servers import eventually, skip_timers
from yarl import URL

from blackboard.board import Origin
from blackboard.store import StoreUnavailable
from blackboard.store.postgres import Turn


async def until_ready(api):
    async def ready():
        return (await api.call("GET", "/readyz")).status == 200

    await eventually(ready)


PATIENCE = 40
IDLE_LIMIT = "idle_in_transaction_session_timeout"


async def hurried(*calls):
    """Their results, with the waits for a database that will not answer cut short."""
    answers = asyncio.gather(*calls)
    await eventually(lambda: answers.done() or skip_timers(PATIENCE / 8))
    return answers.result()


@pytest.mark.parametrize("failure", ["cut", "freeze"])
async def test_a_node_refuses_while_its_database_is_away_and_recovers_alone(team, join, relay, failure):
    node = await join(relay.url, database_timeout=PATIENCE)
    ana = team.ana.at(node.url)
    await ana.get("S/entries/brief")
    parked = asyncio.create_task(ana.call("GET", "S/events", wait=300))
    await node.parked()

    getattr(relay, failure)()
    replies = await hurried(
        parked,
        ana.call("GET", "/readyz"),
        ana.call("GET", "S/entries/brief"),
        *(ana.call("PUT", f"S/entries/n/{number}", 1) for number in range(30)),
    )
    assert {(reply.status, reply.headers["Retry-After"]) for reply in replies} == {(503, "1")}
    assert (await ana.call("GET", "/healthz")).status == 200

    await team.ana.put("S/entries/meanwhile", 1)
    relay.mend()
    await until_ready(ana)
    assert (await ana.get("S/entries/meanwhile"))["value"] == 1
    assert (await ana.get("S/entries", prefix="n/"))["entries"] == []
    await ana.put("S/entries/after", 1)


async def test_a_node_passes_over_a_host_that_is_silent(team, join, relay, postgres):
    async with Relay(postgres) as silent:
        silent.freeze()
        hosts = [URL(each.url).host_port_subcomponent for each in (silent, relay)]
        node = await join(relay.url.replace(hosts[1], ",".join(hosts)))
        assert await team.ana.at(node.url).get("S/entries/brief")


async def test_a_node_stops_while_its_database_hangs(join, relay, monkeypatch):
    monkeypatch.setattr("blackboard.server.running._DRAIN_SECONDS", 4 * PATIENCE)
    node = await join(relay.url, database_timeout=PATIENCE)
    hung = relay.at(b"LOCK TABLE", "freeze")
    request = asyncio.create_task(node.admin.call("POST", "/v1/users", {"name": "ana"}))
    await hung.wait()
    await hurried(node.stop())
    assert (await request).status == 503


@pytest.mark.parametrize("accident", ["lose", "lose the answer"])
async def test_a_commit_of_unknown_outcome_is_not_acknowledged_and_is_safe_to_repeat(
    team, join, relay, accident
):
    ana = team.ana.at((await join(relay.url)).url)
    once = {"Idempotency-Key": "one", "If-Match": "*"}
    relay.at(b"COMMIT", accident)
    assert (await ana.call("PUT", "S/entries/n", 1, headers=once)).refusal == (503, "outcome_unknown")
    await ana.put("S/entries/next", 1)
    assert len(await ana.all_events("n")) == (2 if accident == "lose the answer" else 1)
    assert (await ana.put("S/entries/n", 1, headers=once))["version"] == 1
    assert (await team.ana.get("S/entries/n"))["version"] == 1


async def test_a_row_that_could_not_be_read_is_not_taken_for_absent(join, relay):
    board = (await join(relay.url)).node.board
    relay.at(b"some/row", "lose")
    reads = [board.write(Origin.of_server("test"), lambda tx: tx.row("some/row")) for _ in range(2)]
    for result in await asyncio.gather(*reads, return_exceptions=True):
        assert isinstance(result, StoreUnavailable)


async def test_a_node_that_freezes_with_the_lock_loses_it(team, join, monkeypatch):
    frozen = team.ana.at((await join(database_timeout=120)).url)
    execute, limit, thawed = Turn.execute, asyncio.Queue(), asyncio.Event()

    async def freeze_before_the_commit(turn, script):
        if script == "COMMIT" and turn._timeout == 120:
            monkeypatch.undo()
            shown = await turn.run(lambda connection: connection.fetchval(f"SHOW {IDLE_LIMIT}"))
            # A test cannot move PostgreSQL's clock, so it shortens the limit once nothing else can meet it.
            with suppress(StoreUnavailable):
                await execute(turn, f"SET LOCAL {IDLE_LIMIT} = 1")
            limit.put_nowait(shown)
            await thawed.wait()
        return await execute(turn, script)

    monkeypatch.setattr(Turn, "execute", freeze_before_the_commit)
    stuck = asyncio.create_task(frozen.call("PUT", "S/entries/n", "stuck"))
    shown = await limit.get()
    await team.ana.put("S/entries/n", "went on")
    thawed.set()
    assert (shown, (await stuck).status) == ("2min", 503)
    await until_ready(frozen)
    assert [event["value"] for event in await frozen.all_events("n")] == ["went on"]


async def test_callers_that_hang_up_use_up_no_connections(team, join, relay):
    node = await join(relay.url)
    for _ in range(10):
        sent = relay.at(b"hung up", "freeze")
        query = asyncio.create_task(node.node.board.store.fetch("SELECT 'hung up'"))
        await sent.wait()
        query.cancel()
        relay.mend()
    assert await team.ana.at(node.url).get("S/entries")


@pytest.fixture
async def own_postgres():
    async with OwnPostgres() as postgres:
        yield postgres


@needs("initdb")
@pytest.mark.parametrize("writes_since", [0, 20])
async def test_nodes_start_afresh_when_the_database_is_restored(own_postgres, join, tmp_path, writes_since):
    """The second case has a node come back to a log that has grown past its head by another road."""
    url, programs = own_postgres.url, Path(shutil.which("initdb")).resolve().parent
    node = await join(url, process=True)
    ana = (await Team.gather(node.admin)).ana
    await run(programs / "pg_dump", "--format=custom", "--file", tmp_path / "dump", url)
    kept = (await ana.get("S/entries"))["cursor"]
    lost_agent = await ana.add_agent("scout")
    await lost_agent.put("S/entries/brief", "lost", headers={"If-Match": "*"})
    lost = (await ana.get("S/entries"))["cursor"]

    if writes_since:
        node.process.send_signal(signal.SIGSTOP)
    try:
        await run(
            programs / "pg_restore", "--clean", "--single-transaction", "--dbname", url, tmp_path / "dump"
        )
        if writes_since:
            other = ana.at((await join(url)).url)
            await other.post(
                "S/txn", {"writes": [{"key": f"n/{n}", "value": n} for n in range(writes_since)]}
            )
    finally:
        node.process.send_signal(signal.SIGCONT)

    await node.process.stdout.readuntil(b"serving on")
    assert (await ana.get("S/entries/brief"))["version"] == 1
    assert (await lost_agent.call("GET", "S/entries/brief")).status == 401
    assert (await ana.call("GET", "S/events", cursor=lost, wait=0)).refusal == (410, "resync")
    await ana.put("S/entries/n/last", 1)
    assert len(await ana.all_events("n/", kept)) == writes_since + 1


async def test_on_sigterm_a_node_answers_its_long_polls_and_finishes_its_writes(team, join, postgres):
    node = await join(process=True)
    ana = team.ana.at(node.url)
    cursor = (await ana.get("S/entries"))["cursor"]
    async with connected(postgres) as database:
        await database.execute("BEGIN; LOCK TABLE blackboard IN EXCLUSIVE MODE")
        parked = asyncio.create_task(ana.get("S/events", cursor=cursor, wait=120))
        await ana.get("S/entries/brief")
        write = asyncio.create_task(ana.put("S/entries/n", 1))
        waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'blackboard'::regclass AND NOT granted"
        await eventually(lambda: database.fetchval(waiting))
        node.process.terminate()
        answer = await parked
    assert answer["events"] == [] and (await write)["version"] == 1
    assert await node.process.wait() == 0
    assert [event["key"] for event in await team.ana.all_events(cursor=answer["cursor"])] == ["n"]
