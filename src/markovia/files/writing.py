"""Tables out: the user's columns as they came, and ours after them."""

import csv
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from markovia.core.types import Array
from markovia.files.atomic import replacing, write_text
from markovia.files.database import connect, literal, register
from markovia.files.streams import STANDARD, PathLike, suffix_of
from markovia.files.table import FileTable
from markovia.files.workbooks import write_workbook
from markovia.sequences.results import unused_names

_TEXT = ("", ".csv", ".tsv", ".txt", ".out", ".dat")
_TYPED = (".parquet", ".xlsx", ".jsonl", ".ndjson", ".json")


def output_format(path: PathLike | None) -> str:
    """The suffix that decides how a table is written; a name that promises another is refused."""
    suffix = suffix_of(path or STANDARD)
    is_packed = suffix in (".parquet", ".xlsx") and str(path).lower().endswith(".gz")
    if is_packed or suffix not in _TEXT + _TYPED:
        raise ValueError(f"cannot write {path}: name a .csv, .tsv, .xlsx, .parquet or .jsonl file")
    return suffix


def write_table(
    path: PathLike | None, added: Mapping[str, Array], table: FileTable | None = None
) -> None:
    """Write `table`, if there is one, with the `added` columns. None is standard output."""
    suffix = output_format(path)
    kept = [] if table is None else table.headings or table.names
    added = unused_names(added, kept)
    names = [*kept, *added]
    if path is not None and suffix == ".xlsx":
        own = [] if table is None else [table.natives(at) for at in range(len(kept))]
        with replacing(path) as draft:
            write_workbook(draft, names, own + [column.tolist() for column in added.values()])
        return
    connection = connect() if table is None else table.database(typed=suffix in _TYPED)
    register(connection, "added", list(added.values()))
    source = "added" if table is None else "kept positional join added"
    cells = [f"kept.c{at}" for at in range(len(kept))] + [
        f"added.c{at}" for at in range(len(added))
    ]
    if suffix in _TYPED:
        named = [] if table is None else table.names
        quoted = ('"' + name.replace('"', '""') + '"' for name in [*named, *added])
        query = ", ".join(f"{cell} as {name}" for cell, name in zip(cells, quoted, strict=True))
        _write_typed(connection, f"select {query} from {source}", path or STANDARD, suffix)
        return
    separator = "," if table is None or (table.separator == "\t" and suffix) else table.separator
    separator = "\t" if suffix == ".tsv" else separator
    if table is not None and table.spelling and table.spelling.likely_decimal == ",":
        for at, column in enumerate(added.values(), len(kept)):
            if column.dtype.kind == "f":
                cells[at] = f"replace({cells[at]}::text, '.', ',')"
    options = f"format csv, header false, delimiter {literal(separator)}"
    with TemporaryDirectory() as folder, write_text(path) as stream:
        _copy(connection, f"select {', '.join(cells)} from {source}", Path(folder, "body"), options)
        if path not in (None, STANDARD) and table is not None and table.needs_byte_order_mark:
            stream.write("\ufeff")
        csv.writer(stream, delimiter=separator, lineterminator="\n").writerow(names)
        with Path(folder, "body").open(encoding="utf-8", newline="") as body:
            shutil.copyfileobj(body, stream)


def _write_typed(
    connection: duckdb.DuckDBPyConnection, query: str, path: PathLike, suffix: str
) -> None:
    options = "format parquet"
    if suffix != ".parquet":
        packing = "gzip" if str(path).lower().endswith(".gz") else "none"
        options = f"format json, array {suffix == '.json'}, compression {packing}"
    with replacing(path) as draft:
        _copy(connection, query, draft, options)


def _copy(connection: duckdb.DuckDBPyConnection, query: str, path: Path, options: str) -> None:
    try:
        connection.execute(
            f"copy ({query}) to {literal(str(path))} ({options}, use_tmp_file false)"
        )
    except duckdb.IOException as error:
        raise OSError(f"the output could not be written: {error}") from None
