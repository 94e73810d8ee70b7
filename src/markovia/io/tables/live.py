"""Delimited text that arrives line by line, read by the rules of a file."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from markovia.io.tables.delimited import UNCLOSED, TextFormat, find_separator, first_rows, head_of
from markovia.io.tables.grid import GridTable, Rows
from markovia.io.tables.rows import HEAD, Row, matches, reaches_data, wanted_names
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
        self._held: Rows = {}
        self._recent: deque[Row] = deque(maxlen=HEAD)

    def read(self, lines: Iterable[str], is_last: bool = False) -> list[LiveRow]:
        """The rows that these lines, without their ends, complete."""
        self._pending += "".join(f"{line}\n" for line in lines).encode()
        if (form := self.format or self._settle(is_last)) is None:
            return []
        table, text = form.table, self._pending
        end = form.dialect.end_of_rows(text, 0, len(text))
        end = len(text) if is_last or text.count(b"\n", end) > MAX_CELL_LINES else end
        rows, unclosed = form.dialect.split(text[:end].decode(), self._line)
        self._pending, self._line = text[end:], self._line + len(text[:end].splitlines())
        table.remark_on({line: row for line, row in rows.items() if row})
        steps = self._held | {line: row for line, row in rows.items() if table.is_step(row)}
        self._held = {line: steps.pop(line) for line in list(table.end_of(steps, self._recent))}
        self._recent.extend(steps.values())
        if is_last:
            table.remark_on_end(self._held)
        return [
            LiveRow(at, table.in_columns(row), UNCLOSED if at in unclosed else table.problem(row))
            for at, row in steps.items()
        ]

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
        rows, _ = dialect.split(head[: dialect.end_of_rows(head, 0, len(head))].decode())
        if is_last or head.count(b"\n") > HEAD or reaches_data(list(rows.values()), request):
            is_listed = request.symbols and all(len(row) < 2 for row in rows.values())
            wanted, words = wanted_names(request), list(chain(*rows.values()))
            if is_listed and request.header is None and wanted and not matches(words, wanted):
                request = replace(request, header=False)  # A first symbol may be an unknown one.
            self.format = form = TextFormat.of(head_of(head), request)
            self._pending, self._line = head[form.start(head) :], form.table.first_line
        return self.format
