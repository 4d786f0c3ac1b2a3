"""Nodes on PostgreSQL: one node's durable writes beside etcd's, and how soon a write wakes another node."""

import asyncio
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import wrk
from benchmarks.figures import Row, interleaved, percentile, show
from benchmarks.latency import overwrite
from benchmarks.peers import SPACE, Peer, blackboard, etcd, program
from benchmarks.wire import connect

SECONDS = 3
WAKES = 1000
WAKE_TARGET_MS = 20
WORKS = [("write", "Guarded writes", "writes/s", {"etcd": 1.0}), ("read", "Single reads", "reads/s", {})]

_SCRIPT = Path(__file__).parents[1] / "scripts" / "postgres"


@contextmanager
def postgres() -> Iterator[str]:
    """With its default settings, so each commit waits for the disk."""
    program("initdb")
    with tempfile.TemporaryDirectory() as folder:
        url = subprocess.check_output([_SCRIPT, "start", folder], text=True).strip()
        try:
            yield url
        finally:
            subprocess.run([_SCRIPT, "stop", folder], check=True)


def _rate(job: str, peer: Peer) -> float:
    return wrk.run(peer, wrk.JOBS[job][peer.name], SECONDS).per_second


async def _wakes(near: Peer, far: Peer) -> list[float]:
    """Milliseconds from sending a write to one node until a watcher on the other has it."""
    times = []
    async with connect(near) as writer, connect(far) as watcher:
        reply = await watcher.call("GET", f"{SPACE}/events?wait=0")
        for _ in range(WAKES):
            watcher.send("GET", f"{SPACE}/events?prefix=wake&cursor={json.loads(reply.body)['cursor']}")
            await asyncio.sleep(0.003)  # So that it has parked.
            start = time.perf_counter()
            writer.send(*overwrite(near, "wake"))
            reply = await watcher.receive()
            times.append(1000 * (time.perf_counter() - start))
            await writer.receive()
    return times


def measure(rounds: int) -> list[Row]:
    with postgres() as url, blackboard("--database", url) as ours, etcd() as theirs:
        for peer in (ours, theirs):
            wrk.preload(peer)
        return [
            Row(
                f"{work} on PostgreSQL",
                unit,
                interleaved((ours, theirs), rounds, partial(_rate, job)),
                targets,
            )
            for job, work, unit, targets in WORKS
        ]


def wake_across_nodes() -> str:
    with postgres() as url, blackboard("--database", url) as near, blackboard("--database", url) as far:
        times = asyncio.run(_wakes(near, far))
    median, worst = percentile(times, 50), percentile(times, 99)
    verdict = "met" if worst < WAKE_TARGET_MS else "**missed**"
    return (
        f"A write on one node reaches a watcher on another in {median:.1f} ms at p50 and {worst:.1f} ms "
        f"at p99 ({WAKES} writes, one at a time). Under {WAKE_TARGET_MS} ms at p99: {verdict}."
    )


if __name__ == "__main__":
    show(measure(3))
    print(f"\n{wake_across_nodes()}")
