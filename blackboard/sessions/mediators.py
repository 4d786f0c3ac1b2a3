"""Finding a mediator that is running, and handing it a question."""

from blackboard.access.installed import installed_for, summon
from blackboard.board import Transaction
from blackboard.sessions.questions import Question, due
from blackboard.sessions.session import Session

MEDIATOR = "mediator"
"""Only an admin can install or assign this name, so nobody can mediate their own dispute."""


def attendance_row(space: str) -> str:
    """Exists while a mediator that is not installed says that it is running."""
    return f"mediator-attends/{space}"


def mediation_row(question: Question) -> str:
    return f"mediation/{question.space}/{question.id}"


async def _is_running(tx: Transaction, space: str) -> bool:
    if await tx.row(attendance_row(space)):
        return True
    return any(agent.name == MEDIATOR for agent in await installed_for(tx, space))


async def call_mediator(tx: Transaction, question: Question, session: Session | None) -> bool:
    """False if none is running, or if it has taken a side."""
    if (
        MEDIATOR in question.panel
        or question.asked_by == MEDIATOR
        or not await _is_running(tx, question.space)
    ):
        return False
    question.mediator = MEDIATOR
    question.deadline = due(tx, min(question.seconds, tx.settings.mediation_seconds), session)
    tx.set_row(mediation_row(question))
    await summon(tx, MEDIATOR, question.asker, question.space)
    return True


def dismiss_mediator(tx: Transaction, question: Question) -> None:
    if question.mediator:
        question.mediator = None
        tx.drop_row(mediation_row(question))
