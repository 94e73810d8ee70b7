"""Reachability, communicating classes and periods, on the graph of possible transitions."""

from typing import NamedTuple

import numpy as np

from markovia.chain.matrices import Matrix
from markovia.core.jit import kernel, lean_kernel
from markovia.core.types import Array, Bools, Ints

Adjacency = tuple[Array, Array]
"""Where each state's successors begin, and the successors: CSR without the values."""


class Classes(NamedTuple):
    """The communicating classes, numbered in the order of their first states."""

    of_state: Ints
    closed: Bools
    periods: Ints
    """Per class; 0 where no state can be returned to."""
    postorder: Ints
    """The states, each after those that it leads to, except along a cycle."""


def adjacency(matrix: Matrix) -> Adjacency:
    """The graph of a matrix's positive entries."""
    if isinstance(matrix, np.ndarray):
        return _positive_entries(np.greater(matrix, 0, order="C"))
    # Copies are writable, so that one compiled search serves every caller.
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.uint32)


@kernel
def _positive_entries(positive: Bools) -> Adjacency:
    size = len(positive)
    indptr, successors = np.empty(size + 1, np.int32), np.empty(size * size + 1, np.uint32)
    indptr[0] = count = 0
    for state in range(size):
        for other in range(size):
            successors[count] = other
            count += positive[state, other]
        indptr[state + 1] = count
    return indptr, successors


def reachable(graph: Adjacency, origins: Bools, blocked: Bools) -> Bools:
    """The origins, and every state that they lead to without entering a blocked one."""
    visited = origins.copy()
    _breadth_first(graph, visited, blocked, np.empty(len(origins), np.int64))
    return visited


@lean_kernel
def _breadth_first(graph: Adjacency, visited: Bools, blocked: Bools, queue: Ints) -> None:
    indptr, successors = graph
    queued = unseen = done = 0
    for state in range(len(visited)):
        queue[queued] = state
        queued += visited[state]
        unseen += not (visited[state] or blocked[state])
    while done < queued and unseen:
        for at in range(indptr[queue[done]], indptr[queue[done] + 1]):
            other = successors[at]
            if not (visited[other] or blocked[other]):
                visited[other], queue[queued] = True, other
                queued += 1
                unseen -= 1
        done += 1


def classes(graph: Adjacency) -> Classes:
    """Find the communicating classes, which of them are closed, and their periods."""
    size = len(graph[0]) - 1
    work, closed = np.zeros((8, size), np.int64), np.empty(size, np.bool_)
    _tarjan(*graph, work)
    count = _label_classes(*graph, work, closed)
    return Classes(work[0], closed[:count], work[3, :count], work[1])


@lean_kernel
def _tarjan(indptr: Array, successors: Array, work: Ints) -> None:
    """Tarjan's (1972) strong components, without recursion. Leaves each state's root and depth."""
    roots, finished, depths, preorder = work[0], work[1], work[2], work[3]
    lowlinks, cursors, path, stack = work[4], work[5], work[6], work[7]
    size = len(roots)
    seen = n_finished = n_stacked = 0
    for first in range(size):
        depth = -1 if preorder[first] else 0
        path[0] = first
        while depth >= 0:
            state = path[depth]
            if not preorder[state]:
                seen += 1
                preorder[state] = lowlinks[state] = seen
                cursors[state], depths[state], stack[n_stacked] = indptr[state], depth, state
                n_stacked += 1
            at, end, low = cursors[state], indptr[state + 1], lowlinks[state]
            while at < end and preorder[successors[at]]:
                low = min(low, lowlinks[successors[at]])
                at += 1
            cursors[state], lowlinks[state] = at, low
            if at < end:
                depth += 1
                path[depth] = successors[at]
                continue
            depth -= 1
            finished[n_finished] = state
            n_finished += 1
            while lowlinks[state] == preorder[state]:
                n_stacked -= 1
                roots[stack[n_stacked]], lowlinks[stack[n_stacked]] = state, size + 1


@lean_kernel
def _label_classes(indptr: Array, successors: Array, work: Ints, closed: Bools) -> int:
    """Number the classes. A period is the gcd over edges i → j of depth[i] + 1 - depth[j]."""
    of_state, depths, periods, of_root = work[0], work[2], work[3], work[4]
    size, count = len(of_state), 0
    for state in range(size):
        if of_root[of_state[state]] > size:
            of_root[of_state[state]], closed[count], periods[count] = count, True, 0
            count += 1
        of_state[state] = of_root[of_state[state]]
    for state in range(size):
        label = of_state[state]
        if count == 1 and periods[label] == 1:
            break
        for at in range(indptr[state], indptr[state + 1]):
            if of_state[successors[at]] != label:
                closed[label] = False
            elif periods[label] != 1:
                offset = abs(depths[state] + 1 - depths[successors[at]])
                while offset:
                    periods[label], offset = offset, periods[label] % offset
    return count
