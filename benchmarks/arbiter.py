"""The arbiter's speed: one decision, `rules simulate` and `rules replay`, on made-up panels."""

import asyncio
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peers import blackboard
from blackboard.access.spaces import create_space
from blackboard.arbiter import Case, Rules, Seat, Vote, decide, load_rules, read_layer
from blackboard.arbiter.hindsight.simulation import Simulation, with_target
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.board import Origin, Transaction
from blackboard.server.node import Node, Options
from blackboard.server.running import running
from blackboard.sessions.panels.questions import QUESTIONS

SIMULATED = 3000
REPLAYED = 100_000
OPTIONS = ("yes", "no")
DRAFTS = {
    "weights": "weights: {agent0: 3}",
    "an error target": "rules: [{id: learn, target_error: 0.1}]",
}


def panel_cases(count: int, agents: int, crowd: int | None = None) -> Iterator[tuple[Case, str]]:
    """Agents of mixed skill, who all do worse on a hard question. Gives each case with its true answer."""
    chance = random.Random(0)
    for number in range(count):
        truth, wrong = chance.sample(OPTIONS, 2)
        ease, votes = chance.betavariate(3, 1.2), []
        for agent in chance.sample(range(crowd), agents) if crowd else range(agents):
            sure = 0.4 + ease * (0.6 - 0.05 * (agent % 5))
            votes.append(Vote(f"agent{agent}", truth if chance.random() < sure else wrong, round(sure, 2)))
        panel = tuple(Seat(vote.agent, vote.agent) for vote in votes)
        yield Case(question=f"q{number}", options=OPTIONS, panel=panel, votes=tuple(votes)), truth


def report(what: str, value: float, target: float, unit: str) -> None:
    verdict = "met" if value < target else "**missed**"
    print(f"| {what} | {value:.3g} {unit} | under {target:g} {unit}: {verdict} |", flush=True)


def time_decisions() -> None:
    def milliseconds(rules: Rules, case: Case, learnt: Learnt) -> float:
        start = time.perf_counter()
        decide(rules, case, learnt)
        return (time.perf_counter() - start) * 1000

    learning = with_target(load_rules(), 0.1)
    for agents in (5, 50):
        truth = dict(panel_cases(300, agents))
        simulation = Simulation(learning, {case.question: answer for case, answer in truth.items()}, 0)
        list(simulation.run(list(truth)))
        kinds = {
            "defaults": load_rules(),
            "two CEL rules": load_rules([read_layer("strict")]),
            "learnt": learning,
        }
        for name, rules in kinds.items():
            taken = median(milliseconds(rules, case, simulation.learnt) for case in truth)
            report(f"A decision, {agents} agents, {name}", taken, 1, "ms")


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "blackboard", "rules", *map(str, arguments)], check=True, capture_output=True
    )
    return time.perf_counter() - start


def time_simulation(folder: Path) -> None:
    opinions, truth = folder / "opinions.csv", folder / "truth.csv"
    for name, agents, crowd in (("5 agents", 5, None), ("10 of 150 agents", 10, 150)):
        cases = list(panel_cases(SIMULATED, agents, crowd))
        rows = (f"{c.question},{v.agent},{v.answer},{v.confidence}\n" for c, _ in cases for v in c.votes)
        opinions.write_text("question,agent,answer,confidence\n" + "".join(rows))
        truth.write_text("question,answer\n" + "".join(f"{c.question},{answer}\n" for c, answer in cases))
        taken = seconds_of("simulate", "--opinions", opinions, "--truth", truth)
        report(f"`rules simulate`, {SIMULATED:,} questions, {name}", taken, 10, "s")


async def write_history(data: Path) -> None:
    """Decisions and rulings go straight to the board, as asking that many would take minutes."""

    async def write(node: Node, cases: list[tuple[Case, str]], tx: Transaction) -> None:
        for case, truth in cases:
            verdict, key = await node.rulebook.decide(tx, "bench", case), QUESTIONS + case.question
            question = {"id": case.question, "text": "Should we? " * 20, "case": case, "verdict": verdict}
            await tx.put("bench", key, question | {"case": None, "verdict": None}, type="question.asked")
            for vote in case.votes:
                await tx.put("bench", f"_opinions/{case.question}/{vote.agent}", vote, type="opinion.given")
            await tx.put("bench", key, question, type="question.decided")
            if verdict.outcome != "decided":
                await tx.put("bench", key, question | {"ruling": {"answer": truth}}, type="question.ruled")

    async with running(Options(data=data, port=0, agents=False)) as node:
        # These entries hold only what a replay reads, so no other feature may be shown them.
        node.board.triggers.clear()
        node.board.listeners.clear()
        origin, cases = Origin.of_server("benchmark", actor="admin"), panel_cases(REPLAYED, 3)
        await node.board.write(origin, lambda tx: create_space(tx, "bench", []))
        for _ in range(REPLAYED // 1000):
            await node.board.write(origin, partial(write, node, [next(cases) for _ in range(1000)]))


def time_replay(folder: Path) -> None:
    asyncio.run(write_history(folder / "data"))
    with blackboard(folder=folder / "data") as peer:
        for name, text in DRAFTS.items():
            (folder / "draft.yaml").write_text(text)
            taken = seconds_of(
                "replay", folder / "draft.yaml", "--url", peer.url, "--token", peer.admin_token
            )
            report(f"`rules replay`, {REPLAYED:,} questions, a draft with {name}", taken, 30, "s")


def main() -> None:
    print("| Work | Time | Target |\n|---|--:|---|")
    time_decisions()
    with tempfile.TemporaryDirectory() as folder:
        time_simulation(Path(folder))
        time_replay(Path(folder))


if __name__ == "__main__":
    main()
