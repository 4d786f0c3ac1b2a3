"""One case under one set of rules: its tally, the gates that stop it and the rules that match it."""

import math
from functools import cached_property
from itertools import count
from typing import Any

from blackboard.arbiter.authority import may_veto, panel_weights
from blackboard.arbiter.case import Answer, Case, Outcome, Verdict
from blackboard.arbiter.sections.conditions import ConditionFailed, holds
from blackboard.arbiter.sections.rules import Rule, Rules, Thresholds
from blackboard.arbiter.weighing import PLACES, scale_of, weigh
from blackboard.arbiter.wording import listed


class RuleFailed(Exception):
    def __init__(self, rule: Rule, cause: ConditionFailed) -> None:
        self.rule = rule
        self.cause = cause


class Hearing:
    def __init__(self, rules: Rules, case: Case) -> None:
        self.rules = rules
        self.case = case
        self.tally = weigh(case, panel_weights(rules, case))
        answered = {vote.agent for vote in case.votes}
        self.missing = tuple(seat.agent for seat in case.panel if seat.agent not in answered)

    def gate(self) -> Verdict | None:
        case = self.case
        if self.missing and not case.deadline_passed:
            reason = f"Waiting for {listed(self.missing)}."
            return self.verdict("wait", "waiting", reason, rule="gate:quorum")
        absent = f"{listed(self.missing)} did not answer by the deadline." if self.missing else ""
        if case.risk:
            reason = f"It carries a {case.risk} risk, so a person decides whatever the votes. {absent}"
            change = "Nothing: no vote and no rule can pass a risk gate."
            return self.verdict("escalated", "risk", reason.strip(), rule="gate:risk", change=change)
        voters = self.tally.weights
        present = len(voters) - sum(agent in voters for agent in self.missing)
        if voters and round(present / len(voters), PLACES) < self.rules.quorum:
            needed = next(n for n in count(present) if round(n / len(voters), PLACES) >= self.rules.quorum)
            reason = f"No quorum: {present} of {len(voters)} voters answered, and it takes {needed}. {absent}"
            change = f"Answers from {listed(self.missing)} would have let it be weighed."
            return self.verdict("escalated", "quorum", reason, rule="gate:quorum", change=change)
        vetoes = {vote.agent for vote in case.votes if vote.veto}
        for seat in case.panel:
            if seat.agent in vetoes and may_veto(self.rules, case.domain, seat):
                reason = f"{seat.agent}, which owns the domain {case.domain}, vetoed it."
                change = f"It would be weighed if {seat.agent} withdrew the veto."
                return self.verdict("escalated", "veto", reason, rule="gate:veto", change=change)
        return None

    def target_rule(self) -> Rule | None:
        """The rule with an error target that this case reaches, if no gate or other rule stops it first."""
        if not self.rules.learns:
            return None
        try:
            if self.gate() or self.stop_by_rule(self.tally.leading, "escalate", "mediate"):
                return None
            rule = self.first_rule("weigh", self.tally.leading)
        except RuleFailed:
            return None
        return rule if rule and rule.target_error else None

    def thresholds(self, rule: Rule | None) -> Thresholds:
        in_domain = self.rules.thresholds_in(self.case.domain)
        return rule.thresholds.over(in_domain) if rule else in_domain

    def stop_by_rule(self, answer: Answer | None, *effects: str) -> Verdict | None:
        for effect in effects:
            if rule := self.first_rule(effect, answer):
                to = "a person" if effect == "escalate" else "the mediator"
                reason = rule.reason or f"The rule {rule.id} sends this question to {to}."
                change = f"The rule {rule.id} applies whenever this holds: {str(rule.when).strip()}"
                outcome: Outcome = "escalated" if effect == "escalate" else "mediate"
                return self.verdict(outcome, "rule", reason, rule=rule.id, change=change)
        return None

    def first_rule(self, effect: str, answer: Answer | None) -> Rule | None:
        for rule in self.rules.rules:
            try:
                if rule.then == effect and (rule.when is True or holds(rule.when, self.facts(answer))):
                    return rule
            except ConditionFailed as cause:
                raise RuleFailed(rule, cause) from cause
        return None

    def facts(self, answer: Answer | None) -> dict[str, Any]:
        if answer is None or self.case.numeric:
            return self._facts | {"answer": float(answer or 0) if self.case.numeric else ""}
        by_option = self.tally.by_option
        support = by_option.get(str(answer), 0.0)
        rival = max((share for option, share in by_option.items() if option != answer), default=0.0)
        margin = self.tally.margin if answer == self.tally.leading else round(support - rival, PLACES)
        return self._facts | {"answer": answer, "support": support, "margin": margin}

    @cached_property
    def _facts(self) -> dict[str, Any]:
        case, tally = self.case, self.tally
        people = {seat.agent: seat.person for seat in case.panel}
        return {
            "question": case.question,
            "domain": case.domain or "",
            "numeric": case.numeric,
            "options": list(case.options),
            "panel": list(people),
            "missing": list(self.missing),
            "votes": [
                {
                    "agent": vote.agent,
                    "person": people[vote.agent],
                    "answer": float(vote.answer or 0) if case.numeric else vote.answer,
                    "confidence": float(vote.certainty),
                    "weight": float(tally.weights[vote.agent]),
                    "model": vote.model or "",
                }
                for vote in tally.votes
            ],
            "support": tally.support,
            "margin": tally.margin,
            "spread": tally.spread if tally.spread is not None else math.inf if case.numeric else 0.0,
            "unanimous": len({vote.answer for vote in tally.votes}) == 1
            and len(tally.votes) == sum(weight > 0 for weight in tally.weights.values()),
        }

    def failed(self, failure: RuleFailed) -> Verdict:
        """A rule that cannot be worked out might have stopped the decision, so a person looks instead."""
        reason = f"The rule {failure.rule.id} could not be worked out for this question: {failure.cause}."
        change = "An admin can correct the rule's condition."
        return self.verdict("escalated", "rule_failed", reason, rule=failure.rule.id, change=change)

    def verdict(
        self,
        outcome: Outcome,
        code: str,
        reason: str,
        *,
        rule: str,
        change: str = "",
        answer: Answer | None = None,
    ) -> Verdict:
        tally = self.tally
        leading = tally.leading if answer is None else answer
        support = {"mean": tally.support} if self.case.numeric else tally.by_option
        return Verdict(
            outcome=outcome,
            code=code,
            reason=reason,
            answer=answer,
            leading=leading,
            rule=rule,
            weights=tally.weights,
            support=support,
            spread=tally.spread,
            dissent=self.dissent(leading),
            missing=self.missing,
            suggestions=tuple(seat.agent for seat in self.case.panel if seat.agent not in tally.weights),
            would_change=change,
            rules_hash=self.rules.hash,
        )

    def dissent(self, leading: Answer | None) -> tuple[str, ...]:
        """Who vetoed or answered otherwise. A number must be over half the allowed spread away."""
        case = self.case
        if isinstance(leading, int | float):
            room = scale_of(case, leading) * self.thresholds(None).spread / 2
            apart = [v.answer is not None and abs(float(v.answer) - leading) > room for v in case.votes]
        else:
            apart = [leading is not None and vote.answer not in (None, leading) for vote in case.votes]
        return tuple(
            vote.agent for vote, differs in zip(case.votes, apart, strict=True) if differs or vote.veto
        )
