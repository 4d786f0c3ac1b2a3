"""Whether what has been learnt lets the arbiter decide one case alone."""

from msgspec import Struct

from blackboard.arbiter.learning.learnt import Audits, Ballot, Learnt, Point
from blackboard.arbiter.sections.rules import Rule
from blackboard.arbiter.wording import listed, shown

PROBATION_AUDIT_RATE = 0.25


class Judgement(Struct, frozen=True):
    answer: str
    score: float
    cut: Point | None
    sure: bool
    on_probation: list[str]
    audit_rate: float


def judge(learnt: Learnt, rule: Rule, options: tuple[str, ...], ballots: list[Ballot]) -> Judgement:
    scores = learnt.scores(options, ballots)
    answer = max(scores, key=scores.__getitem__)
    score = scores[answer]
    on_probation = [ballot.agent for ballot in ballots if learnt.on_probation(ballot)]
    if on_probation:
        # A voter on probation can hold a decision back, but cannot tip one.
        proven = [ballot for ballot in ballots if ballot.agent not in on_probation]
        score = min(score, learnt.scores(options, proven).get(answer, -float("inf")))
    cut = learnt.cut(rule.id, rule.target_error or 0.0)
    rate = max(learnt.audit_rate, rule.audit_rate, PROBATION_AUDIT_RATE if on_probation else 0.0)
    return Judgement(answer, score, cut, cut is not None and score >= cut.score, on_probation, rate)


def standing(audits: Audits | None, target: float) -> str:
    """What audits alone say about the target."""
    name = f"The {target * 100:g}% error target"
    if audits is None or audits.error is None:
        return f"{name} is not yet shown to hold: no audit has been ruled on."
    measured = (
        f"audits found {audits.wrong} wrong in {audits.count}, an error of {audits.error:.0%} "
        f"(95% interval {audits.low:.0%} to {audits.high:.0%})"
    )
    if audits.high <= target:
        return f"{name} holds: {measured}."
    if audits.low > target:
        return f"{name} was missed: {measured}."
    return f"{name} is not yet shown to hold: {measured}."


def why_unsure(learnt: Learnt, rule: Rule, judgement: Judgement) -> tuple[str, str]:
    """The reason, and what would change the outcome."""
    target = f"{(rule.target_error or 0) * 100:g}%"
    if judgement.cut is None:
        reason = (
            f"The {target} error target is not yet shown to hold: the rulings so far ({learnt.rulings}) "
            "do not support deciding any question alone."
        )
        return reason, "Each ruling teaches the arbiter more about this panel."
    reason = (
        f"On this panel's record, {shown(judgement.answer)} is not sure enough for the {target} error target."
    )
    if judgement.on_probation:
        reason += (
            f" Too few rulings have tested {listed(judgement.on_probation)} since joining, or since a "
            "change of model or behaviour."
        )
    return reason, "More agreement or confidence from the agents with the best record would decide it."
