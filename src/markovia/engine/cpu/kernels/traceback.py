"""The walk back along the best path. Each choice is recomputed, so no pointers are stored."""

import math
from typing import Any

from numba.extending import overload

from markovia.core.jit import INLINED, lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.operations import (
    fill,
    get,
    if_above,
    lane_sum,
    larger,
    load,
    load_floats,
    put,
    store_whole,
    to_log,
)
from markovia.engine.cpu.simd.transposing import places_at, read_rows

TURNS = 2
"""Groups that take turns, since each step of one must wait for the step before."""
STRIP = 128
"""Steps that are copied to the path at a time, so that every lane finds them in cache."""


def _by_edges(ways, form, scores, column, lanes, slots):  # type: ignore[no-untyped-def]
    bounds, sources, indices, weights = ways
    for lane in range(lanes):
        slot, best, chosen = get(slots, 0, column + lane), -math.inf, 0
        for edge in range(get(bounds, 0, slot), get(bounds, 0, slot + 1)):
            source = get(sources, 0, edge)
            weight = load(form, weights, get(indices, 0, edge), column + lane)
            score = get(scores, source, column + lane - lanes) + lane_sum(to_log(weight))
            chosen = source if score > best else chosen
            best = score if score > best else best
        put(slots, 0, column + lane - lanes, chosen)


def _by_matrix(ways, form, scores, column, lanes, slots):  # type: ignore[no-untyped-def]
    arrivals, weights = ways
    read_rows(arrivals, places_at(slots, column), weights, 0)
    best, one = fill(form, -math.inf), fill(form, 1.0)
    chosen = count = fill(form, 0.0)
    for source in range(len(arrivals)):
        score = load_floats(form, scores, source, column - lanes)
        score = score + load_floats(form, weights, source, 0)
        chosen = larger(if_above(count, score, best, fill(form, 0.0)), chosen)
        best, count = larger(score, best), count + one
    store_whole(chosen, slots, 0, column - lanes)


def step_back(ways: Any, form: Any, scores: Floats, column: int, lanes: int, slots: Ints) -> None:
    """In a kernel: from the slots of one step, fill in those of the step before."""
    raise NotImplementedError


@overload(step_back, jit_options=INLINED, strict=False)
def _choose_step(ways, form, scores, column, lanes, slots):  # type: ignore[no-untyped-def]
    return _by_edges if form.lanes == 1 else _by_matrix


@lean_kernel
def trace_back(
    form: Any,
    ways: Any,
    scores: Floats,
    lengths: Floats,
    ends: Floats,
    starts: Ints,
    path: Ints,
    slots: Ints,
) -> None:
    """Walk each piece's best path backwards, choosing the first of equally good slots.

    Args:
        form, ways: one lane of `MaxPlus`, and `Edges`; or a full vector, with the log weights
            (targets, sources) and room (sources, lanes) to work.
        scores: planes of the best score of a path that ends there.
        ends: (groups or 1, slots, lanes) the best score of what follows each piece.
        path: gets the slot at every row but a piece's first.
        slots: (columns,) gets the slot in each column.
    """
    (groups, lanes), count = lengths.shape, ends.shape[1]
    steps = len(slots) // (groups * lanes)
    shortest = steps
    for piece in range(groups * lanes):
        group, lane, best, chosen = piece // lanes, piece % lanes, -math.inf, 0
        column = ((group + 1) * steps - 1) * lanes + lane
        for slot in range(count):
            score = get(scores, slot, column)
            score += get(ends, (group if len(ends) > 1 else 0) * count + slot, lane)
            chosen = slot if score > best else chosen
            best = score if score > best else best
        put(slots, 0, column, chosen)
        length = int(get(lengths, group, lane))
        shortest = length if 0 < length < shortest else shortest
    for leader in range(0, groups, TURNS):
        for step in range(steps - 1, 0, -1):
            for group in range(leader, min(leader + TURNS, groups)):
                column = (group * steps + step) * lanes
                step_back(ways, form, scores, column, lanes, slots)
                for lane in range(lanes if step >= shortest else 0):
                    if step >= get(lengths, group, lane):
                        put(slots, 0, column + lane - lanes, get(slots, 0, column + lane))
    for group in range(groups):
        for strip in range(1, steps, STRIP):
            for lane in range(lanes):
                start, length = get(starts, group, lane), int(get(lengths, group, lane))
                for step in range(strip, min(strip + STRIP, length)):
                    put(path, 0, start + step, get(slots, 0, (group * steps + step) * lanes + lane))
