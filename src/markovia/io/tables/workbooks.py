"""Excel and OpenDocument workbooks."""

import datetime
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from io import BytesIO
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

from markovia.core.errors import UnknownNameError
from markovia.core.notes import note, option
from markovia.data.tables.table import matching, text_of
from markovia.io.streams import check_expansion
from markovia.io.tables.grid import extract_table
from markovia.io.tables.rows import matches, wanted_names
from markovia.io.tables.sheet_errors import UNCALCULATED, error_cells
from markovia.io.tables.table import FileTable, Request

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def read_workbook(content: bytes, request: Request) -> FileTable:
    """The sheet that is named, or else the first that holds the wanted columns or much data."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    with suppress(BadZipFile), ZipFile(BytesIO(content)) as archive:
        n_expanded = sum(member.file_size for member in archive.infolist())
        check_expansion(len(content), n_expanded, request.title)
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        names = book.sheet_names
        if request.sheet is not None:
            if not (positions := matching(request.sheet, names)):
                unknown = UnknownNameError("sheet", request.sheet, names)
                raise ValueError(f"{request.title}: {unknown}")
            names = [names[positions[0]]]
        sheets = {name: _cells(book, name, b"opendocument" not in content[:99]) for name in names}
    except CalamineError as error:
        raise ValueError(f"{request.title} is not a readable workbook ({error})") from None
    wanted = wanted_names(request)
    scores = {
        name: max((matches(list(map(text_of, row)), wanted) for row in rows[:50]), default=0)
        for name, rows in sheets.items()
    }
    names = [name for name in names if scores[name] == max(scores.values())]
    longest = max(len(sheets[name]) for name in names)
    name, *others = (n for n in names if wanted or len(sheets[n]) >= min(longest, 3 + longest / 10))
    if others:
        note(f"{request.title}: the sheet {name!r} was read; {option('sheet')} names another")
    if len(book.sheet_names) > 1:
        request = replace(request, title=f"{request.title}, sheet {name!r}")
    grid: list[Any] = sheets[name]
    worksheets = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    errors = list(error_cells(content, name, worksheets))
    for row, column, shown in errors:
        grid += [[] for _ in range(row + 1 - len(grid))]
        grid[row] += [""] * (column + 1 - len(grid[row]))
        grid[row][column] = shown
    for at, cells in enumerate(grid):  # A sheet holds every number as a float.
        grid[at] = tuple(
            [int(c) if type(c) is float and c.is_integer() and abs(c) < 2**53 else c for c in cells]
        )
    rows = [tuple(map(text_of, row)) for row in grid]
    table = extract_table(rows, range(1, len(rows) + 1), request, "row", grid)
    if errors:
        _refuse_uncalculated(table, request)
    return table


def _refuse_uncalculated(table: FileTable, request: Request) -> None:
    """A formula with no saved value is refused in any column that may be used."""
    columns: Iterable[int] = range(len(table.names))
    if request.layout.columns:
        with suppress(ValueError):
            columns = [at for n in request.layout.named for at in table.select([n]).values()]
    for column in columns:
        if UNCALCULATED in (cells := table.cells(column)).distinct:
            raise table.error(
                cells.first_row_of([cells.distinct.index(UNCALCULATED)]),
                column,
                "the formula has no saved value; recalculate the workbook in a spreadsheet "
                "program and save it",
            )


def _cells(book: Any, name: str, has_merges: bool) -> list[list[Any]]:
    """A sheet's rows. A cell merged downward holds its value in each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in (has_merges and sheet.merged_cell_ranges) or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is too large for a sheet."""
    for count, limit, noun in (n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns"):
        if count > limit:
            raise ValueError(f"a sheet holds only {limit:,} {noun}; write .csv or .parquet")


def write_workbook(file: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    """One sheet of a header and rows, in which text is never a formula, a link or a number."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # It is not closed after an error, since closing is what takes the time to compress it.
        book = Workbook(content := _Unclosed(), {"constant_memory": True, "tmpdir": folder})
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, iter(rows))
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(content.getvalue())


class _Unclosed(BytesIO):
    """XlsxWriter drops its archive after an error, which then writes its end when collected."""

    def close(self) -> None:
        pass


def _fill(book: Any, sheet: Any, rows: Iterator[Iterable[Any]]) -> None:
    names = list(next(rows))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, 12)
    patterns = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
    styles = {kind: book.add_format({"num_format": text}) for kind, text in patterns.items()}
    for line, row in enumerate(chain([names], rows)):
        for at, cell in enumerate(row):
            if cell is None or cell != cell:
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(line, at, cell)
            elif _is_sheet_number(cell):
                sheet.write_number(line, at, cell)
            elif type(cell) in styles and cell.year > 1900:
                sheet.write_datetime(line, at, cell, styles[type(cell)])
            elif sheet.write_string(line, at, text_of(cell)):
                problem = f"has more text than a cell holds ({MAX_CHARACTERS:,})"
                raise ValueError(f"row {line + 1}, column {names[at]!r} {problem}")


def _is_sheet_number(cell: Any) -> bool:
    """A sheet keeps 15 digits, so a longer integer, such as an identifier, goes in as text."""
    if isinstance(cell, int | Decimal):
        return -(10**15) < cell < 10**15
    return isinstance(cell, float) and math.isfinite(cell)
