"""A table made from rows of cells, as a sheet or a CSV file gives them.

Readers make each row a tuple. The garbage collector stops tracking a tuple of strings, whereas
with millions of lists it would take most of the time.
"""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from markovia.core.notes import note
from markovia.core.types import Array
from markovia.data.tables.table import Cells
from markovia.io.tables.headers import HEAD, Row, filled, find_start, is_comment, is_footer
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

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
        self.title, self.notation, self.n_rows = request.title, request.notation, len(rows)
        self.name_columns(headings, len(rows[0]) if rows else 0)
        self._rows, self._lines, self.unit, self._originals = rows, lines, unit, originals

    def cells(self, column: int) -> Cells:
        return Cells.of(list(map(itemgetter(column), self._rows)))

    def typed(self, column: int) -> Array | None:
        """Only cells that any reader would take for the same number; `Notation` judges the rest."""
        respelled = {"nan": ""} | dict.fromkeys(self.notation.missing_words, "nan")
        words = [respelled.get(cell, cell) for cell in map(itemgetter(column), self._rows)]
        text, mark = "\0".join(words) + "\0", self.notation.likely_decimal
        if not _are_plain(text) or text.count("\0") != len(words) or (mark != "." and "." in text):
            return None
        return np.fromiter(map(float, words), np.float64, len(words))

    def first_cells(self, column: int) -> list[str]:
        return [row[column] for row in self._rows[:N_FIRST_CELLS]]

    def line_of(self, row: int) -> int:
        return self._lines[row]

    def typed_cells(self, column: int) -> list[Any]:
        if self._originals is None:
            return super().typed_cells(column)
        return [None if row[column] == "" else row[column] for row in self._originals]


def extract_table(
    rows: list[tuple[str, ...]],
    lines: Sequence[int],
    request: Request,
    unit: str = "line",
    originals: Sequence[Sequence[Any]] | None = None,
) -> GridTable:
    """The table in these rows, without its title, blank rows, comments and total."""

    def place(at: int) -> str:
        return f"{request.title}, {unit} {lines[at]}"

    headings, first = find_start(rows[:HEAD], request)
    body, header = range(first, len(rows)), None if headings is None else tuple(headings)
    kept = [at for at in body if _holds_data(rows[at], header)]
    if len(kept) < len(body):
        comments = [at for at in body if is_comment(rows[at]) and "`" not in rows[at][0][:1]]
        for at in comments[:1]:
            note(f"{place(at)}: left out {len(comments)} comment(s), from {rows[at][0]!r:.60} on")
    while kept and is_footer(rows[kept[-1]], [rows[at] for at in kept[-HEAD:-1]]):
        words = ", ".join(filled(rows[at := kept.pop()]))
        note(f"{place(at)}: {words!r:.60} is not data, and was left out")

    width = max(map(len, map(rows.__getitem__, kept)), default=0)
    if headings is not None:
        for at in kept if width > len(headings) else ():
            if filled(rows[at][len(headings) :]):
                raise ValueError(
                    f"{place(at)} has {len(rows[at])} cells, but the header has {len(headings)}; "
                    "a cell that holds the separator needs quotes"
                )
        width = len(headings)
    for at in kept:
        if len(rows[at]) < width:
            rows[at] += ("",) * (width - len(rows[at]))
    columns = [
        column
        for column in range(width)
        if (headings and headings[column].strip()) or any(rows[at][column].strip() for at in kept)
    ]

    # With no column of times or names, a row of empty cells is a step with nothing observed.
    if kept and len(kept) <= kept[-1] - first and _observes_all(request, len(columns)):
        empty = [at for at in range(first, kept[-1]) if not filled(rows[at])]
        if missing := [at for at in empty if len(rows[at]) >= width and not any(rows[at])]:
            note(f"{place(missing[0])}: empty rows were read as missing steps")
        elif empty and width == 1 and empty[-1] > kept[0]:
            note(f"{place(empty[-1])}: blank lines were left out; write NA for a missing step")
        kept = sorted(kept + missing)

    def cut(grid: Sequence[Sequence[Any]]) -> list[Any]:
        if len(columns) == width and all(len(grid[at]) == width for at in kept):
            return [grid[at] for at in kept]
        return [tuple([grid[at][column] for column in columns]) for at in kept]

    names = None if headings is None else [headings[column] for column in columns]
    numbers = [lines[at] for at in kept]
    return GridTable(request, names, cut(rows), numbers, unit, originals and cut(originals))


def _holds_data(row: Row, header: Row | None) -> bool:
    if row and row[0][:1].isalnum():
        return row != header or len(row) == 1
    return bool(filled(row)) and not is_comment(row) and row != header


def _observes_all(request: Request, width: int) -> bool:
    layout = request.layout
    n_observed = sum(name.count(",") + 1 for name in layout.columns)
    return not layout.wide and layout.named == list(layout.columns) and n_observed in (0, width)
