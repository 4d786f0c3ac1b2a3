"""How often an answer with a given score is wrong, and what follows for deciding above each score.

A regression is sure of itself where it has seen little: most rulings are on close calls, and it extends
their trend to the clear ones. Real panels have a floor of questions on which all are wrong together. So the
chance of error is taken to be ``floor + (1 - floor) * sigmoid(-(slope * score + offset))``, and the three
unknowns are weighed on a grid against rulings that the score did not see.
"""

from collections.abc import Sequence

import numpy as np

from blackboard.arbiter.interval import wilson
from blackboard.arbiter.learning.history import Example
from blackboard.arbiter.learning.learnt import SCORE_LIMIT, Audits, Curve, Point
from blackboard.arbiter.learning.table import Flags, Floats, Indexes

# Margins of safety, in standard deviations of the estimated error. Deciding more than the share DEPTH of
# questions needs a growing one: it leans on the clear cases being clean, and leaves few rulings to show if
# they are not.
OPENING_CAUTION = 0.5
CAUTION = 0.2
DEPTH = 0.55
DEPTH_CAUTION = 6.0
# However much room the target leaves, an answer that is this likely to be wrong goes to a person.
WORST_SINGLE_ERROR = 0.3
FEWEST_RULINGS = 25
POINTS = 80

# The prior: half of panels have a floor under about 2%, some have a far higher one, and scores are near
# what they claim.
TYPICAL_FLOOR = 0.04
SLOPE_DEVIATION = 0.2
OFFSET_DEVIATION = 0.2

_STEP = 0.2
_SCORES = np.arange(-4, SCORE_LIMIT + _STEP / 2, _STEP)
_FLOORS = np.array([0.001, 0.005, 0.012, 0.022, 0.035, 0.05, 0.065, 0.08, 0.1, 0.125, 0.16, 0.21, 0.3, 0.45])
_floor, _log_slope, _offset = (
    axis.reshape(-1, 1)
    for axis in np.meshgrid(_FLOORS, np.linspace(-0.9, 0.6, 13), np.linspace(-0.9, 0.9, 13))
)
_ERROR = _floor + (1 - _floor) / (1 + np.exp(np.exp(_log_slope) * _SCORES + _offset))
_LOG_WRONG, _LOG_RIGHT = np.log(_ERROR), np.log1p(-_ERROR)


def _log_prior() -> Floats:
    width = np.interp(_floor, _FLOORS, np.gradient(_FLOORS))
    floors = np.log(width) - 4 * np.log1p(_floor / (2 * TYPICAL_FLOOR))
    return np.ravel(floors - (_log_slope / SLOPE_DEVIATION) ** 2 / 2 - (_offset / OFFSET_DEVIATION) ** 2 / 2)


def _bins(scores: Floats) -> Indexes:
    return np.asarray(np.rint((scores - _SCORES[0]) / _STEP).clip(0, len(_SCORES) - 1), dtype=np.intp)


def belief(held_out_scores: Floats, wrong: Flags) -> Floats:
    """The posterior over the grid."""
    bins = _bins(held_out_scores)
    misses, hits = (np.bincount(bins[which], minlength=len(_SCORES)) for which in (wrong, ~wrong))
    log_posterior = _log_prior() + _LOG_WRONG @ misses + _LOG_RIGHT @ hits
    posterior = np.exp(log_posterior - log_posterior.max())
    return np.asarray(posterior / posterior.sum())


def expected_error(posterior: Floats, scores: Floats) -> Floats:
    return np.asarray((posterior @ _ERROR)[_bins(scores)])


def curve(posterior: Floats, scores: Floats, decided: Floats) -> Curve:
    """For falling cuts, the share of ``scores`` that would be decided and the error among them."""
    ranked = np.sort(scores)[::-1]
    bins = _bins(ranked)
    allowed = (posterior @ _ERROR)[bins] < WORST_SINGLE_ERROR
    # A cut can only fall between two different scores.
    ends = np.flatnonzero(allowed & (np.diff(ranked, append=-np.inf) < -1e-6))
    if len(ends) > POINTS:
        wanted = np.linspace(ends[0], ends[-1], POINTS)
        ends = ends[np.unique(np.searchsorted(ends, wanted, side="right") - 1)]
    counts = np.zeros((len(ends) + 1, len(_SCORES)))
    np.add.at(counts, (np.searchsorted(ends, np.arange(len(ranked))), bins), 1)
    errors = _ERROR @ (np.cumsum(counts[:-1], axis=0) / (ends + 1)[:, None]).T
    mean, deviation = _moments(posterior, errors)
    bound = mean + (CAUTION + DEPTH_CAUTION * np.maximum((ends + 1) / len(ranked) - DEPTH, 0)) * deviation
    columns = (ranked[ends] - 5e-7, ((ends + 1) / len(ranked)).round(5), mean.round(5), bound.round(5))
    past = _ERROR @ np.bincount(_bins(decided), minlength=len(_SCORES)) / max(len(decided), 1)
    past_mean, past_deviation = _moments(posterior, past)
    return Curve(
        points=[Point(*row) for row in np.column_stack(columns).tolist()],
        safest=float(np.min(mean + OPENING_CAUTION * deviation, initial=1.0)),
        decided=len(decided),
        decided_error=float(past_mean + CAUTION * past_deviation),
    )


def _moments(posterior: Floats, errors: Floats) -> tuple[Floats, Floats]:
    mean = posterior @ errors
    return mean, np.sqrt(np.maximum(posterior @ errors**2 - mean**2, 0))


def audited_error(examples: Sequence[Example]) -> Audits:
    """Each audit stands for the decisions that it was drawn from. The interval is Wilson's."""
    audits = [
        (e.audit.rate, e.audit.answer != e.ruling) for e in examples if e.audit and e.ruling is not None
    ]
    if not audits:
        return Audits()
    stands_for = np.array([1 / rate for rate, _ in audits])
    wrong = np.array([was_wrong for _, was_wrong in audits])
    error = float(stands_for @ wrong / stands_for.sum())
    low, high = wilson(error, float(stands_for.sum() ** 2 / (stands_for @ stands_for)))
    return Audits(len(audits), int(wrong.sum()), error, low, high)
