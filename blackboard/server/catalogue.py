"""The catalogue of operations. HTTP routes, the OpenAPI document and MCP tools all derive from it.

An operation is a typed function. Its parameters are the path's placeholders, ``body``, ``if_match`` (that
header) and, for the rest, the query; their annotations are the JSON Schemas, and its docstring describes it.
Each module in ``operations`` gathers its own in a ``Feature``, with whatever else it hangs on the server.
"""

from __future__ import annotations

import functools
import inspect
import pkgutil
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from enum import Enum
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

import msgspec
from aiohttp import web

from blackboard.access.spaces import not_a_member, require_space
from blackboard.access.tokens import Action
from blackboard.board import Event, Reference, Transaction
from blackboard.board.history.rollback import Change
from blackboard.board.leases import Ending, Lease
from blackboard.errors import Problem
from blackboard.sessions.escalations import Escalation
from blackboard.sessions.panels.questions import Question
from blackboard.sessions.session import Session
from blackboard.store import Address

if TYPE_CHECKING:
    from blackboard.server.call import Call
    from blackboard.server.node import Node

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
F = TypeVar("F")

Alarm = Callable[["Node", Transaction, str, bytes], Awaitable[None]]
Trigger = Callable[["Node", Transaction, Sequence[Event]], Awaitable[None]]
LeaseEnd = Callable[["Node", Transaction, Lease, Ending], Awaitable[None]]
Ruled = Callable[["Node", Transaction, Escalation], Awaitable[None]]
Ended = Callable[["Node", Transaction, str, Question | Session], Awaitable[None]]
Undo = Callable[["Node", Transaction, Change], Awaitable[str | None]]
Undone = Callable[["Node", Transaction, str, Sequence[Reference]], Awaitable[None]]
Erasing = Callable[["Node", Transaction, Sequence[Event]], Awaitable[None]]
Erased = Callable[["Node", Sequence[Address]], Awaitable[None]]
WorkSource = Callable[["Call"], Awaitable[Sequence[Any]]]
Service = Callable[["Node"], AbstractAsyncContextManager[None]]
Route = Callable[["Node", web.BaseRequest, dict[str, str]], Awaitable[web.StreamResponse]]


class Who(Enum):
    PUBLIC = "anyone, without a token"
    ANYONE = "any token"
    PERSON = "a person"
    AGENT = "an agent"
    ADMIN = "the admin"


@functools.cache
def _patterns_in_words(shape: Any) -> dict[str, str]:
    """What msgspec says of each pattern in a type, and the description that says it better."""
    found, parts = {}, [msgspec.json.schema(shape)]
    while parts:
        part = parts.pop()
        if isinstance(pattern := part.get("pattern"), str) and isinstance(
            words := part.get("description"), str
        ):
            found[f"`str` matching regex {pattern!r}"] = words[0].lower() + words[1:].removesuffix(".")
        for value in part.values():
            parts += [
                each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
            ]
    return found


def invalid(error: Exception, what: str = "The request", shape: Any = Any) -> Problem:
    reason = str(error)
    for pattern, words in _patterns_in_words(shape).items() if "matching regex" in reason else ():
        reason = reason.replace(pattern, words)
    return Problem(422, "invalid_request", f"{what} is not valid: {reason}.")


class Operation:
    def __init__(
        self,
        route: str,
        handler: Callable[..., Awaitable[Any]],
        *,
        name: str,
        tag: str,
        who: Who,
        action: Action | None,
        secret: bool,
        versioned: bool,
        withholds: bool,
    ) -> None:
        self.method, self.path = route.replace(" S/", " /v1/spaces/{space}/").split()
        self.handler = handler
        self.name = name
        self.tag = tag
        self.who = who
        self.action = action
        self.secret = secret
        self.versioned = versioned
        self.shares_its_body = not (withholds or action == "read" or who is Who.ADMIN)
        self.description = inspect.getdoc(handler) or ""
        self.path_names: list[str] = re.findall(r"{(\w+)", self.path)

        types = get_type_hints(handler, include_extras=True)
        _call, *parameters = inspect.signature(handler).parameters.values()
        self.answer_type: Any = types["return"]
        self.body_type: Any = types.get("body")
        self._body_decoder = msgspec.json.Decoder(self.body_type or Any)
        self.parameters_type = msgspec.defstruct(
            name,
            [
                (p.name, types[p.name], msgspec.NODEFAULT if p.default is p.empty else p.default)
                for p in parameters
                if p.name != "body"
            ],
            kw_only=True,
            forbid_unknown_fields=True,
        )
        self.parameter_names = self.parameters_type.__struct_fields__

    def parse_parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.convert(given, self.parameters_type, strict=False))
        except msgspec.ValidationError as error:
            raise invalid(error, "A parameter", self.parameters_type) from error

    def parse_body(self, body: bytes) -> Any:
        if not body and self.body_type is not msgspec.Raw:
            body = b"{}"
        try:
            # Values pass through undecoded, so this is where their bytes are checked to be text.
            body.decode()
            return self._body_decoder.decode(body)
        except msgspec.ValidationError as error:
            raise invalid(error, shape=self.body_type) from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Problem(400, "bad_json", f"The body is not JSON in UTF-8: {error}.") from error
        except RecursionError as error:
            raise Problem(422, "too_deep", "The body nests far too deeply (max_nesting).") from error

    async def permit(self, call: Call, space: str | None) -> None:
        """The one place where the right to call an operation is checked."""
        caller, who = call.caller, self.who
        if who is not Who.ANYONE:
            if who is Who.ADMIN and not caller.admin:
                raise Problem(403, "admin_only", "Only the admin may do this. Use the admin token.")
            if who is Who.PERSON and caller.is_agent:
                raise Problem(403, "person_only", "Only a person may do this, not an agent. Ask your person.")
            if who is Who.AGENT and not caller.is_agent:
                raise Problem(403, "agent_only", "This is for agents. Use an agent's token.")
        if self.action and not caller.may(self.action):
            raise Problem(403, "action_not_granted", f"This token does not have the action {self.action!r}.")
        if space is None:
            return
        if caller.spaces is None:
            await require_space(call.board, space)
        elif space not in caller.spaces:
            raise not_a_member(space)


