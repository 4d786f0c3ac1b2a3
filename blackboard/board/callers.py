"""Who acts, on whose authority, and what they may read.

People and agents share one set of names. An audience lists any of:

- ``NAME``: that person in person, or that agent whoever it acts for;
- ``team_of(PERSON)``: the person and every agent that acts for them;
- ``agent_of(PERSON, AGENT)``: that agent, only while it acts for that person.
"""

import random
import time
from collections.abc import Iterable

from msgspec import Struct

from blackboard.store import Event

SYSTEM = "_"
"""The space that holds people, spaces, tokens and rules. No space of a user can have this name."""


def team_of(person: str) -> str:
    return f"{person}/*"


def agent_of(person: str, agent: str) -> str:
    return f"{person}/{agent}"


class Caller(Struct, frozen=True, kw_only=True):
    """A token's rights at this moment. None stands for no limit."""

    actor: str
    principal: str
    """The person behind the actor; for a person, themselves."""
    admin: bool = False
    spaces: frozenset[str] | None = frozenset()
    actions: frozenset[str] | None = None
    prefixes: tuple[str, ...] | None = None
    token_id: str = ""
    expires: float | None = None

    @property
    def is_agent(self) -> bool:
        return self.actor != self.principal

    def may_enter(self, space: str) -> bool:
        return self.spaces is None or space in self.spaces

    def may(self, action: str) -> bool:
        return self.actions is None or action in self.actions

    def covers(self, key: str) -> bool:
        return self.prefixes is None or key.startswith(self.prefixes)

    def reads(self, key: str) -> bool:
        """Whether the token's own limits let it read a key."""
        return self.covers(key) and self.may("read")

    def is_(self, agent: str, person: str) -> bool:
        """People may share an agent's name, so the name alone does not say who this is."""
        return (self.actor, self.principal) == (agent, person)

    def in_audience(self, event: Event) -> bool:
        """Whether the event is meant for this caller. Being an admin does not open a narrow audience."""
        if not self.may_enter(event.space):
            return False
        if event.audience is None:
            return True
        names = (self.actor, team_of(self.principal), agent_of(self.principal, self.actor))
        return any(name in names for name in event.audience.split())

    def may_read(self, event: Event) -> bool:
        """The check on every read: the audience, and the token's own limits."""
        return self.in_audience(event) and self.reads(event.key)

    def readable(self, events: Iterable[Event]) -> list[Event]:
        unlimited = self.prefixes is None and self.actions is None
        return list(filter(self.in_audience if unlimited else self.may_read, events))


def new_trace_id() -> str:
    # The time comes first so that new traces fall at the end of their index, not on a random page of it.
    return (time.time_ns() // 1_000_000 << 80 | random.getrandbits(80)).to_bytes(16).hex()


class Origin(Struct):
    """What is stamped on every event of one write."""

    caller: Caller
    action: str
    trace_id: str
    model: str | None = None
    cause: Event | None = None
    """The message, step or change that the caller says it is acting on."""
    hops: int = 0
    chain: tuple[str, ...] = ()
    size: int = 0
    """Of the request, if that is large."""

    @classmethod
    def of_server(
        cls, action: str, *, actor: str = "server", principal: str = "admin", trace_id: str | None = None
    ) -> "Origin":
        """The server's own act, on the authority of the person who set it in motion."""
        return cls(Caller(actor=actor, principal=principal, spaces=None), action, trace_id or new_trace_id())
