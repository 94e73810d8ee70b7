"""The columns of `sort_by`, read as keys that sort the rows and as the time of each row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data.tables.columns import column_values
from markovia.data.tables.dates import (
    CLOCK,
    RANKED,
    AmbiguousDate,
    Spellings,
    UnreadableDate,
    spellings,
)
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Table, text_of
from markovia.data.time.codes import FIRST_YEAR, LAST_YEAR, codings
from markovia.data.time.values import Times, as_keys

Reading: TypeAlias = tuple[str, ...]
"""The name of each column's spelling, then that of their coding, such as ("dmy", "plain")."""
TYPED = "typed"


_Read: TypeAlias = tuple[Spellings, Ints | slice]
"""Keys, and which of them each row has."""
_READ: WeakKeyDictionary[Table, dict[tuple[int, str | None], _Read]] = WeakKeyDictionary()
"""A column is read to see if it is the time, and needed again if it is."""


def _read(table: Table, column: int, date_order: str | None) -> _Read:
    if (levels := table.levels(column)) and levels.is_ordered:
        cells, ranks = table.cells(column), {name: at for at, name in enumerate(levels.labels)}
        keys = np.array([ranks.get(cell, np.nan) for cell in cells.distinct])
        return Spellings({RANKED: keys}), cells.codes
    if (typed := table.typed(column)) is None:
        cells = table.cells(column)
        words = [cell if type(cell) is str else text_of(cell) for cell in cells.distinct]
        if 2 * sum(is_number(word.strip()) for word in words[:100]) <= len(words[:100]):
            return spellings(words, date_order), cells.codes
        typed = column_values(table, [column], "numbers" if table.notation else None)
        if typed.dtype.kind in "OU":
            typed = np.where(is_missing(typed), np.array(None), typed).astype(np.float64)
    if _are_unpadded_months(typed):
        cells = table.cells(column)
        if not any(text_of(cell).strip().endswith("10") for cell in cells.distinct):
            problem = "as numbers, the months 1990.1 and 1990.10 are the same; give them as text"
            raise table.error(0, column, problem)
        return spellings(list(map(text_of, cells.distinct))), cells.codes
    return Spellings({TYPED: as_keys(typed)}, table.time_zone(column)), np.s_[:]


def _are_unpadded_months(numbers: Array) -> bool:
    """Whether they run 1990.9, 1990.10, 1990.11, which is not their order as numbers."""
    if numbers.dtype.kind != "f" or not FIRST_YEAR < numbers[0] < LAST_YEAR:
        return False
    parts = set((numbers[:5000].clip(0, LAST_YEAR) % 1 * 100).round(3).tolist())
    return {11, 12, 90} <= parts <= {11, 12, *range(10, 100, 10)}


class TimeColumn:
    """One column under each way to read it. Nothing is refused until its keys are asked for."""

    def __init__(self, table: Table, column: int, date_order: str | None) -> None:
        self.table, self.column = table, column
        known = _READ.setdefault(table, {})
        if (column, date_order) not in known:
            known[column, date_order] = _read(table, column, date_order)
        self.read, self.codes = known[column, date_order]

    def valid(self) -> list[str]:
        """The spellings that fit every row, the likeliest first."""
        with self._naming_the_cell():
            return list(self.read.valid())

    def chosen(self) -> str:
        with self._naming_the_cell():
            return self.read.chosen()

    def keys(self, spelling: str | None = None) -> Array:
        """(rows,) numbers, datetime64 or timedelta64."""
        if spelling is None or spelling not in self.valid():
            spelling = self.chosen()  # Chunks may differ in whether their ISO dates come typed.
        return self.read.keys[spelling][self.codes]

    @contextmanager
    def _naming_the_cell(self) -> Iterator[None]:
        try:
            yield
            return
        except AmbiguousDate as error:
            at = error.position
            choices = " or ".join(option("date_order", order) for order in error.readings)
            problem = f"is ambiguous: the day or the month may come first; pass {choices}"
        except UnreadableDate as error:
            at = error.position
            problem = (
                "is not a number, or a date or time like the others, so it has no place in order"
            )
        table, cells = self.table, self.table.cells(self.column)
        row = at if isinstance(self.codes, slice) else cells.first_row_of([at])
        word = text_of(cells.distinct[cells.codes[row]]).strip()
        if TYPED in self.read.keys or word in (
            table.notation.missing_words if table.notation else ""
        ):
            raise table.error(row, self.column, "the row has no time")
        raise table.error(row, self.column, f"{word!r:.60} {problem}")


class Timing(NamedTuple):
    """What puts the rows of a table in order. Each array is (rows,), as the rows stand."""

    times: Times
    tie_breakers: list[Array]
    is_rank: bool
    """Whether the times are only the ranks of ordered categories."""
    is_clock: bool
    """Whether they are times of day, which start again at midnight."""


def timing(columns: Sequence[TimeColumn], reading: Reading = ()) -> Timing:
    """The columns under this reading, or else the likeliest."""
    *spelled, coding = reading or (*(column.chosen() for column in columns), "")
    keys = [column.keys(name) for column, name in zip(columns, spelled, strict=True)]
    if spelled[0] == RANKED:
        return Timing(Times(keys[0]), keys[1:], True, False)
    options = codings(keys, _names(columns))
    times, n_keys, _ = options[coding or next(iter(options))]
    is_clock = times.dtype.kind == "m" and (spelled[0] == CLOCK or keys[0].dtype.kind == "i")
    return Timing(Times(times, columns[0].read.zone), keys[n_keys:], False, is_clock)


def readings(columns: Sequence[TimeColumn]) -> list[Reading]:
    """Every reading that fits all the rows, the likeliest first."""
    return [
        (*spelled, coding)
        for spelled in product(*(column.valid() for column in columns))
        for coding in codings(list(map(TimeColumn.keys, columns, spelled)), _names(columns))
    ]


def sort_keys(table: Table, column: int, date_order: str | None) -> Array:
    """(rows,) one column as numbers, datetime64 or timedelta64, which sort as it does."""
    return TimeColumn(table, column, date_order).keys()


def _names(columns: Sequence[TimeColumn]) -> list[str]:
    return [column.table.names[column.column] for column in columns]
