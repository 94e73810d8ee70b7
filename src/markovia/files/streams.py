"""A path or standard input as bytes or as text, whatever its compression and encoding."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from markovia import examples
from markovia.sequences.notes import note

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD = "-"
"""The name of standard input and output."""

_HEAD = 1 << 20
_SELF_EVIDENT = ["ascii", "utf_8", "utf_16", "utf_32", "gb2312"]
"""Other text seldom passes for one of these, so the first that fits is taken."""
_ENCODINGS = [*_SELF_EVIDENT, "gb18030", "cp1252"]
"""Among all encodings, a few words in a table of numbers get a wild guess."""


def name_of(path: PathLike) -> str:
    """What messages call an input."""
    return "standard input" if path == STANDARD else str(path)


@contextmanager
def open_bytes(path: PathLike) -> Iterator[io.BufferedReader]:
    """The content of a file or of standard input ("-"), unpacked if it is gzip."""
    with ExitStack() as stack:
        stream: Any
        if isinstance(path, str) and path.startswith(examples.PREFIX):
            path = examples.path(path.removeprefix(examples.PREFIX))
        if path != STANDARD:
            stream = stack.enter_context(Path(path).expanduser().open("rb", _HEAD))
        elif not hasattr(stream := sys.stdin.buffer, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _HEAD)
        try:
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError(f"{name_of(path)} is a damaged or unfinished gzip file") from None


@contextmanager
def open_text(path: PathLike, encoding: str | None = None) -> Iterator[TextIO]:
    """A file or standard input as text, a line at a time, with every line end read as "\\n".

    The encoding is told from the first bytes unless it is given.
    """
    with open_bytes(path) as stream:
        head = stream.peek(_HEAD)
        # The head may stop inside a character, so only its whole lines are judged.
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or head.rfind(b" ") + 1 or len(head)
        end += len(head[end : end + 3]) - len(head[end : end + 3].lstrip(b"\0"))
        with _decoding(path, encoding := encoding_of(head[:end], path, encoding)):
            text = io.TextIOWrapper(stream, encoding)
            try:
                yield text
            finally:
                text.detach()


def read_text(path: PathLike, encoding: str | None = None) -> str:
    """The whole of a file or of standard input, with every line end read as "\\n"."""
    with open_bytes(path) as stream:
        content = stream.read()
    return decode(content, path, encoding_of(content, path, encoding))


def decode(content: bytes, path: PathLike, encoding: str) -> str:
    """The text of the file `path`, whose bytes are `content`."""
    with _decoding(path, encoding):
        return io.TextIOWrapper(io.BytesIO(content), encoding).read()


def encoding_of(content: bytes, path: PathLike, given: str | None = None) -> str:
    """The codec that reads `content`."""
    if given is None:
        from charset_normalizer import from_bytes

        matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1e9)
        fitting = [name for match in matches for name in match.could_be_from_charset]
        given = next((name for name in _SELF_EVIDENT + fitting if name in fitting), None)
        if given is None:
            raise ValueError(f"{name_of(path)} is not text in a usual encoding; pass --encoding")
        given = {"ascii": "utf_8", "gb2312": "gb18030"}.get(given, given)
        if not given.startswith("utf"):
            note(f"{name_of(path)} was read as {given} text; if it is not, pass --encoding")
    return "utf-8-sig" if given.lower() in ("utf_8", "utf-8", "utf8") else given


@contextmanager
def _decoding(path: PathLike, encoding: str) -> Iterator[None]:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}; try utf-8, gbk or cp1252") from None
    try:
        yield
    except UnicodeDecodeError as error:
        found = error.object[max(error.start - 12, 0) : error.end + 4]
        raise ValueError(
            f"{name_of(path)} is not {encoding.removesuffix('-sig')} text near {found!r}; "
            "name its encoding with --encoding"
        ) from None


def suffix_of(path: PathLike) -> str:
    """The part of a name that tells the format: ".csv" for "Data.CSV.gz"."""
    return Path(str(path).lower().removesuffix(".gz")).suffix
