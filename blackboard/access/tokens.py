"""Tokens. The board keeps a token's hash and its limits, never the token."""

import os
import secrets
from collections.abc import Collection, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from blackboard.board import SYSTEM, Transaction, View
from blackboard.board.shapes import moment

Action = Literal["read", "write", "take", "ask", "answer", "message"]

TOKENS = "_tokens/"

_ROWS_TO_A_TRIP = 5000


class Grant(Struct, kw_only=True):
    """What a token is for. None stands for whatever its person may do."""

    person: str
    agent: str | None = None
    role: str | None = None
    """The template that it was made from."""
    spaces: list[str] | None = None
    actions: list[Action] | None = None
    prefixes: list[str] | None = None
    capabilities: dict[str, float] = {}
    expires_at: datetime | None = None


class Token(Struct):
    id: str
    hash: str
    grant: Grant


class Issued(Struct):
    """The only time that a token is shown."""

    id: str
    token: str
    expires_at: datetime | None


def fingerprint(secret: str) -> tuple[str, str]:
    """A token's id and hash. A token is random, so a slow hash would add nothing."""
    hash = sha256(secret.encode(errors="replace")).hexdigest()
    return hash[:20], hash


def new_secret() -> str:
    return f"bb_{secrets.token_urlsafe(32)}"


async def find_token(view: View, id: str) -> Token | None:
    return await view.load(SYSTEM, TOKENS + id, Token)


async def issue(tx: Transaction, grant: Grant, ttl: float | None = None, secret: str | None = None) -> Issued:
    secret = secret or new_secret()
    id, hash = fingerprint(secret)
    if ttl is not None:
        grant.expires_at = moment(tx.now + ttl)
        tx.set_row(f"token-expiry/{id}", due=tx.now + ttl)
    await tx.put(SYSTEM, TOKENS + id, Token(id, hash, grant), type="token.issued")
    for row in _index_rows(id, grant):
        tx.set_row(row)
    return Issued(id, secret, grant.expires_at)


def _index_rows(id: str, grant: Grant) -> list[str]:
    return [f"token/{grant.person}/{id}", *(f"token-in/{space}/{id}" for space in grant.spaces or ())]


async def widen(tx: Transaction, token: Token, grant: Grant) -> None:
    await tx.put(SYSTEM, TOKENS + token.id, Token(token.id, token.hash, grant), type="token.widened")
    for row in _index_rows(token.id, grant):
        tx.set_row(row)


async def prolong(tx: Transaction, token: Token, ttl: float) -> None:
    token.grant.expires_at = moment(tx.now + ttl)
    tx.set_row(f"token-expiry/{token.id}", due=tx.now + ttl)
    await tx.put(SYSTEM, TOKENS + token.id, token, type="token.prolonged")


async def revoke(tx: Transaction, token: Token, type: str = "token.revoked") -> None:
    await tx.delete(SYSTEM, TOKENS + token.id, type=type)
    for row in (*_index_rows(token.id, token.grant), f"token-expiry/{token.id}"):
        tx.drop_row(row)


async def tokens_of(view: View, person: str) -> list[Token]:
    return await _indexed(view, f"token/{person}/")


async def tokens_for_spaces(view: View, spaces: Collection[str]) -> list[Token]:
    """Those that name any of the spaces, which agents' tokens do. One scan covers them all."""
    prefix = "token-in/" + os.path.commonprefix([f"{space}/" for space in spaces])  # noqa: RUF071
    rows = [row.key.split("/") async for row in view.rows(prefix, stride=_ROWS_TO_A_TRIP)]
    return await _tokens(view, sorted({id for _, space, id in rows if space in spaces}))


async def all_tokens(view: View) -> list[Token]:
    return await _indexed(view, "token/")


async def _indexed(view: View, rows: str) -> list[Token]:
    return await _tokens(view, [row.key.rpartition("/")[2] async for row in view.rows(rows)])


async def _tokens(view: View, ids: Sequence[str]) -> list[Token]:
    await view.prefetch([(SYSTEM, TOKENS + id) for id in ids])
    return [token for id in ids if (token := await find_token(view, id))]
