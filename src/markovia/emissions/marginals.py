"""The distribution of each column by itself, from which means, quantiles and residuals follow."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Floats, Ints


class Marginals(NamedTuple):
    """Three functions whose results broadcast to (rows, states, columns).

    A frozen SciPy distribution with parameters of that shape serves as well.
    """

    mean: Callable[[], Any]
    """Of an angle θ, it is the mean of exp(iθ)."""
    cdf: Callable[[Floats], Floats]
    """P(Y ≤ y), for any numbers (rows, 1, columns)."""
    sf: Callable[[Floats], Floats]
    """P(Y > y), which keeps its digits in the upper tail."""


class Horizon(NamedTuple):
    """The steps that follow one sequence."""

    steps: int
    covariates: Mapping[str, Floats]
    """(steps,) each."""
    past: Array
    """(rows, columns) the last observations."""
    slots: Floats
    """(slots,) their probabilities at the last observation."""
    owners: Ints
    """(slots,) the state of each."""
    moves: Callable[[int], tuple[Ints, Ints, Floats]]
    """The sources, targets and probabilities of the moves into a step, counted from 0."""


class Predictive(NamedTuple):
    """The distribution at each step of a `Horizon`, given the state there."""

    marginals: Callable[[], Marginals]
    log_density: Callable[[Array], Floats]
    """(steps, states) from an observation for each step, (steps, columns)."""


def normal(means: Floats, variances: Floats) -> Marginals:
    from scipy.special import ndtr

    deviations = np.sqrt(variances)
    return Marginals(
        lambda: means,
        lambda y: np.asarray(ndtr((y - means) / deviations)),
        lambda y: np.asarray(ndtr((means - y) / deviations)),
    )


def atoms(points: Floats, probabilities: Floats) -> Marginals:
    """Of one column that takes these (points,) values with (states, points) probabilities."""
    order, nothing = points.argsort(), np.zeros((1, len(probabilities)))
    ascending, table = points[order], probabilities.T[order]
    below = np.vstack((nothing, table.cumsum(axis=0)))
    above = np.vstack((table[::-1].cumsum(axis=0)[::-1], nothing))
    return Marginals(
        lambda: (probabilities @ points)[:, None],
        lambda y: below[ascending.searchsorted(y[:, 0, 0], "right"), :, None],
        lambda y: above[ascending.searchsorted(y[:, 0, 0], "right"), :, None],
    )


def mixture_of(parts: Marginals, weights: Floats) -> Marginals:
    """Mixtures of runs of consecutive states, by `weights` ([rows,] mixtures, parts)."""
    *_, mixtures, count = weights.shape
    shares = weights[..., None]

    def mixed(found: Any) -> Floats:
        found = np.broadcast_to(found, np.broadcast_shapes(np.shape(found), (mixtures * count, 1)))
        found = found.reshape(-1, mixtures, count, found.shape[-1])
        return np.asarray((np.where(shares > 0, found, 0) * shares).sum(axis=2))

    return Marginals(
        lambda: mixed(parts.mean()), lambda y: mixed(parts.cdf(y)), lambda y: mixed(parts.sf(y))
    )


def side_by_side(parts: list[Marginals], spans: list[slice], shape: tuple[int, int]) -> Marginals:
    """Each part gives a span of the columns. `shape` is (rows, states)."""

    def joined(found: list[Any]) -> Floats:
        pairs = zip(found, spans, strict=True)
        return np.dstack(
            [np.broadcast_to(each, (*shape, at.stop - at.start)) for each, at in pairs]
        )

    pairs = list(zip(parts, spans, strict=True))
    return Marginals(
        lambda: joined([part.mean() for part in parts]),
        lambda y: joined([part.cdf(y[..., span]) for part, span in pairs]),
        lambda y: joined([part.sf(y[..., span]) for part, span in pairs]),
    )


UNDEFINED = Marginals(lambda: np.nan, lambda y: y * np.nan, lambda y: y * np.nan)


@np.errstate(all="ignore")
def quantile(marginals: Marginals, level: float, shape: tuple[int, int, int]) -> Floats:
    """The least number whose `cdf` reaches the level.

    It bisects the floats in the order of their bits, so it needs no bracket and no scale, and
    lands exactly on a count or any other atom.
    """
    largest = np.array(1e300).view(np.int64)
    low, high = np.full(shape, -largest), np.full(shape, largest)

    def number(keys: Ints) -> Floats:
        return np.asarray(np.copysign(np.abs(keys).view(np.float64), keys))

    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        # The slack is for a level that is an atom's own, but for rounding.
        if level <= 0.5:
            gap = marginals.cdf(number(middle)) - level * (1 - 1e-14)
        else:
            gap = (1 - level) * (1 + 1e-14) - marginals.sf(number(middle))
        reached = np.where(np.isnan(gap), middle > 0, gap >= 0)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return np.where(np.isnan(marginals.cdf(np.zeros(shape))), np.nan, number(high))
