"""The client's calls. The blocking client runs these same ones."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import asdict

from blackboard.client.files import Files
from blackboard.client.holding import Held, holding
from blackboard.client.messages import Messages
from blackboard.client.polling import POLL_SECONDS, polls
from blackboard.client.shapes import Entry, Events, Evidence, Guard, Listing, Tuple, Write, Written, if_match
from blackboard.client.tasks import Tasks
from blackboard.client.transport import is_passing, pauses, segment
from blackboard.client.values import decode, encode
from blackboard.errors import Problem

Json = dict[str, Any]
Fields = Mapping[str, object]


class AsyncClient(Tasks, Messages, Files):
    # Entries

    async def get(self, key: str, *, version: int | None = None) -> Entry:
        params = None if version is None else {"version": version}
        return await self.request("GET", self.path("entries", key), params=params, shape=Entry)

    async def find(self, key: str) -> Entry | None:
        """Like ``get``, with None for a key that does not exist."""
        try:
            return await self.get(key)
        except Problem as problem:
            if problem.code == "no_such_entry":
                return None
            raise

    async def put(
        self, key: str, value: object, *, version: Guard | None = None, ttl: float | None = None
    ) -> Written:
        """Create the key, or replace the ``version`` named. ``"*"`` overwrites whatever is there."""
        params = None if ttl is None else {"ttl": ttl}
        path = self.path("entries", key)
        return await self.request("PUT", path, value, params=params, headers=if_match(version), shape=Written)

    async def delete(self, key: str, *, version: Guard | None) -> Written:
        return await self.request(
            "DELETE", self.path("entries", key), headers=if_match(version), shape=Written
        )

    async def update(self, key: str, change: Callable[[Any], object], *, default: object = None) -> Written:
        """Write ``change(value)``, starting again whenever someone else wrote first.

        A key that does not exist starts from a copy of ``default``. The function may be async.
        """
        delays = pauses(0.002, 0.25)
        while True:
            entry = await self.find(key)
            value = change(entry.value if entry else decode(encode(default)))
            if inspect.isawaitable(value):
                value = await value
            try:
                return await self.put(key, value, version=entry.version if entry else None)
            except Problem as problem:
                # With no current entry to show, a conflict on creating is with one that we may not read.
                if problem.status not in (412, 428) or not (entry or problem.extra.get("current")):
                    raise
            await self._transport.pause(next(delays))

    async def entries(self, prefix: str = "") -> Listing:
        """Every entry under a prefix, and the cursor from which to watch them."""
        listing = page = await self.page(prefix)
        while page.next is not None:
            page = await self.page(prefix, after=page.next)
            listing.entries += page.entries
        return Listing(listing.entries, listing.cursor)

    async def page(self, prefix: str = "", *, after: str | None = None, limit: int = 1000) -> Listing:
        params = {"prefix": prefix, "after": after, "limit": limit}
        return await self.request("GET", self.path("entries"), params=params, shape=Listing)

    async def txn(self, writes: Sequence[Write], checks: Mapping[str, int] | None = None) -> Json:
        """Write all or nothing, provided that each key in ``checks`` is at that version."""
        body = {"writes": writes, "checks": [{"key": k, "version": v} for k, v in (checks or {}).items()]}
        return await self.request("POST", self.path("txn"), body, shape=Json)

    async def confirm(self, key: str, *, version: int) -> Json:
        """Confirm a version, as a person, so that no rollback undoes it."""
        body = {"key": key, "version": version}
        return await self.request("POST", self.path("confirmations"), body, shape=Json)

    async def rollback(self, trace_id: str, *, dry_run: bool = False) -> Json:
        """Undo a trace's unconfirmed writes. The answer lists ``undone``, ``kept`` and ``citing``."""
        path = f"/v1/traces/{segment(trace_id)}/rollback"
        return await self.request("POST", path, {"dry_run": dry_run}, shape=Json)

    # Watching

    async def events(self, prefix: str = "", *, cursor: str | None = None, wait: float = 0) -> Events:
        """One long-poll. No cursor means now, and ``"0"`` the beginning."""
        params = {"prefix": prefix, "cursor": cursor, "wait": wait}
        return await self.request("GET", self.path("events"), params=params, shape=Events)

    async def watch_pages(self, prefix: str = "", *, cursor: str | None = None) -> AsyncGenerator[Events]:
        """As ``watch``, a page at a time, each with the cursor to keep once the page is dealt with."""
        page = await self.events(prefix, cursor=cursor)
        while True:
            yield page
            for delay in pauses():
                try:
                    page = await self.events(prefix, cursor=page.cursor, wait=POLL_SECONDS)
                    break
                except Problem as problem:
                    if not is_passing(problem):
                        raise
                await self._transport.pause(delay)

    async def watch(self, prefix: str = "", *, cursor: str | None = None) -> AsyncGenerator[Entry]:
        """Every change under a prefix, once and in order, however long the server is away."""
        async for page in self.watch_pages(prefix, cursor=cursor):
            for event in page.events:
                yield event

    # Tuples

    async def put_tuple(self, value: object) -> Json:
        return await self.request("POST", self.path("tuples"), {"value": value}, shape=Json)

    async def read_tuple(
        self, template: Fields, *, where: Fields | None = None, wait: float | None = 0
    ) -> Tuple | None:
        """``template`` holds values to equal, and ``where`` comparisons such as ``{"size": {"lt": 10}}``."""
        return await self._await_tuple("read", {"template": template, "where": where or {}}, wait)

    @asynccontextmanager
    async def take(
        self, template: Fields, *, where: Fields | None = None, wait: float | None = None, lease: float = 30
    ) -> AsyncIterator[Held]:
        """Hold a matching tuple during the block. It is finished after, or put back by an exception.

        Raises ``TimeoutError`` if none comes in ``wait`` seconds; with no ``wait`` there is no limit.
        """
        body = {"template": template, "where": where or {}, "lease": lease}
        found = await self._await_tuple("take", body, wait)
        if found is None:
            raise TimeoutError(f"No tuple matched within {wait:g} s.")
        async with holding(self, Held(**asdict(found)), lease) as held:
            yield held

    async def _await_tuple(self, how: str, body: Json, wait: float | None) -> Tuple | None:
        for seconds in polls(wait):
            if found := await self.request(
                "POST", self.path("tuples", how), body | {"wait": seconds}, shape=Tuple
            ):
                return found
        return None

    # Questions

    async def ask(self, /, id: str, text: str, *, panel: Sequence[str], **more: object) -> Json:
        """Open a question. ``more`` holds ``options`` or ``numeric``, and any other field of the API."""
        body = {"id": id, "text": text, "panel": panel, **more}
        return await self.request("POST", self.path("questions"), body, shape=Json)

    async def question(self, id: str, *, wait: float | None = 0) -> Json:
        """The question as it stands, after waiting up to ``wait`` seconds for it to close."""
        for seconds in polls(wait):
            found = await self.request(
                "GET", self.path("questions", id), params={"wait": seconds}, shape=Json
            )
            if found["state"] != "open":
                break
        return found

    async def opine(
        self,
        /,
        question: str,
        answer: str | float | None,
        *,
        confidence: float,
        rationale: str,
        evidence: Sequence[Evidence] = (),
        **more: object,
    ) -> Json:
        """Fill the caller's slot on a panel. An answer of None abstains."""
        body = {
            "answer": answer,
            "confidence": confidence,
            "rationale": rationale,
            "evidence": evidence,
            **more,
        }
        return await self.request("PUT", self.path("questions", question, "opinion"), body, shape=Json)

    async def work(self, *, wait: float = 0) -> list[Json]:
        """What awaits this agent, in any of its spaces."""
        answer = await self.request("GET", "/v1/work", params={"wait": wait}, shape=Json)
        return list(answer["work"])
