"""A board of five million events against one of fifty thousand."""

import asyncio
import json
import random
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from zlib import crc32

from benchmarks import wrk
from benchmarks.figures import OURS, Row, show
from benchmarks.peers import SPACE, Peer, blackboard
from benchmarks.wire import connect

LARGE, SMALL = 5_000_000, 50_000
SMALL_NAME = f"{SMALL:,} events"
VERSIONS = 5
BATCH = 1000
TRIES = 200
MOST_MEGABYTES = 300

UNITS = {
    "start-up": "ms",
    "guarded writes": "writes/s",
    "read, not cached": "ms",
    "list of 100": "ms",
    "catch-up, 1,000 events": "ms",
    "catch-up of a rare prefix": "ms",
    "audit by trace": "ms",
}


def _key(number: int) -> str:
    """Hashed, so that the new keys of the timed writes fall among them: a large index's worst case."""
    return f"item/{crc32(str(number).encode()) >> 1:08x}{number:08x}"


async def _fill(peer: Peer, events: int) -> None:
    """Each key gets five versions, and a rare prefix twenty changes, spread along the whole log."""
    keys, batches = events // VERSIONS, iter(range(events // BATCH))

    async def write() -> None:
        async with connect(peer) as connection:
            for batch in batches:
                numbers = range(batch * BATCH % keys, batch * BATCH % keys + BATCH)
                writes = [{"key": _key(n), "value": wrk.VALUE[1:-1], "if_version": "*"} for n in numbers]
                await connection.call("POST", f"{SPACE}/txn", json.dumps({"writes": writes}))
                if batch * 20 % (events // BATCH) < 20:
                    await connection.call("PUT", f"{SPACE}/entries/rare/{batch}", "1")

    await asyncio.gather(write(), write())


def _milliseconds(peer: Peer, path: Callable[[], str], tries: int = TRIES) -> float:
    async def timed() -> list[float]:
        times = []
        async with connect(peer) as connection:
            for asked in [path() for _ in range(tries)]:
                start = time.perf_counter()
                reply = await connection.call("GET", asked)
                times.append(time.perf_counter() - start)
                if reply.status != 200 or b'"revision"' not in reply.body:
                    raise SystemExit(f"{asked} found nothing.")
        return times

    return 1000 * median(asyncio.run(timed()))


def _visit(folder: Path, events: int) -> tuple[dict[str, float], int]:
    start = time.perf_counter()
    with blackboard(folder=folder) as peer:
        figures = {"start-up": 1000 * (time.perf_counter() - start)}
        agent, peer.headers = peer.headers, {"Authorization": f"Bearer {peer.admin_token}"}

        def key() -> str:
            return _key(random.randrange(events // VERSIONS))

        def traced() -> str:
            return f"/v1/audit?limit=100&trace={peer.call('GET', f'{SPACE}/entries/{key()}')['trace_id']}"

        def behind() -> str:
            early = peer.call("GET", f"{SPACE}/events?cursor=0&prefix=rare/&limit={random.randint(1, 15)}")
            return f"{SPACE}/events?cursor={early['cursor']}&prefix=item/"

        figures["read, not cached"] = _milliseconds(peer, lambda: f"{SPACE}/entries/{key()}")
        figures["list of 100"] = _milliseconds(peer, lambda: f"{SPACE}/entries?after={key()}")
        figures["catch-up, 1,000 events"] = _milliseconds(peer, behind, 30)
        figures["catch-up of a rare prefix"] = _milliseconds(
            peer, lambda: f"{SPACE}/events?cursor=0&prefix=rare/"
        )
        figures["audit by trace"] = _milliseconds(peer, traced)
        peer.headers = agent
        among = wrk.Job("PUT", f"{SPACE}/entries/item/<new>", wrk.VALUE)
        figures["guarded writes"] = wrk.run(peer, among, 2).per_second
        return figures, peer.memory()


def measure(rounds: int) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        boards = {OURS: (Path(scratch, "large"), LARGE), SMALL_NAME: (Path(scratch, "small"), SMALL)}
        for folder, events in boards.values():
            with blackboard(folder=folder) as peer:
                asyncio.run(_fill(peer, events))
        visits = [(name, *_visit(*board)) for _ in range(rounds) for name, board in boards.items()]
    rows = [
        Row(
            f"{LARGE:,} events: {work}",
            unit,
            {name: [figures[work] for of, figures, _ in visits if of == name] for name in boards},
            {SMALL_NAME: 1 / 1.5},
        )
        for work, unit in UNITS.items()
    ]
    memory = [size / 1e6 for name, _, size in visits if name == OURS]
    limit: dict[str, list[float]] = {OURS: memory, "the limit": [MOST_MEGABYTES] * rounds}
    return [*rows, Row(f"{LARGE:,} events: memory", "MB", limit, {"the limit": 1})]


if __name__ == "__main__":
    show(measure(3))
