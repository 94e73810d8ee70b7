"""Large CSV files and Parquet, read by DuckDB."""

import glob
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from markovia.core.threads import get_threads
from markovia.core.types import Array
from markovia.data.tables.table import Cells, text_of
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger")
_FLOATS = ("float", "double", "decimal")


def connect() -> duckdb.DuckDBPyConnection:
    """A private database in memory, which downloads nothing and prints nothing."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**offline, "temp_directory": "", "threads": get_threads()})
    connection.execute("set enable_progress_bar = false; set python_enable_replacements = false")
    return connection


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """One local file as an SQL string, whatever its name holds."""
    return literal(glob.escape(str(path.resolve())))


def copy_to(path: Path, options: str, connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """Write the result of a query."""
    target = literal(str(path))
    try:
        connection.execute(f"copy ({query}) to {target} ({options}, use_tmp_file false)")
    except duckdb.IOException as error:
        raise OSError(f"the output could not be written: {error}") from None


def _register(connection: duckdb.DuckDBPyConnection, name: str, columns: Sequence[Array]) -> None:
    """Expose arrays as a table with the columns c0, c1, ..."""
    connection.register(name, {f"c{at}": _of_one_type(column) for at, column in enumerate(columns)})


def _of_one_type(column: Array) -> Array:
    """DuckDB would infer the type of a mixed column from a sample, so it is given none."""
    if column.dtype.kind != "O":
        return column.astype(object) if column.dtype.kind == "U" else np.ascontiguousarray(column)
    cells = column.tolist()
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({float}, {int, float}):
        return column.astype(np.float64)
    if kinds == {int} and all(cell is None or abs(cell) < 2**63 for cell in cells):
        missing = np.equal(column, np.array(None))
        return np.ma.array(np.where(missing, 0, column).astype(np.int64), mask=missing)
    if len(kinds) == 1 and kinds.isdisjoint({int, tuple}):
        return column
    return np.array([None if cell is None else text_of(cell) for cell in cells], dtype=object)


def joined(
    table: FileTable | None, added: Sequence[Array], names: list[str] | None, mark: str = "."
) -> tuple[duckdb.DuckDBPyConnection, str]:
    """A connection and a query for `table` beside the `added` columns.

    They have types if they have `names`, and are otherwise text with this decimal `mark`.
    """
    inputs = range(len(table.names) if table else 0)
    if isinstance(table, DatabaseTable) and not (names and table.is_text):
        connection = table.connection
    else:
        connection = connect()
        if table is not None:
            columns = map(table.typed_cells if names else table.texts, inputs)
            _register(connection, "inputs", [np.fromiter(c, object, len(c)) for c in columns])
    _register(connection, "added", added)
    cells = [f"inputs.c{at}" for at in inputs]
    for at, column in enumerate(added):
        has_mark = mark != "." and column.dtype.kind == "f"
        cells.append(f"replace(added.c{at}::text, '.', ',')" if has_mark else f"added.c{at}")
    for at, name in enumerate(names or ()):
        cells[at] += ' as "' + name.replace('"', '""') + '"'
    source = "inputs positional join added" if table else "added"
    return connection, f"select {', '.join(cells)} from {source}"


class DatabaseTable(FileTable):
    """A connection's `inputs`, with the columns c0, c1, ...: CSV if `is_text`, or else Parquet."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        request: Request,
        headings: list[str] | None,
        line_of: Callable[[int], int],
        is_text: bool,
    ) -> None:
        self.connection, self.line_of, self.is_text = connection, line_of, is_text
        self._types = [kind.id for kind in connection.sql("from inputs").types]
        super().__init__(request, headings, len(self._types))
        self.n_rows = self.rows("select count(*) from inputs")[0][0]
        self.unit = "line" if is_text else "row"
        # Cached methods would make a cycle, and a scan's tables would wait for the collector.
        self._typed: dict[int, Array | None] = {}
        self._cells: dict[int, Cells] = {}

    def rows(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def typed(self, column: int) -> Array | None:
        if column not in self._typed:
            self._typed[column] = self._read_typed(column)
        return self._typed[column]

    def cells(self, column: int) -> Cells:
        if column not in self._cells:
            text, enum = f"coalesce(c{column}::text, '')", f"words{column}"
            self.connection.execute(f"create type {enum} as enum (select {text} from inputs)")
            distinct = self.rows(f"select enum_range(null::{enum})::text[]")[0][0]
            codes = self._fetch(f"enum_code({text}::{enum})::bigint")
            self._cells[column] = Cells(distinct, np.asarray(codes))
        return self._cells[column]

    def first_cells(self, column: int) -> list[str]:
        query = f"select c{column}::text from inputs limit {N_FIRST_CELLS}"
        return [cell or "" for (cell,) in self.rows(query)]

    def typed_cells(self, column: int) -> list[Any]:
        if self.is_text:
            return super().typed_cells(column)
        plain = self._types[column] in (*_INTEGERS, *_FLOATS, "boolean", "date", "timestamp")
        query = f"select c{column}{'' if plain else '::text'} from inputs"
        return [cell for (cell,) in self.rows(query)]

    def _fetch(self, expression: str, limit: str = "") -> Array:
        result = self.connection.execute(f"select {expression} as x from inputs {limit}")
        return np.asanyarray(result.fetchnumpy()["x"])

    def _read_typed(self, column: int) -> Array | None:
        kind, cell = self._types[column], f"c{column}"
        if self.is_text:
            return self._read_numbers(cell)
        if kind in _FLOATS:
            return self._fetch(f"coalesce({cell}::double, 'nan')")
        if kind in _INTEGERS:
            values = self._fetch(f"{cell}::bigint")
        elif kind == "date" or kind.startswith("timestamp"):
            unit = "ns" if kind == "timestamp_ns" else "us"
            values = self._fetch(f"epoch_{unit}({cell})").view(f"M8[{unit}]")
        else:
            return None
        return None if np.ma.is_masked(values) else np.asarray(values)

    def _read_numbers(self, cell: str) -> Array | None:
        """Only cells that any reader would take for the same number; `Notation` judges the rest."""
        doubtful = f"contains({cell}, '_') or ({cell} >= '00' and {cell} < '0:')"
        written = cell
        if self.notation.likely_decimal == ",":
            doubtful += f" or contains({cell}, '.')"
            written = f"replace({cell}, ',', '.')"
        missing = ", ".join(map(literal, self.notation.missing_words))
        expression = (
            f"case when {cell} is null or {cell} in ({missing}) then 'nan'::double "
            f"when not ({doubtful}) then try_cast({written} as double) end"
        )
        for limit in ("limit 100", ""):
            if np.ma.is_masked(values := self._fetch(expression, limit)):
                return None
        return None if (np.abs(values) >= 2**53).any() else np.asarray(values)


def read_parquet(
    path: Path, request: Request, copy: bool = False, rows: range | None = None
) -> DatabaseTable:
    """A Parquet file, whose columns are read when asked for, or all at once with `copy`."""
    connection, request = connect(), request.with_default_missing()
    first_row = 1 if rows is None else 1 + rows.start
    source = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    try:
        names = connection.sql(f"from {source}").columns
        columns = ", ".join(f"c{at}" for at in range(len(names)))
        source += f" t({columns})"
        if rows is not None:
            source += f" where file_row_number >= {rows.start} and file_row_number < {rows.stop}"
        connection.execute(f"create {'table' if copy else 'view'} inputs as from {source}")
        return DatabaseTable(connection, request, names, lambda row: first_row + row, is_text=False)
    except duckdb.Error:
        raise ValueError(f"{request.title} is a damaged or unfinished Parquet file") from None
