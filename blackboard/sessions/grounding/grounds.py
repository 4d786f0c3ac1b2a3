"""Fact or inference: what a claim is, and what it rests on.

Only a person makes something confirmed, by writing it or by confirming it. Nothing that an agent sends is
looked at for this, so passing an inference on, through entries or opinions, never makes it a fact.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from blackboard.board import Caller, Event, Reference, View
from blackboard.board.content.confirming import confirmed, vouched_for
from blackboard.board.view import value_of
from blackboard.sessions.grounding.evidence import Evidence, holds_quote, references

Basis = Literal["confirmed", "inferred"]

_CLAIMS = ("_opinions/", "_ideas/", "_mediations/")


class Claim(Struct, kw_only=True):
    """Something said with evidence. All but the evidence is the server's to fill in."""

    evidence: list[Evidence] = []
    basis: Basis = "inferred"
    """Confirmed if a person said it."""
    rests_on: Basis | None = None
    """Confirmed if all of its evidence is."""
    inferences: list[Reference] = []
    """The cited versions that no person has written or confirmed."""
    outdated: list[Evidence] = []
    """Citations of an older version, which the entry had already stopped bearing out."""

    def rest_on(self, inferences: list[Reference]) -> None:
        self.inferences = inferences
        self.rests_on = "inferred" if inferences else "confirmed" if self.evidence else None

    def limit_to(self, caller: Caller) -> None:
        """Leave out what is cited from keys that a token may not read."""
        self.evidence = [item for item in self.evidence if caller.reads(item.key)]
        self.outdated = [item for item in self.outdated if caller.reads(item.key)]
        self.inferences = [item for item in self.inferences if caller.reads(item.key)]


class _Ruling(Struct):
    reason: str


class _Ruled(Struct):
    ruling: _Ruling | None = None


async def is_fact(view: View, event: Event, quote: str | None) -> bool:
    """Whether these are a person's own words, or ones that a person has confirmed."""
    if event.key[0] != "_":
        return await vouched_for(view, event)
    if await confirmed(view, event):
        return True
    if event.key.startswith(_CLAIMS):
        claim = value_of(event, Claim)
        return claim.basis == "confirmed" and not claim.inferences
    if event.key.startswith(("_questions/", "_escalations/")):
        ruling = value_of(event, _Ruled).ruling
        if ruling or event.type != "question.asked":
            return ruling is not None and (quote or "") in ruling.reason
    # A later version of the server's own entries bears the name of whoever acted on it, not of its author.
    return event.version == 1 and event.actor == event.principal


def bears_out(current: Event | None, item: Evidence) -> bool:
    """Whether an entry still says what was cited. That something is missing holds while the entry exists."""
    if current is None or current.value is None:
        return False
    return item.quote is None or current.version == item.version or holds_quote(current, item.quote)


async def ground(view: View, claim: Claim, caller: Caller, cited: Sequence[Event]) -> None:
    """Fill in a new claim, given the version that each piece of its evidence names."""
    claim.basis = "inferred" if caller.is_agent else "confirmed"
    pairs = list(zip(claim.evidence, cited, strict=True))
    claim.rest_on(
        list(references([item for item, event in pairs if not await is_fact(view, event, item.quote)]))
    )
    claim.outdated = [
        item
        for item, event in pairs
        if item.key[0] != "_" and not bears_out(await view.latest(event.space, event.key), item)
    ]


async def refresh(view: View, space: str, claims: Iterable[Claim]) -> None:
    """Take account of what people have confirmed since the claims were made."""
    known: dict[Reference, bool] = {}
    for claim in claims:
        for reference in claim.inferences:
            if reference not in known:
                event = await view.version(space, reference.key, reference.version)
                known[reference] = event is not None and await confirmed(view, event)
        if any(known[reference] for reference in claim.inferences):
            claim.rest_on([reference for reference in claim.inferences if not known[reference]])
