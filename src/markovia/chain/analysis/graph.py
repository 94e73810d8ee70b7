"""Searches of the graph that has an edge wherever a move is possible."""

from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import Matrix
from markovia.core.jit import kernel, lean_kernel
from markovia.core.types import Array, Bools, Ints


class Classes(NamedTuple):
    """The communicating classes, numbered in the order of their first states."""

    of_state: Ints
    closed: Bools
    periods: Ints
    """Per class; 0 where no state can be returned to."""
    finishing_order: Ints
    """The states, each after those that it leads to, except along a cycle."""


def edges(matrix: Matrix) -> tuple[Array, Array]:
    """Where each state's successors begin, and the successors: CSR without the values."""
    if isinstance(matrix, np.ndarray):
        return _positive_entries(np.greater(matrix, 0, order="C"))
    # Copies are writable, so that one compiled search serves every caller.
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.uint32)


@kernel
def _positive_entries(positive: Bools) -> tuple[Array, Array]:
    size = len(positive)
    begins, successors = np.empty(size + 1, np.int32), np.empty(size * size + 1, np.uint32)
    begins[0] = count = 0
    for state in range(size):
        for other in range(size):
            successors[count] = other
            count += positive[state, other]
        begins[state + 1] = count
    return begins, successors


def reached(graph: tuple[Array, Array], seeds: Bools, blocked: Bools) -> Bools:
    """The seeds, and every state that they lead to without entering a blocked one."""
    found = seeds.copy()
    _spread(*graph, found, blocked, np.empty(len(seeds), np.int64))
    return found


@lean_kernel
def _spread(begins: Array, successors: Array, found: Bools, blocked: Bools, queue: Ints) -> None:
    queued = unseen = done = 0
    for state in range(len(found)):
        queue[queued] = state
        queued += found[state]
        unseen += not (found[state] or blocked[state])
    while done < queued and unseen:
        for at in range(begins[queue[done]], begins[queue[done] + 1]):
            other = successors[at]
            if not (found[other] or blocked[other]):
                found[other], queue[queued] = True, other
                queued += 1
                unseen -= 1
        done += 1


def classes(graph: tuple[Array, Array]) -> Classes:
    """Find the communicating classes, which of them are closed, and their periods."""
    size = len(graph[0]) - 1
    work, closed = np.zeros((8, size), np.int64), np.empty(size, np.bool_)
    _search(*graph, work)
    count = _describe(*graph, work, closed)
    return Classes(work[0], closed[:count], work[3, :count], work[1])


@lean_kernel
def _search(begins: Array, successors: Array, work: Ints) -> None:
    """Tarjan's search without recursion. It leaves each state's root, and its depth."""
    roots, finished, depths, numbers = work[0], work[1], work[2], work[3]
    lowest, cursors, path, waiting = work[4], work[5], work[6], work[7]
    size = len(roots)
    seen = n_finished = n_waiting = 0
    for first in range(size):
        depth = -1 if numbers[first] else 0
        path[0] = first
        while depth >= 0:
            state = path[depth]
            if not numbers[state]:
                seen += 1
                numbers[state] = lowest[state] = seen
                cursors[state], depths[state], waiting[n_waiting] = begins[state], depth, state
                n_waiting += 1
            at, end, low = cursors[state], begins[state + 1], lowest[state]
            while at < end and numbers[successors[at]]:
                low = min(low, lowest[successors[at]])
                at += 1
            cursors[state], lowest[state] = at, low
            if at < end:
                depth += 1
                path[depth] = successors[at]
                continue
            depth -= 1
            finished[n_finished] = state
            n_finished += 1
            while lowest[state] == numbers[state]:
                n_waiting -= 1
                roots[waiting[n_waiting]], lowest[waiting[n_waiting]] = state, size + 1


@lean_kernel
def _describe(begins: Array, successors: Array, work: Ints, closed: Bools) -> int:
    """Turn roots into class numbers. A period is the gcd of every edge's slip in depth."""
    of_state, depths, periods, of_root = work[0], work[2], work[3], work[4]
    size, count = len(of_state), 0
    for state in range(size):
        if of_root[of_state[state]] > size:
            of_root[of_state[state]], closed[count], periods[count] = count, True, 0
            count += 1
        of_state[state] = of_root[of_state[state]]
    for state in range(size):
        own = of_state[state]
        if count == 1 and periods[own] == 1:
            break
        for at in range(begins[state], begins[state + 1]):
            if of_state[successors[at]] != own:
                closed[own] = False
            elif periods[own] != 1:
                slip = abs(depths[state] + 1 - depths[successors[at]])
                while slip:
                    periods[own], slip = slip, periods[own] % slip
    return count
