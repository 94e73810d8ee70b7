"""Elimination without subtraction of a sparse system, in floats or in wide numbers."""

import numpy as np

from markovia.chain.matrices import Matrix, sparse
from markovia.chain.solvers.dense import DenseFactors
from markovia.chain.solvers.extended import over, plus, times, widened
from markovia.chain.solvers.ordering import Plan
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints

Rows = tuple[Array, Array, Array]


class SparseFactors:
    """D - W as (I - lower) pivots (I - upper), with a dense core unless the numbers are wide."""

    def __init__(self, moves: Matrix, exits: Floats, plan: Plan, wide: bool = False) -> None:
        self.plan = plan = plan.without_core() if wide else plan
        self.convert = convert = widened if wide else np.array
        size, count = len(exits), len(exits) - plan.core
        leaving = sparse(moves[plan.order][:, plan.order])
        rows, columns = ((m.indptr, m.indices, convert(m.data)) for m in (leaving, leaving.tocsc()))
        remaining = convert(exits[plan.order])
        self.entries = np.empty((len(plan.neighbours), 2), remaining.dtype)
        """For each neighbour, its entry in `upper` and in `lower`."""
        self.pivots = np.empty(count, remaining.dtype)
        factors = plan.begins, plan.neighbours, self.entries, self.pivots
        work, queues = np.zeros((size, 2), remaining.dtype), np.full((3, size), -1)
        _eliminate(rows, columns, remaining, factors, work, queues)
        self.core = None
        if plan.core:
            core = leaving[count:, count:]
            core.resize(plan.core, plan.core + 1)
            table = core.toarray()
            table[:, -1] = remaining[count:]
            _fold_into_core(factors, queues[2], table)
            self.core = DenseFactors(table)

    def solve(self, sources: Floats, left: bool = False) -> Array:
        """The solution for (size,) or (size, columns) right-hand sides."""
        order, begins, neighbours = self.plan
        factors, count = (begins, neighbours, self.entries, self.pivots), len(self.pivots)
        values = self.convert(sources[order].reshape(len(order), -1))
        _forward(factors, int(not left), values)
        if self.core:
            values[count:] = self.core.solve(values[count:], left)
        _backward(factors, int(left), values)
        solution = np.empty_like(values)
        solution[order] = values
        return solution.reshape(sources.shape)


Factors = tuple[Ints, Array, Array, Array]


@lean_kernel
def _eliminate(
    rows: Rows, columns: Rows, exits: Array, factors: Factors, work: Array, queues: Ints
) -> None:
    """Crout's order: a state's row and column gather what earlier states passed on to them.

    Each earlier state queues at its next neighbour, and `cursors` is that neighbour's place.
    """
    begins, neighbours, entries, pivots = factors
    firsts, nexts, cursors = queues[0], queues[1], queues[2]
    for state in range(len(pivots)):
        for side, (starts, others, weights) in enumerate((rows, columns)):
            for at in range(starts[state], starts[state + 1]):
                work[others[at], side] = weights[at]
        earlier = firsts[state]
        while earlier >= 0:
            following, here, end = nexts[earlier], cursors[earlier], begins[earlier + 1]
            onward = times(entries[here, 0], pivots[earlier])
            inward = times(entries[here, 1], pivots[earlier])
            for at in range(np.uint64(here + 1), np.uint64(end)):
                other = neighbours[at]
                work[other, 0] = plus(work[other, 0], times(inward, entries[at, 0]))
                work[other, 1] = plus(work[other, 1], times(onward, entries[at, 1]))
            _queue(earlier, here + 1, end, neighbours, queues)
            earlier = following
        pivot = exits[state]
        for at in range(begins[state], begins[state + 1]):
            pivot = plus(pivot, work[neighbours[at], 0])
        pivots[state] = pivot
        for at in range(begins[state], begins[state + 1]):
            other = neighbours[at]
            for side in range(2):
                entries[at, side], work[other, side] = over(work[other, side], pivot), 0
            exits[other] = plus(exits[other], times(entries[at, 1], exits[state]))
        _queue(np.int64(state), begins[state], begins[state + 1], neighbours, queues)


@lean_kernel
def _queue(state: np.int64, at: int, end: int, neighbours: Array, queues: Ints) -> None:
    firsts, nexts, cursors = queues[0], queues[1], queues[2]
    cursors[state] = at
    if at < end:
        nexts[state], firsts[neighbours[at]] = firsts[neighbours[at]], state


@lean_kernel
def _fold_into_core(factors: Factors, cursors: Ints, table: Floats) -> None:
    """Add to the core's moves those that pass through eliminated states."""
    begins, neighbours, entries, pivots = factors
    count = np.uint64(len(pivots))
    for state in range(len(pivots)):
        begin, end = np.uint64(cursors[state]), np.uint64(begins[state + 1])
        for source in range(begin, end):
            weight = entries[source, 1] * pivots[state]
            if weight:
                row = table[neighbours[source] - count]
                for at in range(begin, end):
                    row[neighbours[at] - count] += weight * entries[at, 0]


@lean_kernel
def _forward(factors: Factors, side: int, values: Array) -> None:
    begins, neighbours, entries, pivots = factors
    for state in range(len(pivots)):
        for column in range(values.shape[1]):
            value = values[state, column]
            for at in range(begins[state], begins[state + 1]):
                passed = times(entries[at, side], value)
                values[neighbours[at], column] = plus(values[neighbours[at], column], passed)
            values[state, column] = over(value, pivots[state])


@lean_kernel
def _backward(factors: Factors, side: int, values: Array) -> None:
    begins, neighbours, entries, pivots = factors
    for state in range(len(pivots) - 1, -1, -1):
        for column in range(values.shape[1]):
            value = values[state, column]
            for at in range(begins[state], begins[state + 1]):
                value = plus(value, times(entries[at, side], values[neighbours[at], column]))
            values[state, column] = value
