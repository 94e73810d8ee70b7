"""What the user asked of a file, and the table that every file reader returns."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from markovia.core.labels import is_missing
from markovia.data.tables.columns import column_values
from markovia.data.tables.formulas import unescaped
from markovia.data.tables.layout import Expected, Layout
from markovia.data.tables.notation import Notation
from markovia.data.tables.table import Table, text_of

N_FIRST_CELLS = 12


@dataclass(frozen=True)
class Request:
    """How a file is to be read. Whatever is None is detected from the file itself.

    Args:
        title: what messages call the file.
        layout: the columns wanted, which also identify the right sheet and the header.
    """

    title: str
    layout: Layout
    expect: Expected
    notation: Notation
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None

    @cached_property
    def symbols(self) -> frozenset[str]:
        """Those of the model that is to read the data. They are never taken for headings."""
        kinds = self.expect.values() if isinstance(self.expect, Mapping) else [self.expect]
        listed = (kind for kind in kinds if not isinstance(kind, str | None))
        return frozenset(text_of(symbol) for kind in listed for symbol in kind)

    def with_default_missing(self, words: tuple[str, ...] = ("nan",)) -> Self:
        """For a format with its own way to mark a missing value, in which "NA" is just a word."""
        if self.notation.missing is not None:
            return self
        return replace(self, notation=replace(self.notation, missing=words))


class FileTable(Table):
    """A file's cells as text, with enough of its format to write the user's rows back."""

    notation: Notation
    headings: list[str] | None
    """The header as written; None if the file has none."""
    separator = ","
    needs_byte_order_mark = False
    """Whether the file came from a spreadsheet that misreads UTF-8 without one."""
    fixed_layout: Layout | None = None
    """The one way to read a format that has no columns of its own."""
    index_columns: tuple[int, ...] = ()
    """The positions of what pandas stored as its index, which is observed only if named."""
    unit = "line"
    """What `line_of` counts: lines, or else the rows of a sheet, or records."""

    def __init__(self, request: Request, headings: list[str] | None, width: int) -> None:
        self.title, self.notation, self.headings = request.title, request.notation, headings
        names = headings or [""] * width
        self.names = [unescaped(name.strip()) or f"column{at}" for at, name in enumerate(names, 1)]

    def line_of(self, row: int) -> int:
        """Where in the file a row begins, counted from 1."""
        return row + 1

    def place(self, row: int) -> str:
        return f"{self.unit} {self.line_of(row)}"

    def texts(self, column: int) -> Any:
        """A column's cells as written, in an Arrow array that is null where they are empty."""
        import pyarrow as pa

        cells = self.cells(column)
        return pa.array([cell or None for cell in cells.distinct], pa.string()).take(cells.codes)

    def typed_cells(self, column: int) -> Any:
        """An Arrow array for a format with types: numbers if that loses nothing, or else text."""
        import pyarrow as pa

        with suppress(ValueError):
            values = column_values(self, [column])
            missing = is_missing(values)
            if values.dtype.kind in "fib" and not missing.all():
                return pa.array(values, mask=missing)
        return self.texts(column)
