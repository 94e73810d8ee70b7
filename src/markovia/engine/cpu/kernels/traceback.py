"""The traceback of Viterbi's algorithm (1967). Each choice is recomputed, not stored."""

import math
from typing import Any

from numba.extending import overload

from markovia.core.jit import INLINED, inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import fill, get, load, load_floats, put
from markovia.engine.cpu.simd.transposition import read_rows

_INTERLEAVED = 2
"""Groups that take turns, since each step of one must wait for the step before."""
_STRIP = 128
"""Steps that are copied to the path at a time, so that every lane finds them in cache."""


@inlined
def best_predecessor(
    state: int, edges: Any, column: int, scores: Floats, previous: int
) -> tuple[float, int]:
    """Viterbi's choice: the best score of a path into `state`, and the state that it comes from.

    `edges` are `Edges` in max-plus, read at `column`. `scores` are planes, read at `previous`. Of
    equally good predecessors the first is chosen, and 0 if there is none.
    """
    bounds, sources, indices, weights = edges[:4]
    best, chosen = -math.inf, 0
    for edge in range(get(bounds, 0, state), get(bounds, 0, state + 1)):
        source = get(sources, 0, edge)
        weight = load(ops.ONE_MAX_PLUS, weights, get(indices, 0, edge), column)
        score = ops.lane_sum(ops.to_log(load(ops.ONE_MAX_PLUS, scores, source, previous) * weight))
        chosen = source if score > best else chosen
        best = score if score > best else best
    return best, chosen


def _by_edges(into: Any, dtype: Any, scores: Floats, column: int, lanes: int, states: Ints) -> None:
    for at in range(column, column + lanes):
        _, chosen = best_predecessor(get(states, 0, at), into, at, scores, at - lanes)
        put(states, 0, at - lanes, chosen)


def _by_matrix(
    into: Any, dtype: Any, scores: Floats, column: int, lanes: int, states: Ints
) -> None:
    """The same choice in every lane at once, for a full matrix."""
    log_matrix, weights = into
    read_rows(log_matrix, None, states[column:], weights, 0, ops.lane_count(dtype))
    best, one = fill(dtype, -math.inf), fill(dtype, 1.0)
    chosen = count = fill(dtype, 0.0)
    for source in range(len(log_matrix)):
        score = load_floats(dtype, scores, source, column - lanes)
        score = score + load_floats(dtype, weights, source, 0)
        chosen = ops.if_above(count, score, best, chosen)
        best, count = ops.larger(score, best), count + one
    ops.store_integers(chosen, states, 0, column - lanes)


@inlined
def _by_powers(powers: Any, scores: Floats, column: int, lanes: int, states: Ints) -> None:
    """The same choice again, in those lanes that one of the `Powers` enters."""
    (_, levels, logs), n_states = powers, scores.shape[1] - 1
    for at in range(column, column + lanes):
        level, best = levels[at], -math.inf
        first = (level * n_states + get(states, 0, at)) * n_states
        for source in range(n_states if level else 0):
            score = get(scores, source, at - lanes) + get(logs, 0, first + source)
            if score > best:
                best = score
                put(states, 0, at - lanes, source)


def _step_back(
    into: Any, dtype: Any, scores: Floats, column: int, lanes: int, states: Ints
) -> None:
    """From the states of one step, fill in their best predecessors at the step before."""


@overload(_step_back, jit_options=INLINED, strict=False)
def _choose_step(into, dtype, scores, column, lanes, states):  # type: ignore[no-untyped-def]
    return _by_edges if dtype.lanes == 1 else _by_matrix


@lean_kernel
def trace_back(
    dtype: Any,
    into: Any,
    powers: Any,
    scores: Floats,
    lengths: Floats,
    ends: Floats,
    starts: Ints,
    path: Ints,
    states: Ints,
) -> None:
    """Follow each subsequence's best path backwards, choosing the first of equally good states.

    Args:
        dtype, into: one lane of `MaxPlus`, and `Edges`; or a full vector, with the log weights
            (targets, sources) and room (sources, lanes) to work.
        powers: None, or the `Powers` across long gaps.
        scores: planes of the best score of a path that ends there.
        ends: (groups or 1, states, lanes) the best score of what follows each subsequence.
        path: gets the state at every row but a subsequence's first.
        states: (columns,) gets the state in each column.
    """
    (groups, lanes), n_states = lengths.shape, ends.shape[1]
    steps = len(states) // (groups * lanes)
    shortest = steps
    for at in range(groups * lanes):
        group, lane, best, chosen = at // lanes, at % lanes, -math.inf, 0
        column = ((group + 1) * steps - 1) * lanes + lane
        for state in range(n_states):
            score = get(scores, state, column)
            score += get(ends, (group if len(ends) > 1 else 0) * n_states + state, lane)
            chosen = state if score > best else chosen
            best = score if score > best else best
        put(states, 0, column, chosen)
        length = int(get(lengths, group, lane))
        shortest = length if 0 < length < shortest else shortest
    for first in range(0, groups, _INTERLEAVED):
        for step in range(steps - 1, 0, -1):
            for group in range(first, min(first + _INTERLEAVED, groups)):
                column = (group * steps + step) * lanes
                _step_back(into, dtype, scores, column, lanes, states)
                if powers is not None:
                    _by_powers(powers, scores, column, lanes, states)
                for lane in range(lanes if step >= shortest else 0):
                    if step >= get(lengths, group, lane):
                        put(states, 0, column + lane - lanes, get(states, 0, column + lane))
    for group in range(groups):
        for strip in range(1, steps, _STRIP):
            for lane in range(lanes):
                start, length = get(starts, group, lane), int(get(lengths, group, lane))
                for step in range(strip, min(strip + _STRIP, length)):
                    column = (group * steps + step) * lanes + lane
                    put(path, 0, start + step, get(states, 0, column))
