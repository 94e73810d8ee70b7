"""Tables in rows of cells: the rules for each row, and the table that a sheet's rows make.

Readers make each row a tuple. The garbage collector stops tracking a tuple of strings, whereas
with millions of lists it would take most of the time.
"""

import datetime
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Self, TypeAlias

import numpy as np

from markovia.core.notes import note
from markovia.core.types import Array
from markovia.data.tables.table import Cells
from markovia.io.tables.rows import (
    HEAD,
    Row,
    cells_in,
    filled,
    find_start,
    is_comment,
    is_footer,
    quoted,
)
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

Rows: TypeAlias = dict[int, Row]
"""Rows by the line on which each begins. A blank line has no cells."""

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
        originals: Sequence[Sequence[Any]] = (),
    ) -> None:
        super().__init__(request, headings, len(rows[0]) if rows else 0)
        self.n_rows, self.unit = len(rows), unit
        self._rows, self._lines, self._originals = rows, lines, originals

    def line_of(self, row: int) -> int:
        return self._lines[row]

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

    def typed_cells(self, column: int) -> Any:
        import pyarrow as pa

        cells = [None if row[column] == "" else row[column] for row in self._originals]
        kinds = set(map(type, cells)) - {type(None)}
        if kinds == {datetime.date, datetime.datetime}:  # A sheet gives midnight as a date.
            return pa.array(np.array(cells, "M8[us]"))
        with suppress(OverflowError, pa.ArrowInvalid):
            if len(kinds) == 1 or kinds == {int, float}:
                return pa.array(cells)
        return super().typed_cells(column)


def extract_table(
    rows: Sequence[Row],
    lines: Sequence[int],
    request: Request,
    unit: str = "line",
    originals: Sequence[Sequence[Any]] | None = None,
) -> GridTable:
    """The table in these rows, without its title, blank rows, comments and total."""
    form = TableFormat.of(dict(zip(lines, rows, strict=False)), request, unit)
    body = {line: row for line, row in zip(lines, rows, strict=False) if line >= form.first_line}
    end = {line: body.pop(line) for line in list(form.end_of(body))}
    form.remark_on(body)
    form.remark_on_end(end)
    steps = {line: form.in_columns(row) for line, row in form.steps(body).items()}
    pairs = zip(lines, originals or (), strict=False)
    typed = [form.in_columns(row) for line, row in pairs if line in steps]
    headings = form.headings and list(form.in_columns(form.headings))
    return GridTable(request, headings, list(steps.values()), list(steps), unit, typed)


