"""From a tool's arguments to an operation, and from its answer or refusal to text for a model.

Arguments stay JSON text all the way, so a number that no float holds reaches the board as it was sent.
"""

import time
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from blackboard.board import Origin
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Operation, invalid
from blackboard.server.mcp.tools import NEXT_STEPS, NEXT_STEPS_BY_STATUS, Tool, Use
from blackboard.server.node import Node

TraceId = Annotated[str, Meta(pattern=r"^(?!0{32})[0-9a-f]{32}$(?!\n)")]

_NULL = Raw(b"null")
_MAY_BE_NULL = ("value", "answer")
"""Some models fill every argument that they do not mean to give with null. Only in these is it a value."""


class Outcome(Struct):
    texts: list[str]
    refused: bool = False


def longest_wait(node: Node) -> float:
    return min(node.settings.mcp_wait, node.settings.max_wait)


def _decoded(name: str, value: Raw, shape: Any) -> Any:
    try:
        return msgspec.json.decode(value, type=shape, strict=False)
    except msgspec.DecodeError as error:
        raise invalid(error, f"The argument `{name}`") from error


def _chosen(tool: Tool, given: Mapping[str, Raw]) -> Use:
    """With no `what`, the first use that takes all the arguments."""
    named = {name for name, value in given.items() if value != _NULL} - {"what"}
    if "what" in given:
        what = _decoded("what", given["what"], str)
        if what not in tool.uses:
            raise Problem(422, "invalid_request", f"`what` is one of: {', '.join(tool.uses)}.")
    else:
        fitting = (what for what, use in tool.uses.items() if named <= use.names.keys())
        what = next(fitting, next(iter(tool.uses)))
    use = tool.uses[what]
    if unknown := sorted(named - use.names.keys()):
        which = f' with what="{what}"' if len(tool.uses) > 1 else ""
        detail = f"{tool.name}{which} takes {', '.join(use.names)}, and not `{unknown[0][:100]}`."
        raise Problem(422, "invalid_request", detail)
    return use


def _only_space(origin: Origin) -> str:
    spaces = sorted(origin.caller.spaces or ())
    if len(spaces) != 1:
        yours = f" Yours are: {', '.join(spaces)}." if spaces else ""
        raise Problem(422, "no_space", f"Name the space in `space`.{yours}")
    return spaces[0]


def _request(operation: Operation, use: Use, given: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """The operation's parameters and body."""
    parameters: dict[str, Any] = {}
    body: dict[str, Any] = {}
    for argument, name in use.names.items():
        if argument not in given:
            if name in (*operation.path_names, "body"):
                raise Problem(422, "invalid_request", f"The argument `{argument}` is missing.")
        elif name in operation.parameter_names:
            # As text, which is how a URL would bring it.
            parameters[name] = str(_decoded(argument, given[argument], str | int | float))
            if "\0" in parameters[name]:
                raise Problem(422, "invalid_request", f"`{argument}` holds U+0000, which no key or name can.")
        else:
            body[name] = given[argument]
    return parameters, body.get("body", body)


async def _perform(call: Call, tool: Tool, arguments: Mapping[str, Raw]) -> list[str]:
    await call.refresh()
    node, origin = call.node, call.origin
    given = {name: value for name, value in arguments.items() if value != _NULL or name in _MAY_BE_NULL}
    space = _decoded("space", given.pop("space", _NULL), str | None)
    trace_id = _decoded("trace_id", given.pop("trace_id", _NULL), TraceId | None)
    use = _chosen(tool, given)
    for argument, name in use.names.items():
        if name in use.defaults:
            given.setdefault(argument, Raw(msgspec.json.encode(use.defaults[name])))
    wait = 0.0
    if "wait" in given:
        wait = min(_decoded("wait", given["wait"], float), longest_wait(node))
        given["wait"] = Raw(msgspec.json.encode(wait))

    operation = node.catalogue.operations[use.operation]
    parameters, body = _request(operation, use, given)
    if "space" in operation.path_names:
        parameters["space"] = space or _only_space(origin)
    began = time.monotonic()
    answer = await node.perform(
        operation.name,
        origin.caller,
        parameters,
        body,
        trace_id=trace_id or origin.trace_id,
        model=origin.model,
        request=call.request,
    )
    if answer is None:
        return ["There is nothing to take now. Call again with `wait`." if "wait" in use.names else "Done."]
    texts = [msgspec.json.encode(answer).decode()]
    if wait and time.monotonic() - began >= wait:
        texts.append(f"Still open after {wait:g} s. That is normal: call again to go on waiting.")
    return texts


def _refusal(problem: Problem) -> str:
    advice = NEXT_STEPS.get(problem.code) or NEXT_STEPS_BY_STATUS.get(problem.status)
    document = {"code": problem.code, "detail": problem.detail, **problem.extra}
    return msgspec.json.encode(document | {"next": advice or "Correct the call, and make it again."}).decode()


async def call_tool(call: Call, tool: Tool, arguments: Mapping[str, Raw]) -> Outcome:
    try:
        return Outcome(await _perform(call, tool, arguments))
    except Problem as problem:
        return Outcome([_refusal(problem)], refused=True)
