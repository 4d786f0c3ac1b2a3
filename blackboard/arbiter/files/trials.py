"""Trying a rule's condition on made-up questions, built from the values that it mentions."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from blackboard.arbiter.sections.conditions import ConditionFailed, holds, literals_of
from blackboard.arbiter.sections.rules import Rule, Rules

TRIALS = 3000
TRIALS_FOR_FAILURE = 300
LONGEST_LIST = 30
_STRENGTH = {"weigh": 0, "mediate": 1, "escalate": 2}


def why_it_fails(rule: Rule) -> str | None:
    """For a condition that cannot be worked out for some questions."""
    if rule.when is True:
        return None
    for facts in islice(_made_up_questions(rule, []), TRIALS_FOR_FAILURE):
        try:
            holds(rule.when, facts)
        except ConditionFailed as failure:
            if facts["numeric"] or _result(rule, _as_numbers(facts)) is None:
                return f"some questions: {failure}."
            return "a question with options. Begin its condition with `numeric &&`."
    return None


def why_it_never_fires(rule: Rule, rules: Rules) -> str | None:
    # Made-up questions cannot be counted on to match a pattern, and their lists are short.
    condition, numbers = str(rule.when), literals_of(str(rule.when))[1]
    if "matches" in condition or ("size" in condition and max(numbers, default=0) >= LONGEST_LIST):
        return None
    position = rules.rules.index(rule)
    ahead = [
        other
        for n, other in enumerate(rules.rules)
        if (_STRENGTH[other.then], -n) > (_STRENGTH[rule.then], -position)
    ]
    shadows: set[str] = set()
    for facts in _made_up_questions(rule, ahead):
        if _result(rule, facts):
            first = next((other for other in ahead if _result(other, facts)), None)
            if first is None:
                return None
            shadows.add(f"`{first.id}`")
    if shadows:
        return f"{' or '.join(sorted(shadows))} takes each question that it matches."
    return f"none of {TRIALS:,} trial questions meets its condition."


def _result(rule: Rule, facts: dict[str, Any]) -> bool | None:
    """None if it cannot be worked out."""
    try:
        return holds(rule.when, facts)
    except ConditionFailed:
        return None


def _as_numbers(facts: dict[str, Any]) -> dict[str, Any]:
    return facts | {"answer": 1.0, "votes": [vote | {"answer": 1.0} for vote in facts["votes"]]}


def _made_up_questions(rule: Rule, others: list[Rule]) -> Iterator[dict[str, Any]]:
    chance = random.Random(0)
    texts, numbers = literals_of(str(rule.when))
    texts = [*texts * 3, "", "other"]
    numbers += [number for other in others for number in literals_of(str(other.when))[1]][:10]
    numbers = [0.0, 1.0, *(n + nudge for n in numbers for nudge in (0, 0, -1e-6, 1e-6, 1))]
    shares = [number for number in numbers if 0 <= number <= 1]
    sizes = [0, 1, 1, 2, 2, 3, 5, *{int(number) for number in numbers if 0 <= number <= LONGEST_LIST}]

    def share() -> float:
        return chance.choice(shares) if chance.random() < 0.6 else chance.random()

    def number() -> float:
        return chance.choice(numbers) * chance.choice((1, 1, -1, 3))

    def names() -> list[str]:
        return chance.choices(texts, k=chance.choice(sizes))

    for _ in range(TRIALS):
        numeric = chance.random() < 0.4
        margin, support = sorted((share(), share()))
        answers = [number() if numeric else chance.choice(texts) for _ in range(3)]
        yield {
            "question": chance.choice(texts) + chance.choice(("", "", chance.choice(texts))),
            "domain": chance.choice(texts),
            "numeric": numeric,
            "options": [] if numeric else names(),
            "panel": names(),
            "missing": names(),
            "votes": [
                {
                    "agent": agent,
                    "person": chance.choice(texts),
                    "answer": chance.choice(answers),
                    "confidence": share(),
                    "weight": abs(number()),
                    "model": chance.choice(texts),
                }
                for agent in names()
            ],
            "answer": answers[0],
            "support": support,
            "margin": support if numeric else margin,
            "spread": abs(number()) if numeric else 0.0,
            "unanimous": chance.random() < 0.5,
        }
