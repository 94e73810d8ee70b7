"""Sequences with a row of missing values for each step that is absent from their times."""

from typing import NamedTuple

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data.sequences import Sequences
from markovia.data.time.steps import ROW

MAX_FILLED_CELLS = 1 << 26
"""The most absent steps, times the columns and covariates, that are given rows."""


class Filled(NamedTuple):
    """Data whose rows are consecutive steps, and where the given rows lie among them."""

    data: Sequences
    positions: Ints | None
    """(given rows,) None if no row was added."""

    def given(self, results: Array) -> Array:
        """Of results for every row, those for the given rows."""
        return results if self.positions is None else results[self.positions]

    def given_row(self, row: int) -> int:
        """The given row that lies at this row, or else next after it."""
        return row if self.positions is None else int(self.positions.searchsorted(row))


def spans(data: Sequences) -> Ints:
    """(sequences,) the steps from the first row of each to its last, absent ones too."""
    absent = 0 if data.gaps is None else np.add.reduceat(data.gaps, data.offsets[:-1])
    return data.lengths + absent


def filled(data: Sequences, counts: Ints | None = None) -> Filled:
    """The data with its `gaps` as missing rows; or with `counts` (rows,) of them before each row.

    In a gap no state is known, and each covariate keeps its last value.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore"):
    ...     filled(Sequences([3, 1, 4, 1], times=[1, 2, 3, 6])).data.values
    array([ 3.,  1.,  4., nan, nan,  1.])
    """
    if data.gaps is None:
        return Filled(data, None)
    counts = data.gaps if counts is None else counts
    limit = MAX_FILLED_CELLS // (data.values[:1].size + len(data.covariates))
    if (added := int(counts.sum())) > limit:
        raise ValueError(
            f"{added:,} steps of {data.step} are absent, most of them before "
            f"{data.place(int(counts.argmax()))}, and this takes them one by one, up to {limit:,}; "
            f"end a sequence at each long gap with {option('by')}, or pass {option('step', ROW)}"
        )
    positions = (counts + 1).cumsum() - 1
    n_rows = data.n_steps + added

    def spread(values: Array) -> Array:
        is_exact = values.dtype.kind in "iu" and np.abs(values).max() < 2**53
        blank = np.nan if is_exact or values.dtype.kind == "f" else None
        rows = np.full((n_rows, *values.shape[1:]), blank)
        rows[positions] = values
        return rows

    def held(column: Array) -> Array:
        # A first row may lack the covariates of transitions, since none enters it.
        last = np.where(is_missing(earlier := np.roll(column, 1)), column, earlier)
        rows = last.repeat(counts + 1)
        rows[positions] = column
        return rows

    complete = data.replace(
        values=spread(data.values),
        offsets=np.append(positions[data.offsets[:-1]], n_rows),
        covariates={name: held(column) for name, column in data.covariates.items()},
        known_states=None if data.known_states is None else spread(data.known_states),
        levels=data.levels,
        source_rows=None,
        times=None,
    )
    return Filled(complete, positions)
