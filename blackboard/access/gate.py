"""From a token to a caller with today's rights."""

import hmac
from collections.abc import Sequence

from blackboard.access.names import ADMIN
from blackboard.access.people import is_person
from blackboard.access.spaces import spaces_of
from blackboard.access.tokens import Grant, Token, find_token, fingerprint
from blackboard.board import SYSTEM, Board, Caller, Event, View
from blackboard.errors import Problem

_CHANGING = frozenset({"token.revoked", "token.widened", "space.changed", "user.removed"})
_MAX_REMEMBERED = 50_000


def unauthorized() -> Problem:
    return Problem(
        401,
        "unauthorized",
        "The token is missing, unknown, revoked or expired. Send a valid one as Authorization: Bearer TOKEN.",
    )


async def caller_for(view: View, token: Token | None) -> Caller:
    """A token never has wider rights than its person has now."""
    if token is None or not await is_person(view, token.grant.person):
        raise unauthorized()
    grant = token.grant
    expires = grant.expires_at.timestamp() if grant.expires_at else None
    if expires is not None and expires <= view.now:
        raise unauthorized()
    spaces = None if grant.person == ADMIN else await spaces_of(view, grant.person)
    if grant.spaces is not None:
        spaces = frozenset(grant.spaces) if spaces is None else spaces.intersection(grant.spaces)
    return Caller(
        actor=grant.agent or grant.person,
        principal=grant.person,
        admin=grant.person == ADMIN and grant.agent is None,
        spaces=spaces,
        actions=None if grant.actions is None else frozenset(grant.actions),
        prefixes=None if grant.prefixes is None else tuple(grant.prefixes),
        token_id=token.id,
        expires=expires,
    )


async def caller_of(view: View, person: str) -> Caller:
    """A person's rights today, for what the server does for them with no token."""
    return await caller_for(view, Token("", "", Grant(person=person)))


class Gate:
    """Remembers callers until anyone's rights change."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._callers: dict[str, Caller] = {}
        self.epoch = 0
        """Rises when rights change, so a request that has waited knows to ask again."""
        board.listeners.append(self._notice)

    def _notice(self, events: Sequence[Event]) -> None:
        types = {event.type for event in events if event.space == SYSTEM}
        if types & _CHANGING or "space.created" in types:
            self._callers.clear()
            self.epoch += 1
        if types & _CHANGING:
            self._board.watches.stir_all()

    async def admit(self, secret: str) -> Caller:
        caller = self._callers.get(secret)
        if caller is not None and (caller.expires is None or caller.expires > self._board.now):
            return caller
        while True:
            epoch = self.epoch
            id, hash = fingerprint(secret)
            token = await find_token(self._board, id)
            caller = await caller_for(
                self._board, token if token and hmac.compare_digest(token.hash, hash) else None
            )
            if epoch == self.epoch:
                break
        if len(self._callers) >= _MAX_REMEMBERED:
            self._callers.clear()
        self._callers[secret] = caller
        return caller

    async def readmit(self, caller: Caller, view: View) -> Caller:
        return await caller_for(view, await find_token(view, caller.token_id))
