"""Gaussian densities and moments. Data is (columns, rows), so that rows lie across the lanes."""

import math
from typing import Any

from markovia.core.jit import inlined, lean_kernel
from markovia.core.types import Floats
from markovia.emissions.vectorised import fast_log
from markovia.engine.cpu.simd import operations as simd
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, if_number, load_floats, put, store
from markovia.engine.cpu.simd.tiles import TILE, add_lane_sums, add_products, empty_tile

STRIP = 512
"""Rows taken at a time, so that they stay in the first-level cache."""
_LOG_TAU = math.log(math.tau)


@inlined
def _standardised(
    dtype: Any, data: Floats, terms: Floats, state: int, column: int, row: int
) -> Any:
    at = state * len(data) + column
    offset = load_floats(dtype, data, column, row) - fill(dtype, get(terms, at, 0))
    return offset * fill(dtype, get(terms, at, 2))


@lean_kernel
def independent_densities(dtype: Any, data: Floats, terms: Floats, logs: Floats) -> None:
    """Fill `logs` (states, rows), leaving out what is NaN. There are as many rows as lanes or more.

    `terms` (states * columns, 3) hold a mean, the column's term of the log normaliser, and the
    factor that standardises it and halves its square.
    """
    (columns, rows), zeros = data.shape, fill(dtype, 0.0)
    for first in range(0, rows, simd.lane_count(dtype)):
        row, check = min(first, rows - simd.lane_count(dtype)), zeros
        for column in range(columns):
            check = check + load_floats(dtype, data, column, row)
        has_missing = math.isnan(simd.lane_sum(check))
        for state in range(len(logs)):
            total, constant = zeros, 0.0
            for column in range(0 if has_missing else columns):
                score = _standardised(dtype, data, terms, state, column, row)
                total = total - score * score
                constant += get(terms, state * columns + column, 1)
            for column in range(columns if has_missing else 0):
                score = _standardised(dtype, data, terms, state, column, row)
                term = fill(dtype, get(terms, state * columns + column, 1))
                total = if_number(total + (term - score * score), score, total)
            store(total + fill(dtype, constant), logs, state, row)


@lean_kernel
def joint_densities(dtype: Any, data: Floats, terms: Floats, logs: Floats, centred: Floats) -> bool:
    """The same for full covariances. Returns whether no log density is NaN.

    Here `terms` end in a row of the lower triangle that whitens the columns. `centred`
    (columns, lanes) is workspace.
    """
    columns, rows = data.shape
    zeros = check = fill(dtype, 0.0)
    for first in range(0, rows, simd.lane_count(dtype)):
        row = min(first, rows - simd.lane_count(dtype))
        for state in range(len(logs)):
            total, constant, at = zeros, 0.0, state * columns
            for column in range(columns):
                mean = fill(dtype, get(terms, at + column, 0))
                store(load_floats(dtype, data, column, row) - mean, centred, column, 0)
                constant += get(terms, at + column, 1)
            # Two rows of the triangle share their loads. An odd first row goes alone.
            if columns % 2:
                score = load_floats(dtype, centred, 0, 0) * fill(dtype, get(terms, at, 2))
                total = total - score * score
            for column in range(columns % 2, columns, 2):
                entry = fill(dtype, get(terms, at + column + 1, column + 3))
                upper, lower = zeros, load_floats(dtype, centred, column + 1, 0) * entry
                for other in range(column + 1):
                    offset = load_floats(dtype, centred, other, 0)
                    upper = upper + offset * fill(dtype, get(terms, at + column, 2 + other))
                    lower = lower + offset * fill(dtype, get(terms, at + column + 1, 2 + other))
                total = total - upper * upper - lower * lower
            store(total + fill(dtype, constant), logs, state, row)
        check = check + total
    return not math.isnan(simd.lane_sum(check))


@lean_kernel
def row_densities(work: Floats, terms: Floats, logs: Floats) -> None:
    """`joint_densities` of the one row in `work[0]`, of (2, columns, 1), for a live stream."""
    joint_densities(simd.ONE_SCALED, work[0], terms, logs, work[1])


