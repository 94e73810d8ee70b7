"""The conjugate prior of a Gaussian, and the weak one that follows the data's scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from markovia.core.priors import Conjugate
from markovia.core.statistics import Statistics
from markovia.core.types import Floats
from markovia.emissions.gaussian.estimates import outer, variances_of
from markovia.emissions.gaussian.moments import Moments
from markovia.emissions.scales import MAX_PRIOR_SHARE, harmless_weight


@dataclass(frozen=True)
class NormalInverseWishart(Conjugate):
    """Normal in the means; inverse Wishart in the covariances, or inverse gamma in the variances.

    The log density is −½ Σ degrees × log |Σ| + tr Σ⁻¹ (scatter + weights × (μ − centres)²), over
    the states. With `degrees` equal to `weights` it is that of so many pseudo-observations.
    """

    centres: Floats
    """(states, columns)"""
    weights: Floats
    """(states, columns) the pseudo-observations at each centre."""
    scatter: Floats
    """(states, columns) sums of squares; where the columns covary, (states, columns, columns)."""
    degrees: Floats
    """(states, columns) the pseudo-observations behind `scatter`."""

    @classmethod
    def weak(cls, normal: Any, values: Floats, weight: float) -> Self:
        """Pseudo-observations with the mean and covariance of `values`, too few to widen a state.

        Their correlations are the data's, so a column that repeats another favours no state.
        """
        seen = values == values
        complete = values[seen.all(axis=1)]
        lowest = np.nan_to_num(np.fmin.reduce(values))
        shifted = np.where(seen, values - lowest, 0)
        centre = shifted.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        spread = (((shifted - centre) * seen) ** 2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        centre += lowest
        if normal._spreads.ndim == 3 and len(complete) > len(centre):
            spread = (complete - centre).T @ (complete - centre) / len(complete)
        elif normal._spreads.ndim == 3:
            spread = np.diag(spread)
        count = harmless_weight(values, weight)
        weights = np.full(normal._centres.shape, count)
        scatter = np.broadcast_to(count * spread, normal._spreads.shape)
        return cls(np.broadcast_to(centre, weights.shape), weights, scatter, weights)

    @classmethod
    def of_moments(cls, moments: Moments, means: Floats) -> Self:
        """The prior that equals observations with these moments about `means`."""
        shifts = moments.sums / np.maximum(moments.counts, 1e-300)
        scatter = moments.squares - _scaled(moments.counts, outer(shifts, moments.squares))
        return cls(means + shifts, moments.counts, scatter, moments.counts)

    def _about(self, means: Floats) -> tuple[Floats, Floats]:
        """The sums, and the sums of squares, of the pseudo-observations less these means."""
        gaps = self.centres - means
        return self.weights * gaps, self.scatter + _scaled(self.weights, outer(gaps, self.scatter))

    def log_density(self, owner: Any) -> float:
        squares = self._about(owner._centres)[1]
        terms = owner._terms.reshape(*self.centres.shape, -1)
        whitened = variances_of(_whitened(owner, squares))
        return float(np.vdot(self.degrees, terms[..., 1]) - whitened.sum() / 2)

    def statistics(self, owner: Any) -> Statistics:
        sums, squares = self._about(owner._centres)
        observed = np.stack((self.weights, sums, variances_of(squares)), axis=2)
        moments = Moments(self.weights, sums, squares, observed, self.degrees - self.weights)
        return moments, np.maximum(self.weights, self.degrees)[:, 0]

    def collapsed(self, owner: Any, summary: Statistics, most: float = np.inf) -> Any:
        """`most` is a limit on the prior's scatter, in units of a state's own variance."""
        mass = summary[1]
        counts = (mass.mean() if owner.structure == "tied" else mass) + self.degrees[:, 0]
        whitened = _whitened(owner, self._about(owner._centres)[1])
        if whitened.ndim == 3:
            whitened = np.asarray(np.linalg.eigvalsh(whitened), np.float64)
        largest = whitened.mean(axis=1) if owner.structure == "spherical" else whitened.max(axis=1)
        return (largest > np.minimum(MAX_PRIOR_SHARE * counts, most)) & (mass > 1e-3)


@dataclass(frozen=True)
class OnNormal(Conjugate):
    """The prior of a family that holds a Gaussian, as `_normal`, and has its statistics."""

    inner: NormalInverseWishart

    def log_density(self, owner: Any) -> float:
        return self.inner.log_density(owner._normal)

    def statistics(self, owner: Any) -> Statistics:
        return self.inner.statistics(owner._normal)

    def collapsed(self, owner: Any, summary: Statistics) -> Any:
        return self.inner.collapsed(owner._normal, summary)


def _scaled(weights: Floats, squares: Floats) -> Floats:
    return (weights if squares.ndim == 2 else weights[:, None]) * squares


def _whitened(normal: Any, squares: Floats) -> Floats:
    """Sums of squares in units of each state's own spread."""
    if squares.ndim == 2:
        return np.asarray(squares / normal._spreads)
    return np.asarray(2 * normal.whitening @ squares @ normal.whitening.mT)
