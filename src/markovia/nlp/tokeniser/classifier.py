"""Logistic regression that says which gaps in a text are boundaries.

A rule gives each gap its prior log odds, and the weights of its features correct the rule. So a
small treebank, which teaches little, still gives a sensible tokeniser.
"""

from typing import NamedTuple

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.nlp.hashed import MIN_SIZE, HashedWeights, hashed_score
from markovia.nlp.loglinear import AdaGrad, fit_hashed
from markovia.nlp.tables import SCALE

UNTRAINED = HashedWeights(np.zeros(MIN_SIZE, np.int8))
"""Weights that leave every gap to the rule."""
_RULE_LOG_ODDS = 2.0
_ADAGRAD = AdaGrad(epochs=4, rate=0.15, damping=0.3)


class Gaps(NamedTuple):
    """Possible boundaries: where each lies, its features, and whether the rule takes it for one."""

    places: Ints
    features: Array
    by_rule: Bools


def fit_boundaries(gaps: Gaps, is_boundary: Bools) -> HashedWeights:
    count = len(is_boundary)
    labels, scores = np.zeros((2, count, 2), np.int64)
    labels[:, 1], scores[:, 1] = 1, SCALE * _prior_log_odds(gaps)
    choices = labels, scores, np.full(count, 2)
    weights = fit_hashed(gaps.features, is_boundary.astype(np.int64), choices, 2 * count, _ADAGRAD)
    return HashedWeights.quantised(weights)


def log_odds(gaps: Gaps, weights: HashedWeights) -> Floats:
    """For each gap, the log odds that it is a boundary."""
    odds = _prior_log_odds(gaps)
    _add_weights(gaps.features, weights.values, odds)
    return odds


def _prior_log_odds(gaps: Gaps) -> Floats:
    return np.where(gaps.by_rule, _RULE_LOG_ODDS, -_RULE_LOG_ODDS)


@lean_kernel
def _add_weights(features: Array, weights: Array, odds: Floats) -> None:
    for gap in range(len(odds)):
        lead = hashed_score(weights, features[gap], 1) - hashed_score(weights, features[gap], 0)
        odds[gap] += lead / SCALE
