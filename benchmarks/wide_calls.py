"""What ``benchmarks.wide`` times through HTTP, the console, MCP and the Python client."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct
from support.console import Visitor
from support.requests import Request, ask, reads, writes
from support.world import HOST, cite, opinion, question

from benchmarks.wide_board import DEEP, LARGE, TRACE, Crowd, plan
from blackboard.client import AsyncClient, Write
from blackboard.server.catalogue import Operation


class Job(Struct):
    name: str
    """The operation, page, tool, call or command, as its interface lists it."""
    run: Callable[[], Awaitable[object]]
    case: str = ""
    repeatable: bool = False


def _heavy_reads(crowd: Crowd) -> dict[str, list[Request]]:
    keys = [f"{DEEP}{batch}/{n}" for batch in range(crowd.scale) for n in range(100)]
    views = "sessions.get", "records.get", "records.page"
    return {
        "64 KB values": [
            ask("entries.get", "ana", key="large/1"),
            ask("entries.list", "ana", prefix="large/"),
        ],
        "deep keys": [
            ask("entries.list", "ana", prefix=DEEP),
            ask("entries.read", "ana", {"keys": keys}),
            ask("events.watch", "ana", prefix=f"{DEEP}0/1", cursor=0, wait=0),
            ask("audit.list", "ana", prefix=DEEP),
        ],
        "long history": [ask("entries.history", "ana", key="long"), ask("audit.list", "ana", key="long")],
        "long trace": [ask("audit.list", "ana", trace=TRACE)],
        "no match": [
            ask("tuples.read", "ana", {"template": {"kind": "bulk"}, "where": {"n": {"lt": 0}}}),
            ask("audit.list", "ana", type="never"),
            ask("tasks.list", "ana", state="FAILED"),
        ],
        "long session": [ask(name, "ana", id="long") for name in views],
        "large panel": [
            *(ask(name, "ana", id="crowded") for name in views),
            *(ask(name, "ana", id="crowded.0") for name in ("questions.get", "rules.explain")),
        ],
        "many ideas": [ask("ideas.list", "ana", id="ideas")],
        "large document": [ask(name, "ana", id="big") for name in ("reviews.get", "reviews.page")],
        "long task": [ask(name, "ana", id=crowd.task) for name in ("tasks.get", "tasks.progress")],
        "much work": [ask("work.list", "busy"), ask("messages.list", "busy")],
        "common words": [ask("memory.search", "ana", {"query": "how long do links to the export last"})],
    }


def _heavy_writes(crowd: Crowd) -> dict[str, list[Request]]:
    text, panel = crowd.document, [agent.name for agent in crowd.agents[: 10 * crowd.scale]]
    cited = opinion(key="reviews/big/v1", quote=text[-300:-200].strip())
    return {
        "64 KB value": [
            ask("entries.put", "ana", LARGE, key="large/new"),
            ask("tuples.put", "ana", {"value": LARGE}),
        ],
        "large panel": [ask("questions.ask", "ana", question("to-all", *panel))],
        "large document": [
            ask("entries.put", "ana", text, key="large/document"),
            ask("files.put", "ana", text.encode(), key="large/file"),
            ask("opinions.give", "busy", cited, id="open-1"),
            ask("memory.add_document", "ana", {"text": text[: len(text) // 10], "source": "big.md"}),
            ask("hosts.report", "admin", HOST),
            ask(
                "reviews.start", "ana", {"id": "big", "name": "big.md", "text": text.replace("seven", "six")}
            ),
        ],
        "long session": [ask("sessions.close", "ana", {}, id="long")],
        "many agents": [ask("steps.take", "busy", {})],
        "long task": [
            ask("tasks.submit", "ana", {"goal": "Longer", "steps": plan(200 * crowd.scale)}),
            *(ask(name, "ana", {}, id=crowd.task) for name in ("tasks.cancel", "tasks.retry")),
        ],
        "long trace": [ask("traces.rollback", "ana", {}, trace_id=TRACE)],
    }


def _sent(crowd: Crowd, catalogue: Mapping[str, Operation], cases: dict[str, list[Request]]) -> Iterator[Job]:
    callers = crowd.world.callers | {"busy": crowd.agents[0]}

    async def send(request: Request) -> None:
        reply = await request.send(callers[request.by], catalogue, "team")
        if reply.status >= 300 and reply.refusal[1] != request.refusal:
            raise RuntimeError(reply.json["detail"])

    for case, requests in cases.items():
        for request in requests:
            yield Job(request.operation, partial(send, request), case)


def http_reads(crowd: Crowd, catalogue: Mapping[str, Operation]) -> Iterator[Job]:
    for job in _sent(crowd, catalogue, {"": reads(crowd.scene)} | _heavy_reads(crowd)):
        job.repeatable = True
        yield job


def http_writes(crowd: Crowd, catalogue: Mapping[str, Operation]) -> Iterator[Job]:
    """The last of the tests' requests remove people and undo things, so the heavy ones come first."""
    return _sent(crowd, catalogue, _heavy_writes(crowd) | {"": writes(crowd.scene)})


