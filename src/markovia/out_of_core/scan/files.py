"""A scan's files, cut into parts that are read as small files would be, and cached as chunks."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Ints
from markovia.data import Sequences
from markovia.data.tables.columns import column_values
from markovia.data.tables.table import text_of
from markovia.io.streams import STANDARD, PathLike, local_path, open_bytes, suffix_of
from markovia.io.tables.database import read_parquet
from markovia.io.tables.reading import TableData, read_content, read_table, table_data
from markovia.io.tables.table import FileTable, Request
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk

MAX_BYTES = 16 << 20
"""The most text in one part."""
HEAD_LINES = 2000
_NOT_DATA = (".", "_")
"""How hidden files begin, and markers such as Spark's _SUCCESS."""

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
    matches = map(Path, glob.glob(wanted, recursive=True))  # noqa: PTH207
    files = [str(match) for match in matches if match.is_file() and match.name[0] not in _NOT_DATA]
    if not files:
        raise ValueError(f"no file matches {pattern}")
    return sorted(files, key=_natural_sort_key)


def _natural_sort_key(name: str) -> list[Any]:
    return [int(run) if at % 2 else run for at, run in enumerate(re.split(r"([0-9]+)", name))]


class FilePart(NamedTuple):
    """Where a chunk lies: a whole file, rows of a Parquet file, or bytes of a CSV file."""

    path: str
    title: str
    stamp: tuple[int, int]
    """The file's size and modification time, which must not change."""
    rows: range | None = None
    byte_range: range | None = None
    preamble: bytes = b""
    """The file's lines above its data, which are put before the bytes."""
    skipped_lines: int = 0
    """The lines between the preamble and the bytes."""
    has_header: bool | None = None

    def table(self, request: Request) -> FileTable:
        """The table in this part. Its errors count lines from the top of the file."""
        if _stamp(self.path) != self.stamp:
            raise ValueError(f"{self.title} has changed since the scan began")
        if self.rows is None and self.byte_range is None:
            table = read_table(self.path, replace(request, title=self.path))
            table.title = self.title
            return table
        request = replace(request, title=self.title, skipped_lines=self.skipped_lines)
        if self.byte_range is None:
            return read_parquet(Path(self.path), request, rows=self.rows)
        if self.has_header is not None:
            request = replace(request, header=self.has_header)
        return read_content(self.preamble + _read_bytes(self, self.byte_range), self.title, request)


def file_parts(
    path: str, title: str, request: Request, size: int, limit: int | None = None
) -> list[FilePart]:
    """A file in parts of about `size` rows; with a `limit`, only the first so many."""
    whole = FilePart(path, title, _stamp(path))
    if suffix_of(path) in (".csv", ".tsv"):
        with open_bytes(path) as stream:
            return list(islice(_text_parts(whole, request, stream, size), limit))
    with Path(path).open("rb") as file:
        if file.read(4) != b"PAR1":
            return [whole]
    n_rows = read_parquet(Path(path), replace(request, title=title)).n_rows
    count = -(-n_rows // size)
    bounds = (n_rows * at // max(count, 1) for at in range(count + 1))
    return [whole._replace(rows=range(*ends)) for ends in islice(pairwise(bounds), limit)]


def _text_parts(
    whole: FilePart, request: Request, stream: BufferedReader, size: int
) -> Iterator[FilePart]:
    head = _to_end_of_row(stream, b"".join(islice(stream, HEAD_LINES)))
    lines, table = head.splitlines(keepends=True), None
    # UTF-16 cannot be cut at a byte that looks like a line's end, nor old Mac text at all.
    if b"\0" not in head and b"\n" in head and (len(lines) > size or stream.peek(1)):
        with suppress(ValueError):  # Reading the whole file will say what is wrong.
            table = whole._replace(byte_range=range(len(head))).table(request)
    if table is None or not table.n_rows:
        yield whole
        return
    preamble = b"".join(lines[: table.line_of(0) - 1])
    part = whole._replace(preamble=preamble, has_header=table.headings is not None)
    length = min(size * len(head) // len(lines), MAX_BYTES)
    start, skipped = stream.seek(len(preamble)), 0
    while content := _to_end_of_row(stream, stream.read(length)):
        stop = start + len(content)
        yield part._replace(byte_range=range(start, stop), skipped_lines=skipped)
        start, skipped = stop, skipped + content.count(b"\n")


_open_gzip: dict[tuple[Any, ...], tuple[BufferedReader, ExitStack]] = {}
"""The gzip file that was last read. Seeking in one means unpacking it, so it is kept open."""


def _read_bytes(part: FilePart, byte_range: range) -> bytes:
    stream, stack = _open_gzip.pop((part.path, part.stamp), (None, ExitStack()))
    while _open_gzip:
        _open_gzip.popitem()[1][1].close()
    with stack:
        stream = stream or stack.enter_context(open_bytes(part.path))
        stream.seek(byte_range.start)
        content = stream.read(len(byte_range))
        if part.path.lower().endswith(".gz") and stream.peek(1):
            _open_gzip[part.path, part.stamp] = stream, stack.pop_all()
    return content


def _to_end_of_row(stream: BufferedReader, content: bytes) -> bytes:
    """`content`, read on to a line end that is inside no quoted cell and beside no empty row."""
    lines = [content, stream.readline()]
    n_quotes, n_added = content.count(b'"') + lines[1].count(b'"'), 0
    # A quotation mark that nothing closes, as in 5" disk, must not draw in the whole file.
    while n_added < 1 << 20 and (ahead := stream.peek(1)[:200]):
        neighbours = lines[-1], ahead.split(b"\n")[0]
        if not n_quotes % 2 and all(line.strip(b'\r\n\t ,;|"') for line in neighbours):
            break
        lines.append(stream.readline())
        n_quotes, n_added = n_quotes + lines[-1].count(b'"'), n_added + len(lines[-1])
    return b"".join(lines)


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
        try:
            parsed = table_data(table, layout, expect)
        except ValueError:
            # A column may be empty for a whole chunk, as on a day when nothing was measured.
            columns = table.select(layout.resolved(table).columns).items()
            blank = [name for name, at in columns if is_missing(column_values(table, [at])).all()]
            if not blank or not isinstance(expect, Mapping | None):
                raise
            lenient: dict[str, Any] = dict.fromkeys(blank, "symbols")
            parsed = table_data(table, layout, lenient | dict(expect or {}))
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
    if columns := [field for field in fields if isinstance(field, int)]:
        changes["values"] = data.values.astype(object)
        grid = changes["values"].reshape(data.n_steps, -1)
        grid[:, columns] = texts(grid[:, columns])
    return data.replace(**changes)
