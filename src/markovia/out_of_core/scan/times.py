"""The times of a scan, judged as `read` judges them, on a sample of rows from many chunks.

One chunk cannot show which column is the time, how its dates are written, or that the rows are
several sequences: a file may hold a single day.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.sequences import with_ordered_times
from markovia.data.tables.layout import Layout
from markovia.data.tables.table import Cells, Table, matching, text_of
from markovia.data.tables.timing import time_columns
from markovia.data.time.spellings import TYPED
from markovia.data.time.steps import ROW
from markovia.data.time.values import Reading, Times, date_order_of, readings, timing
from markovia.io.tables.table import FileTable
from markovia.out_of_core import spill
from markovia.out_of_core.scan.files import FileChunk


class KeyedRows(NamedTuple):
    """A chunk's sequences, with their rows as they stand in the file, and what would sort them."""

    data: Sequences
    keys: Sequence[Array] = ()
    """(steps,) the times or ranks, then what breaks their ties."""
    is_clock: bool = False
    readings: Sequence[Reading] = ()
    """Those that fit the times."""


@dataclass(frozen=True, kw_only=True)
class TimedChunk(FileChunk):
    """A chunk whose `request` names no `sort_by`, since its rows cannot be put in order alone."""

    layout: Layout
    """The scan's, with `sort_by` and its reading."""

    def load(self) -> Sequences:
        return self.keyed().data

    def keyed(self, table: FileTable | None = None) -> KeyedRows:
        """From the cache, or else from the chunk's table, which is read unless it is given."""
        cache = spill.cache(self.cache)
        return cache.get_or_make(self.part, lambda: self._keyed(table or self.table()))

    def _keyed(self, table: FileTable) -> KeyedRows:
        data, layout = self.parse(table).data, self.layout
        if not layout.sort_by:
            return KeyedRows(data)
        valid = readings_of(table, layout)
        reading = layout.reading if layout.reading in valid else valid[0]
        read = timing(time_columns(table, layout.sort_by, layout.date_order), reading)
        rows = np.s_[:] if data.source_rows is None else data.source_rows
        keys = [key[rows] for key in (read.times.values, *read.tie_breakers)]
        times = None if read.is_rank else Times(keys[0], read.times.zone)
        data = data if layout.columns else data.replace(columns=None)
        return KeyedRows(with_ordered_times(data, times, ROW), keys, read.is_clock, valid)


class RowSample(NamedTuple):
    """Some rows of one chunk. A column holds numbers or times, or else the cells as objects."""

    chunk: FileChunk
    rows: Ints
    columns: list[Array]


def sample(chunk: FileChunk, rows: Ints, names: Sequence[str], table: Any = None) -> RowSample:
    """The named columns at these rows. The chunk's table is read unless it is given."""
    table = table or chunk.table()

    def column(name: str) -> Array:
        if not (positions := matching(name, table.names)):
            return np.full(len(rows), np.nan)
        if (typed := table.typed(positions[0])) is not None:
            return np.asarray(typed[rows])
        distinct, codes = table.cells(positions[0])
        return np.asarray(np.fromiter(distinct, object, len(distinct))[codes[rows]])

    return RowSample(chunk, rows, list(map(column, names)))


class SampleTable(Table):
    """Samples put end to end. Their columns are these `names` of the table `first`."""

    def __init__(self, samples: Sequence[RowSample], names: Sequence[str], first: Table) -> None:
        self._samples, self._first, self.names = samples, first, list(names)
        self._bounds = np.cumsum([0, *(len(each.rows) for each in samples)])
        self._columns = list(map(joined, zip(*(each.columns for each in samples), strict=True)))
        self.n_rows, self.notation = int(self._bounds[-1]), first.notation
        titles = {each.chunk.part.title for each in samples}
        self.title = titles.pop() if len(titles) == 1 else "the scan"

    def typed(self, column: int) -> Array | None:
        return None if self._columns[column].dtype == object else self._columns[column]

    def cells(self, column: int) -> Cells:
        return Cells.of(_words(self._columns[column]))

    def first_cells(self, column: int) -> list[Any]:
        return self._first.first_cells(matching(self.names[column], self._first.names)[0])

    def levels(self, column: int) -> Any:
        return self._first.levels(matching(self.names[column], self._first.names)[0])

    def place(self, row: int) -> str:
        at = int(self._bounds.searchsorted(row, "right")) - 1
        chunk, rows, _ = self._samples[at]
        place = chunk.table().place(rows[row - self._bounds[at]])
        return place if chunk.part.title == self.title else f"{chunk.part.title}, {place}"


def joined(parts: Sequence[Array]) -> Array:
    """Parts of different kinds are joined as words, as one CSV file would hold them."""
    if len(kinds := {part.dtype.kind for part in parts}) == 1 or kinds <= {*"fiu"}:
        return np.concatenate(parts)
    return np.array([word for part in parts for word in _words(part)], object)


def _words(column: Array) -> list[str]:
    cells = column.astype("M8[us]") if column.dtype.kind == "M" else column
    return [text_of(cell) if cell == cell else "" for cell in cells.tolist()]


def readings_of(table: Table, layout: Layout) -> list[Reading]:
    """Those that fit `sort_by`, named alike whether dates are typed or have the year first."""
    valid = readings(time_columns(table, layout.sort_by, layout.date_order))
    return [tuple("ymd" if name == TYPED else name for name in reading) for reading in valid]


def with_times(layout: Layout, table: Table) -> Layout:
    """With any adopted `sort_by`, and its likeliest reading. Interleaved sequences are refused."""
    resolved = layout.resolved(table)
    layout = replace(layout, sort_by=resolved.sort_by, is_adopted=resolved.is_adopted)
    if not layout.sort_by:
        return layout
    reading = readings_of(table, layout)[0]
    # Rows outside this table may yet show which of the day and the month comes first.
    order = date_order_of(reading, layout.date_order)
    replace(layout, date_order=order, reading=()).arranged(table)
    return replace(layout, reading=reading)


def with_likeliest_reading(
    layout: Layout, valid: Collection[Reading], samples: Sequence[RowSample], first: Table
) -> Layout:
    """With the one of the `valid` readings, which fit every chunk, that the samples favour."""
    ranked = sorted(valid)
    if len(valid) > 1:
        table = SampleTable(samples, layout.sort_by, first)
        if len({reading[:-1] for reading in valid}) > 1:
            # This raises if the spelling decides the rows' order.
            timing(time_columns(table, layout.sort_by, layout.date_order))
        ranked = [reading for reading in readings_of(table, layout) if reading in valid] or ranked
    return replace(layout, reading=ranked[0])
