"""Angles."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import REAL, Domain
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.base import refuse
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import Natural, from_scipy
from markovia.emissions.special import SHAPE, SHARPEST, capped


class VonMises(Natural):
    """Angles in radians, about a mean direction. A concentration of 0 is the whole circle alike.

    Each parameter is (states,) or (states, columns). Quantiles run from −π to π.

    >>> turns = VonMises(means=[0, np.pi], concentrations=[2, 0])
    >>> np.exp(turns.log_density(np.array([[0.0]]))).round(3)
    array([[0.516, 0.159]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"means": REAL, "concentrations": SHAPE}
    means: Floats
    concentrations: Floats

    def __init__(self, means: Any, concentrations: Any) -> None:
        self._store(means, concentrations, may_be_zero="concentrations")
        self._set(angles=tuple(range(self.n_columns)))

    def check(self, values: Floats) -> None:
        hint = "angles are in radians; multiply degrees by π / 180"
        refuse(np.abs(values) > 6.3, values, "is more than a full turn", hint)

    def summands(self, x: Floats) -> Sequence[Floats]:
        # One tangent costs far less than a sine and a cosine.
        tangents = np.tan(x / 2)
        doubled = 2 / (1 + tangents * tangents)
        return doubled - 1, doubled * tangents

    def coefficients(self) -> Sequence[Floats]:
        from scipy.special import i0e

        means, sharpness = self._tables
        constant = -np.log(2 * np.pi * i0e(sharpness)) - sharpness
        return constant, sharpness * np.cos(means), sharpness * np.sin(means)

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        from scipy.special import i0e, i1e

        cosines, sines = averages
        means = np.where(frozen[0], self._tables[0], np.arctan2(sines, cosines))
        length = (cosines * np.cos(means) + sines * np.sin(means)).clip(1e-100, 1 - 0.1 / SHARPEST)
        found = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):  # Newton's method, from a start within 7%.
            ratio = i1e(found) / i0e(found)
            found -= (ratio - length) / (1 - ratio / found - ratio**2)
        found = np.where(length > 1 - 1e-5, 0.5 / (1 - length) + 0.25, found)
        return means, capped(found, self._tables[1], SHARPEST)

    def is_sharp(self) -> Any:
        return self._tables[1] >= SHARPEST

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        means, concentrations = self._tables
        return np.array((means, 1 / (concentrations + 3 / np.pi**2)))

    def features(self, values: Floats) -> Floats:
        return np.nan_to_num(np.hstack(self.summands(values)))

    def marginals(self, values: Floats) -> Marginals:
        from scipy.special import i0e, i1e

        means, sharpness = self._tables
        turns = from_scipy("vonmises", sharpness, loc=means).cdf
        first = turns(np.array(-np.pi))

        def cdf(y: Floats) -> Floats:
            share = (turns(y.clip(-np.pi, np.pi)) - first).clip(0, 1)
            return np.where(y >= np.pi, 1, share)

        resultants = np.exp(1j * means) * i1e(sharpness) / i0e(sharpness)
        return Marginals(lambda: resultants, cdf, lambda y: 1 - cdf(y))

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.vonmises(parameters[0], parameters[1])
