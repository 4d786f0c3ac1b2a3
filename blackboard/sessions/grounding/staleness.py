"""Evidence that goes stale: what an entry's change or rollback does to the questions that cite it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from blackboard.board import Event, Reference, Transaction
from blackboard.board.view import value_of
from blackboard.sessions.escalations import escalate, find_open
from blackboard.sessions.grounding import citing
from blackboard.sessions.grounding.evidence import Evidence
from blackboard.sessions.grounding.grounds import Claim, bears_out
from blackboard.sessions.panels.mediation import recommendation_on
from blackboard.sessions.panels.opinions import Opinion, filled_slots, slot
from blackboard.sessions.panels.questions import QUESTIONS, Question, Stale, arbiter_of, call_on, save
from blackboard.sessions.panels.reopening import hear_again
from blackboard.sessions.panels.settling import escalation_of, session_of
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.sessions.views import read_ahead

_AT_ONCE = 50
"""Questions checked in the commit of the change itself. Any others follow, so that no writer waits long."""

IsStale = Callable[[Evidence], bool]


class Recheck(Struct):
    """What is left to do for one entry: the questions from ``after`` on."""

    space: str
    key: str
    after: str = ""
    undone: frozenset[int] = frozenset()
    """Versions that a rollback undid. They are stale even if what was restored happens to hold the quote."""


async def recheck(tx: Transaction, rulebook: Rulebook, job: Recheck) -> None:
    current = await tx.latest(job.space, job.key)
    assert current is not None
    verdicts: dict[tuple[int, str | None], bool] = {}

    def is_stale(item: Evidence) -> bool:
        if job.undone:
            return item.version in job.undone
        if (item.version, item.quote) not in verdicts:
            verdicts[item.version, item.quote] = not bears_out(current, item)
        return verdicts[item.version, item.quote]

    ids: list[str] = []
    async for id in citing.questions_citing(tx, job.space, job.key, job.after, _AT_ONCE + 1):
        if len(ids) == _AT_ONCE:
            # A later change starts the same job over, but a rollback's is its own.
            alarm = f"recheck/{job.space}/{max(job.undone, default=0)}/{job.key}"
            tx.set_row(alarm, replace(job, after=ids[-1]), due=tx.now)
            break
        ids.append(id)
    await read_ahead(tx, [(job.space, id) for id in ids])
    for id in ids:
        await _check(tx, rulebook, id, current, is_stale, "was rolled back" if job.undone else "has changed")
    if not (ids or job.after):
        citing.forget(tx, job.space, job.key, None)


async def after_rollback(
    tx: Transaction, rulebook: Rulebook, space: str, undone: Sequence[Reference]
) -> None:
    versions: dict[str, set[int]] = defaultdict(set)
    for item in undone:
        versions[item.key].add(item.version)
    for key in sorted(await citing.cited_among(tx, space, versions)):
        await recheck(tx, rulebook, Recheck(space, key, undone=frozenset(versions[key])))


async def _check(
    tx: Transaction, rulebook: Rulebook, id: str, entry: Event, is_stale: IsStale, happened: str
) -> None:
    question = await tx.load(entry.space, QUESTIONS + id, Question)
    if question is None:
        return
    opinions = [value_of(event, Opinion) for event in await filled_slots(tx, question)]
    claims: dict[str, Claim] = {opinion.agent: opinion for opinion in opinions}
    if question.decided_by == "mediator" and (advice := await recommendation_on(tx, question)):
        claims[advice.agent] = advice
    known = {(item.agent, item.version) for item in question.stale if item.key == entry.key and not item.void}
    watched = [
        (agent, item)
        for agent, claim in claims.items()
        for item in claim.evidence
        if item.key == entry.key and item not in claim.outdated and (agent, item.version) not in known
    ]
    if not watched:
        citing.forget(tx, entry.space, entry.key, id)
    lost = {(agent, item.version) for agent, item in watched if is_stale(item)}
    if lost:
        stale = [Stale(agent, entry.key, version, entry.version, False) for agent, version in sorted(lost)]
        reason = f"{entry.key} {happened}, and no longer says what was cited."
        with tx.acting_as(arbiter_of(question)):
            await _act(tx, rulebook, question, opinions, stale, reason, Reference(entry.key, entry.version))


def _rested_on(question: Question, opinions: Sequence[Opinion]) -> set[str] | None:
    """Whose opinions the arbiter's answer stands on. None is everyone's, as a mediator hears every side."""
    if question.decided_by != "arbiter" or question.verdict is None:
        return None
    weighed = [o for o in opinions if o.answer is not None and question.verdict.weights.get(o.agent)]
    return {o.agent for o in weighed if question.numeric or o.answer == question.answer}


async def _act(
    tx: Transaction,
    rulebook: Rulebook,
    question: Question,
    opinions: Sequence[Opinion],
    stale: list[Stale],
    reason: str,
    change: Reference,
) -> None:
    agents = {item.agent for item in stale}
    session, backers = await session_of(tx, question), _rested_on(question, opinions)
    live = session is None or session.state != "closed"
    undecided = question.state == "open" or question.decided_by in ("arbiter", "mediator")
    void = live and undecided and (backers is None or not backers.isdisjoint(agents))
    for item in stale:
        item.void = void
    # To tell what a sealed opinion had cited would be to show some of it.
    if not (question.hearing and question.sealed):
        question.stale = [*question.stale, *stale]
    if void:
        for agent in sorted(agents):
            await tx.delete(question.space, slot(question, agent), type="opinion.voided")
        if not question.hearing:
            # If only the mediator's evidence went, the panel is asked again as a whole.
            excused = set(question.panel) - agents if agents & set(question.panel) else set()
            await hear_again(tx, question, reason, excused)
            return
        question.excused = [agent for agent in question.excused if agent not in agents]
        await call_on(tx, question, [seat for seat in question.seats if seat.agent in agents])
    elif live and question.ruling and not await find_open(tx, question.escalation):
        flag = escalation_of(
            question,
            "stale_evidence",
            f"{question.ruling.person} ruled {question.answer}. Since then {reason} "
            "The ruling stands until you confirm or change it.",
        )
        rules = await rulebook.in_force(tx, question.space)
        question.escalation = (await escalate(tx, rules, flag, question.asker, to=question.ruling.person)).id
    await save(
        tx, question, "question.evidence_changed", () if question.sealed and question.hearing else [change]
    )
