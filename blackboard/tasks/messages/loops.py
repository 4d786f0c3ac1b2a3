"""A loop that the server has stopped or suspects, and telling the people whose agents were in it."""

from typing import Literal

import msgspec
from msgspec import Raw, Struct

from blackboard.access.spaces import require_space
from blackboard.board import Origin, Transaction
from blackboard.board.shapes import details_of
from blackboard.errors import Problem
from blackboard.sessions.escalations import ESCALATIONS, Escalation, escalate
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.store import KeyRange
from blackboard.tasks.messages.envelopes import audience_of
from blackboard.tasks.records import Holder

LOOPS = "_loops/"

_LOOK_BACK = 500
_STOPPED = (
    "loop.stopped",
    "An agent of yours was in a loop, which has been stopped.",
    "Agents that keep setting each other off are stopped, and their people are told.",
)
_SUSPECTED = (
    "loop.suspected",
    "An agent of yours may be in a loop.",
    "This may be real work, so nothing was stopped. If it is not, stop the agent or revoke its token.",
)


class Loop(Struct):
    space: str
    kind: Literal["delegation", "messages", "writes", "waiting", "suspected"]
    agents: list[Holder]
    detail: str


class LoopFound(Problem):
    """Its refusal undoes the write that met it, so the people are told in a write of their own."""

    def __init__(self, loop: Loop, advice: str) -> None:
        super().__init__(409, "loop_detected", f"This is a loop: {loop.detail} {advice}")
        self.loop = loop


async def _agents_behind(tx: Transaction, loop: Loop) -> list[Holder]:
    """A ring of three or more is longer than its last link. The links before it are among the last events."""
    head = tx.next_revision - 1
    recent, _ = await tx.lock.changes(
        loop.space, KeyRange.under(""), max(head - _LOOK_BACK, 0), head, _LOOK_BACK, tx.settings.page_bytes
    )
    links = [event for event in recent if event.details and event.actor != event.principal]
    agents, hops = list(loop.agents), tx.settings.max_hops
    for event in reversed(links):
        if event.audience is None and event.actor != "server" and details_of(event).hops == hops > 0:
            agents.append(Holder(event.actor, event.principal))
            hops -= 1
    return list(dict.fromkeys(agents))


async def _already_told(tx: Transaction, space: str, row: str) -> bool:
    told = await tx.row(row)
    earlier = await tx.load(space, ESCALATIONS + told.value.decode(), Escalation) if told else None
    return earlier is not None and earlier.state == "open"


async def tell_people(rulebook: Rulebook, loop: Loop, tx: Transaction) -> None:
    """Each has one notice of loops of a kind in a space at a time, however often the agents try again."""
    space, rules = await require_space(tx, loop.space), await rulebook.in_force(tx, loop.space)
    if loop.kind == "writes":
        loop.agents = await _agents_behind(tx, loop)
    rows = {
        agent.person: f"loop-told/{space.name}/{agent.person}/{agent.agent}/{loop.kind}"
        for agent in sorted(loop.agents, key=lambda agent: agent.agent)
        if space.admits(agent.person)
    }
    untold = [person for person, row in rows.items() if not await _already_told(tx, space.name, row)]
    if not untold:
        return
    caller, id = tx.origin.caller, f"loop-{tx.next_revision}"
    type, text, reason = _SUSPECTED if loop.kind == "suspected" else _STOPPED
    with tx.acting_as(
        Origin.of_server("loops.stop", principal=caller.principal, trace_id=tx.origin.trace_id)
    ):
        await tx.put(space.name, LOOPS + id, loop, type=type, audience=audience_of(*loop.agents))
        for person in untold:
            notice = Escalation(
                space=space.name,
                kind="loop",
                question=id,
                text=f"{text} {loop.detail}",
                options=["acknowledge"],
                code="loop",
                reason=reason,
                subject=Raw(msgspec.json.encode(loop)),
            )
            opened = await escalate(tx, rules, notice, person, [person])
            tx.set_row(rows[person], opened.id.encode())
