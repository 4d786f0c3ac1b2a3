"""Finding the agents of installed distributions."""

import inspect
import sysconfig
import traceback
from collections.abc import Iterable
from importlib.metadata import Distribution, EntryPoint
from pathlib import Path
from typing import Any

import msgspec
import pluggy

from blackboard.access.hosting import Manifest
from blackboard.agents.agent import Agent
from blackboard.agents.tools import tools_of
from blackboard.errors import Problem
from blackboard.prose import one_line

GROUP = "blackboard"
"""The group of entry points."""

hookimpl = pluggy.HookimplMarker(GROUP)
hookspec = pluggy.HookspecMarker(GROUP)

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


class Hooks:
    @hookspec
    def blackboard_agents(self) -> Iterable[type[Agent]]:
        """Return the plugin's subclasses of ``Agent``."""
        return ()


def describe(error: BaseException) -> str:
    """One line for a person: what went wrong, and where in the plugin."""
    if isinstance(error, Problem):
        return error.detail
    text = one_line(error)[:500].encode(errors="replace").decode()
    if isinstance(error, BadAgent):
        return text
    place = "" if isinstance(error, SyntaxError) else where(traceback.extract_tb(error.__traceback__))
    return f"{type(error).__name__}: {text}" + (f" ({place})" if place else "")


def where(stack: traceback.StackSummary) -> str:
    """The innermost line that is neither Python's nor Blackboard's own."""
    for frame in reversed(stack):
        path = Path(frame.filename)
        pythons = path.is_relative_to(sysconfig.get_path("stdlib")) and "site-packages" not in path.parts
        if not (pythons or frame.filename.startswith("<") or path.is_relative_to(Path(__file__).parents[1])):
            return f"{path.name}, line {frame.lineno}"
    return ""


class BadAgent(Exception):
    pass


def settings_schema(agent: type[Agent]) -> dict[str, Any]:
    properties: dict[str, Any] = {"model": {"type": ["string", "null"], "default": None}}
    for name, default in agent.defaults.items():
        kind = _JSON_TYPES.get(type(default))
        properties[name] = properties.get(name, {"type": kind} if kind else {}) | {"default": default}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def manifest_of(agent: type[Agent]) -> Manifest:
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise BadAgent(f"blackboard_agents must return subclasses of Agent, and gave {agent!r}.")
    handlers = [name for name in dir(agent) if name.startswith("on_")]
    for name in ("answer", "react", "perform", "receive", "able", "give_up", *handlers):
        if not inspect.iscoroutinefunction(getattr(agent, name)):
            raise BadAgent(f"{agent.__name__}.{name} must be written `async def`.")
    kinds = {name.removeprefix("on_") for name in handlers}
    if agent.answer is Agent.answer and agent.on_question is Agent.on_question:
        kinds.remove("question")
    if not tools_of(agent) and agent.receive is Agent.receive and agent.on_message is Agent.on_message:
        kinds.remove("message")
    if tools_of(agent) or agent.perform is not Agent.perform:
        kinds.add("step")
    said = {
        "name": getattr(agent, "name", None),
        "description": (agent.__doc__ or "").strip().partition("\n")[0],
        "domains": agent.domains,
        "watches": agent.watches,
        "kinds": sorted(kinds),
        "capabilities": dict(agent.capabilities),
        "settings_schema": msgspec.to_builtins(settings_schema(agent)),
    }
    try:
        return msgspec.convert(said, Manifest)
    except msgspec.ValidationError as error:
        raise BadAgent(f"The class {agent.__name__} is declared wrongly: {error}.") from error


def agents_of(entry_point: EntryPoint) -> list[type[Agent]]:
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(entry_point.load(), entry_point.name)
    manager.check_pending()
    if not manager.hook.blackboard_agents.get_hookimpls():
        raise BadAgent(f"{entry_point.value} has no function blackboard_agents marked @hookimpl.")
    return [agent for found in manager.hook.blackboard_agents() for agent in found]


def load(distribution: Distribution) -> tuple[dict[str, type[Agent]], list[str]]:
    """A distribution's agents by name, and why any are missing. One bad entry point spares the others."""
    agents: dict[str, type[Agent]] = {}
    errors = []
    for entry_point in distribution.entry_points.select(group=GROUP):
        try:
            for agent in agents_of(entry_point):
                if agents.setdefault(manifest_of(agent).name, agent) is not agent:
                    raise BadAgent(f"Two of its agents are named {agent.name}.")
        except (Exception, SystemExit) as error:
            errors.append(f"{entry_point.value} did not load: {describe(error)}")
    return agents, errors
