"""The walk back along the best path. Each choice is recomputed, so no pointers are stored."""

import math
from typing import Any

from markovia.core.types import Floats, Ints
from markovia.kernels.compiling import lean_kernel
from markovia.kernels.operations import get, lane_sum, load, put, to_log
from markovia.kernels.operators import Edges


@lean_kernel
def trace_back(
    single: Any,
    edges: Edges,
    scores: Floats,
    lengths: Floats,
    ends: Floats,
    rows: Ints,
    path: Ints,
    slots_now: Ints,
) -> None:
    """Walk each piece's best path backwards, choosing the first of equally good slots.

    Args:
        single: the form of one lane of `Best`.
        scores: (slots, columns) the best score of a path that ends there.
        ends: (groups, slots, lanes) the best score of what follows each piece.
        path: gets the slot at every row but a piece's first.
        slots_now: (groups, lanes) gets the slot at each piece's first row.
    """
    bounds, sources, indices, weights = edges
    groups, slots, lanes = ends.shape
    steps = scores.shape[1] // (groups * lanes)
    for group in range(groups):
        for lane in range(lanes):
            column = ((group + 1) * steps - 1) * lanes + lane
            best, chosen = -math.inf, 0
            for slot in range(slots):
                score = get(scores, slot, column) + get(ends, group * slots + slot, lane)
                if score > best:
                    best, chosen = score, slot
            put(slots_now, group, lane, chosen)
        for step in range(steps - 1, 0, -1):
            for lane in range(lanes):
                if step >= get(lengths, group, lane):
                    continue
                column = (group * steps + step) * lanes + lane
                slot = get(slots_now, group, lane)
                put(path, 0, get(rows, 0, column), slot)
                best, chosen = -math.inf, 0
                for edge in range(get(bounds, 0, slot), get(bounds, 0, slot + 1)):
                    source = get(sources, 0, edge)
                    weight = lane_sum(to_log(load(single, weights, get(indices, 0, edge), column)))
                    score = get(scores, source, column - lanes) + weight
                    chosen = source if score > best else chosen
                    best = score if score > best else best
                put(slots_now, group, lane, chosen)
