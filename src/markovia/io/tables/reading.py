"""From a file to `Sequences`, and from results back to the file's rows.

A file's format is detected from its first bytes and its name.
"""

import codecs
import copy
import mmap
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from io import BufferedReader, FileIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.errors import ObservationError, listing
from markovia.core.notes import note, option
from markovia.core.threads import parallel_map
from markovia.core.types import Array
from markovia.data.sequences import Sequences, from_fields
from markovia.data.tables.columns import holds_times
from markovia.data.tables.layout import Expected, Layout, Names
from markovia.data.tables.notation import MISSING, Notation, number
from markovia.data.tables.table import flat_columns
from markovia.io import streams
from markovia.io.streams import STANDARD, PathLike, name_of, open_bytes, suffix_of
from markovia.io.tables.delimited import Content, find_separator, head_of
from markovia.io.tables.symbols import is_fasta_or_fastq, plain_separator, read_fasta, read_plain
from markovia.io.tables.table import FileTable, Request
from markovia.io.tables.workbooks import read_workbook

_LARGE = 1 << 22
"""The bytes above which a file is mapped into memory, since a copy would slow its reading."""
_HEAD = 1 << 16
_NULLS = frozenset(("null", "NULL"))
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_opens_json = re.compile(r'\{\s*"|\[\s*[-\d"{\[]').match


@progress.shown("Reading")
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

        write_table(path, self.columns(results), self.table)

    def columns(self, results: Mapping[str, Any]) -> dict[str, Array]:
        """Results per step as columns that go beside the table."""
        columns = flat_columns(results, self.data.n_steps)
        return self._widened(columns) if self.layout.wide else columns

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
    source = table_data(open_table(path, layout, expect=expect, **options), layout, expect)
    return _with_null_outcomes(source, layout, expect) or source


def _with_null_outcomes(source: TableData, layout: Layout, expect: Expected) -> TableData | None:
    """The data with "null" as a symbol, if that is how journeys end which do not convert.

    Then it comes only last, and every other sequence ends in a symbol that does so too.
    """
    table, data = source.table, source.data
    if data.n_sequences < 2 or data.values.dtype.kind not in "OU" or data.values[:1].size > 1:
        return None
    if table.notation.missing is not None or table.fixed_layout is not None:
        return None
    columns = table.select(source.layout.columns).values()
    if all(_NULLS.isdisjoint(table.cells(at).distinct) for at in columns):
        return None
    kept = copy.copy(table)
    kept.notation = replace(table.notation, missing=tuple(set(MISSING) - _NULLS))
    with warnings.catch_warnings(action="ignore"):
        other = table_data(kept, layout, expect)
    values, lasts = other.data.values.reshape(-1), other.data.offsets[1:] - 1
    if not set(np.delete(values, lasts).tolist()).isdisjoint(values[lasts].tolist()):
        return None
    note(f"{table.title}: null ends sequences, so it is taken as an outcome, and not as missing")
    return other


def table_data(
    table: FileTable, layout: Layout, expect: Expected, is_part: bool = False
) -> TableData:
    """The data in an open table. If it is part of larger data, all its weights may be 0."""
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
    fields = resolved.fields(table, expect)
    weights = fields.pop("weights") if is_part else None
    data = from_fields(fields) if weights is None else from_fields(fields).replace(weights=weights)
    if table.headings is None and not layout.columns:
        data = data.replace(columns=None)
        resolved = resolved if resolved.wide else replace(resolved, columns=())
    return TableData(table, resolved, data)


def _without_indexes(table: FileTable, layout: Layout) -> Layout:
    """The layout without columns of times or row numbers, which no one means to observe."""
    columns = table.select(layout.columns)
    indexes = [
        name for name, at in columns.items() if at in table.index_columns or _is_index(table, at)
    ]
    if not indexes or len(indexes) == len(columns):
        return layout
    note(
        f"{table.title}: left out {listing(indexes)}, as times or row numbers; "
        f"{option('columns')} names the observed columns"
    )
    return layout.updated(columns=[name for name in columns if name not in indexes])


