"""Idempotency: a write's answer is committed with the write, and a repeat gets that answer."""

from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw, Struct

from blackboard.board import Caller, Transaction, View
from blackboard.errors import Problem

ROWS = "repeat/"


class FirstAnswer(Struct):
    fingerprint: str
    answer: Raw = Raw(b"null")
    version: int | None = None
    secret: bool = False


class Repeated(Exception):
    def __init__(self, first: FirstAnswer) -> None:
        self.first = first


class Once:
    """One caller's Idempotency-Key, and the request that it came with."""

    def __init__(
        self, caller: Caller, key: str, request: bytes, secret: bool, seconds: float | None = None
    ) -> None:
        self.row = (
            f"{ROWS}{caller.principal}/{caller.actor}/{sha256(key.encode(errors='replace')).hexdigest()}"
        )
        # The key is not stored, so it salts the fingerprint: no guess at a request can be tried against that.
        self._fingerprint = sha256(key.encode(errors="replace") + request).hexdigest()
        self._secret = secret
        self._seconds = seconds

    def cover(self, more: bytes) -> None:
        """Count this as part of the request, as the digest of a body that was streamed."""
        self._fingerprint = sha256(self._fingerprint.encode() + more).hexdigest()

    async def check(self, view: View) -> None:
        row = await view.row(self.row)
        if row is None:
            return
        first = msgspec.json.decode(row.value, type=FirstAnswer)
        if first.fingerprint != self._fingerprint:
            raise Problem(
                422,
                "idempotency_key_reused",
                "This Idempotency-Key came with another request. Use a new key.",
            )
        if first.secret:
            raise Problem(
                409, "already_done", "This was done already, and its answer held a secret, which is not kept."
            )
        raise Repeated(first)

    def remember(self, tx: Transaction, answer: Any) -> None:
        first = FirstAnswer(self._fingerprint, secret=self._secret)
        if not self._secret:
            first.answer = Raw(msgspec.json.encode(answer))
            first.version = getattr(answer, "version", None)
        tx.set_row(self.row, first, expires=tx.now + (self._seconds or tx.settings.idempotency_seconds))
