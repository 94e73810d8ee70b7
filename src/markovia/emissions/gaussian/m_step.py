"""The Gaussian M step, with floors that keep it valid where the data has no variance.

A floor binds only near the edge of what floats can tell apart, and never lies above the previous
value. So it moves no ordinary fit, and never lowers the likelihood. Here `covariances` are
(states, columns, columns), or only their diagonals (states, columns) for independent columns.
"""

import numpy as np

from markovia.core.parameters import Frozen
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.emissions.base import Diagnosis
from markovia.emissions.gaussian.moments import Moments
from markovia.emissions.gaussian.whitening import density_terms
from markovia.emissions.scales import MIN_WEIGHT, has_data

CANCELLATION = 1e-13
"""The fraction of a sum of squares that rounding may leave behind when its mean is taken out."""
_MIN_VARIANCE = 1e-20
"""The least variance of a state, as a fraction of the data's."""
_RESOLUTION = 1e-26
"""The least variance, as a fraction of the squared mean: some hundreds of floats wide."""
_COLLINEAR = 1e-10
"""A correlation matrix with a smaller eigenvalue than this is singular."""
_CONSTANT_VARIANCE = 1e-8
"""The variance given to a direction in which the data has none, in the data's own units."""


def variances_of(covariances: Floats) -> Floats:
    """(states, columns)"""
    return covariances if covariances.ndim == 2 else covariances.diagonal(axis1=1, axis2=2)


def outer(offsets: Floats, like: Floats) -> Floats:
    """Squares of (states, columns) offsets; their outer products if `like` holds matrices."""
    return offsets * offsets if like.ndim == 2 else offsets[:, None] * offsets[:, :, None]


def aligned_with(counts: Array, like: Floats) -> Array:
    """(states, columns) counts, with one more axis if `like` holds matrices."""
    return counts if like.ndim == 2 else counts[:, None]


def _nullity(covariances: Floats) -> Ints:
    """(matrices,) how many linear combinations of the columns have no variance."""
    correlations = covariances * outer(variances_of(covariances) ** -0.5, covariances)
    # The trace of the inverse bounds its largest eigenvalue, and is found ten times as fast.
    whitening = density_terms(np.zeros(correlations.shape[:2]), correlations)[:, 2:]
    traces = 2 * np.add.reduce(whitening.reshape(len(correlations), -1) ** 2, axis=1)
    nullities = np.zeros(len(traces), np.int64)
    if np.count_nonzero(unclear := ~(traces < 0.1 / _COLLINEAR)):
        nullities[unclear] = (np.linalg.eigvalsh(correlations[unclear]) < _COLLINEAR).sum(axis=1)
    return nullities


def _with_variances(covariances: Floats, variances: Floats) -> Floats:
    """A column whose variance changes no longer covaries with the others."""
    if covariances.ndim == 2:
        return variances
    kept = variances == variances_of(covariances)
    diagonal = variances[:, None] * np.eye(variances.shape[1])
    return np.where(kept[:, None] & kept[:, :, None], covariances, diagonal)


