"""One running server, apart from its transports."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar, cast

import msgspec
from aiohttp import web
from msgspec import Struct

from blackboard.access.gate import Gate
from blackboard.arbiter import Layer
from blackboard.board import Board, Caller, Origin
from blackboard.board.callers import new_trace_id
from blackboard.board.content.context_policy import check_nothing_private
from blackboard.board.content.schemas import Schemas
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Operation, load_catalogue
from blackboard.server.observer import Observer
from blackboard.server.reads import Reads
from blackboard.server.refusals import Refusals
from blackboard.server.repeats import Once, Repeated
from blackboard.server.traffic import LARGE_BYTES, Traffic
from blackboard.sessions.rules.rulebook import Rulebook
from blackboard.settings import Settings
from blackboard.tasks.messages.chains import Chains
from blackboard.tasks.messages.loops import LoopFound, tell_people

log = logging.getLogger(__name__)

T = TypeVar("T")

_ANSWERING = ("write", "ask")
"""The actions with which one agent can set another going. Messages keep their own count."""
_CALLER_LEFT = 499


def internal_error() -> Problem:
    return Problem(500, "internal_error", "The server failed. Its log has the cause.")


class Options(Struct, kw_only=True):
    """How a server is started."""

    data: Path
    database: str | None = None
    host: str = "127.0.0.1"
    port: int = 8750
    public_url: str | None = None
    rules: Layer | None = None
    agents: bool = True
    alarms: bool = True
    """Without them no deadline passes, so a short visit to a folder decides nothing under the wrong rules."""
    admin_token: str | None = None
    settings: Settings = Settings()
    example: bool = False
    """Whether the console says on every page that the team is made up."""


class Node:
    url: str
    """Where this node listens."""
    admin_token: str | None

    def __init__(self, options: Options, board: Board, rulebook: Rulebook) -> None:
        self.options = options
        self.settings = options.settings
        self.board = board
        self.rulebook = rulebook
        self.gate = Gate(board)
        self.traffic = Traffic(self.settings)
        self.refusals = Refusals(board)
        self.observer = Observer()
        self.reads = Reads(board)
        self.schemas = Schemas(board)
        self.chains = Chains(board)
        self.catalogue = load_catalogue()
        self.stopping = asyncio.Event()
        self._parts: dict[type, object] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        board.triggers += [partial(trigger, self) for trigger in self.catalogue.triggers]

    @property
    def public_url(self) -> str:
        """Where links point."""
        return (self.options.public_url or self.url).rstrip("/")

    def provide(self, part: T) -> T:
        """Keep a feature's own state, which its service makes, for its operations to find by type."""
        self._parts[type(part)] = part
        return part

    def part(self, kind: type[T]) -> T:
        return cast(T, self._parts[kind])

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background until it ends or the node stops."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A background task failed", exc_info=error)

    async def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def admit(self, secret: str) -> Caller:
        """Start a request: from here on, all that any node has acknowledged can be read."""
        if self.board.store.shared:
            await self.board.sync()
        self.board.check_not_replaced()
        return await self.gate.admit(secret)

    async def perform(
        self,
        name: str,
        caller: Caller,
        parameters: Mapping[str, Any] | None = None,
        body: Any = None,
        *,
        trace_id: str | None = None,
        model: str | None = None,
        request: web.BaseRequest | None = None,
        once: Once | None = None,
    ) -> Any:
        """Call an operation from inside the server, with the same checks as over HTTP."""
        operation = self.catalogue.operations[name]
        call = Call(self, Origin(caller, name, trace_id or new_trace_id(), model), request)
        call.once = once
        return await self.run(
            operation, call, parameters or {}, b"" if body is None else msgspec.json.encode(body)
        )

    def _check_one_history(self, operation: Operation) -> None:
        if operation.name != "board.restore":
            self.board.check_not_replaced()

    async def run(self, operation: Operation, call: Call, parameters: Mapping[str, Any], body: bytes) -> Any:
        space, status, began = None, 200, perf_counter()
        try:
            arguments = operation.parse_parameters(parameters)
            space = arguments.get("space")
            await operation.permit(call, space)
            if operation.body_type is not None:
                if len(body) > LARGE_BYTES:
                    call.origin.size = len(body)
                arguments["body"] = operation.parse_body(body)
                if operation.shares_its_body:
                    check_nothing_private(body, self.settings)
            if space and operation.action in _ANSWERING and call.caller.is_agent:
                self.chains.count(call.origin, space, arguments.get("key"))
            try:
                answer = await operation.handler(call, **arguments)
            except Problem:
                self._check_one_history(operation)
                raise
            self._check_one_history(operation)
            return answer
        except Problem as problem:
            if call.once is not None and problem.status not in (401, 403) and problem.status < 500:
                # A repeat can fail a check that its first try passed, before it reaches its write.
                await call.once.check(self.board)
            status = problem.status
            if isinstance(problem, LoopFound):
                await self.board.write(call.origin, partial(tell_people, self.rulebook, problem.loop))
            resource = parameters.get("key") or parameters.get("id") or ""
            self.refusals.record(call.origin, space, str(resource), problem)
            raise
        except Repeated:
            raise
        except (asyncio.CancelledError, ConnectionError):
            status = _CALLER_LEFT
            raise
        except Exception as error:
            status = 500
            log.exception("%s failed", operation.name, extra={"trace_id": call.origin.trace_id})
            raise internal_error() from error
        finally:
            seconds = perf_counter() - began
            self.observer.ended(call.origin, call.request, space, status, seconds, operation.method == "GET")
