"""Bringing data into a block's planes, and back.

That is a change of order, between rows or subsequences and columns, and a change between
logarithms and the numbers of a semiring.
"""

import math
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, load, load_floats, put, store
from markovia.engine.cpu.simd.semirings import LOWEST
from markovia.engine.cpu.simd.transposition import read_rows, write_rows

_STRIP = 128
"""Columns taken at a time, so that they are still in cache when they are read again."""


@lean_kernel
def lay_out(dtype: Any, ranges: Floats, weights: Floats, rows: Ints, counts: Floats) -> None:
    """Fill in the row of each column and its count, unless that array is empty.

    Args:
        ranges: (3 * groups, lanes) for the first vector of each group, the row of each lane, the
            last row of that lane's subsequence, and the rows from one vector to the next.
        weights: (2 * groups, lanes) what each lane counts in that vector, and in the others.
            An idle column repeats the last row, and counts zeros.
    """
    groups, zeros = len(ranges) // 3, fill(dtype, 0.0)
    size = max(len(rows), len(counts)) // groups
    for group in range(groups):
        row = load_floats(dtype, ranges, group, 0)
        last = load_floats(dtype, ranges, groups + group, 0)
        stride, weight = load_floats(dtype, ranges, 2 * groups + group, 0), group
        for column in range(group * size, (group + 1) * size, ops.lane_count(dtype)):
            if len(rows):
                ops.store_integers(ops.if_above(last, row, last, row), rows, 0, column)
            else:
                count = load_floats(dtype, weights, weight, 0)
                store(ops.if_above(zeros, row, last, count), counts, 0, column)
            row, weight = row + stride, groups + group


@lean_kernel
def look_up(table: Floats, codes: Ints, rows: Ints, plane: Floats) -> None:
    """`plane[k, c] = table[codes[rows[c]] + 1, k]`"""
    for first in range(0, len(rows), _STRIP):
        read_rows(table, codes, rows, plane, first, min(first + _STRIP, len(rows)))


@lean_kernel
def tally(table: Floats, codes: Ints, rows: Ints, plane: Floats) -> None:
    """`table[codes[rows[c]] + 1, k] += plane[k, c]`"""
    for first in range(0, len(rows), _STRIP):
        write_rows(table, codes, rows, plane, first, min(first + _STRIP, len(rows)))


def add_at(table: Floats, places: Ints, counts: Floats) -> None:
    """`table[places[c]] += counts[:, c]`, for whole vectors. `np.add.at` is far slower."""
    tally(table, places - 1, np.arange(len(places)), counts)


@lean_kernel
def gather(values: Floats, rows: Ints, plane: Floats) -> None:
    """`plane[k, c] = values[rows[c], k]`, for at least `WIDTH` rows."""
    for first in range(0, len(rows), _STRIP):
        read_rows(values, None, rows, plane, first, min(first + _STRIP, len(rows)))


@lean_kernel
def scatter(dtype: Any, values: Floats, rows: Ints, counts: Floats, plane: Floats) -> None:
    """`values[rows[c], k] = plane[k, c]` for the columns whose count is 1."""
    first = 0
    while first < len(rows):
        stop, limit = first, min(first + _STRIP, len(rows))
        while stop < limit and not ops.any_below(load_floats(dtype, counts, 0, stop), 1.0):
            stop += WIDTH
        write_rows(values, None, rows, plane, first, stop)
        first = min(stop + WIDTH, limit)
        for column in range(stop, first):
            for index in range(values.shape[1] if get(counts, 0, column) else 0):
                put(values, get(rows, 0, column), index, get(plane, index, column))


@lean_kernel
def store_boundary_messages(
    subsequences: Ints, by_lane: Floats, logs: Floats, messages: Floats, log_scales: Floats
) -> None:
    """Store log messages (groups, states, lanes) by subsequence, each less its largest entry.

    `log_scales` gets that entry plus the log scale so far, which is in the first row of `logs`.
    """
    groups, states, lanes = by_lane.shape
    for group in range(groups):
        for lane in range(lanes):
            at, largest = get(subsequences, group, lane) % len(log_scales), -math.inf
            for state in range(states):
                log = get(by_lane, group * states + state, lane)
                largest = log if log > largest else largest
            is_possible = largest > -math.inf
            for state in range(states):
                log = get(by_lane, group * states + state, lane)
                put(messages, at, state, log - largest if is_possible else largest)
            log_scale = get(logs, 0, group * lanes + lane) + largest
            put(log_scales, 0, at, log_scale if is_possible else largest)


@lean_kernel
def from_logs(dtype: Any, logs: Floats, planes: Floats, shifts: Floats) -> bool:
    """Convert `logs` (rows, columns), which `planes` may overlay. False if any is NaN or +inf.

    Unless `shifts` is empty, each column's largest entry is taken out and put there.
    """
    rows, columns = logs.shape
    valid, zeros, infinity = fill(dtype, 1.0), fill(dtype, 0.0), fill(dtype, math.inf)
    for column in range(0, columns, ops.lane_count(dtype)):
        shift = fill(dtype, LOWEST)
        for row in range(rows):
            log = load_floats(dtype, logs, row, column)
            shift = ops.larger(log, shift)
            valid = ops.if_above(valid, infinity, log, zeros)
        if shifts.size:
            store(shift, shifts, 0, column)
        else:
            shift = zeros
        for row in range(rows):
            number = ops.from_log(dtype, load_floats(dtype, logs, row, column) - shift)
            store(number, planes, row, column)
    return not ops.any_below(valid, 1.0)


@lean_kernel
def to_logs(dtype: Any, planes: Floats, logs: Floats) -> None:
    for row in range(logs.shape[0]):
        for column in range(0, logs.shape[1], WIDTH):
            store(ops.to_log(load(dtype, planes, row, column)), logs, row, column)
