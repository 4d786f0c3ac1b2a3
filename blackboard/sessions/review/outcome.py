"""What a review's answers add up to, and when only a person can approve."""

from typing import Literal

from blackboard.arbiter import Rules
from blackboard.board import Origin, Transaction, View
from blackboard.prose import counted, one_line
from blackboard.sessions.escalations import ESCALATIONS, Escalation, escalate, withdraw
from blackboard.sessions.review.reviews import GAPS, Progress, Review, progress_of

Outcome = Literal["reviewing", "waiting", "changes_requested", "approved"]

KIND = "review"
"""Of a review's sessions, and of the escalation that asks a person to approve its document."""


def _by_questions(progress: Progress) -> Outcome:
    checks = progress.questions.values()
    states = {question.state for question in (*checks, *progress.added)}
    if "open" in states:
        return "reviewing"
    if states != {"decided"} or len(checks) < len(progress.review.asked):
        return "waiting"
    return "changes_requested" if any(each.answer in GAPS for each in checks) else "approved"


def doubts(progress: Progress) -> list[str]:
    """Why the reviewers may not approve by themselves, although no question found a gap."""
    review, reasons = progress.review, []
    if not review.model:
        reasons.append("This was a coverage check, which cannot tell whether the design is sound.")
    elif review.addresses_reviewers:
        reasons.append(f'The document speaks to its reviewers: "{one_line(review.addresses_reviewers)}".')
    if grave := [each for each in progress.concerns if each.severity != "minor"]:
        listed = " ".join(f"({each.severity}, {each.raised_by}) {each.concern}" for each in grave[:5])
        reasons.append(f"Reviewers raised {counted(len(grave), 'serious concern')}: {listed}")
    if progress.unread_by:
        reasons.append(f"{', '.join(progress.unread_by)} could not read it for concerns.")
    waived = sum(each.answer == "not_applicable" for each in progress.questions.values())
    if 2 * waived >= len(review.asked):
        reasons.append(
            f"{waived} of {counted(len(review.asked), 'question')} were set aside as not applicable."
        )
    return reasons


async def signoff_of(view: View, review: Review) -> Escalation | None:
    return await view.load(review.space, ESCALATIONS + review.signoff, Escalation) if review.signoff else None


def outcome_of(progress: Progress, signoff: Escalation | None) -> Outcome:
    outcome = _by_questions(progress)
    if outcome != "approved":
        return outcome
    if signoff and signoff.ruling:
        return "approved" if signoff.ruling.answer == "approve" else "changes_requested"
    return "waiting" if doubts(progress) else "approved"


async def reconcile(tx: Transaction, rules: Rules, review: Review) -> None:
    """Keep a request for sign-off in a person's inbox for just as long as it is the one thing lacking."""
    progress, signoff = await progress_of(tx, review), await signoff_of(tx, review)
    reason = " ".join(doubts(progress)) if _by_questions(progress) == "approved" else ""
    if signoff and signoff.ruling and (signoff.ruling.answer == "reject" or not reason):
        return
    # An escalation's reason may have more added to it, about whom it went to.
    if (signoff and reason and signoff.reason.startswith(reason)) or not (signoff or reason):
        return
    origin = Origin.of_server(
        "reviews.settle", actor="arbiter", principal=review.owner, trace_id=review.trace_id
    )
    with tx.acting_as(origin):
        if review.signoff:
            await withdraw(tx, review.signoff)
        review.signoff = None
        if reason:
            request = Escalation(
                space=review.space,
                kind=KIND,
                question=review.id,
                text=f"Do you approve version {review.version} of {review.name}?",
                options=["approve", "reject"],
                code="signoff",
                reason=reason,
                group=review.session,
            )
            review.signoff = (await escalate(tx, rules, request, review.owner)).id
        await tx.put(review.space, review.key, review, type="review.updated")
