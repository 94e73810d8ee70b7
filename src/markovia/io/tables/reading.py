"""From a file to `Sequences`, and from results back to the file's rows."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markovia.core.errors import ObservationError, listing
from markovia.core.notes import note, option
from markovia.core.types import Array
from markovia.data.sequences import Sequences
from markovia.data.tables.columns import holds_times
from markovia.data.tables.dates import run_backwards
from markovia.data.tables.layout import Layout, Names
from markovia.data.tables.notation import Notation, is_number, number
from markovia.data.tables.results import flat_columns
from markovia.data.tables.roles import Expected
from markovia.io.streams import PathLike, name_of
from markovia.io.tables.formats import read_table
from markovia.io.tables.table import FileTable, Request


def read(
    path: PathLike,
    columns: Names = None,
    by: Names = None,
    sort_by: Names = None,
    *,
    wide: bool = False,
    covariates: Names = None,
    known_states: str | None = None,
    weights: str | None = None,
    date_order: str | None = None,
    expect: Any = None,
    **options: Any,
) -> Sequences:
    """The sequences in a CSV, Excel, Parquet, JSON Lines, FASTA or plain text file.

    It may be compressed with gzip, and "-" is standard input. The arguments are those of
    `Sequences.from_table`, except that with no `columns`, dates and row numbers are left out.

    Args:
        options: what is otherwise detected: `encoding`, `sheet`, `separator`, `decimal`
            ("." or ","), `missing` (the words for no value) and `header` (True or False).

    >>> read("example:seattle-weather", "temp_max", sort_by="date")
    Sequences(n_sequences=1, n_steps=1461, columns=('temp_max',))
    """
    layout = Layout(wide=wide).updated(columns=columns, by=by, sort_by=sort_by, weights=weights)
    layout = layout.updated(covariates=covariates, known_states=known_states, date_order=date_order)
    return read_table_data(path, layout, expect, **options).data


def open_table(
    path: PathLike, layout: Layout | None = None, expect: Expected = None, **options: Any
) -> FileTable:
    """A file's table, before its columns are given roles."""
    return read_table(path, request_for(path, layout, expect, **options))


def request_for(
    path: PathLike,
    layout: Layout | None,
    expect: Expected,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: str | Iterable[str] | None = None,
    header: bool | None = None,
) -> Request:
    """The options of `read`, checked."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(
            f"the separator must be one character, 'tab' or 'space', not {separator!r}"
        )
    words = missing.split(",") if isinstance(missing, str) else missing
    notation = Notation(decimal, None if words is None else tuple(map(str, words)))
    title, layout = name_of(path), layout or Layout()
    return Request(title, layout, expect, notation, encoding, sheet, separator, header)


@dataclass(frozen=True)
class TableData:
    """A file's data, with the table that it came from and the layout that reads others like it."""

    table: FileTable
    layout: Layout
    data: Sequences

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Turn an error about a step into one about a line of the file."""
        try:
            yield
        except ObservationError as error:
            problem = f"{error.problem}{error.hint and '; ' + error.hint}"
            raise ValueError(f"{self.table.title}, {self.place(error.step)}: {problem}") from None

    def place(self, step: int) -> str:
        """Where in the file a position in `data.values` is."""
        if self.layout.wide:
            row = int(self.data.sequence_at(step))
            column = self.layout.columns[step - self.data.offsets[row]]
            return f"{self.table.place(row)}, column {column!r}"
        rows = self.data.source_rows
        return self.table.place(step if rows is None else rows[step])

    def write(self, path: PathLike | None, results: Mapping[str, Any]) -> None:
        """Write the user's rows with results per step beside them, as `attach` would."""
        from markovia.io.tables.writing import write_table

        columns = flat_columns(results, self.data.n_steps)
        write_table(path, self._widened(columns) if self.layout.wide else columns, self.table)

    def _widened(self, columns: dict[str, Array]) -> dict[str, Array]:
        """For a wide table, each result in a column for each step."""
        is_step = np.arange(len(self.layout.columns)) < self.data.lengths[:, None]
        wide: dict[str, Array] = {}
        for name, values in columns.items():
            grid = np.full(is_step.shape, None, np.float64 if values.dtype.kind == "f" else object)
            grid[is_step] = values
            wide |= {f"{name}_{step}": grid[:, at] for at, step in enumerate(self.layout.columns)}
        return wide


def read_table_data(
    path: PathLike, layout: Layout, expect: Expected = None, **options: Any
) -> TableData:
    """`read`, keeping what is needed to name a line and to write results."""
    return table_data(open_table(path, layout, expect, **options), layout, expect)


def table_data(
    table: FileTable, layout: Layout, expect: Expected, check_dates: bool = True
) -> TableData:
    """The data in an open table. `check_dates` asks for a note if time seems to run backwards."""
    if table.fixed_layout is not None:
        data = table.fixed_layout.sequences(table, expect)
        return TableData(table, Layout(), data.replace(columns=None))
    if not table.n_rows:
        raise ValueError(f"{table.title} has no rows of data")
    if table.headings is None and layout.named == list(layout.columns):
        # With no header, the columns take the wanted names in order, if there are as many.
        names = [name for listed in layout.columns for name in listed.split(",")]
        are_new = set(names).isdisjoint(table.names)
        if len(names) + len(layout.left_out) == len(table.names):
            for at in layout.left_out:
                names.insert(at, table.names[at])
        if are_new and len(names) == len(table.names):
            table.names = names
    resolved = layout.resolved(table)
    if not layout.columns:
        resolved = _without_indexes(table, resolved)
    data = resolved.sequences(table, expect)
    if check_dates and not (resolved.sort_by or resolved.wide):
        _note_reversed_dates(table, resolved)
    if table.headings is None and not layout.columns:
        data = data.replace(columns=None)
        resolved = resolved if resolved.wide else replace(resolved, columns=())
    return TableData(table, resolved, data)


def _note_reversed_dates(table: FileTable, layout: Layout) -> None:
    """Many exports list the latest day first, and would be read with time reversed."""
    named = {at for name in layout.named for at in table.select([name]).values()}
    for at, name in enumerate(table.names[:10]):
        words = [word.strip() for word in table.first_cells(at)]
        if at not in named and not any(map(is_number, words)) and run_backwards(words):
            note(
                f"{table.title}: the dates in {name!r} run backwards, and the rows were read "
                f"as they stand; {option('sort_by', name)} puts them in order of time"
            )


def _without_indexes(table: FileTable, layout: Layout) -> Layout:
    """The layout without columns of times or row numbers, which no one means to observe."""
    columns = table.select(layout.columns)
    indexes = [n for n, at in columns.items() if holds_times(table, at) or _counts_rows(table, at)]
    if not indexes or len(indexes) == len(columns):
        return layout
    note(
        f"{table.title}: left out {listing(indexes)}, as times or row numbers; "
        f"{option('columns')} names the observed columns"
    )
    return layout.updated(columns=[name for name in columns if name not in indexes])


def _counts_rows(table: FileTable, column: int) -> bool:
    values = table.typed(column)
    if values is None:
        cells = table.cells(column)
        if len(cells.distinct) < table.n_rows:
            return False
        values = np.array([number(cell.strip()) for cell in cells.distinct], float)[cells.codes]
    is_unnamed = table.headings is not None and not table.headings[column].strip()
    rises = np.diff(values.astype(np.float64))
    is_count = bool((rises == 1).all() or (rises == -1).all())
    return is_count and len(values) > (1 if is_unnamed else 7)
