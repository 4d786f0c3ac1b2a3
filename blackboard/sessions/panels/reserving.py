"""When a question is for a person, whatever the arbiter makes of its votes."""

from collections.abc import Sequence
from typing import NamedTuple

from blackboard.arbiter import Verdict
from blackboard.arbiter.wording import listed
from blackboard.board import Event, Transaction
from blackboard.sessions.panels.opinions import agent_in
from blackboard.sessions.panels.questions import ARBITER, Question
from blackboard.sessions.panels.rounds import unheard


class Reservation(NamedTuple):
    code: str
    reason: str

    def before(self, verdict: Verdict) -> str:
        """The question's reason. ``was_reserved`` reads it back."""
        return f"{self.reason} {verdict.reason}"


def was_reserved(reason: str | None, verdict: Verdict) -> bool:
    return reason is not None and reason.endswith(f" {verdict.reason}")


def by_its_past(tx: Transaction, question: Question) -> Reservation | None:
    if any(reopening.decided_by == "person" for reopening in question.reopenings):
        reason = "A person had ruled on this before it was reopened, so only a person may decide it again."
        return Reservation("reopened", reason)
    if sum(reopening.by == ARBITER for reopening in question.reopenings) > tx.settings.max_reopenings:
        return Reservation("reopened", "Its evidence keeps changing.")
    return None


def by_silence(
    question: Question, slots: Sequence[Event], guests: Sequence[str], *, cut_short: bool
) -> Reservation | None:
    """``cut_short`` says that the tokens ran out before the deadline. Any one agent can bring that about."""
    if cut_short and (shut_out := [*unheard(question, slots), *guests]):
        return Reservation("unheard", f"The session's tokens ran out before {listed(shut_out)} could answer.")
    set_aside = max((each.revision for each in question.reopenings if each.by != ARBITER), default=0)
    if silent := [agent_in(event) for event in slots if event.revision <= set_aside]:
        return Reservation("unheard", f"{listed(silent)} did not answer after it was reopened.")
    return None
