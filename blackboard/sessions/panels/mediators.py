"""Finding a mediator that is running, and handing it a question."""

from blackboard.access.installed import AGENTS, Installed, installed_for, summon
from blackboard.arbiter import Rules, Seat
from blackboard.board import SYSTEM, Transaction
from blackboard.sessions.panels.questions import Question, due
from blackboard.sessions.session import Session
from blackboard.sessions.work import work_row

_BUNDLED = "mediator"


def attendance_row(space: str, agent: str) -> str:
    """Holds the person behind a mediator that is not installed, for as long as it says that it runs."""
    return f"mediator-attends/{space}/{agent}"


async def _running(tx: Transaction, rules: Rules, question: Question) -> Seat | None:
    name = rules.mediator
    if row := await tx.row(attendance_row(question.space, name)):
        return Seat(name, row.value.decode())
    installed = await tx.load(SYSTEM, AGENTS + name, Installed)
    if installed is None or "mediation" not in installed.manifest.kinds:
        return None
    # With no model the bundled one could only pass the question on, later than this does.
    named = question.context.get("model") or installed.settings.get("model")
    if name == _BUNDLED and not (named or rules.models.choose("mediate", sensitive=False, budget_left=1)):
        return None
    running = any(agent.name == name for agent in await installed_for(tx, question.space))
    return Seat(name, question.asker) if running else None


async def call_mediator(tx: Transaction, rules: Rules, question: Question, session: Session | None) -> bool:
    """False if none is running, or if it is a party to the question."""
    if rules.mediator in (question.asked_by, *question.panel):
        return False
    seat = question.mediator = await _running(tx, rules, question)
    if seat is None:
        return False
    question.deadline = due(tx, min(question.seconds, tx.settings.mediation_seconds), session)
    tx.set_row(work_row("mediation", seat, question.space, question.id))
    await summon(tx, seat.agent, seat.person, question.space)
    return True


def dismiss_mediator(tx: Transaction, question: Question) -> None:
    if question.mediator:
        tx.drop_row(work_row("mediation", question.mediator, question.space, question.id))
        question.mediator = None
