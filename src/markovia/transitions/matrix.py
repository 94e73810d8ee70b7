"""A constant transition matrix, dense or sparse."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.chain.matrices import entry_rows, is_sparse, normalised, sparse, transition_matrix
from markovia.chain.matrices import frozen as read_only
from markovia.chain.simulation import walk
from markovia.core.checks import numbers
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain, Simplex
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions.base import Transitions, count_matrix, proportions
from markovia.transitions.per_step import PerStepTransitions


class ConstantMatrix(Transitions):
    """Transitions whose parameters are the entries of one matrix, which the constructor takes."""

    _matrix: Any

    def state_matrix(self) -> Any:
        return self._matrix

    def reordered(self, order: Ints) -> Self:
        return type(self)(normalised(self._matrix[order][:, order]))

    def sample(
        self, start: Floats, steps: int, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Ints:
        return walk(self._matrix, start, steps, rng)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        return [Table("transitions", states, states, self._matrix, are_probabilities=True)]


class DenseMatrix(ConstantMatrix):
    """(states, states) probabilities whose rows sum to 1."""

    probabilities: Floats

    def __init__(self, probabilities: Any) -> None:
        matrix = transition_matrix(probabilities)
        self._set(probabilities=matrix, _matrix=matrix, n_states=len(matrix))

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": SIMPLEX}

    def axes(self, name: str) -> Axes:
        return STATE, STATE

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        counts = count_matrix(self.probabilities, statistics)
        return {"probabilities": log_gradient(counts, self.probabilities)}

    def update(self, counts: Floats) -> dict[str, Any]:
        return {"probabilities": proportions(counts, self.probabilities)}

    def _rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Any]) -> Self:
        return type(self)(own.get("probabilities", self.probabilities))


class _SparseSimplex(Simplex):
    """The domain of a sparse matrix's entries: a distribution for each of `rows`, end to end."""

    def __init__(self, rows: Ints) -> None:
        self.rows = rows

    def _split(self, free: Bools) -> tuple[Ints, Ints]:
        """The free entries but the first of each row, and that first one for each."""
        entries = np.flatnonzero(free)
        firsts = entries[self.rows[entries].searchsorted(self.rows[entries])]
        return entries[entries != firsts], firsts[entries != firsts]

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        if values.ndim == 2:  # Those of several models.
            return np.concatenate(list(map(self.to_vector, values, free)))
        (others, firsts), logs = self._split(free), np.log(np.maximum(values, 1e-300))
        return np.asarray(logs[others] - logs[firsts])

    def from_vector(self, vector: Floats, like: Floats, free: Bools) -> Floats:
        if like.ndim == 2:
            return np.array(list(map(self.from_vector, np.split(vector, len(like)), like, free)))
        logs, maxima = np.where(free, 0.0, -np.inf), np.zeros(self.rows[-1] + 1)
        logs[self._split(free)[0]] = vector
        np.maximum.at(maxima, self.rows, logs)
        return self.with_frozen(np.exp(logs - maxima[self.rows]), like, ~free)

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        if values.ndim == 2:
            return np.concatenate(list(map(self.chain_rule, gradient, values, free)))
        shares = values * free
        total, left = (np.bincount(self.rows, x)[self.rows] for x in (gradient * shares, shares))
        return (shares * (gradient - total / (left + 1e-300)))[self._split(free)[0]]

    def with_frozen(self, new: Floats, old: Floats, frozen: Bools) -> Floats:
        left, total = (np.bincount(self.rows, row * ~frozen)[self.rows] for row in (old, new))
        return np.where(frozen | (total == 0), old, new / np.where(total > 0, total, 1) * left)


class SparseMatrix(ConstantMatrix):
    """A SciPy sparse matrix whose rows sum to 1. Its parameters are the stored entries."""

    matrix: Any
    _graph: TransitionGraph

    def __init__(self, matrix: Any) -> None:
        matrix = transition_matrix(matrix)
        graph = TransitionGraph(matrix.shape[0], entry_rows(matrix), matrix.indices)
        self._set(matrix=matrix, _matrix=matrix, n_states=graph.n_expanded, _graph=graph)

    def domains(self) -> dict[str, Domain]:
        return {"probabilities": _SparseSimplex(self._graph.sources)}

    def _own_parameters(self) -> dict[str, Floats]:
        return {"probabilities": self.matrix.data}

    def _rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Any]) -> Self:
        """An entry that falls to 0 stays stored, so that a fit keeps its shape and its graph."""
        entries = np.array(own.get("probabilities", self.matrix.data), dtype=np.float64)
        matrix = sparse((entries, self.matrix.indices, self.matrix.indptr), self.matrix.shape)
        transition_matrix(matrix)  # Only to check it.
        new = object.__new__(type(self))
        new._set(matrix=read_only(matrix), _matrix=matrix, _graph=self._graph)
        new._set(n_states=self.n_states)
        return new

    @cached_property
    def _weights(self) -> TransitionWeights:
        return TransitionWeights(self._graph, log(self.matrix.data))

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return {"probabilities": log_gradient(statistics, self.matrix.data)}

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        rows = self._graph.sources
        totals = np.bincount(rows, statistics)[rows]
        entries = np.divide(statistics, totals, out=self.matrix.data.copy(), where=totals > 0)
        return self._rebuilt(self.with_frozen({"probabilities": entries}, frozen), {})


def as_operator(transitions: Any) -> Transitions:
    """The operator for what users pass as `transitions`."""
    if isinstance(transitions, Transitions):
        return transitions
    if is_sparse(transitions):
        return SparseMatrix(transitions)
    table = numbers(transitions, "transitions", (2, 3))
    return DenseMatrix(table) if table.ndim == 2 else PerStepTransitions(table)
