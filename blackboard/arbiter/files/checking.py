"""Checking a rule file: its errors, and warnings about what is valid but cannot be meant."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import msgspec
from msgspec import Struct

from blackboard.arbiter.files.layers import Finding, Layer, Placed
from blackboard.arbiter.files.loading import merge_layers, parts_in, rules_in, written_rules
from blackboard.arbiter.files.trials import why_it_fails, why_it_never_fires
from blackboard.arbiter.sections.conditions import literals_of
from blackboard.arbiter.sections.rules import Rule, Rules, ThresholdChanges
from blackboard.errors import Problem

_ALIKE = 0.85


class Checked(Struct):
    errors: list[Finding]
    warnings: list[Finding]
    hash: str | None = None


def check(layers: Sequence[Layer]) -> Checked:
    try:
        document = merge_layers(layers)
        rules = rules_in(document)
    except Problem as problem:
        return Checked(msgspec.convert(problem.extra["errors"], list[Finding]), [])
    warnings = [
        Finding.at(item.place, f"the rule `{rule.id}` {doubt}")
        for rule, item in zip(rules.rules, written_rules(document), strict=True)
        for doubt in _doubts_about(rule, item, rules)
    ]
    return Checked([], [*warnings, *_odd_values(document), *_odd_names(document)], rules.hash)


def _doubts_about(rule: Rule, written: Placed, rules: Rules) -> Iterator[str]:
    known = {*rules.domains, *rules.named_agents}
    for text in literals_of(str(rule.when))[0]:
        if text not in known and (close := get_close_matches(text.lower(), known, n=1, cutoff=_ALIKE)):
            yield f"mentions '{text}'. Did you mean '{close[0]}'?"
    conditional = [other.id for other in rules.rules if other.when is not True]
    if "when" not in written.value and (close := get_close_matches(rule.id, conditional, 1, _ALIKE)):
        yield f"has no `when`, so it matches every question. Did you mean to change `{close[0]}`?"
    if rule.target_error and rule.thresholds != ThresholdChanges(spread=rule.thresholds.spread):
        yield "has a target_error, so its thresholds apply only to numeric questions."
    if why := why_it_fails(rule):
        yield f"cannot be worked out, and so asks a person, for {why}"
    elif why := why_it_never_fires(rule, rules):
        yield f"can never fire: {why}"


def _odd_values(document: Placed) -> Iterator[Finding]:
    parts = [part for part in parts_in(document) if not part.file.startswith("shipped ")]
    for part in parts:
        if part.path.endswith("thresholds.spread") and isinstance(part.value, int | float) and part.value > 1:
            spread = part.value
            message = f"a spread of {spread:g} is {spread:.0%}. For {spread:g}%, write {spread / 100:g}."
            yield Finding(part.file, part.line, part.column, message)
    weights = [part.value for part in parts if part.path.startswith("weights.")]
    if weights and not any(weights):
        message = "every weight here is 0, so a panel of these agents can decide nothing."
        yield Finding.at(document.value["weights"].place, message)


def _odd_names(document: Placed) -> Iterator[Finding]:
    domains = document.value["domains"].value if "domains" in document.value else {}
    for name, domain in domains.items():
        if re.search(r"[\s,/]", name):
            message = f"no question can be in `{name}`: a domain's name has no spaces, commas or slashes."
            yield Finding.at(domain.place, message)
