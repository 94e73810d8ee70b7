"""A random walk along any operator's moves."""

import numpy as np

from markovia.chain.matrices import sparse
from markovia.chain.simulation import walk
from markovia.core.types import Floats, Ints
from markovia.engine import Moves
from markovia.kernels.compiling import lean_kernel

CELLS = 1 << 18
"""Moves that vary are worked out for this many rows times edges at a time."""


def walk_slots(moves: Moves, log_start: Floats, steps: int, rng: np.random.Generator) -> Ints:
    """(steps,) the slots of one walk."""
    graph, start = moves.graph, np.exp(log_start)
    if not callable(moves.log_weights):
        entries = np.exp(moves.log_weights), (graph.sources, graph.targets)
        matrix = sparse(entries, (graph.n_slots, graph.n_slots))
        matrix.eliminate_zeros()
        return walk(matrix, start, steps, rng)
    path, size = np.empty(steps, np.int64), max(CELLS // graph.n_edges, 1)
    path[0] = rng.choice(len(start), p=start / start.sum())
    for first in range(1, steps, size):
        rows = np.arange(first, min(first + size, steps))
        chances = np.ascontiguousarray(np.exp(moves.log_weights(rows)).T)
        _follow(*graph.reversed.arrivals, chances, rng.random(len(rows)), path[first - 1 :])
    return path


@lean_kernel
def _follow(
    bounds: Ints, targets: Ints, edges: Ints, chances: Floats, draws: Floats, path: Ints
) -> None:
    for step in range(len(draws)):
        left = draws[step]
        for at in range(bounds[path[step]], bounds[path[step] + 1]):
            if (chance := chances[edges[at], step]) > 0:
                path[step + 1] = targets[at]
                left -= chance
                if left < 0:
                    break
