"""Example cases kept beside a rule file: ``team.tests.yaml`` holds those of ``team.yaml``."""

import math
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from blackboard.arbiter.case import Answer, Case, Seat, Vote
from blackboard.arbiter.decision import decide
from blackboard.arbiter.files.layers import Layer, parse
from blackboard.arbiter.files.loading import is_shipped, read_layer, shipped_layer
from blackboard.arbiter.files.validation import convert
from blackboard.arbiter.sections.rules import Rules
from blackboard.arbiter.sections.section import Name, Section, Share, Weight
from blackboard.errors import Problem
from blackboard.risks import Risk


class WrittenVote(Section, frozen=True, kw_only=True):
    answer: Answer | None = None
    confidence: Share = 1.0
    veto: bool = False
    person: Name | None = None
    model: str | None = None


class Expectation(Section, frozen=True, kw_only=True):
    outcome: Literal["decided", "mediate", "escalated"]
    answer: Answer | None = None
    rule: str | None = None
    code: str | None = None


class WrittenCase(Section, frozen=True, kw_only=True):
    name: str
    votes: dict[Name, WrittenVote | Answer | None] = {}
    missing: tuple[Name, ...] = ()
    weights: dict[Name, Weight] = {}
    question: str = "example"
    options: tuple[str, ...] = ()
    range: tuple[float, float] | None = None
    domain: Name | None = None
    risk: Risk | None = None
    expect: Expectation

    def __post_init__(self) -> None:
        answers = [vote.answer for vote in self.written_votes().values() if vote.answer is not None]
        if len({isinstance(answer, str) for answer in answers}) > 1:
            raise ValueError("`votes` mixes numbers and text. Put quotes around a number that is an option")
        if self.options and (strays := [answer for answer in answers if answer not in self.options]):
            raise ValueError(f"`votes` has the answer {strays[0]!r}, which is not in `options`")
        if self.range and not self.range[0] < self.range[1]:
            raise ValueError("`range` is the lowest answer and then the highest")
        if not all(isinstance(answer, str) or math.isfinite(answer) for answer in answers):
            raise ValueError("`votes` has a number that is not finite")

    def written_votes(self) -> dict[str, WrittenVote]:
        return {
            agent: vote if isinstance(vote, WrittenVote) else WrittenVote(answer=vote)
            for agent, vote in self.votes.items()
        }

    def case(self) -> Case:
        """Each agent acts for a person of its own unless it names one. The deadline has passed."""
        votes = self.written_votes()
        answers = [vote.answer for vote in votes.values() if vote.answer is not None]
        numeric = any(not isinstance(answer, str) for answer in answers)
        people = {agent: vote.person for agent, vote in votes.items()} | dict.fromkeys(self.missing)
        return Case(
            question=self.question,
            options=self.options or (() if numeric else tuple(dict.fromkeys(map(str, answers)))),
            numeric=numeric,
            range=self.range,
            domain=self.domain,
            risk=self.risk,
            panel=tuple(Seat(agent, person or f"owner of {agent}") for agent, person in people.items()),
            votes=tuple(Vote(name, v.answer, v.confidence, v.veto, v.model) for name, v in votes.items()),
            deadline_passed=True,
        )


class CaseFile(Section, frozen=True, kw_only=True):
    cases: tuple[WrittenCase, ...]

    def __post_init__(self) -> None:
        if not self.cases:
            raise ValueError("`cases` is empty, so nothing would be tested. Add one")


class CaseResult(Struct):
    """A failure is an unexpected verdict. An error is a condition that could not be worked out."""

    name: str
    file: str
    line: int
    status: Literal["passed", "failed", "error"]
    message: str


def cases_beside(source: str) -> Layer:
    if is_shipped(source):
        return shipped_layer(f"{source}.tests")
    path = Path(source)
    beside = path.with_name(f"{path.stem}.tests{path.suffix}")
    if not beside.exists():
        raise Problem(404, "no_cases", f"There are no cases for {source}. Write them in {beside}.")
    return read_layer(beside)


def run_cases(rules: Rules, cases: Layer) -> list[CaseResult]:
    document = parse(cases)
    written = convert(document, CaseFile).cases
    return [
        CaseResult(case.name, cases.name, item.place.line, *_run(rules, case))
        for case, item in zip(written, document.value["cases"].value, strict=True)
    ]


def _run(rules: Rules, written: WrittenCase) -> tuple[Literal["passed", "failed", "error"], str]:
    verdict = decide(replace(rules, weights=rules.weights | written.weights), written.case())
    differences = [
        f"{name} {getattr(verdict, name)!r} and not {expected!r}"
        for name, expected in asdict(written.expect).items()
        if expected is not None and not _same(expected, getattr(verdict, name))
    ]
    if verdict.code == "rule_failed" and written.expect.code != "rule_failed":
        return "error", verdict.reason
    if differences:
        return "failed", f"Got {'; '.join(differences)}. {verdict.reason}"
    return "passed", verdict.reason


def _same(expected: Answer, got: Answer | None) -> bool:
    if isinstance(expected, str) or got is None or isinstance(got, str):
        return expected == got
    return math.isclose(expected, got, rel_tol=1e-4)
