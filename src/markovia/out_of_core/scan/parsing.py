"""A chunk's rows as `Sequences`: parsed once, described to the driver, and then kept on disk."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.tables.columns import column_values
from markovia.data.tables.dates import AmbiguousDate, UnreadableDate, time_keys
from markovia.data.tables.notation import is_number
from markovia.data.tables.ordering import sort_keys
from markovia.data.tables.table import Cells, text_of
from markovia.io.tables.reading import TableData, source_of
from markovia.io.tables.table import FileTable
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.scan.files import ChunkReader, FilePart, in_file, placing
from markovia.out_of_core.spill import shelf

MAX_SYMBOLS, MAX_FRACTIONS = 200_000, 1000
"""A column with more distinct whole numbers, or fractions, holds measurements."""
KNOWN, NAMES = "known states", "names"
"""With each observed column's position, the parts that may hold symbols."""


class Summary(NamedTuple):
    """What the driver learns of one piece."""

    lengths: Ints
    names: Array | None
    weights: Floats | None
    times: list[Array]
    """(2,) for each column that sorts: at the first step and the last."""
    witnesses: dict[Any, dict[Any, int]]
    """By part: a step for each distinct value, or for the least and the greatest."""


@dataclass(frozen=True)
class FileShard(Chunk):
    """One chunk. `texts` are the parts whose numbers are text, because other chunks hold words."""

    reader: ChunkReader
    chunk: FilePart
    token: str
    texts: frozenset[Any] = frozenset()

    def rows(self) -> Sequences:
        return shelf(self.token).kept(self.chunk, lambda: self.parsed(self.table()).data)

    def table(self) -> FileTable:
        with placing(self.chunk):
            return self.reader.table(self.chunk)

    def parsed(self, table: FileTable) -> TableData:
        layout, expect = self.reader.layout, self.reader.expect
        with placing(self.chunk):
            try:
                source = source_of(table, layout, expect)
            except ValueError:
                # A column may be empty for a whole chunk, as on a day when nothing was measured.
                columns = table.select(layout.resolved(table).columns).items()
                blank = [n for n, at in columns if is_missing(column_values(table, [at])).all()]
                if not blank or not isinstance(expect, Mapping | None):
                    raise
                lenient: dict[str, Any] = dict.fromkeys(blank, "symbols")
                source = source_of(table, layout, lenient | dict(expect or {}))
        if self.texts:
            _to_text(source.data, self.texts)
        return source

    def summary(self) -> Summary | None:
        """None if the chunk has no rows."""
        table = self.table()
        if not table.n_rows:
            return None
        data = shelf(self.token)[self.chunk] = self.parsed(table).data
        ends = np.array([0, data.n_steps - 1])
        return summarised(data, self.times(table, source_rows(data)[ends]))

    def times(self, table: FileTable, rows: Ints) -> list[Array]:
        """What sorts these rows, in a form that means the same in every chunk."""
        layout = self.reader.layout
        columns = table.select(layout.sort_by).values()
        return [_times(table, at, rows, layout.date_order) for at in columns]

    def place(self, step: int) -> str:
        return f"{self.chunk.title}, {in_file(self.parsed(self.table()).place(step), self.chunk)}"

    def place_of_row(self, row: int) -> str:
        return f"{self.chunk.title}, {in_file(self.table().place(row), self.chunk)}"


def source_rows(data: Sequences) -> Ints:
    return np.arange(data.n_steps) if data.source_rows is None else data.source_rows


def summarised(data: Sequences, times: list[Array]) -> Summary:
    parts: dict[Any, Array] = dict(enumerate(data.values.reshape(data.n_steps, -1).T))
    parts |= {("covariate", name): column for name, column in data.covariates.items()}
    if data.known_states is not None:
        parts[KNOWN] = data.known_states
    witnesses = {part: _witnesses(column) for part, column in parts.items()}
    return Summary(data.lengths, data.names, data.weights, times, witnesses)


def _witnesses(column: Array) -> dict[Any, int]:
    if column.dtype.kind == "O":
        found = dict(zip(column.tolist(), range(len(column)), strict=True))
        return {value: at for value, at in found.items() if value is not None and value == value}
    steps = np.flatnonzero(column == column)
    present, few = column[steps], np.unique(column[steps[: 4 * MAX_FRACTIONS]])
    most = MAX_FRACTIONS if few.dtype.kind == "f" and (few != few.round()).any() else MAX_SYMBOLS
    if len(few) <= most and len(distinct := np.unique(present)) <= most:
        chosen = np.empty(len(distinct), np.int64)
        chosen[distinct.searchsorted(present)] = steps
    else:
        chosen = steps[[present.argmin(), present.argmax()]]
    return dict(zip(column[chosen].tolist(), chosen.tolist(), strict=True))


def _to_text(data: Sequences, texts: frozenset[Any]) -> None:
    def spelled(cell: Any) -> Any:
        if isinstance(cell, tuple):
            return tuple(map(text_of, cell))
        return None if cell is None or cell != cell else text_of(cell)

    as_text = np.frompyfunc(spelled, 1, 1)
    if columns := [part for part in texts if isinstance(part, int)]:
        data.values = data.values.astype(object)
        grid = data.values.reshape(data.n_steps, -1)
        grid[:, columns] = as_text(grid[:, columns])
    if KNOWN in texts:
        data.known_states = as_text(data.known_states)
    if NAMES in texts:
        data.names = as_text(data.names)


def _times(table: FileTable, column: int, rows: Ints, date_order: str | None) -> Array:
    """Numbers, moments, or else words, which can only be ranked all together."""
    if (typed := table.typed(column)) is not None:
        return typed[rows]
    cells = table.cells(column)
    used, codes = np.unique(cells.codes[rows], return_inverse=True)
    words = [text_of(cells.distinct[at]).strip() for at in used.tolist()]
    if all(map(is_number, words[:100])):
        return sort_keys(table, column, date_order)[rows]
    with suppress(ValueError):
        moments = map(datetime.datetime.fromisoformat, words)
        plain = [m.replace(tzinfo=None) - (m.utcoffset() or datetime.timedelta()) for m in moments]
        return np.array(plain, "M8[us]")[codes]
    return np.array(words, dtype=object)[codes]


def ranks_of(words: list[str], name: str, date_order: str | None) -> dict[str, Any]:
    """A number for each written time, smaller for an earlier one."""
    distinct = Cells.of(words).distinct
    try:
        return dict(zip(distinct, time_keys(distinct, date_order).tolist(), strict=True))
    except AmbiguousDate as doubt:
        at, problem = doubt.position, f"is ambiguous; pass {option('date_order')}"
    except UnreadableDate as failure:
        at, problem = failure.position, "is not a date or time like those of the other files"
    raise ValueError(f"in the column {name!r}, {distinct[at]!r} {problem}")


def require_alike(times: list[Array], name: str) -> None:
    """Refuse a column that sorts, if its kind differs from file to file."""
    if len({each.dtype.kind.replace("f", "i") for each in times}) > 1:
        raise ValueError(f"the times in {name!r} are not written in the same way in every file")
