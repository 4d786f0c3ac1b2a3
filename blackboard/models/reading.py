"""Finding the answer in what a model wrote."""

import json
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

import msgspec

from blackboard.models.failures import InvalidReply
from blackboard.models.messages import Plan, Tool, ToolCall

T = TypeVar("T")

_TAG = "think|thinking|reasoning|thought"
# A tag after a brace, quote or backtick is being cited by the answer, and opens no thought.
_THOUGHT_START = re.compile(rf'[^{{"`]*?(?:<(?:{_TAG})>|\[THINK\])', re.IGNORECASE)
_THOUGHT_CLOSE = re.compile(rf"</(?:{_TAG})>|\[/THINK\]", re.IGNORECASE)
# Some chat templates open the block themselves, so the reply has only its end. Requiring a line end or the
# start of an answer after the tag spares a tag that is merely quoted inside a JSON string.
_THOUGHT_END = re.compile(rf'</(?:{_TAG})>(?=[ \t]*(?:\r?\n|```|\{{\s*"|\Z))', re.IGNORECASE)
_JSON_START = re.compile(r'\{\s*["}]|\[\s*["{\]]')


def without_thinking(text: str) -> str:
    position = 0
    while opening := _THOUGHT_START.match(text, position):
        if not (closing := _THOUGHT_CLOSE.search(text, opening.end())):
            raise InvalidReply("the reply stops inside its thinking and has no answer")
        position = closing.end()
    return _THOUGHT_END.split(text[position:])[-1].strip()


def read_value(text: str, shape: type[T]) -> T:
    """The one JSON value of this shape in the text, whether bare, fenced or set in prose."""
    found: list[T] = []
    complaint = "the reply holds no JSON"
    for value in _json_values(text):
        try:
            candidate = msgspec.json.decode(json.dumps(value), type=shape)
            if candidate not in found:
                found.append(candidate)
        except msgspec.DecodeError as error:
            complaint = f"the JSON does not fit the schema: {error}"
        except RecursionError:
            raise InvalidReply("the JSON is nested too deep") from None
        if len(found) > 1:
            raise InvalidReply("the reply holds several different answers; give one")
    if not found:
        raise InvalidReply(complaint)
    return found[0]


def _json_values(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False, parse_constant=_refuse_constant)
    try:
        whole = decoder.decode(text)
    except (ValueError, RecursionError):
        pass
    else:
        yield whole
        return
    position = 0
    while start := _JSON_START.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            # Reading on could mistake a part of the broken value, or an earlier draft, for the answer.
            raise InvalidReply(f"the JSON is broken or unfinished: {error}") from None
        yield value


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def misfit(schema: dict[str, Any], value: object) -> str | None:
    """How a value fails a JSON Schema. Another agent may have written that, so nothing in it is fetched."""
    import jsonschema_rs  # The server imports this module for names alone, and starts sooner without it.

    try:
        jsonschema_rs.validator_for(schema, offline=True).validate(value)
    except jsonschema_rs.ValidationError as error:
        return error.message
    return None


def check_calls(calls: Sequence[ToolCall], tools: Sequence[Tool]) -> None:
    offered = {tool.name: tool for tool in tools}
    for call in calls:
        if call.name not in offered:
            raise InvalidReply(
                f"there is no tool {call.name!r}; the tools are: {', '.join(offered) or 'none'}"
            )
        if not isinstance(call.arguments, dict):
            raise InvalidReply(f"the arguments for {call.name} are not a JSON object")
        if complaint := misfit(offered[call.name].parameters, call.arguments):
            raise InvalidReply(f"wrong arguments for {call.name}: {complaint}")


def check_plan(plan: Plan, capabilities: Sequence[str]) -> None:
    needs = {step.id: step.needs for step in plan.steps}
    if not needs or len(needs) < len(plan.steps):
        raise InvalidReply("a plan needs at least one step, and each step an id of its own")
    for step in plan.steps:
        if capabilities and step.capability not in capabilities:
            raise InvalidReply(f"step {step.id} needs one of the capabilities {', '.join(capabilities)}")
        if unknown := [need for need in step.needs if need not in needs]:
            raise InvalidReply(f"step {step.id} needs {unknown[0]!r}, which is not a step")
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise InvalidReply(f"these steps wait for each other: {', '.join(error.args[1])}") from None
