"""The arbiter: gates, then rules, then the weighing. The server, rule tests and replays all call this."""

from msgspec.structs import replace

from blackboard.arbiter import wording
from blackboard.arbiter.case import Answer, Case, Outcome, Verdict
from blackboard.arbiter.hearing import Hearing, RuleFailed
from blackboard.arbiter.learning.judgement import judge, standing, why_unsure
from blackboard.arbiter.learning.learnt import Learnt, ballots_of
from blackboard.arbiter.sections.rules import Rule, Rules
from blackboard.arbiter.weighing import shortfall


def decide(rules: Rules, case: Case, learnt: Learnt | None = None) -> Verdict:
    """``learnt`` is for the case's domain, and matters only under a rule with a ``target_error``."""
    hearing = Hearing(rules, case)
    leading = hearing.tally.leading
    try:
        if stopped := hearing.gate() or hearing.stop_by_rule(leading, "escalate", "mediate"):
            return stopped
        rule = hearing.first_rule("weigh", leading)
    except RuleFailed as failure:
        return hearing.failed(failure)
    if rule and rule.target_error and leading is not None and not case.numeric:
        learnt = learnt or Learnt()
        return replace(_by_record(hearing, rule, learnt), learnt_version=learnt.version)
    return _by_thresholds(hearing, rule)


def decide_recommendation(rules: Rules, case: Case, answer: Answer, confidence: float) -> Verdict:
    """Whether a mediator's answer may stand: it passes the same gates and rules as the panel's would."""
    hearing = Hearing(rules, case)
    try:
        if stopped := hearing.gate() or hearing.stop_by_rule(answer, "escalate"):
            return stopped
        needed = hearing.thresholds(hearing.first_rule("weigh", answer)).support
    except RuleFailed as failure:
        return hearing.failed(failure)
    if confidence < needed:
        reason = f"It was not sure enough: {wording.beside(confidence, needed)} where {needed:g} is needed."
        return hearing.verdict("escalated", "low_support", reason, rule="mediation")
    reason = f"The mediator recommends {wording.shown(answer)}."
    return hearing.verdict("decided", "mediated", reason, rule="mediation", answer=answer)


def _by_thresholds(hearing: Hearing, rule: Rule | None) -> Verdict:
    case, tally, limits = hearing.case, hearing.tally, hearing.thresholds(rule)
    name = rule.id if rule else "thresholds"
    if code := shortfall(case, tally, limits):
        reason, change = wording.unsettled(code, tally, limits)
        # With no side to hear, a mediator would be deciding alone.
        outcome: Outcome = "escalated" if code == "no_support" else "mediate"
        return hearing.verdict(outcome, code, reason, rule=name, change=change)
    reason, change = wording.settled(case, tally), wording.slack(case, tally, limits)
    if rule and rule.target_error:
        reason += " The error target covers choices, and not numbers."
    return hearing.verdict("decided", "weighed", reason, rule=name, change=change, answer=tally.leading)


def _by_record(hearing: Hearing, rule: Rule, learnt: Learnt) -> Verdict:
    """An unsure question skips the mediator, whose answer would be an automatic one outside the target."""
    case = hearing.case
    judgement = judge(learnt, rule, case.options, ballots_of(case, hearing.tally))
    if not judgement.sure:
        reason, change = why_unsure(learnt, rule, judgement)
        return hearing.verdict("escalated", "unsure", reason, rule=rule.id, change=change)
    answer = judgement.answer
    try:
        # The rules have seen only the answer that leads by the written weights.
        if answer != hearing.tally.leading and (
            stopped := hearing.stop_by_rule(answer, "escalate", "mediate")
        ):
            return stopped
    except RuleFailed as failure:
        return hearing.failed(failure)
    if case.draw < judgement.audit_rate:
        return Verdict(
            outcome="escalated",
            code="audit",
            reason="Picked at random as an audit, to measure how often the arbiter is wrong. "
            "Its own answer is withheld so that yours is independent.",
            rule=rule.id,
            rules_hash=hearing.rules.hash,
        )
    reason = (
        f"On this panel's record over {learnt.rulings} rulings, {wording.shown(answer)} is sure enough. "
        + standing(learnt.audits.get(rule.id), rule.target_error or 0.0)
    )
    change = "Less agreement or confidence from the agents with the best record would send it to a person."
    return hearing.verdict("decided", "learnt", reason, rule=rule.id, change=change, answer=answer)