@lean_kernel
def moments(
    dtype: Any, data: Floats, weights: Floats, means: Floats, sums: Floats, work: Floats
) -> None:
    """Add weighted sums about each state's mean, leaving out what is NaN.

    Args:
        sums: (states * columns, 3 + band) gets the weight, the sum and the sum of squares, then,
            unless the band is 0, the sums of products with the earlier columns. That needs
            data with no NaN.
        work: (columns + 1, STRIP).
    """
    columns, rows = data.shape
    mode = simd.flush_denormals(dtype)
    zeros = fill(dtype, 0.0)
    for strip in range(0, rows, STRIP):
        length = min(STRIP, rows - strip)
        state, column = 0, -1
        for at in range(len(sums)):
            state, column = (state, column + 1) if column + 1 < columns else (state + 1, 0)
            mean = fill(dtype, get(means, state, column))
            count = first = second = spare = zeros
            for row in range(0, length, WIDTH):
                offset = load_floats(dtype, data, column, strip + row) - mean
                weight = if_number(load_floats(dtype, weights, state, strip + row), offset, zeros)
                offset = if_number(offset, offset, zeros)
                weighted = weight * offset
                count, first = count + weight, first + weighted
                # Two sums take turns, since a multiply-add is slower than an addition.
                second, spare = spare, second + weighted * offset
            put(sums, at, 0, get(sums, at, 0) + simd.lane_sum(count))
            put(sums, at, 1, get(sums, at, 1) + simd.lane_sum(first))
            put(sums, at, 2, get(sums, at, 2) + simd.lane_sum(second + spare))
            for row in range(0, length if sums.shape[1] > 3 else 0, WIDTH):
                offset = load_floats(dtype, data, column, strip + row) - mean
                store(offset, work, column, row)
                store(offset * load_floats(dtype, weights, state, strip + row), work, columns, row)
            for other in range(0, column if sums.shape[1] > 3 else 0, TILE):
                tile = empty_tile(dtype)
                for row in range(0, length, WIDTH):
                    weighted = load_floats(dtype, work, columns, row)
                    tile = add_products(tile, weighted, work, other, row)
                add_lane_sums(tile, sums, at, 3 + other)
    simd.restore_denormals(dtype, mode)


@lean_kernel
def condition(
    dtype: Any,
    data: Floats,
    mean: Floats,
    covariance: Floats,
    weights: Floats,
    logs: Floats,
    remaining: Floats,
    work: Floats,
) -> None:
    """Condition one Gaussian on each row's observed columns, by Gaussian elimination.

    Args:
        weights: (1, rows); or empty, to ask for `logs` instead.
        data: given weights, each NaN is overwritten by its expected value.
        logs: (rows,) gets the log density of the columns that are not NaN.
        remaining: (columns, columns * WIDTH) gets, by lane, the weighted conditional covariances.
        work: (columns + 2, columns * WIDTH): the covariance, the residuals and the pivot's row.
    """
    columns, rows = data.shape
    zeros, half, log_tau = fill(dtype, 0.0), fill(dtype, 0.5), fill(dtype, _LOG_TAU)
    for row in range(0, rows, WIDTH):
        for i in range(columns):
            offset = load_floats(dtype, data, i, row) - fill(dtype, get(mean, 0, i))
            store(if_number(offset, offset, zeros), work, columns, i * WIDTH)
            for j in range(columns):
                store(fill(dtype, get(covariance, i, j)), work, i, j * WIDTH)
        total = zeros
        for pivot in range(columns):
            observed = load_floats(dtype, data, pivot, row)
            variance = load_floats(dtype, work, pivot, pivot * WIDTH)
            residual = load_floats(dtype, work, columns, pivot * WIDTH)
            inverse = if_number(simd.reciprocal(variance), observed, zeros)
            if not weights.size:
                term = residual * residual * inverse + fast_log(variance) + log_tau
                total = if_number(total - half * term, observed, total)
            first = 0 if weights.size else pivot + 1
            for j in range(first, columns):
                entry = load_floats(dtype, work, pivot, j * WIDTH)
                store(entry * inverse, work, columns + 1, j * WIDTH)
            for i in range(first, columns + 1):
                lead = load_floats(dtype, work, i, pivot * WIDTH)
                for at in range(first * WIDTH, columns * WIDTH, WIDTH):
                    slope = load_floats(dtype, work, columns + 1, at)
                    store(load_floats(dtype, work, i, at) - lead * slope, work, i, at)
        store(total, logs, 0, row)
        for i in range(columns if weights.size else 0):
            observed = load_floats(dtype, data, i, row)
            expected = fill(dtype, get(mean, 0, i)) - load_floats(dtype, work, columns, i * WIDTH)
            store(if_number(observed, observed, expected), data, i, row)
            weight = if_number(zeros, observed, load_floats(dtype, weights, 0, row))
            for at in range(0, columns * WIDTH, WIDTH):
                weighted = weight * load_floats(dtype, work, i, at)
                store(load_floats(dtype, remaining, i, at) + weighted, remaining, i, at)
