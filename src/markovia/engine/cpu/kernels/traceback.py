"""The traceback of Viterbi's algorithm (1967). Each choice is recomputed, not stored."""

import math
from typing import Any

from numba.extending import overload

from markovia.core.jit import INLINED, inlined, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, load, load_floats, put
from markovia.engine.cpu.simd.transposition import read_rows, write_steps

Step = tuple[int, int, int]
"""Its first column, the lanes, and how many steps may be taken back from it at once."""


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


def _by_edges(into: Any, dtype: Any, scores: Floats, step: Step, states: Ints) -> int:
    column, lanes, most = step
    if lanes > 1:
        for at in range(column, column + lanes):
            _, chosen = best_predecessor(get(states, 0, at), into, at, scores, at - lanes)
            put(states, 0, at - lanes, chosen)
        return 1
    # One lane goes back through a whole sojourn, in which no step waits for the one before.
    state = get(states, 0, column)
    for at in range(column, column - most, -1):
        _, chosen = best_predecessor(state, into, at, scores, at - 1)
        put(states, 0, at - 1, chosen)
        if chosen != state:
            return column - at + 1
    return most


def _by_matrix(into: Any, dtype: Any, scores: Floats, step: Step, states: Ints) -> int:
    """The same choice in every lane at once, for a full matrix."""
    (log_matrix, weights), (column, lanes, _) = into, step
    read_rows(log_matrix, None, states[column:], weights, 0, ops.lane_count(dtype))
    best, one = fill(dtype, -math.inf), fill(dtype, 1.0)
    chosen = count = fill(dtype, 0.0)
    for source in range(len(log_matrix)):
        score = load_floats(dtype, scores, source, column - lanes)
        score = score + load_floats(dtype, weights, source, 0)
        chosen = ops.if_above(count, score, best, chosen)
        best, count = ops.larger(score, best), count + one
    ops.store_integers(chosen, states, 0, column - lanes)
    return 1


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


def _step_back(into: Any, dtype: Any, scores: Floats, step: Step, states: Ints) -> int:
    """From the states of one step, fill in their best predecessors. Returns the steps gone back."""
    raise NotImplementedError


@overload(_step_back, jit_options=INLINED, strict=False)
def _choose_step(into, dtype, scores, step, states):  # type: ignore[no-untyped-def]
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
    groups, n_states = len(lengths), ends.shape[1]
    lanes = ops.lane_count(dtype) if ops.lane_count(dtype) > 1 else lengths.shape[1]
    steps = len(states) // (groups * lanes)
    for group in range(groups):
        shortest = steps
        for lane in range(lanes):
            column, best, chosen = ((group + 1) * steps - 1) * lanes + lane, -math.inf, 0
            for state in range(n_states):
                score = get(scores, state, column)
                score += get(ends, (group if len(ends) > 1 else 0) * n_states + state, lane)
                chosen = state if score > best else chosen
                best = score if score > best else best
            put(states, 0, column, chosen)
            length = int(get(lengths, group, lane))
            shortest = length if 0 < length < shortest else shortest
        step = steps - 1
        while step:
            column, is_idle = (group * steps + step) * lanes, step >= shortest
            most = step if powers is None and not is_idle else 1
            taken = _step_back(into, dtype, scores, (column, lanes, most), states)
            if powers is not None:
                _by_powers(powers, scores, column, lanes, states)
            for lane in range(lanes if is_idle else 0):
                if step >= get(lengths, group, lane):
                    put(states, 0, column + lane - lanes, get(states, 0, column + lane))
            step -= taken
        _copy_path(states[group * steps * lanes :], starts[group], lengths[group], path)


@inlined
def _copy_path(states: Ints, starts: Ints, lengths: Floats, path: Ints) -> None:
    """From the columns of a group to their rows, but for each lane's first."""
    lanes = len(starts)
    for first in range(0, lanes, WIDTH):
        stop = min(first + WIDTH, lanes)
        step, shortest = 1, get(lengths, 0, first) if lanes > 1 else 0.0
        for lane in range(first, stop):
            shortest = min(shortest, get(lengths, 0, lane))
        while step + WIDTH <= shortest:
            write_steps(path, starts[first:], step, states[step * lanes + first :], lanes)
            step += WIDTH
        for lane in range(first, stop):
            for later in range(step, int(get(lengths, 0, lane))):
                put(path, 0, get(starts, 0, lane) + later, get(states, 0, later * lanes + lane))
