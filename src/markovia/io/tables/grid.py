"""The table in rows of cells, found among the titles, notes and totals that surround it.

A row is left out only if something shows that it is not data, and a note then says so.

Readers make each row a tuple. The garbage collector stops tracking a tuple of strings, whereas
with millions of lists it would take most of the time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from markovia.core.notes import note, on_command_line
from markovia.core.types import Array
from markovia.data.tables.notation import MISSING, is_number, number
from markovia.data.tables.table import Cells, name_key
from markovia.io.tables.table import N_FIRST_CELLS, FileTable, Request

Row: TypeAlias = Sequence[str]

HEAD = 300
"""The rows that are looked at to find the header."""
_MAX_TITLE_ROWS = 50
"""The rows of title that a table may have."""
_is_numeric_pattern = re.compile(r"[-+−]?[.,]?0(?:[-+.,:/ eET]{0,2}0)*Z?").fullmatch
"""Whether a `_pattern` is that of a number, a date or a time."""
_are_plain = re.compile(r"(?:(?:-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|nan)\0)*+").fullmatch
_is_total_label = re.compile(
    r"(grand )?totals?|sum|mean|average|summe|gesamt|合计|总计|总和|平均值?", re.IGNORECASE
).fullmatch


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
        self.n_rows, self.line_of, self.unit = len(rows), lines.__getitem__, unit
        self._rows, self._originals = rows, originals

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
        at = kept.pop()
        note(f"{place(at)}: {_quoted(rows[at])} is not data, and was left out")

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


def filled(row: Row) -> list[str]:
    """The cells that hold something, trimmed."""
    return [word for cell in row if (word := cell.strip())]


def is_comment(row: Row) -> bool:
    """Whether a row is a comment, or the fence round a pasted table."""
    if not row or not row[0].startswith(("# ", "##", "```")):
        return False
    # A row such as "# 12,3.5," is data, whose first cell is a name.
    others = filled(row[1:])
    return not others or (len(others) < len(row) - 1 and not any(map(is_number, others)))


def is_footer(row: Row, above: Sequence[Row]) -> bool:
    """Whether a table's last row is its total, or a line of prose such as its source."""
    words = filled(row)
    if not words or not above or any(words[0] in map(str.strip, other) for other in above):
        return False
    if _is_total_label(words[0].rstrip(":：")):
        return len(words) > 1 and all(map(is_number, words[1:]))
    if len(words) > 1 or not row[0] or not re.search(r"[^\d][:：]|\w \w+ \w", row[0]):
        return False
    return all(len(filled(other)) > 1 and _pattern(other[0]) != _pattern(row[0]) for other in above)


def wanted_names(request: Request) -> list[set[str]]:
    """For each column asked for, the keys of the headings that would match it."""
    return [
        {name_key(part) for part in (name, *re.split(r"[,:]|\.\.", name)) if part}
        for name in request.layout.named
    ]


def matches(row: Row, wanted: list[set[str]]) -> int:
    """How many of the wanted columns a row names."""
    keys = set(map(name_key, filled(row)))
    return sum(not keys.isdisjoint(names) for names in wanted)


def find_start(head: Sequence[Row], request: Request) -> tuple[list[str] | None, int]:
    """The header among the first rows, if there is one, and the first row of data."""
    rows = _FirstRows(head, request.symbols)
    if not rows.used:
        raise ValueError(f"{request.title} is empty")
    first = None if request.header is False else rows.named(wanted_names(request))
    is_header = first is not None
    if first is None:
        first = next(at for at in rows.used if not rows.is_title(at))
        is_header = not rows.is_data(first) if request.header is None else request.header
        if is_header and request.header is None and not rows.is_surely_header(first):
            remedy = "--no-header" if on_command_line.get() else "header=False"
            note(
                f"{request.title}: {_quoted(head[first])} was read as the header; "
                f"if it is data, pass {remedy}"
            )
    if titles := [at for at in rows.used if at < first]:
        note(
            f"{request.title}: left out {len(titles)} row(s) above the table, "
            f"from {_quoted(head[titles[0]])} on"
        )
    return (list(head[first]), first + 1) if is_header else (None, first)


