"""What tuning proposes."""

from msgspec import Struct

from blackboard.arbiter.hindsight.replay import Agreement
from blackboard.arbiter.sections.rules import Thresholds


class Performance(Struct):
    """``error`` is a model's estimate among automatic decisions, and can be far out.

    Rulings and audits alone put it from ``error_low`` to ``error_high``. ``unchecked`` counts the decisions
    that nobody ruled on and that no audit stands for, any of which could be wrong.
    """

    to_people: float
    error: float | None
    error_low: float
    error_high: float
    decided: int
    unchecked: int
    rulings_decided: int
    rulings_agreed: int
    leanings_agreed: int


class TradeOff(Struct):
    """What tuning for ``target_error`` gave on questions that it was not fitted on."""

    target_error: float
    to_people: float
    error: float


class Band(Struct):
    """Over ``count`` rulings an agent said ``stated`` on average, and the share ``right`` was right."""

    stated: float
    right: float
    count: int


class AgentRecord(Struct):
    """``adds_nothing`` is None where there are too few rulings to tell."""

    agent: str
    weight: float
    right: Agreement
    calibration: list[Band]
    adds_nothing: bool | None


class Proposal(Struct, kw_only=True):
    """``target_in_reach`` is by the estimate, and without it the thresholds are the safest there are.

    ``target_shown`` is by rulings and audits alone. With ``learns``, a rule overrides the thresholds.
    """

    domain: str | None
    target_error: float
    questions: int
    rulings: int
    weights: dict[str, float]
    thresholds: Thresholds
    target_in_reach: bool
    target_shown: bool
    current: Performance
    proposed: Performance
    curve: list[TradeOff]
    agents: list[AgentRecord]
    learns: bool
    text: str = ""
    diff: str = ""
