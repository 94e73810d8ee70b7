"""Between the order of the rows and the order of a block's columns."""

from markovia.core.types import Floats, Ints
from markovia.kernels.compiling import lean_kernel
from markovia.kernels.operations import get, put

STRIP = 256
"""Columns taken at a time, so that both sides of a transposition stay in cache."""


@lean_kernel
def lay_out(starts: Ints, lengths: Floats, rows: Ints) -> None:
    """The row of each column, for pieces (groups, lanes). Idle columns repeat the last row."""
    groups, lanes = starts.shape
    steps = len(rows) // starts.size
    for group in range(groups):
        for strip in range(0, steps, STRIP):
            for lane in range(lanes):
                first, last = get(starts, group, lane), max(int(get(lengths, group, lane)) - 1, 0)
                for step in range(strip, min(strip + STRIP, steps)):
                    put(rows, 0, (group * steps + step) * lanes + lane, first + min(step, last))


@lean_kernel
def look_up(table: Floats, codes: Ints, rows: Ints, found: Floats) -> None:
    """`found[k, c] = table[codes[rows[c]] + 1, k]`"""
    for column in range(len(rows)):
        entry = get(codes, 0, get(rows, 0, column)) + 1
        for slot in range(len(found)):
            put(found, slot, column, get(table, entry, slot))


@lean_kernel
def tally(table: Floats, codes: Ints, rows: Ints, found: Floats) -> None:
    """`table[codes[rows[c]] + 1, k] += found[k, c]`"""
    for column in range(len(rows)):
        entry = get(codes, 0, get(rows, 0, column)) + 1
        for slot in range(len(found)):
            put(table, entry, slot, get(table, entry, slot) + get(found, slot, column))


@lean_kernel
def gather(values: Floats, rows: Ints, found: Floats) -> bool:
    """`found[k, c] = values[rows[c], k]`. Returns whether all of them are finite."""
    finite = True
    for column in range(len(rows)):
        row = get(rows, 0, column)
        for index in range(len(found)):
            value = get(values, row, index)
            put(found, index, column, value)
            finite &= value - value == 0
    return finite


@lean_kernel
def scatter(values: Floats, rows: Ints, counts: Floats, found: Floats) -> None:
    """`values[rows[c], k] = found[k, c]` for the columns that count."""
    for column in range(len(rows)):
        if get(counts, 0, column):
            row = get(rows, 0, column)
            for index in range(values.shape[1]):
                put(values, row, index, get(found, index, column))
