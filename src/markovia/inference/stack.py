"""The E step of a stack of models: one family with a row for each state of each, and a chain each.

A model's *chain* is (1 + states, states): its start, and then its transition matrix.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.emissions.base import Emissions
from markovia.emissions.observations import is_finite
from markovia.inference.encoding import EncodedData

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
        distinct: (rows,) which of them each row has. Without it, each row has its own, and the
            family is given each set's apart.
        known: (rows,) the known states, or `MISSING`. They do not go with `distinct`.
    """

    def __init__(
        self,
        values: Floats,
        offsets: Ints,
        n_sets: int = 1,
        weights: Floats | None = None,
        distinct: Ints | None = None,
        known: Ints | None = None,
    ) -> None:
        self.offsets, self.n_sequences = offsets.copy(), (len(offsets) - 1) // n_sets
        self.weights = np.ones(len(offsets) - 1) if weights is None else weights.copy()
        self.longest, self.no_missing = int((offsets[1:] - offsets[:-1]).max()), is_finite(values)
        self.bounds = offsets[:: self.n_sequences]
        """(sets + 1,) the first row of each."""
        bounds = self.bounds if distinct is None else np.array([0, len(values)])
        firsts, sizes = bounds[:-1], bounds[1:] - bounds[:-1]
        self.distinct = (
            np.arange(len(values)) - firsts.repeat(sizes) if distinct is None else distinct
        )
        rows = np.arange(-(-sizes.max() // _ROW_MULTIPLE) * _ROW_MULTIPLE)
        rows = firsts[:, None] + np.minimum(rows, sizes[:, None] - 1)
        self.tables = values[rows].transpose(0, 2, 1).copy()
        """(1 or sets, width, distinct rows) with the last row repeated to fill up."""
        self.known = None if known is None else known[rows]

    @classmethod
    def of(cls, encodings: Sequence[EncodedData], n_sets: int = 1) -> Self:
        """Their sequences, end to end. Symbols and small counts are kept once each."""
        lengths = np.concatenate([each.offsets[1:] - each.offsets[:-1] for each in encodings])
        weights = [each.data.weights for each in encodings if each.data.weights is not None]
        layout = (
            np.append(0, lengths.cumsum()),
            n_sets,
            np.concatenate(weights) if weights else None,
        )
        if len(codes := [each.coded[0] for each in encodings if each.coded]) == len(encodings):
            seen, distinct = np.unique(np.concatenate(codes), return_inverse=True)
            return cls(np.where(seen == MISSING, np.nan, seen)[:, None], *layout, distinct)
        values = np.concatenate([each.values_at(np.arange(each.offsets[-1])) for each in encodings])
        known = [each.known for each in encodings if each.known is not None]
        return cls(values, *layout, None, np.concatenate(known) if known else None)

    def e_step(self, family: Emissions, log_chains: Floats, sets: Ints) -> StackedStatistics:
        """`sets` (models,) are those that the models explain."""
        logs = self._log_emissions(family, sets)
        log_likelihoods, chains, weights = self._counts(log_chains, logs, self.distinct, sets)
        if len(self.tables) == 1:
            emitted = family.sufficient_statistics(self.tables[0].T, weights.T, self.no_missing)
        else:
            emitted = family.statistics_by_set(self.tables, sets, weights, self.no_missing)
        return StackedStatistics(log_likelihoods, chains, emitted)

    def posteriors(self, family: Emissions, log_chains: Floats, sets: Ints) -> Floats:
        """(models, states, rows) for the rows of each model's own set, and then zeros."""
        firsts, sizes = self.bounds[:-1], self.bounds[1:] - self.bounds[:-1]
        places = self.distinct.take(firsts[sets, None] + np.arange(sizes.max()), mode="clip")
        logs = self._log_emissions(family, sets).reshape(len(sets), log_chains.shape[2], -1)
        logs = np.take_along_axis(logs, places[:, None], axis=2)
        own_rows = np.arange(len(self.distinct)) - firsts.repeat(sizes)
        counts = self._counts(log_chains, logs.reshape(-1, logs.shape[2]), own_rows, sets)
        return counts.responsibilities.reshape(logs.shape)

    def _log_emissions(self, family: Emissions, sets: Ints) -> Floats:
        """(models * states, distinct rows)"""
        if len(self.tables) == 1:
            log_density = family.log_density if self.no_missing else family.log_likelihoods
            logs = np.ascontiguousarray(log_density(self.tables[0].T).T, np.float64)
        else:
            logs = family.log_likelihoods_by_set(self.tables, sets, self.no_missing)
        if self.known is not None:
            by_model, known = logs.reshape(len(sets), -1, logs.shape[1]), self.known[sets, None]
            is_other = np.arange(by_model.shape[1])[:, None] != known
            np.copyto(by_model, -np.inf, where=is_other & (known != MISSING))
        return logs

    def _counts(
        self, log_chains: Floats, logs: Floats, distinct: Ints, sets: Ints
    ) -> engine.StackedCounts:
        layout = self.offsets, self.weights, sets * self.n_sequences, self.n_sequences, self.longest
        return engine.stacked_counts(engine.StackedTrellis(log_chains, logs, distinct, *layout))
