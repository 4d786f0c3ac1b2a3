"""Writes and reads a second from 64 connections, beside etcd and Consul."""

from dataclasses import replace
from functools import partial

from benchmarks import wrk
from benchmarks.figures import OURS, Row, interleaved, show
from benchmarks.peers import Peer, blackboard, consul, etcd

SECONDS = 4
WORKS: list[tuple[str, str, str, int, dict[str, float]]] = [
    ("write", "Guarded writes, 256 B", "writes/s", 1, {"etcd": 2, "Consul": 1.5}),
    ("overwrite", "Overwrites of 1,000 keys", "writes/s", 1, {}),
    ("transaction", "Transactions of 50 writes", "writes/s", wrk.BATCH, {"etcd": 2, "Consul": 2.0}),
    ("read", "Single reads", "reads/s", 1, {"etcd": 2, "Consul": 0.7}),
    ("read many", "Reads of 50 keys to a call", "keys/s", wrk.BATCH, {"etcd": 2, "Consul": 2.0}),
]


def _rate(job: str, keys: int, peer: Peer) -> float:
    if job == "overwrite" and peer.name == OURS:
        peer = replace(peer, headers=peer.headers | {"If-Match": "*"})
    return keys * wrk.run(peer, wrk.JOBS[job][peer.name], SECONDS).per_second


def measure(rounds: int) -> list[Row]:
    rows = []
    for job, work, unit, keys, targets in WORKS:
        # New servers for each job, so that none is timed while it still digests the one before.
        with blackboard() as ours, etcd() as first, consul() as second:
            for peer in (ours, first, second):
                wrk.preload(peer)
            rows.append(
                Row(
                    work, unit, interleaved((ours, first, second), rounds, partial(_rate, job, keys)), targets
                )
            )
    return rows


if __name__ == "__main__":
    show(measure(3))
