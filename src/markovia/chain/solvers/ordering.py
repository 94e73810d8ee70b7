"""A fill-reducing elimination order, by approximate minimum degree (Amestoy, Davis and Duff, 1996).

States are ordered until the rest, the core, are so well connected that dense elimination is faster.
Work is counted in sparse multiplications.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import MAX_CELLS, Matrix, sparse
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Ints

MAX_FILL = 80_000_000
MAX_CORE = isqrt(MAX_CELLS)
DENSE_SPEEDUP = 30

_VARIABLE, _DENSE, _ELEMENT, _ABSORBED = range(4)


class Ordering(NamedTuple):
    """The elimination order, and the factors' pattern: each pivot's later neighbours, as CSR."""

    order: Ints
    indptr: Ints
    neighbours: Array

    @property
    def core_size(self) -> int:
        """How many states are left for dense elimination."""
        return len(self.order) - len(self.indptr) + 1

    def without_core(self) -> "Ordering":
        """The ordering that carries on through the core, one state at a time."""
        later = np.triu_indices(self.core_size, 1)[1] + len(self.indptr) - 1
        ends = self.indptr[-1] + np.arange(self.core_size)[::-1].cumsum()
        neighbours = np.concatenate((self.neighbours, later.astype(np.uint32)))
        return Ordering(self.order, np.concatenate((self.indptr, ends)), neighbours)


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
    return Ordering(np.argsort(ranks), indptr, pattern.indices.view(np.uint32))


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
