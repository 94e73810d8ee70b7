"""The rows that no path reaches. Only the support of the forward message matters, not its size."""

from collections.abc import Iterator

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.plan import BLOCK_CELLS
from markovia.engine.trellis import Trellis


def impossible_rows(trellis: Trellis, log_emissions: Floats, singly: bool) -> Iterator[Ints]:
    """The rows that are impossible given the earlier ones, with those already found as missing.

    They come in batches, in order, from one pass. `log_emissions` (rows, states) stands for the
    trellis's own. With `singly` a batch ends at each such row, and the caller may then change
    `log_emissions` in the rows after it.
    """
    graph, log_weights, n_rows = (
        trellis.transitions.graph,
        trellis.transitions.log_weights,
        len(log_emissions),
    )
    state_of = (
        np.arange(graph.n_expanded) if trellis.state_of is None else np.array(trellis.state_of)
    )
    opens = np.zeros(n_rows, np.bool_)
    opens[trellis.offsets[:-1]] = True
    start, support = trellis.log_start > -np.inf, np.zeros((2, graph.n_expanded), np.bool_)
    size = max(BLOCK_CELLS // graph.n_edges, 1) if callable(log_weights) else n_rows
    for first in range(0, n_rows, size):
        rows = np.arange(first, min(first + size, n_rows))
        logs = log_weights(rows) if callable(log_weights) else log_weights[None]
        allowed, is_impossible = np.ascontiguousarray(logs > -np.inf), np.empty(len(rows), np.bool_)
        row = 0
        while row < len(rows):
            span = slice(first + row, first + len(rows))
            count = _follow_support(
                start, graph.arrivals, state_of, allowed[min(row, len(allowed) - 1) :],
                opens[span], log_emissions[span], singly, support, is_impossible,
            )  # fmt: skip
            yield first + row + np.flatnonzero(is_impossible[:count])
            row += count


@lean_kernel
def _follow_support(
    start: Bools,
    arrivals: tuple[Ints, Ints, Ints],
    state_of: Ints,
    allowed: Bools,
    opens: Bools,
    log_emissions: Floats,
    singly: bool,
    support: Bools,
    is_impossible: Bools,
) -> int:
    """Returns the rows taken. `allowed` is (rows, edges), or one row for them all."""
    bounds, sources, edges = arrivals
    filtered, predicted = support[0], support[1]
    for row in range(len(opens)):
        own, is_possible = allowed[min(row, len(allowed) - 1)], False
        for slot in range(len(start)):
            predicted[slot] = opens[row] and start[slot]
            for at in range(bounds[slot], 0 if opens[row] else bounds[slot + 1]):
                if filtered[sources[at]] and own[edges[at]]:
                    predicted[slot] = True
                    break
        for slot in range(len(start)):
            filtered[slot] = predicted[slot] and log_emissions[row, state_of[slot]] > -np.inf
            is_possible |= filtered[slot]
        is_impossible[row] = not is_possible
        if not is_possible:
            for slot in range(len(start)):
                filtered[slot] = predicted[slot]
            if singly:
                return row + 1
    return len(opens)
