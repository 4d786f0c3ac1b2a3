"""Clients that stall, trickle, never read or flood are refused or dropped, while others are served."""

import asyncio
import json
import socket
from collections import Counter
from contextlib import asynccontextmanager, suppress

import pytest
from support.api import Team
from support.servers import eventually, skip_timers

from blackboard.client import AsyncClient

KIB, MIB = 2**10, 2**20


@pytest.fixture
async def connect():
    """Open a bare connection to a server, and send the start of a request."""
    writers = []

    async def connect(server, text=""):
        bare = socket.socket()
        bare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        bare.connect(("127.0.0.1", server.options.port))
        reader, writer = await asyncio.open_connection(sock=bare, limit=1024)
        writers.append(writer)
        writer.write(text.encode())
        return reader, writer

    yield connect
    for writer in writers:
        writer.transport.abort()


def head(api, method, path, length=0):
    return (
        f"{method} /v1/spaces/team/{path} HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {api.token}\r\n"
        f"Content-Length: {length}\r\n\r\n"
    )


async def status_of(reader):
    return int((await reader.readline()).split()[1])


async def until_closed(reader):
    size = 0
    with suppress(ConnectionError):
        while chunk := await reader.read(MIB):
            size += len(chunk)
    return size


@asynccontextmanager
async def stalled_disk(server):
    async with server.node.board.store.lock():
        yield


async def test_silence_and_trickles_are_ended(server, team, connect):
    ana, chunks, being_read = team.ana, server.node.traffic.chunks, []

    async def noted(request, limit):
        async for chunk in chunks(request, limit):
            yield chunk
            being_read.append(request)

    server.node.traffic.chunks = noted
    ana_waits = asyncio.create_task(ana.get("S/events", prefix="late", wait=300))
    silent, _ = await connect(server)
    headers, slow_headers = await connect(server, "GET /healthz HTTP/1.1\r\nX-Slow: ")
    body, slow_body = await connect(server, head(ana, "PUT", "entries/k", 10_000) + '"')
    stopped, _ = await connect(server, head(ana, "PUT", "files/f", 10_000) + "half")
    paused, going_on = await connect(server, head(team.bo, "PUT", "entries/paused", 2) + "1")
    await eventually(lambda: len(being_read) == 3 and len(server.node.board.watches))

    async def trickle(seconds, *writers):
        skip_timers(seconds)
        for writer in writers:
            writer.write(b"1")
        await team.bo.get("S/entries/brief")

    await trickle(40, slow_headers, slow_body, going_on)
    assert await status_of(paused) == 200
    await trickle(40, slow_headers)
    assert (await status_of(body), await status_of(stopped)) == (408, 408)
    await body.readuntil(b'"body_too_slow"')
    skip_timers(41)
    assert (await until_closed(silent), await until_closed(headers)) == (0, 0)
    await server.admin.put("S/entries/late", 1)
    assert len((await ana_waits)["events"]) == 1, "A long-poll is no stall."
    assert [entry["key"] for entry in (await ana.get("S/entries"))["entries"]] == ["brief", "late", "paused"]


async def test_malformed_http_is_refused_and_not_logged(server, connect, caplog):
    for text in (
        "GET / HTTP/1.1\r\nAuthorization: Bearer SECRET\0\r\n\r\n",
        f"GET /{'x' * 9000} HTTP/1.1\r\n\r\n",
    ):
        assert await status_of((await connect(server, text))[0]) == 400
    assert caplog.records == []


async def test_answers_that_are_never_read_are_bounded_and_dropped(start, connect):
    server = await start(max_buffered_bytes=32 * MIB)
    team = await Team.gather(server.admin)
    keys = [f"big/{n}" for n in range(8)]
    await team.ana.post("S/txn", {"writes": [{"key": key, "value": "x" * 10**6} for key in keys]})
    deaf, body = await team.ana.add_agent("deaf"), json.dumps({"keys": keys})
    request = head(deaf, "POST", "read", len(body)) + body
    readers = [(await connect(server, request))[0] for _ in range(6)]
    statuses = [await status_of(reader) for reader in readers]
    assert Counter(statuses) == {200: 3, 429: 3}
    assert len((await team.bo.get("S/entries/big/0"))["value"]) == 10**6
    await eventually(lambda: skip_timers(15) or not server.node.traffic._bytes.used)
    assert await until_closed(readers[statuses.index(200)]) < 8 * 10**6


