"""Any supported file as a table. Its format is detected from its first bytes and its name."""

import codecs
import re
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from markovia.core.notes import option
from markovia.io.streams import STANDARD, PathLike, decode, encoding_of, open_bytes, suffix_of
from markovia.io.tables.delimited import find_separator, head_of, read_delimited
from markovia.io.tables.records import read_records
from markovia.io.tables.symbols import plain_separator, read_fasta, read_plain
from markovia.io.tables.table import FileTable, Request
from markovia.io.tables.workbooks import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_opens_json = re.compile(r'\{\s*"|\[\s*[-\d"{\[]').match


def read_table(path: PathLike, request: Request) -> FileTable:
    """The table in a file, or in standard input if `path` is "-"."""
    if "://" in str(path):
        raise ValueError(f"{path} is an address, and nothing is downloaded; save it as a file")
    with open_bytes(path) as stream:
        is_parquet = stream.peek(5)[:4] == b"PAR1" and not stream.peek(5)[4:5].isalnum()
        is_on_disk = path != STANDARD and Path(path).is_file() and not str(path).endswith(".gz")
        content = b"" if is_parquet and is_on_disk else stream.read()
    if is_parquet and (is_on_disk or b"\0" in content):
        from markovia.io.tables.database import read_parquet

        if is_on_disk:
            return read_parquet(Path(path), request)
        with TemporaryDirectory() as folder:
            (copy := Path(folder, "input.parquet")).write_bytes(content)
            return read_parquet(copy, request, copy=True)
    return read_content(content, path, request)


def read_content(content: bytes, path: PathLike, request: Request) -> FileTable:
    """The table in the bytes of a workbook or of text, which came from `path`."""
    if content.startswith(_WORKBOOK_SIGNATURES):
        return read_workbook(content, request)
    encoding = request.encoding or encoding_of(content, path)
    table = _read_text(decode(content, path, encoding), suffix_of(path), request)
    is_utf8 = codecs.lookup(encoding).name in ("ascii", "utf-8")
    table.needs_byte_order_mark = not is_utf8 or content.startswith(codecs.BOM_UTF8)
    return table


def _read_text(text: str, suffix: str, request: Request) -> FileTable:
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
        return read_fasta(text, request)
    if suffix in (".json", ".jsonl", ".ndjson") or _opens_json(text[:99].strip()):
        return read_records(text, request.with_default_missing())
    separator = (len(lines) > 1 and find_separator(head)) or plain_separator(head, request)
    if separator:
        return read_delimited(text, replace(request, separator=separator))
    return read_plain(text, request)
