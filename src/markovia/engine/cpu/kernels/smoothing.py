"""From forward and backward messages to the probabilities of slots and of moves."""

from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.recursion import SAFE
from markovia.engine.cpu.simd.operations import (
    WIDTH,
    any_below,
    fill,
    flush_denormals,
    get,
    headroom,
    lane_sum,
    load,
    load_floats,
    put,
    reciprocal,
    restore_denormals,
    store,
    times_floats,
    to_floats,
    zero,
)
from markovia.engine.cpu.simd.tiles import TILE, add_lane_sums, add_products, empty_sums

STRIP = 512
"""Columns taken at a time, so that a tile's rows stay in the first-level cache."""
BAND = 48
"""Rows of a strip taken at a time, so that they stay in the second-level cache."""


@lean_kernel
def combine(
    form: Any, forward: Floats, backward: Floats, evidence: Floats, counts: Floats, found: Floats
) -> bool:
    """Give `found`, which may be any of the planes, each slot's probability times `counts`.

    An empty `backward` gives the filter. Unless `evidence` is empty, `backward` is overwritten such
    that the count of a move is `forward` at the step before, times the edge's weight, times
    `backward`. Returns whether everything stayed clear of underflow.
    """
    slots, columns = forward.shape[1] - 1, forward.shape[2]
    mode = flush_denormals(form)
    least = fill(form, 1.0)
    for column in range(0, columns, WIDTH):
        total = zero(form)
        for slot in range(slots):
            joint = load(form, forward, slot, column)
            total = total + (joint * load(form, backward, slot, column) if backward.size else joint)
        least = headroom(total, least)
        share = times_floats(reciprocal(total), load_floats(form, counts, 0, column))
        factor = load(form, forward, slots, column)
        for slot in range(slots):
            future = share
            if backward.size:
                future = load(form, backward, slot, column) * share
            if evidence.size:
                store(future * load(form, evidence, slot, column) * factor, backward, slot, column)
            store(to_floats(load(form, forward, slot, column) * future), found, slot, column)
    restore_denormals(form, mode)
    return not any_below(least, SAFE * SAFE)


@lean_kernel
def count_pairs(form: Any, before: Floats, after: Floats, lag: int, totals: Floats) -> None:
    """`totals[i, j] += before[0, i, c - lag] * after[0, j, c]`, summed over the columns `c`.

    The planes begin `WIDTH` or more entries into their buffer, whose start holds zeros. The
    form has `TILE` lanes, and `totals` has a row to spare and `TILE` columns.
    """
    slots, columns = len(totals) - 1, before.shape[2]
    mode = flush_denormals(form)
    for strip in range(0, columns, STRIP):
        for band in range(0, slots, BAND):
            for target in range(0, slots, TILE):
                for source in range(band, min(band + BAND, slots), 2):
                    first = second = empty_sums(form)
                    for column in range(strip, min(strip + STRIP, columns), TILE):
                        earlier = load(form, before, source, column - lag)
                        first = add_products(first, earlier, after, target, column)
                        earlier = load(form, before, source + 1, column - lag)
                        second = add_products(second, earlier, after, target, column)
                    add_lane_sums(first, totals, source, target)
                    add_lane_sums(second, totals, source + 1, target)
    restore_denormals(form, mode)


@lean_kernel
def count_edges(
    form: Any,
    before: Floats,
    after: Floats,
    lag: int,
    sources: Ints,
    targets: Ints,
    weights: Floats,
    totals: Floats,
) -> None:
    """Add each edge's expected count to `totals`, with planes as for `count_pairs`.

    Weights that vary by column are overwritten, in their first plane, by that column's count.
    """
    columns = before.shape[2]
    mode = flush_denormals(form)
    for strip in range(0, columns, STRIP):
        for edge in range(len(totals)):
            source, target, total = get(sources, 0, edge), get(targets, 0, edge), fill(form, 0.0)
            for column in range(strip, min(strip + STRIP, columns), WIDTH):
                later = load(form, weights, edge, column) * load(form, after, target, column)
                count = to_floats(load(form, before, source, column - lag) * later)
                total = total + count
                if weights.ndim == 3:
                    store(count, weights, edge, column)
            put(totals, 0, edge, get(totals, 0, edge) + lane_sum(total))
    restore_denormals(form, mode)
