"""Sparse GTH elimination, in floats or in extended-exponent numbers."""

import numpy as np

from markovia.chain.matrices import Matrix, sparse
from markovia.chain.solvers.dense import DenseFactors
from markovia.chain.solvers.extended import over, plus, times, to_extended
from markovia.chain.solvers.ordering import Ordering
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints

_CSR = tuple[Array, Array, Array]
_Factors = tuple[Ints, Array, Array, Array]


class SparseFactors:
    """D - W as (I - lower) pivots (I - upper), with a dense core unless `extended`."""

    def __init__(
        self, weights: Matrix, exits: Floats, ordering: Ordering, extended: bool = False
    ) -> None:
        self.ordering = ordering = ordering.without_core() if extended else ordering
        self.convert = convert = to_extended if extended else np.array
        size, count = len(exits), len(exits) - ordering.core_size
        permuted = sparse(weights[ordering.order][:, ordering.order])
        by_side = permuted, permuted.tocsc()
        rows, columns = ((side.indptr, side.indices, convert(side.data)) for side in by_side)
        remaining = convert(exits[ordering.order])
        self.entries = np.empty((len(ordering.neighbours), 2), remaining.dtype)
        """For each neighbour, its entry in `upper` and in `lower`."""
        self.pivots = np.empty(count, remaining.dtype)
        factors = ordering.indptr, ordering.neighbours, self.entries, self.pivots
        work, queues = np.zeros((size, 2), remaining.dtype), np.full((3, size), -1)
        _eliminate(rows, columns, remaining, factors, work, queues)
        self.core = None
        if ordering.core_size:
            core = permuted[count:, count:]
            core.resize(ordering.core_size, ordering.core_size + 1)
            table = core.toarray()
            table[:, -1] = remaining[count:]
            _schur_complement(factors, queues[2], table)
            self.core = DenseFactors(table)

    def solve(self, rhs: Floats, left: bool = False) -> Array:
        """The solution for (size,) or (size, columns) right-hand sides."""
        order, indptr, neighbours = self.ordering
        factors, count = (indptr, neighbours, self.entries, self.pivots), len(self.pivots)
        values = self.convert(rhs[order].reshape(len(order), -1))
        _forward_substitute(factors, int(not left), values)
        if self.core:
            values[count:] = self.core.solve(values[count:], left)
        _back_substitute(factors, int(left), values)
        solution = np.empty_like(values)
        solution[order] = values
        return solution.reshape(rhs.shape)


@lean_kernel
def _eliminate(
    rows: _CSR, columns: _CSR, exits: Array, factors: _Factors, work: Array, queues: Ints
) -> None:
    """Crout's method: a state's row and column collect the updates from earlier pivots.

    Each earlier pivot is queued at its next neighbour, whose position is in `cursors`.
    """
    indptr, neighbours, entries, pivots = factors
    heads, nexts, cursors = queues[0], queues[1], queues[2]
    for state in range(len(pivots)):
        for side, (pointers, indices, weights) in enumerate((rows, columns)):
            for at in range(pointers[state], pointers[state + 1]):
                work[indices[at], side] = weights[at]
        earlier = heads[state]
        while earlier >= 0:
            following, here, end = nexts[earlier], cursors[earlier], indptr[earlier + 1]
            upper = times(entries[here, 0], pivots[earlier])
            lower = times(entries[here, 1], pivots[earlier])
            for at in range(np.uint64(here + 1), np.uint64(end)):
                other = neighbours[at]
                work[other, 0] = plus(work[other, 0], times(lower, entries[at, 0]))
                work[other, 1] = plus(work[other, 1], times(upper, entries[at, 1]))
            _enqueue(earlier, here + 1, end, neighbours, queues)
            earlier = following
        pivot = exits[state]
        for at in range(indptr[state], indptr[state + 1]):
            pivot = plus(pivot, work[neighbours[at], 0])
        pivots[state] = pivot
        for at in range(indptr[state], indptr[state + 1]):
            other = neighbours[at]
            for side in range(2):
                entries[at, side], work[other, side] = over(work[other, side], pivot), 0
            exits[other] = plus(exits[other], times(entries[at, 1], exits[state]))
        _enqueue(np.int64(state), indptr[state], indptr[state + 1], neighbours, queues)


@lean_kernel
def _enqueue(state: np.int64, at: int, end: int, neighbours: Array, queues: Ints) -> None:
    heads, nexts, cursors = queues[0], queues[1], queues[2]
    cursors[state] = at
    if at < end:
        nexts[state], heads[neighbours[at]] = heads[neighbours[at]], state


@lean_kernel
def _schur_complement(factors: _Factors, cursors: Ints, table: Floats) -> None:
    """Add to the core's transitions those that pass through eliminated states."""
    indptr, neighbours, entries, pivots = factors
    count = np.uint64(len(pivots))
    for state in range(len(pivots)):
        begin, end = np.uint64(cursors[state]), np.uint64(indptr[state + 1])
        for source in range(begin, end):
            weight = entries[source, 1] * pivots[state]
            if weight:
                row = table[neighbours[source] - count]
                for at in range(begin, end):
                    row[neighbours[at] - count] += weight * entries[at, 0]


@lean_kernel
def _forward_substitute(factors: _Factors, side: int, values: Array) -> None:
    indptr, neighbours, entries, pivots = factors
    for state in range(len(pivots)):
        for column in range(values.shape[1]):
            value = values[state, column]
            for at in range(indptr[state], indptr[state + 1]):
                term = times(entries[at, side], value)
                values[neighbours[at], column] = plus(values[neighbours[at], column], term)
            values[state, column] = over(value, pivots[state])


@lean_kernel
def _back_substitute(factors: _Factors, side: int, values: Array) -> None:
    indptr, neighbours, entries, pivots = factors
    for state in range(len(pivots) - 1, -1, -1):
        for column in range(values.shape[1]):
            value = values[state, column]
            for at in range(indptr[state], indptr[state + 1]):
                value = plus(value, times(entries[at, side], values[neighbours[at], column]))
            values[state, column] = value
