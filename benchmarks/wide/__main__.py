"""Every operation, console page, MCP tool, client call and command, on a usual board and on ten times it.

The server runs in this process, so a time includes its caller's share. It is restarted after the board is
filled, so the first try of a read starts from a cold cache. A read's time is the best of three, and its
trips to PostgreSQL are those of the first.
"""

import asyncio
import gc
import os
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import aiohttp
import asyncpg
import click
import uvloop
from msgspec import Struct
from support.console import Visitor
from support.receivers import receiving
from support.servers import Server
from support.world import RULES, World

from benchmarks.cluster import postgres
from benchmarks.wide.board import Crowd, Job
from benchmarks.wide.clients import client_calls
from benchmarks.wide.commands import command_names, commands
from benchmarks.wide.operations import http_reads, http_writes, tools
from benchmarks.wide.pages import forms, pages
from blackboard.client import AsyncClient, Client
from blackboard.server.catalogue import load_catalogue
from blackboard.server.console.visit import ROUTES
from blackboard.server.mcp.tools import TOOLS
from blackboard.store.postgres import PostgresStore
from blackboard.store.postgres_queries import Link

INTERFACES = "HTTP", "console", "MCP", "client", "async-client", "command"
STORES = "SQLite", "PostgreSQL"
SCALES = 1, 10
_PATIENT = dict.fromkeys(
    ("task_timeout", "rebuttal_seconds", "mediation_seconds", "opinion_burst", "space_opinions_per_minute"),
    3600,
)
"""No deadline passes during a run, and no rate limit slows the filling of the board."""
_NOISE_MS = 2
"""Growth is reckoned from at least this much, or the quickest calls would lead by chance."""


class Timing(Struct):
    ms: float
    trips: int


Timings = dict[tuple[str, str, str], Timing]
"""By interface, name and case. Of several with the same, the slowest."""


class Stopwatch:
    def __init__(self, by_cpu: bool) -> None:
        self._by_cpu = by_cpu
        self._trips = 0
        self.failures: dict[str, str] = {}

    def count_trips(self, stack: ExitStack) -> None:
        for owner in (PostgresStore, Link):

            def counted(*arguments: Any, run: Any = owner.run) -> Any:
                self._trips += 1
                return run(*arguments)

            stack.enter_context(patch.object(owner, "run", counted))

    def _now(self) -> float:
        if not self._by_cpu:
            return time.perf_counter()
        times = os.times()
        return time.process_time() + times.children_user + times.children_system

    async def _once(self, job: Job) -> Timing:
        start, trips = self._now(), self._trips
        await job.run()
        return Timing(1000 * (self._now() - start), self._trips - trips)

    async def time(self, interface: str, jobs: Iterable[Job], timings: Timings) -> None:
        for job in jobs:
            try:
                first = await self._once(job)
                for _ in range(2 * job.repeatable):
                    first.ms = min(first.ms, (await self._once(job)).ms)
            except Exception as error:
                self.failures[f"{interface} {job.name}"] = " ".join(repr(error).split())[:200]
                continue
            key = interface, job.name, job.case
            timings[key] = max(first, timings.get(key, first), key=lambda timing: timing.ms)


@asynccontextmanager
async def _schema(url: str | None) -> AsyncIterator[str | None]:
    if url is None:
        yield None
        return
    name, connection = f"wide_{secrets.token_hex(8)}", await asyncpg.connect(url)
    await connection.execute(f"CREATE SCHEMA {name}")
    try:
        yield f"{url}{'&' if '?' in url else '?'}search_path={name},public"
    finally:
        await connection.execute(f"DROP SCHEMA {name} CASCADE")
        await connection.close()


async def _rest() -> None:
    """Wait until the server has done what it does in the background."""
    while True:
        start = time.process_time()
        await asyncio.sleep(0.3)
        if time.process_time() - start < 0.01:
            return


async def _walk(
    server: Server, crowd: Crowd, spare: str | None, interfaces: Iterable[str], watch: Stopwatch
) -> Timings:
    timings: Timings = {}
    catalogue, folder = server.node.catalogue.operations, server.options.data.parent
    visitors = await Visitor.of(crowd.ana), await Visitor.of(crowd.admin)
    tokens = {each: await each.csrf() for each in visitors}
    with Client(server.url, crowd.agents[0].token, space="team") as blocking:
        async with AsyncClient(server.url, crowd.agents[0].token, space="team") as client:
            peer = client.using(token=crowd.agents[3].token)
            for interface, jobs in (
                ("HTTP", http_reads(crowd, catalogue)),
                ("console", pages(crowd, *visitors)),
                ("MCP", tools(crowd)),
                ("client", client_calls(crowd, blocking, peer, folder)),
                ("async-client", client_calls(crowd, client, peer, folder)),
                ("console", forms(crowd, *visitors, tokens)),
                ("command", commands(crowd, folder, spare)),
                ("HTTP", http_writes(crowd, catalogue)),
            ):
                if interface in interfaces:
                    await crowd.report_host()
                    await watch.time(interface, jobs, timings)
    return timings


