"""A fit carried over to other data, with each state keeping its identity."""

from dataclasses import replace

import numpy as np

from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.inference.sources import MemorySource
from markovia.learning.em.driver import MAX_ITERATIONS
from markovia.learning.initialisation.search import StoppingRule, single_start
from markovia.learning.result import Fit, fit_result

STOPPING = StoppingRule(MAX_ITERATIONS, tolerance=1e-4)
"""This much log-likelihood is about a hundredth of a standard error."""


def refit(fit: Fit, data: Sequences) -> Fit:
    """EM on other data, from the model of `fit` and with its objective."""
    source, initial = MemorySource(data), fit._objective.without_zeros(fit.model, 1e-3)
    optimum = single_start(source, fit._objective, initial, STOPPING, accelerated=True, watch=None)
    return fit_result(optimum, source.n_observations(initial), STOPPING.tolerance)


def aligned(fit: Fit, reference: HMM, data: Sequences) -> Fit:
    """Undo label switching: match each state to that of `reference` which holds the same rows."""
    from scipy.optimize import linear_sum_assignment

    if (groups := fit._objective.groups) is None:
        return fit
    old, new = (model.posterior(data, unknown="missing") for model in (reference, fit.model))
    _, order = linear_sum_assignment(np.where(groups[:, None] == groups, -old.T @ new, np.inf))
    states = fit.model.states
    renamed = {states[was]: states[now] for now, was in enumerate(order)}
    return replace(
        fit,
        model=fit.model.reordered(order).replace(states=states),
        unused_states=tuple(map(renamed.get, fit.unused_states)),
        collapsed_states=tuple(map(renamed.get, fit.collapsed_states)),
    )
