"""The rows of a long table, grouped into sequences and sorted by time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovia.core.errors import plain
from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Bools, Ints
from markovia.data.tables.columns import interpret, whole_as_integers
from markovia.data.tables.table import Cells, Table
from markovia.data.time.order import across_midnight, time_order
from markovia.data.time.values import Times, Timing


class Arrangement(NamedTuple):
    """The order of a table's rows, and the lengths and names of its sequences."""

    rows: Ints | None
    """(steps,) the table's row for each step; None if they are in order as they stand."""
    lengths: Ints | None
    names: Array | None
    times: Times | None = None
    """The time of each step."""


class Grouping(NamedTuple):
    """The rows of a table, one sequence after another."""

    rows: Ints | None
    """None if that is how they stand."""
    offsets: Ints

    @property
    def n_pairs(self) -> int:
        """Of neighbouring rows within sequences."""
        return int(self.offsets[-1]) - len(self.offsets) + 1

    def of(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]

    def directions(self, column: Array) -> tuple[Bools, Bools]:
        """(rows - 1,) where a column rises to the next row of a sequence, and where it falls."""
        column = self.of(column)
        rises, falls = column[1:] > column[:-1], column[1:] < column[:-1]
        rises[self.offsets[1:-1] - 1] = falls[self.offsets[1:-1] - 1] = False
        return rises, falls

    def changes(self, column: Array) -> tuple[int, int]:
        """How often it rises, and how often it falls."""
        rises, falls = self.directions(column)
        return int(np.count_nonzero(rises)), int(np.count_nonzero(falls))


def grouped(table: Table, by: Sequence[int]) -> tuple[Grouping, Array | None]:
    """The rows of each sequence, in order of first appearance, and the sequences' names."""
    if not by:
        return Grouping(None, np.array([0, table.n_rows])), None
    groups, names = _groups(table, by)
    rows = groups.argsort(kind="stable") if (groups[1:] < groups[:-1]).any() else None
    return Grouping(rows, np.append(0, np.bincount(groups).cumsum())), names


def in_time_order(grouping: Grouping, timing: Timing) -> tuple[Grouping, Times]:
    """The rows of each sequence in order of time, and their times in that order."""
    (times, zone), offsets = timing.times, grouping.offsets
    times, others = grouping.of(times), list(map(grouping.of, timing.tie_breakers))
    if timing.is_clock:
        times = across_midnight(times, offsets)
    if (order := time_order(times, offsets, others, zone is None)) is None:
        return grouping, Times(times, zone)
    rows = order if grouping.rows is None else grouping.rows[order]
    return Grouping(rows, offsets), Times(times[order], zone)


def _groups(table: Table, by: Sequence[int]) -> tuple[Ints, Array]:
    """Each row's sequence, numbered as they appear, and the sequences' names."""
    identities = [_identities(table, column) for column in by]
    keys = [key for key, _ in identities]
    heads = np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0)))
    joint = keys[0][heads]
    for key in keys[1:]:
        known, new = (np.unique(part, return_inverse=True)[1] for part in (joint, key[heads]))
        joint = known * len(heads) + new
    _, firsts, runs = np.unique(joint, return_index=True, return_inverse=True)
    numbers = firsts.argsort().argsort()
    rows = heads[np.sort(firsts)]
    parts = [key[rows] if names is None else names[key[rows]] for key, names in identities]
    tuples = map(plain, zip(*parts, strict=True))
    names = parts[0] if len(by) == 1 else np.fromiter(tuples, object, len(rows))
    return np.repeat(numbers[runs], np.diff(heads, append=table.n_rows)), names


def _identities(table: Table, column: int) -> tuple[Array, Array | None]:
    """An integer for each row, and the names that these stand for if they are not their own."""
    typed = table.typed(column)
    if typed is not None and (typed := whole_as_integers(typed)).dtype.kind in "iu":
        return typed, None
    meanings, codes = interpret(table, [column], "symbols", are_names=True)
    if (is_nameless := is_missing(meanings)[codes]).any():
        hint = f" (to read NA as a name, pass {option('missing', '')})" if table.notation else ""
        raise table.error(int(is_nameless.argmax()), column, f"the row has no sequence{hint}")
    merged = Cells.of(meanings.tolist())
    return merged.codes[codes], np.fromiter(merged.distinct, object, len(merged.distinct))