def pages(crowd: Crowd, visitor: Visitor, admin: Visitor) -> Iterator[Job]:
    yield Job("GET /rules/evidence", partial(admin.html, "rules/evidence"), repeatable=True)
    plain = "inbox", "sessions", "tasks", "board", "overview", "rules", "people"
    for name, address, case in (
        *((name, name, "") for name in plain),
        ("board", f"board?space=team&prefix={DEEP}", "deep keys"),
        ("board", "board?space=team&prefix=large/", "64 KB values"),
        ("entry", "entry?space=team&key=large/1", "64 KB value"),
        ("entry", "entry?space=team&key=long", "long history"),
        ("entry", "entry?space=team&key=reviews/big/v1", "large document"),
        ("memory", "memory?space=team&query=links", ""),
        ("traces/{id}", f"traces/{TRACE}", "long trace"),
        ("inbox/{id}", f"inbox/{crowd.scene.escalation}", ""),
        ("sessions/{space}/{id}", "sessions/team/long", "long session"),
        ("sessions/{space}/{id}", "sessions/team/crowded", "large panel"),
        ("sessions/{space}/{id}", "sessions/team/ideas", "many ideas"),
        ("sessions/{space}/{id}", "sessions/team/big.1", "large document"),
        ("sessions/{space}/{id}/record", "sessions/team/long/record", "long session"),
        ("tasks/{space}/{id}", f"tasks/team/{crowd.task}", "long task"),
    ):
        yield Job(f"GET /{name}", partial(visitor.html, address), case, repeatable=True)


def tools(crowd: Crowd) -> Iterator[Job]:
    held: dict[str, Any] = {}

    async def use(tool: str, arguments: dict[str, Any]) -> None:
        call = {"name": tool, "arguments": arguments | ({"lease": held["lease"]} if tool == "finish" else {})}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        accept = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        result = (await crowd.agents[0].post("/mcp", message, headers=accept))["result"]
        if result.get("isError"):
            raise RuntimeError(result["content"][0]["text"])
        if tool == "take":
            held.update(json.loads(result["content"][0]["text"]))

    for tool, case, arguments in (
        ("find_work", "much work", {}),
        ("read", "large document", {"key": "reviews/big/v1"}),
        ("read", "64 KB values", {"what": "entries", "prefix": "large/"}),
        ("write", "64 KB value", {"key": "large/by-tool", "value": LARGE}),
        ("take", "", {"what": "tuple", "template": {"kind": "bulk"}}),
        ("finish", "", {"result": 1}),
        ("join_session", "", {"session": "ideas"}),
        ("give_opinion", "", {"question": "open-2", **opinion()}),
        ("brainstorm", "many ideas", {"what": "list", "session": "ideas"}),
        ("ask", "", question("by-tool", "agent-1")),
        ("send_message", "", {"type": "tool_call", "recipient": "agent-1", "intent": "Look."}),
        ("search_memory", "", {"query": "links"}),
        ("wait", "long task", {"what": "task", "id": crowd.task, "wait": 0}),
    ):
        yield Job(tool, partial(use, tool, arguments), case)


