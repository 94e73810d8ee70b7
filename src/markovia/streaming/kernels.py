"""The engine's steps, a row at a time. Its lanes and blocks repay only on whole sequences.

Between rows a message is held as logarithms. A call costs more for each array that it takes, so:

- `graph` is `state_of` and then the three arrays of `TransitionGraph.incoming`, end to end;
- `weights` is (4, edges), the planes of the transitions in max-plus, scaled and extended form,
  and `row_weights` has that for each row, or once for them all;
- `work` is (5, expanded states, 1): the message, the next one, then scaled and extended planes.
"""

import math
from typing import Any

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine import TransitionGraph
from markovia.engine.cpu.kernels.products import Edges, sum_into
from markovia.engine.cpu.kernels.recursion import SAFE
from markovia.engine.cpu.kernels.traceback import best_predecessor
from markovia.engine.cpu.simd import operations as simd
from markovia.engine.cpu.simd.semirings import Extended
from markovia.engine.graph import to_planes

Rows = tuple[Floats, ...]
"""Some rows of a stream: their `row_weights`, their emission log-likelihoods (rows, states), and
their log filters (rows, expanded states)."""


def packed_graph(graph: TransitionGraph, state_of: Ints) -> Ints:
    return np.concatenate((state_of, *graph.incoming)).astype(np.int64)


def packed_weights(logs: Floats) -> Floats:
    """`row_weights`, from log weights (rows, edges)."""
    weights = np.empty((len(logs), 4, logs.shape[1]))
    weights[:, 0], weights[:, 1] = logs, np.exp(logs)
    weights[:, 2], weights[:, 3] = to_planes(Extended, logs)
    return weights


def new_work(log_message: Floats) -> Floats:
    return np.tile(log_message[:, None], (5, 1, 1))


