"""From α and β to the posterior γ and the expected transition counts Σₜ ξₜ (Rabiner, 1989)."""

from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.kernels.recursion import SAFE
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import fill, get, load, load_floats, put, store
from markovia.engine.cpu.simd.tiles import TILE, add_lane_sums, add_products, empty_tile

_STRIP = 512
"""Columns taken at a time, so that a tile's rows stay in the first-level cache."""
_BAND = 48
"""Rows of a strip taken at a time, so that they stay in the second-level cache."""


@lean_kernel
def responsibilities(
    dtype: Any, alpha: Floats, beta: Floats, emissions: Floats, counts: Floats, gamma: Floats
) -> bool:
    """Give `gamma`, which may be any of the planes, each state's probability times `counts`.

    An empty `beta` gives the filter. Unless `emissions` is empty, `beta` is overwritten such that
    a transition's expected count is `alpha` at the step before, times its weight, times `beta`.
    Returns False if the normalising sum, a product of two messages, was too small for the proof in
    `recursion`.
    """
    states, columns = alpha.shape[1] - 1, alpha.shape[2]
    mode = ops.flush_denormals(dtype)
    margin = fill(dtype, 1.0)
    for column in range(0, columns, ops.lane_count(dtype)):
        total = ops.zero(dtype)
        for state in range(states):
            joint = load(dtype, alpha, state, column)
            if beta.size:
                joint = joint * load(dtype, beta, state, column)
            total = total + joint
        margin = ops.underflow_margin(total, margin)
        normaliser = ops.times_floats(ops.reciprocal(total), load_floats(dtype, counts, 0, column))
        factor = load(dtype, alpha, states, column)
        for state in range(states):
            future = normaliser
            if beta.size:
                future = load(dtype, beta, state, column) * normaliser
            if emissions.size:
                store(future * load(dtype, emissions, state, column) * factor, beta, state, column)
            store(ops.to_floats(load(dtype, alpha, state, column) * future), gamma, state, column)
    ops.restore_denormals(dtype, mode)
    return not ops.any_below(margin, SAFE * SAFE)


@lean_kernel
def count_pairs(dtype: Any, alpha: Floats, beta: Floats, lag: int, counts: Floats) -> None:
    """`counts[i, j] += alpha[0, i, c - lag] * beta[0, j, c]`, summed over the columns `c`.

    The planes begin `lag` or more entries into their buffer, whose start holds zeros. The
    `dtype` has `TILE` lanes, and `counts` has a row and `TILE` columns to spare.
    """
    states, columns = len(counts) - 1, alpha.shape[2]
    mode = ops.flush_denormals(dtype)
    for strip in range(0, columns, _STRIP):
        for band in range(0, states, _BAND):
            for target in range(0, states, TILE):
                for source in range(band, min(band + _BAND, states), 2):
                    first = second = empty_tile(dtype)
                    for column in range(strip, min(strip + _STRIP, columns), TILE):
                        earlier = load(dtype, alpha, source, column - lag)
                        first = add_products(first, earlier, beta, target, column)
                        earlier = load(dtype, alpha, source + 1, column - lag)
                        second = add_products(second, earlier, beta, target, column)
                    add_lane_sums(first, counts, source, target)
                    add_lane_sums(second, counts, source + 1, target)
    ops.restore_denormals(dtype, mode)


@lean_kernel
def count_edges(
    dtype: Any, alpha: Floats, beta: Floats, lag: int, edges: Ints, weights: Floats, counts: Floats
) -> None:
    """Add the expected count of each of the `edges` (2, edges), with planes as for `count_pairs`.

    `counts` (edges, groups * lanes) gets each group's sums with the lanes apart. With `counts`
    (edges,), weights that vary by column are overwritten, in their first plane, by their counts.
    """
    columns, lanes = alpha.shape[2], ops.lane_count(dtype)
    size = _STRIP if counts.ndim == 1 else columns * lanes // counts.shape[-1]
    mode = ops.flush_denormals(dtype)
    for strip in range(0, columns, size):
        for edge in range(len(counts)):
            source, target, total = get(edges, 0, edge), get(edges, 1, edge), fill(dtype, 0.0)
            for column in range(strip, min(strip + size, columns), lanes):
                later = load(dtype, weights, edge, column) * load(dtype, beta, target, column)
                count = ops.to_floats(load(dtype, alpha, source, column - lag) * later)
                total = total + count
                if weights.ndim == 3 and counts.ndim == 1:
                    store(count, weights, edge, column)
            if counts.ndim == 1:
                put(counts, 0, edge, get(counts, 0, edge) + ops.lane_sum(total))
            else:
                store(total, counts, edge, strip // size * lanes)
    ops.restore_denormals(dtype, mode)
