"""The Poisson distribution, for counts of events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from markovia.core.checks import numbers, require
from markovia.core.domains import POSITIVE, Domain
from markovia.core.labels import row_names
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior, weight_per_distribution, weighted_logs
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates
from markovia.emissions.discrete.counts import Counts, log_factorial
from markovia.emissions.marginals import Marginals
from markovia.emissions.scales import observed_mean
from markovia.emissions.special import log_ratio

_LARGE = 1000
"""From here on, the terms of the plain formula cancel by more than a few digits."""


class Poisson(Counts):
    """Counts with probability rate^x exp(−rate) / x!. The M step is the weighted mean.

    `rates` is (states,), or (states, columns) for independent counts.

    >>> Poisson([1, 10]).log_density(np.array([[0.0]]))
    array([[ -1., -10.]])
    """

    rates: Floats

    def __init__(self, rates: Any) -> None:
        self._set(row_names=row_names(rates))
        rates = numbers(rates, "rates", (1, 2))
        require(rates >= 0, rates, "rates", "at least 0")
        self._set(rates=rates, n_states=len(rates), n_columns=rates.size // len(rates))

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        return self._copied(parameters, "n_columns")

    def domains(self) -> dict[str, Domain]:
        return {"rates": POSITIVE}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        columns = data.values[:1].size
        return cls(np.ones((n_states, columns) if columns > 1 else n_states))

    def log_density(self, values: Floats) -> Floats:
        by_column = self.rates.reshape(self.n_states, -1)
        # With small counts, none missing, and no rate of 0, one product is 2 to 5 times faster.
        if values.max() < _LARGE and by_column.all():
            shared = log_factorial(values).sum(axis=1)
            return np.asarray(np.log(by_column) @ values.T - by_column.sum(1)[:, None] - shared).T
        total = np.zeros((self.n_states, len(values)))
        for counts, rates in zip(values.T, by_column.T, strict=True):
            seen = counts == counts
            total += np.where(seen, log_probability(np.where(seen, counts, 0), rates[:, None]), 0)
        return total.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        seen = values == values
        return weights.T @ np.where(seen, values, 0), weights.T @ seen

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        events, exposure = (sums.reshape(self.rates.shape) for sums in statistics)
        return {"rates": np.where(exposure > 0, events / exposure, self.rates)}

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        return GammaRates(*self.statistics(values, weights))

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        """At each column's mean, in an exposure too short to shrink even the highest rate."""
        weight = weight_per_distribution(weight, self.rates.size)
        exposure = np.tile(weight / np.fmax.reduce(values, initial=1), (self.n_states, 1))
        return GammaRates(exposure * np.maximum(observed_mean(values), 1), exposure)

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        events, exposure = (sums.reshape(self.rates.shape) for sums in statistics)
        return {"rates": log_gradient(events, self.rates) - exposure}

    def marginals(self, values: Floats) -> Marginals:
        rates = self.rates.reshape(self.n_states, -1)
        return Marginals(
            lambda: rates,
            lambda y: np.where(y < 0, 0, scipy.special.pdtr(np.floor(y), rates)),
            lambda y: np.where(y < 0, 1, scipy.special.pdtrc(np.floor(y), rates)),
        )

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        return rng.poisson(self.rates[states])


@dataclass(frozen=True)
class GammaRates(PseudoCountPrior):
    """Gamma(shape 1 + events, rate exposure) on each Poisson rate. Both are (states, columns)."""

    events: Floats
    exposure: Floats

    def by_state(self, owner: Poisson) -> Floats:
        rates = owner.rates.reshape(self.events.shape)
        return np.asarray(weighted_logs(self.events, log(rates)) - np.vecdot(self.exposure, rates))

    def statistics(self, owner: Poisson) -> Statistics:
        return (self.events, self.exposure), self.exposure.max(axis=1)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def log_probability(counts: Floats, rates: Floats, log_rates: Floats | None = None) -> Floats:
    """`log_rates`, if they are at hand, must be finite."""
    logs = np.where(counts > 0, counts * log(rates), 0) if log_rates is None else counts * log_rates
    logs = logs - rates - log_factorial(counts)
    if counts.max() < _LARGE:
        return np.asarray(logs)
    # Stirling's series, in the saddle-point form of Loader (2000).
    excess = (rates - counts) / counts
    series = np.log(2 * np.pi * counts) / 2 + 1 / (12 * counts) - 1 / (360 * counts**3)
    saddle_point = counts * (log_ratio(rates / counts, excess) - excess) - series
    return np.where(counts < _LARGE, logs, saddle_point)
