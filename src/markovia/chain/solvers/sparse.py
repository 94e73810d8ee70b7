"""Sparse GTH elimination, in floats or in extended-exponent numbers.

States are ordered by approximate minimum degree (Amestoy, Davis and Duff, 1996) to reduce fill,
until the rest, the core, are so well connected that dense elimination is faster. Work is counted
in sparse multiplications.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import CSR, MAX_CELLS, Matrix, sparse
from markovia.chain.solvers.dense import DenseFactors
from markovia.chain.solvers.extended import over, plus, times, to_extended
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints

MAX_FILL = 80_000_000
MAX_CORE = isqrt(MAX_CELLS)
DENSE_SPEEDUP = 30

_VARIABLE, _DENSE, _ELEMENT, _ABSORBED = range(4)
_Factors = tuple[Ints, Array, Array, Array]


class Ordering(NamedTuple):
    """The elimination order, and the factors' pattern: each pivot's later neighbours, as CSR."""

    order: Ints
    indptr: Ints
    neighbours: Array
    core_size: int
    """How many states are left for dense elimination."""

    def without_core(self) -> "Ordering":
        """The ordering that carries on through the core, one state at a time."""
        later = np.triu_indices(self.core_size, 1)[1] + len(self.indptr) - 1
        ends = self.indptr[-1] + np.arange(self.core_size)[::-1].cumsum()
        neighbours = np.concatenate((self.neighbours, later.astype(np.uint32)))
        return Ordering(self.order, np.concatenate((self.indptr, ends)), neighbours, 0)


def minimum_degree(weights: Matrix, max_work: float) -> Ordering | None:
    """Order a CSR matrix with no diagonal; None if elimination takes too much work or memory."""
    size = weights.shape[0]
    links = sparse((np.ones(weights.nnz, np.bool_), weights.indices, weights.indptr), weights.shape)
    links = sparse(links + links.T)
    tables = np.full((9, size + 1), -1, np.int32)
    indptr = np.zeros(size + 1, np.int64)
    neighbours = np.empty(min(MAX_FILL, size * size // 2) + size, np.int32)
    limits = max(64, 10 * isqrt(size)), float(max_work)
    count = _rank_states(links.indptr, links.indices, limits, tables, indptr, neighbours)
    if count < 0:
        return None
    ranks = tables[0, :size]
    ranks[ranks < 0] = np.arange(count, size)
    indptr, later = indptr[: count + 1], ranks[neighbours[: indptr[count]]]
    pattern = sparse((np.ones(len(later), np.bool_), later, indptr), (count, size))
    pattern.sort_indices()
    return Ordering(np.argsort(ranks), indptr, pattern.indices.view(np.uint32), size - count)


@lean_kernel
def _set_degree(state: np.int64, degree: int | np.int64, tables: Array) -> None:
    """Move a state to the list of those with this degree; to no list if it is -1."""
    degrees, heads, nexts, previous = tables[5], tables[6], tables[7], tables[8]
    if degrees[state] >= 0:
        previous[nexts[state]] = previous[state]
        if previous[state] < 0:
            heads[degrees[state]] = nexts[state]
        else:
            nexts[previous[state]] = nexts[state]
    degrees[state] = degree
    if degree >= 0:
        nexts[state], previous[state] = heads[degree], -1
        previous[heads[degree]] = heads[degree] = state


@lean_kernel
def _rank_states(
    starts: Array, links: Array, limits: tuple[int, float], tables: Array, indptr: Ints, out: Array
) -> int:
    """Rank states until the core is left, and return how many; -1 where a limit would be passed.

    In the quotient graph `links`, an eliminated state remains as an element, which stands for the
    clique that it left. States above `dense_degree` go to the core: updating them is quadratic.
    """
    dense_degree, max_work = limits
    ranks, kinds, ends, marks, external = tables[0], tables[1], tables[2], tables[3], tables[4]
    size, heads = len(starts) - 1, tables[6]
    for state in range(size):
        ends[state] = starts[state + 1]
        kinds[state] = _DENSE if ends[state] - starts[state] > dense_degree else _VARIABLE
        if kinds[state] == _VARIABLE:
            _set_degree(np.int64(state), np.int64(ends[state] - starts[state]), tables)
    degree, work = 0, 0.0
    for rank in range(size):
        while degree < size and heads[degree] < 0:
            degree += 1
        remaining, count = float(size - rank), indptr[rank]
        dense_work = remaining**3 / (3 * DENSE_SPEEDUP)
        if degree == size or (DENSE_SPEEDUP * degree**2 > remaining**2 and remaining <= MAX_CORE):
            return rank if work + dense_work <= max_work and remaining <= MAX_CORE else -1
        future_work = min(remaining * degree**2 / 3, dense_work)
        if work + future_work > max_work or count + remaining * degree / 2 > MAX_FILL:
            return -1
        pivot = np.int64(heads[degree])
        _set_degree(pivot, np.int64(-1), tables)
        ranks[pivot] = marks[pivot] = rank
        for link in links[starts[pivot] : ends[pivot]]:
            if kinds[link] == _ELEMENT:
                kinds[link] = _ABSORBED
                for other in out[indptr[ranks[link]] : indptr[ranks[link] + 1]]:
                    if marks[other] != rank:
                        marks[other], out[count] = rank, other
                        count += 1
            elif kinds[link] != _ABSORBED and marks[link] != rank:
                marks[link], out[count] = rank, link
                count += 1
        kinds[pivot], indptr[rank + 1] = _ABSORBED, count  # Until its old links are dropped.
        clique = out[indptr[rank] : count]
        work += len(clique) ** 2
        for state in clique:
            for link in links[starts[state] : ends[state] if kinds[state] == _VARIABLE else 0]:
                if kinds[link] == _ELEMENT:
                    if marks[link] != rank:
                        marks[link] = rank
                        external[link] = indptr[ranks[link] + 1] - indptr[ranks[link]]
                    external[link] -= 1
        for state in clique:
            if kinds[state] == _DENSE:
                continue
            end, bound = starts[state], len(clique) - 1
            work += 4 * (ends[state] - end)
            for link in links[end : ends[state]]:
                if kinds[link] == _ELEMENT and not external[link]:
                    kinds[link] = _ABSORBED
                if kinds[link] == _ELEMENT or (kinds[link] <= _DENSE and marks[link] != rank):
                    bound += external[link] if kinds[link] == _ELEMENT else 1
                    links[end] = link
                    end += 1
            links[end], ends[state] = pivot, end + 1
            bound = min(bound, size - rank - 2)
            _set_degree(np.int64(state), bound, tables)
            degree = min(degree, bound)
        kinds[pivot] = _ELEMENT
    return size


class SparseFactors:
    """D - W as (I - lower) pivots (I - upper), with a dense core unless `extended`."""

    def __init__(self, weights: Matrix, exits: Floats, ordering: Ordering, extended: bool) -> None:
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
        order, indptr, neighbours, _ = self.ordering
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
    rows: CSR, columns: CSR, exits: Array, factors: _Factors, work: Array, queues: Ints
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
