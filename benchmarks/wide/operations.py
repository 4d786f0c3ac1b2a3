"""Every operation over HTTP, and every MCP tool."""

import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from support.requests import Request, ask, reads, writes
from support.world import HOST, opinion, question

from benchmarks.wide.board import DEEP, LARGE, TRACE, Crowd, Job, plan
from blackboard.server.catalogue import Operation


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
        "many spaces": [ask("work.list", "rover")],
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
    callers = crowd.world.callers | {"busy": crowd.agents[0], "rover": crowd.rover}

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
