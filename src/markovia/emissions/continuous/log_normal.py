"""The log-normal distribution."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from markovia.core.domains import POSITIVE, REAL
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats
from markovia.data import Sequences
from markovia.emissions.base import Diagnosis
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.prior import InnerGaussianPrior
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.univariate import Univariate, require_positive
from markovia.emissions.vectorised import log


class LogNormal(Univariate):
    """Numbers above 0, whose natural logarithm is normal with this mean and standard deviation.

    Each parameter is (states,) or (states, columns). The M step is the Gaussian's, on logarithms.

    >>> np.exp(LogNormal([0, 1], log_deviations=1).log_density(np.array([[1.0]]))).round(3)
    array([[0.399, 0.242]])
    """

    _DOMAINS: ClassVar = {"log_means": REAL, "log_deviations": POSITIVE}
    log_means: Floats
    log_deviations: Floats

    def __init__(self, log_means: Any, log_deviations: Any) -> None:
        self._store(log_means, log_deviations)

    @cached_property
    def _gaussian(self) -> Gaussian:
        return Gaussian(self.log_means, self.log_deviations**2)

    def check(self, values: Floats) -> None:
        require_positive(values, "log_normal")

    def log_density(self, values: Floats) -> Floats:
        log_values = log(values.T).T
        logs = self._gaussian.log_density(log_values)
        logs -= log_values if self.n_columns == 1 else np.nansum(log_values, axis=1, keepdims=True)
        return logs

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.lognormal(parameters[0], parameters[1])

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return self._gaussian.statistics(log(values.T).T, weights)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        frozen = {"means": frozen["log_means"]} if "log_means" in frozen else {}
        new = self._gaussian.update(statistics, mass, frozen)
        return {"log_means": new["means"], "log_deviations": np.sqrt(new["variances"])}

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        means, variances = self._gaussian.score(statistics, mass).values()
        return {"log_means": means, "log_deviations": 2 * self.log_deviations * variances}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, **options: Any) -> Self:
        log_values = np.log(cls(np.zeros((1, data.values[:1].size)), 1, **options).encode(data))
        gaussian = Gaussian.provisional(Sequences(log_values), n_states, "diagonal")
        return cls(gaussian.means, np.sqrt(gaussian.variances))

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("lognorm", self._parameters[1], scale=np.exp(self._parameters[0]))

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        return InnerGaussianPrior(self._gaussian.weak_prior(np.log(values), weight))

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return self._gaussian.diagnose(statistics, mass)

    def features(self, values: Floats) -> Floats:
        return super().features(np.log(values))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """Of the logarithms."""
        return super().mean_and_variance(np.log(values), weights)
