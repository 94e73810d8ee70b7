"""Finding a scan's files, and cutting each into parts that are read as small files would be."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from io import BufferedReader
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from markovia.data.tables.layout import Layout
from markovia.data.tables.roles import Expected
from markovia.io.streams import STANDARD, PathLike, local_path, open_bytes, suffix_of
from markovia.io.tables.formats import read_content
from markovia.io.tables.reading import open_table, request_for
from markovia.io.tables.table import FileTable

MAX_BYTES = 16 << 20
"""The most text in one part."""
HEAD_LINES = 2000
_NOT_DATA = (".", "_")
"""How hidden files begin, and markers such as Spark's _SUCCESS."""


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


@dataclass(frozen=True)
class PartReader:
    """How every part of a scan's files is read. `options` are the keywords of `open_table`."""

    layout: Layout
    expect: Expected
    options: Mapping[str, Any]

    def table(self, part: FilePart) -> FileTable:
        """The table in one part. Its errors count lines from the top of the file."""
        from markovia.io.tables.database import read_parquet

        if _stamp(part.path) != part.stamp:
            raise ValueError(f"{part.title} has changed since the scan began")
        if part.rows is None and part.byte_range is None:
            table = open_table(part.path, self.layout, self.expect, **self.options)
            table.title = part.title
            return table
        request = request_for(part.title, self.layout, self.expect, **self.options)
        if part.byte_range is None:
            return read_parquet(Path(part.path), request, rows=part.rows)
        header = request.header if part.has_header is None else part.has_header
        request = replace(request, header=header, skipped_lines=part.skipped_lines)
        return read_content(part.preamble + _read_bytes(part, part.byte_range), part.title, request)

    def parts(self, path: str, title: str, size: int, limit: int | None = None) -> list[FilePart]:
        """A file in parts of about `size` rows; with a `limit`, only the first so many."""
        from markovia.io.tables.database import read_parquet

        whole = FilePart(path, title, _stamp(path))
        if suffix_of(path) in (".csv", ".tsv"):
            with open_bytes(path) as stream:
                return list(islice(self._text_parts(whole, stream, size), limit))
        with Path(path).open("rb") as file:
            if file.read(4) != b"PAR1":
                return [whole]
        n_rows = read_parquet(Path(path), request_for(title, self.layout, None)).n_rows
        count = -(-n_rows // size)
        bounds = (n_rows * at // max(count, 1) for at in range(count + 1))
        return [whole._replace(rows=range(*ends)) for ends in islice(pairwise(bounds), limit)]

    def _text_parts(self, whole: FilePart, stream: BufferedReader, size: int) -> Iterator[FilePart]:
        head = _to_end_of_row(stream, b"".join(islice(stream, HEAD_LINES)))
        lines, table = head.splitlines(keepends=True), None
        # UTF-16 cannot be cut at a byte that looks like a line's end, nor old Mac text at all.
        if b"\0" not in head and b"\n" in head and (len(lines) > size or stream.peek(1)):
            with suppress(ValueError):  # Reading the whole file will say what is wrong.
                table = self.table(whole._replace(byte_range=range(len(head))))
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
