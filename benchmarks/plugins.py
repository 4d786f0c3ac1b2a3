"""How soon an installed agent is at work, how quickly it answers, and what watching many spaces costs."""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.figures import percentile
from benchmarks.peers import Peer, blackboard
from blackboard.client import AsyncClient

QUESTIONS, EVENTS, SPACES = 100, 1000, 1000

PLUGIN = """
from blackboard.agents import *

class Quick(Agent):
    name = "quick"
    watches = ("in/",)

    async def answer(self, question, job):
        return Opinion("yes", 1, "", [Evidence("brief", 1)])

    async def react(self, event, job):
        await job.board.put("out/" + event.key, 1)

@hookimpl
def blackboard_agents():
    return [Quick]
"""


def _install(folder: Path) -> None:
    (folder / "quick_plugin.py").write_text(PLUGIN)
    (metadata := folder / "quick-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: quick\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[blackboard]\nquick = quick_plugin\n")
    os.environ["PYTHONPATH"] = str(folder)


async def _answered(board: AsyncClient, id: str) -> float:
    start = time.perf_counter()
    await board.ask(id, "Ship it?", panel=["quick"], options=["yes", "no"])
    assert (await board.question(id, wait=20))["answer"] == "yes"
    return 1000 * (time.perf_counter() - start)


async def _reacted(board: AsyncClient, count: int) -> float:
    start = time.perf_counter()
    cursor = (await board.events()).cursor
    await asyncio.gather(*(board.put(f"in/{number}", 1) for number in range(count)))
    async for _ in board.watch("out/", cursor=cursor):
        if (count := count - 1) == 0:
            break
    return time.perf_counter() - start


def _cpu_seconds(server: Peer) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (server.process, *server.process.children()))


async def _measure(server: Peer) -> None:
    async with AsyncClient(server.url, server.admin_token, space="bench") as board:
        await board.request("GET", board.path("plugins"), params={"wait": 20})
        print(f"From launch to agents at work: {time.time() - server.process.create_time():.1f} s")
        await board.put("brief", "text")
        times = [await _answered(board, f"q{number}") for number in range(QUESTIONS)]
        print(f"From question to decision: p50 {median(times):.1f} ms, p99 {percentile(times, 99):.1f} ms")
        print(f"One watcher that writes: {EVENTS / await _reacted(board, EVENTS):.0f} events/s")

        start = time.perf_counter()
        await asyncio.gather(*(board.request("POST", "/v1/spaces", {"name": f"s{n}"}) for n in range(SPACES)))
        await asyncio.gather(*(_reacted(board.using(space=f"s{n}"), 1) for n in range(SPACES)))
        print(f"Watching {SPACES} new spaces: at work in {time.perf_counter() - start:.1f} s")
        before = _cpu_seconds(server)
        await asyncio.sleep(10)
        print(f"  idle CPU, server and workers: {10 * (_cpu_seconds(server) - before):.1f}% of a core")
        times = [
            await _answered(board.using(space=f"s{n}"), "q")
            for n in range(20)
            if await board.using(space=f"s{n}").put("brief", 1)
        ]
        print(f"  from question to decision: p50 {median(times):.1f} ms")
        memory = max(each.memory_info().rss for each in server.process.children())
        print(f"  memory: server {server.memory() / 2**20:.0f} MB, largest worker {memory / 2**20:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _install(Path(folder))
        with blackboard(agents=True) as server:
            asyncio.run(_measure(server))
