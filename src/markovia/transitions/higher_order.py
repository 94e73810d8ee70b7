"""Higher-order transitions, as a first-order chain on histories of states.

The construction is that of Zucchini, MacDonald and Langrock (2016) for second-order HMMs.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.checks import probabilities as distributions
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions.base import MAX_EDGES, Transitions, count_matrix, proportions

_MAX_ORDER = 16


class _Histories(NamedTuple):
    """The histories in table order: any short ones that open a sequence, then the full ones."""

    states: Ints
    """(histories, order) oldest first, and -1 before a sequence's beginning."""
    expanded: Ints
    """(histories,) the expanded state of each. These are sorted by the latest state, then by the
    one before, so that Viterbi breaks ties as it does with a matrix."""
    successors: Ints
    """(histories, states) the expanded state that each next state leads to."""
    state_of: Ints
    initial: Ints
    """(states,) the expanded state in which a sequence begins."""


@lru_cache(maxsize=8)
def _histories(count: int, order: int, has_opening: bool) -> _Histories:
    lengths = range(1 if has_opening else order, order + 1)
    tables = [np.indices((count,) * length).reshape(length, -1).T for length in lengths]
    padded = (np.pad(t, ((0, 0), (order - t.shape[1], 0)), constant_values=-1) for t in tables)
    states = np.vstack(list(padded))
    digit_values = (count + 1) ** np.arange(order)
    keys = (states + 1) @ digit_values
    ranked, symbols = np.sort(keys), np.arange(1, count + 1)
    successors = ranked.searchsorted(keys[:, None] // (count + 1) + symbols * digit_values[-1])
    first_keys = symbols * (digit_values[-1] if has_opening else digit_values.sum())
    state_of, initial = ranked // digit_values[-1] - 1, ranked.searchsorted(first_keys)
    return _Histories(states, ranked.searchsorted(keys), successors, state_of, initial)


@lru_cache(maxsize=8)
def _graph(pattern: bytes, count: int, order: int, has_opening: bool) -> TransitionGraph:
    histories = _histories(count, order, has_opening)
    allowed = np.frombuffer(pattern, bool).reshape(histories.successors.shape)
    sources = histories.expanded[allowed.nonzero()[0]]
    return TransitionGraph(len(allowed), sources, histories.successors[allowed])


def _check_size(n_states: int, order: Any) -> None:
    """Refuse an order whose table would be too large."""
    order = whole_number(order, "the order", 1, _MAX_ORDER)
    whole_number(n_states ** (order + 1), f"states to the power {order + 1}", 1, MAX_EDGES)


class HigherOrderTransitions(Transitions):
    """Transitions of a higher order: the next state depends on the last few.

    Args:
        probabilities: one axis for each remembered state, the oldest first, and a last for the
            next state. For order 2, `probabilities[h, i, j]` is P(j | h, then i).
        opening: tables of order 1, 2, ... for the transitions before the history is full;
            for order 2, one matrix. Without it, a sequence has always been in its first state.

    >>> import markovia as mk
    >>> twice_each = HigherOrderTransitions([[[0, 1], [0, 1]], [[1, 0], [1, 0]]])
    >>> mk.HMM([1, 0], twice_each, mk.Poisson([1, 5])).sample(6).states
    array([0, 1, 1, 0, 0, 1])
    """

    probabilities: Floats
    opening: Floats | None
    """(histories, states) the rows of those tables, one under another."""
    order: int
    _histories: _Histories
    _rows: Floats
    """(histories, states)"""

    def __init__(self, probabilities: Any, opening: Any = None) -> None:
        table = distributions(probabilities, "probabilities", tuple(range(1, 33)))
        count, order = len(table), table.ndim - 1
        if not order or set(table.shape) != {count}:
            raise ValueError(
                "probabilities needs an axis of states for each step of memory, and one more, "
                f"such as (states, states, states), but has shape {table.shape}"
            )
        _check_size(count, order)
        rows = table.reshape(-1, count)
        if opening is not None:
            size = sum(count**length for length in range(1, order))
            try:
                stacked = np.concatenate([np.ravel(each) for each in opening]).reshape(size, count)
            except (TypeError, ValueError):
                raise ValueError(
                    f"opening needs a table for each lower order: {size} rows of {count} in all"
                ) from None
            opening = distributions(stacked, "opening", 2)
            rows = np.vstack((opening, rows))
        histories = _histories(count, order, opening is not None)
        self._set(probabilities=table, opening=opening, order=order, n_states=count)
        self._set(state_of=histories.state_of, _histories=histories, _rows=rows)

    @classmethod
    def like(cls, matrix: Floats, order: int) -> Self:
        """The operator that equals this first-order matrix."""
        count = len(matrix)
        _check_size(count, order)
        states = _histories(count, order, False).states
        is_first = np.logical_and.accumulate(states == states[:, :1], axis=1)[:, 1:]
        is_possible = (is_first | (matrix[states[:, :-1], states[:, 1:]] > 0)).all(1, keepdims=True)
        # An impossible history gets one certain transition, so that it adds no free parameter.
        certain = np.eye(count)[(matrix > 0).argmax(axis=1)]
        rows = np.where(is_possible, matrix[states[:, -1]], certain[states[:, -1]])
        return cls(rows.reshape((count,) * (order + 1)))

    @cached_property
    def _weights(self) -> TransitionWeights:
        allowed = self._rows > 0
        graph = _graph(allowed.tobytes(), self.n_states, self.order, self.opening is not None)
        return TransitionWeights(graph, np.log(self._rows[allowed]))

    def log_start(self, start: Floats) -> Floats:
        logs = np.full((*start.shape[:-1], len(self._rows)), -np.inf)
        logs[..., self._histories.initial] = log(start)
        return logs

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": SIMPLEX} | ({} if self.opening is None else {"opening": SIMPLEX})

    def axes(self, name: str) -> Axes:
        if name == "opening":
            return range(len(self._rows) - self.n_states**self.order), STATE
        return (STATE,) * (self.order + 1)

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        rows = proportions(count_matrix(self._rows, statistics), self._rows)
        return self.replace(**self.with_frozen(self._by_name(rows), frozen))

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return self._by_name(log_gradient(count_matrix(self._rows, statistics), self._rows))

    def _by_name(self, rows: Floats) -> dict[str, Floats]:
        """Arrays like the parameters, from one like `_rows`."""
        n_opening = len(rows) - self.n_states**self.order
        full = {"probabilities": rows[n_opening:].reshape(self.probabilities.shape)}
        return full | ({"opening": rows[:n_opening]} if n_opening else {})

    def reordered(self, order: Ints) -> Self:
        count, tables, first = self.n_states, [], 0
        for length in range(self.order if self.opening is None else 1, self.order + 1):
            table = self._rows[first : first + count**length].reshape((count,) * (length + 1))
            table = table[np.ix_(*[order] * table.ndim)]
            tables.append(table / table.sum(axis=-1, keepdims=True))
            first += count**length
        return type(self)(tables[-1], tables[:-1] or None)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = [str(state) for state in states]
        histories = self._histories.states.tolist()
        rows = [", ".join(names[at] if at >= 0 else "·" for at in past) for past in histories]
        return [
            Table(
                f"transitions of order {self.order}",
                rows,
                states,
                self._rows,
                "after",
                are_probabilities=True,
            )
        ]

    def state_matrix(self) -> Any:
        raise ValueError(
            "these transitions depend on earlier states, so the states alone are no Markov chain; "
            "model.transitions.probabilities has the table"
        )
