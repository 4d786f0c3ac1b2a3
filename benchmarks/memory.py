"""Searching 100,000 items in one scope, the worst case: latency, recall, writes meanwhile, and memory.

    python -m benchmarks.memory [--items N] [--database URL_OF_AN_EMPTY_DATABASE [--no-vacuum]]

Words follow Zipf's law and vectors cluster by topic, both from a seed. The embedder is an endpoint in this
process that looks vectors up, so a search's time is that of the whole HTTP call less only a model's own work.
"""

import argparse
import asyncio
import os
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks import peers
from benchmarks.figures import percentile
from blackboard.board import Origin, Transaction
from blackboard.client import AsyncClient
from blackboard.memory import items
from blackboard.memory.meaning import PROBE, identity_of
from blackboard.memory.recall import Memory
from blackboard.memory.search import by_meaning
from blackboard.server.node import Node, Options
from blackboard.server.running import running

DIMENSIONS, QUERIES, VOCABULARY, TOPICS = 384, 200, 30_000, 300
random = np.random.default_rng(8)


def texts(count: int, length: int) -> list[str]:
    """The very commonest ranks are left out, as stop words are."""
    weights = 1 / np.arange(20, VOCABULARY + 20)
    words = random.choice(VOCABULARY, (count, length), p=weights / weights.sum())
    return [" ".join(f"w{word}" for word in row) for row in words.tolist()]


def vectors(count: int) -> Any:
    """Like sentence embeddings, they share a direction and vary along far fewer axes than they have."""
    axes = random.standard_normal((DIMENSIONS, DIMENSIONS), np.float32)
    axes /= np.arange(8, DIMENSIONS + 8, dtype=np.float32)[:, None] ** 0.6
    topics = random.standard_normal((TOPICS, DIMENSIONS), np.float32)
    points = topics[random.integers(TOPICS, size=count)] + random.standard_normal(
        (count, DIMENSIONS), np.float32
    )
    rows = (points + 0.5) @ axes
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


async def fill(node: Node, stored: list[str], rows: Any, embedder: str) -> list[int]:
    async def add(tx: Transaction, some: list[str]) -> list[int]:
        caller = tx.origin.caller
        return [
            (await items.add(tx, "bench", items.new_item(caller, t, "project", None, None))).revision
            for t in some
        ]

    ids: list[int] = []
    for start in range(0, len(stored), 1000):
        ids += await node.board.write(
            Origin.of_server("fill"), partial(add, some=stored[start : start + 1000])
        )
    index = await node.part(Memory).indexer.current()
    await index.use_embedder(embedder)
    for start in range(0, len(ids), 1000):
        await index.set_vectors(embedder, dict(zip(ids[start : start + 1000], rows[start:], strict=False)))
    return ids


async def recall(node: Node, ids: list[int], rows: Any, asked: Any) -> float:
    index, sizes = await node.part(Memory).indexer.current(), {items.scope("bench", "project"): len(ids)}
    hits = 0
    for vector, cosines in zip(asked, asked @ rows.T, strict=True):
        exact = {ids[position] for position in np.argpartition(-cosines, 10)[:10]}
        hits += len(exact.intersection(id for id, _ in await by_meaning(index, sizes, vector, 10)))
    return hits / (10 * len(asked))


async def timed(call: Callable[[int], Awaitable[object]], count: int) -> list[float]:
    milliseconds = []
    for number in range(count):
        start = time.perf_counter()
        await call(number)
        milliseconds.append(1000 * (time.perf_counter() - start))
    return milliseconds


async def measure(peer: peers.Peer, queries: list[str]) -> None:
    async with AsyncClient(peer.url, peer.admin_token, space="bench") as client:

        async def search(number: int) -> None:
            answer = await client.request("POST", client.path("memory", "search"), {"query": queries[number]})
            assert (len(answer["results"]), answer["notice"]) == (10, None), answer

        async def write(number: int) -> None:
            await client.put("counter", number, version="*")

        await search(0)
        searches, alone = await timed(search, QUERIES), await timed(write, 500)
        searching = asyncio.create_task(timed(search, QUERIES))
        meanwhile = await timed(write, 500)
        await searching
    print(
        f"search        p50 {percentile(searches, 50):.1f} ms, "
        f"p95 {percentile(searches, 95):.1f} ms (target: under 25)"
    )
    print(
        f"write p95     {percentile(alone, 95):.1f} ms alone, "
        f"{percentile(meanwhile, 95):.1f} ms during searches"
    )
    print(f"server memory {peer.memory() / 2**20:.0f} MB (target: under 500)")


async def main(count: int, database: str | None, vacuum: bool) -> None:
    stored, queries, rows = texts(count, 30), texts(QUERIES, 6), vectors(count + QUERIES)
    known = dict(zip(queries, rows[count:], strict=True)) | {PROBE: rows[0]}

    async def embed(request: web.Request) -> web.Response:
        asked = (await request.json())["input"]
        return web.json_response(
            {"data": [{"index": n, "embedding": known[t].tolist()} for n, t in enumerate(asked)]}
        )

    app = web.Application()
    app.router.add_post("/v1/embeddings", embed)
    async with TestServer(app, host="127.0.0.1") as endpoint:
        with tempfile.TemporaryDirectory() as folder:
            name, start = f"openai:bench@{endpoint.make_url('/v1')}", time.perf_counter()
            os.environ["BLACKBOARD_EMBEDDER"] = "none"
            async with running(Options(data=Path(folder), database=database, port=0, agents=False)) as node:
                ids = await fill(node, stored, rows, identity_of(name, rows[0]))
                print(f"{count:,} items stored and indexed in {time.perf_counter() - start:.0f} s")
                found = await recall(node, ids, rows[:count], rows[count:])
                print(f"recall@10     {found:.3f} against an exact scan (target: at least 0.95)")
            if database and vacuum:
                # PostgreSQL would do this by itself, in the middle of the timing.
                tidy = [
                    peers.program("psql"),
                    "--quiet",
                    "--command",
                    "VACUUM ANALYZE",
                    "--command",
                    "CHECKPOINT",
                ]
                subprocess.run([*tidy, database], check=True)
            os.environ["BLACKBOARD_EMBEDDER"] = name
            with peers.blackboard(
                *(["--database", database] if database else []), folder=Path(folder)
            ) as peer:
                await measure(peer, queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--database")
    parser.add_argument("--no-vacuum", dest="vacuum", action="store_false")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.items, arguments.database, arguments.vacuum))
