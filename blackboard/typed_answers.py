"""Answers as a person types them, at a terminal or in chat."""

import math
from collections.abc import Sequence


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def as_answer(typed: str, options: Sequence[str]) -> str | float:
    """An option by its text in any letter case, or by its place in the list. With no options, a number."""
    if typed in options:
        return typed
    if not options:
        if _is_number(typed):
            return float(typed)
        raise ValueError("The answer must be a number, such as 12.5.")
    alike = [option for option in options if option.casefold() == typed.casefold()]
    if len(alike) == 1:
        return alike[0]
    if has_places(options) and typed.isdecimal() and 1 <= int(typed) <= len(options):
        return options[int(typed) - 1]
    raise ValueError(f"The answer must be one of: {', '.join(options)}.")


def has_places(options: Sequence[str]) -> bool:
    """Options that are numbers themselves are not numbered, or 2 could mean either."""
    return not any(map(_is_number, options))


def menu(options: Sequence[str]) -> str:
    if not options:
        return "a number"
    if has_places(options):
        return "  ".join(f"[{place}] {option}" for place, option in enumerate(options, 1))
    return " / ".join(options)
