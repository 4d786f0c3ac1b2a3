"""Between Python values and JSON text, with no digit lost either way."""

import dataclasses
import math
from decimal import Decimal
from functools import cache
from typing import Any, TypeVar, overload

import msgspec

from blackboard.errors import Problem

T = TypeVar("T")

_encoder = msgspec.json.Encoder(decimal_format="number")


def _number(text: str) -> float | Decimal:
    nearest = float(text)
    return nearest if repr(nearest) == text or Decimal(repr(nearest)) == Decimal(text) else Decimal(text)


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, float_hook=_number)


@overload
def decode(json: bytes | msgspec.Raw) -> Any: ...
@overload
def decode(json: bytes | msgspec.Raw, shape: type[T]) -> T: ...
def decode(json: bytes | msgspec.Raw, shape: Any = Any) -> Any:
    """A number with more digits than a float holds comes back as a ``Decimal``."""
    return _decoder(shape).decode(json)


def _is_finite(value: object) -> bool:
    match value:
        case float():
            return math.isfinite(value)
        case dict():
            return all(map(_is_finite, value.values()))
        case list() | tuple() | set() | frozenset():
            return all(map(_is_finite, value))
        case msgspec.Struct():
            return _is_finite(msgspec.structs.astuple(value))
        case _ if dataclasses.is_dataclass(value):
            return all(_is_finite(getattr(value, field.name)) for field in dataclasses.fields(value))
    return True


def encode(value: object) -> bytes:
    """``msgspec.Raw`` is taken as JSON text and sent unchanged."""
    try:
        json = _encoder.encode(value)
    except ValueError as error:
        raise Problem(422, "not_json", f"The value cannot be written as JSON: {error}.") from error
    # The encoder writes a float that is not finite as null, which would come back as another value.
    if b"null" in json and not _is_finite(value):
        raise Problem(422, "not_json", "JSON has no NaN or infinity. Send None or text in its place.")
    return json
