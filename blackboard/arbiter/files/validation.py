"""Turning placed YAML into Structs, with every mistake reported at its own line."""

import re
import types
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec

from blackboard.arbiter.files.layers import Finding, Placed, refusal

T = TypeVar("T")

_KINDS = {
    "object": "`key: value` pairs",
    "array": "a list",
    "str": "text",
    "float": "a number",
    "int": "a whole number",
    "bool": "true or false",
    "null": "nothing",
}
_UNIONS = (Union, types.UnionType)
_HOW_TO_WRITE: dict[tuple[str, type], str] = {
    ("array", str): " Write it as [a, b].",
    ("array", dict): " Begin each item with `- `.",
    ("str", int): " Put it in quotes.",
}
_GATE_WORDS = {"gate", "gates", "risk", "risks", "risk_gate", "risk_gates"}


def convert(document: Placed, shape: type[T]) -> T:
    try:
        return msgspec.convert(document.plain(), shape)
    except msgspec.ValidationError as error:
        findings = sorted(_mistakes(document, shape, "the file"), key=lambda found: (found.file, found.line))
        raise refusal(*findings[:50]) from error


def _mistakes(node: Placed, shape: Any, label: str) -> Iterator[Finding]:
    """msgspec stops at the first mistake and leaves keys out of its path, so look for the innermost ones."""
    try:
        msgspec.convert(node.plain(), shape)
    except msgspec.ValidationError as error:
        inner = list(_mistakes_within(node, _bare(shape), label))
        yield from inner or [_describe(node, shape, label, str(error))]


def _mistakes_within(node: Placed, shape: Any, label: str) -> Iterator[Finding]:
    origin, arguments = get_origin(shape), get_args(shape)
    if isinstance(node.value, dict) and origin in _UNIONS:
        shape = next(filter(_is_struct, arguments), shape)
    if isinstance(node.value, dict) and _is_struct(shape):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
        for key, child in node.value.items():
            if key in fields:
                yield from _mistakes(child, fields[key], f"`{key}`")
            else:
                fix = _suggest(key, list(fields), "Check its indentation, or use")
                yield Finding.at(child.place, f"unknown key `{key}`. {fix}")
    elif isinstance(node.value, dict) and origin is dict:
        for key, child in node.value.items():
            yield from _mistakes(Placed(key, child.place), arguments[0], f"a key of {label}")
            yield from _mistakes(child, arguments[1], f"`{key}` in {label}")
    elif isinstance(node.value, list) and (origin is list or arguments[1:] == (...,)):
        for item in node.value:
            yield from _mistakes(item, arguments[0], f"`{item.id}`" if item.id else f"an item of {label}")


def _is_struct(shape: Any) -> bool:
    return isinstance(shape, type) and issubclass(shape, msgspec.Struct)


def _suggest(word: str, choices: list[str], otherwise: str = "Use") -> str:
    if word.lower() in _GATE_WORDS:
        return "No rule file can change the risk gates: a question with a risk always goes to a person."
    if word == "target_error":
        return "It belongs in a rule, as in `rules: [{id: learn, target_error: 0.1}]`."
    if word in ("support", "margin", "spread") and "thresholds" in choices:
        return f"It belongs under `thresholds`, as in `thresholds: {{{word}: 0.5}}`."
    if word == "cases":
        return "This looks like a file of test cases. Name the rule file beside it."
    if word == "remove" and "id" in choices:
        return "To remove the item, write `remove: true`."
    close = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"{otherwise} one of: {', '.join(choices)}."


def _describe(node: Placed, shape: Any, label: str, error: str) -> Finding:
    error = error.partition(" - at `$")[0]
    kind = {"dict": "object", "list": "array", "NoneType": "null"}.get(type(node.value).__name__)
    given = _KINDS[kind] if kind else repr(node.value)[:60]
    if get_origin(_bare(shape)) is Literal:
        choices = [str(choice) for choice in get_args(_bare(shape))]
        return Finding.at(node.place, f"{label} cannot be {given}. {_suggest(str(node.value), choices)}")
    if missing := re.match(r"Object missing required field (`.*`)", error):
        return Finding.at(node.place, f"{label} needs {missing[1]}. Add it.")
    if expected := re.match(r"Expected `([\w |]+)`(.*?)(, got .*)?$|Number out of range", error):
        kinds = " or ".join(_KINDS.get(kind, kind) for kind in (expected[1] or "float").split(" | "))
        wanted = _description(shape) or kinds + (expected[2] or "")
        fix = _HOW_TO_WRITE.get((expected[1], type(node.value)), "")
        return Finding.at(node.place, f"{label} must be {wanted}, not {given}.{fix}")
    # A section's own check opens with the key that it is about.
    key = error.partition(" ")[0].strip("`")
    at = node.value.get(key, node) if isinstance(node.value, dict) else node
    return Finding.at(at.place, f"{label}: {error.rstrip('.')}.")


def _without_none(shape: Any) -> Any:
    if get_origin(shape) in _UNIONS:
        members = [member for member in get_args(shape) if member is not types.NoneType]
        return members[0] if len(members) == 1 else shape
    return shape


def _bare(shape: Any) -> Any:
    shape = _without_none(shape)
    return get_args(shape)[0] if get_origin(shape) is Annotated else shape


def _description(shape: Any) -> str | None:
    shape = _without_none(shape)
    return getattr(get_args(shape)[1], "description", None) if get_origin(shape) is Annotated else None
