"""Counting n-grams in a table with a cell for every possible one, where that is small enough.

An n-gram's index is its codes, each plus 1, packed side by side in `bits` bits each.
"""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.threads import get_threads, parallel_map
from markovia.core.types import Array, Floats, Ints

BLOCK = 1024
STEPS_PER_THREAD = 200_000
COPIES = 4
"""A small table has several copies, so that repeats of one state do not stall on one cell."""

Batch = tuple[Array, Ints]
"""Sequences of integers end to end, and their offsets."""


def fits_histogram(n_states: int, order: int, steps: int) -> bool:
    """Whether the table's size is in proportion to the data."""
    cells = 1 << n_states.bit_length() * (order + 1)
    return cells <= min(4 * steps + 4096, 2**24) and steps < 2**32


def histogram(
    batches: list[Batch], low: int, n_states: int, order: int, skipped: int = 0
) -> tuple[Ints, Floats, bool]:
    """The n-grams of the values less `low`, their counts, and whether all values were in range.

    The range is the `n_states` codes from 0, and any more that take no more bits. -1 is out of
    range, but is counted properly as a missing step. The first `skipped` steps are context only.
    """
    bits, steps = n_states.bit_length(), sum(len(values) for values, _ in batches)
    batches = [(np.ascontiguousarray(values, np.int64), offsets) for values, offsets in batches]
    cells = 1 << bits * (order + 1)
    n_threads = max(1, min(get_threads(), steps // max(STEPS_PER_THREAD, cells)))
    tables = np.zeros((n_threads, COPIES if cells <= 1024 else 1, cells + 16), np.uint32)

    def count_on_thread(thread: int) -> int:
        used, keys = 0, np.empty(BLOCK, np.uint32)
        for values, offsets in batches:
            size = len(values) - skipped
            begin = skipped + size * thread // n_threads
            end = skipped + size * (thread + 1) // n_threads
            used |= _count(values, low, bits, order, offsets, (begin, end), keys, tables[thread])
        return used

    in_range = not any(used >> bits for used in parallel_map(count_on_thread, range(n_threads)))
    table, *others = tables.reshape(-1, cells + 16)
    for other in others:
        table += other
    keys = (table != 0).nonzero()[0]
    columns = keys >> np.arange(bits * order, -1, -bits)[:, None]
    columns &= (1 << bits) - 1
    columns -= 1
    return columns.T, table.take(keys).astype(np.float64), in_range


@lean_kernel
def _count(
    values: Ints,
    low: int,
    bits: int,
    order: int,
    offsets: Ints,
    bounds: tuple[int, int],
    keys: Array,
    tables: Array,
) -> int:
    """Count the steps within `bounds`. Returns every bit that a code, or a code plus 1, used."""
    used, sequence, mask = 0, 0, (1 << bits) - 1
    for begin in range(bounds[0], bounds[1], BLOCK):
        size = min(BLOCK, bounds[1] - begin)
        latest = values[begin : begin + size]
        for at in range(size):
            used |= (latest[at] - low) | (latest[at] - low + 1)
            keys[at] = (latest[at] - low + 1) & mask
        for lag in range(1, order + 1):
            absent = max(lag - begin, 0)
            earlier, later = values[begin + absent - lag :], keys[absent:]
            for at in range(size - absent):
                later[at] |= ((earlier[at] - low + 1) & mask) << bits * lag
        # The first steps of a sequence take no context from the sequence before it.
        while offsets[sequence + 1] <= begin:
            sequence += 1
        for first in offsets[sequence:]:
            if first >= begin + size:
                break
            for step in range(max(first, begin), min(first + order, begin + size)):
                keys[step - begin] &= (1 << bits * (step - first + 1)) - 1
        last = len(tables) - 1
        for turn in range(size // COPIES):
            for copy in range(COPIES):
                tables[np.uint64(copy & last), keys[np.uint64(turn * COPIES + copy)]] += 1
        for at in range(size - size % COPIES, size):
            tables[0, keys[at]] += 1
    return used
