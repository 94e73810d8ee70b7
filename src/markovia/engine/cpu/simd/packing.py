"""Between the order of the rows, or of the subsequences, and that of a block's columns."""

import math
from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.operations import (
    WIDTH,
    any_below,
    fill,
    get,
    if_above,
    load_floats,
    put,
    store,
    store_integers,
)
from markovia.engine.cpu.simd.transposing import (
    add_to_rows,
    load_indices,
    read_rows,
    rows_of_codes,
    write_rows,
)


@lean_kernel
def lay_out(form: Any, ranges: Floats, weights: Floats, rows: Ints, counts: Floats) -> None:
    """Fill in the row of each column and its count, unless that array is empty.

    Args:
        ranges: (3 * groups, WIDTH) for the first vector of each group, the row of each lane, the
            last row of that lane's subsequence, and the rows from one vector to the next.
        weights: (2 * groups, WIDTH) what each lane counts in that vector, and in the others.
            An idle column repeats the last row, and counts zeros.
    """
    groups, zeros = len(ranges) // 3, fill(form, 0.0)
    size = max(len(rows), len(counts)) // groups
    for group in range(groups):
        row, last = (
            load_floats(form, ranges, group, 0),
            load_floats(form, ranges, groups + group, 0),
        )
        stride, weight = load_floats(form, ranges, 2 * groups + group, 0), group
        for column in range(group * size, (group + 1) * size, WIDTH):
            if len(rows):
                store_integers(if_above(last, row, last, row), rows, 0, column)
            else:
                count = load_floats(form, weights, weight, 0)
                store(if_above(zeros, row, last, count), counts, 0, column)
            row, weight = row + stride, groups + group


@lean_kernel
def look_up(table: Floats, codes: Ints, rows: Ints, plane: Floats) -> None:
    """`plane[k, c] = table[codes[rows[c]] + 1, k]`"""
    for column in range(0, len(rows), WIDTH):
        read_rows(table, rows_of_codes(codes, load_indices(rows, column)), plane, column)


@lean_kernel
def tally(table: Floats, codes: Ints, rows: Ints, plane: Floats) -> None:
    """`table[codes[rows[c]] + 1, k] += plane[k, c]`"""
    for column in range(0, len(rows), WIDTH):
        add_to_rows(table, rows_of_codes(codes, load_indices(rows, column)), plane, column)


@lean_kernel
def gather(values: Floats, rows: Ints, plane: Floats) -> None:
    """`plane[k, c] = values[rows[c], k]`, for at least `WIDTH` rows."""
    for first in range(0, len(rows), WIDTH):
        column = min(first, len(rows) - WIDTH)
        read_rows(values, load_indices(rows, column), plane, column)


@lean_kernel
def scatter(form: Any, values: Floats, rows: Ints, counts: Floats, plane: Floats) -> None:
    """`values[rows[c], k] = plane[k, c]` for the columns whose count is 1."""
    for first in range(0, len(rows), WIDTH):
        if not any_below(load_floats(form, counts, 0, first), 1.0):
            write_rows(values, load_indices(rows, first), plane, first)
            continue
        for column in range(first, first + WIDTH):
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
