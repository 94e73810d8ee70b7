"""Finding impossible observations: the forward algorithm on booleans, which tracks α's support."""

from collections.abc import Iterator

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.plan import BLOCK_CELLS
from markovia.engine.trellis import Trellis


def impossible_rows(trellis: Trellis, log_emissions: Floats, stop_at_each: bool) -> Iterator[Ints]:
    """The rows that are impossible given the earlier ones, with those already found as missing.

    A sequence's last row is also impossible if no path can end there. The rows come in batches, in
    order, from one pass. `log_emissions` (rows, states) replaces the trellis's own. With
    `stop_at_each` a batch ends at each such row, and the caller may then change `log_emissions`
    in later rows.
    """
    trellis = trellis.by_row()
    graph, log_weights = trellis.transitions.graph, trellis.transitions.log_weights
    n_rows, n_expanded, offsets = len(log_emissions), graph.n_expanded, np.array(trellis.offsets)
    state_of = np.array(range(n_expanded) if trellis.emission_of is None else trellis.emission_of)
    log_end = np.zeros(n_expanded) if trellis.log_end is None else trellis.log_end
    start, end = (np.array(e > -np.inf, ndmin=2, order="C") for e in (trellis.log_start, log_end))
    support = np.zeros((2, n_expanded), np.bool_)
    size = max(BLOCK_CELLS // graph.n_edges, 1) if callable(log_weights) else n_rows
    for first in range(0, n_rows, size):
        row, stop = first, min(first + size, n_rows)
        logs = log_weights(np.arange(first, stop)) if callable(log_weights) else log_weights[None]
        allowed, is_impossible = np.ascontiguousarray(logs > -np.inf), np.empty(stop - row, bool)
        while row < stop:
            count = _propagate_support(
                start, end, graph.incoming, state_of, allowed[min(row - first, len(allowed) - 1) :],
                offsets, int(offsets.searchsorted(row, "right")) - 1, row, log_emissions[row:stop],
                stop_at_each, support, is_impossible,
            )  # fmt: skip
            yield row + np.flatnonzero(is_impossible[:count])
            row += count


@lean_kernel
def _propagate_support(
    start: Bools,
    end: Bools,
    incoming: tuple[Ints, Ints, Ints],
    state_of: Ints,
    allowed: Bools,
    offsets: Ints,
    sequence: int,
    first: int,
    log_emissions: Floats,
    stop_at_each: bool,
    support: Bools,
    is_impossible: Bools,
) -> int:
    """Go on from row `first`, of `sequence`, and return the number of rows taken.

    `allowed` is (rows, edges); `start` and `end` are by sequence. One row may serve for all.
    """
    bounds, sources, edges = incoming
    filtered, predicted = support[0], support[1]
    for at in range(len(log_emissions)):
        is_first, is_last = first + at == offsets[sequence], first + at + 1 == offsets[sequence + 1]
        is_allowed, is_possible = allowed[min(at, len(allowed) - 1)], False
        for state in range(len(state_of)):
            predicted[state] = is_first and start[min(sequence, len(start) - 1), state]
            for edge in range(bounds[state], 0 if is_first else bounds[state + 1]):
                if filtered[sources[edge]] and is_allowed[edges[edge]]:
                    predicted[state] = True
                    break
        for state in range(len(state_of)):
            filtered[state] = predicted[state] and log_emissions[at, state_of[state]] > -np.inf
            if is_last:
                filtered[state] &= end[min(sequence, len(end) - 1), state]
            is_possible |= filtered[state]
        is_impossible[at], sequence = not is_possible, sequence + is_last
        if not is_possible:
            for state in range(len(state_of)):
                filtered[state] = predicted[state]
            if stop_at_each:
                return at + 1
    return len(log_emissions)
