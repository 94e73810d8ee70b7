"""Estimates on a boundary: rates at 0 or at infinity, and hazard ratios that have no bound."""

from typing import NamedTuple

import numpy as np

from markovia.chain.fitting.snapshots import unbounded_rates
from markovia.core.parameters import within
from markovia.core.types import Bools, Floats
from markovia.hmm.continuous_time import rates_of
from markovia.inference.sources import encoded_sample
from markovia.learning.observed_information import MIN_EXPECTED_COUNT, rates_at_zero
from markovia.learning.result import Fit


class Boundaries(NamedTuple):
    """Each marks entries of the operator's parameters."""

    at_zero: Bools
    """(states, states)"""
    unbounded: Bools
    """(states, states)"""
    separated: Bools
    """(states, states, terms)"""


def boundaries(fit: Fit) -> Boundaries:
    model, operator, source = fit.model, rates_of(fit.model), fit._source
    free = operator.free_entries(within("transitions", fit._problem.frozen))
    separated = np.zeros((*operator.rates.shape, len(operator.terms)), bool)
    statistics = source.e_step(model)
    if (sums := statistics.transitions) is None or not free["rates"].any():
        return Boundaries(operator.rates < 0, operator.rates < 0, separated)
    at_zero = rates_at_zero(operator, sums) & free["rates"]
    intervals = encoded_sample(source, model).design.by_row()
    lengths = intervals.lengths.sum(axis=0)
    unit = min(sums.jumps[:, 0].sum() / 10, 1)

    def log_likelihood(rates: Floats) -> float:
        return source.score(model.with_parameters({"transitions.rates": rates}))

    typical, least = float(np.median(lengths[lengths > 0])), statistics.log_likelihood - 1e-3 * unit
    unbounded = unbounded_rates(log_likelihood, operator.rates, typical, least) & ~at_zero
    if "slopes" in free:
        is_own = free["slopes"] & ~at_zero[..., None]
        if (firsts := fit._problem.ties.get("transitions.slopes")) is not None:
            is_own &= np.bincount(firsts.ravel())[firsts] == 1
        periods = intervals.lengths[1:, lengths > 0] / lengths[lengths > 0]
        spread = np.atleast_2d(np.cov(np.vstack((intervals.design[1:, lengths > 0], periods))))
        for *cell, information in zip(*operator.structure.cells, sums.information, strict=True):
            own = is_own[*cell]
            separated[*cell, own] = _lack_jumps(information, own, spread, unit)
    return Boundaries(at_zero, unbounded, separated)


def _lack_jumps(information: Floats, is_free: Bools, spread: Floats, unit: float) -> Bools:
    """The free slopes in a direction along which the jumps hardly vary, unlike the intervals.

    `spread` is the covariance of the terms over the intervals.
    """
    own, sums = np.ix_(is_free, is_free), information[0, 1:]
    about_mean = information[1:, 1:] - np.outer(sums, sums) / max(information[0, 0], 1e-300)
    scales = np.sqrt(np.maximum(spread[own].diagonal(), 1e-300))
    variances, axes = np.linalg.eigh(spread[own] / scales / scales[:, None])
    whitening = axes / np.sqrt(variances.clip(min=1e-14)) / scales[:, None]
    counts, axes = np.linalg.eigh(whitening.T @ about_mean[own] @ whitening)
    squares = (scales[:, None] * whitening @ axes[:, counts < MIN_EXPECTED_COUNT * unit]) ** 2
    return np.asarray((squares / squares.sum(axis=0)).sum(axis=1) > 0.1)
