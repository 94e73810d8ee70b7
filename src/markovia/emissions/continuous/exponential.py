"""The exponential distribution, for waiting times."""

from typing import Any, ClassVar

import numpy as np

from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.base import Diagnosis
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.observations import refuse
from markovia.emissions.scales import MIN_WEIGHT
from markovia.emissions.special import SHAPE, capped
from markovia.emissions.univariate import ExponentialFamily

_MIN_RELATIVE_MEAN = 1e-15
"""As a fraction of the largest state's mean. A state with so small a mean holds only zeros."""


class Exponential(ExponentialFamily):
    """Numbers from 0 upward, with density rate × exp(−rate × x).

    `rates` is (states,) or (states, columns). The M step is the reciprocal of the weighted mean.

    >>> Exponential([1, 2]).log_density(np.array([[3.0]])).round(3)
    array([[-3.   , -5.307]])
    """

    _DOMAINS: ClassVar = {"rates": SHAPE}
    rates: Floats

    def __init__(self, rates: Any) -> None:
        self._store(rates)

    def check(self, values: Floats) -> None:
        refuse(values < 0, values, "is negative, which an exponential value cannot be")

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        return (x,)

    def _density_coefficients(self) -> tuple[Floats, ...]:
        return np.log(self._parameters[0]), -self._parameters[0]

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        (means,), (old,) = averages, self._parameters
        return (capped(1 / means, old, 1 / (_MIN_RELATIVE_MEAN * np.fmax.reduce(means))),)

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        counts, totals = sums
        return (counts / self._parameters[0] - totals,)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.exponential(1 / parameters[0])

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("expon", scale=1 / self._parameters[0])

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        means = statistics[1] / np.maximum(statistics[0], MIN_WEIGHT)
        is_zero = means <= 2 * _MIN_RELATIVE_MEAN * means.max(axis=0)
        return Diagnosis((is_zero & (statistics[0] > MIN_WEIGHT)).any(axis=1))

    def sort_keys(self) -> Floats:
        return -self._parameters[0]
