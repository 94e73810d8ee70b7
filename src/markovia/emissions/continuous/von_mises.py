"""The von Mises distribution, for angles."""

from typing import Any, ClassVar

import numpy as np
import scipy

from markovia.core.domains import REAL
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.observations import refuse
from markovia.emissions.special import MAX_SHAPE, SHAPE, capped
from markovia.emissions.univariate import ExponentialFamily


class VonMises(ExponentialFamily):
    """Angles in radians, with density exp(κ cos(x − mean)) / 2π I₀(κ): uniform if κ is 0.

    Each parameter is (states,) or (states, columns). Quantiles run from −π to π. The M step finds
    the concentration κ by Newton's method, from the approximation of Banerjee et al. (2005).

    >>> turns = VonMises(means=[0, np.pi], concentrations=[2, 0])
    >>> np.exp(turns.log_density(np.array([[0.0]]))).round(3)
    array([[0.516, 0.159]])
    """

    _DOMAINS: ClassVar = {"means": REAL, "concentrations": SHAPE}
    means: Floats
    concentrations: Floats

    def __init__(self, means: Any, concentrations: Any) -> None:
        self._store(means, concentrations, may_be_zero="concentrations")
        self._set(angles=tuple(range(self.n_columns)))

    def check(self, values: Floats) -> None:
        hint = "angles are in radians; multiply degrees by π / 180"
        refuse(np.abs(values) > 6.3, values, "is more than a full turn", hint)

    def _row_statistics(self, x: Floats) -> tuple[Floats, ...]:
        """cos x and sin x, from the tangent of the half angle, which costs far less than both."""
        tangents = np.tan(x / 2)
        doubled = 2 / (1 + tangents * tangents)
        return doubled - 1, doubled * tangents

    def _density_coefficients(self) -> tuple[Floats, ...]:
        means, kappa = self._parameters
        log_normaliser = np.log(2 * np.pi * scipy.special.i0e(kappa)) + kappa
        return -log_normaliser, kappa * np.cos(means), kappa * np.sin(means)

    def _estimate(self, averages: Floats, frozen: list[Bools]) -> tuple[Floats, ...]:
        cosines, sines = averages
        means = np.where(frozen[0], self._parameters[0], np.arctan2(sines, cosines))
        # The mean resultant length, which I₁(κ) / I₀(κ) must equal.
        length = (cosines * np.cos(means) + sines * np.sin(means)).clip(1e-100, 1 - 0.1 / MAX_SHAPE)
        kappa = length * (2 - length**2) / (1 - length**2)
        for _ in range(4):  # Enough, since that first approximation is within 7%.
            ratio = scipy.special.i1e(kappa) / scipy.special.i0e(kappa)
            kappa -= (ratio - length) / (1 - ratio / kappa - ratio**2)
        kappa = np.where(length > 1 - 1e-5, 0.5 / (1 - length) + 0.25, kappa)
        return means, capped(kappa, self._parameters[1], MAX_SHAPE)

    def _score(self, sums: Floats) -> tuple[Floats, ...]:
        (counts, cosines, sines), (means, kappa) = sums, self._parameters
        resultants = (cosines + 1j * sines) * np.exp(-1j * means)
        expected = counts * scipy.special.i1e(kappa) / scipy.special.i0e(kappa)
        return kappa * resultants.imag, resultants.real - expected

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        return rng.vonmises(parameters[0], parameters[1])

    def marginals(self, values: Floats) -> Marginals:
        return von_mises_marginals(*self._parameters)

    def features(self, values: Floats) -> Floats:
        return np.nan_to_num(np.hstack(self._row_statistics(values)))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        means, kappa = self._parameters
        return np.array((means, 1 / (kappa + 3 / np.pi**2)))


def von_mises_marginals(means: Floats, kappa: Floats) -> Marginals:
    unwrapped = from_scipy("vonmises", kappa, loc=means).cdf
    origin = unwrapped(np.array(-np.pi))

    def cdf(y: Floats) -> Floats:
        return np.where(y >= np.pi, 1, (unwrapped(y.clip(-np.pi, np.pi)) - origin).clip(0, 1))

    resultants = np.exp(1j * means) * scipy.special.i1e(kappa) / scipy.special.i0e(kappa)
    return Marginals(lambda: resultants, cdf, lambda y: 1 - cdf(y))