def client_calls(crowd: Crowd, agent: AsyncClient, folder: Path) -> Iterator[Job]:
    """Later calls use what earlier ones gave, which is in ``got``."""
    person, other = agent.using(token=crowd.ana.token), agent.using(token=crowd.agents[1].token)
    got: dict[str, Any] = {}
    many = [Write(f"many/{n}", n, if_version=0) for n in range(100 * crowd.scale)]

    async def hold(taking: Any) -> Any:
        async with taking as held:
            return held

    async def drain(chunks: AsyncIterator[bytes]) -> None:
        async for _ in chunks:
            pass

    async def converse() -> None:
        async def answer() -> None:
            await peer.reply((await peer.messages(wait=10))[0], 1)

        peer = agent.using(token=crowd.agents[3].token)
        await asyncio.gather(answer(), other.call("agent-3", 1))

    calls: dict[str, Callable[[], Awaitable[Any]]] = {
        "get": lambda: agent.get("large/1"),
        "find": lambda: agent.find("absent"),
        "put": lambda: agent.put("large/by-client", LARGE),
        "update": lambda: agent.update("large/by-client", lambda value: value | {"more": 1}),
        "confirm": lambda: person.confirm("large/by-client", version=2),
        "delete": lambda: agent.delete("large/by-client", version=2),
        "entries": lambda: agent.entries(DEEP),
        "page": lambda: agent.page(DEEP),
        "txn": lambda: agent.txn(many),
        "rollback": lambda: person.rollback(TRACE, dry_run=True),
        "put_file": lambda: agent.put_file("by-client", crowd.document.encode()),
        "get_file": lambda: agent.get_file("by-client", folder / "by-client"),
        "read_file": lambda: drain(agent.read_file("by-client")),
        "events": lambda: agent.events("long", cursor="0"),
        "watch": lambda: anext(agent.watch("long", cursor="0")),
        "watch_pages": lambda: anext(agent.watch_pages("long", cursor="0")),
        "put_tuple": lambda: agent.put_tuple({"kind": "mine"}),
        "read_tuple": lambda: agent.read_tuple({"kind": "mine"}),
        "take": lambda: hold(agent.take({"kind": "mine"})),
        "ask": lambda: person.ask("by-client", "Ship?", panel=["agent-0"], options=["yes", "no"]),
        "opine": lambda: agent.opine("by-client", "yes", confidence=0.9, rationale="Yes.", evidence=cite()),
        "question": lambda: agent.question("crowded.0"),
        "work": agent.work,
        "submit": lambda: person.submit("More", plan(20 * crowd.scale)),
        "task": lambda: person.task(crowd.task),
        "cancel_task": lambda: person.cancel_task(got["submit"]["id"]),
        "retry_task": lambda: person.retry_task(got["submit"]["id"]),
        "next_step": lambda: agent.next_step(wait=10, lease=600),
        "take_step": lambda: hold(agent.take_step(wait=10)),
        "results": lambda: agent.results(got["take_step"]),
        "send": lambda: other.send("agent-0", "tool_call", payload=LARGE),
        "message": lambda: agent.message(got["send"].id),
        "unpack": lambda: agent.unpack(got["message"]),
        "messages": agent.messages,
        "mark": lambda: agent.mark(got["messages"][0]),
        "reply": lambda: agent.reply(got["message"], 1),
        "call": converse,
    }

    async def keep(name: str) -> None:
        got[name] = await calls[name]()

    return (Job(name, partial(keep, name)) for name in calls)
