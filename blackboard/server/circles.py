"""Noticing agents that go on reading each other's writes and writing, with no word from a person.

This goes by the log and the record of reads alone. So it sees agents that poll, think for long, also write on
a timer or reach different nodes, which a chain of hops does not. It cannot tell them from agents that are
doing real work together, so it tells their people and refuses nothing.
"""

from collections import Counter, deque
from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from blackboard.board import Event, Origin, Transaction
from blackboard.server.node import Node
from blackboard.server.reads import were_read
from blackboard.tasks.messages.chains import NEW_WORK
from blackboard.tasks.messages.loops import Loop, tell_people
from blackboard.tasks.records import Holder

_TURNS_A_HOP = 3
_SHORTEST_SECONDS = 60
_WRITES_KEPT = 200
_MOST_AGENTS = 16
_ANSWERS = 3
"""An agent answers another if it has read this many of the other's latest writes."""
_TOLD_SECONDS = 30 * 86_400

_Write = tuple[int, str, str]
"""A revision, an agent and its person."""


class _Run(Struct):
    """Agents' writes in one space since a person wrote there or an agent took new work."""

    began: float
    writes: deque[_Write]
    turns: int = 0
    """How often the writer has changed."""


class Circles:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._runs: dict[str, _Run] = {}
        self._most_turns = _TURNS_A_HOP * node.settings.max_hops

    def notice(self, events: Sequence[Event]) -> None:
        runs = self._runs
        for event in events:
            if event.actor == event.principal or event.type in NEW_WORK:
                runs.pop(event.space, None)
            elif event.version and event.key[0] != "_" and event.actor != "server":
                run = runs.get(event.space)
                if run is None:
                    run = runs[event.space] = _Run(event.time, deque(maxlen=_WRITES_KEPT))
                elif run.writes[-1][1] != event.actor:
                    run.turns += 1
                run.writes.append((event.revision, event.actor, event.principal))
                if run.turns >= self._most_turns and event.time - run.began >= _SHORTEST_SECONDS:
                    self._node.spawn(self._examine(event, runs.pop(event.space)))

    async def _examine(self, last: Event, run: _Run) -> None:
        node = self._node
        await node.reads.flush()
        busiest = Counter(Holder(*write[1:]) for write in run.writes).most_common(_MOST_AGENTS)
        writers = {write[0]: Holder(*write[1:]) for write in run.writes}
        answers: dict[Holder, set[Holder]] = {}
        for agent, _ in busiest:
            read = Counter(writers[each] for each in await were_read(node.board, agent, writers))
            answers[agent] = {other for other in read if other != agent and read[other] >= _ANSWERS}
        if circle := _in_circles(answers):
            names = " and ".join(agent.agent for agent in circle)
            detail = f"{names} have been reading each other's writes and writing, with no word from a person."
            origin = Origin.of_server("loops.notice", principal=last.principal, trace_id=last.trace_id)
            await node.board.write(origin, partial(self._tell, Loop(last.space, "suspected", circle, detail)))

    async def _tell(self, loop: Loop, tx: Transaction) -> None:
        """Once, however many nodes notice it, and however long agents that mean to do this go on."""
        rows = [f"circle-told/{loop.space}/{agent.person}/{agent.agent}" for agent in loop.agents]
        if len(await tx.rows_at(rows)) < len(rows):
            for row in rows:
                tx.set_row(row, expires=tx.now + _TOLD_SECONDS)
            await tell_people(self._node.rulebook, loop, tx)


def _in_circles(answers: dict[Holder, set[Holder]]) -> list[Holder]:
    """Those who are left once all who answer none of the rest, or whom none answers, are taken away."""
    left = set(answers)
    while True:
        answered = {other for agent in left for other in answers[agent]}
        kept = {agent for agent in left & answered if answers[agent] & left}
        if kept == left:
            return sorted(left, key=lambda agent: agent.agent)
        left = kept