def _is_index(table: FileTable, column: int) -> bool:
    heading = table.headings[column].strip() if table.headings else None
    # pandas and R write their row names under no heading, and pandas reads that as "Unnamed: 0".
    if (heading == "" and not column) or re.fullmatch(r"Unnamed: 0(\.\d+)?", heading or ""):
        return True
    first = [number(cell.strip()) for cell in table.first_cells(column)[:3]]
    steps = {b - a for a, b in pairwise(value for value in first if value is not None)}
    if None not in first and steps and steps not in ({1}, {-1}):
        return False
    return holds_times(table, column) or _counts_rows(table, column)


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
        content = b"" if is_parquet and is_on_disk else _content(stream)
    if is_parquet and (is_on_disk or content.find(b"\0") >= 0):
        from markovia.io.tables.parquet import read_parquet

        return read_parquet(Path(path) if is_on_disk else content[:], request)
    if content[:4] in WORKBOOK_SIGNATURES:
        return read_workbook(content[:], request)
    text, encoding = as_utf8(content, path, request.encoding)
    table = _read_text(text, suffix_of(path), request)
    table.needs_byte_order_mark = needs_byte_order_mark(content, encoding)
    return table


def _content(stream: BufferedReader) -> Content:
    # Windows cannot replace a file that is mapped, as writing results over it would.
    is_mappable = isinstance(stream.raw, FileIO) and os.name != "nt"
    if is_mappable and os.fstat(stream.fileno()).st_size > _LARGE and not stream.tell():
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return stream.read()


def as_utf8(content: Content, path: PathLike, encoding: str | None) -> tuple[Content, str]:
    """Text as UTF-8 with no byte order mark, copied only if need be, and its own encoding.

    That is detected where the text first departs from ASCII, since nothing before can show it.
    """
    import pyarrow as pa

    data = np.frombuffer(content, np.int8)
    starts = range(0, len(data), _LARGE)
    are_ascii = parallel_map(lambda start: data[start : start + _LARGE].min() >= 0, starts)
    start = next((at for at, is_ascii in zip(starts, are_ascii, strict=True) if not is_ascii), 0)
    sample = content[:_HEAD] if all(are_ascii) else content[start : start + _LARGE + _HEAD]
    encoding = encoding or streams.encoding_of(sample, path)
    is_mac = b"\r" in content[:_HEAD] and content.find(b"\n") < 0
    if encoding == "utf-8" and not is_mac:
        ends = pa.py_buffer(np.array([0, 0 if all(are_ascii) else len(content)], np.int64))
        with suppress(pa.ArrowInvalid):  # `decode` names the fault.
            pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)
            return content[3:] if content[:3] == codecs.BOM_UTF8 else content, encoding
    return streams.decode(content[:], path, encoding).encode(), encoding


def needs_byte_order_mark(content: Content, encoding: str) -> bool:
    """Whether a text came from a spreadsheet that misreads UTF-8 without one."""
    return codecs.lookup(encoding).name not in ("ascii", "utf-8") or content[:3] == codecs.BOM_UTF8


def _read_text(content: Content, suffix: str, request: Request) -> FileTable:
    from markovia.io.tables.blocks import read_delimited

    head = head_of(content).decode().replace("\r\n", "\n").split("\n")
    lines = [line.strip() for line in head if line.strip() and not line.startswith("```")]
    if not lines:
        raise ValueError(f"{request.title} is empty")
    if "\0" in lines[0] or suffix in (".parquet", ".xlsx"):
        kind = f"a {suffix} file" if suffix in (".parquet", ".xlsx") else "a table or text"
        raise ValueError(f"{request.title} is not {kind}; if it is text, pass {option('encoding')}")

    def text() -> str:
        return streams.decode(content[:], request.title, "utf-8")

    if suffix in (".csv", ".tsv") or request.separator:
        return read_delimited(content, request)
    if is_fasta_or_fastq(lines):
        return read_fasta(text(), request)
    if suffix in (".json", ".jsonl", ".ndjson") or _opens_json("\n".join(head)[:99].strip()):
        from markovia.io.tables.records import read_records

        return read_records(text(), request.with_default_missing())
    separator = (len(lines) > 1 and find_separator(head)) or plain_separator(head, request)
    if separator:
        return read_delimited(content, replace(request, separator=separator))
    return read_plain(text(), request)
