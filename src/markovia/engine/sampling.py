"""Posterior sampling of whole paths, by backward filtering and forward sampling.

This is the mirror image of forward filtering, backward sampling (FFBS; Chib, 1996). From state i,
the next state j is drawn in proportion to aᵢⱼ bⱼ(Oₜ₊₁) βₜ₊₁(j). With no observations it simulates
the chain.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu import forward
from markovia.engine.graph import TransitionWeights
from markovia.engine.trellis import Trellis

MAX_CELLS = 1 << 18
"""Rows are taken a few at a time, so that no table by row is much larger than this."""


def sample_paths(trellis: Trellis, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Expanded states (rows, count), and each path's log weight (sequences, count)."""
    totals = forward.log_likelihoods(trellis)
    forward.require_possible(trellis, totals)
    future = forward.log_messages_with_emissions(trellis, backward=True)
    paths, log_posteriors = _sample(trellis.by_row(), future, count, rng)
    return paths, log_posteriors + totals[:, None]


def sample_walk(
    transitions: TransitionWeights, log_start: Floats, steps: int, rng: np.random.Generator
) -> Ints:
    """(steps,) the expanded states of one simulated path. Each state's weights must sum to 1."""
    zeros = np.zeros((1, len(log_start)))
    unobserved = Trellis(np.array([0, steps]), log_start, transitions, lambda _: zeros)
    return _sample(unobserved, zeros, 1, rng)[0].ravel()


def _sample(
    trellis: Trellis, future: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    graph, weights = trellis.transitions.graph, trellis.transitions.log_weights
    offsets, n_rows = trellis.offsets, int(trellis.offsets[-1])
    # A sequence begins with a transition from one more state, whose edges carry the start.
    log_start = np.array(trellis.log_start, ndmin=2, order="C")
    bounds, targets, edges = graph.reversed.incoming
    (initial,) = np.nonzero((log_start > -np.inf).any(axis=0))
    bounds = np.concatenate((bounds, (len(targets) + len(initial),)))
    outgoing = bounds, np.concatenate((targets, initial)), np.concatenate((edges, initial))
    cache = np.empty(bounds[-1]), np.empty(bounds[-1]), np.full(graph.n_expanded + 1, -1)
    paths, logs = np.empty((n_rows, count), np.int64), np.zeros((len(offsets) - 1, count))
    size = max(MAX_CELLS // max(count, graph.n_edges * callable(weights)), 1)
    for first in range(0, n_rows, size):
        rows = np.arange(first, min(first + size, n_rows))
        log_weights = np.array(weights(rows) if callable(weights) else weights, ndmin=2, order="C")
        sequence_of = offsets.searchsorted(rows, "right") - 1
        _extend(
            outgoing, cache, log_start, log_weights, future, first, sequence_of,
            rows - offsets[sequence_of], rng.random((len(rows), count)), paths, logs,
        )  # fmt: skip
    return paths, logs


@lean_kernel
def _extend(
    outgoing: tuple[Ints, Ints, Ints],
    cache: tuple[Floats, Floats, Ints],
    log_start: Floats,
    log_weights: Floats,
    future: Floats,
    first: int,
    sequence_of: Ints,
    steps: Ints,
    uniforms: Floats,
    paths: Ints,
    log_posteriors: Floats,
) -> None:
    """Extend every path over some rows. A table of one row serves for all of them.

    A state's transition probabilities are computed once a row, and cached for the other paths.
    """
    (bounds, targets, edges), (cumulative, logs, cached_at) = outgoing, cache
    for at in range(len(uniforms)):
        row = first + at
        log_future = future[min(row, len(future) - 1)]
        log_prior = log_weights[min(at, len(log_weights) - 1)]
        if not steps[at]:
            log_prior = log_start[min(sequence_of[at], len(log_start) - 1)]
        for path in range(paths.shape[1]):
            state = paths[row - 1, path] if steps[at] else len(log_future)
            begin, end = bounds[state], bounds[state + 1]
            if cached_at[state] != row:
                cached_at[state], largest, total = row, -np.inf, 0.0
                for edge in range(begin, end):
                    logs[edge] = log_prior[edges[edge]] + log_future[targets[edge]]
                    largest = max(largest, logs[edge])
                for edge in range(begin, end):
                    total += np.exp(logs[edge] - largest)
                    cumulative[edge] = total
                log_total = np.log(total)
                for edge in range(begin, end):
                    logs[edge] = logs[edge] - largest - log_total
            threshold, chosen = uniforms[at, path] * cumulative[end - 1], begin
            for edge in range(begin, end - 1):
                chosen += cumulative[edge] <= threshold
            paths[row, path] = targets[chosen]
            log_posteriors[sequence_of[at], path] += logs[chosen]
