"""Emission log-likelihoods that were computed elsewhere, such as by a neural network."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.parameters import Frozen, Parametric
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.tables.table import matching
from markovia.emissions.base import Covariates, Emissions
from markovia.emissions.marginals import Marginals
from markovia.emissions.observations import as_columns, encoded_codes, refuse

MAX_STATES = 1_000_000
_UNOBSERVED = "a table of log densities does not say what was observed, so it has nothing to {}"


class LogDensities(Emissions):
    """The data is itself a (steps, states) table of log P(observation | state).

    Minus infinity rules a state out, and a row of NaN is missing. From a classifier's
    log P(state | observation), first subtract the log of each state's frequency in its training
    data. Columns that are named after the model's states are matched to them, in whatever order.
    `order` gives the column of each state; by default, they come in turn.

    >>> import markovia as mk
    >>> hmm = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], LogDensities(2))
    >>> hmm.decode(np.log([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1]])).states
    array([0, 0, 0])
    """

    order: tuple[int, ...] | None
    _columns: Ints

    def __init__(self, n_states: int, order: Any = None) -> None:
        count = whole_number(n_states, "n_states", 1, MAX_STATES)
        if order is not None:
            order = tuple(whole_number(at, "a column in order", 0, count - 1) for at in order)
            if len(order) != count:
                raise ValueError(f"order needs a column for each of the {count} states")
        is_default = order == tuple(range(count))
        self._set(n_states=count, n_columns=count, order=None if is_default else order)
        self._set(_columns=np.array(order or range(count)))

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        return cls(n_states).matched(range(n_states), data.columns or ())

    def matched(self, states: Sequence[Label], names: Sequence[str]) -> Self:
        """With each state reading the column of its name, if these columns are so named."""
        order = self._positions(states, names) if len(names) == self.n_columns else None
        return self if order is None else type(self)(self.n_states, order)

    def columns_among(self, states: Sequence[Label], names: Sequence[str]) -> list[str] | None:
        """The columns named after the states, in the order in which this family reads them."""
        if (positions := self._positions(states, names)) is None:
            return None
        return [names[positions[state]] for state in np.argsort(self._columns)]

    def _positions(self, states: Sequence[Label], names: Sequence[str]) -> list[int] | None:
        """The column named after each state. None if the columns are to be taken in turn."""
        if all(name == str(at) for at, name in enumerate(names)):  # pandas' names for no names.
            return None
        matches = [matching(str(state), names) for state in states]
        positions = [match[0] for match in matches if len(match) == 1]
        if len(set(positions)) == len(states):
            return positions
        for state, match, column in zip(states, matches, self._columns, strict=True):
            if isinstance(state, str) and match and column not in match:
                raise ValueError(
                    f"the column {names[match[0]]!r} is named after a state, but not every state "
                    f"has a column: the states are {listing(states)}; the columns, {listing(names)}"
                )
        return None

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        values = as_columns(data.values, self.n_columns)
        if not values.max() < np.inf:
            missing = np.isnan(values)
            wrong = (values == np.inf) | (missing & ~missing.all(axis=1, keepdims=True))
            refuse(wrong, values, "is not a log density", "only a whole row can be missing")
        return values

    def log_density(self, values: Floats) -> Floats:
        return values.copy(order="F") if self.order is None else values[:, self.order]

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return ()

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        return {}

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        return {}

    def reordered(self, order: Ints) -> Self:
        return type(self)(len(order), self._columns[order])

    def sort_keys(self) -> Floats:
        """Each state is tied to its column, so a fit leaves them as they are."""
        return encoded_codes(self.n_states)

    def continuous_columns(self) -> Sequence[int]:
        return ()

    def features(self, values: Floats) -> Floats:
        finite = np.nan_to_num(values, neginf=-1e300)
        return np.asarray(np.exp(finite - finite.max(axis=1, keepdims=True)))

    def marginals(self, values: Floats) -> Marginals:
        raise ValueError(_UNOBSERVED.format("forecast but the states"))

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        raise ValueError(_UNOBSERVED.format("sample; model.chain.sample draws the states"))


def has_fixed_states(family: Parametric) -> bool:
    """Whether the data's columns say which state is which, so that none can be split or renamed."""
    return isinstance(family, LogDensities) or any(map(has_fixed_states, family.parts().values()))