class _FirstRows:
    """The first rows of a file, each judged by those below it."""

    def __init__(self, head: Sequence[Row], symbols: frozenset[str]) -> None:
        self.rows, self.symbols = [[cell.strip() for cell in row] for row in head], symbols
        self.used = [at for at, row in enumerate(self.rows) if any(row) and not is_comment(row)]
        sizes = Counter(len(filled(self.rows[at])) for at in self.used)
        self.width = max(sizes, key=lambda size: (sizes[size], size), default=0)

    def named(self, wanted: list[set[str]]) -> int | None:
        """The row that names the most of the wanted columns, if no data stands above it."""
        # A title may be the very name of a column, but it stands alone.
        ranks = {
            at: (matches(self.rows[at], wanted), len(filled(self.rows[at])) > 1)
            for at in self.used[: _MAX_TITLE_ROWS * bool(wanted)]
        }
        best = max(ranks, key=ranks.__getitem__, default=0)
        if not ranks or not ranks[best][0]:
            return None
        # Headings above numbers leave no doubt; a name that is also a value does.
        above = [] if self.is_surely_header(best) else [at for at in self.used if at < best]
        return None if any(map(self.is_data, above)) else best

    def is_title(self, at: int) -> bool:
        below = [other for other in self.used if other > at]
        if not below or at > _MAX_TITLE_ROWS or self.is_data(at):
            return False
        row = self.rows[at]
        size, lacks_corner = len(filled(row)), not row[0] and len(filled(row)) == self.width - 1
        if size <= 0.6 * self.width and not lacks_corner:
            # A lone name may be a row with gaps; a lone phrase is a title.
            full = next((o for o in below if len(filled(self.rows[o])) > 0.6 * self.width), at)
            return self.is_surely_header(full) or len(row) < self.width or " " in filled(row)[0]
        # It is as wide as the table, so it is a title only if a blank row and a header follow.
        for before, other in pairwise([at, *below[:20]]):
            if self.is_data(other) or other == below[-1]:
                return False
            if other > before + 1:
                heads_symbols = before == at and other + 1 in below and self.is_data(other + 1)
                return heads_symbols or self.is_surely_header(other)
        return False

    def is_surely_header(self, at: int) -> bool:
        """Whether a word, or an empty corner, stands above a column of numbers or dates."""
        row, below = self.rows[at], self._below(at)
        if any(map(is_number, row)) and not _rise_evenly(list(filter(is_number, row))):
            return False
        for column, word in enumerate(row):
            patterns = [_pattern(cell) for cell in _column(below, column) if cell not in MISSING]
            n_numeric = sum(bool(_is_numeric_pattern(pattern)) for pattern in patterns)
            is_corner = not column and not word
            is_name = is_corner or not (word in MISSING or _is_numeric_pattern(_pattern(word)))
            if is_name and 2 * n_numeric > len(patterns):
                return True
        return False

    def is_data(self, at: int) -> bool:
        """Whether a row is like those below it."""
        row, below = self.rows[at], self._below(at)
        words = {column: word for column, word in enumerate(row) if word not in MISSING}
        if self.symbols.issuperset(words.values()):
            return True
        numbers = {column: word for column, word in words.items() if is_number(word)}
        if _numbers_the_columns(list(words.values()), below):
            return False
        if not below:
            return len(numbers) == len(words)
        everywhere = {cell for other in below for cell in other}

        def is_usual(column: int, word: str) -> bool:
            cells = _column(below, column)
            if column in numbers:
                return any(map(is_number, cells)) or word in everywhere or not any(cells)
            return word in everywhere or _pattern(word) in map(_pattern, cells)

        usual = {column for column, word in words.items() if is_usual(column, word)}
        if len(usual) == len(words):
            return True
        # Names may all differ. Beside a measurement they are data, unless they head numbers.
        heads_numbers = any(
            all(map(is_number, filled(_column(below, column)))) for column in words.keys() - usual
        )
        is_measured = any(type(number(word)) is not int for word in numbers.values())
        if not numbers or not usual >= numbers.keys() or _rise_evenly([*numbers.values()]):
            return False
        return len(row) >= self.width and (is_measured or not heads_numbers)

    def _below(self, at: int) -> list[list[str]]:
        below = [self.rows[other] for other in self.used if other > at]
        # Files joined end to end repeat their header.
        others = [row for row in below if row != self.rows[at]]
        return others if others and len(filled(self.rows[at])) > 1 else below


def _column(rows: Sequence[Row], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row)]


def _quoted(row: Row) -> str:
    return f"{', '.join(filled(row))!r:.60}"


def _pattern(word: str) -> str:
    """A word with 0 for each number and month, so that dates, or p1 and p2, look alike."""
    return re.sub(r"(?<=\d[ -])[^\W\d]{3,9}(?=[ -]\d)|\d+", "0", word)


def _rise_evenly(words: list[str]) -> bool:
    """Whether numbers rise evenly, as the headings of a wide table do."""
    values = [number(word) or number(word, ",") or 0 for word in words]
    gaps = {round(second - first, 9) for first, second in pairwise(values)}
    return len(gaps) == 1 and min(gaps) > 0 and (len(values) > 2 or gaps == {1})


def _numbers_the_columns(words: list[str], below: Sequence[Row]) -> bool:
    """Whether a row is 0, 1, ..., as pandas names columns, or a run of years or steps."""
    if len(words) < 2 or not all(word.isdecimal() and len(word) < 5 for word in words):
        return False
    first = int(words[0])
    if list(map(int, words)) != list(range(first, first + len(words))):
        return False
    cells = [cell for row in below for cell in row[-len(words) :] if cell]
    if first == 0 and cells and not any(map(str.isdecimal, cells)):
        return True
    is_value = set(words) <= set(cells)
    return not is_value and (len(words) > 4 or (first > 999 and len(words) > 2))
