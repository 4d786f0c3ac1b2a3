"""How long a small write waits while another client makes one heavy request.

Writes are sent on a beat, answered or not, and only while that request lasts: so a stall cannot hide.
"""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import aiohttp
import click
import msgspec

from benchmarks.figures import percentile
from benchmarks.peers import SPACE, Peer, blackboard

TARGET_SECONDS = 0.05
BEAT_SECONDS = 0.01
OTHER = "/v1/spaces/heavy"
EVENTS, QUESTIONS, MEMORIES, STEPS = 50_000, 1000, 1000, 10_000

Heavy = Callable[[], None]
_keys = count()
_chance = random.Random(1)
_WORDS = Path(__file__).parents[1].joinpath("examples", "design.md").read_text().split()


def _prose(words: int) -> str:
    return " ".join(word for word in _chance.choices(_WORDS, k=words) if word.isalpha())


def _fill(peer: Peer) -> None:
    def admin(method: str, path: str, body: object) -> None:
        peer.call(method, path, body, peer.admin_token)

    admin("POST", "/v1/spaces", {"name": "heavy"})
    for start in range(0, EVENTS, 1000):
        writes = [
            {"key": f"old/{n}", "value": {"n": n, "text": "x" * 200}} for n in range(start, start + 1000)
        ]
        admin("POST", f"{OTHER}/txn", {"writes": writes})
    for n in range(QUESTIONS):
        question = {"id": f"q{n}", "text": "Ship it?", "options": ["yes", "no"], "panel": ["admin"]}
        admin("POST", f"{OTHER}/questions", question)
        admin("PUT", f"{OTHER}/questions/q{n}/opinion", {"answer": "yes", "confidence": _chance.random()})
    for n in range(MEMORIES):
        admin("POST", f"{OTHER}/memory", {"text": _prose(60), "tier": "project"})
        admin("POST", f"{OTHER}/tuples", {"value": {"n": n, "text": _prose(20)}})
    admin("PUT", f"{OTHER}/schemas/checked/", {"allOf": [{"contains": {"const": -n}} for n in range(5000)]})
    admin("GET", f"{OTHER}/plugins?wait=30", None)


def _request(
    peer: Peer, method: str, path: str, body: object = None, refused: bool = False, token: str = ""
) -> Heavy:
    data = None if body is None else msgspec.json.encode(body)
    headers = {"Authorization": f"Bearer {token or peer.admin_token}"}
    request = Request(peer.url + path, data, headers, method=method)

    def heavy() -> None:
        try:
            with urlopen(request, timeout=300) as response:
                while response.read(1 << 20):
                    pass
        except HTTPError as error:
            if not refused:
                raise SystemExit(f"{method} {path}: {error.read()!r}") from None

    return heavy


