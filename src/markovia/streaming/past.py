"""The sufficient statistics that online EM keeps of earlier batches, in a bounded size."""

from contextlib import suppress
from typing import Self

import numpy as np

from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.transitions.base import Transitions
from markovia.transitions.higher_order import HigherOrderTransitions
from markovia.transitions.matrix import DenseMatrix, SparseMatrix

PRIOR_ROWS = 10.0
"""For each state, the observations that the initial model counts as."""
_PSEUDO_ROWS = 200
"""The rows that are sampled from it to stand for those."""
_MAX_ROWS, _MAX_CELLS = 1 << 15, 1 << 21
_ROWS_PER_PARAMETER = 100
"""What an M step on transitions that are not plain counts waits for."""


class PastRows:
    """Encoded observations, each with its responsibilities as weights.

    A family's statistics are taken about its present parameters, so those of the past cannot be
    added to today's; rows can. Equal rows merge, which keeps symbols and counts exact. When there
    are too many others, a stratified sample takes on their weight.
    """

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights, self.rng = values, weights, np.random.default_rng(0)
        self.size = min(_MAX_ROWS, max(_MAX_CELLS // (values.shape[1] + weights.shape[1]), 1024))

    @classmethod
    def from_prior(cls, model: HMM, data: Sequences) -> Self:
        """Pseudo-observations from the initial model. They anchor a state until it occurs."""
        family, rng = model.emissions, np.random.default_rng(0)
        states = np.arange(model.n_states).repeat(_PSEUDO_ROWS)
        with suppress(ValueError):  # Not every family can be sampled.
            usable = {n: c[c == c] for n, c in data.covariates.items() if n in family.covariates}
            drawn = {name: rng.choice(column, len(states)) for name, column in usable.items()}
            values = family.encode(Sequences(family.sample(states, rng, drawn), None, drawn))
            return cls(values, np.eye(model.n_states)[states] * PRIOR_ROWS / _PSEUDO_ROWS)
        return cls(np.empty((0, family.width)), np.empty((0, model.n_states)))

    def statistics(
        self, family: Emissions, discount: Floats, values: Floats, weights: Floats
    ) -> Statistics:
        """The family's statistics of the discounted past and these new rows, which then join it."""
        self.values = np.concatenate((self.values, values))
        self.weights = np.concatenate((self.weights * discount, weights))
        sums = family.sufficient_statistics(
            np.asfortranarray(self.values), np.asfortranarray(self.weights)
        )
        if family.discrete and self.values.shape[1] == 1:
            distinct, which = np.unique(self.values[:, 0], return_inverse=True)
            self.values = distinct[:, None]
            self.weights = np.transpose([np.bincount(which, state) for state in self.weights.T])
        elif len(self.values) > self.size:
            self._thin()
        return sums

    def _thin(self) -> None:
        """Keep about half, by systematic sampling with inverse-probability weights."""
        order = np.lexsort((self.values[:, 0], self.weights.argmax(axis=1)))
        mass = (self.weights / np.maximum(self.weights.sum(axis=0), 1e-300)).sum(axis=1)[order]
        inclusion = np.minimum(mass * (self.size / 2 / mass.sum()), 1)
        marks = np.floor(np.append(0, inclusion).cumsum() + self.rng.random())
        chosen = np.flatnonzero(np.diff(marks))
        self.values = self.values[order[chosen]]
        self.weights = self.weights[order[chosen]] / inclusion[chosen, None]


class PastTransitions:
    """The expected transition counts, where they mean the same under any parameters.

    Any other operator gathers statistics over several batches at fixed parameters, and then takes
    a damped step towards their M step.
    """

    def __init__(self, operator: Transitions) -> None:
        self.sums: Statistics = None
        self.weight, self.gathered = PRIOR_ROWS * operator.n_states, 0.0
        self.is_counted = isinstance(operator, DenseMatrix | SparseMatrix | HigherOrderTransitions)
        if self.is_counted:
            weights = operator.weights(None)
            assert not callable(weights.log_weights)
            self.sources = operator.states_of(weights.graph.sources)
            self.sums = self.prior = PRIOR_ROWS * np.exp(weights.log_weights)

    def statistics(
        self, operator: Transitions, discount: Floats, new: Statistics, mass: Floats
    ) -> tuple[Statistics, float]:
        """Add a batch in which each state had this `mass`.

        Returns the statistics for an M step, or None while it must wait, and its step size.
        """
        if self.is_counted:
            self.sums = self.sums * discount[self.sources] + new
            return self.sums + 1e-9 * self.prior, 1.0
        self.sums, self.gathered = add(self.sums, new), self.gathered + mass.sum()
        self.weight *= discount.prod() ** (1 / len(discount))
        n_parameters = sum(values.size for values in operator.parameters().values())
        if self.gathered < _ROWS_PER_PARAMETER * n_parameters:
            return None, 1.0
        self.weight += self.gathered
        sums, step_size = self.sums, min(self.gathered / self.weight, 0.9)
        self.sums, self.gathered = None, 0.0
        return sums, step_size
