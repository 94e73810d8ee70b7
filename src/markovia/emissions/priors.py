"""Priors as pseudo-observations, and how many of them the default prior can afford."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from markovia.core.priors import FLAT, PseudoCountPrior, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Floats

MAX_PRIOR_FRACTION = 0.9
"""A state that owes more of its variance to a weak prior has collapsed."""
_CLUSTER_SIZE = 16
"""The default prior does not much widen a state that has this many observations."""


@dataclass(frozen=True)
class PseudoObservations(PseudoCountPrior):
    """The likelihood of encoded `values`, each with its `weights` (rows, states), as a prior.

    It suits any family, even one with no conjugate distribution in closed form.
    """

    values: Floats
    weights: Floats

    STATE_AXES: ClassVar = {"values": None, "weights": 1}

    def by_state(self, owner: Any) -> Floats:
        return weighted_logs(self.weights.T, owner.log_likelihoods(self.values).T)

    def statistics(self, owner: Any) -> Statistics:
        return owner.sufficient_statistics(self.values, self.weights)


def weak_prior_of(family: Any, values: Floats, weight: float) -> PseudoCountPrior:
    """A family's `weak_prior`, from rows of which some may be missing."""
    values = values[~family.missing_rows(values)]
    return family.weak_prior(np.asfortranarray(values), weight) if len(values) else FLAT


def weak_pseudo_count(values: Floats, weight: float) -> float:
    """How many pseudo-observations, spread like (rows, columns) values, each state can take.

    They add at most `weight` times the sum of squares of the data's tightest cluster. A tenth of
    an observation from the whole data would swamp a state a thousand times narrower than that.
    """
    ratios = [1.0]
    for column in np.sort(values.T):
        column = column[column == column]
        if len(column) and (extent := column[-1] - column[0]) > 0:
            column = (column - column[0]) / extent
            size, gaps = min(_CLUSTER_SIZE, len(column)), np.diff(column)
            clusters = sliding_window_view(column, size)
            tightest = clusters[(clusters[:, -1] - clusters[:, 0]).argmin()]
            # Values that were rounded to the same one still differ by their rounding error.
            ratios.append(size * (tightest.var() + gaps[gaps > 0].min() ** 2 / 12))
    return weight * min(ratios)
