"""Workers emptying a queue: each job is claimed durably, and then finished durably."""

import asyncio
import json
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from benchmarks.figures import OURS, Row, show
from benchmarks.peers import SPACE, Peer, blackboard, consul, redis
from benchmarks.wire import Connection, connect

WORKERS = 32
JOBS = 1000
PAYLOAD = "v" * 200


async def _put_tuple(connection: Connection, queue: str, n: int) -> None:
    value = {"queue": queue, "n": n, "payload": PAYLOAD}
    await connection.call("POST", f"{SPACE}/tuples", json.dumps({"value": value}))


async def _take_and_ack(connection: Connection, queue: str) -> int:
    done, body = 0, json.dumps({"template": {"queue": queue}})
    while taken := (await connection.call("POST", f"{SPACE}/tuples/take", body)).body:
        await connection.call("POST", f"/v1/leases/{json.loads(taken)['lease']}/ack")
        done += 1
    return done


async def _put_key(connection: Connection, queue: str, n: int) -> None:
    await connection.call("PUT", f"/v1/kv/{queue}/{n:06}", PAYLOAD)


async def _claim_and_finish(connection: Connection, job: dict[str, Any]) -> bool:
    path = f"/v1/kv/{job['Key']}"
    claim = f"{path}?flags=1&cas={job['ModifyIndex']}"
    won = not job["Flags"] and json.loads((await connection.call("PUT", claim, PAYLOAD)).body)
    if won:
        await connection.call("DELETE", path)
    return bool(won)


async def _list_and_cas(connection: Connection, queue: str) -> int:
    """List the entries, and try the oldest free ones in turn until one is won."""
    done = 0
    while (listed := await connection.call("GET", f"/v1/kv/{queue}/?recurse")).status == 200:
        for job in msgspec.json.decode(listed.body):
            if await _claim_and_finish(connection, job):
                done += 1
                break
    return done


async def _pick_and_cas(connection: Connection, queue: str) -> int:
    """List only the keys and pick among the oldest at random, which gives up order to spare conflicts."""
    done = 0
    while (listed := await connection.call("GET", f"/v1/kv/{queue}/?keys")).status == 200:
        key = random.choice(msgspec.json.decode(listed.body)[: 4 * WORKERS])
        if (found := await connection.call("GET", f"/v1/kv/{key}")).status == 200:
            done += await _claim_and_finish(connection, json.loads(found.body)[0])
    return done


async def _add_to_stream(connection: Connection, queue: str, n: int) -> None:
    if n == 0:
        await connection.command("XGROUP", "CREATE", queue, "workers", "0", "MKSTREAM")
    await connection.command("XADD", queue, "*", "payload", PAYLOAD)


async def _read_group_and_ack(connection: Connection, queue: str) -> int:
    done, read = 0, f"XREADGROUP GROUP workers {secrets.token_hex(4)} COUNT 1 STREAMS {queue} >"
    while taken := await connection.command(read):
        await connection.command("XACK", queue, "workers", taken[1].decode())
        done += 1
    return done


async def _together(peer: Peer, work: Callable[[Connection], Awaitable[int]]) -> int:
    async def worker() -> int:
        async with connect(peer) as connection:
            return await work(connection)

    return sum(await asyncio.gather(*(worker() for _ in range(WORKERS))))


async def _jobs_a_second(
    peer: Peer,
    put: Callable[[Connection, str, int], Awaitable[None]],
    empty: Callable[[Connection, str], Awaitable[int]],
) -> float:
    queue, numbers = secrets.token_hex(4), iter(range(JOBS))

    async def fill(connection: Connection) -> int:
        count = 0
        for n in numbers:
            await put(connection, queue, n)
            count += 1
        return count

    await _together(peer, fill)
    start = time.perf_counter()
    if (done := await _together(peer, lambda connection: empty(connection, queue))) != JOBS:
        raise SystemExit(f"{peer.name} finished {done} jobs of {JOBS}.")
    return JOBS / (time.perf_counter() - start)


def measure(rounds: int) -> list[Row]:
    with blackboard() as ours, consul() as theirs, redis() as streams:
        ways = {
            OURS: (ours, _put_tuple, _take_and_ack),
            "Consul": (theirs, _put_key, _list_and_cas),
            "Consul, out of order": (theirs, _put_key, _pick_and_cas),
            streams.name: (streams, _add_to_stream, _read_group_and_ack),
        }
        runs = [
            (name, asyncio.run(_jobs_a_second(*way))) for _ in range(rounds) for name, way in ways.items()
        ]
    samples = {name: [rate for ran, rate in runs if ran == name] for name in ways}
    return [Row(f"{WORKERS} workers emptying a queue of {JOBS:,}", "jobs/s", samples, {"Consul": 5})]


if __name__ == "__main__":
    show(measure(3))
