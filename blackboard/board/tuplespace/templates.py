"""Matching tuples, and the terms that index them.

A term stands for one field with one value. It starts with the field's hash, goes on with text that sorts as
the value does, and ends with the value's hash. So equal terms mean equal values, and the values in a range
have terms in a range. That order is coarse (a float, or a text's first bytes), so a comparison is always
checked again on the value.
"""

import operator
import struct
from collections.abc import Callable, Mapping
from decimal import Decimal
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from blackboard.board.tuplespace.exact import canonical, parse
from blackboard.errors import Problem
from blackboard.store import KeyRange

Fields = Mapping[str, Raw]
Shape = tuple[tuple[str, bool], ...]
"""The fields that a template names, each with whether it seeks an array or object there."""

_ORDERED_BYTES = 32
_MAX_CHOICES = 100
_PAST = "~"
"""Sorts after every character of a term."""

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "prefix": str.startswith,
}

fields_of = msgspec.json.Decoder(dict[str, Raw]).decode


def _hash(text: str, size: int) -> str:
    return blake2b(text.encode(), digest_size=size).hexdigest()


def _place(field: str, value: Any) -> str:
    if isinstance(value, str):
        order = "s" + value.encode()[:_ORDERED_BYTES].hex()
    elif isinstance(value, Decimal):
        # A float's bits sort as it does once the sign is flipped, and the rest too if it is negative.
        bits = int.from_bytes(struct.pack(">d", float(value)))
        order = f"n{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"
    else:
        order = "x"
    return _stem(field) + order


def _stem(field: str) -> str:
    return _hash(field, 8)


def _term(field: str, value: Any) -> str:
    return f"{_place(field, value)}.{_hash(canonical(value), 12)}"


def terms(fields: Fields) -> list[str]:
    return [_term(field, parse(bytes(json))) for field, json in fields.items()]


def _is_nested(json: Raw) -> bool:
    return memoryview(json)[0] in b"[{"


class Examined:
    """A tuple that templates are tried on. Each field is parsed once at most, and only if it is asked for."""

    def __init__(self, json: bytes | None) -> None:
        self.fields = fields_of(json or b"{}")
        self._terms: dict[str, str] = {}
        self._scalars: dict[str, Any] = {}

    def term(self, field: str, nested: bool) -> str:
        """Empty for what is absent, and for an array or object, which may be large, unless one is sought."""
        if field not in self.fields or (not nested and _is_nested(self.fields[field])):
            return ""
        if field not in self._terms:
            (self._terms[field],) = terms({field: self.fields[field]})
        return self._terms[field]

    def terms(self, shape: Shape) -> tuple[str, ...]:
        return tuple(self.term(field, nested) for field, nested in shape)

    def scalar(self, field: str) -> Any:
        if field not in self._scalars and field in self.fields and not _is_nested(self.fields[field]):
            self._scalars[field] = parse(bytes(self.fields[field]))
        return self._scalars.get(field)


class Comparison(NamedTuple):
    holds: Callable[[Examined], bool]
    ranges: list[KeyRange]
    """Where the terms of all values that it holds for lie."""


def _bad(field: str, what: str) -> Problem:
    return Problem(422, "bad_comparison", f"where.{field}: {what}.")


def _in_order(field: str, bounds: Mapping[str, Any]) -> Comparison:
    kinds = {type(bound) for bound in bounds.values()} | ({str} if "prefix" in bounds else set())
    if kinds not in ({str}, {Decimal}):
        raise _bad(field, "compare with numbers or with texts, not both, and give prefix a text")
    (kind,) = kinds
    start = _stem(field) + ("s" if kind is str else "n")
    end = start + _PAST
    for name, bound in bounds.items():
        place = _place(field, bound)
        if name in ("gt", "gte", "prefix"):
            start = max(start, place)
        if name in ("lt", "lte", "prefix"):
            end = min(end, place + (_PAST if name == "prefix" else "." + _PAST))

    def holds(examined: Examined) -> bool:
        value = examined.scalar(field)
        return type(value) is kind and all(_ORDERS[name](value, bound) for name, bound in bounds.items())

    return Comparison(holds, [KeyRange(start, end)])


def _among(field: str, choices: Any) -> Comparison:
    if not isinstance(choices, list) or len(choices) > _MAX_CHOICES:
        raise _bad(field, f"in takes a list of {_MAX_CHOICES} values at most")
    wanted = {_term(field, choice) for choice in choices}
    ranges = [KeyRange(term, term + _PAST) for term in wanted]
    nested = any(isinstance(choice, list | dict) for choice in choices)
    return Comparison(lambda examined: examined.term(field, nested) in wanted, ranges)


def _other_than(field: str, unwanted: Any) -> Comparison:
    gap = _term(field, unwanted)
    ranges = [KeyRange(_stem(field), gap), KeyRange(gap + _PAST, _stem(field) + _PAST)]
    nested = isinstance(unwanted, list | dict)
    return Comparison(lambda each: field in each.fields and each.term(field, nested) != gap, ranges)


def _comparisons(field: str, given: Fields) -> list[Comparison]:
    bounds = {name: parse(bytes(json)) for name, json in given.items()}
    if not bounds or bounds.keys() - {*_ORDERS, "in", "ne"}:
        raise _bad(field, "give one or more of gt, gte, lt, lte, ne, in and prefix")
    found = [_among(field, bounds.pop("in"))] if "in" in bounds else []
    found += [_other_than(field, bounds.pop("ne"))] if "ne" in bounds else []
    return found + ([_in_order(field, bounds)] if bounds else [])


class Template:
    """A tuple matches if it has each field of ``equal`` with that value, and passes each comparison."""

    def __init__(self, equal: Fields, where: Mapping[str, Fields]) -> None:
        self.fields: Shape = tuple((field, _is_nested(equal[field])) for field in sorted(equal))
        self.terms = tuple(terms({field: equal[field] for field, _ in self.fields}))
        self.comparisons = [each for field, given in where.items() for each in _comparisons(field, given)]
        self.identity = blake2b(msgspec.json.encode((self.terms, where)), digest_size=16).digest()

    def passes(self, examined: Examined) -> bool:
        """Whether the comparisons hold."""
        return all(each.holds(examined) for each in self.comparisons)

    def matches(self, examined: Examined) -> bool:
        return examined.terms(self.fields) == self.terms and self.passes(examined)
