"""Clients at work while servers are killed. ``scripts/history-check`` runs the long form."""

import argparse
import asyncio
import random
import secrets
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
from history.clients import WATCHED, Client
from history.model import broken_promises
from history.records import History
from support.api import Team
from support.databases import OwnPostgres
from support.servers import ServerProcess

NEVER_SET_ASIDE = {"tuple_failures": 10**6, "tuple_releases": 10**6}
_KILLS_TO_A_CRASH = 5


async def record(nodes, seed, disturb):
    """Run clients until ``disturb(history)`` returns. The seed fixes their choices, but not their timing."""
    ana, history = (await Team.gather(nodes[0].admin)).ana, History()
    seeds = (f"{seed}-{number}" for number in range(100))

    def client():
        return Client(ana, [node.url for node in nodes], history, next(seeds))

    stop, stop_watching = asyncio.Event(), asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        for prefix in WATCHED:
            tasks.create_task(client().watch(prefix, stop_watching))
        workers = [tasks.create_task(client().work(stop)) for _ in range(6)]
        workers += [tasks.create_task(client().take(stop)) for _ in range(6)]
        await disturb(history)
        stop.set()
        await asyncio.wait(workers)
        # A tuple that is still there after this is lost, and the model will say so.
        await asyncio.wait([finishing := tasks.create_task(client().finish_the_rest())], timeout=60)
        finishing.cancel()
        stop_watching.set()
    # What the log holds must not depend on anything that a node remembers.
    await nodes[0].stop()
    await nodes[0].start()
    events = [event for prefix in ("k/", "_tuples/", "_results/") for event in await ana.all_events(prefix)]
    history.log = sorted(events, key=lambda event: event["revision"])
    return history


async def progress(history, writes):
    target = len(history.writes) + writes
    async with asyncio.timeout(60):
        while len(history.writes) < target:
            await asyncio.sleep(0.001)


def processes(http, folder, count, database=None, **variables):
    settings = [f"--set={name}={value}" for name, value in NEVER_SET_ASIDE.items()]
    return [ServerProcess(http, folder / str(n), database, *settings, **variables) for n in range(count)]


async def killing(nodes, seed, kills, postgres=None):
    """Record a history while nodes get ``kill -9``, and PostgreSQL, if given, is crashed or restarted."""
    chance = random.Random(seed)

    async def disturb(history):
        for kill in range(kills):
            await progress(history, chance.randint(20, 120))
            victims = chance.sample(nodes, min(len(nodes), chance.choice([1, 1, 1, 2])))
            await asyncio.gather(*(node.kill() for node in victims))
            await asyncio.gather(*(node.start() for node in victims))
            if postgres and kill % _KILLS_TO_A_CRASH == 0:
                await progress(history, chance.randint(20, 120))
                await postgres.stop("fast" if kill % 3 == 2 else "immediate")
                await postgres.start()
        await progress(history, 50)

    try:
        await asyncio.gather(*(node.start() for node in nodes))
        return await record(nodes, seed, disturb)
    finally:
        await asyncio.gather(*(node.stop() for node in nodes))


async def _long_form(store, seed, kills):
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if store == "sqlite":
            return await killing(processes(http, folder, 1), seed, kills)
        postgres = await stack.enter_async_context(OwnPostgres())
        return await killing(processes(http, folder, 3, postgres.url), seed, kills, postgres)


def main():
    parser = argparse.ArgumentParser("scripts/history-check", description="Check the promises under kill -9.")
    parser.add_argument("store", choices=["sqlite", "postgres"], help="one server, or three on PostgreSQL")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    print(f"Seed {options.seed}, {options.kills} kills.", flush=True)
    history = asyncio.run(_long_form(options.store, options.seed, options.kills))
    broken = broken_promises(history)
    print(history.summary(), *(f"BROKEN: {name}: {case}" for name, case in broken.items()), sep="\n")
    if broken:
        sys.exit(1)
    print("Every promise held.")


if __name__ == "__main__":
    main()
