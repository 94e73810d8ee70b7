"""Windows: rows of state codes for steps in a row, oldest first, with -1 where none is known."""

from collections.abc import Iterable
from functools import reduce
from operator import and_

import numpy as np

from markovia.chain.matrices import Matrix, require_room, sparse
from markovia.core.types import Bools, Floats, Ints

MAX_DENSE_CELLS = 1_000_000
"""Fitted tables up to this size are arrays, and larger ones sparse."""


def lagged(codes: Ints, offsets: Ints, lag: int) -> Ints:
    """For each step, the code `lag` steps earlier in its own sequence."""
    earlier = np.roll(codes, lag)
    for step in range(lag):
        heads = offsets[:-1] + step
        earlier[heads[heads < offsets[1:]]] = -1
    return earlier


def _packed(columns: Iterable[Ints], size: int, count: int) -> tuple[Ints, list[Ints | None]]:
    """A key for each row that sorts as the row does, and the renumberings that kept it in range."""
    keys, bound = np.zeros(size, np.int64), 1
    renumberings: list[Ints | None] = []
    for column in columns:
        distinct = None
        if bound * (count + 1) >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            bound = len(distinct)
        renumberings.append(distinct)
        keys *= count + 1
        keys += column
        keys += 1
        bound *= count + 1
    return keys, renumberings


def tally(
    columns: Iterable[Ints], size: int, count: int, weights: Floats | None = None
) -> tuple[Ints, Floats]:
    """The distinct rows of `size` codes below `count`, in order, and the weight of each."""
    keys, renumberings = _packed(columns, size, count)
    if weights is None:
        keys, times = np.unique(keys, return_counts=True)
        totals = times.astype(np.float64)
    else:
        keys, inverse = np.unique(keys, return_inverse=True)
        totals = np.bincount(inverse, weights).astype(np.float64)
    require_room(len(keys), len(renumberings), "counting at this order")
    rows = np.empty((len(keys), len(renumberings)), np.int64)
    for at, distinct in reversed(list(enumerate(renumberings))):
        keys, rows[:, at] = np.divmod(keys, count + 1)
        keys = keys if distinct is None else distinct[keys]
    return rows - 1, totals


def row_numbers(rows: Ints) -> Ints:
    """0, 1, ... for the distinct rows in order, and the same number for equal rows."""
    keys = _packed(rows.T, len(rows), int(rows.max(initial=0)) + 1)[0]
    return np.unique(keys, return_inverse=True)[1]


def are_complete(windows: Ints, required: bool = False) -> Bools:
    """In which windows every step is known. If they are `required`, none is an error."""
    known: Bools = reduce(and_, (column >= 0 for column in windows.T))
    if required and not known.any():
        raise ValueError(
            "the data has no transition to count: no sequence has enough observed steps in a row "
            "for this order"
        )
    return known


def complete(windows: Ints, totals: Floats, required: bool = False) -> tuple[Ints, Floats]:
    """The windows that `are_complete`, and their totals."""
    known = are_complete(windows, required)
    return (windows, totals) if known.all() else (windows.compress(known, 0), totals[known])


def count_table(windows: Ints, totals: Floats, count: int) -> tuple[Ints, Matrix]:
    """The contexts of distinct windows, and (contexts, states) how often each led to each state.

    At order 1 every state is a context, whether or not it was ever left.
    """
    if windows.shape[1] == 2 and count * count <= MAX_DENSE_CELLS:
        table = np.zeros((count + 1, count))  # Code -1 falls in the spare last row.
        table.ravel()[windows[:, 0] * count + windows[:, 1]] = totals
        return np.arange(count)[:, None], table[:-1]
    windows, totals = complete(windows, totals)
    if windows.shape[1] == 2:
        contexts, rows = np.arange(count)[:, None], windows[:, 0]
    else:
        rows = row_numbers(windows[:, :-1])
        contexts = windows[np.unique(rows, return_index=True)[1], :-1]
    if len(contexts) * count > MAX_DENSE_CELLS:
        return contexts, sparse((totals, (rows, windows[:, -1])), (len(contexts), count))
    table = np.zeros((len(contexts), count))
    table[rows, windows[:, -1]] = totals
    return contexts, table
