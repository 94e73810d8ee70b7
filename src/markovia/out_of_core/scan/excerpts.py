"""Some rows from many chunks, as one table, on which their times are judged as `read` would.

One chunk cannot show which column is the time, how its dates are written, or that the rows are
several sequences: a file may hold a single day.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data.copies import end_to_end
from markovia.data.tables.dates import DATE_ORDERS
from markovia.data.tables.layout import Layout
from markovia.data.tables.table import Cells, Table, matching, text_of
from markovia.data.tables.timing import TYPED, Reading, TimeColumn, readings
from markovia.io.tables.table import N_FIRST_CELLS
from markovia.out_of_core.scan.files import FileChunk


class Excerpt(NamedTuple):
    """Some rows of one chunk."""

    chunk: FileChunk
    rows: Ints
    columns: list[Array]
    """Numbers or times, or else the cells as objects."""


def excerpt(chunk: FileChunk, rows: Ints, names: Iterable[str], table: Any = None) -> Excerpt:
    """The named columns at these rows. The chunk's table is read unless it is given."""
    table = table or chunk.table()

    def column(name: str) -> Array:
        if not (found := matching(name, table.names)):
            return np.full(len(rows), np.nan)
        if (typed := table.typed(found[0])) is not None:
            return np.asarray(typed[rows])
        distinct, codes = table.cells(found[0])
        return np.asarray(np.fromiter(distinct, object, len(distinct))[codes[rows]])

    return Excerpt(chunk, rows, list(map(column, names)))


class ExcerptTable(Table):
    """Excerpts put end to end. Their columns are these `names` of the table `first`."""

    def __init__(self, excerpts: Sequence[Excerpt], names: Iterable[str], first: Table) -> None:
        self.excerpts, self.names, self._first = excerpts, list(names), first
        self._bounds = np.cumsum([0, *(len(each.rows) for each in excerpts)])
        self._is_one_file = len({each.chunk.part.title for each in excerpts}) == 1
        self.title = excerpts[0].chunk.part.title if self._is_one_file else "the scan"
        self.n_rows, self.notation = int(self._bounds[-1]), first.notation

    def typed(self, column: int) -> Array | None:
        values = end_to_end([each.columns[column] for each in self.excerpts])
        return None if values.dtype == object else values

    def cells(self, column: int) -> Cells:
        return Cells.of([word for each in self.excerpts for word in _words(each.columns[column])])

    def first_cells(self, column: int) -> list[str]:
        parts = (each.columns[column][:N_FIRST_CELLS] for each in self.excerpts[:N_FIRST_CELLS])
        return [word for part in parts for word in _words(part)][:N_FIRST_CELLS]

    def levels(self, column: int) -> Any:
        return self._first.levels(matching(self.names[column], self._first.names)[0])

    def time_zone(self, column: int) -> Any:
        return self._first.time_zone(matching(self.names[column], self._first.names)[0])

    def place(self, row: int) -> str:
        at = int(self._bounds.searchsorted(row, "right")) - 1
        chunk, rows, _ = self.excerpts[at]
        place = chunk.table().place(rows[row - self._bounds[at]])
        return place if self._is_one_file else f"{chunk.part.title}, {place}"


def _words(column: Array) -> list[str]:
    cells = column.astype("M8[us]") if column.dtype.kind == "M" else column
    return [text_of(cell) if cell == cell else "" for cell in cells.tolist()]


def time_columns(table: Table, layout: Layout) -> list[TimeColumn]:
    """The columns of `sort_by`."""
    return [
        TimeColumn(table, at, layout.date_order) for at in table.select(layout.sort_by).values()
    ]


def readings_of(columns: Sequence[TimeColumn]) -> list[Reading]:
    """As `readings`, named alike whether dates are typed or are written with the year first."""
    found = readings(columns)
    return [tuple("ymd" if name == TYPED else name for name in reading) for reading in found]


def with_times(layout: Layout, table: Table) -> Layout:
    """With any adopted `sort_by`, and its likeliest reading. Interleaved sequences are refused."""
    resolved = layout.resolved(table)
    layout = replace(layout, sort_by=resolved.sort_by, is_adopted=resolved.is_adopted)
    if not layout.sort_by:
        return layout
    reading = readings_of(time_columns(table, layout))[0]
    # Rows outside this table may yet show which of the day and the month comes first.
    order = next((name for name in reading if name in DATE_ORDERS[:2]), layout.date_order)
    replace(layout, date_order=order, reading=()).arranged(table)
    return replace(layout, reading=reading)
