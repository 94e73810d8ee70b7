"""Text that is processed line by line as it arrives, however long it is."""

import io
import select
import sys
from collections.abc import Iterable, Iterator, Sized
from pathlib import Path
from typing import TypeVar

from markovia.core.notes import option
from markovia.io.streams import STANDARD, PathLike, decode, name_of, open_bytes, read_text

Item = TypeVar("Item", bound=Sized)

SMALL_FILE = 1 << 23
"""A file of up to so many bytes is read whole, which lets its encoding be detected."""
BATCH = 200_000
"""Words or characters that are processed together."""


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