async def test_many_parked_polls_of_one_agent_leave_room_for_others(start, connect):
    server = await start(max_connections=64)
    team = await Team.gather(server.admin)
    greedy, polls = await team.ana.add_agent("greedy"), []
    for count in range(1, 46):
        polls.append((await connect(server, head(greedy, "GET", "events?wait=60&prefix=k")))[0])
        await server.parked(count)
    refused = await greedy.call("GET", "S/events", wait=60)
    assert (refused.refusal, refused.headers["Retry-After"]) == ((429, "too_many_at_once"), "1")
    idle = [(await connect(server))[0] for _ in range(100)]
    assert await until_closed(idle[0]) == 0
    reader, _ = await connect(server, head(team.bo, "PUT", "entries/k", 1) + "1")
    assert {await status_of(each) for each in (reader, *polls)} == {200}


@pytest.mark.parametrize(
    ("size", "limit"), [(10, {"max_queued_writes": 64}), (100 * KIB, {"max_buffered_bytes": 4 * MIB})]
)
async def test_a_flood_of_writes_is_refused_to_the_flooder_alone(start, size, limit):
    server = await start(**limit)
    team = await Team.gather(server.admin)
    flooder = await team.ana.add_agent("flooder")
    await flooder.get("S/entries")
    async with stalled_disk(server):
        flood = [asyncio.create_task(flooder.call("PUT", f"S/entries/f/{n}", "x" * size)) for n in range(100)]
        await eventually(lambda: sum(each.done() for each in flood) >= 50)
        other = asyncio.create_task(team.bo.call("PUT", "S/entries/mine", "x" * size))
        await team.bo.get("S/entries/brief")
    assert (await other).status == 200
    replies = await asyncio.gather(*flood)
    assert {reply.status for reply in replies} == {200, 429}
    written = {entry["key"] for entry in (await team.bo.get("S/entries", prefix="f/"))["entries"]}
    assert written == {f"f/{n}" for n, reply in enumerate(replies) if reply.status == 200}


async def test_many_callers_together_are_all_told_to_wait(start, connect):
    server = await start(max_connections=32)
    team = await Team.gather(server.admin)
    agents = [await team.ana.add_agent(f"agent{n}") for n in range(30)]
    for count, agent in enumerate(agents, 1):
        _, last = await connect(server, head(agent, "GET", "events?wait=300"))
        await server.parked(count)
    refused = await team.bo.call("GET", "S/entries/brief")
    assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "overloaded"), "1")
    last.transport.abort()
    await eventually(lambda: len(server.node.board.watches) < 30)
    await team.bo.get("S/entries/brief")


async def test_the_python_client_waits_out_its_own_flood(start):
    server = await start(max_buffered_bytes=MIB)
    team = await Team.gather(server.admin)
    async with AsyncClient(server.url, team.ana.token, space="team") as client:
        written = await asyncio.gather(*(client.put(f"k/{n}", "x" * 100 * KIB) for n in range(12)))
    assert [each.version for each in written] == [1] * 12


async def test_a_small_write_goes_ahead_of_large_ones_that_wait(start):
    server = await start()
    team = await Team.gather(server.admin)
    board = server.node.board
    async with stalled_disk(server):
        large = [asyncio.create_task(team.ana.put(f"S/entries/large/{n}", "x" * 10**6)) for n in range(10)]
        await eventually(lambda: len(board._large) >= 7)
        small = asyncio.create_task(team.bo.put("S/entries/small", 1))
        await eventually(lambda: board._queue)
    revisions = [written["revision"] for written in await asyncio.gather(*large)]
    assert sum(revision < (small.result())["revision"] for revision in revisions) <= 3
