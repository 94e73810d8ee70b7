"""A scan's files, cut into parts that are read as small files would be, and cached as chunks."""

import codecs
import glob
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from io import BufferedReader
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Ints
from markovia.data import Sequences
from markovia.data.tables.columns import column_values
from markovia.data.tables.layout import with_symbols_in
from markovia.data.tables.table import text_of
from markovia.io.streams import STANDARD, PathLike, local_path, open_bytes, suffix_of
from markovia.io.tables.blocks import DelimitedTable, cut
from markovia.io.tables.delimited import Span, TextFormat, count_lines, head_of
from markovia.io.tables.parquet import read_parquet
from markovia.io.tables.reading import (
    TableData,
    as_utf8,
    needs_byte_order_mark,
    read_table,
    table_data,
)
from markovia.io.tables.table import FileTable, Request
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk

MAX_BYTES = 16 << 20
"""The most text in one part."""
HEAD_LINES = 2000
_MAX_ROW_BYTES = 1 << 26
"""A quotation mark that nothing closes must not draw in more of a file than this."""
_is_marker = re.compile(r"[._][^=]*").fullmatch
"""Whether a name is hidden, or is like Spark's _SUCCESS and _temporary but not a partition."""
_is_wild = re.compile(r"[*?\[]").search

Field = int | str | tuple[str, str]
"""An observed column's position, `KNOWN_STATES`, `NAMES`, or ("covariate", its name)."""
KNOWN_STATES, NAMES = "known_states", "names"


