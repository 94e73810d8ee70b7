"""The M step of a regression: weighted least squares, from sums that lose no digits to offsets."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.m_step import CANCELLATION, GaussianMStep
from markovia.emissions.gaussian.moments import Moments, conditioned
from markovia.emissions.gaussian.prior import InnerGaussianPrior
from markovia.emissions.scales import MIN_WEIGHT
from markovia.regression import newton


@dataclass(frozen=True)
class CrossProducts:
    """The weighted cross-products of 1, the regressors less an origin, and the residuals."""

    origin: Floats
    """(regressors,)"""
    sums: Floats
    """(states, 1 + regressors + columns, the same)"""

    def about(self, origin: Floats) -> Floats:
        shift = np.eye(self.sums.shape[1])
        shift[1 : 1 + len(origin), 0] = self.origin - origin
        return np.asarray(shift @ self.sums @ shift.T)

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(self.origin, self.sums + other.about(self.origin))


def cross_products(x: Floats, residuals: Floats, weights: Floats, noise: Gaussian) -> CrossProducts:
    """From (rows, regressors) and (states, columns, rows). NaN adds its conditional moments."""
    (states, columns, rows), width = residuals.shape, 1 + x.shape[1]
    origin, sums = x.sum(axis=0) / rows, np.zeros((states, *[width + columns] * 2))
    stacked = np.ones((width + columns, rows))
    np.subtract(x.T, origin[:, None], out=stacked[1:width])
    has_missing = columns > 1 and np.isnan(residuals[0].min())
    for state, weight in enumerate(weights.T):
        stacked[width:] = residuals[state]
        if has_missing:
            stacked[width:], sums[state, width:, width:] = conditioned(
                residuals[state], weight, np.zeros(columns), noise._covariances[state]
            )
        sums[state] += (stacked * weight) @ stacked.T
    return CrossProducts(origin, sums)


@dataclass(frozen=True)
class NoisePrior(InnerGaussianPrior):
    """Inverse Wishart in a regression's noise, and flat in its coefficients."""

    origin: Floats
    """(regressors,) a point among the data, about which no digits are lost."""
    STATE_AXES: ClassVar = {"origin": None}

    def statistics(self, owner: Any) -> Statistics:
        """Residuals with a mean of 0 about the current coefficients, which move none of them."""
        moments, mass = super().statistics(owner)
        states, columns, width = owner.coefficients.shape
        sums = np.zeros((states, width + columns, width + columns))
        sums[:, 0, 0], sums[:, width:, width:] = mass, moments.squares.reshape(states, columns, -1)
        return CrossProducts(self.origin, sums), mass


def least_squares(
    products: CrossProducts, old: Floats, noise: Gaussian, frozen: Bools | None
) -> tuple[Floats, GaussianMStep]:
    """The best coefficients (states, columns, 1 + regressors), and the M step of their noise."""
    states, columns, width = old.shape
    about_zero = frozen is not None and frozen[..., 0].any()  # An intercept is the level at 0.
    origin = 0 * products.origin if about_zero else products.origin
    sums = products.about(origin) if about_zero else products.sums
    means = sums / np.maximum(sums[:, :1, :1], MIN_WEIGHT)
    gram, gradient = means[:, :width, :width], means[:, :width, width:]
    if frozen is None:
        steps = newton.solved(gram, gradient).mT
    else:
        # With different terms frozen in each column, this is generalised least squares.
        steps = newton.step(_kronecker(noise, gram), _precisions(noise) @ gradient.mT, ~frozen)
    coefficients = old + steps
    coefficients[..., 0] -= steps[..., 1:] @ origin

    # The new residuals, and the centred observations, are linear in what was summed.
    maps = np.zeros((2, states, columns, width + columns))
    maps[..., width:] = np.eye(columns)
    maps[0, ..., :width], maps[1, ..., 1:width] = -steps, old[..., 1:]
    offsets = (maps[1] @ means[..., :1])[..., 0]
    maps[1, ..., 0] = -offsets
    residual, total = maps @ sums @ maps.mT
    residual = (residual + residual.mT) / 2
    rounding = CANCELLATION * sums[:, width:, width:] * np.eye(columns)
    residual += np.maximum(rounding - residual, 0) * np.eye(columns)
    observed = np.zeros((states, columns, 3))
    observed[..., 0], observed[..., 2] = sums[:, :1, 0], total.diagonal(axis1=1, axis2=2)
    squares = residual if columns > 1 else residual[..., 0]
    levels = old[..., 0] + old[..., 1:] @ origin + offsets
    moments = Moments(observed[..., 0], observed[..., 1], squares, observed)
    return coefficients, GaussianMStep(moments, levels, noise._covariances, noise.structure, {})


def gradients(products: CrossProducts, noise: Gaussian) -> tuple[Floats, Floats]:
    """The score in the coefficients (states, columns, 1 + regressors), and in the noise."""
    sums, width = products.about(0 * products.origin), 1 + len(products.origin)
    counts, squares = sums[:, :1, 0], sums[:, width:, width:]
    squares = squares if noise.n_columns > 1 else squares[..., 0]
    _, in_noise = noise.score(Moments(counts, sums[:, width:, 0], squares, counts), counts).values()
    return 2 * noise._whitening.mT @ noise._whitening @ sums[:, width:, :width], in_noise


def information(products: CrossProducts, noise: Gaussian) -> Floats:
    """(states, coefficients, coefficients) their complete-data information."""
    sums, width = products.about(0 * products.origin), 1 + len(products.origin)
    return _kronecker(noise, sums[:, :width, :width])


def _kronecker(noise: Gaussian, gram: Floats) -> Floats:
    joint = _precisions(noise)[:, :, None, :, None] * gram[:, None, :, None]
    return np.asarray(joint.reshape(len(gram), noise.n_columns * gram.shape[1], -1))


def _precisions(noise: Gaussian) -> Floats:
    return np.asarray(np.linalg.inv(noise.covariances)).reshape(-1, *[noise.n_columns] * 2)
