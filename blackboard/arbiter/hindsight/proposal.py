"""What tuning proposes."""

from msgspec import Struct

from blackboard.arbiter.hindsight.replay import Agreement
from blackboard.arbiter.sections.rules import Thresholds


class Performance(Struct):
    """``error`` is the estimate among automatic decisions. The counts are of ruled questions alone."""

    to_people: float
    error: float | None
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
    """Where no thresholds meet the target, these are the safest. With ``learns``, a rule overrides them."""

    domain: str | None
    target_error: float
    questions: int
    rulings: int
    weights: dict[str, float]
    thresholds: Thresholds
    meets_target: bool
    current: Performance
    proposed: Performance
    curve: list[TradeOff]
    agents: list[AgentRecord]
    learns: bool
    text: str = ""
    diff: str = ""
