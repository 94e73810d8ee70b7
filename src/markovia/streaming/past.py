"""What online EM keeps of the batches that have gone, in a size that does not grow."""

from contextlib import suppress
from typing import Self

import numpy as np

from markovia.core.parameters import Frozen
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
IMAGINED = 200
"""The rows that stand for those."""
KEPT_ROWS, KEPT_CELLS = 1 << 15, 1 << 21
ROWS_A_PARAMETER = 100
"""What a Newton step on the transitions waits for."""


class PastRows:
    """Encoded observations, each with its weight in each state.

    A family's statistics are taken about its present parameters, so those of the past cannot be
    added to today's; rows can. Equal rows merge, which keeps symbols and counts exact. When there
    are too many others, a stratified sample takes on their weight.
    """

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, self.weights, self.rng = values, weights, np.random.default_rng(0)
        self.size = min(KEPT_ROWS, max(KEPT_CELLS // (values.shape[1] + weights.shape[1]), 1024))

    @classmethod
    def imagined(cls, model: HMM, data: Sequences) -> Self:
        """Rows from the initial model, which hold a state in place until the feed shows it."""
        family, rng = model.emissions, np.random.default_rng(0)
        states = np.arange(model.n_states).repeat(IMAGINED)
        with suppress(ValueError):  # Not every family can be sampled.
            usable = {n: c[c == c] for n, c in data.covariates.items() if n in family.covariates}
            given = {name: rng.choice(column, len(states)) for name, column in usable.items()}
            values = family.encode(Sequences(family.sample(states, rng, given), None, given))
            return cls(values, np.eye(model.n_states)[states] * PRIOR_ROWS / IMAGINED)
        return cls(np.empty((0, family.width)), np.empty((0, model.n_states)))

    def summary(
        self, family: Emissions, fading: Floats, values: Floats, weights: Floats
    ) -> Statistics:
        """The family's statistics of the faded past and these new rows, which then join it."""
        self.values = np.concatenate((self.values, values))
        self.weights = np.concatenate((self.weights * fading, weights))
        found = family.summarise(np.asfortranarray(self.values), np.asfortranarray(self.weights))
        if family.discrete and self.values.shape[1] == 1:
            distinct, which = np.unique(self.values[:, 0], return_inverse=True)
            self.values = distinct[:, None]
            self.weights = np.transpose([np.bincount(which, each) for each in self.weights.T])
        elif len(self.values) > self.size:
            self._thin()
        return found

    def _thin(self) -> None:
        order = np.lexsort((self.values[:, 0], self.weights.argmax(axis=1)))
        shares = (self.weights / np.maximum(self.weights.sum(axis=0), 1e-300)).sum(axis=1)[order]
        chances = np.minimum(shares * (self.size / 2 / shares.sum()), 1)
        marks = np.floor(np.append(0, chances).cumsum() + self.rng.random())
        chosen = np.flatnonzero(np.diff(marks))
        self.values = self.values[order[chosen]]
        self.weights = self.weights[order[chosen]] / chances[chosen, None]


class PastMoves:
    """The counts of moves, where they say the same under any parameters.

    Any other operator gathers a block of batches, and goes part of the way to its update.
    """

    def __init__(self, operator: Transitions) -> None:
        self.statistics: Statistics = None
        self.weight, self.gathered = PRIOR_ROWS * operator.n_states, 0.0
        self.is_counted = isinstance(operator, DenseMatrix | SparseMatrix | HigherOrderTransitions)
        if self.is_counted:
            moves = operator.weights(None)
            assert not callable(moves.log_weights)
            self.states = operator.states_of(moves.graph.sources)
            self.statistics = self.prior = PRIOR_ROWS * np.exp(moves.log_weights)

    def updated(
        self, operator: Transitions, new: Statistics, fading: Floats, mass: Floats, frozen: Frozen
    ) -> Transitions:
        """The operator after a batch, in which each state had this `mass`."""
        if self.is_counted:
            self.statistics = self.statistics * fading[self.states] + new
            return operator.updated(self.statistics + 1e-9 * self.prior, frozen)
        self.statistics, self.gathered = add(self.statistics, new), self.gathered + mass.sum()
        self.weight *= fading.prod() ** (1 / len(fading))
        old = operator.parameters()
        if self.gathered < ROWS_A_PARAMETER * sum(each.size for each in old.values()):
            return operator
        self.weight += self.gathered
        share = min(self.gathered / self.weight, 0.9)
        best = operator.updated(self.statistics, frozen).parameters()
        self.statistics, self.gathered = None, 0.0
        return operator.with_parameters({n: old[n] + share * (best[n] - old[n]) for n in old})
