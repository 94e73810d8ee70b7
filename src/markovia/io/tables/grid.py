"""A table made from rows of cells, as a sheet or a CSV file gives them."""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from markovia.core.notes import note
from markovia.core.types import Array
from markovia.data.tables.table import Cells
from markovia.io.tables.headers import HEAD, Row, filled, find_start, is_footer, is_remark
from markovia.io.tables.table import TOP, FileTable, Request

_are_plain = re.compile(r"(?:(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|nan)\0)*+").fullmatch


class GridTable(FileTable):
    """Rows of text, all as wide as the table.

    Args:
        lines: the number of each row in the file, counted in `unit`s.
        originals: the same rows with their own types, where the format has them.
    """

    def __init__(
        self,
        request: Request,
        headings: list[str] | None,
        rows: Sequence[Row],
        lines: Sequence[int],
        unit: str = "line",
        originals: Sequence[Sequence[Any]] | None = None,
    ) -> None:
        self.title, self.spelling, self.n_rows = request.title, request.spelling, len(rows)
        self.name_columns(headings, len(rows[0]) if rows else 0)
        self._rows, self._lines, self._unit, self._originals = rows, lines, unit, originals

    def cells(self, column: int) -> Cells:
        return Cells.of(list(map(itemgetter(column), self._rows)))

    def typed(self, column: int) -> Array | None:
        """Only cells that any reader would take for the same number; `Notation` judges the rest."""
        assert self.spelling is not None
        gaps, mark = dict.fromkeys(self.spelling.missing_words, "nan"), self.spelling.likely_decimal
        cells = list(map(itemgetter(column), self._rows))
        spelled = {"nan": ""} | gaps
        words = [spelled.get(cell, cell) for cell in cells]
        text = "\0".join(words) + "\0"
        if not _are_plain(text) or text.count("\0") != len(words) or (mark != "." and "." in text):
            return None
        return np.fromiter(map(float, words), np.float64, len(words))

    def top(self, column: int) -> list[str]:
        return [row[column] for row in self._rows[:TOP]]

    def place(self, row: int) -> str:
        return f"{self._unit} {self._lines[row]}"

    def natives(self, column: int) -> list[Any]:
        if self._originals is None:
            return super().natives(column)
        return [None if row[column] == "" else row[column] for row in self._originals]


def tidy(
    rows: list[list[str]],
    lines: Sequence[int],
    request: Request,
    unit: str = "line",
    originals: Sequence[Sequence[Any]] | None = None,
) -> GridTable:
    """The table in these rows, without its title, blank rows, remarks and total."""
    headings, first = find_start(rows[:HEAD], request)
    kept = [at for at in range(first, len(rows)) if _holds_data(rows[at], headings)]
    body = range(first, len(rows)) if len(kept) < len(rows) - first else ()
    if remarks := [at for at in body if is_remark(rows[at]) and "`" not in rows[at][0][:1]]:
        place = f"{request.title}, {unit} {lines[remarks[0]]}"
        note(f"{place}: left out {len(remarks)} comment(s), from {rows[remarks[0]][0]!r:.60} on")
    while kept and is_footer(rows[kept[-1]], [rows[at] for at in kept[-HEAD:-1]]):
        words = ", ".join(filled(rows[at := kept.pop()]))
        note(f"{request.title}, {unit} {lines[at]}: {words!r:.60} is not data, and was left out")
    width = max(map(len, map(rows.__getitem__, kept)), default=0)
    if headings is not None:
        for at in kept if width > len(headings) else ():
            if filled(rows[at][len(headings) :]):
                raise ValueError(
                    f"{request.title}, {unit} {lines[at]} has {len(rows[at])} cells, but the "
                    f"header has {len(headings)}; a cell that holds the separator needs quotes"
                )
        width = len(headings)
    for at in kept:
        if len(rows[at]) < width:
            rows[at] += [""] * (width - len(rows[at]))
    columns = [
        column
        for column in range(width)
        if (headings and headings[column].strip()) or any(rows[at][column].strip() for at in kept)
    ]
    if kept and len(kept) <= kept[-1] - first and _observes_all(request, len(columns)):
        kept = _with_gaps(rows, kept, range(first, kept[-1]), width, lines, request, unit)

    def cut(source: Sequence[Sequence[Any]]) -> list[Any]:
        if len(columns) == width and all(len(source[at]) == width for at in kept):
            return [source[at] for at in kept]
        return [[source[at][column] for column in columns] for at in kept]

    names = None if headings is None else [headings[column] for column in columns]
    numbers = [lines[at] for at in kept]
    return GridTable(request, names, cut(rows), numbers, unit, originals and cut(originals))


def _holds_data(row: Row, headings: list[str] | None) -> bool:
    if row and row[0][:1].isalnum():
        return row != headings or len(row) == 1
    return bool(filled(row)) and not is_remark(row) and row != headings


def _observes_all(request: Request, width: int) -> bool:
    layout = request.layout
    observed = sum(name.count(",") + 1 for name in layout.columns)
    return not layout.wide and layout.named == list(layout.columns) and observed in (0, width)


def _with_gaps(
    rows: list[list[str]],
    kept: list[int],
    inside: range,
    width: int,
    lines: Sequence[int],
    request: Request,
    unit: str,
) -> list[int]:
    """With no column of times or names, a row of empty cells is a step with nothing observed."""
    empty = [at for at in inside if not filled(rows[at])]
    gaps = [at for at in empty if len(rows[at]) >= width and not any(rows[at])]
    if gaps:
        note(f"{request.title}, {unit} {lines[gaps[0]]}: empty rows were read as missing steps")
    elif empty and width == 1 and empty[-1] > kept[0]:
        place = f"{request.title}, {unit} {lines[empty[-1]]}"
        note(f"{place}: blank lines were left out; write NA for a missing step")
    return sorted(kept + gaps)
