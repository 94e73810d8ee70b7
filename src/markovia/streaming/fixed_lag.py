"""What later rows of a stream say of earlier ones."""

from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph
from markovia.streaming import steps


class Rows(NamedTuple):
    """Some rows of a stream, as the kernels take them."""

    moves: Floats
    """(rows, 2 * edges), or one row for them all."""
    evidence: Floats
    """(rows, states)"""
    filters: Floats
    """(rows, slots) logarithms."""


class Smoother:
    """Each row's probabilities, once `lag` more rows have come."""

    def __init__(self, graph: TransitionGraph, owners: Ints, lag: int, varies: bool) -> None:
        self.edges, self.owners, self.lag = steps.packed(graph.reversed), owners, lag
        self.varies, self.work = varies, np.empty((3, len(owners)))
        self.waiting: Rows | None = None

    def add(self, rows: Rows) -> Floats:
        """(rows, states) of those that have now waited long enough."""
        if (old := self.waiting) is not None:
            moves = np.concatenate((old.moves, rows.moves)) if self.varies else rows.moves
            rows = Rows(moves, *map(np.concatenate, zip(old[1:], rows[1:], strict=True)))
        ready = max(len(rows.filters) - self.lag, 0)
        moves = rows.moves[ready:].copy() if self.varies else rows.moves
        self.waiting = Rows(moves, rows.evidence[ready:].copy(), rows.filters[ready:].copy())
        return self._smoothed(rows, ready)

    def rest(self) -> Floats:
        """(rows, states) of those that still wait, given all so far."""
        if self.waiting is None:
            return np.empty((0, self.owners[-1] + 1))
        return self._smoothed(self.waiting, len(self.waiting.filters))

    def _smoothed(self, rows: Rows, count: int) -> Floats:
        chances = np.empty((count, rows.evidence.shape[1]))
        steps.smooth(self.work, self.edges, self.owners, *rows, self.lag, chances)
        return chances

    def saved(self) -> list[Floats] | None:
        return None if self.waiting is None else list(self.waiting)

    def restore(self, saved: Any) -> None:
        self.waiting = None if saved is None else Rows(*map(np.array, saved))


class Decoder:
    """Viterbi's path, as far as every path that could still win agrees with it."""

    def __init__(self, edges: Ints, owners: Ints, log_start: Floats) -> None:
        self.edges, self.owners = edges, owners
        self.work = np.tile(log_start, (3, 1))
        self.roots = np.zeros((2, len(owners)), np.int64)
        self.doubtful: list[Ints] = []
        """(rows, slots) pointers, for the rows that are not yet decided."""

    def add(self, rows: Rows, opens: bool) -> Ints:
        """The states of the rows that have become certain."""
        pointers = np.empty(rows.filters.shape, np.int64)
        steps.extend_paths(
            self.work, opens, self.edges, self.owners, *rows[:2], self.roots, pointers
        )
        alive = np.flatnonzero(self.work[0] > -np.inf)
        oldest = self.owners[self.roots[0, alive]]
        is_stuck = bool(self.doubtful) and (oldest != oldest[0]).any()
        self.doubtful.append(pointers)
        # Looking back only when the oldest row is settled keeps a long doubt from costing more.
        if is_stuck:
            return alive[:0]
        pointers, roots = np.concatenate(self.doubtful), np.zeros_like(alive)
        states = np.empty(len(pointers), np.int64)
        agreed = steps.trace(pointers, self.owners, alive.copy(), states, roots)
        self.roots[0, alive] = roots
        self.doubtful = [pointers[agreed:].copy()] if agreed < len(pointers) else []
        return states[:agreed]

    def rest(self) -> Ints:
        """The states of the undecided rows, if the stream ends here."""
        pointers = self._pointers()
        states, end = np.empty(len(pointers), np.int64), np.array([self.work[0].argmax()])
        steps.trace(pointers, self.owners, end, states, end.copy())
        return states

    def _pointers(self) -> Ints:
        return np.concatenate([self.roots[:0], *self.doubtful])

    def saved(self) -> list[Any]:
        return [self.work[0].copy(), self.roots[0].copy(), self._pointers()]

    def restore(self, saved: Any) -> None:
        self.work[0], self.roots[0], pointers = saved
        if len(pointers) and not 0 <= pointers.min() <= pointers.max() < len(self.owners):
            raise ValueError("the saved paths do not fit the model")
        self.doubtful = [np.array(pointers, np.int64)] if len(pointers) else []