class GaussianMStep:
    """The new `means` and `covariances()`, from moments about the old means (states, columns)."""

    def __init__(
        self, moments: Moments, means: Floats, covariances: Floats, structure: str, frozen: Frozen
    ) -> None:
        self.old_means, self.old, self.structure = means, covariances, structure
        self.observed, self.seen = moments.observed, moments.counts > MIN_WEIGHT
        sees_all = np.count_nonzero(self.seen) == self.seen.size
        self.counts = counts = np.maximum(moments.counts, MIN_WEIGHT)
        self.shifts = shifts = moments.sums / counts
        if not sees_all:
            shifts *= self.seen
        self.sample_means = self.means = means + shifts
        divisors = aligned_with(counts, covariances)
        self.within = best = moments.squares / divisors - outer(shifts, covariances)
        if "means" in frozen:
            offsets = self._constrained_offsets(frozen["means"].reshape(means.shape))
            self.means, best = self.sample_means + offsets, best + outer(offsets, covariances)
        if isinstance(moments.extra_degrees, np.ndarray):
            counts = np.maximum(counts + moments.extra_degrees, MIN_WEIGHT)
            before, divisors = divisors, aligned_with(counts, covariances)
            best = best * (before / divisors)
        if not sees_all:
            best = np.where(aligned_with(self.seen, covariances), best, covariances)
        if structure == "tied":
            best = (best * (divisors / divisors.sum(axis=0))).sum(axis=0, keepdims=True)
        elif structure == "spherical":
            best = (best * counts).sum(axis=1, keepdims=True) / counts.sum(axis=1, keepdims=True)
        self.unfloored = best

    def _constrained_offsets(self, frozen: Bools) -> Floats:
        """From the sample means to the best means. Free ones are regressed on the frozen ones."""
        offsets = np.where(frozen, -self.shifts, 0)
        if self.old.ndim == 2:
            return offsets
        block = np.where(frozen[:, None] & frozen[:, :, None], self.old, np.eye(frozen.shape[1]))
        return np.asarray(self.old @ np.linalg.solve(block, offsets[..., None]))[..., 0]

    def _is_far_from_floors(self) -> bool:
        """A fast, conservative test, which spares an ordinary M step the work of `_floors`."""
        if np.count_nonzero(self.observed[..., 0] < self.counts):
            return False
        variances = variances_of(self.unfloored)
        magnitudes = np.maximum.reduce(self.sample_means**2 + self.shifts**2 + variances)
        is_clear = variances > 10 * CANCELLATION * magnitudes
        return bool(np.count_nonzero(is_clear) == is_clear.size)

    def _floors(self) -> tuple[Floats, Bools, Floats]:
        """The data's variances and which columns are constant (columns,); the states' floors."""
        counts, sums, squares = np.moveaxis(self.observed, 2, 0)
        weights = counts / np.maximum(counts.sum(axis=0), MIN_WEIGHT)
        shifts, squares = (moment / np.maximum(counts, MIN_WEIGHT) for moment in (sums, squares))
        means = self.old_means + shifts
        mean = (weights * means).sum(axis=0)
        total = (weights * (squares - shifts**2 + (means - mean) ** 2)).sum(axis=0)
        rounding = CANCELLATION * self.shifts**2 + _RESOLUTION * mean**2
        is_zero = total <= (weights * rounding).sum(axis=0)
        constant = is_zero & weights.any(axis=0)
        total = np.where(is_zero, np.maximum(mean**2, 1), total)
        floors = np.maximum(_MIN_VARIANCE * total, rounding)
        floors = np.where(constant, _CONSTANT_VARIANCE * total, floors)
        if self.structure == "spherical":
            floors = np.where(constant & ~constant.all(), 0, floors).max(axis=1, keepdims=True)
            constant = constant.all(keepdims=True)
        elif self.structure == "tied":
            floors = floors.max(axis=0, keepdims=True)
        return total, constant, floors

    def _floored(self) -> Floats:
        _, constant, floors = self._floors()
        floors = np.minimum(floors, variances_of(self.old)[: len(floors), : len(floors.T)])
        # A constant column gets the same variance in every state, so that it favours none.
        variances = np.maximum(variances_of(self.unfloored), floors)
        return _with_variances(self.unfloored, np.where(constant, floors.min(axis=0), variances))

    def covariances(self) -> Floats:
        """With one row if tied and one column if spherical. Eigenvalues are floored too."""
        new = self.unfloored if self._is_far_from_floors() else self._floored()
        if new.ndim == 2 or not np.count_nonzero(singular := _nullity(new) > 0):
            return new
        units = outer(self._floors()[0][None] ** 0.5, new)
        values, vectors = np.linalg.eigh(new[singular] / units)
        floor = min(_CONSTANT_VARIANCE, np.linalg.eigvalsh(self.old / units).min())
        values = np.maximum(values, np.maximum(floor, _COLLINEAR / 100 * values[:, -1:]))
        raised = (vectors * values[:, None]) @ vectors.mT
        new[singular] = (raised + raised.mT) / 2 * units
        return new

    def diagnosis(self) -> Diagnosis:
        """A state has collapsed if it has no variance in a direction in which the data has."""
        new, notes = self.unfloored, []
        is_clear = self.structure != "spherical" and self._is_far_from_floors()
        if is_clear and (new.ndim == 2 or not _nullity(new).any()):
            return Diagnosis(np.zeros(len(self.means), bool))
        total, constant, floors = self._floors()
        collapsed = ((variances_of(new) <= 2 * floors) & ~constant & has_data(self.counts)).any(1)
        if constant.any():
            which = ", ".join(map(str, np.flatnonzero(constant)))
            subject = "the data" if constant.all() else f"column {which} (counting from 0)"
            notes.append(f"{subject} is constant, so its variance is held at a floor")
        if new.ndim == 3:
            weights = self.counts / self.counts.sum(axis=0)
            between = outer(self.sample_means - (weights * self.sample_means).sum(axis=0), new)
            pooled = ((self.within + between) * weights[:, None]).sum(axis=0, keepdims=True)
            variances = np.where(constant, total, variances_of(pooled))
            if nullity := _nullity(_with_variances(pooled, variances))[0]:
                notes.append(
                    "some columns repeat others, or are sums of them, so the covariances are held "
                    "just short of singular; leave those columns out"
                )
            collapsed |= (_nullity(self._floored()) > nullity) & self.seen[:, 0]
        return Diagnosis(np.asarray(collapsed), tuple(notes))
