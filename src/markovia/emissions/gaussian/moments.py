"""Gaussian log densities and sufficient statistics, for data in which any entry may be NaN."""

from typing import NamedTuple

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.gaussian import by_set, kernels
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty, padded, workspace
from markovia.engine.cpu.simd.operations import VECTOR, WIDTH
from markovia.engine.cpu.simd.semirings import Scaled
from markovia.engine.cpu.simd.tiles import TILE

_NO_WEIGHTS = np.empty((0, 0))
_HALF_TILE = vector_type(Scaled, TILE * WIDTH // 2)


class Moments(NamedTuple):
    """Weighted sums about each state's current mean, so that no offset in the data costs digits."""

    counts: Floats
    """(states, columns)"""
    sums: Floats
    """(states, columns)"""
    squares: Floats
    """(states, columns) for independent columns, or else (states, columns, columns)."""
    observed: Floats
    """(states, columns, 3) the count, sum and sum of squares of the entries that are not NaN."""
    extra_degrees: Floats | float = 0.0
    """(states, columns) what a prior adds to the `counts` behind the squares, but not the sums."""


def log_densities(values: Floats, means: Floats, covariances: Floats, terms: Floats) -> Floats:
    """(rows, states) the marginal log density of the columns that each row has."""
    lanes = _HALF_TILE.lanes
    data = padded(values.T, least=lanes)
    logs = empty(len(means), data.shape[1])
    if covariances.ndim == 2:
        kernels.independent_densities(_HALF_TILE, data, terms, logs)
    elif not kernels.joint_densities(_HALF_TILE, data, terms, logs, workspace(len(data), lanes)):
        rows = np.flatnonzero(np.isnan(data).any(axis=0))
        incomplete = padded(data.take(rows, axis=1))
        for state, parameters in enumerate(zip(means, covariances, strict=True)):
            logs[state, rows] = _condition(incomplete, _NO_WEIGHTS, *parameters)[0][: len(rows)]
    return logs[:, : len(values)].T


def moments(
    values: Floats,
    weights: Floats,
    means: Floats,
    covariances: Floats,
    missing_weights: Floats | None = None,
) -> Moments:
    """Where columns covary, a missing entry adds its conditional moments (Little and Rubin, 2002).

    `missing_weights` weigh its conditional covariance, if `weights` do not.
    """
    data, weights = padded(values.T), padded(weights.T)
    if covariances.ndim == 2 or not np.isnan(data.min()):
        return plain_moments(data, weights, means, covariances.ndim == 3)
    observed, by_state = plain_moments(data, weights, means, False).observed, []
    missing_weights = weights if missing_weights is None else padded(missing_weights.T)
    for state, mean in enumerate(means):
        imputed, conditional = conditioned(data, missing_weights[state], mean, covariances[state])
        counts, sums, squares, *_ = plain_moments(imputed, weights[state, None], mean[None], True)
        by_state.append((counts, sums, squares + (conditional + conditional.T) / 2))
    counts, sums, squares = map(np.concatenate, zip(*by_state, strict=True))
    return Moments(counts, sums, squares, observed)


def log_densities_by_set(tables: Floats, sets: Ints, terms: Floats, covary: bool) -> Floats:
    """(states, rows) for a stack. Columns that `covary` must have no NaN."""
    (_, columns, rows), terms = tables.shape, terms.reshape(len(sets), -1, terms.shape[1])
    logs = empty(len(sets), terms.shape[1] // columns, rows)
    if covary:
        work = workspace(columns, _HALF_TILE.lanes)
        by_set.joint_densities(_HALF_TILE, tables, sets, terms, logs, work)
    else:
        by_set.independent_densities(_HALF_TILE, tables, sets, terms, logs)
    return logs.reshape(-1, rows)


def plain_moments(
    data: Floats, weights: Floats, means: Floats, covary: bool, sets: Ints | None = None
) -> Moments:
    """Of ([sets,] columns, rows) data. Columns that `covary` must have no NaN."""
    columns = means.shape[1]
    sums = np.zeros((means.size, 3 + covary * (columns + TILE)))
    work = workspace(columns + 1, kernels.STRIP)
    if sets is None:
        kernels.moments(VECTOR, data, weights, means, sums, work)
    else:
        own_weights, own_means, own_sums = (
            each.reshape(len(sets), -1, each.shape[1]) for each in (weights, means, sums)
        )
        by_set.moments(VECTOR, data, sets, own_weights, own_means, own_sums, work)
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
    """The data (columns, rows) with conditional means for NaN, and their weighted covariance."""
    imputed = padded(data.copy())
    _, conditional = _condition(imputed, padded(weights[None]), mean, covariance)
    return imputed[:, : data.shape[1]], conditional


def _condition(
    data: Floats, weights: Floats, mean: Floats, covariance: Floats
) -> tuple[Floats, Floats]:
    columns, rows = data.shape
    logs, by_lane = np.empty(rows), np.zeros((columns, columns * WIDTH))
    work = workspace(columns + 2, columns * WIDTH)
    kernels.condition(VECTOR, data, mean.copy(), covariance.copy(), weights, logs, by_lane, work)
    return logs, by_lane.reshape(columns, columns, WIDTH).sum(axis=2)
