"""Writing tables: the user's columns as they came, and the results after them."""

import csv
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints
from markovia.data.tables.table import flat_columns, unused_names
from markovia.io.atomic import replacing, write_text
from markovia.io.streams import STANDARD, PathLike, suffix_of
from markovia.io.tables.table import FileTable
from markovia.io.tables.workbooks import write_workbook

LARGE = 500_000
"""Cells above which DuckDB is faster, even with its start-up time."""

_TEXT = ("", ".csv", ".tsv", ".txt", ".out", ".dat")
DUCKDB_FORMATS = (".parquet", ".jsonl", ".ndjson", ".json")


def decoded_columns(
    states: Labels, path: Ints | None = None, probabilities: Floats | None = None
) -> dict[str, Array]:
    """The columns that decoding adds, from a (steps,) path, (steps, states) probabilities or both.

    Each step's most probable state need not make a feasible path, so that column is not "state".
    """
    columns = {} if path is None else {"state": states.take(path)}
    if probabilities is not None:
        if path is None:
            columns["likeliest_state"] = states.take(probabilities.argmax(axis=1))
        columns |= flat_columns({"p": probabilities}, len(probabilities), states)
    return columns


def output_format(path: PathLike | None) -> str:
    """The suffix that decides how a table is written; a name that promises another is refused."""
    suffix = suffix_of(path or STANDARD)
    is_compressed = suffix in (".parquet", ".xlsx") and str(path).lower().endswith(".gz")
    if is_compressed or suffix not in (*_TEXT, *DUCKDB_FORMATS, ".xlsx"):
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
            inputs = [] if table is None else [table.typed_cells(at) for at in range(len(kept))]
            write_workbook(draft, names, inputs + [column.tolist() for column in columns])
            return
        from markovia.io.tables.database import copy_to, joined

        names = [*(table.names if table else ()), *added]
        copy_to(draft, copy_options(path), *joined(table, columns, names))


def copy_options(path: PathLike) -> str:
    """How DuckDB is to write a Parquet or JSON file of this name."""
    suffix, codec = suffix_of(path), "gzip" if str(path).lower().endswith(".gz") else "none"
    as_json = f"format json, array {suffix == '.json'}, compression {codec}"
    return "format parquet" if suffix == ".parquet" else as_json


def _write_text(
    path: PathLike | None, names: list[str], columns: list[Array], table: FileTable | None
) -> None:
    suffix = output_format(path)
    separator = "," if table is None or (table.separator == "\t" and suffix) else table.separator
    separator = "\t" if suffix == ".tsv" else separator
    mark = table.notation.likely_decimal if table else "."
    with write_text(path) as stream:
        if path not in (None, STANDARD) and table is not None and table.needs_byte_order_mark:
            stream.write("\ufeff")
        writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
        writer.writerow(names)
        if len(names) * len(columns[0]) <= LARGE:
            inputs = [] if table is None else map(table.texts, range(len(table.names)))
            results = (_cells(column, mark) for column in columns)
            writer.writerows(zip(*inputs, *results, strict=True))
            return
        from markovia.io.tables.database import copy_to, joined, literal

        options = f"format csv, header false, delimiter {literal(separator)}"
        with TemporaryDirectory() as folder:
            copy_to(Path(folder, "body"), options, *joined(table, columns, None, mark))
            with Path(folder, "body").open(encoding="utf-8", newline="") as body:
                shutil.copyfileobj(body, stream, 1 << 20)


def _cells(column: Array, mark: str) -> list[Any]:
    cells = [None if cell != cell else cell for cell in column.tolist()]
    if mark != "." and column.dtype.kind == "f":
        return [None if cell is None else repr(cell).replace(".", mark) for cell in cells]
    return cells
