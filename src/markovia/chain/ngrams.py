"""N-grams: rows of the state codes at consecutive steps, oldest first, with -1 where unknown."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from markovia.chain.matrices import Matrix, require_dense_size, sparse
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


def with_gaps(codes: Ints, offsets: Ints, gaps: Ints | None, order: int) -> tuple[Ints, Ints]:
    """The codes and offsets with -1 for absent steps: in each gap, as many as a context holds."""
    if gaps is None:
        return codes, offsets
    positions = (np.minimum(gaps, order) + 1).cumsum() - 1
    spread = np.full(positions[-1] + 1, -1)
    spread[positions] = codes
    return spread, np.append(positions[offsets[:-1]], len(spread))


def _packed(columns: Iterable[Ints], size: int, n_states: int) -> tuple[Ints, list[Ints | None]]:
    """A key for each row that sorts as the row does, and the renumberings that kept it in range."""
    keys, bound = np.zeros(size, np.int64), 1
    renumberings: list[Ints | None] = []
    for column in columns:
        distinct = None
        if bound * (n_states + 1) >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            bound = len(distinct)
        renumberings.append(distinct)
        keys *= n_states + 1
        keys += column
        keys += 1
        bound *= n_states + 1
    return keys, renumberings


def tally(
    columns: Iterable[Ints], size: int, n_states: int, weights: Floats | None = None
) -> tuple[Ints, Floats]:
    """The distinct rows of `size` codes below `n_states`, in order, and the weight of each."""
    keys, renumberings = _packed(columns, size, n_states)
    if weights is None:
        keys, counts = np.unique(keys, return_counts=True)
    else:
        keys, inverse = np.unique(keys, return_inverse=True)
        counts = np.bincount(inverse, weights)
    require_dense_size(len(keys), len(renumberings), "counting at this order")
    rows = np.empty((len(keys), len(renumberings)), np.int64)
    for at, distinct in reversed(list(enumerate(renumberings))):
        keys, rows[:, at] = np.divmod(keys, n_states + 1)
        keys = keys if distinct is None else distinct[keys]
    return rows - 1, counts.astype(np.float64, copy=False)


def row_numbers(rows: Ints) -> Ints:
    """0, 1, ... for the distinct rows in order, and the same number for equal rows."""
    keys = _packed(rows.T, len(rows), int(rows.max(initial=0)) + 1)[0]
    return np.unique(keys, return_inverse=True)[1]


def are_complete(ngrams: Ints, required: bool = False) -> Bools:
    """Which n-grams have every step known. If `required`, it is an error that none has."""
    known: Bools = reduce(np.logical_and, (column >= 0 for column in ngrams.T))
    if required and not known.any():
        raise ValueError(
            "the data has no transition to count: no sequence has enough observed steps in a row "
            "for this order"
        )
    return known


def complete(ngrams: Ints, counts: Floats, required: bool = False) -> tuple[Ints, Floats]:
    """The n-grams that `are_complete`, and their counts."""
    known = are_complete(ngrams, required)
    return (ngrams, counts) if known.all() else (ngrams.compress(known, 0), counts[known])


def count_table(ngrams: Ints, counts: Floats, n_states: int) -> tuple[Ints, Matrix]:
    """The contexts of distinct n-grams, and the (contexts, states) table of transition counts.

    At order 1 every state is a context, whether or not it was ever left.
    """
    if ngrams.shape[1] == 2 and n_states * n_states <= MAX_DENSE_CELLS:
        table = np.zeros((n_states + 1, n_states))  # Code -1 falls in the spare last row.
        table.ravel()[ngrams[:, 0] * n_states + ngrams[:, 1]] = counts
        return np.arange(n_states)[:, None], table[:-1]
    ngrams, counts = complete(ngrams, counts)
    if ngrams.shape[1] == 2:
        contexts, rows = np.arange(n_states)[:, None], ngrams[:, 0]
    else:
        rows = row_numbers(ngrams[:, :-1])
        contexts = ngrams[np.unique(rows, return_index=True)[1], :-1]
    if len(contexts) * n_states > MAX_DENSE_CELLS:
        return contexts, sparse((counts, (rows, ngrams[:, -1])), (len(contexts), n_states))
    table = np.zeros((len(contexts), n_states))
    table[rows, ngrams[:, -1]] = counts
    return contexts, table
