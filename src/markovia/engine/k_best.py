"""The k best paths, found by detours from the best.

Viterbi's scores give the best way to reach any slot. So each path after the first follows an
earlier one back from the end, leaves it once, and takes the best way from there.
"""

from bisect import insort
from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.forward import log_messages_with_emissions
from markovia.engine.cpu.viterbi import viterbi
from markovia.engine.graph import TransitionGraph
from markovia.engine.trellis import Trellis


def k_best_paths(trellis: Trellis, k: int) -> list[tuple[Ints, Floats]]:
    """For each sequence, up to `k` possible paths (paths, steps) and their log weights."""
    best, totals = viterbi(trellis)
    scores, weights = (
        log_messages_with_emissions(trellis, best=True),
        trellis.transitions.log_weights,
    )
    results = []
    for total, (first, stop) in zip(totals, pairwise(trellis.offsets), strict=True):
        own = weights(np.arange(first, stop)) if callable(weights) else weights
        ranked = _ranked(
            trellis.transitions.graph, np.array(own, ndmin=2, order="C"), scores[first:stop],
            best[first:stop], total, k,
        )  # fmt: skip
        paths, found = zip(*ranked, strict=True)
        results.append((np.array(paths), np.array(found)))
    return results


def _ranked(
    graph: TransitionGraph, weights: Floats, scores: Floats, path: Ints, total: float, k: int
) -> Iterator[tuple[Ints, float]]:
    free, ticket = len(path) - 1, count()
    detours: list[tuple[float, int, Ints, int, int]] = []

    def offer(losses: Floats, steps: Ints, slots: Ints, bar: float) -> None:
        for at in range(losses.searchsorted(bar)):
            insort(detours, (losses[at] - total, next(ticket), path, steps[at], slots[at]))

    losses = scores[free, path[free]] - scores[free]
    losses[path[free]] = np.inf
    ends = losses.argsort(kind="stable")[:k]
    offer(losses[ends], np.full_like(ends, free), ends, np.inf)
    for wanted in range(k - 1, -1, -1):
        yield path, total
        if wanted:
            bar = detours[wanted - 1][0] + total if len(detours) >= wanted else np.inf
            found = np.full(wanted, bar), np.empty(wanted, np.int64), np.empty(wanted, np.int64)
            _cheapest_detours(graph.arrivals, weights, scores, path[: free + 1], *found)
            offer(*found, bar)
        del detours[wanted:]
        if not detours:
            return
        cost, _, parent, free, slot = detours.pop(0)
        path, total = parent.copy(), -cost
        _rejoin(graph.arrivals, weights, scores, path, free, slot)


@lean_kernel
def _best_way(
    arrivals: tuple[Ints, Ints, Ints], weights: Floats, before: Floats, slot: int
) -> tuple[float, int]:
    bounds, sources, indices = arrivals
    best, chosen = -np.inf, 0
    for at in range(bounds[slot], bounds[slot + 1]):
        score = before[sources[at]] + weights[indices[at]]
        if score > best:
            best, chosen = score, sources[at]
    return best, chosen


@lean_kernel
def _rejoin(
    arrivals: tuple[Ints, Ints, Ints],
    weights: Floats,
    scores: Floats,
    path: Ints,
    step: int,
    slot: int,
) -> None:
    """Put `slot` at `step`, and take the best way back from there until it meets the path."""
    while path[step] != slot:
        path[step] = slot
        if not step:
            return
        _, slot = _best_way(arrivals, weights[min(step, len(weights) - 1)], scores[step - 1], slot)
        step -= 1


@lean_kernel
def _cheapest_detours(
    arrivals: tuple[Ints, Ints, Ints],
    weights: Floats,
    scores: Floats,
    path: Ints,
    losses: Floats,
    steps: Ints,
    slots: Ints,
) -> None:
    """Keep the least losses from leaving the path, in order. They come in as the bar to beat."""
    bounds, sources, indices = arrivals
    for step in range(len(path) - 1):
        into, slot = weights[min(step + 1, len(weights) - 1)], path[step + 1]
        best, _ = _best_way(arrivals, into, scores[step], slot)
        for at in range(bounds[slot], bounds[slot + 1]):
            loss = best - (scores[step, sources[at]] + into[indices[at]])
            if loss < losses[-1] and sources[at] != path[step]:
                place = len(losses) - 1
                while place and losses[place - 1] > loss:
                    losses[place] = losses[place - 1]
                    steps[place], slots[place] = steps[place - 1], slots[place - 1]
                    place -= 1
                losses[place], steps[place], slots[place] = loss, step, sources[at]