async def _measure(url: str | None, scale: int, interfaces: Iterable[str], watch: Stopwatch) -> Timings:
    with tempfile.TemporaryDirectory() as folder:
        async with receiving() as receiver, _schema(url) as database, aiohttp.ClientSession() as session:
            server = await Server(session, Path(folder, "data"), database, rules=RULES, **_PATIENT).start()
            try:
                crowd = Crowd(await World(receiver).build(server.admin), scale)
                await crowd.gather()
                await server.restart()
                await _rest()
                gc.freeze()  # As `serve` does.
                async with _schema(url) as spare:
                    return await _walk(server, crowd, spare, interfaces, watch)
            finally:
                await server.stop()


def _print_tables(results: dict[str, list[Timings]], rows: int) -> None:
    found = [
        (key, store, usual[key], timing)
        for store, (usual, large) in results.items()
        for key, timing in large.items()
        if key in usual
    ]

    def growth(row: Any) -> float:
        return float(row[3].ms / max(row[2].ms, _NOISE_MS))

    for title, order in (
        ("Slowest", lambda row: row[3].ms),
        ("Worst-growing", growth),
        ("Most trips", lambda row: row[3].trips),
    ):
        print(f"| {title} | Store | Usual, ms | Ten times, ms | Growth | Trips to PostgreSQL |")
        print("|---|---|--:|--:|--:|--:|")
        for row in sorted(filter(order, found), key=order, reverse=True)[:rows]:
            (interface, name, case), store, usual, large = row
            what = f"{interface} `{name}`" + (f", {case}" if case else "")
            trips = f"{usual.trips:,} to {large.trips:,}" if large.trips else ""
            print(f"| {what} | {store} | {usual.ms:,.1f} | {large.ms:,.1f} | {growth(row):.1f}x | {trips} |")
        print()


def _print_gaps(results: dict[str, list[Timings]], interfaces: Iterable[str]) -> None:
    calls = {name for name in vars(Client) if name[0] != "_"} - {"close", "using", "path", "request", "space"}
    everything = {
        "HTTP": set(load_catalogue().operations),
        "console": {route.replace("*", "") for route in ROUTES.routes},
        "MCP": {tool.name for tool in TOOLS},
        "client": calls,
        "async-client": calls,
        "command": command_names(),
    }
    for interface in interfaces:
        timed = {key[1] for _, large in results.values() for key in large if key[0] == interface}
        left = ", ".join(f"`{name}`" for name in sorted(everything[interface] - timed))
        print(f"- {interface}: {len(timed)} of {len(everything[interface])} timed.", left and f"Not: {left}.")


@click.command()
@click.option("--database", help="A PostgreSQL to make schemas in. Without one, a new server is started.")
@click.option("--store", "stores", type=click.Choice(STORES, False), multiple=True, default=STORES)
@click.option("--only", "interfaces", type=click.Choice(INTERFACES, False), multiple=True, default=INTERFACES)
@click.option("--rows", type=click.IntRange(1), default=8, show_default=True, help="Of each table.")
@click.option("--cpu", is_flag=True, help="Count CPU time, without PostgreSQL's. For a busy machine.")
def main(database: str | None, stores: list[str], interfaces: list[str], rows: int, cpu: bool) -> None:
    """Print the slowest and the worst-growing calls, and name those that were not timed."""
    os.environ["BLACKBOARD_EMBEDDER"] = "none"
    watch, results = Stopwatch(cpu), {}
    with ExitStack() as stack:
        watch.count_trips(stack)
        # A first walk pays for the imports that the server puts off.
        uvloop.run(_measure(None, 1, set(interfaces) - {"command"}, watch))
        for store in stores:
            url = None if store == "SQLite" else database or stack.enter_context(postgres())
            results[store] = [uvloop.run(_measure(url, scale, interfaces, watch)) for scale in SCALES]
    _print_tables(results, rows)
    _print_gaps(results, interfaces)
    if watch.failures:
        raise click.ClickException("".join(f"\n{name}: {why}" for name, why in watch.failures.items()))


if __name__ == "__main__":
    main()
