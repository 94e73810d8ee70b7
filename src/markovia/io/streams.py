"""A path or standard input as bytes, text or lines, whatever its compression and encoding."""

import gzip
import io
import os
import select
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from markovia.core.errors import UnknownNameError
from markovia.core.notes import note, option

PathLike: TypeAlias = str | os.PathLike[str]
Item = TypeVar("Item", bound=Sized)

STANDARD = "-"
"""The name of standard input and output."""
SMALL_FILE = 1 << 23
"""A file of up to so many bytes is read whole, which lets its encoding be detected."""
BATCH = 200_000
"""Words or characters that are processed together."""
MAX_EXPANSION, MIN_EXPANDED = 100, 200_000_000
"""A compressed file may expand so many times, or to so many bytes. Tables expand 3 to 30 times."""
_BLOCK_SIZE, _BUFFER_SIZE = 1 << 16, 1 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ENCODINGS = (*_UNICODE, "gb18030", "cp1252")
"""The candidates. Among all encodings, a few words in a table of numbers get a wild guess."""


def checked_path(path: PathLike) -> PathLike:
    """An argument that must name a file."""
    if not isinstance(path, str | os.PathLike):
        hint = "; for a table, use Sequences.from_table" if hasattr(path, "columns") else ""
        raise ValueError(f"expected the path of a file, not {type(path).__name__}{hint}")
    return path


def name_of(path: PathLike) -> str:
    """What messages call an input."""
    return "standard input" if checked_path(path) == STANDARD else str(path)


def local_path(path: PathLike) -> Path:
    """Where an input lies. "example:NAME" is a file in `markovia.examples`.

    >>> local_path("example:seattle-weather").name
    'seattle-weather.csv'
    """
    if not (isinstance(checked_path(path), str) and str(path).startswith("example:")):
        return Path(path).expanduser()
    files = sorted((Path(__file__).parents[1] / "examples").iterdir())
    examples = {file.stem: file for file in files if file.suffix in (".csv", ".json")}
    if (name := str(path).removeprefix("example:")) not in examples:
        raise UnknownNameError("example", name, examples)
    return examples[name]


@contextmanager
def open_bytes(path: PathLike) -> Iterator[io.BufferedReader]:
    """The content of a file or of standard input ("-"), decompressed if it is gzip."""
    with ExitStack() as stack:
        stream: Any
        if path != STANDARD:
            stream = stack.enter_context(local_path(path).open("rb", _BUFFER_SIZE))
        elif not hasattr(stream := sys.stdin.buffer, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = io.BufferedReader(_Gzip(stream, name_of(path)), _BUFFER_SIZE)
        try:
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError(f"{name_of(path)} is a damaged or unfinished gzip file") from None


def check_expansion(n_compressed: int, n_expanded: int, title: str) -> None:
    """Refuse a decompression bomb, given the bytes that were read and those that they became."""
    if n_expanded > max(MAX_EXPANSION * n_compressed, MIN_EXPANDED):
        raise ValueError(
            f"{title} expands to over {MIN_EXPANDED // 10**6} MB and over {MAX_EXPANSION} times "
            "its size, which is the limit; if that is meant, save it uncompressed"
        )


class _Gzip(gzip.GzipFile):
    """Limits what is held at once: the whole file or a line. Reading in pieces has no limit."""

    def __init__(self, source: io.BufferedReader, title: str) -> None:
        self.title, self.n_compressed, self.line_length = title, 0, 0

        def counted_read(size: int) -> bytes:
            self.n_compressed += len(piece := source.read(size))
            return piece

        super().__init__(mode="rb", fileobj=SimpleNamespace(read=counted_read, seek=source.seek))

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size >= 0:
            piece = super().read(size)
            self.line_length = 0 if b"\n" in piece else self.line_length + len(piece)
            check_expansion(self.n_compressed, self.line_length, self.title)
            return piece
        whole = io.BytesIO()
        while whole.write(self.read(_BUFFER_SIZE)):
            check_expansion(self.n_compressed, whole.tell(), self.title)
        return whole.getvalue()


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The whole of a file or of standard input, with every line end read as "\\n"."""
    with open_bytes(path) as stream:
        content = stream.read()
    return decode(content, path, encoding or encoding_of(content, path))


def encoding_of(content: bytes, path: PathLike) -> str:
    """The codec of the file `path`, from the first `SMALL_FILE` bytes of its `content`."""
    head = np.frombuffer(content, np.int8)[:SMALL_FILE]
    starts = range(0, len(head), _BLOCK_SIZE)
    # The detector reads 200 kB, so it starts at the first block that is not plain ASCII.
    start = next((at for at in starts if head[at : at + _BLOCK_SIZE].min() <= 0), None)
    if start is None:
        return "utf-8"
    import chardet

    sample = content[start : start + _BUFFER_SIZE]
    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    encoding = (found or "utf-8").removesuffix("-sig")
    if encoding not in _UNICODE:
        note(
            f"{name_of(path)} was read as {encoding} text; if it is not, pass {option('encoding')}"
        )
    return encoding


def decode(content: bytes, path: PathLike, encoding: str) -> str:
    """The text of the file `path`, whose bytes are `content`."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, gbk or cp1252") from None
    except UnicodeError as error:
        raise _undecodable(path, encoding, error) from None


def _undecodable(path: PathLike, encoding: str, error: UnicodeError) -> ValueError:
    remedy = f"if it is text, name its encoding with {option('encoding')}, such as cp1252 or gbk"
    return ValueError(f"{name_of(path)} is not {encoding} text ({error}); {remedy}")


def suffix_of(path: PathLike) -> str:
    """The part of a name that tells the format: ".csv" for "Data.CSV.gz"."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def stream_lines(path: PathLike, encoding: str | None = None) -> Iterator[str]:
    """Each line, without its end. A pipe or a large file is UTF-8 unless `encoding` is given."""
    file = Path(path).expanduser()
    if path != STANDARD and file.is_file() and file.stat().st_size <= SMALL_FILE:
        yield from _without_ends(io.StringIO(read_text(path, encoding)))
        return
    decode(b"", path, encoding := encoding or "utf-8")  # Refuses an unknown encoding.
    with open_bytes(path) as stream:
        try:
            yield from _without_ends(io.TextIOWrapper(stream, encoding))
        except UnicodeError as error:
            raise _undecodable(path, encoding, error) from None


def batches(items: Iterable[Item], path: PathLike) -> Iterator[list[Item]]:
    """The items that come from `path`, in batches. A batch ends early if a pipe falls silent."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item) + 1
        if size >= BATCH or (path == STANDARD and not _input_is_waiting()):
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _without_ends(lines: Iterator[str]) -> Iterator[str]:
    if first := next(lines, "").removeprefix("\ufeff"):
        yield first.removesuffix("\n")
    for line in lines:
        yield line.removesuffix("\n")


def _input_is_waiting() -> bool:
    # Windows can `select` only a socket, and its pipes say that they are seekable.
    with suppress(OSError, ValueError):
        is_file = stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
        return is_file or bool(select.select([sys.stdin], [], [], 0)[0])
    return False