def files_named(pattern: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that patterns, folders and names stand for. part-2 comes before part-10."""
    if isinstance(pattern, Iterable) and not isinstance(pattern, str):
        files = [name for item in pattern for name in files_named(item)]
        if not files or len({Path(name).resolve() for name in files}) < len(files):
            raise ValueError("the list of files is empty" if not files else "a file is named twice")
        return files
    if pattern == STANDARD:
        raise ValueError("a scan goes through its data many times, so it needs files, not a pipe")
    if (path := local_path(pattern)).is_file():
        return [str(path)]
    wanted = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    # What the user spells out is wanted, whatever it is called.
    wild = (at for at, part in enumerate(path.parts) if _is_wild(part))
    named = len(path.parts) if path.is_dir() else next(wild, -1)
    matches = map(Path, glob.glob(wanted, recursive=True))  # noqa: PTH207
    files = [str(m) for m in matches if m.is_file() and not any(map(_is_marker, m.parts[named:]))]
    if not files:
        raise ValueError(f"no file matches {pattern}")
    return sorted(files, key=_natural_sort_key)


def _natural_sort_key(name: str) -> list[Any]:
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"([0-9]+)", name))]


@dataclass(frozen=True)
class FilePart:
    """Where a chunk lies: a whole file, rows of a Parquet file, or bytes of a CSV file."""

    path: str
    title: str
    stamp: tuple[int, int]
    """The file's size and modification time, which must not change."""
    rows: range | None = None
    span: Span | None = None
    form: TextFormat | None = field(default=None, compare=False)
    encoding: str = "utf-8"
    needs_byte_order_mark: bool = False

    def table(self, request: Request) -> FileTable:
        """The table in this part. Its errors count lines from the top of the file."""
        if _stamp(self.path) != self.stamp:
            raise ValueError(f"{self.title} has changed since the scan began")
        if self.rows is not None:
            return read_parquet(Path(self.path), replace(request, title=self.title), rows=self.rows)
        if self.form is None or self.span is None:
            table = read_table(self.path, replace(request, title=self.path))
            table.title = self.title
            return table
        content, _ = as_utf8(_read_bytes(self, self.span), self.title, self.encoding)
        table = DelimitedTable(content, self.form, cut(content, self.form, 0, self.span.line))
        table.needs_byte_order_mark = self.needs_byte_order_mark
        return table


def file_parts(
    path: str, title: str, request: Request, size: int, limit: int | None = None
) -> list[FilePart]:
    """A file in parts of about `size` rows; with a `limit`, only the first so many."""
    whole = FilePart(path, title, _stamp(path))
    if suffix_of(path) in (".csv", ".tsv"):
        with open_bytes(path) as stream:
            return _text_parts(whole, replace(request, title=title), stream, size, limit)
    with Path(path).open("rb") as file:
        if file.read(4) != b"PAR1":
            return [whole]
    n_rows = read_parquet(Path(path), replace(request, title=title)).n_rows
    count = -(-n_rows // size)
    bounds = (n_rows * at // max(count, 1) for at in range(count + 1))
    return [replace(whole, rows=range(*ends)) for ends in islice(pairwise(bounds), limit)]


def _text_parts(
    whole: FilePart, request: Request, stream: BufferedReader, size: int, limit: int | None
) -> list[FilePart]:
    raw = stream.read(1 << 18) + b"".join(islice(stream, 10))
    # UTF-16 cannot be cut at a byte that looks like a line's end, nor old Mac text at all.
    if b"\0" in raw or b"\n" not in raw or (raw.count(b"\n") <= size and not stream.peek(1)):
        return [whole]
    head, encoding = as_utf8(raw, whole.title, request.encoding)
    form = TextFormat.of(head_of(head), request)
    whole = replace(whole, form=form, needs_byte_order_mark=needs_byte_order_mark(raw, encoding))
    length = min(size * len(raw) // raw.count(b"\n"), MAX_BYTES)
    start = stream.seek(form.start(raw) or len(codecs.BOM_UTF8) * raw.startswith(codecs.BOM_UTF8))
    spans, rest, line, is_ascii = list[Span](), b"", form.table.first_line, raw.isascii()
    while len(spans) != limit and (rest := rest + stream.read(max(length, len(rest)))):
        end = form.dialect.end_of_rows(rest, 0, len(rest)) if stream.peek(1) else len(rest)
        if block := rest[: end or len(rest) * (len(rest) > _MAX_ROW_BYTES)]:
            if is_ascii and not (is_ascii := block.isascii()):
                encoding = as_utf8(block, whole.title, request.encoding)[1]
            spans.append(Span(start, start + len(block), line))
            start, line, rest = start + len(block), line + count_lines(block), rest[len(block) :]
    spans = form.without_end(spans, partial(_read_bytes, whole), encoding)
    return [replace(whole, span=span, encoding=encoding) for span in spans]


_open_gzip: dict[tuple[Any, ...], tuple[BufferedReader, ExitStack]] = {}
"""The gzip file that was last read. Seeking in one means unpacking it, so it is kept open."""


def _read_bytes(part: FilePart, span: Span) -> bytes:
    stream, stack = _open_gzip.pop((part.path, part.stamp), (None, ExitStack()))
    while _open_gzip:
        _open_gzip.popitem()[1][1].close()
    with stack:
        stream = stream or stack.enter_context(open_bytes(part.path))
        stream.seek(span.start)
        content = stream.read(span.stop - span.start)
        if part.path.lower().endswith(".gz") and stream.peek(1):
            _open_gzip[part.path, part.stamp] = stream, stack.pop_all()
    return content


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class FileChunk(Chunk):
    """The chunk in one part of a file."""

    request: Request
    part: FilePart
    cache: str
    text_fields: frozenset[Field] = frozenset()
    """The fields in which numbers are symbols, because other chunks hold words there."""

    def load(self) -> Sequences:
        return spill.cache(self.cache).get_or_make(self.part, lambda: self.parse().data)

    def table(self) -> FileTable:
        return self.part.table(self.request)

    def parse(self, table: FileTable | None = None) -> TableData:
        """Parse the chunk's table, which is read unless it is given."""
        table, layout, expect = table or self.table(), self.request.layout, self.request.expect
        expect = with_symbols_in((f[1] for f in self.text_fields if isinstance(f, tuple)), expect)
        try:
            parsed = table_data(table, layout, expect, is_part=True)
        except ValueError:
            # A column may be empty for a whole chunk, as on a day when nothing was measured.
            columns = table.select(layout.resolved(table).columns).items()
            blank = [name for name, at in columns if is_missing(column_values(table, [at])).all()]
            if not blank or not isinstance(expect, Mapping | None):
                raise
            lenient: dict[str, Any] = dict.fromkeys(blank, "symbols")
            parsed = table_data(table, layout, lenient | dict(expect or {}), is_part=True)
        if not self.text_fields:
            return parsed
        return TableData(table, parsed.layout, _as_text(parsed.data, self.text_fields))

    def place(self, step: int) -> str:
        return f"{self.part.title}, {self.parse().place(step)}"


def source_rows(data: Sequences) -> Ints:
    """(steps,) the row that each step came from."""
    return np.arange(data.n_steps) if data.source_rows is None else data.source_rows


def _as_text(data: Sequences, fields: frozenset[Field]) -> Sequences:
    def text(cell: Any) -> Any:
        if isinstance(cell, tuple):
            return tuple(map(text_of, cell))
        return None if cell is None or cell != cell else text_of(cell)

    texts = np.frompyfunc(text, 1, 1)
    changes = {name: texts(getattr(data, name)) for name in (KNOWN_STATES, NAMES) if name in fields}
    if names := [field[1] for field in fields if isinstance(field, tuple)]:
        changes["covariates"] = {**data.covariates, **{n: texts(data.covariates[n]) for n in names}}
    if columns := [at for at in fields if isinstance(at, int)]:
        changes["values"] = data.values.astype(object)
        grid = changes["values"].reshape(data.n_steps, -1)
        grid[:, columns] = texts(grid[:, columns])
    return data.replace(**changes)
