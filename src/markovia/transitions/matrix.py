"""A constant matrix, dense or sparse."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from markovia.chain.matrices import entry_rows, is_sparse, sparse, transition_matrix
from markovia.chain.simulation import walk
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Floats, Ints
from markovia.engine import Graph, Moves
from markovia.transitions.base import Transitions


@lru_cache(maxsize=64)
def graph_of(pattern: bytes, n_states: int) -> Graph:
    """The graph of a square array of flags. A fit asks for the same one at every step."""
    return Graph(n_states, *np.frombuffer(pattern, bool).reshape(n_states, -1).nonzero())


class DenseMatrix(Transitions):
    """(states, states) probabilities whose rows sum to 1."""

    probabilities: Floats

    def __init__(self, probabilities: Any) -> None:
        matrix = transition_matrix(probabilities)
        self._set(probabilities=matrix, n_states=len(matrix))

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": SIMPLEX}

    @cached_property
    def _moves(self) -> Moves:
        allowed = self.probabilities > 0
        graph = graph_of(allowed.tobytes(), self.n_states)
        return Moves(graph, np.log(self.probabilities[allowed]))

    def moves(self, encoded: Any) -> Moves:
        return self._moves

    def counts(self, statistics: Statistics) -> Floats:
        """(states, states) from the count of each edge."""
        counts = np.zeros_like(self.probabilities)
        counts[self.probabilities > 0] = statistics
        return counts

    def updated(self, statistics: Statistics, frozen: Frozen) -> Self:
        counts = self.counts(statistics)
        totals = counts.sum(axis=1, keepdims=True)
        rows = np.divide(counts, totals, out=self.probabilities.copy(), where=totals > 0)
        return type(self)(**self.restored({"probabilities": rows}, frozen))

    def reordered(self, order: Ints) -> Self:
        matrix = self.probabilities[np.ix_(order, order)]
        return type(self)(matrix / matrix.sum(axis=1, keepdims=True))

    def sample(
        self, start: Floats, steps: int, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Ints:
        return walk(self.probabilities, start, steps, rng)

    def state_matrix(self) -> Any:
        return self.probabilities


class SparseMatrix(Transitions):
    """A SciPy sparse matrix whose rows sum to 1. Its parameters are the stored entries."""

    matrix: Any

    def __init__(self, matrix: Any) -> None:
        matrix = transition_matrix(matrix)
        self._set(matrix=matrix, n_states=matrix.shape[0])

    @cached_property
    def _moves(self) -> Moves:
        graph = Graph(self.n_states, entry_rows(self.matrix), self.matrix.indices)
        return Moves(graph, log(self.matrix.data))

    def moves(self, encoded: Any) -> Moves:
        return self._moves

    def updated(self, statistics: Statistics, frozen: Frozen) -> Self:
        rows = self._moves.graph.sources
        totals = np.bincount(rows, statistics, self.n_states)[rows]
        entries = np.divide(statistics, totals, out=self.matrix.data.copy(), where=totals > 0)
        return type(self)(sparse((entries, self.matrix.indices, self.matrix.indptr)))

    def sample(
        self, start: Floats, steps: int, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Ints:
        return walk(self.matrix, start, steps, rng)

    def state_matrix(self) -> Any:
        return self.matrix


def as_operator(transitions: Any) -> Transitions:
    """The operator for what users pass as `transitions`."""
    if isinstance(transitions, Transitions):
        return transitions
    return SparseMatrix(transitions) if is_sparse(transitions) else DenseMatrix(transitions)
