"""A path or standard input as bytes, text or lines, whatever its compression and encoding."""

import gzip
import io
import math
import os
import select
import sys
import zlib
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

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
_BUFFER_SIZE = 1 << 20
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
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
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _BUFFER_SIZE)
        try:
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError(f"{name_of(path)} is a damaged or unfinished gzip file") from None


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The whole of a file or of standard input, with every line end read as "\\n"."""
    with open_bytes(path) as stream:
        content = stream.read()
    return decode(content, path, encoding or encoding_of(content, path))


def encoding_of(content: bytes, path: PathLike) -> str:
    """The codec that reads `content`, the bytes of the file `path`."""
    from charset_normalizer import from_bytes

    # The detector scores a table as noise beside prose, so it is given no threshold.
    best = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf).best()
    remedy = f"pass {option('encoding')}"
    if best is None:
        raise ValueError(f"{name_of(path)} is not text in a usual encoding; {remedy}")
    if not best.encoding.startswith(("ascii", "utf")):
        note(f"{name_of(path)} was read as {best.encoding} text; if it is not, {remedy}")
    return best.encoding


def decode(content: bytes, path: PathLike, encoding: str) -> str:
    """The text of the file `path`, whose bytes are `content`."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, gbk or cp1252") from None
    except UnicodeError as error:
        raise ValueError(f"{name_of(path)} is not {encoding} text ({error})") from None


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
            problem = f"{name_of(path)} is not {encoding} text ({error})"
            raise ValueError(f"{problem}; name its encoding with {option('encoding')}") from None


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
    try:
        return bool(select.select([sys.stdin], [], [], 0)[0])
    except (OSError, ValueError):  # Windows can ask this only of a socket.
        return sys.stdin.seekable() and not sys.stdin.isatty()
