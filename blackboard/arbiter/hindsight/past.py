"""A decision that was made, with all that went into it."""

from msgspec import Struct

from blackboard.arbiter.case import Answer, Case, Verdict
from blackboard.arbiter.hearing import Hearing
from blackboard.arbiter.learning.history import Audit, Example
from blackboard.arbiter.learning.judgement import judge
from blackboard.arbiter.learning.learnt import Learnt, ballots_of
from blackboard.arbiter.sections.rules import Rules


class Past(Struct, frozen=True):
    """``rules`` and ``learnt`` are as they then stood. ``ruling`` is a person's answer, if one has come."""

    case: Case
    verdict: Verdict
    rules: Rules
    learnt: Learnt | None = None
    ruling: Answer | None = None
    space: str = ""
    reserved: bool = False
    """It went to a person whatever the verdict: it had been reopened, or someone had not been heard."""

    @property
    def key(self) -> int:
        """The same before and after the ruling. A reopened question is another decision."""
        return hash((self.space, self.case))

    def audit(self) -> Audit | None:
        """What the verdict of an audit keeps from the person who rules on it."""
        if self.verdict.code != "audit":
            return None
        hearing = Hearing(self.rules, self.case)
        rule = hearing.target_rule()
        if rule is None or self.learnt is None:
            return None
        judgement = judge(self.learnt, rule, self.case.options, ballots_of(self.case, hearing.tally))
        return Audit(judgement.answer, judgement.audit_rate)

    def example(self, rules: Rules) -> Example | None:
        """How the learner sees it under today's rules, or None if it teaches nothing."""
        case, hearing = self.case, Hearing(rules, self.case)
        # A ruling on a risk says what a person will allow, and not whether the panel was right.
        if case.numeric or case.risk or hearing.tally.leading is None:
            return None
        rule = hearing.target_rule()
        ruling = None if self.ruling is None else str(self.ruling)
        return Example(
            options=case.options if ruling is None or ruling in case.options else (*case.options, ruling),
            ballots=ballots_of(case, hearing.tally),
            rule=rule.id if rule else None,
            ruling=ruling,
            audit=self.audit(),
            decided=self.verdict.code == "learnt",
        )
