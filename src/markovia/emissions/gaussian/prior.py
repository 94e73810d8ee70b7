"""The conjugate prior of a Gaussian, and a weak one that follows the data's scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Floats
from markovia.emissions.gaussian.m_step import aligned_with, outer, variances_of
from markovia.emissions.gaussian.moments import Moments
from markovia.emissions.priors import MAX_PRIOR_FRACTION, weak_pseudo_count
from markovia.emissions.scales import observed_mean


@dataclass(frozen=True)
class NormalInverseWishart(PseudoCountPrior):
    """Normal in the means; inverse Wishart in the covariances, or inverse gamma in the variances.

    The log density is −½ Σ degrees × log |Σ| + tr Σ⁻¹ (scatter + weights × (μ − means)²), over
    the states. With `degrees` equal to `weights` it is that of so many pseudo-observations.
    """

    means: Floats
    """(states, columns)"""
    weights: Floats
    """(states, columns) the pseudo-observations behind `means`."""
    scatter: Floats
    """(states, columns) sums of squares; where the columns covary, (states, columns, columns)."""
    degrees: Floats
    """(states, columns) the pseudo-observations behind `scatter`."""

    @classmethod
    def weak(cls, shape: tuple[int, ...], values: Floats, weight: float) -> Self:
        """Pseudo-observations with the mean and covariance of `values`, too few to widen a state.

        Their correlations are the data's, so a column that repeats another favours no state.
        `shape` is that of `scatter`.
        """
        lowest = np.nan_to_num(np.fmin.reduce(values))  # Taken out, so that offsets cost no digits.
        mean = observed_mean(shifted := values - lowest)
        covariance, mean = observed_mean((shifted - mean) ** 2), mean + lowest
        if len(shape) == 3:
            centred = values[(values == values).all(axis=1)] - mean
            has_rank = len(centred) > len(mean)
            covariance = centred.T @ centred / len(centred) if has_rank else np.diag(covariance)
        count = weak_pseudo_count(values, weight)
        weights, scatter = np.full(shape[:2], count), np.broadcast_to(count * covariance, shape)
        return cls(np.broadcast_to(mean, shape[:2]), weights, scatter, weights)

    @classmethod
    def from_moments(cls, moments: Moments, means: Floats) -> Self:
        """The prior that equals observations with these moments about `means`."""
        counts, sums, squares, *_ = moments
        shifts = sums / np.maximum(counts, 1e-300)
        scatter = squares - aligned_with(counts, squares) * outer(shifts, squares)
        return cls(means + shifts, counts, scatter, counts)

    def _moments_about(self, means: Floats) -> tuple[Floats, Floats]:
        """The sums, and the sums of squares, of the pseudo-observations less these means."""
        offsets, scatter = self.means - means, self.scatter
        between = aligned_with(self.weights, scatter) * outer(offsets, scatter)
        return self.weights * offsets, scatter + between

    def _whitened_scatter(self, owner: Any) -> Floats:
        """The sums of squares about each state's mean, in units of its own covariance."""
        squares = self._moments_about(owner._means)[1]
        if squares.ndim == 2:
            return np.asarray(squares / owner._covariances)
        return np.asarray(2 * owner._whitening @ squares @ owner._whitening.mT)

    def by_state(self, owner: Any) -> Floats:
        traces = variances_of(self._whitened_scatter(owner))
        return np.asarray(np.add.reduce(self.degrees * owner._log_scales - traces / 2, axis=1))

    def statistics(self, owner: Any) -> Statistics:
        sums, squares = self._moments_about(owner._means)
        observed = np.array((self.weights, sums, variances_of(squares))).transpose(1, 2, 0)
        moments = Moments(self.weights, sums, squares, observed, self.degrees - self.weights)
        return moments, np.maximum(self.weights, self.degrees)[:, 0]

    def collapsed(self, owner: Any, summary: Statistics, max_scatter: float = np.inf) -> Any:
        """`max_scatter` limits the prior's scatter, in units of a state's own variance."""
        mass, scatter = summary[1], self._whitened_scatter(owner)
        counts = (mass.mean() if owner.structure == "tied" else mass) + self.degrees[:, 0]
        limits = np.minimum(MAX_PRIOR_FRACTION * counts, max_scatter)
        if scatter.ndim == 3:
            largest = variances_of(scatter).sum(axis=1)  # The trace bounds the eigenvalues.
            if (unclear := largest > limits).any():
                largest[unclear] = np.linalg.eigvalsh(scatter[unclear])[:, -1]
        else:
            largest = (
                scatter.mean(axis=1) if owner.structure == "spherical" else scatter.max(axis=1)
            )
        return (largest > limits) & (mass > 1e-3)


@dataclass(frozen=True)
class InnerGaussianPrior(PseudoCountPrior):
    """The prior of a family that is built on a Gaussian, which it holds as `_gaussian`."""

    inner: NormalInverseWishart

    def by_state(self, owner: Any) -> Floats:
        return self.inner.by_state(owner._gaussian)

    def statistics(self, owner: Any) -> Statistics:
        return self.inner.statistics(owner._gaussian)

    def collapsed(self, owner: Any, summary: Statistics) -> Any:
        return self.inner.collapsed(owner._gaussian, summary)
