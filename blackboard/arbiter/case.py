"""What the arbiter is given and what it gives back. Both are stored with each decision."""

from typing import Literal

from msgspec import Struct

Answer = str | float
Outcome = Literal["wait", "decided", "mediate", "escalated"]


class Seat(Struct, frozen=True, omit_defaults=True):
    """A place on a panel. ``agent`` is the name it votes under, and ``person`` is who stands behind it."""

    agent: str
    person: str
    in_person: bool = False


class Vote(Struct, frozen=True, omit_defaults=True):
    """An opinion without its prose. No answer is an abstention; no confidence counts as 1."""

    agent: str
    answer: Answer | None
    confidence: float | None = None
    veto: bool = False
    model: str | None = None

    @property
    def certainty(self) -> float:
        return 1.0 if self.confidence is None else self.confidence


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Everything that a decision depends on, apart from the rules and what has been learnt."""

    question: str
    options: tuple[str, ...] = ()
    numeric: bool = False
    range: tuple[float, float] | None = None
    domain: str | None = None
    risk: str | None = None
    panel: tuple[Seat, ...]
    votes: tuple[Vote, ...] = ()
    deadline_passed: bool = False
    # A random number in [0, 1), drawn when the case is put to the arbiter. It picks audits, and is kept so
    # that a replay picks the same ones. The default is never audited.
    draw: float = 1.0


class Verdict(Struct, frozen=True, kw_only=True):
    """``answer`` is set only when the question is decided; ``leading`` is what the panel leans to."""

    outcome: Outcome
    code: str
    reason: str
    answer: Answer | None = None
    leading: Answer | None = None
    rule: str
    weights: dict[str, float] = {}
    support: dict[str, float] = {}
    spread: float | None = None
    dissent: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()
    would_change: str = ""
    rules_hash: str
    # Set when an error target was in play: the version of what had been learnt, or 0 for nothing yet.
    learnt_version: int | None = None
