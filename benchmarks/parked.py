"""Thousands of parked long-polls: their memory, waking them all, and what they cost a writer."""

import resource
import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.request import urlopen

from benchmarks import wrk
from benchmarks.figures import OURS, Row, show
from benchmarks.latency import overwrite
from benchmarks.peers import SPACE, Peer, blackboard, consul
from benchmarks.wire import port_of, request_bytes

POLLS = 10_000


def _write(peer: Peer, key: str) -> None:
    method, path, body = overwrite(peer, key)
    peer.call(method, path, body.encode())


def _settle(peer: Peer) -> None:
    """Wait until the server has nothing left to do."""
    used = -1.0
    while peer.cpu_seconds() - used > 0.03:
        used = peer.cpu_seconds()
        time.sleep(0.3)


@contextmanager
def _parked(peer: Peer, paths: list[str]) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        polls = []
        for path in paths:
            polls.append(stack.enter_context(socket.create_connection(("127.0.0.1", port_of(peer)))))
            polls[-1].sendall(request_bytes(peer, "GET", path))
        _settle(peer)
        yield polls
    _settle(peer)


def _park_and_wake(peer: Peer, count: int) -> tuple[float, float]:
    """KiB for each parked poll, and milliseconds from one write until all have their answer."""
    _write(peer, "all")
    if peer.name == OURS:
        path = f"{SPACE}/events?prefix=all&wait=300"
    else:
        with urlopen(f"{peer.url}/v1/kv/all") as response:
            path = f"/v1/kv/all?wait=300s&index={response.headers['X-Consul-Index']}"
    before = peer.memory()
    with _parked(peer, [path] * count) as polls, selectors.DefaultSelector() as selector:
        each = (peer.memory() - before) / count / 1024
        for poll in polls:
            selector.register(poll, selectors.EVENT_READ)
        if selector.select(0):
            raise SystemExit(f"{peer.name} answered a poll that should have parked.")
        start = time.perf_counter()
        _write(peer, "all")
        while selector.get_map():
            for ready, _ in selector.select():
                selector.unregister(ready.fileobj)
        took = time.perf_counter() - start
        if not all(poll.recv(12) == b"HTTP/1.1 200" for poll in polls):
            raise SystemExit(f"{peer.name} failed a poll.")
    return each, 1000 * took


def measure(rounds: int) -> list[Row]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    count = min(POLLS, most - 200)
    memory = Row(f"Memory of each of {count:,} parked polls", "KiB", {OURS: [], "Consul": []}, {"Consul": 2})
    waking = Row("Waking them all", "ms", {OURS: [], "Consul": []}, {"Consul": 1 / 1.5})
    beside = Row(
        "Writes while they wait elsewhere", "writes/s", {OURS: [], "none waiting": []}, {"none waiting": 0.9}
    )
    for _ in range(rounds):
        for server in (blackboard(), consul()):
            with server as peer:
                each, took = _park_and_wake(peer, count)
            memory.samples[peer.name].append(each)
            waking.samples[peer.name].append(took)
        for name, polls in ((OURS, count), ("none waiting", 0)):
            paths = [f"{SPACE}/events?prefix=elsewhere/{number}/&wait=300" for number in range(polls)]
            with blackboard() as peer, _parked(peer, paths):
                beside.samples[name].append(wrk.run(peer, wrk.JOBS["write"][OURS], 4).per_second)
    return [memory, waking, beside]


if __name__ == "__main__":
    show(measure(3))