class Feature:
    """One subject's operations, and what it does without being called."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.operations: dict[str, Operation] = {}
        self.routes: dict[str, Route] = {}
        self.alarms: dict[str, Alarm] = {}
        self.lease_ends: dict[str, LeaseEnd] = {}
        self.rulings: dict[str, Ruled] = {}
        self.endings: dict[str, Ended] = {}
        self.work_sources: dict[str, WorkSource] = {}
        self.work_events: dict[str, str] = {}
        self.undos: dict[str, Undo] = {}
        self.after_undos: list[Undone] = []
        self.erasures: list[Erasing] = []
        self.after_erasures: list[Erased] = []
        self.triggers: list[Trigger] = []
        self.services: list[Service] = []

    def operation(
        self,
        route: str,
        name: str,
        *,
        who: Who = Who.ANYONE,
        action: Action | None = None,
        secret: bool = False,
        versioned: bool = False,
        withholds: bool = False,
    ) -> Callable[[Handler], Handler]:
        """Declare ``METHOD /path``, where ``S`` stands for a space and ``{key*}`` takes the rest of the path.

        ``action`` is what a limited token needs. A ``secret`` answer is never stored for a repeat, and a
        ``versioned`` one has a version that becomes its ETag. A body with private paragraphs is refused,
        unless the handler ``withholds`` them.
        """

        def declare(handler: Handler) -> Handler:
            self.operations[name] = Operation(
                route,
                handler,
                name=name,
                tag=self.title,
                who=who,
                action=action,
                secret=secret,
                versioned=versioned,
                withholds=withholds,
            )
            return handler

        return declare

    def route(self, route: str) -> Callable[[Route], Route]:
        """Serve a path that is not an operation, such as a page. It acts only by performing operations."""
        return _filed(self.routes, route)

    def alarm(self, kind: str) -> Callable[[Alarm], Alarm]:
        """Run once, on whichever node is alive, when a row ``KIND/NAME`` is due. Given NAME and the value."""
        return _filed(self.alarms, kind)

    def lease_end(self, kind: str) -> Callable[[LeaseEnd], LeaseEnd]:
        """Run in the transaction in which a lease of this kind is acked, released or runs out."""
        return _filed(self.lease_ends, kind)

    def ruling(self, kind: str) -> Callable[[Ruled], Ruled]:
        """Run in the transaction in which a person rules on an escalation of this kind."""
        return _filed(self.rulings, kind)

    def ended(self, kind: str) -> Callable[[Ended], Ended]:
        """Run in the commit that ends a question or session whose parent is of this kind. Given its name."""
        return _filed(self.endings, kind)

    def work(self, prefix: str, only: str | None = None) -> Callable[[WorkSource], WorkSource]:
        """List what awaits an agent. One that is waiting looks again after a change under ``prefix``.

        Where the prefix is busy, ``only`` names the one type of event that can bring new work.
        """
        if only:
            self.work_events[prefix] = only
        return _filed(self.work_sources, prefix)

    def undo(self, prefix: str) -> Callable[[Undo], Undo]:
        """Let rollback restore the server's own keys under ``prefix``.

        It runs just before, in the same transaction. It tidies the feature's rows, or says why the key stays.
        """
        return _filed(self.undos, prefix)

    def undone(self, hook: Undone) -> Undone:
        """Run in a rollback's transaction. Given the space, and the versions that were undone."""
        self.after_undos.append(hook)
        return hook

    def erasing(self, hook: Erasing) -> Erasing:
        """Run in the transaction that takes a secret out of stored events. Given them without it."""
        self.erasures.append(hook)
        return hook

    def erased(self, hook: Erased) -> Erased:
        """Run after that commit, on the erasing node, for an index outside the store. Given the keys."""
        self.after_erasures.append(hook)
        return hook

    def trigger(self, trigger: Trigger) -> Trigger:
        """Run on every batch's events before they commit. Every write pays for it, so it must be cheap."""
        self.triggers.append(trigger)
        return trigger

    def service(self, service: Callable[[Node], AsyncIterator[None]]) -> None:
        """Run up to its ``yield`` when the node starts, and on from there when it stops."""
        self.services.append(asynccontextmanager(service))


def _filed(table: dict[str, F], key: str) -> Callable[[F], F]:
    def file(function: F) -> F:
        table[key] = function
        return function

    return file


def load_catalogue() -> Feature:
    """Every feature, merged into one."""
    package = import_module("blackboard.server.operations")
    catalogue = Feature("Blackboard")
    for module in pkgutil.iter_modules(package.__path__):
        feature = import_module(f"{package.__name__}.{module.name}").feature
        for name, parts in vars(feature).items():
            merged = getattr(catalogue, name)
            if isinstance(parts, list):
                merged.extend(parts)
            elif isinstance(parts, dict):
                if twice := merged.keys() & parts.keys():
                    raise RuntimeError(f"{module.name} declares {twice} again")
                merged.update(parts)
    return catalogue
