"""The multinomial distribution, for rows of counts such as the words of a document."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core import checks
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.priors import Dirichlet, PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates
from markovia.emissions.discrete.categorical import ProbabilityTable
from markovia.emissions.discrete.counts import LOG_FACTORIALS, Counts, log_factorial, trials_at
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.observations import as_columns, refuse
from markovia.emissions.vectorised import tally_rows


class Multinomial(Counts, ProbabilityTable):
    """A column of counts for each outcome, multinomial given the total of its row.

    The M step is each outcome's proportion of the weighted counts.

    Args:
        probabilities: (states, outcomes), with rows that sum to 1.
        trials: the total of a row that is sampled, forecast or partly missing: a number, or the
            name of a covariate. Without it, a partly missing row is scored on the rest alone.

    >>> dice = Multinomial([[0.5, 0.5], [0.9, 0.1]])
    >>> np.exp(dice.log_density(dice.encode(Sequences(np.array([[1, 1]])))))
    array([[0.5 , 0.18]])
    """

    trials: int | str | None = None

    def __init__(self, probabilities: Any, trials: int | str | None = None) -> None:
        table = checks.probabilities(probabilities, "the emission probabilities", 2)
        if (count := table.shape[1]) < 2:
            raise ValueError(
                "a multinomial observes a column of counts for each of two or more outcomes; "
                "for one column of symbols, use the family categorical"
            )
        self._set(probabilities=table, n_states=len(table), n_columns=count, width=count + 2)
        if trials is not None:
            self._store_trials(trials)

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, trials: int | str | None = None) -> Self:
        count = data.values[:1].size
        family = cls(np.full((n_states, count), 1 / count), trials)
        if trials is not None:
            return family
        counts = family.encode(data)[:, :count]
        totals, largest = counts.sum(axis=1), np.nansum(counts, axis=1).max()
        totals = totals[totals == totals]
        is_fixed = 0 < largest <= 2**53 and len(totals) > 1 and (totals == largest).all()
        return family.replace(trials=int(largest)) if is_fixed else family

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The counts, the log multinomial coefficient, and the trials in no observed column."""
        counts = np.require(as_columns(data.values, self.n_columns), requirements=["C", "W"])
        values = np.empty((len(counts), self.width))
        if not tally_rows(counts, LOG_FACTORIALS, values):
            super().encode(data, unknown)  # It names the entry that is not a count.
        totals, rest = values[:, -1].copy(), np.zeros(len(counts))
        if self.trials is not None and np.isnan(counts.min()):
            missing = np.isnan(counts)
            incomplete = missing.any(axis=1)
            trials = trials_at(self.trials, data.covariates, incomplete & ~missing.all(axis=1))
            np.subtract(trials, totals, out=rest, where=incomplete)
            refuse(rest[:, None] < 0, totals[:, None], "is a total above the number of trials")
            values[:, -2] += log_factorial(np.nan_to_num(rest))
        values[:, -2] = log_factorial(np.fmax(totals + rest, 0)) - values[:, -2]
        values[:, -1] = rest
        return values

    def missing_rows(self, values: Floats) -> Bools:
        return super().missing_rows(values[:, :-2])

    @cached_property
    def _log_probabilities(self) -> Floats:
        return log(np.where(self.probabilities > 0, self.probabilities, 1))

    def _with_missing(self, values: Floats) -> tuple[Floats, Bools, Floats, Floats]:
        """The counts and which are missing; then the total and probability of those outcomes."""
        missing = np.isnan(values[:, :-2].T)
        counts = np.where(missing, 0, values[:, :-2].T)
        if self.trials is None:  # Their total is unknown, so condition on that of the others.
            return counts, missing, counts.sum(axis=0), self.probabilities @ ~missing
        return counts, missing, values[:, -1], self.probabilities @ missing

    def log_density(self, values: Floats) -> Floats:
        counts, constant = values[:, :-2].T, values[:, -2]
        if np.isnan(counts.min()):
            counts, _, total, p = self._with_missing(values)
            if self.trials is None:
                constant = constant - total * log(np.where(p > 0, p, 1))
            else:
                constant = constant + total * log(np.where(total > 0, p, 1))
        logs = self._log_probabilities @ counts + constant
        if not self.probabilities.all():
            logs[(self.probabilities == 0) @ counts > 0] = -np.inf
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        if not np.isnan(values.min()):
            return weights.T @ values[:, :-2]
        counts, missing, total, p = self._with_missing(values)
        expected = np.divide(weights.T * total, p, out=0 * p, where=p > 1e-290)
        return weights.T @ counts.T + self.probabilities * (expected @ missing.T)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        trials = statistics.sum(axis=1, keepdims=True)
        return {"probabilities": np.where(trials > 0, statistics / trials, self.probabilities)}

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        return Dirichlet(self.sufficient_statistics(values, weights)[0])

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

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        trials = trials_at(self._require_trials(), covariates, np.ones(len(states), bool))
        return rng.multinomial(trials.astype(np.int64), self.probabilities[states])
