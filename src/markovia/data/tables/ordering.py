"""The rows of a long table, grouped into sequences and sorted by time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovia.core.errors import plain
from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Bools, Ints
from markovia.data.tables.columns import column_values, interpret, whole_as_integers
from markovia.data.tables.dates import AmbiguousDate, UnreadableDate, time_keys
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Cells, Table, text_of
from markovia.data.time.values import Times, as_times


class Arrangement(NamedTuple):
    """The order of a table's rows, and the lengths and names of its sequences."""

    rows: Ints | None
    """(steps,) the table's row for each step; None if they are in order as they stand."""
    lengths: Ints | None
    names: Array | None
    times: Times | None = None
    """The time of each step."""


def arrange(
    table: Table, by: Sequence[int], sort_by: Sequence[int], date_order: str | None
) -> Arrangement:
    """Sequences in order of first appearance, each in order of `sort_by` or else of its rows."""
    keys = [sort_keys(table, column, date_order) for column in sort_by]
    lengths = names = None
    if by:
        groups, names = _groups(table, by)
        lengths = np.bincount(groups)
        keys.insert(0, groups)
    if not keys:
        return Arrangement(None, None, None)
    falls, ties = _compare_neighbours(keys)
    rows = np.lexsort(keys[::-1]) if falls.any() else None
    if sort_by and rows is not None:
        _, ties = _compare_neighbours([key[rows] for key in keys])
    if sort_by and ties.any():
        at = int(ties.argmax())
        first, second = (at, at + 1) if rows is None else rows[at : at + 2].tolist()
        cells = table.cells(sort_by[-1])
        problem = f"the time {text_of(cells.distinct[cells.codes[second]])!r} is repeated"
        hint = f"add a column to {option('sort_by')} that tells them apart"
        hint += "" if by else f", or name each row's sequence with {option('by')}"
        raise table.error(second, sort_by[-1], f"{problem} from {table.place(first)}; {hint}")
    times = None
    if len(sort_by) == 1 and not table.levels(sort_by[0]):
        times = as_times(keys[-1] if rows is None else keys[-1][rows])
        times = times._replace(zone=table.time_zone(sort_by[0]))
    return Arrangement(rows, lengths, names, times)


def _compare_neighbours(keys: list[Array]) -> tuple[Bools, Bools]:
    """Where the next row should come earlier, and where it has the same keys."""
    falls, ties = np.zeros(len(keys[0]) - 1, bool), np.ones(len(keys[0]) - 1, bool)
    for key in keys:
        falls |= ties & (key[1:] < key[:-1])
        ties &= key[1:] == key[:-1]
    return falls, ties


def _groups(table: Table, by: Sequence[int]) -> tuple[Ints, Array]:
    """Each row's sequence, numbered as they appear, and the sequences' names."""
    identities = [_identities(table, column) for column in by]
    keys = [key for key, _ in identities]
    heads = np.flatnonzero(np.append(True, ~_compare_neighbours(keys)[1]))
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
    meanings, codes = interpret(table, [column], "symbols")
    _refuse_gaps(table, column, is_missing(meanings)[codes], "sequence")
    merged = Cells.of(meanings.tolist())
    return merged.codes[codes], np.fromiter(merged.distinct, object, len(merged.distinct))


def sort_keys(table: Table, column: int, date_order: str | None) -> Array:
    """(rows,) a column of numbers, times or ordered levels; written dates come as microseconds."""
    keys: Array | None
    if (levels := table.levels(column)) and levels.is_ordered:
        cells, ranks = table.cells(column), {name: at for at, name in enumerate(levels.labels)}
        keys = np.array([ranks.get(cell, np.nan) for cell in cells.distinct])[cells.codes]
    elif (keys := table.typed(column)) is None:
        cells = table.cells(column)
        words = [text_of(cell).strip() for cell in cells.distinct]
        absent = table.notation.missing_words if table.notation else ("",)
        _refuse_gaps(table, column, np.array([w in absent for w in words])[cells.codes], "time")
        if 2 * sum(map(is_number, words[:100])) <= len(words[:100]):
            return _written_times(table, column, Cells(words, cells.codes), date_order)
        keys = column_values(table, [column], "numbers" if table.notation else None)
        if keys.dtype.kind in "OU":
            keys = keys.astype(np.float64)
    _refuse_gaps(table, column, is_missing(keys), "time")
    return keys


def _written_times(table: Table, column: int, cells: Cells, date_order: str | None) -> Array:
    try:
        return time_keys(cells.distinct, date_order)[cells.codes]
    except AmbiguousDate as error:
        at = error.position
        choices = " or ".join(option("date_order", order) for order in error.readings)
        problem = f"is ambiguous: the day or the month may come first; pass {choices}"
    except UnreadableDate as error:
        at = error.position
        problem = "is not a number, or a date or time like the others, so it has no place in order"
    raise table.error(cells.first_row_of([at]), column, f"{cells.distinct[at]!r:.60} {problem}")


def _refuse_gaps(table: Table, column: int, gaps: Bools, noun: str) -> None:
    if gaps.any():
        problem = f"the row has no {noun}"
        if table.notation and noun == "sequence":
            problem += f" (to read NA as a name, pass {option('missing', '')})"
        raise table.error(int(gaps.argmax()), column, problem)
