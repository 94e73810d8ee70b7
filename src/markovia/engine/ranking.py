"""The k best paths, found by detours from the best.

Viterbi's scores give the best way to reach any slot. So each path after the first follows an
earlier one back from the end, leaves it once, and takes the best way from there.
"""

import heapq
from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.decoding import best_paths
from markovia.engine.evaluation import log_messages
from markovia.engine.trellis import Trellis


def k_best_paths(trellis: Trellis, k: int) -> list[tuple[Ints, Floats]]:
    """For each sequence, up to `k` possible paths (paths, steps) and their log weights."""
    best, totals = best_paths(trellis)
    scores = log_messages(trellis, best=True).relative + trellis.log_evidence(np.arange(len(best)))
    bounds, sources, indices = trellis.moves.graph.arrivals
    places = bounds[:-1, None] + np.arange(np.diff(bounds).max())
    is_edge = places < bounds[1:, None]
    ways_in, edges_in = sources[places * is_edge], indices[places * is_edge]

    def ranked(first: int, path: Ints, total: float) -> Iterator[tuple[Ints, float]]:
        steps, own = len(path), scores[first : first + len(path)]
        weights = trellis.moves.log_weights
        if callable(weights):
            weights = weights(np.arange(first, first + steps))
        by_step = np.broadcast_to(weights, (steps, len(sources)))

        def arriving(at: Ints, slots: Ints) -> Floats:
            """The score of each way into these slots at these steps."""
            found = own[at[:, None] - 1, ways_in[slots]] + by_step[at[:, None], edges_in[slots]]
            return np.where(is_edge[slots], found, -np.inf)

        detours: list[tuple[float, int, Ints, int, int]] = []
        ticket, free = count(), steps
        for slot in np.flatnonzero((own[-1] > -np.inf) & (np.arange(own.shape[1]) != path[-1])):
            loss = own[-1, path[-1]] - own[-1, slot]
            heapq.heappush(detours, (loss - total, next(ticket), path, steps - 1, int(slot)))
        while True:
            yield path, total
            options, ways = arriving(np.arange(1, free), path[1:free]), ways_in[path[1:free]]
            losses = options.max(axis=1, keepdims=True) - options
            losses = np.where(ways == path[: free - 1, None], np.inf, losses).ravel()
            nearest = np.argpartition(losses, k)[:k] if len(losses) > k else range(len(losses))
            for at in nearest:
                if losses[at] < np.inf:
                    step, slot = at // ways.shape[1], ways.flat[at]
                    heapq.heappush(detours, (losses[at] - total, next(ticket), path, step, slot))
            if not detours:
                return
            cost, _, parent, step, slot = heapq.heappop(detours)
            path, total, free = parent.copy(), -cost, step + 1
            while step >= 0 and path[step] != slot:
                path[step] = slot
                slot = ways_in[slot, arriving(np.array([step]), np.array([slot])).argmax()]
                step -= 1

    results = []
    for index, (first, stop) in enumerate(zip(trellis.offsets, trellis.offsets[1:], strict=False)):
        paths, weights = zip(
            *islice(ranked(first, best[first:stop], totals[index]), k), strict=True
        )
        results.append((np.array(paths), np.array(weights)))
    return results
