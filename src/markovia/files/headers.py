"""Where a table begins and ends among the titles, notes and totals that people put round it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from markovia.files.table import Request
from markovia.sequences.spelling import MISSING, is_number
from markovia.sequences.table import name_key

Row: TypeAlias = Sequence[str]

HEAD = 300
"""The rows that are looked at to find the header."""

_TOTAL = re.compile(
    r"(grand )?totals?|sum|mean|average|summe|gesamt|合计|总计|总和|平均值?", re.IGNORECASE
).fullmatch


class Start(NamedTuple):
    headings: list[str] | None
    first_row: int


def filled(row: Row) -> list[str]:
    """The cells that hold something, trimmed."""
    return [word for cell in row if (word := cell.strip())]


def is_remark(row: Row) -> bool:
    """Whether a row is a comment, or the fence round a pasted table."""
    return bool(row) and (
        row[0].startswith("```")
        or (row[0].startswith(("# ", "##")) and len(filled(row)) < max(len(row), 2))
    )


def is_footer(row: Row, above: Sequence[Row]) -> bool:
    """Whether a table's last row is its total, or a line of prose such as its source."""
    words = filled(row)
    if not words or not above or any(words[0] in map(str.strip, other) for other in above):
        return False
    if _TOTAL(words[0].rstrip(":：")):
        return len(words) > 1 and all(map(is_number, words[1:]))
    is_prose = len(words) == 1 and bool(row[0]) and bool(re.search(r"[^\d][:：]|\w \w+ \w", row[0]))
    return is_prose and all(len(filled(other)) > 1 for other in above)


def wanted_names(request: Request) -> list[set[str]]:
    """For each column asked for, the keys of the headings that would answer."""
    return [
        {name_key(part) for part in (name, *re.split(r"[,:]|\.\.", name)) if part}
        for name in request.layout.named
    ]


def matches(row: Row, wanted: list[set[str]]) -> int:
    """How many of the wanted columns a row names."""
    keys = set(map(name_key, filled(row)))
    return sum(not keys.isdisjoint(names) for names in wanted)


def find_start(head: Sequence[Row], request: Request) -> Start:
    """The header among the first rows, if there is one, and the first row of data."""
    used = [at for at, row in enumerate(head) if filled(row) and not is_remark(row)]
    if not used:
        raise ValueError(f"{request.title} is empty")
    if request.header is not False and (wanted := wanted_names(request)):
        named = max(used[:50], key=lambda at: _rank(head[at], wanted))
        # A name that is also a value must not swallow the rows above it.
        above = [at for at in used if at < named]
        if matches(head[named], wanted) and not any(_is_data(head, at, used) for at in above):
            return Start(list(head[named]), named + 1)
    sizes = Counter(len(filled(head[at])) for at in used)
    usual = max(sizes, key=lambda size: (sizes[size], size))
    top = next(at for at in used if not _is_title(head, at, used, usual))
    is_header = not _is_data(head, top, used) if request.header is None else request.header
    return Start(list(head[top]), top + 1) if is_header else Start(None, top)


def _rank(row: Row, wanted: list[set[str]]) -> tuple[int, bool]:
    # A title may be the very name of a column, but it stands alone.
    return matches(row, wanted), len(filled(row)) > 1


def _is_title(head: Sequence[Row], at: int, used: list[int], usual: int) -> bool:
    below = [other for other in used if other > at]
    if not below or at > 50 or _is_data(head, at, used):
        return False
    size = len(filled(head[at]))
    if size < usual and not (size == usual - 1 and (size > 1 or not head[at][0].strip())):
        return size <= 0.6 * usual
    # It is as wide as the table, so only a gap and then a header show it up.
    following = at + 1
    for other in below[:20]:
        if _is_data(head, other, used) or other == below[-1] or _holds_numbers(head[other]):
            return False
        if other > following:
            return True
        following = other + 1
    return False


def _holds_numbers(row: Row) -> bool:
    numbers = list(filter(is_number, filled(row)))
    return bool(numbers) and not _counts_columns(numbers)


def _is_data(head: Sequence[Row], at: int, used: list[int]) -> bool:
    """Whether each cell of a row is like the cells below it."""
    row = [cell.strip() for cell in head[at]]
    words = [word for word in row if word not in MISSING]
    if _counts_columns(words):
        return False
    if all(map(is_number, words)) and len(used) == 1:
        return True
    below = [head[other] for other in used if other > at]
    if len(words) > 1:  # Files joined end to end repeat their header.
        below = [other for other in below if other != head[at]] or below
    everywhere = {cell.strip() for other in below for cell in other}

    def is_usual(column: int, word: str) -> bool:
        cells = [other[column].strip() for other in below if column < len(other)]
        if is_number(word):
            return any(map(is_number, cells)) or word in everywhere or not any(cells)
        return word in everywhere or _shape(word) in map(_shape, cells)

    return all(is_usual(column, word) for column, word in enumerate(row) if word not in MISSING)


def _shape(word: str) -> str:
    """What dates, and names such as p1 and p2, have in common."""
    return re.sub(r"(?<=\d[ -])[^\W\d]{3,9}(?=[ -]\d)|\d+", "0", word)


def _counts_columns(words: list[str]) -> bool:
    """Whether a row is 0, 1, ..., as pandas names columns, or a run of years or steps."""
    if len(words) < 2 or not all(word.isdecimal() and len(word) < 5 for word in words):
        return False
    first = int(words[0])
    is_run = list(map(int, words)) == list(range(first, first + len(words)))
    return is_run and (len(words) > 4 or (first > 999 and len(words) > 2))
