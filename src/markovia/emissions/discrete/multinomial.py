"""Rows of counts, such as the words of a document."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core import checks
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate, Dirichlet, uniform_counts
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import as_columns, refuse
from markovia.emissions.discrete.counts import (
    LOG_FACTORIALS,
    Counts,
    checked_trials,
    log_factorial,
    trials_at,
)
from markovia.emissions.kernels import tally_rows
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import from_scipy


class Multinomial(Counts):
    """How often each outcome came up: a column for each. A row is scored given its own total.

    Args:
        probabilities: (states, outcomes), with rows that sum to 1.
        trials: the total of a row that is sampled, forecast or partly missing: a number, or the
            name of a covariate. Without it, a partly missing row is scored on the rest alone.

    >>> dice = Multinomial([[0.5, 0.5], [0.9, 0.1]])
    >>> np.exp(dice.log_density(dice.encode(Sequences(np.array([[1, 1]])))))
    array([[0.5 , 0.18]])
    """

    probabilities: Floats
    trials: int | str | None = None

    def __init__(self, probabilities: Any, trials: int | str | None = None) -> None:
        table = checks.probabilities(probabilities, "the emission probabilities", 2)
        if table.shape[1] < 2:
            raise ValueError(
                "a multinomial observes a column of counts for each of two or more outcomes; "
                "for one column of symbols, use the family categorical"
            )
        self._set(probabilities=table, n_states=len(table), n_columns=table.shape[1])
        self._set(**({} if trials is None else checked_trials(trials)))

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": SIMPLEX}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, trials: int | str | None = None) -> Self:
        count = data.values[0:1].size
        found = cls(np.full((n_states, count), 1 / count), trials)
        if trials is not None:
            return found
        counts = found.encode(data)[:, :count]
        totals, most = counts.sum(axis=1), np.nansum(counts, axis=1).max()
        totals = totals[totals == totals]
        is_fixed = 0 < most <= 2**53 and len(totals) > 1 and (totals == most).all()
        return found.replace(trials=int(most)) if is_fixed else found

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The counts, the log of the ways to order them, and the trials in no observed column."""
        counts = np.require(as_columns(data.values, self.n_columns), requirements=["C", "W"])
        values = np.empty((len(counts), self.width))
        if not tally_rows(counts, LOG_FACTORIALS, values):
            super().encode(data, unknown)  # It names the entry that is not a count.
        totals, rest = values[:, -1].copy(), np.zeros(len(counts))
        if self.trials is not None and np.isnan(counts.min()):
            gaps = np.isnan(counts)
            is_gappy = gaps.any(axis=1)
            trials = trials_at(self.trials, data.covariates, is_gappy & ~gaps.all(axis=1))
            np.subtract(trials, totals, out=rest, where=is_gappy)
            refuse(rest[:, None] < 0, totals[:, None], "is a total above the number of trials")
            values[:, -2] += log_factorial(np.nan_to_num(rest))
        values[:, -2], values[:, -1] = (
            log_factorial(np.fmax(totals + rest, 0)) - values[:, -2],
            rest,
        )
        return values

    @property
    def width(self) -> int:
        return self.n_columns + 2

    def missing_rows(self, values: Floats) -> Bools:
        return super().missing_rows(values[:, :-2])

    @cached_property
    def _logs(self) -> Floats:
        return log(np.where(self.probabilities > 0, self.probabilities, 1))

    def _with_gaps(self, values: Floats) -> tuple[Floats, Bools, Floats, Floats]:
        """The counts and gaps; the count and the probability of the rest, or else of those seen."""
        gaps = np.isnan(values[:, :-2].T)
        counts = np.where(gaps, 0, values[:, :-2].T)
        if self.trials is None:
            return counts, gaps, counts.sum(axis=0), self.probabilities @ ~gaps
        return counts, gaps, values[:, -1], self.probabilities @ gaps

    def log_density(self, values: Floats) -> Floats:
        counts, extra = values[:, :-2].T, values[:, -2]
        if np.isnan(counts.min()):
            counts, _, number, chance = self._with_gaps(values)
            if self.trials is None:
                extra = extra - number * log(np.where(chance > 0, chance, 1))
            else:
                extra = extra + number * log(np.where(number > 0, chance, 1))
        logs = self._logs @ counts + extra
        if not self.probabilities.all():
            logs[(self.probabilities == 0) @ counts > 0] = -np.inf
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        if not np.isnan(values.min()):
            return weights.T @ values[:, :-2]
        counts, gaps, number, chance = self._with_gaps(values)
        unseen = np.divide(weights.T * number, chance, out=0 * chance, where=chance > 1e-290)
        return weights.T @ counts.T + self.probabilities * (unseen @ gaps.T)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        totals = statistics.sum(axis=1, keepdims=True)
        return {"probabilities": np.where(totals > 0, statistics / totals, self.probabilities)}

    def prior_from(self, values: Floats, weights: Floats) -> Conjugate:
        return Dirichlet(self.summarise(values, weights)[0])

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        return Dirichlet(uniform_counts(self.probabilities > 0, weight))

    def sort_keys(self) -> Floats:
        return np.column_stack((self.probabilities.argmax(axis=1), -self.probabilities.max(axis=1)))

    def features(self, values: Floats) -> Floats:
        counts = np.nan_to_num(values[:, :-2])
        roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
        return np.asarray(roots - roots.mean(axis=0))

    def _require_trials(self) -> int | str:
        if self.trials is None:
            raise ValueError(
                "to sample or forecast counts, a Multinomial needs their total: "
                "give it trials, by fitting multinomial(10) or multinomial(COLUMN)"
            )
        return self.trials

    def marginals(self, values: Floats) -> Marginals:
        totals = np.nansum(values[:, :-2], axis=1) + values[:, -1]
        if self.missing_rows(values).all():
            self._require_trials()
        elif self.trials is None:
            totals = values[:, :-2].sum(axis=1)
        return from_scipy("binom", totals[:, None, None], self.probabilities)

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        trials = trials_at(self._require_trials(), covariates, np.ones(len(states), bool))
        return rng.multinomial(trials.astype(np.int64), self.probabilities[states])
