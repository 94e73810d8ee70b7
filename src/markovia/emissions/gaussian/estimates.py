"""The best Gaussians for some moments, kept valid where the data has no spread.

A floor binds only near the edge of what floats can tell apart, and never lies above the previous
value. So it moves no ordinary fit, and never lowers the likelihood.
"""

import numpy as np

from markovia.core.parameters import Frozen
from markovia.core.types import Bools, Floats, Ints
from markovia.emissions.base import EMPTY, Diagnosis, columns_seen
from markovia.emissions.gaussian.moments import Moments

NARROWEST = 1e-20
"""The least variance of a state, as a share of the data's."""
RESOLUTION = 1e-26
"""The least variance, as a share of the squared mean: some hundreds of floats wide."""
CANCELLATION = 1e-13
"""The part of a sum of squares that rounding may leave behind when its mean is taken out."""
COLLINEAR = 1e-10
"""A correlation matrix with a smaller eigenvalue than this is singular."""
FLAT = 1e-8
"""The variance given to a direction in which the data has none, in the data's own units."""


def variances_of(spreads: Floats) -> Floats:
    """(states, columns) from variances or covariance matrices."""
    return spreads if spreads.ndim == 2 else spreads.diagonal(axis1=1, axis2=2)


def outer(offsets: Floats, like: Floats) -> Floats:
    """Squares of (states, columns) offsets; all their products if `like` holds matrices."""
    return offsets * offsets if like.ndim == 2 else offsets[:, None] * offsets[:, :, None]


def _flat_directions(covariances: Floats) -> Ints:
    """(matrices,) how many combinations of the columns have no variance."""
    correlations = covariances * outer(variances_of(covariances) ** -0.5, covariances)
    return np.asarray((np.linalg.eigvalsh(correlations) < COLLINEAR).sum(axis=1))


def _with_variances(spreads: Floats, variances: Floats) -> Floats:
    """A column whose variance changes no longer covaries with the others."""
    if spreads.ndim == 2:
        return variances
    kept = variances == variances_of(spreads)
    alone = variances[:, None] * np.eye(variances.shape[1])
    return np.where(kept[:, None] & kept[:, :, None], spreads, alone)


