"""Forecasts and samples of a Markov-switching autoregression.

Given a path of states the future is Gaussian, so a forecast is a Gaussian mixture with a component
for each path. When there are too many, similar ones that end in the same expanded state are merged
by moment matching. The forecast's own mean and covariance therefore stay exact at any horizon.
"""

from typing import NamedTuple

import numpy as np
import scipy

from markovia.core.jit import lean_kernel
from markovia.core.logs import log, log_sum
from markovia.core.types import Array, Floats, Ints
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal
from markovia.emissions.observations import as_columns

MAX_PATHS = 1024


class _Paths(NamedTuple):
    """A Gaussian mixture over the latest lags, with a component for each path."""

    ends: Ints
    """(paths,) the expanded state in which each ends; in a finished forecast, the state."""
    weights: Floats
    means: Floats
    """(paths, lags * columns), latest first."""
    covariances: Floats


def autoregressive_predictive(
    future: Horizon,
    past: Floats,
    levels: Floats,
    matrices: Floats,
    noise: Floats,
    shifts: Floats | None = None,
) -> Predictive:
    """The forecast of an autoregression.

    Args:
        past: ([expanded states,] lags * columns) the latest first.
        levels: (states, columns, steps) the means without what the lag `matrices` add.
        shifts: like `levels`; they are added to the observation, and do not enter its lags.
    """
    n_states, columns, size = matrices.shape
    companions, shape = _companions(matrices), (len(future.filtered),) * 2
    (ends,) = future.filtered.nonzero()
    means, forecasts = np.broadcast_to(past, (shape[0], size))[ends], []
    paths = _Paths(ends, future.filtered[ends], means, np.zeros((len(ends), size, size)))
    for step in range(future.steps):
        sources, targets, probabilities = future.transitions(step)
        matrix = scipy.sparse.csr_array((probabilities, (sources, targets)), shape=shape)
        branches = matrix[paths.ends].tocoo()
        weights = paths.weights[branches.row] * branches.data
        parents, ends = (index[weights > 0].astype(np.int64) for index in branches.coords)
        paths = _Paths(ends, weights[weights > 0], paths.means[parents], paths.covariances[parents])
        if len(ends) > MAX_PATHS:
            paths = _merged(paths, matrices[future.state_of[ends], 0])
        states = future.state_of[paths.ends]
        with np.errstate(over="ignore", invalid="ignore"):
            means = (companions[states] @ paths.means[..., None])[..., 0]
            covariances = companions[states] @ paths.covariances @ companions[states].mT
        if not np.abs(covariances).max() < 1e290:
            raise ValueError(f"this autoregression explodes: it overflows {step + 1} steps ahead")
        means[:, :columns] += levels[states, :, step]
        covariances[:, :columns, :columns] += noise[states]
        paths = paths._replace(means=means, covariances=covariances)
        given_state = paths.weights / np.bincount(states, paths.weights)[states]
        observed = means[:, :columns] + (0 if shifts is None else shifts[states, :, step])
        variances = covariances[:, :columns, :columns].copy()
        forecasts.append(_Paths(states, given_state, observed, variances))
    return Predictive(
        lambda: _marginals(forecasts, n_states), lambda y: _log_density(forecasts, n_states, y)
    )


def _companions(matrices: Floats) -> Floats:
    """The companion matrix of each state, from its lag matrices (columns, lags * columns)."""
    n_states, columns, size = matrices.shape
    companions = np.tile(np.eye(size, k=-columns), (n_states, 1, 1))
    companions[:, :columns] = matrices
    return companions


def _merged(paths: _Paths, slopes: Floats) -> _Paths:
    """Paths binned by the standard deviation, then the mean, of `slopes` times their lags."""
    ends, weights, means, covariances = paths
    distinct, groups = np.unique(ends, return_inverse=True)
    n_bins = max(MAX_PATHS // len(distinct), 8)
    n_bands = int(n_bins**0.4)
    deviations = np.sqrt(np.abs(np.vecdot((covariances @ slopes[..., None])[..., 0], slopes)))
    for keys, count in (deviations, n_bands), (np.vecdot(means, slopes), n_bins // n_bands):
        low, high = np.full((2, groups.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(low, groups, keys)
        np.maximum.at(high, groups, keys)
        bins = (keys - low[groups]) / np.maximum(high - low, 1e-300)[groups] * (count - 1e-9)
        cells = groups * count + bins.astype(np.int64)
        _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
    group_weights = _sum_by(groups, weights, len(firsts))
    proportions = weights / group_weights[groups]
    group_means = _sum_by(groups, means * proportions[:, None], len(firsts))
    offsets = means - group_means[groups]
    covariances += offsets[:, None] * offsets[:, :, None]
    covariances = _sum_by(groups, covariances * proportions[:, None, None], len(firsts))
    return _Paths(ends[firsts], group_weights, group_means, covariances)


def _sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    sums = [np.bincount(groups, column, count) for column in values.reshape(len(values), -1).T]
    return np.array(sums, dtype=np.float64).T.reshape(count, *values.shape[1:])


def _marginals(steps: list[_Paths], n_states: int) -> Marginals:
    states, weights, means, covariances = map(np.concatenate, zip(*steps, strict=True))
    rows = np.repeat(np.arange(len(steps)), [len(paths.ends) for paths in steps])
    _, cdf, sf = normal(means, covariances.diagonal(axis1=1, axis2=2))

    def mixed(terms: Floats) -> Floats:
        sums = _sum_by(rows * n_states + states, terms * weights[:, None], len(steps) * n_states)
        return sums.reshape(len(steps), n_states, -1)

    return Marginals(
        lambda: mixed(means), lambda y: mixed(cdf(y[rows, 0])), lambda y: mixed(sf(y[rows, 0]))
    )


def _log_density(steps: list[_Paths], n_states: int, values: Array) -> Floats:
    by_step = []
    for paths, y in zip(steps, as_columns(values, steps[0].means.shape[1]), strict=True):
        seen = y == y
        offsets, covariances = (y - paths.means)[:, seen], paths.covariances[:, seen][..., seen]
        distances = np.vecdot(offsets, np.linalg.solve(covariances, offsets[..., None])[..., 0])
        logs = log(paths.weights) - (distances + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
        by_step.append(log_sum(np.where(paths.ends == np.arange(n_states)[:, None], logs, -np.inf)))
    return np.array(by_step)


def simulate(shocks: Floats, states: Ints, matrices: Floats, level: Floats) -> Floats:
    """(steps, columns) the shocks, plus what the lags add to them.

    Before the first step, the series is at the first state's stationary mean; at 0 if it has none.
    """
    _, columns, size = matrices.shape
    first, lags = matrices[states[0]], size // columns
    values = np.vstack((np.zeros((lags, columns)), shocks))
    if np.abs(np.linalg.eigvals(_companions(first[None]))).max() < 1 - 1e-9:
        total = first.reshape(columns, lags, columns).sum(axis=1)
        values[:lags] = np.linalg.solve(np.eye(columns) - total, level)
    _add_lags(values, np.array(states, dtype=np.int64), matrices.copy())
    if not np.isfinite(values[-1]).all():
        raise ValueError("this autoregression explodes: the sample overflows")
    return values[lags:]


@lean_kernel
def _add_lags(values: Floats, states: Ints, matrices: Floats) -> None:
    columns, lags = values.shape[1], len(values) - len(states)
    for step in range(lags, len(values)):
        for column in range(columns):
            for lag in range(lags):
                for other in range(columns):
                    slope = matrices[states[step - lags], column, lag * columns + other]
                    values[step, column] += slope * values[step - 1 - lag, other]
