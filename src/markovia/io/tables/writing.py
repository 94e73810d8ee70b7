"""Tables out: the user's columns as they came, and ours after them."""

import csv
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from markovia.core.types import Array
from markovia.data.tables.results import unused_names
from markovia.io.atomic import replacing, write_text
from markovia.io.streams import STANDARD, PathLike, suffix_of
from markovia.io.tables.table import FileTable
from markovia.io.tables.workbooks import write_workbook

LARGE = 500_000
"""Cells above which DuckDB repays its start."""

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
    names, columns = [*kept, *added], list(added.values())
    if path is None or suffix in _TEXT:
        _write_text(path, names, columns, table)
        return
    with replacing(path) as draft:
        if suffix == ".xlsx":
            own = [] if table is None else [table.natives(at) for at in range(len(kept))]
            write_workbook(draft, names, own + [column.tolist() for column in columns])
            return
        _copy(draft, typed_options(path), table, columns, [*(table.names if table else ()), *added])


def typed_options(path: PathLike) -> str:
    """How DuckDB is to write a Parquet or JSON file of this name."""
    suffix, packing = suffix_of(path), "gzip" if str(path).lower().endswith(".gz") else "none"
    as_json = f"format json, array {suffix == '.json'}, compression {packing}"
    return "format parquet" if suffix == ".parquet" else as_json


def _write_text(
    path: PathLike | None, names: list[str], columns: list[Array], table: FileTable | None
) -> None:
    suffix = output_format(path)
    separator = "," if table is None or (table.separator == "\t" and suffix) else table.separator
    separator = "\t" if suffix == ".tsv" else separator
    mark = table.spelling.likely_decimal if table and table.spelling else "."
    with write_text(path) as stream:
        if path not in (None, STANDARD) and table is not None and table.needs_byte_order_mark:
            stream.write("\ufeff")
        writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
        writer.writerow(names)
        if len(names) * len(columns[0]) <= LARGE:
            own = [] if table is None else map(table.texts, range(len(table.names)))
            writer.writerows(zip(*own, *(_cells(each, mark) for each in columns), strict=True))
            return
        from markovia.io.tables.database import literal

        options = f"format csv, header false, delimiter {literal(separator)}"
        with TemporaryDirectory() as folder:
            _copy(Path(folder, "body"), options, table, columns, None, mark)
            with Path(folder, "body").open(encoding="utf-8", newline="") as body:
                shutil.copyfileobj(body, stream, 1 << 20)


def _cells(column: Array, mark: str) -> list[Any]:
    cells = [None if cell != cell else cell for cell in column.tolist()]
    if mark != "." and column.dtype.kind == "f":
        return [None if cell is None else repr(cell).replace(".", mark) for cell in cells]
    return cells


def _copy(
    path: Path,
    options: str,
    table: FileTable | None,
    columns: list[Array],
    names: list[str] | None,
    mark: str = ".",
) -> None:
    """Write through DuckDB: with types if the columns have `names`, and otherwise as text."""
    from markovia.io.tables.database import connect, copy_to, register

    connection = connect() if table is None else table.database(typed=names is not None)
    register(connection, "added", columns)
    cells = [f"kept.c{at}" for at in range(len(table.names) if table else 0)]
    for at, column in enumerate(columns):
        has_mark = mark != "." and column.dtype.kind == "f"
        cells.append(f"replace(added.c{at}::text, '.', ',')" if has_mark else f"added.c{at}")
    for at, name in enumerate(names or ()):
        cells[at] += ' as "' + name.replace('"', '""') + '"'
    query = f"select {', '.join(cells)} from {'kept positional join added' if table else 'added'}"
    copy_to(path, options, connection, query)
