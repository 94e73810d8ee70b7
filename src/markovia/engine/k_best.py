"""k-best Viterbi: the k most probable paths, by Lawler's (1972) partition of the solutions.

Viterbi's scores give the best path into any state at any step. So each path after the first
follows an earlier one back from the end, leaves it once, in a *detour*, and then takes the best
predecessors. The detours of the paths found so far wait in a queue, sorted by log weight.
"""

from bisect import insort
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.forward import log_messages_with_emissions
from markovia.engine.cpu.kernels.traceback import best_predecessor
from markovia.engine.cpu.simd.operations import get
from markovia.engine.cpu.viterbi import viterbi
from markovia.engine.graph import TransitionGraph
from markovia.engine.trellis import Trellis

_Incoming = tuple[Ints, Ints, Ints]
_Detours = tuple[Floats, Ints, Ints]
"""The loss of log weight of each, its step, and the state that it takes there."""


def k_best_paths(trellis: Trellis, k: int) -> list[tuple[Ints, Floats]]:
    """For each sequence, up to `k` possible paths (paths, steps) and their log weights."""
    best, log_weights = viterbi(trellis)
    scores = log_messages_with_emissions(trellis, max_plus=True)
    if trellis.log_end is not None:
        scores[trellis.offsets[1:] - 1] += trellis.log_end
    transitions = trellis.by_row(max_plus=True).transitions
    graph, logs = transitions.graph, transitions.log_weights
    results = []
    for log_weight, (first, stop) in zip(log_weights, pairwise(trellis.offsets), strict=True):
        by_row = logs(np.arange(first, stop)) if callable(logs) else logs
        weights = np.array(by_row, ndmin=2, order="C")
        ranked = _in_order(graph, weights, scores[first:stop], best[first:stop], log_weight, k)
        paths, ranked_weights = zip(*ranked, strict=True)
        results.append((np.array(paths), np.array(ranked_weights)))
    return results


def _in_order(
    graph: TransitionGraph, weights: Floats, scores: Floats, path: Ints, log_weight: float, k: int
) -> Iterator[tuple[Ints, float]]:
    """`path`, the best, and then the next best. A path may be left only before its own detour."""
    detour_step, tiebreak = len(path) - 1, count()
    queue: list[tuple[float, int, Ints, int, int]] = []

    def enqueue(losses: Floats, steps: Ints, states: Ints, limit: float) -> None:
        for at in range(losses.searchsorted(limit)):
            insort(queue, (losses[at] - log_weight, next(tiebreak), path, steps[at], states[at]))

    losses = scores[-1, path[-1]] - scores[-1]
    losses[path[-1]] = np.inf
    ends = losses.argsort(kind="stable")[:k]
    enqueue(losses[ends], np.full_like(ends, detour_step), ends, np.inf)
    for wanted in range(k - 1, -1, -1):
        yield path, log_weight
        if wanted:
            limit = queue[wanted - 1][0] + log_weight if len(queue) >= wanted else np.inf
            detours = np.full(wanted, limit), np.empty(wanted, np.int64), np.empty(wanted, np.int64)
            _cheapest_detours(graph.incoming, weights, scores, path[: detour_step + 1], detours)
            enqueue(*detours, limit)
        del queue[wanted:]
        if not queue:
            return
        cost, _, parent, detour_step, state = queue.pop(0)
        path, log_weight = parent.copy(), -cost
        _rejoin(graph.incoming, weights, scores, path, detour_step, state)


@inlined
def _best_into(
    state: int, step: int, incoming: _Incoming, weights: Floats, scores: Floats
) -> tuple[float, int]:
    row = min(step, len(weights) - 1)
    edges = (*incoming, weights[row : row + 1])
    return best_predecessor(state, edges, 0, scores[step - 1 : step], 0)


@lean_kernel
def _rejoin(
    incoming: _Incoming, weights: Floats, scores: Floats, path: Ints, step: int, state: int
) -> None:
    """Put `state` at `step`, and take the best predecessors from there until they meet the path."""
    while path[step] != state:
        path[step] = state
        if not step:
            return
        _, state = _best_into(state, step, incoming, weights, scores)
        step -= 1


@lean_kernel
def _cheapest_detours(
    incoming: _Incoming, weights: Floats, scores: Floats, path: Ints, detours: _Detours
) -> None:
    """Keep the least losses of log weight from leaving the path, in order, below those given."""
    (bounds, sources, indices), (losses, steps, states) = incoming, detours
    for step in range(len(path) - 1):
        row, state = min(step + 1, len(weights) - 1), path[step + 1]
        best, _ = _best_into(state, step + 1, incoming, weights, scores)
        for edge in range(bounds[state], bounds[state + 1]):
            source = get(sources, 0, edge)
            loss = best - (get(scores, step, source) + get(weights, row, get(indices, 0, edge)))
            if loss < losses[-1] and source != path[step]:
                rank = len(losses) - 1
                while rank and losses[rank - 1] > loss:
                    losses[rank] = losses[rank - 1]
                    steps[rank], states[rank] = steps[rank - 1], states[rank - 1]
                    rank -= 1
                losses[rank], steps[rank], states[rank] = loss, step, source
