"""Running the arbiter over recorded opinions, with the true answers in the place of a person."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from blackboard.arbiter.case import Case
from blackboard.arbiter.decision import decide
from blackboard.arbiter.hindsight.past import Past
from blackboard.arbiter.learning.fitting import fit
from blackboard.arbiter.learning.history import History
from blackboard.arbiter.learning.judgement import standing
from blackboard.arbiter.learning.learnt import Learnt
from blackboard.arbiter.sections.rules import Rule, Rules

TARGET_RULE = "target"


class Step(Struct, frozen=True):
    """``answer`` is the arbiter's own, and is empty where it escalated."""

    question: str
    outcome: Literal["decided", "audited", "escalated"]
    answer: str


class Summary(Struct):
    """``wrong`` and ``error`` are against the truth. ``standing`` is what the arbiter could tell."""

    questions: int
    decided: int
    audited: int
    escalated: int
    wrong: int
    error: float | None
    standing: list[str]


def with_target(rules: Rules, target_error: float) -> Rules:
    return replace(rules, rules=(Rule(id=TARGET_RULE, target_error=target_error), *rules.rules))


class Simulation:
    def __init__(self, rules: Rules, truth: Mapping[str, str], seed: int) -> None:
        self.rules = rules
        self.truth = truth
        self.random = random.Random(seed)
        self.history = History()
        self.learnt = Learnt()

    def shuffled(self, cases: list[Case]) -> list[Case]:
        """The order depends on the seed and the questions' names, and not on the order of a file's rows."""
        return self.random.sample(sorted(cases, key=lambda case: case.question), len(cases))

    def run(self, cases: list[Case]) -> Iterator[Step]:
        for case in cases:
            past = self.put(case)
            if past.verdict.outcome == "decided":
                yield Step(case.question, "decided", str(past.verdict.answer))
            elif audit := past.audit():
                yield Step(case.question, "audited", audit.answer)
            else:
                yield Step(case.question, "escalated", "")

    def summary(self, steps: list[Step]) -> Summary:
        counts = Counter(step.outcome for step in steps)
        wrong = sum(step.outcome == "decided" and step.answer != self.truth[step.question] for step in steps)
        audits = fit(self.history).audits
        return Summary(
            questions=len(steps),
            decided=counts["decided"],
            audited=counts["audited"],
            escalated=counts["escalated"],
            wrong=wrong,
            error=wrong / counts["decided"] if counts["decided"] else None,
            standing=[
                standing(audits[r.id], r.target_error)
                for r in self.rules.rules
                if r.target_error and r.id in audits
            ],
        )

    def put(self, case: Case) -> Past:
        """Decide one question, and learn from it."""
        case = replace(case, draw=self.random.random())
        verdict = decide(self.rules, case, self.learnt)
        ruling = None if verdict.outcome == "decided" else self.truth[case.question]
        past = Past(case, verdict, self.rules, self.learnt, ruling)
        self.history.add(case.question, past.example(self.rules))
        if self.rules.learns and self.history.has_outgrown(self.learnt):
            self.learnt = fit(self.history)
        return past
