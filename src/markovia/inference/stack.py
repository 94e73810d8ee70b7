"""The E step of a stack of models: one family with a row for each state of each, and a chain each.

A model's *chain* is (1 + states, states): its start, and then its transition matrix.
"""

from typing import NamedTuple, Self

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.emissions.base import Emissions
from markovia.emissions.observations import is_finite
from markovia.inference.encoding import EncodedData, excluded_states

_ROW_MULTIPLE = 32
"""The families' kernels copy data whose rows do not fill their vectors."""


class StackedStatistics(NamedTuple):
    """`SufficientStatistics`, for each model of a stack."""

    log_likelihoods: Floats
    """(models,)"""
    chains: Floats
    """(models, 1 + states, states) the expected first states and transitions."""
    emissions: Statistics


class StackedData:
    """Encoded sequences in sets of equally many. Each model of a stack explains one set.

    Args:
        values: (distinct rows, width) encoded observations.
        distinct: (rows,) which of them each row has; by default, each has its own.
        excluded: (states, rows) the states that are not the known one.
    """

    def __init__(
        self,
        values: Floats,
        offsets: Ints,
        n_sets: int = 1,
        weights: Floats | None = None,
        distinct: Ints | None = None,
        excluded: Bools | None = None,
    ) -> None:
        self.distinct = np.arange(len(values)) if distinct is None else distinct
        padded = np.arange(len(values) + -len(values) % _ROW_MULTIPLE)
        self.values = values.T.take(padded, axis=1, mode="clip").T
        self.no_missing = is_finite(values)
        self.offsets, self.n_sequences = offsets.copy(), (len(offsets) - 1) // n_sets
        self.weights = np.ones(len(offsets) - 1) if weights is None else weights.copy()
        self.longest = int((offsets[1:] - offsets[:-1]).max())
        self.excluded = None if excluded is None else excluded.take(padded, axis=1, mode="clip")

    @classmethod
    def of(cls, encoded: EncodedData, n_states: int, n_sets: int = 1) -> Self:
        """Symbols and small counts are kept once each."""
        layout = encoded.offsets, n_sets, encoded.data.weights
        if encoded.coded is not None:
            codes, distinct = np.unique(encoded.coded[0], return_inverse=True)
            return cls(np.where(codes == MISSING, np.nan, codes)[:, None], *layout, distinct)
        excluded = None if encoded.known is None else excluded_states(encoded.known, n_states).T
        return cls(encoded.values, *layout, None, excluded)

    def counts(self, family: Emissions, log_chains: Floats, sets: Ints) -> engine.StackedCounts:
        """`sets` (models,) are those that the models explain."""
        log_density = family.log_density if self.no_missing else family.log_likelihoods
        logs = np.ascontiguousarray(log_density(self.values).T, np.float64)
        if self.excluded is not None:
            np.copyto(logs.reshape(-1, *self.excluded.shape), -np.inf, where=self.excluded)
        layout = self.offsets, self.weights, sets * self.n_sequences, self.n_sequences, self.longest
        stack = engine.StackedTrellis(log_chains, logs, self.distinct, *layout)
        return engine.stacked_counts(stack)

    def e_step(self, family: Emissions, log_chains: Floats, sets: Ints) -> StackedStatistics:
        log_likelihoods, chains, responsibilities = self.counts(family, log_chains, sets)
        emitted = family.sufficient_statistics(self.values, responsibilities.T, self.no_missing)
        return StackedStatistics(log_likelihoods, chains, emitted)
