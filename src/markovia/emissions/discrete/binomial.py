"""The binomial and Bernoulli distributions."""

from typing import Any, ClassVar

import numpy as np

from markovia.core.checks import require
from markovia.core.domains import UNIT
from markovia.core.logs import log, log_gradient
from markovia.core.priors import PseudoCountPrior, weight_per_distribution
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates
from markovia.emissions.discrete.counts import Counts, log_factorial, trials_at
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.observations import refuse
from markovia.emissions.scales import standardised
from markovia.emissions.univariate import ExponentialFamily, ExponentialFamilyPrior


class Binomial(Counts, ExponentialFamily):
    """The number of successes in independent trials. The M step is their weighted proportion.

    Args:
        probabilities: of a success: (states,), or (states, columns) for independent counts.
        trials: their number, or the name of the covariate that holds it for each step.

    >>> np.exp(Binomial([0.5, 1], trials=2).log_density(np.array([[1.0]])))
    array([[0.5, 0. ]])
    """

    _DOMAINS: ClassVar = {"probabilities": UNIT}
    probabilities: Floats
    trials: int | str

    def __init__(self, probabilities: Any, trials: int | str) -> None:
        self._store(probabilities, may_be_zero="probabilities")
        require(self.probabilities <= 1, self.probabilities, "probabilities", "at most 1")
        self._store_trials(trials)
        self._set(width=self.n_columns + len(self.covariates))

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        counts = super().encode(data, unknown)
        trials = trials_at(self.trials, data.covariates, ~np.isnan(counts).all(axis=1))[:, None]
        limit = f"the {self.trials!r} of its step" if self.covariates else self.trials
        refuse(counts > trials, counts, f"is more than {limit}, the number of trials")
        return np.hstack((counts, trials)) if self.covariates else counts

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        if isinstance(self.trials, str) or (coded := super().integer_codes(data, unknown)) is None:
            return None
        # Too many successes are left for `encode` to name.
        return (coded[0], min(coded[1], self.trials + 1)) if coded[0].max() <= self.trials else None

    def missing_rows(self, values: Floats) -> Bools:
        return super().missing_rows(values[:, : self.n_columns])

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        successes = x[: self.n_columns]
        trials = x[-1:] if self.covariates else np.array([[self.trials]], dtype=np.float64)
        failures = trials - successes
        if self.trials == 1:
            return successes, failures
        log_choose = log_factorial(trials) - log_factorial(successes) - log_factorial(failures)
        return successes, failures, log_choose

    def _density_coefficients(self) -> tuple[Floats, ...]:
        (p,) = self._parameters
        return (0 * p, log(p), log(1 - p), np.ones_like(p))[: 3 if self.trials == 1 else 4]

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        return (averages[0] / (averages[0] + averages[1]),)

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        (p,) = self._parameters
        return (log_gradient(sums[1], p) - log_gradient(sums[2], 1 - p),)

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        """Half a success and half a failure, in each pseudo-observation of one trial."""
        one_trial = np.array((1, 0.5, 0.5, 0))[: len(self._density_coefficients()), None, None]
        count = weight_per_distribution(weight, self.probabilities.size)
        return ExponentialFamilyPrior(one_trial * np.full(self._parameters[0].shape, count))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        return super().mean_and_variance(self._proportions(values), weights)

    def _proportions(self, values: Floats) -> Floats:
        trials: Any = np.maximum(values[:, -1:], 1) if self.covariates else self.trials
        return np.asarray(values[:, : self.n_columns] / trials)

    def features(self, values: Floats) -> Floats:
        return standardised(np.arcsin(np.sqrt(self._proportions(values))))

    def marginals(self, values: Floats) -> Marginals:
        trials = values[:, -1, None, None] if self.covariates else self.trials
        return from_scipy("binom", trials, self._parameters[0])

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        trials = trials_at(self.trials, covariates, np.ones(len(states), bool)).astype(np.int64)
        return np.asarray(rng.binomial(trials, self.probabilities[states].T).T)


class Bernoulli(Binomial):
    """1 or 0. `probabilities` of a 1 are (states,), or (states, columns) for independent columns.

    >>> np.exp(Bernoulli([[0.5, 0.2]]).log_density(np.array([[1.0, 0.0]])))
    array([[0.4]])
    """

    def __init__(self, probabilities: Any) -> None:
        super().__init__(probabilities, 1)

    def check(self, values: Floats) -> None:
        refuse((values != 0) & (values != 1) & (values == values), values, "is neither 0 nor 1")
