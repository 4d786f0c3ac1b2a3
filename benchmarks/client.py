"""The Python client's put and get, one call at a time, beside python-consul and LangGraph's PostgreSQL store.

Needs the ``bench`` dependency group, and ``consul`` and PostgreSQL's programs on PATH. All three are durable.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack

import msgspec
import uvloop
from consul import Consul
from langgraph.store.postgres import PostgresStore

from benchmarks.cluster import postgres
from benchmarks.figures import OURS, Row, show
from benchmarks.peers import blackboard, consul
from blackboard.client import AsyncClient, Client

CALLS = 1000
VALUE = {"text": "x" * 245}
TARGETS = {"LangGraph": 2.0, "python-consul": 1.0}


def _rate(call: Callable[[str], object], keys: list[str]) -> float:
    start = time.perf_counter()
    for key in keys:
        call(key)
    return len(keys) / (time.perf_counter() - start)


async def _async_rates(url: str, token: str, keys: list[str]) -> tuple[float, float]:
    async with AsyncClient(url, token, space="bench") as client:
        start = time.perf_counter()
        for key in keys:
            await client.put(key, VALUE)
        middle = time.perf_counter()
        for key in keys:
            assert (await client.get(key)).value == VALUE
        return len(keys) / (middle - start), len(keys) / (time.perf_counter() - middle)


def _keys() -> list[str]:
    return [secrets.token_hex(8) for _ in range(CALLS)]


def measure(rounds: int) -> list[Row]:
    with ExitStack() as stack:
        server = stack.enter_context(blackboard())
        token = server.headers["Authorization"].removeprefix("Bearer ")
        ours = stack.enter_context(Client(server.url, token, space="bench"))
        kv = Consul("127.0.0.1", int(stack.enter_context(consul()).url.rpartition(":")[2])).kv
        store = stack.enter_context(PostgresStore.from_conn_string(stack.enter_context(postgres())))
        store.setup()
        clients: dict[str, tuple[Callable[[str], object], Callable[[str], object]]] = {
            OURS: (lambda key: ours.put(key, VALUE), lambda key: ours.get(key).value),
            "LangGraph": (
                lambda key: store.put(("bench",), key, VALUE),
                lambda key: (item := store.get(("bench",), key)) and item.value,
            ),
            "python-consul": (
                lambda key: kv.put(key, msgspec.json.encode(VALUE), cas=0),
                lambda key: msgspec.json.decode(kv.get(key)[1]["Value"]),
            ),
        }
        puts: dict[str, list[float]] = {name: [] for name in clients}
        gets: dict[str, list[float]] = {name: [] for name in clients}
        concurrent = []
        for _ in range(rounds):
            for name, (put, get) in clients.items():
                keys = _keys()
                puts[name].append(_rate(put, keys))
                gets[name].append(_rate(get, keys))
                assert get(keys[0]) == VALUE
            concurrent.append(uvloop.run(_async_rates(server.url, token, _keys())))
    async_puts, async_gets = map(list, zip(*concurrent, strict=True))
    return [
        Row("Python client, put", "calls/s", puts, TARGETS),
        Row("Python client, get", "calls/s", gets, TARGETS),
        Row("Python client with asyncio, put", "calls/s", puts | {OURS: async_puts}, TARGETS),
        Row("Python client with asyncio, get", "calls/s", gets | {OURS: async_gets}, TARGETS),
    ]


if __name__ == "__main__":
    show(measure(5))
