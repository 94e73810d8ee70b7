"""Between the order of the rows, or of the pieces, and the order of a block's columns."""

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
    store_whole,
)
from markovia.engine.cpu.simd.transposing import (
    add_to_rows,
    places_at,
    places_of_codes,
    read_rows,
    write_rows,
)


@lean_kernel
def lay_out(form: Any, spans: Floats, weights: Floats, rows: Ints, counts: Floats) -> None:
    """Fill in the row of each column and its count, unless that array is empty.

    Args:
        spans: (3 * groups, WIDTH) for the first vector of each group, the row of each lane, the
            last row of that lane's piece, and the rows from one vector to the next.
        weights: (2 * groups, WIDTH) what each lane counts in that vector, and in the others.
            An idle column repeats the last row, and counts nothing.
    """
    groups, nothing = len(spans) // 3, fill(form, 0.0)
    size = max(len(rows), len(counts)) // groups
    for group in range(groups):
        row, last = load_floats(form, spans, group, 0), load_floats(form, spans, groups + group, 0)
        stride, weight = load_floats(form, spans, 2 * groups + group, 0), group
        for column in range(group * size, (group + 1) * size, WIDTH):
            if len(rows):
                store_whole(if_above(last, row, last, row), rows, 0, column)
            else:
                count = load_floats(form, weights, weight, 0)
                store(if_above(nothing, row, last, count), counts, 0, column)
            row, weight = row + stride, groups + group


@lean_kernel
def look_up(table: Floats, codes: Ints, rows: Ints, found: Floats) -> None:
    """`found[k, c] = table[codes[rows[c]] + 1, k]`"""
    for column in range(0, len(rows), WIDTH):
        read_rows(table, places_of_codes(codes, places_at(rows, column)), found, column)


@lean_kernel
def tally(table: Floats, codes: Ints, rows: Ints, found: Floats) -> None:
    """`table[codes[rows[c]] + 1, k] += found[k, c]`"""
    for column in range(0, len(rows), WIDTH):
        add_to_rows(table, places_of_codes(codes, places_at(rows, column)), found, column)


@lean_kernel
def gather(values: Floats, rows: Ints, found: Floats) -> None:
    """`found[k, c] = values[rows[c], k]`, for at least `WIDTH` rows."""
    for first in range(0, len(rows), WIDTH):
        column = min(first, len(rows) - WIDTH)
        read_rows(values, places_at(rows, column), found, column)


@lean_kernel
def scatter(form: Any, values: Floats, rows: Ints, counts: Floats, found: Floats) -> None:
    """`values[rows[c], k] = found[k, c]` for the columns whose count is 1."""
    for first in range(0, len(rows), WIDTH):
        if not any_below(load_floats(form, counts, 0, first), 1.0):
            write_rows(values, places_at(rows, first), found, first)
            continue
        for column in range(first, first + WIDTH):
            for index in range(values.shape[1] if get(counts, 0, column) else 0):
                put(values, get(rows, 0, column), index, get(found, index, column))


@lean_kernel
def hand_over(pieces: Ints, found: Floats, logs: Floats, messages: Floats, gains: Floats) -> None:
    """File log messages (groups, slots, lanes) by piece, each less its largest entry.

    That entry is added to the piece's gain, which is in the first row of `logs`.
    """
    groups, slots, lanes = found.shape
    for group in range(groups):
        for lane in range(lanes):
            piece, top = get(pieces, group, lane) % len(gains), -math.inf
            for slot in range(slots):
                log = get(found, group * slots + slot, lane)
                top = log if log > top else top
            is_possible = top > -math.inf
            for slot in range(slots):
                log = get(found, group * slots + slot, lane)
                put(messages, piece, slot, log - top if is_possible else top)
            put(gains, 0, piece, get(logs, 0, group * lanes + lane) + top if is_possible else top)
