"""An autoregression run forward: at random, or along every path of states at once.

Along one path the future is normal, so a forecast is a mixture with a part for each path. When
those grow too many, similar ones that end in the same slot are merged into one normal with their
mean and covariance. The forecast's own mean and covariance therefore stay exact at any horizon.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.logs import log, log_sum
from markovia.core.types import Array, Floats, Ints
from markovia.emissions.base import as_columns
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal

MAX_PATHS = 1024


class Paths(NamedTuple):
    """The distribution of the latest lags, along each of some paths."""

    slots: Ints
    weights: Floats
    means: Floats
    """(paths, lags * columns), latest first."""
    covariances: Floats


def lagged_outlook(
    future: Horizon, past: Floats, levels: Floats, matrices: Floats, noise: Floats
) -> Predictive:
    """`levels` (states, columns, steps) are the means without the part that `matrices` add."""
    from scipy.sparse import csr_array

    count, columns, size = matrices.shape
    companions = np.tile(np.eye(size, k=-columns), (count, 1, 1))
    companions[:, :columns] = matrices
    (slots,) = future.slots.nonzero()
    means = np.tile(past, (len(slots), 1))
    paths = Paths(slots, future.slots[slots], means, np.zeros((len(slots), size, size)))
    found = []
    for step in range(future.steps):
        sources, targets, chances = future.moves(step)
        moves = csr_array((chances, (sources, targets)), shape=(len(future.slots),) * 2)
        taken = moves[paths.slots].tocoo()
        weights = paths.weights[taken.row] * taken.data
        parents, slots = (each[weights > 0].astype(np.int64) for each in taken.coords)
        paths = _merged(
            paths, parents, slots, weights[weights > 0], matrices[future.owners[slots], 0]
        )
        states = future.owners[paths.slots]
        with np.errstate(over="ignore", invalid="ignore"):
            means = (companions[states] @ paths.means[..., None])[..., 0]
            covariances = companions[states] @ paths.covariances @ companions[states].mT
        if not np.abs(covariances).max() < 1e290:
            raise ValueError(f"this autoregression explodes: it overflows {step + 1} steps ahead")
        means[:, :columns] += levels[states, :, step]
        covariances[:, :columns, :columns] += noise[states]
        paths = paths._replace(means=means, covariances=covariances)
        shares = paths.weights / np.bincount(states, paths.weights)[states]
        latest = means[:, :columns].copy(), covariances[:, :columns, :columns].copy()
        found.append(Paths(states, shares, *latest))
    return Predictive(lambda: _marginals(found, count), lambda y: _log_density(found, count, y))


def _merged(paths: Paths, parents: Ints, slots: Ints, weights: Floats, leads: Floats) -> Paths:
    """The paths that go from `parents` to `slots`. `leads` maps their lags to the next value."""
    means, covariances = paths.means[parents], paths.covariances[parents]
    if len(slots) <= MAX_PATHS:
        return Paths(slots, weights, means, covariances)
    room = max(MAX_PATHS // len(np.unique(slots)), 8)
    bands = int(room**0.4)
    groups = np.unique(slots, return_inverse=True)[1]
    spreads = np.vecdot((covariances @ leads[..., None])[..., 0], leads)
    for keys, count in (
        (np.sqrt(np.abs(spreads)), bands),
        (np.vecdot(means, leads), room // bands),
    ):
        low, high = np.full((2, groups.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(low, groups, keys)
        np.maximum.at(high, groups, keys)
        places = (keys - low[groups]) / np.maximum(high - low, 1e-300)[groups] * (count - 1e-9)
        cells = groups * count + places.astype(np.int64)
        _, firsts, groups = np.unique(cells, return_index=True, return_inverse=True)
    totals = _summed(groups, weights, len(firsts))
    shares = weights / totals[groups]
    centres = _summed(groups, means * shares[:, None], len(totals))
    offsets = means - centres[groups]
    covariances += offsets[:, None] * offsets[:, :, None]
    spread = _summed(groups, covariances * shares[:, None, None], len(totals))
    return Paths(slots[firsts], totals, centres, spread)


def _summed(groups: Ints, values: Floats, count: int) -> Floats:
    sums = [np.bincount(groups, each, count) for each in values.reshape(len(values), -1).T]
    return np.array(sums, dtype=np.float64).T.reshape(count, *values.shape[1:])


def _marginals(steps: list[Paths], count: int) -> Marginals:
    states, shares, means, covariances = map(np.concatenate, zip(*steps, strict=True))
    rows = np.repeat(np.arange(len(steps)), [len(each.slots) for each in steps])
    parts = normal(means, covariances.diagonal(axis1=1, axis2=2))

    def mixed(found: Floats) -> Floats:
        sums = _summed(rows * count + states, found * shares[:, None], len(steps) * count)
        return sums.reshape(len(steps), count, -1)

    def at(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
        return lambda y: mixed(function(y[rows, 0]))

    return Marginals(lambda: mixed(means), at(parts.cdf), at(parts.sf))


def _log_density(steps: list[Paths], count: int, values: Array) -> Floats:
    found = []
    for paths, y in zip(steps, as_columns(values, steps[0].means.shape[1]), strict=True):
        seen = y == y
        offsets, covariances = (y - paths.means)[:, seen], paths.covariances[:, seen][..., seen]
        distances = np.vecdot(offsets, np.linalg.solve(covariances, offsets[..., None])[..., 0])
        logs = log(paths.weights) - (distances + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
        found.append(log_sum(np.where(paths.slots == np.arange(count)[:, None], logs, -np.inf)))
    return np.array(found)


def run_forward(shocks: Floats, states: Ints, matrices: Floats, level: Floats) -> Floats:
    """(steps, columns) the shocks with what the lags add to them.

    Before the first step, the series rests at the first state's own mean; at 0 if it has none.
    """
    _, columns, size = matrices.shape
    first, lags = matrices[states[0]], size // columns
    companion = np.vstack((first, np.eye(size - columns, size)))
    values = np.vstack((np.zeros((lags, columns)), shocks))
    if np.abs(np.linalg.eigvals(companion)).max() < 1 - 1e-9:
        total = first.reshape(columns, lags, columns).sum(axis=1)
        values[:lags] = np.linalg.solve(np.eye(columns) - total, level)
    _recur(values, np.array(states, dtype=np.int64), matrices.copy())
    if not np.isfinite(values[-1]).all():
        raise ValueError("this autoregression explodes: the sample overflows")
    return values[lags:]


@lean_kernel
def _recur(values: Floats, states: Ints, matrices: Floats) -> None:
    columns, lags = values.shape[1], len(values) - len(states)
    for step in range(lags, len(values)):
        for column in range(columns):
            for lag in range(lags):
                for other in range(columns):
                    slope = matrices[states[step - lags], column, lag * columns + other]
                    values[step, column] += slope * values[step - 1 - lag, other]
