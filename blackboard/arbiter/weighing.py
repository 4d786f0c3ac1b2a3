"""The arithmetic of a panel's votes."""

import math

from msgspec import Struct

from blackboard.arbiter.case import Answer, Case, Vote
from blackboard.arbiter.sections.rules import Thresholds

# Shares are rounded to this many places before any comparison, so that 0.6 - 0.4 reaches a margin of 0.2.
PLACES = 9


class Tally(Struct, frozen=True):
    """``votes`` are those that carry weight. ``spread`` is None for a choice, and where it has no bound."""

    weights: dict[str, float]
    votes: list[Vote]
    leading: Answer | None = None
    support: float = 0.0
    margin: float = 0.0
    by_option: dict[str, float] = {}
    spread: float | None = None


def weigh(case: Case, weights: dict[str, float]) -> Tally:
    votes = [vote for vote in case.votes if vote.answer is not None and weights.get(vote.agent)]
    whole = sum(weights.values())
    shares = [weights[vote.agent] * vote.certainty / whole for vote in votes]
    if case.numeric:
        return _weigh_numbers(case, weights, votes, shares)
    sums = dict.fromkeys(case.options, 0.0)
    for vote, share in zip(votes, shares, strict=True):
        sums[str(vote.answer)] = sums.get(str(vote.answer), 0.0) + share
    by_option = {option: round(total, PLACES) for option, total in sums.items()}
    first, second, *_ = [*sorted(sums.values(), reverse=True), 0.0, 0.0]
    leading = max(sums, key=sums.__getitem__) if first else None
    return Tally(weights, votes, leading, round(first, PLACES), round(first - second, PLACES), by_option)


def _weigh_numbers(case: Case, weights: dict[str, float], votes: list[Vote], shares: list[float]) -> Tally:
    support = math.fsum(shares)
    if not support:
        return Tally(weights, votes)
    numbers = [float(vote.answer or 0) for vote in votes]
    lowest, highest = min(numbers), max(numbers)
    mean = sum(number * (share / support) for number, share in zip(numbers, shares, strict=True))
    # Fifteen digits drop the noise of binary fractions: 103.5, not 103.49999999999999.
    mean = min(max(float(f"{mean:.15g}"), lowest), highest)
    scale = scale_of(case, mean)
    spread = 0.0 if lowest == highest else (highest - lowest) / scale if scale else math.inf
    support = round(support, PLACES)
    bounded = round(spread, PLACES) if math.isfinite(spread) else None
    return Tally(weights, votes, mean, support, support, {}, bounded)


def scale_of(case: Case, mean: float) -> float:
    """What a distance between numbers is a share of."""
    return case.range[1] - case.range[0] if case.range else abs(mean)


def shortfall(case: Case, tally: Tally, thresholds: Thresholds) -> str | None:
    """The reason code for the first threshold that the votes miss, or None if they settle the question."""
    if tally.leading is None:
        return "no_support"
    if case.numeric and (tally.spread is None or tally.spread > thresholds.spread):
        return "wide_spread"
    if tally.support < thresholds.support:
        return "low_support"
    # A tie settles nothing, even where the margin is set to 0.
    if not case.numeric and (tally.margin < thresholds.margin or not tally.margin):
        return "narrow_margin"
    return None
