"""The console in Chromium, on a board with a million events and 1,000 open escalations.

A page is usable when its scripts have run and it has been painted, counted from the start of navigation.
An opinion has shown when it is in an open page's document, counted from before its request was sent.
"""

import asyncio
import time
from pathlib import Path
from statistics import median
from typing import Any

from playwright.async_api import Page, async_playwright

from benchmarks.peers import blackboard, program
from benchmarks.wire import gathered
from blackboard.client import AsyncClient

EVENTS, ESCALATIONS, AGENTS, SESSIONS, TASKS, OPINIONS, ROUNDS = 1_000_000, 1000, 20, 50, 100, 20, 3
PAGE_TARGET_MS, OPINION_TARGET_MS = 300, 200

DOCUMENT = (Path(__file__).parent.parent / "examples/design.md").read_text() * 8
ABOUT = {"key": "design", "version": 1}
_USABLE = """async () => {
    await new Promise(resolve => new PerformanceObserver(resolve).observe({type: "paint", buffered: true}));
    const [loading, paint] = ["navigation", "paint"].map(type => performance.getEntriesByType(type)[0]);
    return Math.max(loading.domContentLoadedEventEnd, paint.startTime);
}"""
_SHOWN = """text => void (window.shown = new Promise(resolve => {
    const main = document.querySelector("main"), all = {subtree: true, childList: true, characterData: true};
    const observer = new MutationObserver(() => {
        if (main.textContent.includes(text)) resolve(Date.now()), observer.disconnect();
    });
    observer.observe(main, all);
}))"""


async def _post(client: AsyncClient, path: str, body: object) -> Any:
    return await client.request("POST", path if path[0] == "/" else client.path(path), body)


async def _opine(agent: AsyncClient, question: str, answer: str, rationale: str) -> None:
    body = {"answer": answer, "confidence": 0.8, "rationale": rationale}
    evidence = [ABOUT | {"quote": "Links are signed and expire after seven days"}]
    await agent.request("PUT", agent.path("questions", question, "opinion"), body | {"evidence": evidence})


def _session(id: str, panel: list[str], questions: int, rounds: int) -> dict[str, object]:
    asked = [
        {"id": f"{id}.{n}", "text": f"Is part {n} ready?", "options": ["yes", "no"]} for n in range(questions)
    ]
    return {
        "id": id,
        "topic": f"Review {id}",
        "about": [ABOUT],
        "panel": panel,
        "rounds": rounds,
        "questions": asked,
    }


async def _fill(admin: AsyncClient, agents: list[AsyncClient]) -> dict[str, str]:
    """Gives the address of each page."""
    await admin.put("design", {"name": "design.md", "format": "markdown", "text": DOCUMENT})
    each = ESCALATIONS // SESSIONS
    for number in range(SESSIONS):
        pair = [number % AGENTS, (number + 1) % AGENTS]
        await _post(admin, "sessions", _session(f"s{number}", [f"agent-{n}" for n in pair], each, 1))
        await gathered(
            _opine(agents[agent], f"s{number}.{question}", answer, "Because of what it says on links.")
            for question in range(each)
            for agent, answer in zip(pair, ("yes", "no"), strict=True)
        )
    steps = [
        {"id": f"step-{n}", "capability": "work", "needs": [f"step-{n // 2}"] * bool(n)} for n in range(30)
    ]
    task, *_ = await gathered(
        _post(admin, "tasks", {"goal": f"Goal {n}", "steps": steps}) for n in range(TASKS)
    )
    message = {"recipient": "agent-1", "type": "task_result"}
    await gathered(_post(agents[2 + n % (AGENTS - 2)], "messages", message) for n in range(100))

    async def write(batch: int) -> None:
        writes = [{"key": f"notes/{batch % 100}/{n}", "value": batch, "if_version": "*"} for n in range(1000)]
        await _post(admin, "txn", {"writes": writes})

    await gathered(map(write, range(EVENTS // 1000)), at_once=2)
    waiting = await admin.request("GET", "/v1/escalations", params={"brief": "true"})
    assert waiting["total"] == ESCALATIONS
    return {name: name for name in ("inbox", "sessions", "tasks", "board", "overview", "rules", "people")} | {
        "last escalation": f"inbox/{waiting['escalations'][-1]['id']}",
        "session": "sessions/bench/s7",
        "task": f"tasks/bench/{task['id']}",
        "entry": "entry?space=bench&key=notes/5/5",
        "trace": f"traces/{task['trace_id']}",
        "memory": "memory?query=links",
    }


async def _opinions(page: Page, url: str, admin: AsyncClient, agents: list[AsyncClient]) -> list[float]:
    await _post(admin, "sessions", _session("live", ["agent-0", "agent-1"], OPINIONS, 3))
    await gathered(_opine(agents[0], f"live.{n}", "yes", "The first voice.") for n in range(OPINIONS))
    await page.goto(f"{url}/console/sessions/bench/live")
    delays = []
    for number in range(OPINIONS):
        await page.evaluate(_SHOWN, text := f"Opinion number {number}.")
        sent = time.time()
        await _opine(agents[1], f"live.{number}", "no", text)
        delays.append(await page.evaluate("shown") - 1000 * sent)
    return delays


def _line(what: str, times: list[float], target: int) -> None:
    verdict = "met" if median(times) <= target else "**missed**"
    print(f"| {what} | {median(times):.0f} | {max(times):.0f} | {target}: {verdict} |", flush=True)


async def main() -> None:
    with blackboard("--set", "space_opinions_per_minute=10000", "--set", "task_timeout=3600") as server:
        async with AsyncClient(server.url, server.admin_token, space="bench") as admin:
            grants = [
                {"agent": f"agent-{n}", "spaces": ["bench"], "capabilities": {"work": 1}}
                for n in range(AGENTS)
            ]
            agents = [admin.using(token=(await _post(admin, "/v1/tokens", each))["token"]) for each in grants]
            pages = await _fill(admin, agents)
            async with async_playwright() as playwright:
                page = await (
                    await playwright.chromium.launch(executable_path=program("chromium"))
                ).new_page()
                print("| What | Median, ms | Worst, ms | Target |\n|---|--:|--:|---|")
                await page.goto(f"{server.url}/healthz")  # So that the browser's own start is not counted.
                await page.goto((await _post(admin, "/v1/logins", {}))["url"])
                _line("The first page after a start", [await page.evaluate(_USABLE)], PAGE_TARGET_MS)
                for name, address in pages.items():
                    times = []
                    for _ in range(ROUNDS):
                        answer = await page.goto(f"{server.url}/console/{address}")
                        assert answer and answer.ok, address
                        times.append(await page.evaluate(_USABLE))
                    _line(f"Page: {name}", times, PAGE_TARGET_MS)
                _line(
                    "A new opinion shows", await _opinions(page, server.url, admin, agents), OPINION_TARGET_MS
                )


if __name__ == "__main__":
    asyncio.run(main())
