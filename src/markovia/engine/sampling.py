"""Paths drawn at random, each move in proportion to its weight and to all that lies ahead."""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.forward import (
    log_likelihoods,
    log_messages_with_emissions,
    require_possible,
)
from markovia.engine.graph import TransitionWeights
from markovia.engine.trellis import Trellis

CELLS = 1 << 18
"""Rows are taken a few at a time, so that no table by row is much larger than this."""


def sample_paths(trellis: Trellis, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Slots (rows, count) from the posterior, and the paths' log weights (sequences, count)."""
    totals = log_likelihoods(trellis)
    require_possible(trellis, totals)
    ahead = log_messages_with_emissions(trellis, backward=True)
    paths, logs = _draw(trellis.transitions, trellis.log_start, trellis.offsets, ahead, count, rng)
    return paths, logs + totals[:, None]


def sample_walk(
    moves: TransitionWeights, log_start: Floats, steps: int, rng: np.random.Generator
) -> Ints:
    """(steps,) the slots of one walk with no evidence, along moves whose chances sum to 1."""
    ahead = np.zeros((1, len(log_start)))
    return _draw(moves, log_start, np.array([0, steps]), ahead, 1, rng)[0].ravel()


def _draw(
    moves: TransitionWeights,
    log_start: Floats,
    offsets: Ints,
    ahead: Floats,
    count: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    graph, weights, n_rows = moves.graph, moves.log_weights, int(offsets[-1])
    # A sequence opens with a move from one more slot, whose edges carry the start.
    bounds, targets, edges = graph.reversed.arrivals
    openings = np.flatnonzero(log_start > -np.inf)
    bounds = np.append(bounds, len(targets) + len(openings))
    ways = bounds, np.append(targets, openings), np.append(edges, openings)
    notes = np.empty(bounds[-1]), np.empty(bounds[-1]), np.full(graph.n_expanded + 1, -1)
    paths, logs = np.empty((n_rows, count), np.int64), np.zeros((len(offsets) - 1, count))
    size = max(CELLS // max(count, graph.n_edges * callable(weights)), 1)
    for first in range(0, n_rows, size):
        rows = np.arange(first, min(first + size, n_rows))
        into = np.array(weights(rows) if callable(weights) else weights, ndmin=2, order="C")
        owners = offsets.searchsorted(rows, "right") - 1
        steps = rows - offsets[owners]
        draws = rng.random((len(rows), count))
        _follow(
            ways, notes, log_start.copy(), into, ahead, first, owners, steps, draws, paths, logs
        )
    return paths, logs


@lean_kernel
def _follow(
    ways: tuple[Ints, Ints, Ints],
    notes: tuple[Floats, Floats, Ints],
    log_start: Floats,
    weights: Floats,
    ahead: Floats,
    first: int,
    owners: Ints,
    steps: Ints,
    draws: Floats,
    paths: Ints,
    logs: Floats,
) -> None:
    """Extend every path over some rows. A table of one row serves for all of them.

    The chances out of a slot are worked out once a row, and noted for the other paths there.
    """
    (bounds, targets, edges), (cumulative, log_chances, noted_at) = ways, notes
    for at in range(len(draws)):
        row = first + at
        future = ahead[min(row, len(ahead) - 1)]
        into = weights[min(at, len(weights) - 1)] if steps[at] else log_start
        for path in range(paths.shape[1]):
            slot = paths[row - 1, path] if steps[at] else len(log_start)
            begin, end = bounds[slot], bounds[slot + 1]
            if noted_at[slot] != row:
                noted_at[slot], top, total = row, -np.inf, 0.0
                for way in range(begin, end):
                    log_chances[way] = into[edges[way]] + future[targets[way]]
                    top = max(top, log_chances[way])
                for way in range(begin, end):
                    total += np.exp(log_chances[way] - top)
                    cumulative[way] = total
                log_total = np.log(total)
                for way in range(begin, end):
                    log_chances[way] = log_chances[way] - top - log_total
            drawn, way = draws[at, path] * cumulative[end - 1], begin
            for other in range(begin, end - 1):
                way += cumulative[other] <= drawn
            paths[row, path] = targets[way]
            logs[owners[at], path] += log_chances[way]
