"""How often an answer with a given score is wrong, and what follows for deciding above each score.

A regression is sure of itself where it has seen little: most rulings are on close calls, and it extends
their trend to the clear ones. Real panels have a floor of questions on which all are wrong together. So the
chance of error is taken to be ``floor + (1 - floor) * sigmoid(-(slope * score + offset))``, and the three
unknowns are weighed on a grid against rulings that the score did not see.
"""

from collections.abc import Sequence

import numpy as np

from blackboard.arbiter.learning.interval import wilson
from blackboard.arbiter.learning.learnt import SCORE_LIMIT, Audits, Curve, Point
from blackboard.arbiter.learning.regression import USUAL_PANEL
from blackboard.arbiter.learning.table import Flags, Floats, Indexes

# Margins of safety, in standard deviations of the estimated error: to decide anything at all, and to count on
# the room that past decisions left.
OPENING_CAUTION = 0.5
RECORD_CAUTION = 0.25
# Deciding more than this share of questions needs a margin that grows with the share. It leans on the clear
# cases being clean, and leaves few rulings to show if they are not. Audits do show it, and this many of them
# take the share halfway to all.
DEPTH = 0.52
DEPTH_AUDITS = 110
DEPTH_CAUTION = 8.0
# A lucky run of rulings narrows the posterior more than their number warrants. The deviation of a cut is at
# least this, over the root of the number of rulings above it.
LEAST_DEVIATION = 0.2
# However much room the target leaves, an answer that is this likely to be wrong goes to a person.
WORST_SINGLE_ERROR = 0.3
POINTS = 80

# The prior: scores are near what they claim, and most panels have a low floor but some a far higher one. The
# more voters, the more of a high score rests on their erring apart, so the higher a floor is expected.
TYPICAL_FLOOR = 0.03
CROWD_FLOOR = 0.16
CROWD_SHAPE = 3.0
SLOPE_DEVIATION = 0.3
OFFSET_DEVIATION = 0.3

_STEP = 0.2
_SCORES = np.arange(-4, SCORE_LIMIT + _STEP / 2, _STEP)
_FLOORS = np.array([0.001, 0.005, 0.012, 0.022, 0.035, 0.05, 0.065, 0.08, 0.1, 0.125, 0.16, 0.21, 0.3, 0.45])
_floor, _log_slope, _offset = (
    axis.ravel() for axis in np.meshgrid(_FLOORS, np.linspace(-0.9, 0.9, 13), np.linspace(-0.9, 0.9, 13))
)
# The chance of error for each point of the grid and each score.
_ERROR = _floor[:, None] + (1 - _floor[:, None]) / (
    1 + np.exp(np.outer(np.exp(_log_slope), _SCORES) + _offset[:, None])
)
_LOG_WRONG, _LOG_RIGHT = np.log(_ERROR), np.log1p(-_ERROR)


def _log_prior(panel_size: float) -> Floats:
    sizes = USUAL_PANEL, 2 * USUAL_PANEL
    typical = np.interp(panel_size, sizes, (TYPICAL_FLOOR, CROWD_FLOOR))
    shape = np.interp(panel_size, sizes, (1, CROWD_SHAPE))
    width = np.interp(_floor, _FLOORS, np.gradient(_FLOORS))
    floors = (
        np.log(width) + (shape - 1) * np.log(_floor) - (shape + 3) * np.log1p(shape * _floor / (2 * typical))
    )
    return np.asarray(
        floors - (_log_slope / SLOPE_DEVIATION) ** 2 / 2 - (_offset / OFFSET_DEVIATION) ** 2 / 2
    )


def _bins(scores: Floats) -> Indexes:
    return np.asarray(np.rint((scores - _SCORES[0]) / _STEP).clip(0, len(_SCORES) - 1), dtype=np.intp)


def _counts(scores: Floats) -> Indexes:
    return np.bincount(_bins(scores), minlength=len(_SCORES))


class Calibration:
    def __init__(self, held_out_scores: Floats, wrong: Flags, panel_size: float) -> None:
        self._ruled = np.sort(held_out_scores)
        misses, hits = _counts(held_out_scores[wrong]), _counts(held_out_scores[~wrong])
        log_posterior = _log_prior(panel_size) + _LOG_WRONG @ misses + _LOG_RIGHT @ hits
        posterior = np.exp(log_posterior - log_posterior.max())
        self._posterior = posterior / posterior.sum()

    def error_at(self, scores: Floats) -> Floats:
        return np.asarray((self._posterior @ _ERROR)[_bins(scores)])

    def curve(self, scores: Floats, decided: Floats, audits: int) -> Curve:
        """For falling cuts, the share of ``scores`` that would be decided and the error among them."""
        ranked = np.sort(scores)[::-1]
        counts = self._cuts(ranked)
        shares, cuts = counts / len(ranked), ranked[counts - 1] - 5e-7
        mixes = np.array([_counts(ranked[:count]) / count for count in counts]).reshape(-1, len(_SCORES))
        error, deviation = self._moments(_ERROR @ mixes.T)
        rulings_above = len(self._ruled) - np.searchsorted(self._ruled, cuts)
        doubt = np.maximum(deviation, LEAST_DEVIATION / np.sqrt(rulings_above + 1))
        depth = DEPTH + (1 - DEPTH) * audits / (audits + DEPTH_AUDITS)
        bound = error + DEPTH_CAUTION * np.maximum(shares - depth, 0) * doubt
        past_error, past_deviation = self._moments(_ERROR @ _counts(decided) / max(len(decided), 1))
        rows = np.column_stack((cuts, shares.round(5), error.round(5), bound.round(5)))
        return Curve(
            points=[Point(*row) for row in rows.tolist()],
            safest=float(np.min(error + OPENING_CAUTION * deviation, initial=1.0)),
            decided=len(decided),
            decided_error=float(past_error + RECORD_CAUTION * past_deviation),
        )

    def _cuts(self, ranked: Floats) -> Indexes:
        """How many scores each cut leaves above it. A cut can only fall between two that differ."""
        between = np.diff(ranked, append=-np.inf) < -1e-6
        counts = np.flatnonzero(between & (self.error_at(ranked) < WORST_SINGLE_ERROR)) + 1
        if len(counts) <= POINTS:
            return counts
        wanted = np.linspace(counts[0], counts[-1], POINTS)
        return counts[np.unique(np.searchsorted(counts, wanted, side="right") - 1)]

    def _moments(self, errors: Floats) -> tuple[Floats, Floats]:
        mean = self._posterior @ errors
        return mean, np.sqrt(np.maximum(self._posterior @ errors**2 - mean**2, 0))


def audited_error(audits: Sequence[tuple[float, bool]]) -> Audits:
    """From each audit's rate and whether it found an error. It stands for the decisions it was drawn from."""
    if not audits:
        return Audits()
    stands_for = np.array([1 / rate for rate, _ in audits])
    wrong = np.array([was_wrong for _, was_wrong in audits])
    error = float(stands_for @ wrong / stands_for.sum())
    low, high = wilson(error, float(stands_for.sum() ** 2 / (stands_for @ stands_for)))
    return Audits(len(audits), int(wrong.sum()), error, low, high)
