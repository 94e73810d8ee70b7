"""HSMMs whose sojourn times are 1 plus a Poisson or a negative binomial count."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain, Positive, restricted
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import Frozen
from markovia.core.types import Bools, Floats
from markovia.transitions.base import MAX_AGES, MAX_EDGES
from markovia.transitions.durations.semi_markov import Durations, jumps_and_means, log_hazards

_MAX_MEAN = MAX_AGES // 2
_LOG_BOUNDS = np.log([[1e-9, _MAX_MEAN - 1.001], [1e-3, 1e7]])
"""Of the logarithms that are learned: the mean less 1, and the size."""
_EXTRA_AGES = 32
"""Ages computed beyond those needed, over which any error in the far tail dies away."""


class _Above(Positive):
    """Numbers from `least` upward, whose coordinates extrapolation keeps within `bounds`."""

    max_step = 2.0

    def __init__(self, least: float, bounds: Floats) -> None:
        self.least, self.bounds = least, bounds

    def bound(self, values: Floats, distance: Floats) -> Floats:
        return self.least + super().bound(values - self.least, distance)

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        return super().to_vector(values - self.least, free)

    def from_vector(self, vector: Floats, like: Floats, free: Bools) -> Floats:
        return super().from_vector(vector.clip(*self.bounds), like, free) + self.least * free

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        return super().chain_rule(gradient, values - self.least, free)


class CountDurations(Durations):
    """Unbounded sojourn times. Beyond the oldest age the hazard is constant: a geometric tail."""

    _NEGLIGIBLE: ClassVar[float]
    means: Floats
    longest: int | None
    negligible: float | None

    def _set_parameters(self, jumps: Any, longest: Any, negligible: Any, **parameters: Any) -> None:
        self._set_jumps(jumps)
        for name, argument in parameters.items():
            values = numbers(argument, name, (0, 1))
            if values.ndim and len(values) != self.n_states:
                raise ValueError(f"{name} needs a number for each of the {self.n_states} states")
            require(values > 0, values, name, "above 0")
            self._set(**{name: values * np.ones(self.n_states)})
        is_valid = (self.means >= 1) & (self.means <= _MAX_MEAN)
        require(is_valid, self.means, "means", f"from 1 to the limit of {_MAX_MEAN:,} steps")
        if longest is not None:
            longest = whole_number(longest, "longest", 1, MAX_AGES)
        if negligible is not None and not 0 <= numbers(negligible, "negligible", 0) < 1:
            raise ValueError(f"negligible must be a probability below 1, not {negligible!r}")
        self._set(longest=longest, negligible=negligible)
        usual = self._NEGLIGIBLE if longest is None else 0
        self._set_ages(longest or MAX_AGES, usual if negligible is None else negligible)

    def _set_ages(self, most: int, negligible: float) -> None:
        width = min(most, 128) if negligible else most
        while True:
            ends, continues = self._hazards(self._count_parameters[..., None], width)
            needed = 1 + (continues.cumsum(axis=1) >= log(negligible)).sum(axis=1)
            if width == most or (needed * self._leaves).max() <= width:
                break
            width = min(most, 4 * width)
        # Round numbers let the iterations of a fit share a graph.
        self._set_hazards(ends, continues, np.minimum(needed + -needed % 16, width))

    @classmethod
    def like(cls, matrix: Floats, longest: int | None, most_steps: int) -> Self:
        """With the mean sojourn times of this matrix, for sequences of up to `most_steps`."""
        jumps, means = jumps_and_means(matrix)
        means = np.minimum(means, most_steps).clip(1.05)
        if means.max() > _MAX_MEAN:
            raise ValueError(
                f"the sojourns last about {means.max():,.0f} steps, above the limit of "
                f"{_MAX_MEAN:,} for explicit durations; use a plain matrix, or longer steps"
            )
        make: Callable[..., Self] = cls
        if longest is not None:
            return make(jumps, means, longest=longest)
        most = min(most_steps, MAX_AGES, MAX_EDGES // (int(np.count_nonzero(jumps)) + len(jumps)))
        return make(jumps, means, longest=most, negligible=cls._NEGLIGIBLE)

    @property
    def _count_parameters(self) -> Floats:
        """(parameters, states) the mean count, and any size."""
        _, means, *others = self._own_parameters().values()
        return np.array([means - 1, *others])

    @staticmethod
    def _recurrence(parameters: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """log P(0); P(n + 1) / P(n) for the `counts` n; and P(the last of them, or more)."""
        raise NotImplementedError

    def _hazards(self, parameters: Floats, width: int) -> tuple[Floats, Floats]:
        """(..., width) from parameters (parameters, ..., 1)."""
        first, ratios, beyond = self._recurrence(parameters, np.arange(width + _EXTRA_AGES + 1.0))
        logs = np.concatenate((first, log(ratios[..., :-1])), axis=-1).cumsum(axis=-1)
        # Where the tail underflows it is all but geometric.
        far = logs[..., -1:] - np.log1p(-np.minimum(ratios[..., -1:], 1 - 1e-9))
        ends, continues = log_hazards(logs[..., :-1], np.where(beyond > 1e-280, log(beyond), far))
        return ends[..., :width], continues[..., :width]

    def domains(self) -> dict[str, Domain]:
        means = restricted(_Above(1, _LOG_BOUNDS[0]), self._leaves & (self.means > 1))
        return {"jumps": SIMPLEX, "means": means}

    def _fit_times(self, ended: Floats, continued: Floats, frozen: Frozen) -> dict[str, Floats]:
        def objective(logs: Floats) -> Floats:
            ends, continues = self._hazards(np.exp(logs)[..., None], ended.shape[1])
            return np.asarray((ended * ends + continued * continues).sum(axis=-1))

        old, domains = self._own_parameters(), self.domains()
        names = [name for name in old if name != "jumps"]
        free = np.array([domains[n].learnable(old[n]) & ~frozen.get(n, np.False_) for n in names])
        free &= (ended + continued).sum(axis=1) > 1e-200
        low, high = _LOG_BOUNDS[: len(names)].T[..., None]
        current = np.where(self._count_parameters > 0, log(self._count_parameters), low)
        new = np.exp(_maximised(objective, current, free, low, high))
        new[0] += 1
        return {n: np.where(free[at], new[at], old[n]) for at, n in enumerate(names)}

    def _score_times(self, ended: Floats, continued: Floats) -> dict[str, Floats]:
        """The survival function has no derivative in closed form, so this takes differences.

        They are central and of the fourth order, in the logarithms, and good to some ten digits.
        """
        parameters, gap = self._count_parameters, 1e-3
        offsets = np.eye(len(parameters))[..., None, None] * gap * np.array([[-2], [-1], [1], [2]])
        nearby = np.maximum(parameters, 1e-300)[:, None, None] * np.exp(offsets)
        ends, continues = self._hazards(nearby[..., None], ended.shape[1])
        around = (ended * ends + continued * continues).sum(axis=-1)
        in_logs = np.array([1, -8, 8, -1]) / (12 * gap) @ around * (parameters > 0)
        return dict(zip(("means", "sizes"), log_gradient(in_logs, parameters), strict=False))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = [name for name in self.domains() if name != "jumps"]
        cells = np.where(self._leaves, [getattr(self, name) for name in names], np.inf).T
        headings = [name[:-1] for name in names]
        return [*super().tables(states), Table("sojourn time", states, headings, cells)]


def _maximised(
    objective: Callable[[Floats], Floats], point: Floats, free: Bools, low: Floats, high: Floats
) -> Floats:
    """Newton's method by finite differences, with a line search, on (parameters, states).

    Censored sojourns leave no closed form. `objective` takes many points at once, and no step
    lowers it for any state.
    """
    size, states, gap = len(point), np.arange(point.shape[1]), 1e-3
    stencil = np.array(list(product((-1, 0, 1), repeat=size)), float).T
    squares = (stencil[:, None] * stencil).reshape(size**2, -1)
    fitted = np.linalg.pinv(np.vstack((np.ones(3**size), gap * stencil, gap**2 / 2 * squares)).T)
    for _ in range(4):
        around = objective(point[:, None] + gap * stencil[..., None])
        gradient, hessian = np.split(fitted[1:] @ (around - around[3**size // 2]), [size])
        active = (free & np.where(gradient > 0, point < high, point > low)).T
        hessian = hessian.T.reshape(-1, size, size) * active[:, None] * active[..., None]
        eigenvalues, axes = np.linalg.eigh(hessian)
        slopes = np.einsum("sij,si->sj", axes, gradient.T * active)
        lengths = slopes / np.maximum(np.abs(eigenvalues), np.abs(slopes) / 2 + 1e-300)
        step = (np.einsum("sij,sj->si", axes, lengths) * active).T
        trials = point[:, None] + step[:, None] * np.array([[0], [1], [0.4], [0.05]])
        trials = trials.clip(np.minimum(low, point)[:, None], np.maximum(high, point)[:, None])
        point = trials[:, objective(trials).argmax(axis=0), states]
        if np.abs(step).max() < 0.1:
            break
    return point


class PoissonDurations(CountDurations):
    """An HSMM whose sojourn times are 1 plus a Poisson count, with variance `means` − 1.

    Args:
        jumps: (states, states) the next state after a sojourn. The diagonal is 0, or 1 for an
            absorbing state.
        means: (states,) the mean sojourn time.
        longest: sojourns up to this length follow the distribution exactly, and the cost grows
            with it. From then on the hazard is constant.
        negligible: stop short of `longest` where the survival function falls below this.
            It is 0 if `longest` is given, and otherwise 1e-30.

    >>> import markovia as mk
    >>> model = mk.HMM([1, 0], PoissonDurations([[0, 1], [1, 0]], [3, 9]), mk.Poisson([1, 5]))
    >>> round(model.path_log_probability([0, 1]), 6)  # a count of 0 has probability exp(-2)
    -2.0
    """

    _NEGLIGIBLE = 1e-30

    def __init__(
        self, jumps: Any, means: Any, longest: int | None = None, negligible: float | None = None
    ) -> None:
        self._set_parameters(jumps, longest, negligible, means=means)

    @staticmethod
    def _recurrence(parameters: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.special import gammainc

        return -parameters[0], parameters[0] / (counts + 1), gammainc(counts[-1], parameters[0])


class NegativeBinomialDurations(CountDurations):
    """An HSMM whose sojourn times are 1 plus a negative binomial count.

    A count with mean m has variance m + m² / size. A size of 1 gives the geometric sojourn times
    of a transition matrix, and a large one approaches the Poisson.
    The other arguments are those of `PoissonDurations`. Since this tail is nearly geometric,
    `negligible` is 1e-9 where that has 1e-30.

    >>> import markovia as mk
    >>> sojourns = NegativeBinomialDurations([[0, 1], [1, 0]], means=[4, 9], sizes=[1, 3])
    >>> model = mk.HMM([1, 0], sojourns, mk.Poisson([1, 5]))
    >>> round(float(np.exp(model.path_log_probability([0, 1]))), 6)
    0.25
    """

    _NEGLIGIBLE = 1e-9
    sizes: Floats

    def __init__(
        self,
        jumps: Any,
        means: Any,
        sizes: Any = 1.0,
        longest: int | None = None,
        negligible: float | None = None,
    ) -> None:
        self._set_parameters(jumps, longest, negligible, means=means, sizes=sizes)

    def domains(self) -> dict[str, Domain]:
        sizes = restricted(_Above(0, _LOG_BOUNDS[1]), self._leaves & (self.means > 1))
        return super().domains() | {"sizes": sizes}

    @staticmethod
    def _recurrence(parameters: Floats, counts: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.special import betainc

        mean, size = parameters
        probability = mean / (mean + size)
        ratios = (counts + size) / (counts + 1) * probability
        return -size * np.log1p(mean / size), ratios, betainc(counts[-1], size, probability)
