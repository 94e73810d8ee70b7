"""Durations that are 1 plus a Poisson or a negative binomial count."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table
from markovia.core.domains import POSITIVE, SIMPLEX, Domain, Positive
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.types import Bools, Floats
from markovia.transitions.base import MAX_EDGES, only
from markovia.transitions.durations.semi_markov import LONGEST, Durations, hazards, jumps_and_means

LONGEST_MEAN = LONGEST // 2
BOUNDS = np.log([[1e-9, LONGEST_MEAN - 1.001], [1e-3, 1e7]])
"""Of the logarithms that are learned: the mean less 1, and the size."""
SPARE = 32
"""Ages worked out past those needed, over which any error in the far tail dies away."""


class Above(Positive):
    """Numbers from `least` upward, which a leap keeps within some of the `BOUNDS`."""

    stride = 2.0

    def __init__(self, least: float, bounds: Floats) -> None:
        self.least, self.bounds = least, bounds

    def bound(self, values: Floats, reach: Floats) -> Floats:
        return self.least + POSITIVE.bound(values - self.least, reach)

    def _opened(self, values: Floats) -> Floats:
        return super()._opened(values - self.least)

    def _closed(self, vector: Floats) -> Floats:
        return self.least + super()._closed(vector.clip(*self.bounds))


class CountDurations(Durations):
    """Durations with no upper end. Past the oldest age told apart, the hazard stays as it is."""

    NEGLIGIBLE: ClassVar[float]
    means: Floats
    longest: int | None
    negligible: float | None

    def _set_law(self, jumps: Any, longest: Any, negligible: Any, **parameters: Any) -> None:
        self._set_jumps(jumps)
        for name, given in parameters.items():
            values = numbers(given, name, (0, 1))
            if values.ndim and len(values) != self.n_states:
                raise ValueError(f"{name} needs a number for each of the {self.n_states} states")
            require(values > 0, values, name, "above 0")
            self._set(**{name: values * np.ones(self.n_states)})
        is_valid = (self.means >= 1) & (self.means <= LONGEST_MEAN)
        require(is_valid, self.means, "means", f"from 1 to the limit of {LONGEST_MEAN:,} steps")
        if longest is not None:
            longest = whole_number(longest, "longest", 1, LONGEST)
        if negligible is not None and not 0 <= numbers(negligible, "negligible", 0) < 1:
            raise ValueError(f"negligible must be a probability below 1, not {negligible!r}")
        self._set(longest=longest, negligible=negligible)
        usual = self.NEGLIGIBLE if longest is None else 0
        self._set_ages(longest or LONGEST, usual if negligible is None else negligible)

    def _set_ages(self, most: int, negligible: float) -> None:
        width = min(most, 128) if negligible else most
        while True:
            ends, goes_on = self._hazards(self._point[..., None], width)
            needed = 1 + (goes_on.cumsum(axis=1) >= log(negligible)).sum(axis=1)
            if width == most or (needed * self._leaves).max() <= width:
                break
            width = min(most, 4 * width)
        # Round numbers let the iterations of a fit share a graph.
        self._set_hazards(ends, goes_on, np.minimum(needed + -needed % 16, width))

    @classmethod
    def like(cls, matrix: Floats, longest: int | None, most_steps: int) -> Self:
        """With the mean stays of an ordinary matrix, for sequences of up to `most_steps`."""
        jumps, means = jumps_and_means(matrix)
        means = np.minimum(means, most_steps).clip(1.05)
        if means.max() > LONGEST_MEAN:
            raise ValueError(
                f"the stays last about {means.max():,.0f} steps, above the limit of "
                f"{LONGEST_MEAN:,} for explicit durations; use a plain matrix, or longer steps"
            )
        make: Callable[..., Self] = cls
        if longest is not None:
            return make(jumps, means, longest=longest)
        most = min(most_steps, LONGEST, MAX_EDGES // (int(np.count_nonzero(jumps)) + len(jumps)))
        return make(jumps, means, longest=most, negligible=cls.NEGLIGIBLE)

    @property
    def _point(self) -> Floats:
        """(parameters, states) the mean count, and any size."""
        _, means, *others = self.own_parameters().values()
        return np.array([means - 1, *others])

    @staticmethod
    def _law(point: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """log P(0); P(n + 1) / P(n) for the `counts` n; and P(the last of them, or more)."""
        raise NotImplementedError

    def _hazards(self, point: Floats, width: int) -> tuple[Floats, Floats]:
        """(..., width) from parameters (parameters, ..., 1)."""
        first, ratios, beyond = self._law(point, np.arange(width + SPARE + 1.0))
        logs = np.concatenate((first, log(ratios[..., :-1])), axis=-1).cumsum(axis=-1)
        # Where the tail underflows it is all but geometric.
        far = logs[..., -1:] - np.log1p(-np.minimum(ratios[..., -1:], 1 - 1e-9))
        ends, goes_on = hazards(logs[..., :-1], np.where(beyond > 1e-280, log(beyond), far))
        return ends[..., :width], goes_on[..., :width]

    def domains(self) -> dict[str, Domain]:
        means = only(Above(1, BOUNDS[0]), self._leaves & (self.means > 1))
        return {"jumps": SIMPLEX, "means": means}

    def _learned(self, ended: Floats, went_on: Floats, frozen: Frozen) -> dict[str, Floats]:
        def score(logs: Floats) -> Floats:
            ends, goes_on = self._hazards(np.exp(logs)[..., None], ended.shape[1])
            return np.asarray((ended * ends + went_on * goes_on).sum(axis=-1))

        old, domains = self.own_parameters(), self.domains()
        names = [name for name in old if name != "jumps"]
        free = np.array([domains[n].movable(old[n]) & ~frozen.get(n, np.False_) for n in names])
        free &= (ended + went_on).sum(axis=1) > 1e-200
        low, high = BOUNDS[: len(names)].T[..., None]
        here = np.where(self._point > 0, log(self._point), low)
        new = np.exp(_climbed(score, here, free, low, high))
        new[0] += 1
        return {n: np.where(free[at], new[at], old[n]) for at, n in enumerate(names)}

    def _stays(self, states: Sequence[Any]) -> Table:
        names = [name for name in self.domains() if name != "jumps"]
        cells = np.where(self._leaves, [getattr(self, name) for name in names], np.inf).T
        return Table("the length of a stay", states, [name[:-1] for name in names], cells)


def _climbed(
    score: Callable[[Floats], Floats], here: Floats, free: Bools, low: Floats, high: Floats
) -> Floats:
    """Newton's method by differences, on (parameters, states); `score` takes many at once.

    Censored stays leave no closed form. No step lowers a state's score.
    """
    size, states, gap = len(here), np.arange(here.shape[1]), 1e-3
    stencil = np.array(list(product((-1, 0, 1), repeat=size)), float).T
    squares = (stencil[:, None] * stencil).reshape(size**2, -1)
    fitted = np.linalg.pinv(np.vstack((np.ones(3**size), gap * stencil, gap**2 / 2 * squares)).T)
    for _ in range(4):
        around = score(here[:, None] + gap * stencil[..., None])
        slopes, curves = np.split(fitted[1:] @ (around - around[3**size // 2]), [size])
        moving = (free & np.where(slopes > 0, here < high, here > low)).T
        curves = curves.T.reshape(-1, size, size) * moving[:, None] * moving[..., None]
        bends, axes = np.linalg.eigh(curves)
        pulls = np.einsum("sij,si->sj", axes, slopes.T * moving)
        lengths = pulls / np.maximum(np.abs(bends), np.abs(pulls) / 2 + 1e-300)
        step = (np.einsum("sij,sj->si", axes, lengths) * moving).T
        trials = here[:, None] + step[:, None] * np.array([[0], [1], [0.4], [0.05]])
        trials = trials.clip(np.minimum(low, here)[:, None], np.maximum(high, here)[:, None])
        here = trials[:, score(trials).argmax(axis=0), states]
        if np.abs(step).max() < 0.1:
            break
    return here


class PoissonDurations(CountDurations):
    """Stays of 1 step plus a Poisson count: regular ones, whose variance is `means` − 1.

    Args:
        jumps: (states, states) where a stay leads. The diagonal is 0, or 1 for a final state.
        means: (states,) the mean length of a stay.
        longest: stays up to this length follow the distribution exactly, and time grows with it.
            From then on a stay ends with the same chance at every step.
        negligible: stop short of `longest` where no more than this share of stays is left.
            It is 0 if `longest` is given, and otherwise 1e-30.

    >>> import markovia as mk
    >>> model = mk.HMM([1, 0], PoissonDurations([[0, 1], [1, 0]], [3, 9]), mk.Poisson([1, 5]))
    >>> round(model.path_log_probability([0, 1]), 6)  # a count of 0 has the chance exp(-2)
    -2.0
    """

    NEGLIGIBLE = 1e-30

    def __init__(
        self, jumps: Any, means: Any, longest: int | None = None, negligible: float | None = None
    ) -> None:
        self._set_law(jumps, longest, negligible, means=means)

    @staticmethod
    def _law(point: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.special import gammainc

        return -point[0], point[0] / (counts + 1), gammainc(counts[-1], point[0])


class NegativeBinomialDurations(CountDurations):
    """Stays of 1 step plus a negative binomial count, with mean m and variance m + m² / size.

    A size of 1 gives the geometric stays of an ordinary matrix, and a large one the Poisson's.
    The other arguments are those of `PoissonDurations`. Since this tail is nearly geometric,
    `negligible` is 1e-9 where that has 1e-30.

    >>> import markovia as mk
    >>> stays = NegativeBinomialDurations([[0, 1], [1, 0]], means=[4, 9], sizes=[1, 3])
    >>> chances = np.exp(mk.HMM([1, 0], stays, mk.Poisson([1, 5])).path_log_probability([0, 1]))
    >>> round(float(chances), 6)
    0.25
    """

    NEGLIGIBLE = 1e-9
    sizes: Floats

    def __init__(
        self,
        jumps: Any,
        means: Any,
        sizes: Any = 1.0,
        longest: int | None = None,
        negligible: float | None = None,
    ) -> None:
        self._set_law(jumps, longest, negligible, means=means, sizes=sizes)

    def domains(self) -> dict[str, Domain]:
        sizes = only(Above(0, BOUNDS[1]), self._leaves & (self.means > 1))
        return super().domains() | {"sizes": sizes}

    @staticmethod
    def _law(point: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.special import betainc

        mean, size = point
        share = mean / (mean + size)
        ratios = (counts + size) / (counts + 1) * share
        return -size * np.log1p(mean / size), ratios, betainc(counts[-1], size, share)
