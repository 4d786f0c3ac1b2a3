"""A Bayesian conditional logit: the chance that an option is right, given who backs it and how boldly."""

from dataclasses import dataclass

import numpy as np

from blackboard.arbiter.learning.table import Choices, Floats, Indexes

# The kinds of term. The first two are shared by the panel and scale with the written weights.
TRUST, CANDOUR, OWN_TRUST, OWN_CANDOUR, LEANING = range(5)
PRIOR_MEAN = np.array([2.25, 0.7, 0.0, 0.0, 0.0])
PRIOR_DEVIATION = np.array([1.0, 0.7, 1.0, 0.25, 0.35])
# Those deviations are for a panel of this size. In a larger one, each voter has less to add.
USUAL_PANEL = 5
# How far voters differ is itself learnt; the prior deviation counts as this many voters.
PRIOR_VOTERS = 4.0
# Heavy tails let one voter be far better, or far worse, than the rest.
TAIL_FREEDOM = 4.0
STEPS = 7


@dataclass
class Regression:
    terms: Floats
    held_out: Floats


def regress(
    features: Floats, kinds: Indexes, right: Floats, choices: Choices, panel_size: float
) -> Regression:
    """``held_out`` is each option's total as it would be had its question been left out of the fit."""
    mean = PRIOR_MEAN[kinds]
    deviation = PRIOR_DEVIATION * np.where(
        np.isin(np.arange(5), (OWN_TRUST, OWN_CANDOUR)), USUAL_PANEL / panel_size, 1
    )
    precision = deviation[kinds] ** -2
    terms = mean.copy()

    def loss(candidate: Floats) -> float:
        chances = choices.chances(features @ candidate)
        return float(precision @ (candidate - mean) ** 2 / 2 - right @ np.log(chances + 1e-300))

    for step in range(STEPS):
        chances = choices.chances(features @ terms)
        expected = choices.total(features * chances[:, None])
        centred = (features - expected[choices.question]) * np.sqrt(chances)[:, None]
        covariance = np.linalg.inv(centred.T @ centred + np.diag(precision))
        move = covariance @ (features.T @ (right - chances) - precision * (terms - mean))
        before = loss(terms)
        while loss(terms + move) > before + 1e-9:
            move /= 2
        terms = terms + move
        if 0 < step < STEPS - 2:
            precision = _learn_precision(terms**2 + np.diag(covariance), kinds, precision, deviation)

    # One Newton step away from each question in turn stands in for refitting without it.
    totals = features @ terms
    chances = choices.chances(totals)
    residual = right - chances
    pull = choices.total(features * residual[:, None]) @ covariance
    shift = np.einsum("ij,ij->i", features, pull[choices.question])
    curvature = choices.total(chances * shift**2) - choices.total(chances * shift) ** 2
    leverage = np.clip(curvature / np.maximum(choices.total(residual * shift), 1e-12), 0, 0.9)
    return Regression(terms, totals - shift / (1 - leverage)[choices.question])


def _learn_precision(squares: Floats, kinds: Indexes, precision: Floats, deviation: Floats) -> Floats:
    """One step of expectation-maximisation for a Student's t prior on each kind of individual term."""
    precision = precision.copy()
    for kind in (OWN_TRUST, OWN_CANDOUR, LEANING):
        own = squares[kinds == kind]
        variance = deviation[kind] ** 2
        for _ in range(3):
            typical = (TAIL_FREEDOM + 1) / (TAIL_FREEDOM + own / variance)
            variance = (PRIOR_VOTERS * deviation[kind] ** 2 + typical @ own) / (PRIOR_VOTERS + len(own))
        precision[kinds == kind] = typical / variance
    return precision
