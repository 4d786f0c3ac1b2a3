"""Steps that are a question or a session, and so are done by a panel."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from blackboard.board import Origin, Transaction, View
from blackboard.sessions.brainstorm.ideas import critiques_of, ideas_of
from blackboard.sessions.brainstorm.ranking import ranked
from blackboard.sessions.convening import NewSession, open_session
from blackboard.sessions.panels.questions import Question, ask, load_questions
from blackboard.sessions.session import Parent, Session
from blackboard.tasks.flow import Flow
from blackboard.tasks.records import Step

_MOST_SHOWN = 50


async def put_to_panel(flow: Flow, step: Step) -> None:
    """Ask on the authority of the task's owner, whoever finished the step before."""
    tx, task, rules = flow.tx, flow.task, flow.rules
    about = [*filter(None, [step.input]), *(await flow.results_for(step)).values()][:_MOST_SHOWN]
    shown: dict[str, Any] = {"about": about, "context": {"goal": task.goal, "feedback": step.feedback}}
    id, parent = f"{task.id}.{step.id}.{tx.next_revision}", Parent("step", task.step_key(step.id))
    with tx.acting_as(Origin.of_server("steps.ask", principal=task.owner, trace_id=task.trace_id)):
        if step.question:
            question = step.question.named(id, domain=step.domain, risk=step.risk, **shown)
            step.put_to = (await ask(tx, rules, flow.space, question, parent=parent)).key
        elif step.session:
            numbered = enumerate(step.session.questions, 1)
            questions = [each.named(f"{id}.{number}", domain=step.domain) for number, each in numbered]
            shown["questions"] = questions
            session = NewSession(id=id, **asdict(step.session) | shown)
            step.put_to = (await open_session(tx, rules, flow.space, session, parent=parent)).key
    flow.progress.with_panels += 1


async def _questions_of(view: View, ended: Question | Session) -> list[Question]:
    return (
        [ended] if isinstance(ended, Question) else await load_questions(view, ended.space, ended.questions)
    )


async def awaits_ruling(view: View, ended: Question | Session) -> bool:
    """A session whose time is up still concludes when people have ruled on what it sent them."""
    return any(question.state == "escalated" for question in await _questions_of(view, ended))


async def _ideas_in(tx: Transaction, session: Session) -> bytes | None:
    groups = ranked(await ideas_of(tx, tx.origin.caller, session), await critiques_of(tx, session))
    best = [{"text": group.text, "score": group.score, "authors": group.authors} for group in groups]
    return msgspec.json.encode({"session": session.id, "ideas": best}) if best else None


async def outcome_of(tx: Transaction, ended: Question | Session) -> bytes | None:
    """The step's result, or None if something was left undecided."""
    if isinstance(ended, Session) and ended.kind == "brainstorm" and ended.state != "closed":
        return await _ideas_in(tx, ended)
    questions = await _questions_of(tx, ended)
    decided = [question for question in questions if question.state == "decided"]
    if ended.state != "concluded" and (ended.state == "closed" or not decided or decided != questions):
        return None
    answers = [
        {
            "question": question.id,
            "text": question.text,
            "answer": question.answer,
            "decided_by": question.decided_by,
            "reason": question.ruling.reason if question.ruling else question.reason,
        }
        for question in decided
    ]
    return msgspec.json.encode(
        answers[0] if isinstance(ended, Question) else {"session": ended.id, "answers": answers}
    )
