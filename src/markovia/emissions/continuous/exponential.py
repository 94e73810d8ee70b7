"""Waits that have no memory."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import Domain
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.base import EMPTY, Diagnosis, refuse
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Natural, from_scipy
from markovia.emissions.special import SHAPE, capped

SHORTEST = 1e-15
"""The least mean of a state, as a share of the longest state's. One that small holds only zeros."""


class Exponential(Natural):
    """Numbers from 0 upward, with mean 1 / rate. `rates` is (states,) or (states, columns).

    >>> Exponential([1, 2]).log_density(np.array([[3.0]])).round(3)
    array([[-3.   , -5.307]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"rates": SHAPE}
    rates: Floats

    def __init__(self, rates: Any) -> None:
        self._store(rates)

    def check(self, values: Floats) -> None:
        refuse(values < 0, values, "is negative, which an exponential value cannot be")

    def summands(self, x: Floats) -> Sequence[Floats]:
        return (x,)

    def coefficients(self) -> Sequence[Floats]:
        return np.log(self._tables[0]), -self._tables[0]

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        (means,) = averages
        return (capped(1 / means, self._tables[0], 1 / (SHORTEST * np.fmax.reduce(means))),)

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        means = statistics[1] / np.maximum(statistics[0], EMPTY)
        is_flat = (means <= 2 * SHORTEST * means.max(axis=0)) & (statistics[0] > EMPTY)
        return Diagnosis(is_flat.any(axis=1))

    def sort_keys(self) -> Floats:
        return -self._tables[0]

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("expon", scale=1 / self._tables[0])

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.exponential(1 / parameters[0])
