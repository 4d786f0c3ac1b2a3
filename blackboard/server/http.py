"""HTTP: from a request to an operation, and from its answer or refusal to a response."""

import logging
from contextlib import suppress

from aiohttp import web

from blackboard.board import Caller, Origin
from blackboard.board.callers import new_trace_id
from blackboard.board.causes import follow_cause
from blackboard.errors import Problem
from blackboard.server.call import Call
from blackboard.server.catalogue import Operation, Route, Who
from blackboard.server.node import Node, internal_error
from blackboard.server.observer import traceparent
from blackboard.server.repeats import Once, Repeated
from blackboard.server.responses import JsonResponse, Response, answer_response, problem_response
from blackboard.server.router import Router, unescape
from blackboard.server.traffic import LARGE_BYTES

log = logging.getLogger(__name__)

ANONYMOUS = Caller(actor="anonymous", principal="anonymous")

_MAX_MODEL_CHARS = 200


def bearer_token(request: web.BaseRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def trace_of(request: web.BaseRequest) -> str:
    return named[0] if (named := traceparent(request)) else new_trace_id()


async def admitted(node: Node, request: web.BaseRequest, action: str, parameters: dict[str, str]) -> Origin:
    """Who the request's token stands for."""
    origin = Origin(ANONYMOUS, action, trace_of(request))
    try:
        origin.caller = await node.admit(bearer_token(request))
        node.traffic.enter(request, origin.caller.actor)
    except Problem as problem:
        node.refusals.record(origin, parameters.get("space"), parameters.get("key", ""), problem)
        node.observer.ended(origin, request, None, problem.status, 0, True)
        raise
    if model := request.headers.get("Blackboard-Model"):
        origin.model = unescape(model)[:_MAX_MODEL_CHARS]
    return origin


def _query(text: str) -> dict[str, str]:
    pairs = (pair.replace("+", " ").partition("=") for pair in text.split("&") if pair)
    return {unescape(name): unescape(value) for name, _, value in pairs}


class Http:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._router: Router[Operation | Route] = Router()
        for operation in node.catalogue.operations.values():
            self._router.add(operation.method, operation.path, operation)
        for route, handler in node.catalogue.routes.items():
            method, path = route.split()
            self._router.add(method, path, handler)

    async def handle(self, request: web.BaseRequest) -> Response:
        try:
            response = await self._answer(request)
            if type(response) is JsonResponse or type(response) is web.Response:
                body = response.body
                if type(body) is bytes and len(body) > LARGE_BYTES:
                    return await self._send_large(request, response, len(body))
            return response
        finally:
            self._node.traffic.leave(request)

    async def _send_large(self, request: web.BaseRequest, response: Response, size: int) -> Response:
        """The answer counts against its caller until it is read. A write's is never withheld."""
        try:
            traffic = self._node.traffic
            traffic.hold(request, size, refusable=traffic.crowded_by(size) and self._only_reads(request))
        except Problem as problem:
            return problem_response(problem)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
        return response

    def _only_reads(self, request: web.BaseRequest) -> bool:
        if request.method == "GET":
            return True
        target, _ = self._router.find(request.method, request.raw_path.partition("?")[0])
        return isinstance(target, Operation) and target.action == "read"

    async def _answer(self, request: web.BaseRequest) -> Response:
        path, _, query = request.raw_path.partition("?")
        try:
            target, parameters = self._router.find(request.method, path)
            if not isinstance(target, Operation):
                return await target(self._node, request, parameters)
            return await self._operate(target, request, _query(query) | parameters if query else parameters)
        except Repeated as repeat:
            answer = repeat.first.answer
            return answer_response(None if bytes(answer) == b"null" else answer, repeat.first.version)
        except Problem as problem:
            return problem_response(problem)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("%s %r failed", request.method, path)
            return problem_response(internal_error())

    async def _operate(
        self, operation: Operation, request: web.BaseRequest, parameters: dict[str, str]
    ) -> Response:
        node, headers = self._node, request.headers
        if operation.who is Who.PUBLIC:
            origin = Origin(ANONYMOUS, operation.name, trace_of(request))
        else:
            origin = await admitted(node, request, operation.name, parameters)
        call = Call(node, origin, request)
        body = b""
        if operation.method != "GET":
            if cause := headers.get("Blackboard-Cause"):
                await follow_cause(node.board, origin, cause)
            if "Expect" in headers:
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0  # So that aiohttp does not think the response has begun.
            if operation.body_type is not None:
                body = await node.traffic.body(request, node.settings.max_request_bytes)
                await call.refresh()
            guard = headers.get("If-Match")
            if guard is not None and "if_match" in operation.parameter_names:
                parameters["if_match"] = guard
            if key := headers.get("Idempotency-Key"):
                line = f"{request.method} {request.raw_path} {guard}\n".encode(errors="replace")
                call.once = Once(call.caller, key, line + body, operation.secret)

        answer = await node.run(operation, call, parameters, body)
        return answer_response(answer, answer.version if operation.versioned else None)
