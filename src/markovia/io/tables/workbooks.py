"""Excel and OpenDocument workbooks."""

import datetime
import math
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

from markovia.core.errors import UnknownNameError
from markovia.core.notes import note, option
from markovia.data.tables.table import matching, text_of
from markovia.io.streams import check_expansion
from markovia.io.tables.grid import extract_table
from markovia.io.tables.rows import matches, wanted_names
from markovia.io.tables.sheet_formulas import BY_XLWT, UNCALCULATED, with_formulas_shown
from markovia.io.tables.table import FileTable, Request

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def read_workbook(content: bytes, request: Request) -> FileTable:
    """The sheet that is named, or else the first that holds the wanted columns or much data."""
    from python_calamine import CalamineError, CalamineWorkbook

    with (
        suppress(BadZipFile, zlib.error, EOFError, RuntimeError),
        ZipFile(BytesIO(content)) as archive,
    ):
        n_expanded = sum(member.file_size for member in archive.infolist())
        check_expansion(len(content), n_expanded, request.title)
        content = with_formulas_shown(archive)
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        names = book.sheet_names
        if request.sheet is not None:
            if not (positions := matching(request.sheet, names)):
                unknown = UnknownNameError("sheet", request.sheet, names)
                raise ValueError(f"{request.title}: {unknown}")
            names = [names[positions[0]]]
        sheets = {name: _cells(book, name, content) for name in names}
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
    rows = [tuple(map(text_of, row)) for row in sheets[name]]
    table = extract_table(rows, range(1, len(rows) + 1), request, "row", sheets[name])
    if UNCALCULATED in chain.from_iterable(rows):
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
            row = cells.first_row_of([cells.distinct.index(UNCALCULATED)])
            remedy = "recalculate the workbook in a spreadsheet program and save it"
            raise table.error(row, column, f"the formula has no saved value; {remedy}")


def _cells(book: Any, name: str, content: bytes) -> list[tuple[Any, ...]]:
    """A sheet's rows. A cell merged downward holds its value in each of its rows."""
    from python_calamine import CellError

    has_merges = b"opendocument" not in content[:99]
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, right) in (has_merges and sheet.merged_cell_ranges) or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    shown = {None: "", "": UNCALCULATED if BY_XLWT in content else ""}

    def value(cell: Any) -> Any:
        if type(cell) is float:  # A sheet holds every number as a float.
            return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        return cell.value if type(cell) is CellError else shown.get(cell, cell)

    return [tuple(map(value, row)) for row in rows]


def check_sheet_size(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is too large for a sheet."""
    for count, limit, noun in (n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns"):
        if count > limit:
            raise ValueError(f"a sheet holds only {limit:,} {noun}; write .csv or .parquet")


def write_workbook(path: Path, names: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """One sheet, in which text is never a formula, a link or a number."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # It is not closed after an error, since closing is what takes the time to compress it.
        book = Workbook(content := _Unclosed(), {"constant_memory": True, "tmpdir": folder})
        sheet = book.add_worksheet()
        try:
            _fill(book, sheet, names, rows)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    path.write_bytes(content.getvalue())


class _Unclosed(BytesIO):
    """XlsxWriter drops its archive after an error, which then writes its end when collected."""

    def close(self) -> None:
        pass


def _fill(book: Any, sheet: Any, names: list[str], rows: Iterable[Iterable[Any]]) -> None:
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
