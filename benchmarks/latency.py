"""How long one client waits for its write, and a watcher for word of it."""

import asyncio
import base64
import json
import secrets
import time
from collections.abc import AsyncIterator

from benchmarks import wrk
from benchmarks.figures import Row, percentile, show
from benchmarks.peers import SPACE, Peer, blackboard, consul, etcd
from benchmarks.wire import Connection, connect

WRITES = 1000


async def _lone_writes(peer: Peer) -> list[float]:
    times = []
    async with connect(peer) as connection:
        for _ in range(WRITES):
            job = wrk.with_key(wrk.JOBS["write"][peer.name], secrets.token_hex(8))
            start = time.perf_counter()
            await connection.call(*job)
            times.append(time.perf_counter() - start)
    return times


def overwrite(peer: Peer, key: str) -> wrk.Job:
    """Consul and etcd wake a watcher of one key most cheaply, so theirs is always the same key."""
    if peer.name == "Blackboard":
        return wrk.Job("PUT", f"{SPACE}/entries/{key}/{secrets.token_hex(8)}", wrk.VALUE)
    if peer.name == "Consul":
        return wrk.Job("PUT", f"/v1/kv/{key}", secrets.token_hex(128))
    return wrk.Job("POST", "/v3/kv/put", json.dumps({"key": _base64(key), "value": wrk.VALUE_64}))


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


async def _watch(peer: Peer, connection: Connection, key: str) -> AsyncIterator[None]:
    """Yields once it is watching, and then at each change."""
    if peer.name == "etcd":
        connection.send("POST", "/v3/watch", json.dumps({"create_request": {"key": _base64(key)}}))
        await connection.head()
        while await connection.chunk():
            yield
    ours = peer.name == "Blackboard"
    path = f"{SPACE}/events?prefix={key}&" if ours else f"/v1/kv/{key}?"
    reply = await connection.call("GET", path + "wait=0" * ours)
    while True:
        after = (
            f"cursor={json.loads(reply.body)['cursor']}"
            if ours
            else "index=" + reply.headers[b"x-consul-index"].decode()
        )
        connection.send("GET", path + after)
        yield
        reply = await connection.receive()


async def _wakes(peer: Peer) -> list[float]:
    times, key = [], secrets.token_hex(8)
    async with connect(peer) as writer, connect(peer) as watcher:
        await writer.call(*overwrite(peer, key))
        changes = _watch(peer, watcher, key)
        await anext(changes)
        for _ in range(WRITES):
            await asyncio.sleep(0.001)  # So that the next long-poll has parked.
            job, start = overwrite(peer, key), time.perf_counter()
            writer.send(*job)
            await anext(changes)
            times.append(time.perf_counter() - start)
            await writer.receive()
    return times


def measure(rounds: int) -> list[Row]:
    rows: list[Row] = []
    with blackboard() as ours, etcd() as first, consul() as second:
        peers = (ours, first, second)
        for work, timed in (("One client's write", _lone_writes), ("Write to watcher", _wakes)):
            runs = [(peer.name, asyncio.run(timed(peer))) for _ in range(rounds) for peer in peers]
            for rank in (50, 99):
                samples = {
                    peer.name: [1000 * percentile(times, rank) for name, times in runs if name == peer.name]
                    for peer in peers
                }
                rows.append(Row(f"{work}, p{rank}", "ms", samples, {"etcd": 1}))
    return rows


if __name__ == "__main__":
    show(measure(3))
