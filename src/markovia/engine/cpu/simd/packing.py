"""Bringing data into a block's planes, and back.

That is a change of order, between rows or subsequences and columns, and a change between
logarithms and the numbers of a semiring.
"""

import math
from typing import Any

from numba import types

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as ops
from markovia.engine.cpu.simd.intrinsics import emitted
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, load, load_floats, put, store
from markovia.engine.cpu.simd.semirings import LOWEST
from markovia.engine.cpu.simd.vectors import Memory, Vector

Indices = tuple[Any, ...]
"""The row of the table for each lane."""

_STRIP = 128
"""Columns taken at a time, so that they are still in cache when they are read again."""
_indices = emitted(lambda _: types.UniTuple(types.int64, WIDTH))
_FIRSTS = [lane - lane % 2 + lane % 2 * WIDTH for lane in range(WIDTH)]
_SECONDS = [lane + 1 for lane in _FIRSTS]
"""Entries are copied in pairs: these two shuffles then transpose sixteen of them."""


@_indices
def load_indices(integers: Memory, first: Any) -> Indices:
    """Consecutive entries, counting through all the array's axes."""
    return tuple(integers.get(integers.address(integers.plus(first, at))) for at in range(WIDTH))


@_indices
def rows_of_codes(codes: Memory, rows: Indices) -> Indices:
    """The codes of these rows plus 1, which makes room for the code of a missing observation."""
    return tuple(codes.plus(codes.get(codes.address(row)), 1) for row in rows)


def _joined(vectors: list[Vector]) -> Vector:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffled(second, range(2 * first.lanes)) for first, second in pairs]
    return vectors[0]


def _swapped(vectors: list[Vector]) -> list[Vector]:
    """Two vectors with each square of 2 by 2 transposed; or one as it is."""
    if len(vectors) == 1:
        return vectors
    return [vectors[0].shuffled(vectors[1], lanes) for lanes in (_FIRSTS, _SECONDS)]


@ops.void
def read_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`plane[k, column + lane] = table[rows[lane], k]`"""

    def copy(indices: list[Any]) -> None:
        size = len(indices)
        entries = [table.read(table.address(row, indices[0]), size) for row in rows]
        vectors = _swapped([_joined(entries[first::size]) for first in range(size)])
        for index, vector in zip(indices, vectors, strict=True):
            plane.write(plane.address(index, column), vector)

    table.for_column_pairs(copy)


def _write_rows(table: Memory, rows: Indices, plane: Memory, column: Any, adding: bool) -> None:
    def copy(indices: list[Any]) -> None:
        size = len(indices)
        vectors = _swapped([plane.read(plane.address(index, column), WIDTH) for index in indices])
        for lane, row in enumerate(rows):
            vector, first = vectors[lane % size], lane - lane % size
            entries = vector.shuffled(vector, range(first, first + size))
            address = table.address(row, indices[0])
            table.write(address, entries + table.read(address, size) if adding else entries)

    table.for_column_pairs(copy)


@ops.void
def write_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] = plane[k, column + lane]`"""
    _write_rows(table, rows, plane, column, adding=False)


@ops.void
def add_to_rows(table: Memory, rows: Indices, plane: Memory, column: Any) -> None:
    """`table[rows[lane], k] += plane[k, column + lane]`"""
    _write_rows(table, rows, plane, column, adding=True)


@lean_kernel
def lay_out(dtype: Any, ranges: Floats, weights: Floats, rows: Ints, counts: Floats) -> None:
    """Fill in the row of each column and its count, unless that array is empty.

    Args:
        ranges: (3 * groups, WIDTH) for the first vector of each group, the row of each lane, the
            last row of that lane's subsequence, and the rows from one vector to the next.
        weights: (2 * groups, WIDTH) what each lane counts in that vector, and in the others.
            An idle column repeats the last row, and counts zeros.
    """
    groups, zeros = len(ranges) // 3, fill(dtype, 0.0)
    size = max(len(rows), len(counts)) // groups
    for group in range(groups):
        row = load_floats(dtype, ranges, group, 0)
        last = load_floats(dtype, ranges, groups + group, 0)
        stride, weight = load_floats(dtype, ranges, 2 * groups + group, 0), group
        for column in range(group * size, (group + 1) * size, WIDTH):
            if len(rows):
                ops.store_integers(ops.if_above(last, row, last, row), rows, 0, column)
            else:
                count = load_floats(dtype, weights, weight, 0)
                store(ops.if_above(zeros, row, last, count), counts, 0, column)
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
def scatter(dtype: Any, values: Floats, rows: Ints, counts: Floats, plane: Floats) -> None:
    """`values[rows[c], k] = plane[k, c]` for the columns whose count is 1."""
    for first in range(0, len(rows), WIDTH):
        if not ops.any_below(load_floats(dtype, counts, 0, first), 1.0):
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


@lean_kernel
def from_logs(dtype: Any, logs: Floats, planes: Floats, shifts: Floats) -> bool:
    """Convert `logs` (rows, columns), which `planes` may overlay. False if any is NaN or +inf.

    Unless `shifts` is empty, each column's largest entry is taken out and put there.
    """
    rows, columns = logs.shape
    valid, zeros, infinity = fill(dtype, 1.0), fill(dtype, 0.0), fill(dtype, math.inf)
    for strip in range(0, columns, _STRIP):
        stop = min(strip + _STRIP, columns)
        for column in range(strip, stop, WIDTH):
            shift = fill(dtype, LOWEST)
            for row in range(rows):
                log = load_floats(dtype, logs, row, column)
                shift = ops.larger(log, shift)
                valid = ops.if_above(valid, infinity, log, zeros)
            if shifts.size:
                store(shift, shifts, 0, column)
        for row in range(rows):
            for column in range(strip, stop, WIDTH):
                shift = load_floats(dtype, shifts, 0, column) if shifts.size else zeros
                number = ops.from_log(dtype, load_floats(dtype, logs, row, column) - shift)
                store(number, planes, row, column)
    return not ops.any_below(valid, 1.0)


@lean_kernel
def to_logs(dtype: Any, planes: Floats, logs: Floats) -> None:
    for row in range(logs.shape[0]):
        for column in range(0, logs.shape[1], WIDTH):
            store(ops.to_log(load(dtype, planes, row, column)), logs, row, column)
