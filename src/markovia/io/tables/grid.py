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
from itertools import chain
from operator import itemgetter
from typing import Any, Self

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

        cells = [None if row[column] == "" else row[column] for row in self._originals or ()]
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
    form = TableFormat.of(rows, lines, request, unit)
    first, end, remarks = form.first, form.count_before_end(rows[form.first :]), Remarks(form)
    kept = [first + at for at in remarks.data_among(rows[first : first + end], lines[first:])]
    remarks.add_end(rows[first + end :], lines[first + end :])
    remarks.tell()
    body = [form.in_columns(form.fitted(rows[at], lines[at])) for at in kept]
    headings = form.headings and list(form.in_columns(form.headings))
    originals = originals and [form.in_columns(originals[at]) for at in kept]
    return GridTable(request, headings, body, [lines[at] for at in kept], unit, originals)


@dataclass(frozen=True)
class TableFormat:
    """What the first rows settle about a table, and the rules by which any row is then judged."""

    request: Request
    headings: list[str] | None
    first: int
    """The rows above the data."""
    width: int
    spare: frozenset[int]
    """The columns with no name, and with nothing in the first rows."""
    sample: list[Row]
    """The first rows of data."""
    unit: str

    @classmethod
    def of(
        cls, rows: Sequence[Row], lines: Sequence[int], request: Request, unit: str = "line"
    ) -> Self:
        """The format of a table that begins with these rows."""
        headings, first = find_start(rows, request)
        body = [row for row in rows[first:] if any(map(str.strip, row)) and not is_comment(row)]
        width = len(headings or max(body, key=len, default=()))
        unnamed = (at for at in range(width) if not (headings and headings[at].strip()))
        spare = frozenset(at for at in unnamed if not any(map(str.strip, cells_in(body, at))))
        return cls(request, headings, first, width, spare, body[:HEAD], unit)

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

    def count_before_end(self, rows: Sequence[Row], above: Iterable[Row] = ()) -> int:
        """How many rows come before the totals, remarks and blank rows that close a table."""
        for at in reversed(range(len(rows))):
            near = chain(self.sample[:1], above, rows[max(at - HEAD, 0) : at])
            if self.holds_data(rows[at]) and not is_footer(rows[at], filter(self.holds_data, near)):
                return at + 1
        return 0

    def problem(self, row: Row) -> str:
        """What is wrong with the length of a row, if anything."""
        if len(row) <= self.width or not filled(row[self.width :]):
            return ""
        first = "the header" if self.headings else "the first row"
        remedy = "a cell that holds the separator needs quotes"
        return f"has {len(row)} cells, but {first} has {self.width}; {remedy}"

    def fitted(self, row: Row, line: int) -> Row:
        """A row as wide as the table. Cells that are left off its end are empty."""
        if problem := self.problem(row):
            raise ValueError(f"{self.request.title}, {self.unit} {line} {problem}")
        return (*row[: self.width], *[""] * (self.width - len(row)))

    def in_columns(self, row: Sequence[Any]) -> Sequence[Any]:
        """A row's cell in each column that is not spare."""
        if len(row) == self.width and not self.spare:
            return row
        cells = enumerate(chain(row[: self.width], [""] * (self.width - len(row))))
        return tuple([cell for at, cell in cells if at not in self.spare])


class Remarks:
    """Sorts the rows below a header, and then says what was done with those that are not data."""

    def __init__(self, form: TableFormat) -> None:
        self._form = form
        self._notes: dict[str, tuple[int, str]] = {}
        self._comments: list[tuple[int, str]] = []

    @property
    def has_empty_rows(self) -> bool:
        """Whether some have been read as missing steps, so that others need no remark."""
        return "empty" in self._notes

    def data_among(self, rows: Sequence[Row], lines: Sequence[int]) -> list[int]:
        """The positions of the rows that are steps."""
        form, kept = self._form, []
        for at, row in enumerate(rows):
            if form.holds_data(row):
                kept.append(at)
            elif is_comment(row):
                self._comments += [(lines[at], row[0])] * ("`" not in row[0][:1])
            elif form.observes_all and len(row) >= form.width and not any(row):
                self._notes.setdefault(
                    "empty", (lines[at], "empty rows were read as missing steps")
                )
                kept.append(at)
            elif form.observes_all and form.width == 1 and kept:
                remark = "blank lines were left out; write NA for a missing step"
                self._notes["blank"] = lines[at], remark
        return kept

    def add_end(self, rows: Sequence[Row], lines: Sequence[int]) -> None:
        """Take the rows that close the table."""
        for row, line in zip(rows, lines, strict=False):
            if self._form.holds_data(row):
                self._notes[str(line)] = line, f"{quoted(row)} is not data, and was left out"
            elif is_comment(row):
                self.data_among([row], [line])

    def tell(self) -> None:
        for line, text in self._comments[:1]:
            remark = f"left out {len(self._comments)} comment(s), from {text!r:.60} on"
            self._notes["comments"] = line, remark
        for line, remark in sorted(self._notes.values()):
            note(f"{self._form.request.title}, {self._form.unit} {line}: {remark}")