@dataclass(frozen=True)
class TableFormat:
    """What the first rows settle about a table, and the rules by which any row is then judged."""

    request: Request
    headings: list[str] | None
    first_line: int
    """That of the data."""
    width: int
    spare: frozenset[int]
    """The columns with no name, and with nothing in the first rows."""
    sample: list[Row]
    """The first rows of data."""
    unit: str

    @classmethod
    def of(cls, head: Rows, request: Request, unit: str = "line") -> Self:
        """The format of a table that begins with these rows."""
        headings, first = find_start(rows := list(head.values()), request)
        line = [*head, max(head) + 1 + "".join(rows[-1]).count("\n")][first]
        body = [row for row in rows[first:] if any(map(str.strip, row)) and not is_comment(row)]
        width = len(headings or max(body, key=len, default=()))
        unnamed = (at for at in range(width) if not (headings and headings[at].strip()))
        spare = frozenset(at for at in unnamed if not any(map(str.strip, cells_in(body, at))))
        return cls(request, headings, line, width, spare, body[:HEAD], unit)

    def widened(self, width: int) -> Self:
        """For a table with no header, in which a later row is longer than the first."""
        return replace(self, width=width, spare=self.spare.union(range(self.width, width)))

    def wanted_columns(self) -> list[int]:
        """Those that the request names, or all."""
        if self.headings and self.request.layout.columns:
            with suppress(ValueError):  # It is raised again when the columns are given roles.
                header = GridTable(self.request, self.headings, [self.headings], [0])
                return sorted(header.select(self.request.layout.named).values()) or [0]
        return list(range(self.width))

    @cached_property
    def observes_all(self) -> bool:
        """With no column of times or names, a row of empty cells is a step with nothing in it."""
        layout, width = self.request.layout, self.width - len(self.spare)
        counts = len(layout.columns), sum(name.count(",") + 1 for name in layout.columns)
        is_all = not layout.columns or width in counts
        return not layout.wide and layout.named == list(layout.columns) and is_all

    def holds_data(self, row: Row) -> bool:
        """Whether a row is not blank, a comment or a repeat of the header."""
        if self.headings and self.width > 1 and row and row[0] == self.headings[0]:
            return list(row) != self.headings and bool(filled(row))
        return bool(row) and (row[0][:1].isalnum() or (bool(filled(row)) and not is_comment(row)))

    def is_step(self, row: Row) -> bool:
        """Whether a row holds data, or stands for a step that has none."""
        return self.holds_data(row) or (
            self.observes_all and len(row) >= self.width and not any(row)
        )

    def end_of(self, rows: Rows, above: Iterable[Row] = ()) -> Rows:
        """The totals, remarks and blank rows with which the last rows of a table close it."""
        body = list(rows.values())
        while body:
            row = body.pop()
            near = chain(self.sample[:1], above, body[-HEAD:])
            if self.holds_data(row) and not is_footer(row, filter(self.holds_data, near)):
                return dict(islice(rows.items(), len(body) + 1, None))
        return rows

    def problem(self, row: Row) -> str:
        """What is wrong with the length of a row, if anything."""
        if len(row) <= self.width or not filled(row[self.width :]):
            return ""
        first = "the header" if self.headings else "the first row"
        remedy = "a cell that holds the separator needs quotes"
        return f"has {len(row)} cells, but {first} has {self.width}; {remedy}"

    def steps(self, rows: Rows) -> Rows:
        """The rows that are steps, as wide as the table. Cells left off a row's end are empty."""
        steps, padding = {}, ("",) * self.width
        for line, row in rows.items():
            if self.is_step(row):
                if problem := self.problem(row):
                    raise ValueError(f"{self.request.title}, {self.unit} {line} {problem}")
                steps[line] = row if len(row) == self.width else (*row, *padding)[: self.width]
        return steps

    def in_columns(self, row: Sequence[Any]) -> Sequence[Any]:
        """A row's cell in each column that is not spare."""
        if len(row) == self.width and not self.spare:
            return row
        cells = enumerate(chain(row[: self.width], [""] * (self.width - len(row))))
        return tuple([cell for at, cell in cells if at not in self.spare])

    def remark_on(self, rows: Rows) -> None:
        """Say what is done with those of the rows that hold no data."""
        rows = {line: row for line, row in rows.items() if not self.holds_data(row)}
        if comments := [line for line, row in rows.items() if is_comment(row) and row[0][0] == "#"]:
            first = rows[comments[0]][0]
            self._note(comments[0], f"left out {len(comments)} comment(s), from {first!r:.60} on")
        if empty := [line for line, row in rows.items() if self.is_step(row)]:
            self._note(empty[0], "empty rows were read as missing steps")
        blank = [line for line, row in rows.items() if not row and line > self.first_line]
        if blank and self.observes_all and self.width == 1:
            self._note(blank[0], "blank lines were left out; write NA for a missing step")

    def remark_on_end(self, end: Rows) -> None:
        """Say what is left out of the rows that close the table."""
        self.remark_on({line: row for line, row in end.items() if is_comment(row)})
        for line, row in end.items():
            if self.holds_data(row):
                self._note(line, f"{quoted(row)} is not data, and was left out")

    def _note(self, line: int, remark: str) -> None:
        note(f"{self.request.title}, {self.unit} {line}: {remark}")
