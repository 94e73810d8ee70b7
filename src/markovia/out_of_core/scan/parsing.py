"""One part of a file as a chunk: parsed once, summarised for the driver, and cached on disk."""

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
from markovia.data.tables.table import text_of
from markovia.io.tables.reading import TableData, table_data
from markovia.io.tables.table import FileTable
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk
from markovia.out_of_core.scan.files import FilePart, PartReader

MAX_SYMBOLS, MAX_FRACTIONS = 200_000, 1000
"""A column with more distinct whole numbers, or fractions, holds measurements."""

Field = int | str | tuple[str, str]
"""An observed column's position, `KNOWN_STATES`, `NAMES`, or ("covariate", its name)."""
KNOWN_STATES, NAMES = "known_states", "names"


class ChunkSummary(NamedTuple):
    """What the driver needs to know of one chunk."""

    lengths: Ints
    names: Array | None
    weights: Floats | None
    times: list[Array]
    """For each column of `sort_by`, (2,) its value at the first step and the last."""
    covering_steps: dict[Field, dict[Any, int]]
    """A step for each distinct value of a field; of measurements, for the least and greatest."""


@dataclass(frozen=True)
class FileChunk(Chunk):
    """The chunk in one part of a file."""

    reader: PartReader
    part: FilePart
    cache: str
    text_fields: frozenset[Field] = frozenset()
    """The fields in which numbers are symbols, because other chunks hold words there."""

    def load(self) -> Sequences:
        return spill.cache(self.cache).get_or_make(self.part, lambda: self.parse().data)

    def table(self) -> FileTable:
        return self.reader.table(self.part)

    def parse(self, table: FileTable | None = None, check_dates: bool = False) -> TableData:
        """Parse the chunk's table, which is read unless it is given."""
        table, layout, expect = table or self.table(), self.reader.layout, self.reader.expect
        try:
            parsed = table_data(table, layout, expect, check_dates)
        except ValueError:
            # A column may be empty for a whole chunk, as on a day when nothing was measured.
            columns = table.select(layout.resolved(table).columns).items()
            blank = [name for name, at in columns if is_missing(column_values(table, [at])).all()]
            if not blank or not isinstance(expect, Mapping | None):
                raise
            lenient: dict[str, Any] = dict.fromkeys(blank, "symbols")
            parsed = table_data(table, layout, lenient | dict(expect or {}), check_dates)
        if not self.text_fields:
            return parsed
        return TableData(table, parsed.layout, _as_text(parsed.data, self.text_fields))

    def summary(self) -> ChunkSummary | None:
        """None if the chunk has no rows."""
        if not (table := self.table()).n_rows:
            return None
        data = spill.cache(self.cache)[self.part] = self.parse(table).data
        return summarise(data, self.times(table, source_rows(data)[[0, -1]]))

    def times(self, table: FileTable, rows: Ints) -> list[Array]:
        """The columns of `sort_by` at these rows, in a form that is comparable across chunks."""
        layout = self.reader.layout
        columns = table.select(layout.sort_by).values()
        return [_times(table, at, rows, layout.date_order) for at in columns]

    def place(self, step: int) -> str:
        return f"{self.part.title}, {self.parse().place(step)}"


def source_rows(data: Sequences) -> Ints:
    """(steps,) the row that each step came from."""
    return np.arange(data.n_steps) if data.source_rows is None else data.source_rows


def summarise(data: Sequences, times: list[Array]) -> ChunkSummary:
    fields: dict[Field, Array] = dict(enumerate(data.values.reshape(data.n_steps, -1).T))
    fields |= {("covariate", name): column for name, column in data.covariates.items()}
    if data.known_states is not None:
        fields[KNOWN_STATES] = data.known_states
    covering = {field: _covering_steps(column) for field, column in fields.items()}
    return ChunkSummary(data.lengths, data.names, data.weights, times, covering)


def _covering_steps(column: Array) -> dict[Any, int]:
    if column.dtype.kind == "O":
        step_of = dict(zip(column.tolist(), range(len(column)), strict=True))
        return {value: at for value, at in step_of.items() if value is not None and value == value}
    steps = np.flatnonzero(column == column)
    present, early = column[steps], np.unique(column[steps[: 4 * MAX_FRACTIONS]])
    has_fractions = early.dtype.kind == "f" and (early != early.round()).any()
    limit = MAX_FRACTIONS if has_fractions else MAX_SYMBOLS
    if len(early) <= limit and len(distinct := np.unique(present)) <= limit:
        chosen = np.empty(len(distinct), np.int64)
        chosen[distinct.searchsorted(present)] = steps
    else:
        chosen = steps[[present.argmin(), present.argmax()]]
    return dict(zip(column[chosen].tolist(), chosen.tolist(), strict=True))


def _as_text(data: Sequences, fields: frozenset[Field]) -> Sequences:
    def text(cell: Any) -> Any:
        if isinstance(cell, tuple):
            return tuple(map(text_of, cell))
        return None if cell is None or cell != cell else text_of(cell)

    texts = np.frompyfunc(text, 1, 1)
    changes = {name: texts(getattr(data, name)) for name in (KNOWN_STATES, NAMES) if name in fields}
    if columns := [field for field in fields if isinstance(field, int)]:
        changes["values"] = data.values.astype(object)
        grid = changes["values"].reshape(data.n_steps, -1)
        grid[:, columns] = texts(grid[:, columns])
    return data.replace(**changes)


def _times(table: FileTable, column: int, rows: Ints, date_order: str | None) -> Array:
    """Numbers or datetimes; or else the written times, which `rank_times` must see together."""
    if (typed := table.typed(column)) is not None:
        return typed[rows]
    cells = table.cells(column)
    used, codes = np.unique(cells.codes[rows], return_inverse=True)
    words = [text_of(cells.distinct[at]).strip() for at in used.tolist()]
    if all(map(is_number, words[:100])):
        return sort_keys(table, column, date_order)[rows]
    with suppress(ValueError):
        moments = map(datetime.datetime.fromisoformat, words)
        utc = [m.replace(tzinfo=None) - (m.utcoffset() or datetime.timedelta()) for m in moments]
        return np.array(utc, "M8[us]")[codes]
    return np.array(words, dtype=object)[codes]


def rank_times(words: list[str], name: str, date_order: str | None) -> dict[str, Any]:
    """A number for each written time in the column `name`, smaller for an earlier one."""
    distinct = list(dict.fromkeys(words))
    try:
        return dict(zip(distinct, time_keys(distinct, date_order).tolist(), strict=True))
    except AmbiguousDate as error:
        at, problem = error.position, f"is ambiguous; pass {option('date_order')}"
    except UnreadableDate as error:
        at, problem = error.position, "is not a date or time like those of the other files"
    raise ValueError(f"in the column {name!r}, {distinct[at]!r} {problem}")


def require_comparable(times: list[Array], name: str) -> None:
    """Refuse a column of `sort_by` whose type differs from file to file."""
    if len({column.dtype.kind.replace("f", "i") for column in times}) > 1:
        raise ValueError(f"the times in {name!r} are not written in the same way in every file")
