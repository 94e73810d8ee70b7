"""A table that came from a file, and so can be written out again."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.core.labels import is_missing
from markovia.data.tables.columns import column_values
from markovia.data.tables.layout import Layout
from markovia.data.tables.notation import Notation
from markovia.data.tables.table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

TOP = 12


@dataclass(frozen=True)
class Request:
    """What the user said of a file. Whatever is None is told from the file itself.

    Args:
        title: what messages call the file.
        layout: the columns wanted, which show the right sheet and the header among other rows.
        symbols: those of the model that is to read the data. They are never taken for headings.
    """

    title: str
    layout: Layout = field(default_factory=Layout)
    spelling: Notation = field(default_factory=Notation)
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None
    symbols: frozenset[str] = frozenset()


class FileTable(Table):
    """A file's cells as text, with enough of its form to give the user's rows back."""

    headings: list[str] | None = None
    """The header as written; None if the file has none."""
    separator = ","
    needs_byte_order_mark = False
    """Whether the file came from a spreadsheet that misreads UTF-8 without one."""
    fixed_layout: Layout | None = None
    """The one way to read a format that has no columns of its own."""

    def name_columns(self, headings: list[str] | None, width: int) -> None:
        self.headings = headings
        names = headings or [""] * width
        self.names = [name.strip() or f"column{at}" for at, name in enumerate(names, 1)]

    def top(self, column: int) -> list[str]:
        """A column's first few cells, which cost nothing to look at."""
        return []

    def texts(self, column: int) -> list[str | None]:
        """A column's cells as written, None where empty."""
        cells = self.cells(column)
        distinct = np.array([cell or None for cell in cells.distinct], dtype=object)
        found: list[str | None] = distinct[cells.codes].tolist()
        return found

    def natives(self, column: int) -> list[Any]:
        """A column for a format with types: numbers if nothing is lost by that, or else text."""
        with suppress(ValueError):
            values = column_values(self, [column])
            gaps = is_missing(values)
            if values.dtype.kind in "fib" and not gaps.all():
                found: list[Any] = np.where(gaps, np.array(None), values).tolist()
                return found
        return self.texts(column)

    def database(self, typed: bool) -> "DuckDBPyConnection":
        """A connection in which `kept` is this table, with the columns c0, c1, ..."""
        from markovia.io.tables.database import connect, register

        read = self.natives if typed else self.texts
        columns = [np.fromiter(read(at), object, self.n_rows) for at in range(len(self.names))]
        register(connection := connect(), "kept", columns)
        return connection