def _large_tasks(peer: Peer) -> Iterator[tuple[str, Heavy]]:
    grant = {"agent": "worker", "spaces": ["heavy"], "capabilities": {"first": 1, "plan": 1}}
    worker = peer.call("POST", "/v1/tokens", grant, peer.admin_token)["token"]
    ids = [f"s{n}" for n in range(STEPS)]

    def submit(steps: object) -> str:
        body = {"goal": "Much", "steps": steps}
        return f"{OTHER}/tasks/{peer.call('POST', f'{OTHER}/tasks', body, peer.admin_token)['id']}"

    def finishing(task: str, result: object) -> Heavy:
        lease = peer.call("POST", f"{OTHER}/steps/take", {"lease": 600}, worker)["lease"]
        ack = _request(peer, "POST", f"/v1/leases/{lease}/ack", {"result": result}, token=worker)

        def heavy() -> None:
            ack()
            _request(peer, "GET", f"{task}/progress")()

        return heavy

    tree = [{"id": id, "capability": "work", "needs": [ids[n // 2]][:n]} for n, id in enumerate(ids)]
    yield "Task of 10,000 steps", _request(peer, "POST", f"{OTHER}/tasks", {"goal": "Much", "steps": tree})
    task = submit(tree)
    yield "Reading that task", _request(peer, "GET", task)
    yield "Cancelling that task", _request(peer, "POST", f"{task}/cancel", {})
    yield "Retrying that task", _request(peer, "POST", f"{task}/retry", {"steps": ids[:1]})
    yield "A task's plan of 10,000 steps", finishing(submit(None), {"steps": tree})
    fan = [{"id": id, "capability": "work", "needs": ["first"]} for id in ids]
    yield "A task's fan-out to 10,000", finishing(submit([{"id": "first", "capability": "first"}, *fan]), 1)


def _heavy_requests(peer: Peer) -> Iterator[tuple[str, Heavy]]:
    yield "Nothing", lambda: time.sleep(1)
    yield "Audit export", _request(peer, "GET", "/v1/audit?format=jsonl")
    yield "Verify", _request(peer, "GET", "/v1/verification")
    yield "Backup", _request(peer, "GET", "/v1/backup")
    yield "List of 10,000 entries", _request(peer, "GET", f"{OTHER}/entries?limit=10000")
    yield "Inbox", _request(peer, "GET", "/v1/escalations")
    yield "Rules replay", _request(peer, "POST", "/v1/rules/replay", {"draft": {"text": "extends: strict"}})
    weights = "weights:\n" + "".join(f"  agent{n}: 0.5\n" for n in range(3000))
    yield "Rule file of 3,000 lines", _request(peer, "POST", "/v1/rules/check", {"text": weights})
    yield (
        "Costly schema",
        _request(
            peer, "PUT", f"{OTHER}/entries/checked/1", [1] * 300_000 + list(range(0, -5000, -1)), refused=True
        ),
    )
    where = {f"field{n}": {"in": list(range(100))} for n in range(120)} | {"n": {"ne": -1}}
    yield "Costly template", _request(peer, "POST", f"{OTHER}/tuples/read", {"template": {}, "where": where})
    template = {"list": list(range(100_000))}
    yield "Template of 600 KB", _request(peer, "POST", f"{OTHER}/tuples/read", {"template": template})
    yield (
        "Memory search",
        _request(peer, "POST", f"{OTHER}/memory/search", {"query": _prose(150), "limit": 50}),
    )
    yield from _large_tasks(peer)
    writes = [{"key": f"big/{n}", "value": _chance.randbytes(8000).hex()} for n in range(1000)]
    yield "Transaction of 16 MB", _request(peer, "POST", f"{OTHER}/txn", {"writes": writes})
    for name, dry_run in (("Erasure, dry run", True), ("Erasure", False)):
        yield name, _request(peer, "POST", "/v1/erasures", {"text": "sk-example-0001", "dry_run": dry_run})
    document = "".join(f"## {_prose(4)}\n\n{_prose(150)}.\n\n" for _ in range(2000))[:1_000_000]
    review = {"id": "long", "name": "long.md", "text": document}
    # Last, since its reviewers go on working.
    yield "Review of 1 MB", _request(peer, "POST", f"{OTHER}/reviews", review)


async def _beside(peer: Peer, heavy: Heavy) -> tuple[list[float], float]:
    """Each small write's wait, and the most processor time that the server spent without answering one."""
    waits: list[float] = []
    spent = [peer.cpu_seconds()]

    async def write(session: aiohttp.ClientSession) -> None:
        start = time.perf_counter()
        async with session.put(f"{SPACE}/entries/small/{next(_keys)}", data=b"1"):
            waits.append(time.perf_counter() - start)
            spent.append(peer.cpu_seconds())

    async with (
        aiohttp.ClientSession(peer.url, headers=peer.headers, raise_for_status=True) as session,
        asyncio.TaskGroup() as tasks,
    ):
        running, sent = tasks.create_task(asyncio.to_thread(heavy)), 0
        while not running.done() or sent < 2:
            tasks.create_task(write(session))
            sent += 1
            await asyncio.sleep(BEAT_SECONDS)
    return waits, max(after - before for before, after in pairwise(spent))


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--database", metavar="URL", help="An empty PostgreSQL database, in place of SQLite.")
def main(words: tuple[str, ...], database: str | None) -> None:
    store = ["--database", database] if database else []
    with blackboard(f"--set=space_opinions_per_minute={QUESTIONS}", *store, agents=True) as peer:
        _fill(peer)
        click.echo("| Beside | It took, s | Small write p99, ms | Longest stall in CPU, ms | Target: 50 ms |")
        click.echo("|---|--:|--:|--:|---|")
        for name, heavy in _heavy_requests(peer):
            if not words or any(word.lower() in name.lower() for word in words):
                waits, stall = asyncio.run(_beside(peer, heavy))
                p99 = percentile(waits, 99)
                verdict = "met" if p99 < TARGET_SECONDS else "**missed**"
                took = len(waits) * BEAT_SECONDS
                click.echo(f"| {name} | {took:.2f} | {p99 * 1000:.0f} | {stall * 1000:.0f} | {verdict} |")


if __name__ == "__main__":
    main()