class Estimate:
    """One M step, from `means` (states, columns) and their variances or covariances."""

    def __init__(
        self, moments: Moments, means: Floats, spreads: Floats, structure: str, frozen: Frozen
    ) -> None:
        self.previous, self.structure = spreads, structure
        self.origins, self.observed = means, moments.observed
        self.seen = moments.counts > EMPTY
        sees_all = np.count_nonzero(self.seen) == self.seen.size
        self.counts = counts = np.maximum(moments.counts, EMPTY)
        self.shifts = shifts = moments.sums / counts
        if not sees_all:
            shifts *= self.seen
        self.centres = self.means = means + shifts
        per = counts if spreads.ndim == 2 else counts[:, None]
        self.within = self.best = moments.squares / per - outer(shifts, spreads)
        if "means" in frozen:
            gaps = self._gaps(frozen["means"].reshape(means.shape))
            self.means, self.best = self.centres + gaps, self.within + outer(gaps, spreads)
        if isinstance(moments.degrees, np.ndarray):
            counts = np.maximum(counts + moments.degrees, EMPTY)
            before, per = per, counts if spreads.ndim == 2 else counts[:, None]
            self.best = self.best * (before / per)
        if not sees_all:
            seen = self.seen if spreads.ndim == 2 else self.seen[:, None]
            self.best = np.where(seen, self.best, spreads)
        if structure == "tied":
            self.best = (self.best * (per / per.sum(axis=0))).sum(axis=0, keepdims=True)
        elif structure == "spherical":
            self.best = (self.best * counts).sum(axis=1, keepdims=True)
            self.best /= counts.sum(axis=1, keepdims=True)

    def _gaps(self, frozen: Bools) -> Floats:
        """From the data's centres to the best means. Free ones follow those they covary with."""
        gaps = np.where(frozen, -self.shifts, 0)
        if self.previous.ndim == 2:
            return gaps
        among = np.where(frozen[:, None] & frozen[:, :, None], self.previous, np.eye(len(gaps.T)))
        return np.asarray(self.previous @ np.linalg.solve(among, gaps[..., None]))[..., 0]

    def _is_ordinary(self) -> bool:
        """A quick and generous test that no variance is near a floor."""
        variances = variances_of(self.best)
        sizes = np.maximum.reduce(self.centres**2 + self.shifts**2 + variances)
        if np.count_nonzero(self.observed[..., 0] < self.counts):
            return False
        is_clear = variances > 10 * CANCELLATION * sizes
        return bool(np.count_nonzero(is_clear) == is_clear.size)

    def _scale(self) -> tuple[Floats, Bools, Floats]:
        """The data's variances and which columns are constant (columns,); the states' floors."""
        counts, sums, squares = np.moveaxis(self.observed, 2, 0)
        shares = counts / np.maximum(counts.sum(axis=0), EMPTY)
        shifts, squares = (each / np.maximum(counts, EMPTY) for each in (sums, squares))
        centre = (shares * (self.origins + shifts)).sum(axis=0)
        total = (shares * (squares - shifts**2 + (self.origins + shifts - centre) ** 2)).sum(axis=0)
        noise = CANCELLATION * self.shifts**2 + RESOLUTION * centre**2
        flat = total <= (shares * noise).sum(axis=0)
        constant, total = flat & shares.any(axis=0), np.where(flat, np.maximum(centre**2, 1), total)
        floors = np.where(constant, FLAT * total, np.maximum(NARROWEST * total, noise))
        if self.structure == "spherical":
            floors = np.where(constant & ~constant.all(), 0, floors).max(axis=1, keepdims=True)
            constant = constant.all(keepdims=True)
        elif self.structure == "tied":
            floors = floors.max(axis=0, keepdims=True)
        return total, constant, floors

    def _floored(self) -> Floats:
        _, constant, floors = self._scale()
        floors = np.minimum(floors, variances_of(self.previous)[: len(floors), : len(floors.T)])
        # A constant column gets the same variance in every state, so that it favours none.
        variances = np.maximum(variances_of(self.best), floors)
        return _with_variances(self.best, np.where(constant, floors.min(axis=0), variances))

    def spreads(self) -> Floats:
        """The variances or covariances, with one row if tied and one column if spherical."""
        spreads = self.best if self._is_ordinary() else self._floored()
        if spreads.ndim == 2 or not (singular := _flat_directions(spreads) > 0).any():
            return spreads
        units = outer(self._scale()[0][None] ** 0.5, spreads)
        values, vectors = np.linalg.eigh(spreads[singular] / units)
        floor = min(FLAT, np.linalg.eigvalsh(self.previous / units).min())
        values = np.maximum(values, np.maximum(floor, COLLINEAR / 100 * values[:, -1:]))
        raised = (vectors * values[:, None]) @ vectors.mT
        spreads[singular] = (raised + raised.mT) / 2 * units
        return spreads

    def diagnosis(self) -> Diagnosis:
        """A state has collapsed if it is flat in a direction in which the data is not."""
        is_plain = self.structure != "spherical" and self._is_ordinary()
        if is_plain and (self.best.ndim == 2 or not _flat_directions(self.best).any()):
            return Diagnosis(np.zeros(len(self.means), bool))
        total, constant, floors = self._scale()
        collapsed = (
            (variances_of(self.best) <= 2 * floors) & ~constant & columns_seen(self.counts)
        ).any(axis=1)
        notes = []
        if constant.any():
            which = ", ".join(map(str, np.flatnonzero(constant)))
            subject = "the data" if constant.all() else f"column {which} (counting from 0)"
            notes.append(f"{subject} is constant, so its variance is held at a floor")
        if self.best.ndim == 3:
            shares = self.counts / self.counts.sum(axis=0)
            apart = outer(self.centres - (shares * self.centres).sum(axis=0), self.best)
            pooled = ((self.within + apart) * shares[:, None]).sum(axis=0, keepdims=True)
            variances = np.where(constant, total, variances_of(pooled))
            if flat := _flat_directions(_with_variances(pooled, variances))[0]:
                notes.append(
                    "some columns repeat others, or are sums of them, so the covariances are held "
                    "just short of singular; leave those columns out"
                )
            collapsed |= (_flat_directions(self._floored()) > flat) & self.seen[:, 0]
        return Diagnosis(np.asarray(collapsed), tuple(notes))
