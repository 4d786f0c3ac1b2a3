"""Checking a rule file: its errors, and warnings about what is valid but cannot be meant."""

import random
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import Struct

from blackboard.arbiter.files.layers import Finding, Layer
from blackboard.arbiter.files.loading import PRESETS, merge_layers
from blackboard.arbiter.files.validation import convert
from blackboard.arbiter.sections.conditions import ConditionFailed, holds, literals_of
from blackboard.arbiter.sections.rules import Rule, Rules, ThresholdChanges
from blackboard.errors import Problem

# Conditions are tried on this many made-up questions, built from the values that they mention.
TRIALS = 3000
LONGEST_LIST = 30
_STRENGTH = {"weigh": 0, "mediate": 1, "escalate": 2}


class Checked(Struct):
    errors: list[Finding]
    warnings: list[Finding]
    hash: str | None = None


def check(layers: Sequence[Layer]) -> Checked:
    try:
        document = merge_layers(layers)
        rules = convert(document, Rules)
    except Problem as problem:
        return Checked(msgspec.convert(problem.extra["errors"], list[Finding]), [])
    items = document.value["rules"].value
    warnings = [
        Finding.at(item.place, warning)
        for rule, item in zip(rules.rules, items, strict=True)
        for warning in _doubts_about(rule, rules)
    ]
    if rules.weights and (written := document.value["weights"].value):
        own = [name for name, item in written.items() if not item.place.file.startswith("shipped ")]
        if own and not any(rules.weights[name] for name in own):
            message = "every weight here is 0, so a panel of these agents can decide nothing."
            warnings.append(Finding.at(document.value["weights"].place, message))
    return Checked([], warnings, rules.hash)


def _doubts_about(rule: Rule, rules: Rules) -> Iterator[str]:
    texts, numbers = literals_of(str(rule.when))
    known = {*rules.domains, *rules.named_agents}
    for text in texts:
        if text not in known and (close := get_close_matches(text.lower(), known, n=1, cutoff=0.85)):
            yield f"the rule `{rule.id}` mentions '{text}'. Did you mean '{close[0]}'?"
    if rule.target_error and rule.thresholds != ThresholdChanges(spread=rule.thresholds.spread):
        yield f"the rule `{rule.id}` has a target_error, so its thresholds apply only to numeric questions."
    # Made-up questions cannot be counted on to match a pattern, and their lists are short.
    if "matches" in str(rule.when) or ("size" in str(rule.when) and max(numbers, default=0) >= LONGEST_LIST):
        return
    position = rules.rules.index(rule)
    ahead = [
        other
        for n, other in enumerate(rules.rules)
        if (_STRENGTH[other.then], -n) > (_STRENGTH[rule.then], -position)
    ]
    shadows: set[str] = set()
    for facts in _made_up_questions(rule, ahead):
        if _fires(rule, facts):
            first = next((other for other in ahead if _fires(other, facts)), None)
            if first is None:
                return
            shadows.add(f"`{first.id}`")
    if shadows:
        names = " or ".join(sorted(shadows))
        yield f"the rule `{rule.id}` can never fire: {names} takes each question that it matches."
    else:
        yield f"the rule `{rule.id}` can never fire: none of {TRIALS:,} trial questions meets its condition."


def _fires(rule: Rule, facts: dict[str, Any]) -> bool:
    try:
        return holds(rule.when, facts)
    except ConditionFailed:
        return False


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


def rule_file_schema() -> dict[str, Any]:
    """The JSON Schema of one file. A file is a layer, so it may leave out, or remove, anything."""
    schema = msgspec.json.schema(Rules)
    shapes = schema["$defs"]
    for shape in shapes.values():
        shape.pop("required", None)
        properties = shape.get("properties", {})
        for name, field in properties.items():
            if isinstance(values := field.get("additionalProperties"), dict):
                field["additionalProperties"] = {"anyOf": [values, {"type": "null"}]}
            properties[name] = {"anyOf": [field, {"type": "null"}]}
        if "id" in properties:
            properties["remove"] = {"const": True, "description": "Remove the item with this id."}
            shape["required"] = ["id"]
    shapes["Rules"]["properties"]["extends"] = {"enum": ["default", *PRESETS]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
