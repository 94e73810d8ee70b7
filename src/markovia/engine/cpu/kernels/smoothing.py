"""From forward and backward messages to the posterior and the expected transition counts.

These are γ and the sum of ξ in Rabiner (1989).
"""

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
    lane_sum,
    load,
    load_floats,
    put,
    reciprocal,
    restore_denormals,
    store,
    times_floats,
    to_floats,
    underflow_margin,
    zero,
)
from markovia.engine.cpu.simd.tiles import TILE, add_lane_sums, add_products, empty_sums

_STRIP = 512
"""Columns taken at a time, so that a tile's rows stay in the first-level cache."""
_BAND = 48
"""Rows of a strip taken at a time, so that they stay in the second-level cache."""


@lean_kernel
def combine(
    form: Any,
    forward: Floats,
    backward: Floats,
    emissions: Floats,
    counts: Floats,
    posterior: Floats,
) -> bool:
    """Give `posterior`, which may be any of the planes, each state's probability times `counts`.

    An empty `backward` gives the filter. Unless `emissions` is empty, `backward` is overwritten
    such that a transition's expected count is `forward` at the step before, times its weight,
    times `backward`. Returns False if the normalising sum, a product of two messages, was too
    small for the proof in `recursion`.
    """
    states, columns = forward.shape[1] - 1, forward.shape[2]
    mode = flush_denormals(form)
    margin = fill(form, 1.0)
    for column in range(0, columns, WIDTH):
        total = zero(form)
        for state in range(states):
            joint = load(form, forward, state, column)
            if backward.size:
                joint = joint * load(form, backward, state, column)
            total = total + joint
        margin = underflow_margin(total, margin)
        normaliser = times_floats(reciprocal(total), load_floats(form, counts, 0, column))
        factor = load(form, forward, states, column)
        for state in range(states):
            future = normaliser
            if backward.size:
                future = load(form, backward, state, column) * normaliser
            if emissions.size:
                store(
                    future * load(form, emissions, state, column) * factor, backward, state, column
                )
            store(to_floats(load(form, forward, state, column) * future), posterior, state, column)
    restore_denormals(form, mode)
    return not any_below(margin, SAFE * SAFE)


@lean_kernel
def count_pairs(form: Any, before: Floats, after: Floats, lag: int, counts: Floats) -> None:
    """`counts[i, j] += before[0, i, c - lag] * after[0, j, c]`, summed over the columns `c`.

    The planes begin `WIDTH` or more entries into their buffer, whose start holds zeros. The
    form has `TILE` lanes, and `counts` has a row to spare and `TILE` columns.
    """
    states, columns = len(counts) - 1, before.shape[2]
    mode = flush_denormals(form)
    for strip in range(0, columns, _STRIP):
        for band in range(0, states, _BAND):
            for target in range(0, states, TILE):
                for source in range(band, min(band + _BAND, states), 2):
                    first = second = empty_sums(form)
                    for column in range(strip, min(strip + _STRIP, columns), TILE):
                        earlier = load(form, before, source, column - lag)
                        first = add_products(first, earlier, after, target, column)
                        earlier = load(form, before, source + 1, column - lag)
                        second = add_products(second, earlier, after, target, column)
                    add_lane_sums(first, counts, source, target)
                    add_lane_sums(second, counts, source + 1, target)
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
    counts: Floats,
) -> None:
    """Add each edge's expected count to `counts`, with planes as for `count_pairs`.

    Weights that vary by column are overwritten, in their first plane, by that column's count.
    """
    columns = before.shape[2]
    mode = flush_denormals(form)
    for strip in range(0, columns, _STRIP):
        for edge in range(len(counts)):
            source, target, total = get(sources, 0, edge), get(targets, 0, edge), fill(form, 0.0)
            for column in range(strip, min(strip + _STRIP, columns), WIDTH):
                later = load(form, weights, edge, column) * load(form, after, target, column)
                count = to_floats(load(form, before, source, column - lag) * later)
                total = total + count
                if weights.ndim == 3:
                    store(count, weights, edge, column)
            put(counts, 0, edge, get(counts, 0, edge) + lane_sum(total))
    restore_denormals(form, mode)
