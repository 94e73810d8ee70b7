"""What a row of cells is: a title, the header, a row of units, a comment, a total, or data.

A row is left out only if something shows that it is not data, and a note then says so.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise
from typing import TypeAlias

from markovia.chain.journeys import are_paths, steps_of
from markovia.core.notes import note, on_command_line
from markovia.data.tables.notation import MISSING, is_number, number
from markovia.data.tables.table import name_key, without_unit
from markovia.io.tables.table import Request

Row: TypeAlias = Sequence[str]

HEAD = 300
"""The rows that are looked at to find the header."""
_MAX_TITLE_ROWS = 50
"""The rows of title that a table may have."""
_JUDGED_COLUMNS = 200
"""The columns by which a row is compared with others."""
_ALIKE = 50
"""The cells of a column whose `_pattern` is looked at."""
_is_numeric_pattern = re.compile(
    r"[-+−($€£¥]?[.,]?0(?:[-+.,:/ eET]{0,2}0)*(?:[-Z)]| ?[%€])?"
).fullmatch
"""Whether a `_pattern` is that of an amount, a date or a time."""
_is_total_label = re.compile(
    r"(grand )?totals?|sum|mean|average|summe|gesamt|合计|总计|总和|平均值?", re.IGNORECASE
).fullmatch
_is_unit = re.compile(
    r"[(\[（].*[)\]）]|.{0,8}[°%‰µμ²³℃$€£¥].{0,8}|[^\W\d]{1,5}\d?/[^\W\d]{1,5}\^?\d?|deg ?\w*"
    r"|[kcdmnhMG]?(?:[msgLlVAWJNK]|Pa|Hz|Wh|bar|mol)|pp[mb]|psi|rpm|dB|min|sec|h|ft|lbs?|mph|USD|EUR"
    r"|units?|counts?|percent|(?:second|minute|hour|day|year|metre|meter|volt)s?"
).fullmatch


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


def is_footer(row: Row, above: Iterable[Row]) -> bool:
    """Whether a table's last row is its total, or a line of prose such as its source."""
    first, *others = filled(row)
    is_total = _is_total_label(first.rstrip(":：")) and others and all(map(is_number, others))
    if not is_total and (others or not re.search(r"[^\d][:：]|\w \w+ \w", row[0])):
        return False
    if not (rows := list(above)) or any(first in map(str.strip, other) for other in rows):
        return False
    unlike = (len(filled(other)) > 1 and _pattern(other[0]) != _pattern(first) for other in rows)
    return bool(is_total) or all(unlike)


def wanted_names(request: Request) -> list[set[str]]:
    """For each column asked for, the keys of the headings that would match it."""
    return [
        {name_key(part) for part in (name, *re.split(r"[,:]|\.\.", name)) if part}
        for name in request.layout.named
    ]


def matches(row: Row, wanted: list[set[str]]) -> int:
    """How many of the wanted columns a row names."""
    keys = {name_key(name) for cell in filled(row) for name in (cell, without_unit(cell))}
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
                f"{request.title}: {quoted(head[first])} was read as the header; "
                f"if it is data, pass {remedy}"
            )
    if titles := [at for at in rows.used if at < first]:
        note(
            f"{request.title}: left out {len(titles)} row(s) above the table, "
            f"from {quoted(head[titles[0]])} on"
        )
    if not is_header:
        return None, first
    start = first + 1
    if (under := next((at for at in rows.used if at > first), None)) and rows.is_units(under):
        note(f"{request.title}: left out {quoted(head[under])}, as the units of the columns")
        start = under + 1
    return list(head[first]), start


def reaches_data(head: Sequence[Row], request: Request) -> bool:
    """Whether the first rows of a table, of which more will come, include some of its data."""
    rows = _FirstRows(head, request.symbols)
    named = rows.used[0] if request.header and rows.used else rows.named(wanted_names(request))

    def is_data(above: int, at: int) -> bool:
        words = [word for word in rows.rows[at] if word not in request.notation.missing_words]
        values = [word in request.symbols or _is_numeric(word) for word in words]
        may_be_units = "-" in words or any(map(_is_unit, words))
        if named is not None:  # Only the row under the header can be one of units.
            return at > named and (any(values) or above > named or not may_be_units)
        # Beside words, a number may be a setting in a title, unless a row as wide is above it.
        is_headed = above >= 0 and len(head[above]) == len(head[at])
        is_likely = all(values) or is_headed or not request.symbols.isdisjoint(words)
        return is_likely and (any(values) or not words) and not _numbers_the_columns(words, ())

    return any(request.header is False or is_data(*pair) for pair in pairwise([-1, *rows.used]))


