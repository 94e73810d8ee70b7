"""Delimited text that arrives line by line, read by the rules of a file."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from markovia.io.tables.blocks import UNCLOSED, TextFormat, first_rows
from markovia.io.tables.delimited import find_separator, head_of
from markovia.io.tables.grid import GridTable, Remarks
from markovia.io.tables.rows import HEAD, Row, reaches_data
from markovia.io.tables.table import Request

MAX_CELL_LINES = 20
"""A quoted cell that is still open after so many lines is a bad row, and holds up no others."""


class LiveRow(NamedTuple):
    """A row of data, with a cell for each column even if it has a problem."""

    line: int
    cells: Row
    problem: str = ""


class LiveReader:
    """Takes lines as they come, and gives each row as soon as it is known to be data.

    A row of empty cells, or one like a total, is data only if more follows, so it waits.

    Args:
        spaced: whether spaces separate the cells if nothing else does.
    """

    def __init__(self, request: Request, spaced: bool = False) -> None:
        self.format: TextFormat | None = None
        """Settled when the first row of data comes."""
        self._request, self._spaced = request, spaced
        self._pending, self._line = b"", 1
        self._held: list[LiveRow] = []
        self._recent: deque[Row] = deque(maxlen=HEAD)

    def read(self, lines: Iterable[str], is_last: bool = False) -> list[LiveRow]:
        """The rows that these lines, without their ends, complete."""
        self._pending += "".join(f"{line}\n" for line in lines).encode()
        if (form := self.format or self._settle(is_last)) is None:
            return []
        table, text = form.table, self._pending
        end = form.dialect.end_of_rows(text, 0, len(text))
        end = len(text) if is_last or text.count(b"\n", end) > MAX_CELL_LINES else end
        rows, numbers, unclosed = form.dialect.split(text[:end], self._line)
        self._pending, self._line = text[end:], numbers[-1]
        for at in (remarks := Remarks(table)).data_among(rows, numbers):
            problem = UNCLOSED if at in unclosed else table.problem(rows[at])
            self._held.append(LiveRow(numbers[at], rows[at], problem))
        count = table.count_before_end([row.cells for row in self._held], self._recent)
        ready, self._held = self._held[:count], self._held[count:]
        self._recent.extend(row.cells for row in ready)
        if is_last:
            remarks.add_end([row.cells for row in self._held], [row.line for row in self._held])
        remarks.tell()
        return [row._replace(cells=table.in_columns(row.cells)) for row in ready]

    def table(self, rows: list[LiveRow]) -> GridTable:
        """Some rows as a table, whose errors name their lines."""
        assert self.format is not None
        table = self.format.table
        headings = table.headings and list(table.in_columns(table.headings))
        return GridTable(table.request, headings, [r.cells for r in rows], [r.line for r in rows])

    def _settle(self, is_last: bool) -> TextFormat | None:
        head, request = self._pending, self._request
        if not head.strip():
            return None
        if self._spaced and not (request.separator or find_separator(head.decode().split("\n"))):
            request = replace(request, separator=" ")
        dialect = first_rows(head, request)[0]
        rows = dialect.split(head[: dialect.end_of_rows(head, 0, len(head))]).cells
        if is_last or head.count(b"\n") > HEAD or reaches_data(rows, request):
            self.format = TextFormat.of(head_of(head), request)
            self._pending, self._line = head[self.format.start(head) :], self.format.lines_above + 1
        return self.format
