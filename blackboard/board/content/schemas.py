"""A JSON Schema for a key prefix. Values are checked before their write is submitted, in other processes."""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping
from functools import lru_cache
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct

from blackboard.board.content.context_policy import shared_part
from blackboard.board.transaction import Transaction
from blackboard.board.view import View
from blackboard.errors import Problem
from blackboard.store import Event

SCHEMAS = "_schemas/"
LENGTH_BYTES = 4

_PREFIXES = "_schemas"
"""The entry that lists a space's prefixes, so that one cached look-up tells a write that there are none."""
_MOST_PREFIXES = 200
_WORKERS = 4


class Job(Struct):
    schemas: list[bytes]
    checks: list[tuple[int, bytes | None]]
    """Which schema, and the value. With no value, the schema itself is checked."""
    seconds: float


class Violation(Struct):
    check: int
    pointer: str
    message: str


@lru_cache(1024)
def _listed(json: bytes | None) -> list[str]:
    return msgspec.json.decode(json or b"[]", type=list[str])


async def set_schema(tx: Transaction, space: str, prefix: str, schema: bytes | None) -> Event | None:
    """None removes it."""
    before = await tx.load(space, _PREFIXES, list[str]) or []
    after = sorted({*before, prefix} if schema else set(before) - {prefix})
    if len(after) > _MOST_PREFIXES:
        raise Problem(422, "too_many_schemas", f"A space may have {_MOST_PREFIXES} schemas at most.")
    if after != before:
        await tx.put(space, _PREFIXES, after, type="schemas.listed")
    if schema is None:
        return await tx.delete(space, SCHEMAS + prefix, type="schema.removed")
    return await tx.put(space, SCHEMAS + prefix, schema, type="schema.set")


def _refusal(code: str, what: str, violations: list[Violation], **extra: str) -> Problem:
    first = violations[0]
    errors = [{"pointer": each.pointer, "message": each.message} for each in violations]
    place = f" at {first.pointer}" if first.pointer else ""
    return Problem(422, code, f"{what}{place}: {first.message}.", errors=errors, **extra)


class Schemas:
    """A space uses one worker at a time, so that a costly schema holds up only writes in its own space."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._room = asyncio.Semaphore(_WORKERS)
        self._idle: list[Process] = []

    async def check(self, space: str, values: Mapping[str, bytes]) -> None:
        """Refuse a value that breaks the schema of any prefix of its key. Empty ones are deletions."""
        listed = await self._view.latest(space, _PREFIXES)
        if listed is None:
            return
        prefixes = _listed(listed.value)
        pairs = [(key, p) for key, value in values.items() if value for p in prefixes if key.startswith(p)]
        events = {prefix: await self._view.get(space, SCHEMAS + prefix) for prefix in {p for _, p in pairs}}
        schemas = {prefix: event.value for prefix, event in events.items() if event and event.value}
        if not (pairs := [(key, prefix) for key, prefix in pairs if prefix in schemas]):
            return
        number = {prefix: position for position, prefix in enumerate(schemas)}
        # What the schema promises to readers is the shape of what they get.
        checks = [(number[prefix], shared_part(values[key])) for key, prefix in pairs]
        if violations := await self._run(space, list(schemas.values()), [*checks]):
            key, prefix = pairs[violations[0].check]
            what = f"{key} does not fit the schema for {prefix or 'this space'}"
            raise _refusal("schema_violation", what, violations, key=key, prefix=prefix)

    async def check_schema(self, space: str, schema: bytes) -> None:
        if not schema.lstrip().startswith((b"{", b"true", b"false")):
            raise Problem(422, "bad_schema", 'A schema is a JSON object, such as {"type": "string"}.')
        if violations := await self._run(space, [schema], [(0, None)]):
            raise _refusal("bad_schema", "The schema is not valid", violations)

    async def _run(
        self, space: str, schemas: list[bytes], checks: list[tuple[int, bytes | None]]
    ) -> list[Violation]:
        seconds = self._view.settings.schema_seconds
        job = msgspec.msgpack.encode(Job(schemas, checks, seconds))
        async with self._turns.setdefault(space, asyncio.Lock()), self._room:
            worker = await self._worker()
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(len(job).to_bytes(LENGTH_BYTES) + job)
                length = await worker.stdout.readexactly(LENGTH_BYTES)
                answer = await worker.stdout.readexactly(int.from_bytes(length))
            except asyncio.IncompleteReadError:
                raise Problem(
                    422,
                    "schema_too_costly",
                    f"Checking against the schema did not end in {seconds:g} s (schema_seconds). "
                    "Simplify the schema's patterns and references, or send less at once.",
                ) from None
            except asyncio.CancelledError:
                if worker.returncode is None:
                    worker.kill()
                raise
            self._idle.append(worker)
        return msgspec.msgpack.decode(answer, type=list[Violation])

    async def _worker(self) -> Process:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
        command = sys.executable, "-P", "-m", "blackboard.board.content.schema_worker"
        return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().communicate(b"")
