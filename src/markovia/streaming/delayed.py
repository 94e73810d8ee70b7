"""What later rows of a stream say of earlier ones: fixed-lag smoothing and online Viterbi."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.engine import TransitionGraph
from markovia.streaming import kernels
from markovia.streaming.gaps import NO_ROWS
from markovia.streaming.kernels import Rows
from markovia.streaming.recent import saved_array


class AbsentRows:
    """Which of the rows that wait for a result stand for absent steps, and so get none."""

    def __init__(self) -> None:
        self.rows = NO_ROWS

    def add(self, rows: Ints) -> None:
        self.rows = np.append(self.rows, rows)

    def left_out(self, results: Array, *, is_final: bool) -> Array:
        """Of results for the first rows, those for given rows. Rows wait no more if `is_final`."""
        if not len(self.rows):
            return results
        absent, later = np.split(self.rows, [self.rows.searchsorted(len(results))])
        self.rows = later - len(results) if is_final else self.rows
        return np.delete(results, absent, axis=0)

    def saved(self) -> Ints:
        return self.rows.copy()

    def restore(self, saved: Any) -> None:
        self.rows = NO_ROWS if saved is None else saved_array(saved, (len(saved),), np.int64)
        if (np.diff(self.rows, prepend=-1) < 1).any():
            raise ValueError("its absent rows are out of order")


class FixedLagSmoother:
    """Each row's state probabilities, once `lag` more rows have come."""

    def __init__(self, graph: TransitionGraph, state_of: Ints, lag: int, varies: bool) -> None:
        self.graph, self.n_states = kernels.packed_graph(graph.reversed, state_of), state_of[-1] + 1
        self.lag, self.varies, self.work = lag, varies, kernels.new_work(np.zeros(len(state_of)))
        self.widths = 2 * graph.n_edges, self.n_states, len(state_of)
        """The columns of the saved weights, log emissions and log filters."""
        self.waiting: Rows | None = None
        self.absent = AbsentRows()

    def add(self, rows: Rows, absent: Ints) -> Floats:
        """(rows, states) of those that have now waited long enough."""
        weights, log_emissions, log_filters = rows
        if (old := self.waiting) is not None:
            if len(absent):  # The first rows follow no gap.
                self.absent.add(absent + len(old[-1]))
            weights = np.concatenate((old[0], weights)) if self.varies else weights
            log_emissions, log_filters = map(np.concatenate, zip(old[1:], rows[1:], strict=True))
        ready = max(len(log_filters) - self.lag, 0)
        later_weights = weights[ready:].copy() if self.varies else weights
        self.waiting = later_weights, log_emissions[ready:].copy(), log_filters[ready:].copy()
        smoothed = self._smoothed((weights, log_emissions, log_filters), ready)
        return self.absent.left_out(smoothed, is_final=True)

    def pending(self) -> Floats:
        """(rows, states) of those that still wait, given all so far."""
        if self.waiting is None:
            return np.empty((0, self.n_states))
        smoothed = self._smoothed(self.waiting, len(self.waiting[-1]))
        return self.absent.left_out(smoothed, is_final=False)

    def _smoothed(self, rows: Rows, count: int) -> Floats:
        probabilities = np.empty((count, self.n_states))
        kernels.smooth(self.work, self.graph, rows, self.lag, probabilities)
        return probabilities

    def saved(self) -> list[Floats] | None:
        """A saved row of weights holds their logarithms, and then the weights themselves."""
        if self.waiting is None:
            return None
        weights, *logs = self.waiting
        return [weights[:, :2].reshape(len(weights), -1), *logs]

    def restore(self, saved: Any) -> None:
        self.waiting = None
        if saved is not None:
            n_rows = len(saved[-1])
            n_weights = n_rows if self.varies else 1
            shapes = zip((n_weights, n_rows, n_rows), self.widths, strict=True)
            weights, *logs = (saved_array(*pair) for pair in zip(saved, shapes, strict=True))
            self.waiting = kernels.packed_weights(np.hsplit(weights, 2)[0]), *logs


class OnlineViterbi:
    """Viterbi's path, up to where all the surviving paths merge (Šrámek et al., 2007)."""

    def __init__(self, graph: Ints, state_of: Ints, log_start: Floats) -> None:
        self.graph, self.state_of, self.work = graph, state_of, kernels.new_work(log_start)
        self.scores, self.roots = self.work[0, :, 0], np.zeros((2, len(state_of)), np.int64)
        self.undecided: list[Ints] = []
        """(rows, expanded states) the back-pointers of the rows that are not yet decided."""
        self.absent = AbsentRows()

    def skip(self, factors: Iterable[Floats]) -> None:
        """Cross absent steps by max-plus powers of the transitions. They take one row in all."""
        pointers = np.arange(len(self.scores))
        for power in factors:
            paths = self.scores[:, None] + power
            self.scores[:], pointers = paths.max(axis=0) - paths.max(), pointers[paths.argmax(0)]
        if self.undecided:
            self.absent.add(np.array([sum(map(len, self.undecided))]))
            self.undecided.append(pointers[None])
            self.roots[0] = self.roots[0, pointers]

    def add(self, rows: Rows, is_first: bool, absent: Ints) -> Ints:
        """The states of the rows that have become certain."""
        if len(absent):
            self.absent.add(absent + sum(map(len, self.undecided)))
        pointers = np.empty(rows[-1].shape, np.int64)
        kernels.extend_paths(self.work, is_first, self.graph, rows, self.roots, pointers)
        survivors = np.flatnonzero(self.scores > -np.inf)
        oldest = self.state_of[self.roots[0, survivors]]
        must_wait = bool(self.undecided) and (oldest != oldest[0]).any()
        self.undecided.append(pointers)
        # Tracing back only once the oldest row is decided keeps a long wait from costing more.
        if must_wait:
            return survivors[:0]
        pointers, roots = np.concatenate(self.undecided), np.zeros_like(survivors)
        states = np.empty(len(pointers), np.int64)
        agreed = kernels.trace(pointers, self.state_of, survivors.copy(), states, roots)
        self.roots[0, survivors] = roots
        self.undecided = [pointers[agreed:].copy()] if agreed < len(pointers) else []
        return self.absent.left_out(states[:agreed], is_final=True)

    def pending(self) -> Ints:
        """The states of the undecided rows, if the stream ends here."""
        pointers = self._pointers()
        states, end = np.empty(len(pointers), np.int64), np.array([self.scores.argmax()])
        kernels.trace(pointers, self.state_of, end, states, end.copy())
        return self.absent.left_out(states, is_final=False)

    def _pointers(self) -> Ints:
        return np.concatenate([self.roots[:0], *self.undecided])

    def saved(self) -> list[Any]:
        return [self.scores.copy(), self.roots[0].copy(), self._pointers()]

    def restore(self, saved: Any) -> None:
        (scores, roots, pointers), count = saved, len(self.state_of)
        self.scores[:] = saved_array(scores, (count,))
        self.roots[0] = saved_array(roots, (count,), np.int64)
        pointers = saved_array(pointers, (len(pointers), count), np.int64)
        if len(pointers) and not 0 <= pointers.min() <= pointers.max() < count:
            raise ValueError("the saved paths do not fit the model")
        self.undecided = [pointers] if len(pointers) else []
