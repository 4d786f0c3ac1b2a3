"""Fifty agents answer the two hundred questions of one session: ``python -m benchmarks.sessions``.

Each agent finds its questions with ``GET /v1/work`` and cites a quote from a 30 KB document. The one setting
that is not the default is an agent's limit for a space, which is there to stop exactly this much talk.
"""

import asyncio
import time
from dataclasses import replace

import msgspec

from benchmarks.figures import percentile
from benchmarks.peers import SPACE, Peer, blackboard
from benchmarks.wire import connect

AGENTS, QUESTIONS = 50, 200
DOCUMENT = "\n\n".join(
    f"Paragraph {n} says how part {n} of the system behaves. " * 3 for n in range(QUESTIONS)
)


class Item(msgspec.Struct):
    id: str


class Work(msgspec.Struct):
    work: list[Item]


def _opinion(question: str, agent: int) -> str:
    evidence = {"key": "design", "version": 1, "quote": f"Paragraph {question[1:]} says how"}
    answer = "no" if agent % 10 == 0 else "yes"
    body = {"answer": answer, "confidence": 0.9, "rationale": "It follows from the text. " * 8}
    return msgspec.json.encode(body | {"evidence": [evidence]}).decode()


async def _answer(peer: Peer, agent: int, last_sent: dict[str, float]) -> None:
    async with connect(peer) as connection:
        while work := msgspec.json.decode((await connection.call("GET", "/v1/work")).body, type=Work).work:
            for item in work:
                last_sent[item.id] = time.perf_counter()
                await connection.call("PUT", f"{SPACE}/questions/{item.id}/opinion", _opinion(item.id, agent))


async def _hear_decision(peer: Peer, question: str) -> float:
    async with connect(peer) as connection:
        reply = await connection.call("GET", f"{SPACE}/questions/{question}?wait=300")
        heard = time.perf_counter()
    if b'"state":"decided"' not in reply.body:
        raise SystemExit(f"{question} was not decided: {reply.body[:300]!r}")
    return heard


async def _run(server: Peer, agents: list[Peer], ids: list[str]) -> list[float]:
    """Milliseconds from sending each question's last opinion until a waiting asker has the decision."""
    last_sent: dict[str, float] = {}
    decisions = [asyncio.create_task(_hear_decision(server, id)) for id in ids]
    await asyncio.gather(*(_answer(agent, number, last_sent) for number, agent in enumerate(agents)))
    return [1000 * (await heard - last_sent[id]) for id, heard in zip(ids, decisions, strict=True)]


def main() -> None:
    with blackboard("--set", f"space_opinions_per_minute={QUESTIONS}") as server:
        names, agents = [f"agent-{number}" for number in range(AGENTS)], []
        for name in names:
            issued = server.call(
                "POST", "/v1/tokens", {"agent": name, "spaces": ["bench"]}, server.admin_token
            )
            agents.append(replace(server, headers={"Authorization": f"Bearer {issued['token']}"}))
        server.call("PUT", f"{SPACE}/entries/design", DOCUMENT)
        ids = [f"q{number}" for number in range(QUESTIONS)]
        questions = [{"id": id, "text": f"Is part {id[1:]} sound?", "options": ["yes", "no"]} for id in ids]

        cpu, began = server.cpu_seconds(), time.perf_counter()
        session = {"id": "s", "topic": "The design", "panel": names, "rounds": 1, "questions": questions}
        server.call("POST", f"{SPACE}/sessions", session)
        delays = asyncio.run(_run(server, agents, ids))
        cpu, seconds = server.cpu_seconds() - cpu, time.perf_counter() - began
        state = server.call("GET", f"{SPACE}/sessions")["sessions"][0]["state"]

    print(f"{AGENTS} agents on {QUESTIONS} questions: {state} in {seconds:.1f} s")
    print(f"Server CPU per 1,000 opinions: {1000 * cpu / (AGENTS * QUESTIONS):.2f} s (target: under 2 s)")
    p50, p99 = percentile(delays, 50), percentile(delays, 99)
    print(f"Last opinion to decision: p50 {p50:.1f} ms, p99 {p99:.1f} ms (target: p99 under 50 ms)")


if __name__ == "__main__":
    main()
