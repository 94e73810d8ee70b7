"""Marginal and predictive distributions, from which means, quantiles and residuals follow."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end


class Marginals(NamedTuple):
    """The distribution of each column: functions that broadcast to (rows, states, columns).

    A frozen SciPy distribution with parameters of that shape serves as well.
    """

    mean: Callable[[], Any]
    """Of an angle θ, it is the mean of exp(iθ)."""
    cdf: Callable[[Floats], Floats]
    """P(Y ≤ y), for any numbers (rows, 1, columns)."""
    sf: Callable[[Floats], Floats]
    """The survival function P(Y > y), which keeps its digits in the upper tail."""


class Horizon(NamedTuple):
    """The steps to forecast after one sequence."""

    steps: int
    covariates: Mapping[str, Array]
    """(steps,) each."""
    past: Array
    """(rows, columns) the last observations."""
    filtered: Floats
    """(expanded states,) their probabilities at the last observation."""
    state_of: Ints
    """(expanded states,) the state of each."""
    transitions: Callable[[int], tuple[Ints, Ints, Floats]]
    """The sources, targets and probabilities of the transitions into a step, counted from 0."""
    past_covariates: Mapping[str, Array] = MappingProxyType({})
    """(rows,) each, at the rows of `past`."""

    @classmethod
    def after_nothing(cls, steps: int, covariates: Mapping[str, Array], n_columns: int) -> Self:
        """The steps of a new sequence, whose states are given."""
        no_states: Any = None
        return cls(steps, covariates, np.empty((0, n_columns)), no_states, no_states, no_states)

    def blank(self, count: int, has_symbols: bool = False) -> Array:
        """(count, rows + steps, columns) copies of the past, each followed by missing rows."""
        rows, columns = self.past.shape
        dtype = object if has_symbols or self.past.dtype.kind in "OU" else float
        series = np.full((count, rows + self.steps, columns), np.nan, dtype)
        series[:, :rows] = self.past
        return series

    def sequences(self, series: Array, first: int) -> Sequences:
        """Paths (count, any, columns) that begin at this row of `blank`, with their covariates."""
        (count, length, columns), n_past, covariates = series.shape, len(self.past), {}
        for name, column in self.covariates.items():
            own = column[max(first - n_past, 0) : max(first + length - n_past, 0)]
            if first < n_past:
                own = end_to_end([self.past_covariates[name][first : first + length], own])
            covariates[name] = np.tile(own, count)
        return Sequences(series.reshape(-1, columns), np.full(count, length), covariates)

    def sample_paths(self, count: int, rng: np.random.Generator) -> Ints:
        """(count, steps) expanded states, drawn onward from the filter."""
        paths = np.empty((count, self.steps), np.int64)
        states = rng.choice(len(self.filtered), count, p=self.filtered / self.filtered.sum())
        for step in range(self.steps):
            sources, targets, probabilities = self.transitions(step)
            order = np.flatnonzero(probabilities > 0)
            order = order[sources[order].argsort(kind="stable")]
            # Each source's transitions take up an interval of one cumulative sum.
            bounds = sources[order].searchsorted(np.arange(len(self.filtered) + 1))
            totals = np.append(0, probabilities[order].cumsum())
            low, high = bounds[states], bounds[states + 1]
            marks = totals[low] + rng.random(count) * (totals[high] - totals[low])
            edges = (totals.searchsorted(marks, "right") - 1).clip(low, high - 1)
            paths[:, step] = states = targets[order[edges]]
        return paths


class Predictive(NamedTuple):
    """The distribution at each step of a `Horizon`, given the state there."""

    marginals: Callable[[], Marginals]
    log_density: Callable[[Array], Floats]
    """(steps, states) from an observation for each step, (steps, columns)."""


def from_scipy(name: str, *parameters: Any, **named: Any) -> Marginals:
    frozen = getattr(scipy.stats, name)(*parameters, **named)
    return Marginals(*map(np.errstate(over="ignore"), (frozen.mean, frozen.cdf, frozen.sf)))


def normal(means: Floats, variances: Floats) -> Marginals:
    deviations = np.sqrt(variances)
    return Marginals(
        lambda: means,
        lambda y: np.asarray(scipy.special.ndtr((y - means) / deviations)),
        lambda y: np.asarray(scipy.special.ndtr((means - y) / deviations)),
    )


def point_masses(points: Floats, probabilities: Floats) -> Marginals:
    """Of one column that takes these (points,) values with (states, points) probabilities."""
    order, zeros = points.argsort(), np.zeros((1, len(probabilities)))
    ascending, table = points[order], probabilities.T[order]
    below = np.vstack((zeros, table.cumsum(axis=0)))
    above = np.vstack((table[::-1].cumsum(axis=0)[::-1], zeros))
    return Marginals(
        lambda: (probabilities @ points)[:, None],
        lambda y: below[ascending.searchsorted(y[:, 0, 0], "right"), :, None],
        lambda y: above[ascending.searchsorted(y[:, 0, 0], "right"), :, None],
    )


def mixture_of(parts: Marginals, weights: Floats) -> Marginals:
    """Mixtures of runs of consecutive states, by `weights` ([rows,] mixtures, components)."""
    *_, mixtures, count = weights.shape
    weights = weights[..., None]

    def mixed(terms: Any) -> Floats:
        terms = np.broadcast_to(terms, np.broadcast_shapes(np.shape(terms), (mixtures * count, 1)))
        terms = terms.reshape(-1, mixtures, count, terms.shape[-1])
        return np.asarray((np.where(weights > 0, terms, 0) * weights).sum(axis=2))

    return Marginals(
        lambda: mixed(parts.mean()), lambda y: mixed(parts.cdf(y)), lambda y: mixed(parts.sf(y))
    )


def side_by_side(parts: list[Marginals], columns: list[slice], shape: tuple[int, int]) -> Marginals:
    """The marginals of all columns, of which each part gives a slice. `shape` is (rows, states)."""

    def joined(evaluate: Callable[[Marginals, slice], Any]) -> Floats:
        pairs = zip(map(evaluate, parts, columns), columns, strict=True)
        return np.dstack([np.broadcast_to(x, (*shape, at.stop - at.start)) for x, at in pairs])

    return Marginals(
        lambda: joined(lambda part, _: part.mean()),
        lambda y: joined(lambda part, at: part.cdf(y[..., at])),
        lambda y: joined(lambda part, at: part.sf(y[..., at])),
    )


@np.errstate(all="ignore")
def quantile(marginals: Marginals, level: float, shape: tuple[int, int, int]) -> Floats:
    """The least number whose `cdf` is at least the level.

    It bisects the floats in the order of their bits, so it needs no bracket and no scale, and
    gives exactly a count or any other atom.
    """
    largest = np.array(1e300).view(np.int64)
    low, high = np.full(shape, -largest), np.full(shape, largest)

    def as_float(bits: Ints) -> Floats:
        return np.asarray(np.copysign(np.abs(bits).view(np.float64), bits))

    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        # The tolerance is for a level that equals the cdf at an atom, but for rounding.
        if level <= 0.5:
            excess = marginals.cdf(as_float(middle)) - level * (1 - 1e-14)
        else:
            excess = (1 - level) * (1 + 1e-14) - marginals.sf(as_float(middle))
        is_above = np.where(np.isnan(excess), middle > 0, excess >= 0)
        low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
    return np.where(np.isnan(marginals.cdf(np.zeros(shape))), np.nan, as_float(high))
