"""Every call of the two Python clients."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from support.world import cite

from benchmarks.wide.board import DEEP, LARGE, TRACE, Crowd, Job, plan
from blackboard.client import AsyncClient, Client, Write


def _blocking(call: Callable[[], Any], endless: bool) -> Any:
    started = call()
    if isinstance(started, AbstractContextManager):
        with started as held:
            return held
    return list(islice(started, 1 if endless else None)) if isinstance(started, Generator) else started


async def _awaiting(call: Callable[[], Any], endless: bool) -> Any:
    started = call()
    if isinstance(started, AbstractAsyncContextManager):
        async with started as held:
            return held
    if isinstance(started, AsyncGenerator):
        return await anext(started) if endless else [each async for each in started]
    return await started


def client_calls(crowd: Crowd, agent: Client | AsyncClient, peer: AsyncClient, folder: Path) -> Iterator[Job]:
    """Later calls use what earlier ones gave, which is in ``got``. The ``peer`` answers ``call``."""
    person, other = agent.using(token=crowd.ana.token), agent.using(token=crowd.agents[1].token)
    own = type(agent).__name__.lower()
    key, many = f"large/{own}", [Write(f"{own}/{n}", n, if_version=0) for n in range(100 * crowd.scale)]
    got: dict[str, Any] = {}
    calls: dict[str, Callable[[], Any]] = {
        "get": lambda: agent.get("large/1"),
        "find": lambda: agent.find("absent"),
        "put": lambda: agent.put(key, LARGE),
        "update": lambda: agent.update(key, lambda value: value | {"more": 1}),
        "confirm": lambda: person.confirm(key, version=2),
        "delete": lambda: agent.delete(key, version=2),
        "entries": lambda: agent.entries(DEEP),
        "page": lambda: agent.page(DEEP),
        "txn": lambda: agent.txn(many),
        "rollback": lambda: person.rollback(TRACE, dry_run=True),
        "put_file": lambda: agent.put_file(own, crowd.document.encode()),
        "get_file": lambda: agent.get_file(own, folder / own),
        "read_file": lambda: agent.read_file(own),
        "events": lambda: agent.events("long", cursor="0"),
        "watch": lambda: agent.watch("long", cursor="0"),
        "watch_pages": lambda: agent.watch_pages("long", cursor="0"),
        "put_tuple": lambda: agent.put_tuple({"kind": "mine"}),
        "read_tuple": lambda: agent.read_tuple({"kind": "mine"}),
        "take": lambda: agent.take({"kind": "mine"}),
        "ask": lambda: person.ask(own, "Ship?", panel=["agent-0"], options=["yes", "no"]),
        "opine": lambda: agent.opine(own, "yes", confidence=0.9, rationale="Yes.", evidence=cite()),
        "question": lambda: agent.question("crowded.0"),
        "work": agent.work,
        "submit": lambda: person.submit("More", plan(20 * crowd.scale)),
        "task": lambda: person.task(crowd.task),
        "cancel_task": lambda: person.cancel_task(got["submit"]["id"]),
        "retry_task": lambda: person.retry_task(got["submit"]["id"]),
        "next_step": lambda: agent.next_step(wait=10, lease=600),
        "take_step": lambda: agent.take_step(wait=10),
        "results": lambda: agent.results(got["take_step"]),
        "send": lambda: other.send("agent-0", "tool_call", payload=LARGE),
        "message": lambda: agent.message(got["send"].id),
        "unpack": lambda: agent.unpack(got["message"]),
        "messages": agent.messages,
        "mark": lambda: agent.mark(got["messages"][0]),
        "reply": lambda: agent.reply(got["message"], 1),
        "call": lambda: other.call("agent-3", 1),
    }

    async def answer() -> None:
        await peer.reply((await peer.messages(wait=10))[0], 1)

    async def keep(name: str) -> None:
        call = calls[name], name.startswith("watch")
        done = asyncio.to_thread(_blocking, *call) if isinstance(agent, Client) else _awaiting(*call)
        got[name], *_ = await asyncio.gather(done, *([answer()] if name == "call" else []))

    return (Job(name, partial(keep, name)) for name in calls)
