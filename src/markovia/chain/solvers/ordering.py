"""The order in which to eliminate a sparse chain's states, and what that will cost.

States go by approximate minimum degree (Amestoy, Davis and Duff) until the rest, the core, are so
well connected that dense products are quicker. Work is counted in sparse multiplications.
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

_WAITING, _HUB, _ELIMINATED, _ABSORBED = range(4)


class Plan(NamedTuple):
    """The states in order, and by that order the later neighbours of each one before the core."""

    order: Ints
    begins: Ints
    neighbours: Array

    @property
    def core(self) -> int:
        """How many states are left for dense elimination."""
        return len(self.order) - len(self.begins) + 1

    def without_core(self) -> "Plan":
        """The plan that carries on through the core, one state at a time."""
        later = np.triu_indices(self.core, 1)[1] + len(self.begins) - 1
        ends = self.begins[-1] + np.arange(self.core)[::-1].cumsum()
        neighbours = np.concatenate((self.neighbours, later.astype(np.uint32)))
        return Plan(self.order, np.concatenate((self.begins, ends)), neighbours)


def plan(moves: Matrix, most_work: float) -> Plan | None:
    """How to eliminate a CSR matrix without a diagonal; None if it takes too much work or room."""
    size = moves.shape[0]
    links = sparse((np.ones(moves.nnz, np.bool_), moves.indices, moves.indptr), moves.shape)
    links = sparse(links + links.T)
    tables = np.full((9, size + 1), -1, np.int32)
    begins = np.zeros(size + 1, np.int64)
    neighbours = np.empty(min(MAX_FILL, size * size // 2) + size, np.int32)
    hub = max(64, 10 * isqrt(size))
    count = _choose(links.indptr, links.indices, hub, float(most_work), tables, begins, neighbours)
    if count < 0:
        return None
    ranks = tables[0, :size]
    ranks[ranks < 0] = np.arange(count, size)
    begins, later = begins[: count + 1], ranks[neighbours[: begins[count]]]
    pattern = sparse((np.ones(len(later), np.bool_), later, begins), (count, size))
    pattern.sort_indices()
    return Plan(np.argsort(ranks), begins, pattern.indices.view(np.uint32))


@lean_kernel
def _file(state: np.int64, degree: int | np.int64, tables: Array) -> None:
    """Move a state to the list of those with this degree; to no list if it is -1."""
    degrees, firsts, nexts, previous = tables[5], tables[6], tables[7], tables[8]
    if degrees[state] >= 0:
        previous[nexts[state]] = previous[state]
        if previous[state] < 0:
            firsts[degrees[state]] = nexts[state]
        else:
            nexts[previous[state]] = nexts[state]
    degrees[state] = degree
    if degree >= 0:
        nexts[state], previous[state] = firsts[degree], -1
        previous[firsts[degree]] = firsts[degree] = state


@lean_kernel
def _choose(
    starts: Array, links: Array, hub: int, most_work: float, tables: Array, begins: Ints, out: Array
) -> int:
    """Rank states until the core is left, and return how many; -1 where a limit would be passed.

    An eliminated state stays in its neighbours' `links`, standing for the clique that it left.
    Hubs, which have more than `hub` links, are kept for the core: updating them is quadratic.
    """
    ranks, kinds, ends, marks, beyond = tables[0], tables[1], tables[2], tables[3], tables[4]
    size, firsts = len(starts) - 1, tables[6]
    for state in range(size):
        ends[state] = starts[state + 1]
        kinds[state] = _HUB if ends[state] - starts[state] > hub else _WAITING
        if kinds[state] == _WAITING:
            _file(np.int64(state), np.int64(ends[state] - starts[state]), tables)
    degree, work = 0, 0.0
    for rank in range(size):
        while degree < size and firsts[degree] < 0:
            degree += 1
        left, count = float(size - rank), begins[rank]
        dense_work = left**3 / (3 * DENSE_SPEEDUP)
        if degree == size or (DENSE_SPEEDUP * degree**2 > left**2 and left <= MAX_CORE):
            return rank if work + dense_work <= most_work and left <= MAX_CORE else -1
        ahead = min(left * degree**2 / 3, dense_work)
        if work + ahead > most_work or count + left * degree / 2 > MAX_FILL:
            return -1
        pivot = np.int64(firsts[degree])
        _file(pivot, np.int64(-1), tables)
        ranks[pivot] = marks[pivot] = rank
        for link in links[starts[pivot] : ends[pivot]]:
            if kinds[link] == _ELIMINATED:
                kinds[link] = _ABSORBED
                for other in out[begins[ranks[link]] : begins[ranks[link] + 1]]:
                    if marks[other] != rank:
                        marks[other], out[count] = rank, other
                        count += 1
            elif kinds[link] != _ABSORBED and marks[link] != rank:
                marks[link], out[count] = rank, link
                count += 1
        kinds[pivot], begins[rank + 1] = _ABSORBED, count  # Until its old links are dropped.
        clique = out[begins[rank] : count]
        work += len(clique) ** 2
        for state in clique:
            for link in links[starts[state] : ends[state] if kinds[state] == _WAITING else 0]:
                if kinds[link] == _ELIMINATED:
                    if marks[link] != rank:
                        marks[link] = rank
                        beyond[link] = begins[ranks[link] + 1] - begins[ranks[link]]
                    beyond[link] -= 1
        for state in clique:
            if kinds[state] == _HUB:
                continue
            end, bound = starts[state], len(clique) - 1
            work += 4 * (ends[state] - end)
            for link in links[end : ends[state]]:
                if kinds[link] == _ELIMINATED and not beyond[link]:
                    kinds[link] = _ABSORBED
                if kinds[link] == _ELIMINATED or (kinds[link] <= _HUB and marks[link] != rank):
                    bound += beyond[link] if kinds[link] == _ELIMINATED else 1
                    links[end] = link
                    end += 1
            links[end], ends[state] = pivot, end + 1
            bound = min(bound, size - rank - 2)
            _file(np.int64(state), bound, tables)
            degree = min(degree, bound)
        kinds[pivot] = _ELIMINATED
    return size
