"""What MCP adds to a call, what dead webhooks cost writers, and what counting costs a call.

python -m benchmarks.connect      needs wrk
"""

import socket
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import count

import msgspec

from benchmarks import wrk
from benchmarks.peers import SPACE, Peer, blackboard
from blackboard.board import Origin
from blackboard.server.observer import Observer

CALLS = 300
DEAD = 100
ROUNDS = 10
VALUE = "x" * 256
REVISIONS = ("2026-07-28", "2025-11-25")


class Caller:
    """One kept connection and no client library, so that the difference is the server's."""

    def __init__(self, peer: Peer) -> None:
        self._connection = HTTPConnection(peer.url.removeprefix("http://"))
        self._headers = peer.headers | {"Content-Type": "application/json"}

    def http(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        self._connection.request(method, path, data, self._headers | (headers or {}))
        response = self._connection.getresponse()
        answer = response.read()
        if response.status != 200 or b'"isError":true' in answer:
            raise SystemExit(f"{path} failed: {answer!r}")
        return answer

    def mcp(self, revision: str, tool: str, **arguments: object) -> bytes:
        params: dict[str, object] = {"name": tool, "arguments": arguments}
        if revision == REVISIONS[0]:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        headers = {
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": revision,
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return self.http("POST", "/mcp", call, headers)


def seconds(act: Callable[[], object]) -> float:
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def added(plain: Callable[[], object], tool: Callable[[], object], calls: int = CALLS) -> float:
    return statistics.median(seconds(tool) - seconds(plain) for _ in range(calls))


def measure_mcp() -> None:
    with blackboard() as peer:
        caller, numbers = Caller(peer), count()
        for key, value in (("small", VALUE), ("large", VALUE * 400)):
            caller.http("PUT", f"{SPACE}/entries/{key}", value)
        before = peer.memory()
        first = seconds(lambda: caller.mcp(REVISIONS[0], "read", key="small"))
        print(f"The first MCP call: {first:.2f} s, and {(peer.memory() - before) / 1e6:.0f} MB more")
        for revision in REVISIONS:
            tool = partial(caller.mcp, revision)
            pairs = {
                f"read {size}": (
                    partial(caller.http, "GET", f"{SPACE}/entries/{key}"),
                    partial(tool, "read", key=key),
                )
                for key, size in (("small", "256 B"), ("large", "100 KB"))
            }
            figures = {name: added(*pair) for name, pair in pairs.items()}
            figures["write 256 B"] = added(
                lambda: caller.http("PUT", f"{SPACE}/entries/{next(numbers)}", VALUE),
                lambda tool=tool: tool("write", key=str(next(numbers)), value=VALUE),  # type: ignore[misc]
            )
            for name, figure in figures.items():
                print(f"MCP {revision} adds to a {name}: {figure * 1e3:.2f} ms (target: under 3)")


@contextmanager
def dead_targets() -> Iterator[list[str]]:
    """Two ports of our own: one refuses connections, and one takes them and never answers."""
    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0), backlog=1024) as silent:
        refusing.bind(("127.0.0.1", 0))
        yield [f"http://127.0.0.1:{each.getsockname()[1]}/" for each in (refusing, silent)]


def measure_webhooks() -> None:
    with ExitStack() as stack:
        targets = stack.enter_context(dead_targets())
        plain, hooked = stack.enter_context(blackboard()), stack.enter_context(blackboard())
        for number in range(DEAD):
            hooked.call("POST", f"{SPACE}/webhooks", {"url": targets[number % 2]}, hooked.admin_token)
        job = wrk.JOBS["write"][plain.name]
        rounds = []
        for number in range(ROUNDS):
            # Each goes first in turn, so that a machine that warms or tires favours neither.
            order = (plain, hooked) if number % 2 else (hooked, plain)
            loads = {peer.url: wrk.run(peer, job, 2) for peer in order}
            rounds.append((loads[plain.url], loads[hooked.url]))
        hooks = hooked.call("GET", "/v1/webhooks", token=hooked.admin_token)["webhooks"]
    slower = statistics.median(1 - dead.per_second / none.per_second for none, dead in rounds)
    dearer = statistics.median(dead.cpu_per_request / none.cpu_per_request - 1 for none, dead in rounds)
    failing = sum(hook["state"] == "failing" for hook in hooks)
    print(
        f"{failing} dead webhooks slow writes by {slower:.1%} (target: under 5%); CPU a write {dearer:+.1%}"
    )


def measure_counting() -> None:
    ended, origin, clock = Observer().ended, Origin.of_server("entries.put"), time.perf_counter

    def counted() -> None:
        began = clock()
        ended(origin, None, "bench", 200, clock() - began, False)

    each = min(timeit.repeat(counted, number=10_000, repeat=20)) / 10_000
    print(f"Counting a call: {each * 1e6:.2f} µs (target: under 1)")


if __name__ == "__main__":
    measure_counting()
    measure_mcp()
    measure_webhooks()
