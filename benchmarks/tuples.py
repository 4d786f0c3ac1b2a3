"""A take among many tuples that do not match, against one among few."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from statistics import median
from typing import Any, NamedTuple

from benchmarks.figures import OURS, Row, show
from benchmarks.footprint import LIMIT
from benchmarks.peers import SPACE, Peer, blackboard
from benchmarks.wire import Connection, connect

FEW, MANY = 1000, 100_000
TAKES = 150
TARGET = 1.5
WRITE_LIMIT_MS = 50

Json = dict[str, Any]


def _other(n: int) -> Json:
    """Half share the kind of the wanted ones and half their language, turn about. None has both."""
    return {"kind": ("job", "log")[n % 2], "lang": ("py", "go")[n % 2], "size": 1000 + n}


class Case(NamedTuple):
    name: str
    wanted: Callable[[int], Json]
    body: Callable[[int], Json]


CASES = [
    Case(
        "a field that none shares",
        lambda n: {"kind": "mail", "n": n},
        lambda n: {"template": {"kind": "mail"}},
    ),
    Case(
        "a shared field and a new id each time",
        lambda n: {"kind": "job", "id": n},
        lambda n: {"template": {"kind": "job", "id": n}},
    ),
    Case(
        "a shared field and a new range each time",
        lambda n: {"kind": "job", "size": n},
        lambda n: {"template": {"kind": "job"}, "where": {"size": {"gte": n, "lt": n + 0.5}}},
    ),
    Case(
        "two fields, each shared by half",
        lambda n: {"kind": "job", "lang": "go"},
        lambda n: {"template": {"kind": "job", "lang": "go"}},
    ),
]


async def _put(connection: Connection, value: Json) -> None:
    await connection.call("POST", f"{SPACE}/tuples", json.dumps({"value": value}))


async def _fill(peer: Peer, count: int) -> None:
    numbers = iter(range(count))

    async def put_some() -> None:
        async with connect(peer) as connection:
            for n in numbers:
                await _put(connection, _other(n))

    await asyncio.gather(*(put_some() for _ in range(128)))


async def _take(connection: Connection, case: Case, n: int) -> float:
    await _put(connection, case.wanted(n))
    body, start = json.dumps(case.body(n)), time.perf_counter()
    reply = await connection.call("POST", f"{SPACE}/tuples/take", body)
    seconds = time.perf_counter() - start
    await connection.call("POST", f"/v1/leases/{json.loads(reply.body)['lease']}/ack")
    return 1000 * seconds


async def _slowest_write(peer: Peer, n: int) -> float:
    """Beside a search that walks both halves, as one does whose template this server has not seen."""
    body, waits = json.dumps(CASES[-1].body(n) | {"where": {"n": {"ne": n}}}), list[float]()
    async with connect(peer) as taker, connect(peer) as writer:
        taking = asyncio.create_task(taker.call("POST", f"{SPACE}/tuples/take", body))
        while not taking.done():
            start = time.perf_counter()
            await writer.call("PUT", f"{SPACE}/entries/small/{n}/{len(waits)}", "1")
            waits.append(1000 * (time.perf_counter() - start))
        await taking
    return max(waits)


async def _measure(many: Peer, few: Peer, rounds: int) -> list[Row]:
    await asyncio.gather(_fill(many, MANY), _fill(few, FEW))
    rows, firsts, against = [], [], f"itself, among {FEW:,}"
    async with AsyncExitStack() as stack:
        connections = [await stack.enter_async_context(connect(peer)) for peer in (many, few)]
        for case in CASES:
            times = [[await _take(each, case, n) for each in connections] for n in range(rounds * TAKES)]
            samples = {
                name: [
                    median(pair[side] for pair in times[r * TAKES : (r + 1) * TAKES]) for r in range(rounds)
                ]
                for side, name in enumerate((OURS, against))
            }
            rows.append(Row(f"Take among {MANY:,}: {case.name}", "ms", samples, {against: 1 / TARGET}))
            firsts = times[0]
    # The worst case: nothing tells the two halves apart but walking both, which a server does once.
    samples = {OURS: firsts[:1], against: firsts[1:]}
    rows.append(Row("The first such take after a start", "ms", samples, {against: 1 / TARGET}))
    samples = {OURS: [await _slowest_write(many, n) for n in range(rounds)], LIMIT: [WRITE_LIMIT_MS] * rounds}
    return [*rows, Row("The slowest small write beside such a first take", "ms", samples, {LIMIT: 1})]


def measure(rounds: int) -> list[Row]:
    with blackboard() as many, blackboard() as few:
        return asyncio.run(_measure(many, few, rounds))


if __name__ == "__main__":
    show(measure(3))
