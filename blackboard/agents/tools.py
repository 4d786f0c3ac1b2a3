"""Tools: an agent's methods that a step, another agent or its model may call by name."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from blackboard.agents.job import Job
from blackboard.client import Problem, decode, encode
from blackboard.risks import RISKS, Risk

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])


class Paused(BaseException):
    """The step has been put down until a person rules. Like a cancellation, it is not for agents to catch."""


class Tool:
    def __init__(self, method: Callable[..., Awaitable[Any]], risk: Risk | None, timeout: float) -> None:
        parameters = list(inspect.signature(method).parameters)
        if not inspect.iscoroutinefunction(method) or len(parameters) < 2:
            raise TypeError(f"The tool {method.__name__} must be written `async def NAME(self, job, ...)`.")
        if risk not in (None, *RISKS):
            raise ValueError(f"The risk of {method.__name__} must be commitment, spending or release.")
        self.name = method.__name__
        self.description = inspect.getdoc(method) or ""
        self.method = method
        self.risk = risk
        self.timeout = timeout

    @cached_property
    def _shape(self) -> type[Struct]:
        hints = get_type_hints(self.method, include_extras=True)
        _self, _job, *parameters = inspect.signature(self.method).parameters.values()
        fields = [
            (p.name, hints.get(p.name, Any), msgspec.NODEFAULT if p.default is p.empty else p.default)
            for p in parameters
        ]
        return msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def schema(self) -> dict[str, Any]:
        definitions = msgspec.json.schema(self._shape)["$defs"]
        root: dict[str, Any] = definitions.pop(self.name)
        return root | {"$defs": definitions} if definitions else root

    def declaration(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "description", "schema", "risk", "timeout")}

    def check(self, arguments: object) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(decode(encode(arguments), self._shape))
        except msgspec.ValidationError as error:
            raise Problem(
                422, "bad_arguments", f"The arguments of {self.name} are wrong: {error}."
            ) from error


def tool(*, risk: Risk | None = None, timeout: float = 3) -> Callable[[Method], Method]:
    """Make ``async def NAME(self, job, ...)`` a tool. Its annotations are the schema of its arguments.

    With a ``risk``, each call waits for a person. ``timeout`` is in seconds, and leaves that wait out.
    """

    def declare(method: Method) -> Method:
        vars(method)["tool"] = Tool(method, risk, timeout)
        return method

    return declare


def tools_of(agent: type) -> dict[str, Tool]:
    found = (getattr(member, "tool", None) for _, member in inspect.getmembers(agent, inspect.isfunction))
    return {each.name: each for each in found if isinstance(each, Tool)}


async def use(agent: object, tool: Tool, arguments: object, job: Job) -> Any:
    checked = tool.check(arguments)
    # A step that was put down starts again from the top, and what it had done is not done twice.
    for index, made in enumerate(job.made_before):
        if (made["tool"], made["arguments"]) == (tool.name, arguments):
            job.made.append(job.made_before.pop(index))
            return made["result"]
    await _await_approval(tool, arguments, job)
    try:
        async with asyncio.timeout(tool.timeout) as limit:
            result = await tool.method(agent, job, **checked)
    except TimeoutError as error:
        if not limit.expired():
            raise
        raise Problem(
            408, "tool_timeout", f"{tool.name} did not finish within {tool.timeout:g} s."
        ) from error
    job.made.append({"tool": tool.name, "arguments": arguments, "result": result})
    return result


def _spend_approval(tool: Tool, arguments: object, job: Job) -> bool:
    """An approval covers one call, with exactly the arguments that the person was shown."""
    step = job.step
    if step and (call := step.call) and (call.tool, call.arguments) == (tool.name, arguments):
        if not call.approved:
            raise Problem(403, "not_approved", f"The call of {tool.name} was rejected. {call.reason}".strip())
        step.call = None
        return True
    if step and step.approved_by and (step.capability, step.input or {}) == (tool.name, arguments):
        step.approved_by = None
        return True
    return False


async def _await_approval(tool: Tool, arguments: object, job: Job) -> None:
    if _spend_approval(tool, arguments, job):
        return
    # The rules may hold a tool to be risky that does not say so itself.
    risk = tool.risk or (await job.board.request("GET", job.board.path("tools", tool.name)))["risk"]
    if risk is None:
        return
    if job.step is None:
        raise Problem(
            403, "needs_approval", f"{tool.name} needs a person's approval. Submit it as a step of a task."
        )
    call = {"tool": tool.name, "arguments": arguments, "risk": risk, "memo": [*job.made, *job.made_before]}
    await job.board.request("POST", job.board.path("steps", "pause"), call | {"lease": job.step.lease})
    raise Paused
