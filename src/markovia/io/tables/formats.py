"""Any supported file as a table: its format is told from its first bytes and its name."""

import codecs
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from markovia.core.notes import option
from markovia.data.tables.layout import Expected
from markovia.io.streams import STANDARD, PathLike, decode, encoding_of, open_bytes, suffix_of
from markovia.io.tables.delimited import find_separator, head_of, read_delimited
from markovia.io.tables.records import read_records
from markovia.io.tables.symbols import plain_separator, read_fasta, read_plain
from markovia.io.tables.table import FileTable, Request
from markovia.io.tables.workbooks import read_workbook

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: PathLike, request: Request, encoding: str | None = None, expect: Expected = None
) -> FileTable:
    """The table in a file, or in standard input if `path` is "-"."""
    if "://" in str(path):
        raise ValueError(f"{path} is an address, and nothing is downloaded; save it as a file")
    with open_bytes(path) as stream:
        is_parquet = stream.peek(5)[:4] == b"PAR1" and not stream.peek(5)[4:5].isalnum()
        is_stored = path != STANDARD and Path(path).is_file() and not str(path).endswith(".gz")
        content = b"" if is_parquet and is_stored else stream.read()
    if is_parquet and (is_stored or b"\0" in content):
        from markovia.io.tables.database import read_parquet

        if is_stored:
            return read_parquet(Path(path), own_nulls(request))
        with TemporaryDirectory() as folder:
            (copy := Path(folder, "input.parquet")).write_bytes(content)
            return read_parquet(copy, own_nulls(request), copy=True)
    return read_content(content, path, request, encoding, expect)


def read_content(
    content: bytes, path: PathLike, request: Request, encoding: str | None, expect: Expected
) -> FileTable:
    """The table in the bytes of a workbook or of text, which came from `path`."""
    with _collector_paused():
        if content.startswith(_WORKBOOKS):
            return read_workbook(content, request)
        encoding = encoding or encoding_of(content, path)
        table = _read_text(decode(content, path, encoding), suffix_of(path), request, expect)
    is_utf8 = codecs.lookup(encoding).name in ("ascii", "utf-8")
    table.needs_byte_order_mark = not is_utf8 or content.startswith(codecs.BOM_UTF8)
    return table


def _read_text(text: str, suffix: str, request: Request, expect: Expected) -> FileTable:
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
        return read_fasta(text, request, expect)
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(
        r'\{\s*"|\[\s*[-\d"{\[]', text[:99].strip()
    ):
        return read_records(text, own_nulls(request))
    separator = (len(lines) > 1 and find_separator(head)) or plain_separator(head, request)
    if separator:
        return read_delimited(text, replace(request, separator=separator))
    return read_plain(text, request, expect)


def own_nulls(request: Request) -> Request:
    """In a format that has a null of its own, "NA" is a word like any other."""
    missing = ("nan",) if request.spelling.missing is None else request.spelling.missing
    return replace(request, spelling=replace(request.spelling, missing=missing))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of new rows would set off the cycle collector, which then takes most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
