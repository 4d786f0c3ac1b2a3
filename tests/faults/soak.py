"""A steady mixed load on a real server, whose memory and open files must level off.

Names are never used twice, so whatever the server keeps per key, token, question or task shows as growth.
"""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from statistics import median

import aiohttp
import psutil
from support import tasks
from support.api import Team
from support.databases import OwnPostgres
from support.servers import ServerProcess

MIB = 2**20
MEMORY_GROWTH, FILE_GROWTH = 5 * MIB, 5
"""The most by which the last quarter of a run may exceed the quarter before it."""


class Load:
    """Each job is one whole use of a feature, and asserts its answers."""

    def __init__(self, team, seed):
        self.team, self.chance, self.done = team, random.Random(seed), Counter()

    async def prepare(self):
        ana, bo = self.team.ana, self.team.bo
        self.worker = await tasks.worker(ana, "worker")
        self.asker, self.helper = await ana.add_agent("asker"), await bo.add_agent("helper")
        self.cursor = (await ana.get("S/entries", prefix="notes/"))["cursor"]
        return self

    async def entries(self, n):
        ana, key = self.team.ana, f"S/entries/notes/{n}"
        text = self.chance.randbytes(self.chance.choice([100, 2000, 30_000])).hex()
        await ana.put(key, {"text": text}, headers={"Idempotency-Key": str(n)}, ttl=30)
        assert (await self.asker.get(key))["value"] == {"text": text}
        await ana.post("S/txn", {"writes": [{"key": f"rows/{n}/{i}", "value": i} for i in range(5)]})

    async def watchers(self, n):
        self.cursor = (await self.team.bo.get("S/events", prefix="notes/", cursor=self.cursor, wait=0))[
            "cursor"
        ]
        with suppress(TimeoutError):
            async with asyncio.timeout(0.05):  # Hangs up while parked.
                await self.team.bo.get("S/events", prefix=f"never/{n}", wait=60)

    async def tuples(self, n):
        await self.team.ana.post("S/tuples", {"value": {"job": n, f"field{n}": True}})
        taken = await self.worker.post("S/tuples/take", {"template": {"job": n}})
        await self.worker.post(f"/v1/leases/{taken['lease']}/ack", {"result": n})

    async def questions(self, n):
        pro, con = [await self.team.ana.add_agent(f"{side}{n % 20}", ttl=60) for side in ("pro", "con")]
        await self.team.ana.ask(f"q{n}", [pro.name, con.name])
        assert (await pro.opine(f"q{n}", "yes")).status == 200
        assert (await con.opine(f"q{n}", "yes" if n % 3 else "no")).status == 200
        for escalation in await tasks.inbox(self.team.ana):
            await tasks.rule(self.team.ana, escalation, "yes", "It is ready.")
        assert (await self.team.ana.get(f"S/questions/q{n}"))["answer"] == "yes"

    async def steps(self, n):
        id = await tasks.submit(self.team.ana, tasks.step("a"), tasks.step("b", "work", "a"))
        await tasks.do(self.worker, n)
        await tasks.do(self.worker, n)
        assert await tasks.state(self.team.ana, id) == "COMPLETED"

    async def messages(self, n):
        request = {"recipient": "helper", "type": "task_delegate", "payload": n}
        sent = await self.team.ana.post("S/messages", request)
        reply = await self.helper.post(
            "S/messages", {"type": "task_result", "parent": sent["id"], "payload": n}
        )
        await self.team.ana.post(f"S/messages/{reply['id']}/mark")

    async def tokens(self, n):
        visitor = await self.team.bo.add_agent(f"visitor{n}", ttl=30)
        await visitor.get("S/entries/brief")
        await visitor.get("/v1/work")
        if n % 2:
            await self.team.bo.delete(f"/v1/tokens/{visitor.token_id}")
            assert (await visitor.call("GET", "S/entries/brief")).status == 401

    def jobs(self):
        """Each with the seconds between its rounds."""
        often = {self.entries: 0.1, self.watchers: 0.3, self.tuples: 0.3}
        return often | dict.fromkeys([self.questions, self.steps, self.messages, self.tokens], 1.0)

    async def repeat(self, job, pause, going_on):
        for n in itertools.takewhile(lambda _: going_on(), itertools.count()):
            await asyncio.gather(job(n), asyncio.sleep(pause))
            self.done[job.__name__] += 1


async def soak(server, seconds, seed):
    """Gives what was done, and the median memory and open files in each quarter of the run."""
    load = await Load(await Team.gather(server.admin), seed).prepare()
    process, samples = psutil.Process(server.process.pid), []

    def going_on():
        return len(samples) < 200

    async with asyncio.TaskGroup() as group:
        for job, pause in load.jobs().items():
            group.create_task(load.repeat(job, pause, going_on))
        while going_on():
            samples.append((process.memory_info().rss, process.num_fds()))
            if len(samples) % 20 == 0:
                print(
                    f"{len(samples) // 2}%: {samples[-1][0] / MIB:.1f} MiB, {samples[-1][1]} files",
                    flush=True,
                )
            await asyncio.sleep(seconds / 200)
    quarters = [samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4] for n in range(4)]
    return load.done, [tuple(map(median, zip(*quarter, strict=True))) for quarter in quarters]


@asynccontextmanager
async def real_server(store):
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = (await stack.enter_async_context(OwnPostgres())).url if store == "postgres" else None
        server = ServerProcess(http, folder, database)
        stack.push_async_callback(server.stop)
        yield await server.start()


async def _long_form(store, seconds, seed):
    async with real_server(store) as server:
        return await soak(server, seconds, seed)


def main():
    parser = argparse.ArgumentParser("scripts/faults soak", description=__doc__)
    parser.add_argument("store", choices=["sqlite", "postgres"])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    done, quarters = asyncio.run(_long_form(options.store, options.minutes * 60, options.seed))
    print("Rounds:", ", ".join(f"{count:,} of {job}" for job, count in done.items()))
    print(
        "By quarter:", "; ".join(f"{memory / MIB:.1f} MiB, {files:.0f} files" for memory, files in quarters)
    )
    (memory_before, files_before), (memory, files) = quarters[2:]
    if memory - memory_before > MEMORY_GROWTH or files - files_before > FILE_GROWTH:
        sys.exit("Memory or open files were still growing.")
    print("Memory and open files levelled off.")


if __name__ == "__main__":
    main()
