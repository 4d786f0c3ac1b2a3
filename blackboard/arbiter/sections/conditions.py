"""The CEL conditions of rules.

CEL refuses to mix integers and doubles in arithmetic, and nobody who types ``support * 2`` means an error.
So every number in a condition is a double: literals are rewritten, and ``size`` is replaced.
"""

import re
from collections.abc import Mapping, Sized
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

MAX_LENGTH = 2000
MAX_LOOP_DEPTH = 2
_MOST_GROWTH = 400
"""How many times its lists, sums and patterns may multiply the work of a condition's loops."""
_PATTERN_COST = 100

_EXAMPLE_VOTE = {"agent": "a", "person": "p", "answer": "yes", "confidence": 1.0, "weight": 1.0, "model": ""}
# Every name that a condition can use, with a value of its type.
EXAMPLE_FACTS: dict[str, Any] = {
    "question": "q",
    "domain": "",
    "numeric": False,
    "options": ["yes", "no"],
    "panel": ["a"],
    "missing": [],
    "votes": [_EXAMPLE_VOTE],
    "answer": "yes",
    "support": 1.0,
    "margin": 1.0,
    "spread": 0.0,
    "unanimous": True,
}

_TOKEN = re.compile(
    r"""
      (?P<text> //[^\n]*
        | [rR](?P<raw>"{3}|'{3}|["']).*?(?P=raw)
        | (?P<quote>"{3}|'{3}|["'])(?:\\.|[^\\])*?(?P=quote) )
    | (?P<index> (?<=[\w\])])\[\s*\d+\s*\] )
    | (?P<pasted_space> \xa0 )
    | (?P<size> \bsize(?=\s*\() )
    | (?P<integer> (?<![\w.])(?<![\d.][eE][+-])\d+(?![\w.]) )
    """,
    re.VERBOSE | re.DOTALL,
)
_LOOP_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(\w+)\s*,")
_MAP_THAT_BUILDS = re.compile(r"\.\s*map\s*\((?!\s*\w+\s*,\s*\w+\.\w+\s*\))")
"""Any but one that picks a field."""
_CEL_FAILURES = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)


class ConditionFailed(Exception):
    """A condition could not be worked out for one question."""


def holds(condition: str | bool, facts: Mapping[str, Any]) -> bool:
    if isinstance(condition, bool):
        return condition
    program, names = _compile(condition)
    try:
        result = program.execute({name: facts[name] for name in names if name in facts} | _FUNCTIONS)
    except KeyError as error:
        raise ConditionFailed(f"there is no field {error}") from error
    except _CEL_FAILURES as error:
        raise ConditionFailed(re.split(r"\. |\n", str(error))[0]) from error
    if not isinstance(result, bool):
        raise ConditionFailed(f"it gives {result!r} and not true or false")
    return result


def check_condition(condition: str) -> None:
    """Raise ``ValueError``, naming the fix, for a condition that cannot work."""
    if len(condition) > MAX_LENGTH:
        raise ValueError(f"`when` is longer than {MAX_LENGTH} characters. Split it into several rules")
    _check_cost(condition)
    known = {*EXAMPLE_FACTS, *_LOOP_VARIABLE.findall(condition)}
    for name in _compile(condition)[1]:
        if name == "risk":
            raise ValueError("`when` cannot use `risk`: a question with a risk always goes to a person")
        if name not in known:
            close = get_close_matches(name, EXAMPLE_FACTS, n=1)
            fix = f"Did you mean `{close[0]}`?" if close else f"Quote it if it is text, as in '{name}'."
            raise ValueError(
                f"`when` uses the unknown name `{name}`. {fix} The names are {', '.join(EXAMPLE_FACTS)}"
            )
    votes = [{**_EXAMPLE_VOTE, "answer": 1.0}] * 50
    numeric = {**EXAMPLE_FACTS, "numeric": True, "answer": 1.0, "votes": votes, "options": []}
    failures = []
    for facts in ({**EXAMPLE_FACTS, "votes": [_EXAMPLE_VOTE] * 50}, numeric):
        try:
            holds(condition, facts)
        except ConditionFailed as failure:
            failures.append(failure)
    if len(failures) == 2:
        raise ValueError(f"`when` cannot be worked out: {failures[0]}. Write a test such as `support < 0.8`")


def _check_cost(condition: str) -> None:
    """CEL cannot be interrupted, and a few `map`s that each double a value would fill any memory."""
    code = _TOKEN.sub("", condition)
    maps, code = len(_MAP_THAT_BUILDS.findall(code)), _LOOP_VARIABLE.sub("\0", code)
    if (depth := _loop_depth(code)) > MAX_LOOP_DEPTH:
        raise ValueError(f"`when` nests loops over {MAX_LOOP_DEPTH} deep, which is slow. Simplify it")
    if maps > 1:
        raise ValueError("`when` builds values in several `map`s, which is slow. Use `exists` or `filter`")
    growth = 1 + code.count("+") + code.count(",") + _PATTERN_COST * code.count("matches")
    if growth ** (depth + maps) > _MOST_GROWTH:
        raise ValueError("`when` has many lists, sums or patterns for its loops, which is slow. Split it up")


def _loop_depth(code: str) -> int:
    brackets: list[str] = []
    deepest = 0
    for character in code:
        if character in "(\0":
            brackets.append(character)
            deepest = max(deepest, brackets.count("\0"))
        elif character == ")":
            del brackets[-1:]
    return deepest


def literals_of(condition: str) -> tuple[list[str], list[float]]:
    """The texts and the numbers that a condition mentions."""
    quoted = (token["text"] for token in _TOKEN.finditer(condition) if token["text"])
    texts = [text.lstrip("rR")[1:-1] for text in quoted if not text.startswith("//")]
    return texts, [float(number) for number in re.findall(r"\d*\.?\d+(?:[eE][+-]?\d+)?", condition)]


@lru_cache(maxsize=1024)
def _compile(condition: str) -> tuple[Any, tuple[str, ...]]:
    # Imported here: it costs 30 MB and a tenth of a second, and most rule files have no condition.
    import cel

    condition = _TOKEN.sub(lambda token: " " if token["pasted_space"] else token[0], condition)
    try:
        cel.compile(condition)
    except ValueError as error:
        place = re.search(r"<input>:\d+:(\d+)", str(error))
        near = f" near character {place[1]}" if place else ""
        raise ValueError(
            f"`when` is not valid CEL{near}. Use ==, !=, <, &&, || and !, and put text in straight quotes"
        ) from error
    program = cel.compile(_TOKEN.sub(_as_double, condition))
    return program, tuple(name for name in program.variables() if not name.startswith("@"))


def _as_double(token: re.Match[str]) -> str:
    if token["integer"]:
        return token[0] + ".0"
    return "size_as_double" if token["size"] else token[0]


def _size(collection: Sized) -> float:
    return float(len(collection))


_FUNCTIONS = {"size_as_double": _size}
