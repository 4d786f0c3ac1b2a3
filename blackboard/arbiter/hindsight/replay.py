"""What other rules would have done with past questions."""

from collections import Counter, defaultdict

from msgspec import Struct

from blackboard.arbiter.case import Answer, Case, Outcome, Verdict
from blackboard.arbiter.decision import decide
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.learning.history import History
from blackboard.arbiter.learning.interval import wilson
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.arbiter.sections.rules import Rules
from blackboard.arbiter.weighing import scale_of


class Result(Struct, frozen=True, gc=False):
    outcome: Outcome
    answer: Answer | None
    leading: Answer | None


class Change(Struct):
    space: str
    question: str
    before: Result
    after: Result
    reason: str
    ruling: Answer | None = None


class Agreement(Struct):
    """``agreed`` of ``compared`` rulings, with a 95% interval for the rate."""

    agreed: int
    compared: int
    low: float
    high: float

    @classmethod
    def of(cls, agreed: int, compared: int) -> "Agreement":
        return cls(agreed, compared, *wilson(agreed / max(compared, 1), compared))


class Side(Struct):
    """How one set of rules did. ``to_people`` includes what a mediator would be asked to settle first."""

    decided: int
    to_people: int
    decisions_agree: Agreement
    leanings_agree: Agreement


class ReplayReport(Struct):
    """``changes`` are the first of the ``changed`` outcomes."""

    questions: int
    rulings: int
    changed: int
    newly_decided: int
    newly_to_people: int
    other_answer: int
    before: Side
    after: Side
    changes: list[Change]
    warnings: list[str] = []
    """About the draft."""


def agrees(rules: Rules, case: Case, answer: Answer, ruling: Answer) -> bool:
    """Two numbers agree when they are within half the allowed spread."""
    if isinstance(answer, str) or isinstance(ruling, str):
        return answer == ruling
    return abs(answer - ruling) <= scale_of(case, ruling) * rules.thresholds_in(case.domain).spread / 2


class Replay:
    """Give it past decisions in the order that they were made, and each again when it is ruled on."""

    def __init__(self, listed: int = 50) -> None:
        self._listed = listed
        # By decision, until it is ruled on: what happened and what would have.
        self._results: dict[int, tuple[Result, Result] | None] = {}
        self._changes: dict[int, Change] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._histories: dict[tuple[str, str | None], History] = defaultdict(History)
        self._learnt: dict[tuple[str, str | None], Learnt] = defaultdict(Learnt)

    def add(self, past: Past, rules: Rules) -> None:
        key = past.key
        if key not in self._results:
            self._compare(key, past, decide(rules, past.case, self._learnt_for(past, rules)))
        if past.ruling is not None and (results := self._results[key]):
            self._results[key] = None
            self._judge(key, past, past.ruling, results)
        if rules.learns:
            self._histories[past.space, past.case.domain].add(key, past.example(rules))

    def _learnt_for(self, past: Past, rules: Rules) -> Learnt | None:
        """What the arbiter knew then, or else what it could have learnt from the rulings made by then."""
        if not rules.learns:
            return None
        if past.learnt is not None and _targets(rules) == _targets(past.rules):
            return past.learnt
        domain = past.space, past.case.domain
        history, learnt = self._histories[domain], self._learnt[domain]
        # Fitting as often as a live server does would take minutes over a long history.
        if history.has_outgrown(learnt) and history.questions - learnt.questions >= learnt.questions // 20:
            from blackboard.arbiter.learning.fitting import fit

            learnt = self._learnt[domain] = fit(history)
        return learnt

    def _compare(self, key: int, past: Past, verdict: Verdict) -> None:
        before, after = (
            Result("escalated", None, v.leading) if past.reserved else Result(v.outcome, v.answer, v.leading)
            for v in (past.verdict, verdict)
        )
        self._results[key] = before, after
        was_decided, is_decided = before.outcome == "decided", after.outcome == "decided"
        self._counts["before", "decided"] += was_decided
        self._counts["after", "decided"] += is_decided
        if (before.outcome, before.answer) == (after.outcome, after.answer):
            return
        self._counts["changed",] += 1
        self._counts["newly_decided",] += is_decided and not was_decided
        self._counts["newly_to_people",] += was_decided and not is_decided
        self._counts["other_answer",] += was_decided and is_decided
        if len(self._changes) < self._listed:
            self._changes[key] = Change(past.space, past.case.question, before, after, verdict.reason)

    def _judge(self, key: int, past: Past, ruling: Answer, results: tuple[Result, Result]) -> None:
        self._counts["rulings",] += 1
        if key in self._changes:
            self._changes[key].ruling = ruling
        for side, result in zip(("before", "after"), results, strict=True):
            for kind, answer in (("decision", result.answer), ("leaning", result.leading)):
                if answer is not None:
                    self._counts[side, kind, "compared"] += 1
                    self._counts[side, kind, "agreed"] += agrees(past.rules, past.case, answer, ruling)

    def report(self) -> ReplayReport:
        counts, questions = self._counts, len(self._results)

        def side(name: str) -> Side:
            decisions, leanings = (
                Agreement.of(counts[name, kind, "agreed"], counts[name, kind, "compared"])
                for kind in ("decision", "leaning")
            )
            return Side(counts[name, "decided"], questions - counts[name, "decided"], decisions, leanings)

        return ReplayReport(
            questions=questions,
            rulings=counts["rulings",],
            changed=counts["changed",],
            newly_decided=counts["newly_decided",],
            newly_to_people=counts["newly_to_people",],
            other_answer=counts["other_answer",],
            before=side("before"),
            after=side("after"),
            changes=list(self._changes.values()),
        )


def _targets(rules: Rules) -> list[str]:
    return [rule.id for rule in rules.rules if rule.target_error]
