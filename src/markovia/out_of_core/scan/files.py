"""Files cut into chunks, each of which is read as a small file of its own would be."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from markovia.data.tables.layout import Expected, Layout
from markovia.io import examples
from markovia.io.streams import STANDARD, PathLike, open_bytes, suffix_of
from markovia.io.tables.formats import own_nulls, read_content
from markovia.io.tables.reading import open_table, request_for
from markovia.io.tables.table import FileTable

MAX_BYTES = 16 << 20
"""Of text in a chunk."""
HEAD_LINES = 2000
_NOT_DATA = (".", "_")
"""Hidden files, and markers such as Spark's _SUCCESS."""


def files_named(pattern: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that patterns, folders and names stand for. part-2 comes before part-10."""
    if isinstance(pattern, Iterable) and not isinstance(pattern, str):
        found = [name for each in pattern for name in files_named(each)]
        if not found or len({Path(name).resolve() for name in found}) < len(found):
            raise ValueError("the list of files is empty" if not found else "a file is named twice")
        return found
    if pattern == STANDARD:
        raise ValueError("a scan goes through its data many times, so it needs files, not a pipe")
    if isinstance(pattern, str) and pattern.startswith(examples.PREFIX):
        pattern = examples.path(pattern.removeprefix(examples.PREFIX))
    path = Path(pattern).expanduser()
    if path.is_file():
        return [str(path)]
    wanted = f"{glob.escape(str(path))}/**" if path.is_dir() else str(path)
    matches = map(Path, glob.glob(wanted, recursive=True))  # noqa: PTH207
    found = [str(each) for each in matches if each.is_file() and each.name[0] not in _NOT_DATA]
    if not found:
        raise ValueError(f"no file matches {pattern}")
    return sorted(found, key=_in_natural_order)


def _in_natural_order(name: str) -> list[Any]:
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


class FilePart(NamedTuple):
    """A whole file, some rows of a Parquet file, or some bytes of a CSV file."""

    path: str
    title: str
    stamp: tuple[int, int]
    """The file's size and time, which must not change."""
    rows: range | None = None
    span: range | None = None
    header: bytes = b""
    """What is put before the bytes."""
    skipped: int = 0
    """What to add to the number of a line or row in the chunk, to get that in the file."""
    has_names: bool | None = None


class _Unpacking:
    """The gzip file that was last read. It can only be read forwards, so it is kept open."""

    def __init__(self) -> None:
        self.open: dict[tuple[Any, ...], tuple[BufferedReader, ExitStack]] = {}

    def read(self, chunk: FilePart, span: range) -> bytes:
        found = self.open.pop((chunk.path, chunk.stamp), None)
        while self.open:
            self.open.popitem()[1][1].close()
        stream, stack = found or (
            (stack := ExitStack()).enter_context(open_bytes(chunk.path)),
            stack,
        )
        with stack:
            stream.seek(span.start)
            content = stream.read(len(span))
            if chunk.path.lower().endswith(".gz") and stream.peek(1):
                self.open[chunk.path, chunk.stamp] = stream, stack.pop_all()
        return content


_unpacking = _Unpacking()


@dataclass(frozen=True)
class ChunkReader:
    """How every chunk of a scan is read. `form` holds the keywords of `open_table`."""

    layout: Layout
    expect: Expected = None
    form: Mapping[str, Any] = field(default_factory=dict)

    def table(self, chunk: FilePart) -> FileTable:
        from markovia.io.tables.database import read_parquet

        if _stamp(chunk.path) != chunk.stamp:
            raise ValueError(f"{chunk.title} has changed since the scan began")
        if chunk.rows is None and chunk.span is None:
            table = open_table(chunk.path, self.layout, self.expect, **self.form)
            table.title = chunk.title
            return table
        form = {name: value for name, value in self.form.items() if name != "encoding"}
        request = request_for(chunk.title, self.layout, self.expect, **form)
        if chunk.span is None:
            return read_parquet(Path(chunk.path), own_nulls(request), rows=chunk.rows)
        if chunk.has_names is not None:
            request = replace(request, header=chunk.has_names)
        content = chunk.header + _unpacking.read(chunk, chunk.span)
        return read_content(content, chunk.title, request, self.form.get("encoding"), self.expect)

    def chunks(self, path: str, title: str, size: int, most: int | None = None) -> list[FilePart]:
        """A file in chunks of about `size` rows; with `most`, only the first so many."""
        from markovia.io.tables.database import read_parquet

        whole = FilePart(path, title, _stamp(path))
        if suffix_of(path) in (".csv", ".tsv"):
            with open_bytes(path) as stream:
                return list(islice(self._of_text(whole, stream, size), most))
        with Path(path).open("rb") as file:
            if file.read(4) != b"PAR1":
                return [whole]
        count = read_parquet(Path(path), request_for(title, self.layout, None)).n_rows
        parts = -(-count // size)
        spans = (range(count * at // parts, count * (at + 1) // parts) for at in range(parts))
        return [whole._replace(rows=rows, skipped=rows.start) for rows in islice(spans, most)]

    def _of_text(self, whole: FilePart, stream: BufferedReader, size: int) -> Iterator[FilePart]:
        head = _whole_rows(stream, b"".join(islice(stream, HEAD_LINES)))
        lines, table = head.splitlines(keepends=True), None
        # UTF-16 cannot be cut at a byte that looks like a line's end, nor old Mac text at all.
        if b"\0" not in head and b"\n" in head and (len(lines) > size or stream.peek(1)):
            with suppress(ValueError):  # The whole file's reading will say what is wrong.
                table = self.table(whole._replace(span=range(len(head))))
        if table is None or not table.n_rows:
            yield whole
            return
        above = int(table.place(0).split()[-1]) - 1
        header = b"".join(lines[:above])
        chunk = whole._replace(header=header, has_names=table.headings is not None)
        length = min(size * len(head) // len(lines), MAX_BYTES)
        start, skipped = stream.seek(len(header)), 0
        while content := _whole_rows(stream, stream.read(length)):
            yield chunk._replace(span=range(start, start + len(content)), skipped=skipped)
            start, skipped = start + len(content), skipped + content.count(b"\n")


def _whole_rows(stream: BufferedReader, content: bytes) -> bytes:
    """With what follows, up to a place that is inside no quoted cell and beside no empty row."""
    parts = [content, stream.readline()]
    quotes, added = content.count(b'"') + parts[1].count(b'"'), 0
    # A mark that nothing closes, as in 5" disk, must not draw in the whole file.
    while added < 1 << 20 and (coming := stream.peek(1)[:200]):
        neighbours = parts[-1], coming.split(b"\n")[0]
        if not quotes % 2 and all(line.strip(b'\r\n\t ,;|"') for line in neighbours):
            break
        parts.append(stream.readline())
        quotes, added = quotes + parts[-1].count(b'"'), added + len(parts[-1])
    return b"".join(parts)


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns


def in_file(words: str, chunk: FilePart) -> str:
    """With each "line 7" or "row 7" of a chunk counted from the top of its file."""
    place = re.compile(r"(^|, |from )(line|row) (\d+)")
    return place.sub(lambda found: f"{found[1]}{found[2]} {int(found[3]) + chunk.skipped}", words)


@contextmanager
def placing(chunk: FilePart) -> Iterator[None]:
    """Make a reader's complaint name the right line."""
    try:
        yield
    except ValueError as error:
        raise ValueError(in_file(str(error), chunk)) from None
