"""Positive amounts whose logarithms are normal."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from markovia.core.domains import POSITIVE, REAL, Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats
from markovia.data import Sequences
from markovia.emissions.base import Diagnosis
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.prior import OnNormal
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Scalar, from_scipy, require_positive
from markovia.emissions.vectorised import log


class LogNormal(Scalar):
    """Numbers above 0, by the mean and standard deviation of their natural logarithm.

    Each parameter is (states,) or (states, columns).

    >>> np.exp(LogNormal([0, 1], log_deviations=1).log_density(np.array([[1.0]]))).round(3)
    array([[0.399, 0.242]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"log_means": REAL, "log_deviations": POSITIVE}
    log_means: Floats
    log_deviations: Floats

    def __init__(self, log_means: Any, log_deviations: Any) -> None:
        self._store(log_means, log_deviations)

    @cached_property
    def _normal(self) -> Gaussian:
        return Gaussian(self.log_means, self.log_deviations**2)

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, **options: Any) -> Self:
        logs = np.log(cls(np.zeros((1, data.values[0:1].size)), 1, **options).encode(data))
        found = Gaussian.provisional(Sequences(logs), n_states, "diagonal")
        return cls(found.means, np.sqrt(found.variances))

    def check(self, values: Floats) -> None:
        require_positive(values, "log_normal")

    def log_density(self, values: Floats) -> Floats:
        logs = log(values.T).T
        found = self._normal.log_density(logs)
        found -= logs if self.n_columns == 1 else np.nansum(logs, axis=1, keepdims=True)
        return found

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return self._normal.statistics(log(values.T).T, weights)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        held = {"means": frozen["log_means"]} if "log_means" in frozen else {}
        new = self._normal.update(statistics, mass, held)
        return {"log_means": new["means"], "log_deviations": np.sqrt(new["variances"])}

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        return OnNormal(self._normal.weak_prior(np.log(values), weight))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """Of the logarithms."""
        return super().mean_and_variance(np.log(values), weights)

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return self._normal.diagnose(statistics, mass)

    def features(self, values: Floats) -> Floats:
        return super().features(np.log(values))

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("lognorm", self._tables[1], scale=np.exp(self._tables[0]))

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.lognormal(parameters[0], parameters[1])
