"""JSON values compared exactly: 1 equals 1.0, true is not 1, and no digit of a number is lost."""

import decimal
import json
from decimal import Decimal
from typing import Any

from blackboard.errors import Problem

_UNROUNDED = decimal.Context(
    decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[decimal.Inexact]
)


def number(text: str) -> Decimal:
    """The one form that all spellings of a number share."""
    try:
        return _UNROUNDED.create_decimal(text).normalize(_UNROUNDED) or Decimal(0)
    except decimal.DecimalException as error:
        raise Problem(422, "bad_number", "A number's exponent may have 18 digits at most.") from error


_decoder = json.JSONDecoder(parse_float=number, parse_int=number)


def parse(text: bytes) -> Any:
    """Every number becomes a Decimal."""
    return _decoder.decode(text.decode())


def canonical(value: Any) -> str:
    """Text that two parsed values share just when they are equal."""
    if isinstance(value, dict):
        return "{" + ",".join([f"{name!a}:{canonical(value[name])}" for name in sorted(value)]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return ascii(value) if isinstance(value, str) else str(value)
