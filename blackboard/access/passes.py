"""Passes: sign-in links, sign-ins and invitations.

Each is an expiring row named by its secret's hash, and holds the id of the token that it was made with. It
has no rights of its own: it has that token's, for as long as the token lasts.
"""

import secrets

from blackboard.access.gate import caller_for
from blackboard.access.tokens import find_token, fingerprint
from blackboard.board import Caller, Transaction, View
from blackboard.board.history.archive import SECRETS
from blackboard.errors import Problem


def pass_row(kind: str, secret: str) -> str:
    return f"{SECRETS}{kind}/{fingerprint(secret)[1]}"


def make_pass(tx: Transaction, kind: str, value: object, seconds: float) -> str:
    secret = secrets.token_urlsafe(32)
    tx.set_row(pass_row(kind, secret), value, expires=tx.now + seconds)
    return secret


async def holder_of(view: View, token_id: str, gone: Problem) -> Caller:
    try:
        return await caller_for(view, await find_token(view, token_id))
    except Problem as problem:
        raise gone if problem.status == 401 else problem from None