class _FirstRows:
    """The first rows of a file, each judged by those below it."""

    def __init__(self, head: Sequence[Row], symbols: frozenset[str]) -> None:
        self.whole, self.symbols = head, symbols
        used = (
            at for at, row in enumerate(head) if any(map(str.strip, row)) and not is_comment(row)
        )
        self.used = list(islice(used, HEAD))
        self.rows = {at: [cell.strip() for cell in head[at][:_JUDGED_COLUMNS]] for at in self.used}
        sizes = Counter(len(filled(self.rows[at])) for at in self.used)
        self.width = max(sizes, key=lambda size: (sizes[size], size), default=0)

    def named(self, wanted: list[set[str]]) -> int | None:
        """The row that names the most of the wanted columns, if no data stands above it."""
        # A title may be the very name of a column, but it stands alone.
        ranks = {
            at: (matches(self.whole[at], wanted), len(filled(self.rows[at])) > 1)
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
        if not below or self.used.index(at) > _MAX_TITLE_ROWS or self.is_data(at):
            return False
        row = self.rows[at]
        size, lacks_corner = len(filled(row)), not row[0] and len(filled(row)) == self.width - 1
        if size <= 0.6 * self.width and not lacks_corner:
            # A lone name may be a row with gaps; a lone phrase is a title.
            full = next((o for o in below if len(filled(self.rows[o])) > 0.6 * self.width), at)
            return (
                self.is_surely_header(full)
                or len(row) < self.width
                or " " in filled(self.whole[at])[0]
            )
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
        numbers = [word for word in row if is_number(word) and not word.isalpha()]  # Not "inf".
        if numbers and not _rise_evenly(numbers):
            return False
        for column, word in enumerate(row):
            is_corner = not column and not word
            is_name = is_corner or not (word in MISSING or _is_numeric(word))
            if is_name and _are_numeric(cells_in(below, column)):
                return True
        return False

    def is_units(self, at: int) -> bool:
        """Whether a row holds no value, and has a unit above a column of numbers."""
        words = {column: word for column, word in enumerate(self.rows[at]) if word not in MISSING}
        if any(word in self.symbols or _is_numeric(word) for word in words.values()):
            return False
        below = self._below(at)
        heads = [word for column, word in words.items() if _are_numeric(cells_in(below, column))]
        is_new = set(words.values()).isdisjoint(chain.from_iterable(below))
        # A dash stands for no unit, but beside a name or alone it may be a missing value.
        are_dashes = len(self.rows[at]) > 1 and bool(heads) and set(words.values()) == {"-"}
        return is_new and (are_dashes or any(map(_is_unit, heads)))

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
        if has_paths := are_paths(everywhere):
            everywhere.update(*map(steps_of, everywhere))

        def is_usual(column: int, word: str) -> bool:
            cells = cells_in(below, column)
            if column in numbers:
                return any(map(is_number, cells)) or word in everywhere or not any(cells)
            if has_paths and not everywhere.isdisjoint(steps_of(word)):
                return True
            return word in everywhere or _pattern(word) in map(_pattern, cells[:_ALIKE])

        usual = {column for column, word in words.items() if is_usual(column, word)}
        if len(usual) == len(words):
            return True
        if not numbers or not usual >= numbers.keys() or _rise_evenly([*numbers.values()]):
            return False
        # Names may all differ. Beside a measurement they are data, unless they head numbers.
        heads_numbers = any(
            all(map(is_number, filled(cells_in(below, column)))) for column in words.keys() - usual
        )
        is_measured = any(not (type(number(w)) is int or w.isalpha()) for w in numbers.values())
        return len(row) >= self.width and (is_measured or not heads_numbers)

    def _below(self, at: int) -> list[list[str]]:
        below = [self.rows[other] for other in self.used if other > at]
        # Files joined end to end repeat their header.
        others = [row for row in below if row != self.rows[at]]
        return others if others and len(filled(self.rows[at])) > 1 else below


def cells_in(rows: Sequence[Row], column: int) -> list[str]:
    """One column of rows that may be too short to reach it."""
    return [row[column] for row in rows if column < len(row)]


def _is_numeric(word: str) -> bool:
    return bool(_is_numeric_pattern(_pattern(word)))


def _are_numeric(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING][:_ALIKE]
    return 2 * sum(map(_is_numeric, present)) > len(present)


def quoted(row: Row) -> str:
    """A row as a note shows it."""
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
