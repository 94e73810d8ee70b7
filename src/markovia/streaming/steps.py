"""One row at a time, in logarithms. The engine's lanes and seams repay only whole sequences.

`edges` is `TransitionGraph.arrivals` as one array: each target's bounds, then the sources, then the edges'
own indices. A row of `moves` holds the log weight of each edge, then the weight itself.
"""

import math

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph

FAINT = 1e-200
"""A sum below this may have lost terms to underflow, and is taken again in logarithms."""


def packed(graph: TransitionGraph) -> Ints:
    """A graph as `edges`."""
    return np.concatenate(graph.arrivals).astype(np.int64)


@lean_kernel
def _move(logs: Floats, edges: Ints, moves: Floats, scaled: Floats, moved: Floats) -> None:
    """`logs`, of which none is above 0, along the edges."""
    slots, count = len(logs), len(moves) // 2
    sources, indices = edges[slots + 1 :], edges[slots + 1 + count :]
    for slot in range(slots):
        scaled[slot] = math.exp(logs[slot])
    for slot in range(slots):
        total, top = 0.0, -math.inf
        for at in range(edges[slot], edges[slot + 1]):
            total += scaled[sources[at]] * moves[count + indices[at]]
        if total > FAINT:
            moved[slot] = math.log(total)
            continue
        total = 0.0
        for at in range(edges[slot], edges[slot + 1]):
            top = max(top, logs[sources[at]] + moves[indices[at]])
        for at in range(edges[slot], edges[slot + 1]):
            total += math.exp(logs[sources[at]] + moves[indices[at]] - top)
        moved[slot] = top + math.log(total) if top > -math.inf else top


@lean_kernel
def _normalise(logs: Floats, owners: Ints, chances: Floats) -> float:
    """Make slots' `logs` those of probabilities, and `chances` the states'. Returns the log sum."""
    top, total = -math.inf, 0.0
    for slot in range(len(logs)):
        top = max(top, logs[slot])
    if top == -math.inf:
        return top
    for state in range(len(chances)):
        chances[state] = 0
    for slot in range(len(logs)):
        share = math.exp(logs[slot] - top)
        chances[owners[slot]] += share
        total += share
    for state in range(len(chances)):
        chances[state] /= total
    removed = math.log(total)
    for slot in range(len(logs)):
        logs[slot] = (logs[slot] - top) - removed
    return top + removed


@lean_kernel
def advance(
    work: Floats,
    opens: bool,
    edges: Ints,
    owners: Ints,
    moves: Floats,
    evidence: Floats,
    chances: Floats,
) -> float:
    """Take in one row, and return its log probability. If that is not finite, nothing changes.

    `work` is (3, slots), and its first row the log filter; the start, if the row `opens`.
    """
    logs, moved = work[0], work[2]
    if not opens:
        _move(logs, edges, moves, work[1], moved)
    for slot in range(len(logs)):
        moved[slot] = (logs[slot] if opens else moved[slot]) + evidence[owners[slot]]
    score = _normalise(moved, owners, chances)
    if math.isfinite(score):
        for slot in range(len(logs)):
            logs[slot] = moved[slot]
    return score


@lean_kernel
def advance_rows(
    work: Floats,
    opens: bool,
    edges: Ints,
    owners: Ints,
    moves: Floats,
    evidence: Floats,
    chances: Floats,
    scores: Floats,
    filters: Floats,
) -> int:
    """`advance` through rows, keeping each log filter. Returns how many of them were possible."""
    for row in range(len(scores)):
        own, is_first = moves[min(row, len(moves) - 1)], opens and row == 0
        scores[row] = advance(work, is_first, edges, owners, own, evidence[row], chances[row])
        if not math.isfinite(scores[row]):
            return row
        for slot in range(len(owners)):
            filters[row, slot] = work[0, slot]
    return len(scores)


@lean_kernel
def smooth(
    work: Floats,
    reversed_edges: Ints,
    owners: Ints,
    moves: Floats,
    evidence: Floats,
    filters: Floats,
    lag: int,
    chances: Floats,
) -> None:
    """`chances` of the first rows, each given the `lag` rows after it, or as many as there are."""
    logs, moved = work[0], work[2]
    for row in range(len(chances)):
        for slot in range(len(owners)):
            moved[slot] = 0
        for later in range(min(row + lag, len(filters) - 1), row, -1):
            top = -math.inf
            for slot in range(len(owners)):
                logs[slot] = moved[slot] + evidence[later, owners[slot]]
                top = max(top, logs[slot])
            for slot in range(len(owners)):
                logs[slot] -= top
            _move(logs, reversed_edges, moves[min(later, len(moves) - 1)], work[1], moved)
        for slot in range(len(owners)):
            moved[slot] += filters[row, slot]
        _normalise(moved, owners, chances[row])


@lean_kernel
def extend_paths(
    work: Floats,
    opens: bool,
    edges: Ints,
    owners: Ints,
    moves: Floats,
    evidence: Floats,
    roots: Ints,
    pointers: Ints,
) -> None:
    """Viterbi's scores, in `work[0]`, through some rows.

    `pointers` (rows, slots) get the slot from which each best path came, and `roots[0]` follows
    where each stood at the oldest row that is in doubt.
    """
    scores, moved, slots, count = work[0], work[2], len(owners), moves.shape[1] // 2
    for row in range(len(pointers)):
        own, top = moves[min(row, len(moves) - 1)], -math.inf
        for slot in range(slots):
            best, origin = (scores[slot] if opens and row == 0 else -math.inf), slot
            for at in range(edges[slot], 0 if opens and row == 0 else edges[slot + 1]):
                source = edges[slots + 1 + at]
                score = scores[source] + own[edges[slots + 1 + count + at]]
                if score > best:
                    best, origin = score, source
            moved[slot], pointers[row, slot] = best + evidence[row, owners[slot]], origin
            roots[1, slot], top = roots[0, origin], max(top, moved[slot])
        for slot in range(slots):
            scores[slot], roots[0, slot] = moved[slot] - top, roots[1, slot]


@lean_kernel
def trace(pointers: Ints, owners: Ints, ends: Ints, states: Ints, roots: Ints) -> int:
    """Follow the paths back from the slots `ends`, and count the first rows on which all agree.

    `states` (rows,) get the first path, and `roots` (ends,) where each is on the row after those.
    """
    agreed = len(pointers)
    for row in range(len(pointers) - 1, -1, -1):
        states[row], differs = owners[ends[0]], False
        for path in range(len(ends)):
            differs |= owners[ends[path]] != states[row]
        agreed = row if differs else agreed
        for path in range(len(ends)):
            roots[path] = ends[path] if differs else roots[path]
            ends[path] = pointers[row, ends[path]]
    return agreed


@lean_kernel
def normal_logs(point: Floats, terms: Floats, logs: Floats) -> None:
    """Normal log densities. `terms` (states, columns, 2 + columns): mean, peak, then whitener."""
    for state in range(len(logs)):
        total = 0.0
        for row in range(len(point)):
            whitened = 0.0
            for at in range(row + 1):
                whitened += terms[state, row, 2 + at] * (point[at] - terms[state, at, 0])
            total += terms[state, row, 1] - whitened * whitened / 2
        logs[state] = total
