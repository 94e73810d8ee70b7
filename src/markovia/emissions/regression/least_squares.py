"""Weighted least squares in every state, from sums that lose no digits to the data's offsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.priors import Conjugate
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats
from markovia.emissions.base import EMPTY
from markovia.emissions.gaussian.estimates import CANCELLATION, Estimate
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.moments import Moments, conditioned
from markovia.emissions.gaussian.prior import NormalInverseWishart

DAMPING = 1e-12
"""Added to the curvature, so that a slope on which a state's data is silent stays as it is."""


@dataclass(frozen=True)
class Products:
    """Weighted sums of the products of 1, the terms less an origin, and the present residuals."""

    origin: Floats
    """(terms,)"""
    sums: Floats
    """(states, 1 + terms + columns, the same)"""

    def about(self, origin: Floats) -> Floats:
        shift = np.eye(self.sums.shape[1])
        shift[1 : 1 + len(origin), 0] = self.origin - origin
        return np.asarray(shift @ self.sums @ shift.T)

    def __add__(self, other: "Products") -> "Products":
        return Products(self.origin, self.sums + other.about(self.origin))


def products(terms: Floats, residuals: Floats, weights: Floats, noise: Gaussian) -> Products:
    """From (rows, terms) and (states, columns, rows). A gap counts as what is expected of it."""
    (count, columns, rows), width = residuals.shape, 1 + terms.shape[1]
    origin, sums = terms.sum(axis=0) / rows, np.zeros((count, *[width + columns] * 2))
    stacked = np.ones((width + columns, rows))
    np.subtract(terms.T, origin[:, None], out=stacked[1:width])
    has_gaps = columns > 1 and np.isnan(residuals[0].min())
    for state, shares in enumerate(weights.T):
        stacked[width:] = residuals[state]
        if has_gaps:
            found = conditioned(residuals[state], shares, np.zeros(columns), noise._spreads[state])
            stacked[width:], sums[state, width:, width:] = found
        sums[state] += (stacked * shares) @ stacked.T
    return Products(origin, sums)


@dataclass(frozen=True)
class OnNoise(Conjugate):
    """Inverse Wishart in a regression's noise, and flat in its coefficients."""

    noise: NormalInverseWishart
    origin: Floats
    """(terms,) a point among the data, about which no digits are lost."""

    def log_density(self, owner: Any) -> float:
        return self.noise.log_density(owner.noise)

    def statistics(self, owner: Any) -> Statistics:
        """Residuals with a mean of 0 about the present coefficients, which pull on none of them."""
        moments, mass = self.noise.statistics(owner.noise)
        count, columns, width = owner.coefficients.shape
        sums = np.zeros((count, width + columns, width + columns))
        sums[:, 0, 0], sums[:, width:, width:] = mass, moments.squares.reshape(count, columns, -1)
        return Products(self.origin, sums), mass

    def collapsed(self, owner: Any, summary: Statistics) -> Any:
        return self.noise.collapsed(owner.noise, summary)


class LeastSquares:
    """The best `coefficients` (states, columns, 1 + terms), and the `noise` that they leave."""

    def __init__(self, found: Products, old: Floats, noise: Gaussian, held: Bools | None) -> None:
        count, columns, width = old.shape
        is_anchored = held is not None and held[..., 0].any()  # An intercept is the level at 0.
        origin = 0 * found.origin if is_anchored else found.origin
        sums = found.about(origin) if is_anchored else found.sums
        counts = np.maximum(sums[:, :1, 0], EMPTY)
        means = sums / counts[..., None]
        design, slopes = means[:, :width, :width], means[:, :width, width:]
        if held is None:
            steps = _solved(design, slopes).mT
        else:
            # With different terms held in each column, the columns' correlations matter.
            precisions = np.linalg.inv(noise.covariances).reshape(-1, columns, columns)
            free = ~held.reshape(count, -1, 1)
            joint = precisions[:, :, None, :, None] * design[:, None, :, None]
            joint = joint.reshape(count, columns * width, -1) * (free & free.mT)
            slopes = (precisions @ slopes.mT).reshape(count, -1, 1) * free
            steps = _solved(joint, slopes).reshape(old.shape)
        self.coefficients = old + steps
        self.coefficients[..., 0] -= steps[..., 1:] @ origin

        # The new residuals, then the observations less their mean, as sums of what was summed.
        maps = np.zeros((2, count, columns, width + columns))
        maps[..., width:] = np.eye(columns)
        maps[0, ..., :width], maps[1, ..., 1:width] = -steps, old[..., 1:]
        offsets = (maps[1] @ means[..., :1])[..., 0]
        maps[1, ..., 0] = -offsets
        left, whole = maps @ sums @ maps.mT
        left = (left + left.mT) / 2
        least = CANCELLATION * sums[:, width:, width:] * np.eye(columns)
        left += np.maximum(least - left, 0) * np.eye(columns)
        observed = np.zeros((count, columns, 3))
        observed[..., 0], observed[..., 2] = sums[:, :1, 0], whole.diagonal(axis1=1, axis2=2)
        squares = left if columns > 1 else left[..., 0]
        centres = old[..., 0] + old[..., 1:] @ origin + offsets
        moments = Moments(observed[..., 0], observed[..., 1], squares, observed)
        self.noise = Estimate(moments, centres, noise._spreads, noise.structure, {})


def _solved(matrices: Floats, targets: Floats) -> Floats:
    scales = np.sqrt(matrices.diagonal(axis1=1, axis2=2))[..., None]
    scales = np.where(scales > 1e-150, scales, np.inf)
    scaled = matrices / scales / scales.mT + DAMPING * np.eye(matrices.shape[1])
    return np.asarray(np.linalg.solve(scaled, targets / scales) / scales)