@inlined
def _edges(graph: Ints, planes: Floats) -> Edges:
    first, second = len(graph) - 2 * planes.shape[1], len(graph) - planes.shape[1]
    bounds = graph[first // 2 : first]  # One entry longer than `state_of`.
    return Edges(bounds, graph[first:second], graph[second:], planes)


@inlined
def _store_exp(kind: Any, logs: Floats, planes: Floats, state: int) -> None:
    simd.store(simd.from_log(kind, simd.load_floats(kind, logs, state, 0)), planes, state, 0)


@lean_kernel
def _predict(work: Floats, graph: Ints, weights: Floats) -> None:
    """The next message from the present one, of which no logarithm is above 0.

    As in `kernels.recursion`, a scaled sum below `SAFE` is taken again with extended exponents.
    """
    logs, following, scaled, extended = work[0], work[1], work[2:3], work[3:]
    edges, extended_edges = _edges(graph, weights[1:2]), _edges(graph, weights[2:])
    in_vectors = len(logs) - len(logs) % simd.WIDTH
    for state in range(0, in_vectors, simd.WIDTH):
        _store_exp(simd.VECTOR, logs, scaled, state)
    for state in range(in_vectors, len(logs)):
        _store_exp(simd.ONE_SCALED, logs, scaled, state)
    for state in range(len(logs)):
        total = sum_into(state, edges, simd.ONE_SCALED, 0, scaled)
        if not simd.any_below(total, SAFE):
            simd.store(simd.to_log(total), following, state, 0)
            continue
        for edge in range(edges.bounds[state], edges.bounds[state + 1]):
            source = edges.sources[edge]
            log = simd.load_floats(simd.ONE_SCALED, logs, source, 0)
            simd.store(simd.from_log(simd.ONE_EXTENDED, log), extended, source, 0)
        exact = sum_into(state, extended_edges, simd.ONE_EXTENDED, 0, extended)
        simd.store(simd.to_log(exact), following, state, 0)


@lean_kernel
def _normalise(logs: Floats, state_of: Ints, probabilities: Floats) -> float:
    """Make `logs` those of a distribution, and sum it by state. Returns the log of their sum."""
    largest, total = -math.inf, 0.0
    for at in range(len(logs)):
        largest = max(largest, logs[at])
    if largest == -math.inf:
        return largest
    probabilities[:] = 0
    for at in range(len(logs)):
        weight = math.exp(logs[at] - largest)
        probabilities[state_of[at]] += weight
        total += weight
    for state in range(len(probabilities)):
        probabilities[state] /= total
    log_total = math.log(total)
    for at in range(len(logs)):
        logs[at] = (logs[at] - largest) - log_total
    return largest + log_total


@lean_kernel
def filter_row(
    work: Floats, is_first: bool, graph: Ints, weights: Floats, logs: Floats, filtered: Floats
) -> float:
    """One step of the forward filter, from a row's emission `logs`. It begins as the start.

    Returns the row's log predictive probability. If that is not finite, the filter is unchanged.
    """
    log_filter, joint, state_of = work[0, :, 0], work[1, :, 0], graph[: work.shape[1]]
    if not is_first:
        _predict(work, graph, weights)
    for at in range(len(joint)):
        joint[at] = (log_filter[at] if is_first else joint[at]) + logs[state_of[at]]
    score = _normalise(joint, state_of, filtered)
    for at in range(len(joint) if math.isfinite(score) else 0):
        log_filter[at] = joint[at]
    return score


@lean_kernel
def filter_rows(
    work: Floats, is_first: bool, graph: Ints, rows: Rows, filtered: Floats, scores: Floats
) -> int:
    """`filter_row` through `Rows`, filling in their filters. Returns how many were possible."""
    row_weights, log_emissions, log_filters = rows
    for row in range(len(scores)):
        weights, begins = row_weights[min(row, len(row_weights) - 1)], is_first and row == 0
        scores[row] = filter_row(work, begins, graph, weights, log_emissions[row], filtered[row])
        if not math.isfinite(scores[row]):
            return row
        for at in range(work.shape[1]):
            log_filters[row, at] = work[0, at, 0]
    return len(scores)


@lean_kernel
def smooth(work: Floats, reversed_graph: Ints, rows: Rows, lag: int, smoothed: Floats) -> None:
    """Fixed-lag smoothing of the first `Rows`: the backward recursion over up to `lag` more."""
    row_weights, log_emissions, log_filters = rows
    joint, backward, state_of = work[0, :, 0], work[1, :, 0], reversed_graph[: work.shape[1]]
    for row in range(len(smoothed)):
        backward[:] = 0
        for later in range(min(row + lag, len(log_filters) - 1), row, -1):
            largest = -math.inf
            for at in range(len(joint)):
                joint[at] = backward[at] + log_emissions[later, state_of[at]]
                largest = max(largest, joint[at])
            for at in range(len(joint)):
                joint[at] -= largest
            _predict(work, reversed_graph, row_weights[min(later, len(row_weights) - 1)])
        for at in range(len(joint)):
            backward[at] += log_filters[row, at]
        _normalise(backward, state_of, smoothed[row])


@lean_kernel
def extend_paths(
    work: Floats, is_first: bool, graph: Ints, rows: Rows, roots: Ints, pointers: Ints
) -> None:
    """Viterbi's recursion through some rows, with its scores as the message.

    `pointers` (rows, expanded states) get each state's best predecessor, and `roots[0]` the state
    of its best path at the oldest undecided row.
    """
    row_weights, log_emissions, _ = rows
    scores, following, state_of = work[0, :, 0], work[1, :, 0], graph[: work.shape[1]]
    for row in range(len(pointers)):
        edges, largest = _edges(graph, row_weights[min(row, len(row_weights) - 1), :1]), -math.inf
        for at in range(len(scores)):
            best, source = scores[at], at
            if row or not is_first:
                best, source = best_predecessor(at, edges, 0, work, 0)
            following[at], pointers[row, at] = best + log_emissions[row, state_of[at]], source
            roots[1, at], largest = roots[0, source], max(largest, following[at])
        for at in range(len(scores)):
            scores[at], roots[0, at] = following[at] - largest, roots[1, at]


@lean_kernel
def trace(pointers: Ints, state_of: Ints, ends: Ints, states: Ints, roots: Ints) -> int:
    """Follow the paths back from `ends`, and count the first rows on which all agree.

    `states` (rows,) get the first path, and `roots` (ends,) where each is on the row after those.
    """
    agreed = len(pointers)
    for row in range(len(pointers) - 1, -1, -1):
        states[row], differs = state_of[ends[0]], False
        for path in range(len(ends)):
            differs |= state_of[ends[path]] != states[row]
        agreed = row if differs else agreed
        for path in range(len(ends)):
            roots[path] = ends[path] if differs else roots[path]
            ends[path] = pointers[row, ends[path]]
    return agreed
