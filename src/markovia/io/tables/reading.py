"""From a file to `Sequences`, and from results back to the file's rows.

A file's format is detected from its first bytes and its name.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from markovia.core.errors import ObservationError, listing
from markovia.core.notes import note, option
from markovia.core.types import Array
from markovia.data.sequences import Sequences, from_fields
from markovia.data.tables.columns import holds_times
from markovia.data.tables.layout import Expected, Layout, Names
from markovia.data.tables.notation import Notation, number
from markovia.data.tables.table import flat_columns
from markovia.io import streams
from markovia.io.streams import STANDARD, PathLike, name_of, open_bytes, suffix_of
from markovia.io.tables.delimited import find_separator, head_of, read_delimited
from markovia.io.tables.records import read_records
from markovia.io.tables.symbols import plain_separator, read_fasta, read_plain
from markovia.io.tables.table import FileTable, Request
from markovia.io.tables.workbooks import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_opens_json = re.compile(r'\{\s*"|\[\s*[-\d"{\[]').match


def read(
    path: PathLike,
    columns: Names = None,
    by: Names = None,
    sort_by: Names = None,
    *,
    step: Any = "auto",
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
    layout = layout.updated(covariates=covariates, known_states=known_states)
    layout = layout.updated(step=step, date_order=date_order)
    return read_table_data(path, layout, expect, **options).data


def open_table(path: PathLike, layout: Layout | None = None, **options: Any) -> FileTable:
    """A file's table, before its columns are given roles."""
    return read_table(path, request_for(path, layout, **options))


def request_for(
    path: PathLike,
    layout: Layout | None,
    expect: Expected = None,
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
        expected = "one character, 'tab' or 'space'"
        raise ValueError(f"the separator must be {expected}, not {separator!r}")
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
    return table_data(open_table(path, layout, expect=expect, **options), layout, expect)


def table_data(table: FileTable, layout: Layout, expect: Expected) -> TableData:
    """The data in an open table."""
    if table.fixed_layout is not None:
        data = from_fields(table.fixed_layout.fields(table, expect))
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
    data = from_fields(resolved.fields(table, expect))
    if table.headings is None and not layout.columns:
        data = data.replace(columns=None)
        resolved = resolved if resolved.wide else replace(resolved, columns=())
    return TableData(table, resolved, data)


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


def read_table(path: PathLike, request: Request) -> FileTable:
    """The table in a file, or in standard input if `path` is "-"."""
    if "://" in str(path):
        raise ValueError(f"{path} is an address, and nothing is downloaded; save it as a file")
    with open_bytes(path) as stream:
        is_parquet = stream.peek(5)[:4] == b"PAR1" and not stream.peek(5)[4:5].isalnum()
        is_on_disk = path != STANDARD and Path(path).is_file() and not str(path).endswith(".gz")
        content = b"" if is_parquet and is_on_disk else stream.read()
    if is_parquet and (is_on_disk or b"\0" in content):
        from markovia.io.tables.database import read_parquet

        if is_on_disk:
            return read_parquet(Path(path), request)
        with TemporaryDirectory() as folder:
            (copy := Path(folder, "input.parquet")).write_bytes(content)
            return read_parquet(copy, request, copy=True)
    return read_content(content, path, request)


def read_content(content: bytes, path: PathLike, request: Request) -> FileTable:
    """The table in the bytes of a workbook or of text, which came from `path`."""
    if content.startswith(_WORKBOOK_SIGNATURES):
        return read_workbook(content, request)
    encoding = request.encoding or streams.encoding_of(content, path)
    table = _read_text(streams.decode(content, path, encoding), suffix_of(path), request)
    is_utf8 = codecs.lookup(encoding).name in ("ascii", "utf-8")
    table.needs_byte_order_mark = not is_utf8 or content.startswith(codecs.BOM_UTF8)
    return table


def _read_text(text: str, suffix: str, request: Request) -> FileTable:
    head = head_of(text)
    lines = [line.strip() for line in head if line.strip() and not line.startswith("```")]
    if not lines:
        raise ValueError(f"{request.title} is empty")
    if "\0" in lines[0] or suffix in (".parquet", ".xlsx"):
        kind = f"a {suffix} file" if suffix in (".parquet", ".xlsx") else "a table or text"
        raise ValueError(f"{request.title} is not {kind}; if it is text, pass {option('encoding')}")
    if suffix in (".csv", ".tsv") or request.separator:
        return read_delimited(text, request)
    if next((line for line in lines if line[0] not in ";#"), "").startswith(">"):
        return read_fasta(text, request)
    if suffix in (".json", ".jsonl", ".ndjson") or _opens_json(text[:99].strip()):
        return read_records(text, request.with_default_missing())
    separator = (len(lines) > 1 and find_separator(head)) or plain_separator(head, request)
    if separator:
        return read_delimited(text, replace(request, separator=separator))
    return read_plain(text, request)
