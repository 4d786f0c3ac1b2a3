"""Steps a second, the wait for the next step, the cost of a step by task size, and what references save."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.figures import percentile
from benchmarks.peers import SPACE, Peer, blackboard
from benchmarks.wire import connect
from blackboard.client import AsyncClient, encode
from blackboard.models import estimate_tokens

AGENTS = 20
DOCUMENTS, DOCUMENT_CHARACTERS = 5, 8000

Plan = list[dict[str, Any]]


def _step(number: int, *needs: int) -> dict[str, Any]:
    return {"id": f"s{number}", "capability": "work", "needs": [f"s{n}" for n in needs], "input": number}


def wide(size: int) -> Plan:
    """All side by side, and one that needs them all."""
    return [*map(_step, range(size - 1)), _step(size, *range(size - 1))]


def layered(size: int) -> Plan:
    """Layers of 25, each step needing two of the layer before."""
    return [
        _step(n, *([n - 25, n - 25 + (1 if n % 25 < 24 else -1)] if n >= 25 else [])) for n in range(size)
    ]


def chain(size: int) -> Plan:
    return [_step(n, *[n - 1][:n]) for n in range(size)]


def _token(peer: Peer, name: str) -> str:
    body = {"agent": name, "spaces": ["bench"], "capabilities": {"work": 0.9}}
    return str(peer.call("POST", "/v1/tokens", body, peer.admin_token)["token"])


async def _run(peer: Peer, agents: list[Peer], plans: list[Plan]) -> tuple[float, float, list[float]]:
    """Seconds, the server's CPU seconds, and the time from each ack being sent to the next step's arrival."""
    acked, gaps = [0.0], []

    async def work(agent: Peer) -> None:
        async with connect(agent) as connection:
            while True:
                if taken := (await connection.call("POST", f"{SPACE}/steps/take", '{"wait": 60}')).body:
                    gaps.append(time.perf_counter() - acked[0])
                    acked[0] = time.perf_counter()
                    await connection.call(
                        "POST", f"/v1/leases/{json.loads(taken)['lease']}/ack", '{"result": 1}'
                    )

    workers = [asyncio.create_task(work(agent)) for agent in agents]
    bodies = [json.dumps({"goal": "Count", "steps": plan}) for plan in plans]
    await asyncio.sleep(0.2)
    start, cpu = time.perf_counter(), peer.cpu_seconds()
    async with connect(peer) as connection:
        for body in bodies:
            id = json.loads((await connection.call("POST", f"{SPACE}/tasks", body)).body)["id"]
            ended = json.loads((await connection.call("GET", f"{SPACE}/tasks/{id}/progress?wait=300")).body)
            if ended["state"] != "COMPLETED":
                raise SystemExit(f"A task ended as {ended}.")
    spent = time.perf_counter() - start, peer.cpu_seconds() - cpu, gaps[1:]
    for worker in workers:
        worker.cancel()
    await asyncio.gather(*workers, return_exceptions=True)
    return spent


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _sizes(peer: Peer, agents: list[Peer], shape: Callable[[int], Plan]) -> None:
    costs = []
    for size, tasks in ((100, 20), (1000, 2), (10_000, 1)):
        seconds, cpu, _ = asyncio.run(_run(peer, agents, [shape(size)] * tasks))
        rate = size * tasks / seconds
        costs.append(cpu / size / tasks)
        print(
            f"{shape.__name__}, {size:,} steps: {rate:,.0f} steps/s "
            f"(target 1,000: {_verdict(rate >= 1000)}), "
            f"{costs[-1] * 1e6:.0f} µs of server CPU a step, submitting included"
        )
    ratio = costs[-1] / costs[0]
    print(
        f"{shape.__name__}: a step costs {ratio:.2f}x as much at 10,000 as at 100 "
        f"(flat, taken as 1.25x at most: {_verdict(ratio <= 1.25)})"
    )


async def _relay(clients: dict[str, AsyncClient], documents: list[str], *, by_reference: bool) -> int:
    """Each document is handed along a line of agents, and the last one reads it.

    Counts what their models would write and read: intents, payloads, references, and the one write and one
    read of a document that is passed by reference.
    """
    tokens, (first, *_, last) = 0, clients.values()
    for number, text in enumerate(documents):
        body: dict[str, Any] = {"intent": "Summarise this document.", "payload": text}
        if by_reference:
            written = await first.put(f"documents/{len(clients)}/{number}", text)
            body = {"intent": body["intent"], "reference": {"key": written.key, "version": written.version}}
            tokens += estimate_tokens(encode(text).decode())
        parent = None
        for sender, recipient in pairwise(clients):
            sent = await clients[sender].send(recipient, "task_delegate", parent=parent, **body)
            got = await clients[recipient].message(parent := sent.id)
            arrived = {"intent": got.intent, "payload": got.payload, "reference": got.reference}
            tokens += estimate_tokens(encode(body).decode()) + estimate_tokens(encode(arrived).decode())
        if by_reference:
            tokens += estimate_tokens(encode((await last.unpack(got)).payload).decode())
    return tokens


async def _references(peer: Peer) -> None:
    pages = sorted((Path(__file__).parents[1] / "docs").glob("*.md"), key=lambda path: -path.stat().st_size)
    documents = [path.read_text()[:DOCUMENT_CHARACTERS] for path in pages[:DOCUMENTS]]
    async with AsyncClient(peer.url, "", space="bench") as client:
        for hand_offs in (1, 2, 3):
            line = {f"relay{n}": client.using(token=_token(peer, f"relay{n}")) for n in range(hand_offs + 1)}
            text, references = [await _relay(line, documents, by_reference=by) for by in (False, True)]
            saved = 1 - references / text
            target = f" (target 60%: {_verdict(saved >= 0.6)})" if hand_offs == 3 else ""
            print(
                f"{DOCUMENTS} pages of this manual, handed on {hand_offs}x: {text:,} tokens as text, "
                f"{references:,} by reference, {saved:.0%} saved{target}"
            )


def main() -> None:
    with blackboard() as peer:
        headers = [{"Authorization": f"Bearer {_token(peer, f'worker{n}')}"} for n in range(AGENTS)]
        agents = [replace(peer, headers=each) for each in headers]
        gaps = asyncio.run(_run(peer, agents, [chain(500)]))[2]
        slow = percentile(gaps, 99) * 1000
        print(
            f"From an ack to the next step of a chain, with {AGENTS} agents waiting: median "
            f"{median(gaps) * 1000:.1f} ms, p99 {slow:.1f} ms (target 20 ms: {_verdict(slow <= 20)})"
        )
        for shape in (wide, layered):
            _sizes(peer, agents, shape)
        asyncio.run(_references(peer))


if __name__ == "__main__":
    main()
