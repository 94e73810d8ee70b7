"""Excel and OpenDocument workbooks."""

import datetime
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from markovia.core.errors import UnknownNameError
from markovia.core.notes import note, option
from markovia.data.tables.table import matching, text_of
from markovia.io.tables.grid import GridTable, extract_table, matches, wanted_names
from markovia.io.tables.table import Request

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767


def read_workbook(content: bytes, request: Request) -> GridTable:
    """The sheet that is named, or else the first that holds the wanted columns or much data."""
    from python_calamine import CalamineError, CalamineWorkbook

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
    for row, column, shown in _error_cells(content, name):
        grid += [[] for _ in range(row + 1 - len(grid))]
        grid[row] += [""] * (column + 1 - len(grid[row]))
        grid[row][column] = shown
    for at, cells in enumerate(grid):  # A sheet holds every number as a float.
        grid[at] = tuple(
            [int(c) if type(c) is float and c.is_integer() and abs(c) < 2**53 else c for c in cells]
        )
    rows = [tuple(map(text_of, row)) for row in grid]
    return extract_table(rows, range(1, len(rows) + 1), request, "row", grid)


def _error_cells(content: bytes, name: str) -> list[tuple[int, int, str]]:
    """Where an xlsx sheet shows an error such as #DIV/0!, which Calamine gives as an empty cell."""
    parts = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not is_zipfile(BytesIO(content)):
        return []
    with ZipFile(BytesIO(content)) as archive:
        if not set(parts) <= set(archive.namelist()):
            return []
        book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
        sheet = next(node for node in book.findall(".//{*}sheet") if node.get("name") == name)
        key = next(value for field, value in sheet.items() if field.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        xml = archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
    errors = []
    for cell in ElementTree.fromstring(xml).findall(".//{*}c[@t='e']") if b't="e"' in xml else ():
        if place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", "")):
            column = sum((ord(c) - 64) * 26**at for at, c in enumerate(reversed(place[1])))
            errors.append((int(place[2]) - 1, column - 1, cell.findtext("{*}v", "")))
    return errors


def _cells(book: Any, name: str, has_merges: bool) -> list[list[Any]]:
    """A sheet's rows. A cell merged downward holds its value in each of its rows."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows


def write_workbook(path: Path, names: Sequence[str], columns: Sequence[Sequence[Any]]) -> None:
    """One sheet, in which text is never a formula, a link or a number."""
    from xlsxwriter import Workbook

    if len(columns[0]) > MAX_ROWS or len(columns) > MAX_COLUMNS:
        raise ValueError(
            f"a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, not "
            f"{len(columns[0]):,} and {len(columns):,}; write .csv or .parquet"
        )
    with Workbook(str(path), {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(names) - 1, 12)
        patterns = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
        styles = {kind: book.add_format({"num_format": text}) for kind, text in patterns.items()}
        for line, row in enumerate((names, *zip(*columns, strict=True))):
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
    return abs(cell) < 10**15 if type(cell) is int else type(cell) is float and math.isfinite(cell)
