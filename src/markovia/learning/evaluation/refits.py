"""A fit carried over to other data, with each state keeping its identity."""

from dataclasses import replace

import numpy as np

from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.inference.sources import MemorySource
from markovia.learning.em.driver import MAX_ITERATIONS, EMRun
from markovia.learning.initialisation.search import SearchResult
from markovia.learning.result import Fit, fit_result

TOLERANCE = 1e-4
"""This much log-likelihood is about a hundredth of a standard error."""


def refit(fit: Fit, data: Sequences) -> Fit:
    """EM on other data, from the model of `fit` and under its rules."""
    source, initial = MemorySource(data), fit.rules.softened(fit.model, 1e-3)
    run = EMRun(source, fit.rules, initial, accelerated=True)
    run.require_possible()
    run.advance(MAX_ITERATIONS, TOLERANCE)
    return fit_result(SearchResult(run), source.n_observations(initial), TOLERANCE)


def aligned(fit: Fit, reference: HMM, data: Sequences) -> Fit:
    """The fit with each state where `reference` has the one that explains the same rows."""
    from scipy.optimize import linear_sum_assignment

    if (groups := fit.rules.groups) is None:
        return fit
    old, new = (each.posterior(data, unknown="missing") for each in (reference, fit.model))
    _, order = linear_sum_assignment(np.where(groups[:, None] == groups, -old.T @ new, np.inf))
    states = fit.model.states
    renamed = {states[was]: states[now] for now, was in enumerate(order)}
    return replace(
        fit,
        model=fit.model.reordered(order).replace(states=states),
        unused_states=tuple(map(renamed.get, fit.unused_states)),
        collapsed_states=tuple(map(renamed.get, fit.collapsed_states)),
    )
