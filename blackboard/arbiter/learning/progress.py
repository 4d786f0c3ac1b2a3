"""What has been learnt, as an admin wants to see it."""

from collections.abc import Mapping

from msgspec import Struct

from blackboard.arbiter.learning.judgement import standing
from blackboard.arbiter.learning.learnt import FAMILIAR_AFTER, Audits, Learnt, Point
from blackboard.arbiter.sections.rules import Rules


class Trust(Struct):
    """``extra`` is the log-odds that its vote earns beyond its written weight, or loses."""

    agent: str
    model: str
    rulings: int
    extra: float
    note: str


class Progress(Struct):
    """``cut`` is the point of ``curve`` that the target allows, or None while nothing is decided."""

    domain: str | None
    rule: str
    target_error: float
    questions: int
    rulings: int
    standing: str
    audits: Audits
    audit_rate: float
    cut: Point | None
    curve: list[Point]
    voters: list[Trust]


def progress_of(rules: Rules, by_domain: Mapping[str | None, Learnt]) -> list[Progress]:
    return [
        Progress(
            domain=domain,
            rule=rule.id,
            target_error=rule.target_error,
            questions=learnt.questions,
            rulings=learnt.rulings,
            standing=standing(learnt.audits.get(rule.id), rule.target_error),
            audits=learnt.audits.get(rule.id, Audits()),
            audit_rate=max(learnt.audit_rate, rule.audit_rate),
            cut=learnt.cut(rule.id, rule.target_error),
            curve=learnt.curves[rule.id].points if rule.id in learnt.curves else [],
            voters=_trust(learnt),
        )
        for domain, learnt in by_domain.items()
        for rule in rules.rules
        if rule.target_error and (rule.id in learnt.audits or not learnt.audits)
    ]


def _trust(learnt: Learnt) -> list[Trust]:
    voters = [
        Trust(
            agent,
            model,
            voter.rulings,
            voter.trust,
            "behaviour changed"
            if voter.changed
            else "little known"
            if voter.rulings < FAMILIAR_AFTER
            else "",
        )
        for agent, models in learnt.voters.items()
        for model, voter in models.items()
    ]
    return sorted(voters, key=lambda voter: -voter.extra)
