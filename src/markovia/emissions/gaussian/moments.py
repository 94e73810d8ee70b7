"""The densities and weighted sums of Gaussians, for data in which any entry may be NaN."""

import math
from typing import NamedTuple

import numpy as np

from markovia.core.types import Floats
from markovia.emissions.gaussian import kernels as kernels
from markovia.engine.cpu.simd.intrinsics import form
from markovia.engine.cpu.simd.memory import empty, padded, workspace
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.semirings import Scaled
from markovia.engine.cpu.simd.tiles import TILE

NO_WEIGHTS = np.empty((0, 0))
HALF_TILE = form(Scaled, TILE * WIDTH // 2)


class Moments(NamedTuple):
    """Weighted sums about each state's present mean, so that no offset in the data costs digits."""

    counts: Floats
    """(states, columns)"""
    sums: Floats
    """(states, columns)"""
    squares: Floats
    """(states, columns) for independent columns, or else (states, columns, columns)."""
    observed: Floats
    """(states, columns, 3) the count, sum and sum of squares of the entries that are not NaN."""
    degrees: Floats | float = 0.0
    """(states, columns) what a prior adds to the `counts` behind the squares, but not the sums."""


def density_terms(means: Floats, spreads: Floats) -> Floats:
    """What the kernels of densities take, from variances or covariances for every state."""
    terms = np.empty((*means.shape, 3 if spreads.ndim == 2 else 2 + means.shape[1]))
    if spreads.ndim == 2:
        terms[..., 2] = inverses = spreads**-0.5 * 0.5**0.5
    else:
        # Inverting in standard units keeps columns of very different size from mixing.
        scales = spreads.diagonal(axis1=1, axis2=2) ** -0.5
        factors = np.linalg.cholesky(spreads) * scales[:, :, None]
        terms[..., 2:] = np.linalg.inv(factors) * (scales * 0.5**0.5)[:, None]
        inverses = terms[..., 2:].diagonal(axis1=1, axis2=2)
    terms[..., 0] = means
    terms[..., 1] = np.log(inverses) - math.log(math.pi) / 2
    return terms.reshape(means.size, -1)


def log_densities(values: Floats, means: Floats, spreads: Floats, terms: Floats) -> Floats:
    """(rows, states) of the columns that each row has."""
    data = padded(values.T, least=HALF_TILE.lanes)
    logs = empty(len(means), data.shape[1])
    if spreads.ndim == 2:
        kernels.independent_densities(HALF_TILE, data, terms, logs)
    elif not kernels.joint_densities(
        HALF_TILE, data, terms, logs, workspace(len(data), HALF_TILE.lanes)
    ):
        partial = np.flatnonzero(np.isnan(data).any(axis=0))
        gappy = padded(data.take(partial, axis=1))
        for state, each in enumerate(zip(means, spreads, strict=True)):
            logs[state, partial] = _eliminated(gappy, NO_WEIGHTS, *each)[0][: len(partial)]
    return logs[:, : len(values)].T


def moments(
    values: Floats, weights: Floats, means: Floats, spreads: Floats, doubted: Floats | None = None
) -> Moments:
    """Where columns covary, a missing entry counts as what is expected of it in each state.

    `doubted` weighs the variance that such an entry keeps, if `weights` do not.
    """
    data, shares = padded(values.T), padded(weights.T)
    if spreads.ndim == 2 or not np.isnan(data.min()):
        return _moments(data, shares, means, spreads.ndim == 3)
    observed, found = _moments(data, shares, means, False).observed, []
    doubts = shares if doubted is None else padded(doubted.T)
    for mean, covariance, share, own in zip(means, spreads, shares, doubts, strict=True):
        filled, doubt = conditioned(data, own, mean, covariance)
        counts, sums, squares, *_ = _moments(filled, share[None], mean[None], True)
        found.append((counts, sums, squares + (doubt + doubt.T) / 2))
    counts, sums, squares = map(np.concatenate, zip(*found, strict=True))
    return Moments(counts, sums, squares, observed)


def _moments(data: Floats, shares: Floats, means: Floats, covary: bool) -> Moments:
    columns = len(data)
    sums = np.zeros((means.size, 3 + covary * (columns + TILE)))
    kernels.moments(VECTOR, data, shares, means, sums, workspace(columns + 1, kernels.STRIP))
    sums = sums.reshape(*means.shape, -1)
    squares = sums[..., 2]
    if covary:
        order = np.arange(columns)
        products = sums[..., 3 : 3 + columns]
        products[:, order, order] = squares
        squares = np.where(order[:, None] > order, products, products.mT)
    return Moments(sums[..., 0], sums[..., 1], squares, sums[..., :3])


def conditioned(
    data: Floats, weights: Floats, mean: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    """The data (columns, rows) with its gaps filled, and the weighted covariance of the gaps."""
    filled = padded(data.copy())
    _, doubt = _eliminated(filled, padded(weights[None]), mean, covariance)
    return filled[:, : data.shape[1]], doubt


def _eliminated(
    data: Floats, weights: Floats, mean: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    columns, rows = data.shape
    logs, doubt = np.empty(rows), np.zeros((columns, columns * WIDTH))
    work = workspace(columns + 2, columns * WIDTH)
    kernels.condition(VECTOR, data, mean.copy(), covariance.copy(), weights, logs, doubt, work)
    return logs, doubt.reshape(columns, columns, WIDTH).sum(axis=2)
