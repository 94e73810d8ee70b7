"""Evidence that was worked out elsewhere."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.emissions.base import Emissions, as_columns, refuse
from markovia.emissions.marginals import Marginals
from markovia.sequences import Sequences

_UNKNOWN = "a table of log densities does not say what was observed, so it has nothing to {}"


class LogDensities(Emissions):
    """The data is itself a (steps, states) table of log P(observation | state).

    Minus infinity rules a state out, and a row of NaN is missing. From a classifier's
    log P(state | observation), first subtract the log of each state's share in its training data.

    Args:
        order: the column of each state; by default, they come in turn.

    >>> import markovia as mk
    >>> hmm = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], LogDensities(2))
    >>> hmm.decode(np.log([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1]])).states
    array([0, 0, 0])
    """

    order: tuple[int, ...] | None

    def __init__(self, n_states: int, order: Any = None) -> None:
        count = whole_number(n_states, "n_states", 1)
        if order is not None:
            order = tuple(whole_number(at, "a column in order", 0, count - 1) for at in order)
            if len(order) != count:
                raise ValueError(f"order needs a column for each of the {count} states")
        is_plain = order == tuple(range(count))
        self._set(n_states=count, n_columns=count, order=None if is_plain else order)

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        return cls(n_states)

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        values = as_columns(data.values, self.n_columns)
        if not values.max() < np.inf:
            gaps = np.isnan(values)
            wrong = (values == np.inf) | (gaps & ~gaps.all(axis=1, keepdims=True))
            refuse(wrong, values, "is not a log density", "only a whole row can be missing")
        return values

    def log_density(self, values: Floats) -> Floats:
        return values.copy(order="F") if self.order is None else values[:, self.order]

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return ()

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {}

    def reordered(self, order: Ints) -> Self:
        return type(self)(len(order), self.sort_keys()[order, 0].astype(int))

    def sort_keys(self) -> Floats:
        return np.array(self.order or range(self.n_states), dtype=np.float64)[:, None]

    def features(self, values: Floats) -> Floats:
        finite = np.nan_to_num(values, neginf=-1e300)
        return np.asarray(np.exp(finite - finite.max(axis=1, keepdims=True)))

    def marginals(self, values: Floats) -> Marginals:
        raise ValueError(_UNKNOWN.format("forecast but the states"))

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        raise ValueError(_UNKNOWN.format("sample; model.chain.sample draws the states"))
