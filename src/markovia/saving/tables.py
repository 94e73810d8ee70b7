"""A small HMM, as a student types it: plain tables of its start, transitions and emissions."""

import csv
import re
from typing import Any

import numpy as np

from markovia.core.errors import listing
from markovia.core.types import Floats
from markovia.data.tables.notation import Notation, amounts_in, is_amount, number
from markovia.emissions.discrete.categorical import Categorical
from markovia.hmm.model import HMM
from markovia.io.matrices import cell_texts, open_grid
from markovia.io.streams import PathLike, name_of, open_bytes, read_text
from markovia.io.tables.reading import WORKBOOK_SIGNATURES

PARTS = {
    "start": r"start|initial|prior|pi|π",
    "transitions": r"transitions?|a",
    "emissions": r"emissions?|observations?|outputs?|b",
}
_HEADINGS = {
    part: re.compile(
        rf"({words})( (state )?(probabilit\w+|matrix|distribution|vector))? ?[:=]?", re.I
    )
    for part, words in PARTS.items()
}
_RULE = re.compile(r"[-=:|+\s]*|```.*")
Rows = list[list[str]]


def read_hmm(path: PathLike) -> HMM:
    """The HMM with categorical emissions in a text file or a sheet. Cells may be 1/3, .6 or 60%.

    There are three tables, each below its heading, or one table with a row for each state:

        start                              state  start  rain  sun  walk  shop
        rain 1/3                           rain   1/3    .7    .3   .1    .9
        sun  2/3                           sun    2/3    .4    .6   .6    .4
        transitions
             rain sun
        rain .7   .3
        ...

    Cells are separated by spaces, tabs, commas, semicolons or bars. The commands take such a file
    in place of a model.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "coin.txt")
    ...     _ = path.write_text("coin start fair bent H T\\nfair 1 .5 .5 .5 .5\\nbent 0 0 1 1 0")
    ...     read_hmm(path).decode("HT").states.tolist()
    ['fair', 'fair']
    """
    rows = _rows(path)
    try:
        return _model(_tables(rows) or _side_by_side(rows))
    except ValueError as error:
        raise ValueError(f"{name_of(path)}: {error}") from None


def holds_hmm(path: PathLike) -> bool:
    """Whether a file has the headings of an HMM's tables."""
    rows = _rows(path)
    return "emissions" in _tables(rows) or bool(_header_of(rows))


def _rows(path: PathLike) -> Rows:
    """The cells of each line that has any, less the blank ones at its ends."""
    with open_bytes(path) as stream:
        is_workbook = stream.read(4) in WORKBOOK_SIGNATURES
    if is_workbook:
        rows: Rows = cell_texts(open_grid(path, {"header": False})).tolist()
    else:
        lines = (
            line.partition("#")[0].strip(" ") for line in _unbracketed(read_text(path)).splitlines()
        )
        rows = [_cells(line) for line in lines if not _RULE.fullmatch(line)]
    trimmed = ("\0".join(map(str.strip, row)).strip("\0") for row in rows)
    return [row.split("\0") for row in trimmed if row]


def _unbracketed(text: str) -> str:
    """With a line for each row of A = [[0.7, 0.3], [0.4, 0.6]]."""
    return re.sub(r"[\[\]]+,?", "\n", text) if re.search(r"[=:]\s*\[", text) else text


def _cells(line: str) -> list[str]:
    # Between spaces, a comma within a number is a decimal mark.
    words = line.split()
    is_spaced = len(words) > 1 and all(re.fullmatch(r"\d+,\d+%?|[^,]+", word) for word in words)
    marks = [mark for mark in "\t;|," if mark in line and not (mark == "," and is_spaced)]
    if not marks and _part_of(line):
        return [line]
    return next(csv.reader([line], delimiter=(*marks, " ")[0], skipinitialspace=True))


def _part_of(cell: str) -> str | None:
    return next((part for part, heading in _HEADINGS.items() if heading.fullmatch(cell)), None)


def _tables(rows: Rows) -> dict[str, Rows]:
    """The rows below each heading. One that ends in a colon may have a row beside it."""
    tables: dict[str, Rows] = {}
    for first, *rest in rows:
        part = _part_of(first)
        if part and part not in tables and (not rest or first[-1] in ":="):
            tables[part] = [rest] if rest else []
        elif tables:
            [*tables.values()][-1].append([first, *rest])
    return tables


def _header_of(rows: Rows) -> Rows:
    """The rows from a header with a column of the start, and more columns than a chain has."""
    for at, row in enumerate(rows):
        body = rows[at + 1 :]
        if body and "start" in map(_part_of, row[:2]) and len(body[0]) > len(body) + 2:
            return rows[at:]
    return []


def _side_by_side(rows: Rows) -> dict[str, Rows]:
    if not (rows := _header_of(rows)):
        raise ValueError("an HMM's tables need the headings start, transitions and emissions")
    header, count = rows[0][1 - len(rows[1]) :], len(rows) - 1
    spans: Any = np.s_[:1], np.s_[1 : 1 + count], np.s_[1 + count :]
    if {name.casefold() for name in header[-count:]} == {row[0].casefold() for row in rows[1:]}:
        spans = np.s_[:1], np.s_[-count:], np.s_[1:-count]
    tables = [
        [header[span], *([name, *cells[span]] for name, *cells in rows[1:])] for span in spans
    ]
    return dict(zip(PARTS, (tables[0][1:], *tables[1:]), strict=True))


def _model(tables: dict[str, Rows]) -> HMM:
    if lacking := [part for part in PARTS if not tables.get(part)]:
        raise ValueError(f"there is no table under the heading {lacking[0]!r}")
    rows = tables["transitions"]
    count = len(rows) - _has_header(rows)
    side, top, transitions = _labelled(rows, count, count, "transitions")
    states = side or top
    transitions = transitions[:, _order(top, states, "the columns of transitions")]
    rows = tables["emissions"]
    is_by_symbol = rows[0][-count:] == states and [row[0] for row in rows[1:]] != states
    if is_by_symbol and {len(row) for row in rows[1:]} == {count + 1}:
        rows = list(map(list, zip(["", *states], *rows[1:], strict=True)))
    has_side = not is_amount(rows[-1][0]) or [row[0] for row in rows[-count:]] == states
    side, symbols, emissions = _labelled(rows, count, len(rows[-1]) - has_side, "emissions")
    emissions = emissions[_order(side, states := states or side, "the rows of emissions")]
    rows = tables["start"]
    if len(rows[-1]) < count or (len(rows) == count and not is_amount(rows[-1][0])):
        names, _, start = _labelled(rows, count, 1, "start")
    else:
        _, names, start = _labelled(rows, 1, count, "start")
    start = start.ravel()[_order(names, states, "the start")]
    return HMM(start, transitions, Categorical(emissions, _typed(symbols)), _typed(states))


def _has_header(rows: Rows) -> bool:
    """Of a square table, whose names may be numbers."""
    top, side = rows[0], [row[0] for row in rows[1:]]
    is_named_twice = len(rows) > 2 and top[1 - len(rows) :] == side and len(set(side)) == len(side)
    is_in_words = not all(map(is_amount, top[1:] or top))
    return (
        is_in_words
        or len(rows) > len(rows[-1])
        or (is_named_twice and all(map(str.isdecimal, side)))
    )


def _labelled(rows: Rows, height: int, width: int, part: str) -> tuple[Any, Any, Floats]:
    """The names of a table's rows and of its columns, or None; and its numbers."""
    if len(rows) not in (height, height + 1):
        raise ValueError(f"{part} needs {height} row(s) of numbers, not {len(rows)}")
    body = rows[-height:]
    for row in (row for row in body if len(row) != len(body[0]) or len(row) - width not in (0, 1)):
        raise ValueError(f"each row of {part} needs {width} number(s), unlike {' '.join(row)!r}")
    cells = [cell for row in body for cell in row[-width:]]
    values = amounts_in(cells, Notation(has_decimal_commas=any("," in c for c in cells)))[0]
    if not (is_number := np.isfinite(values)).all():
        raise ValueError(f"in {part}, {cells[is_number.argmin()]!r} is not a number")
    side = [row[0] for row in body] if len(body[0]) > width else None
    return side, rows[0][-width:] if len(rows) > height else None, values.reshape(height, width)


def _order(names: Any, states: Any, what: str) -> Any:
    """The positions of the `states` among these names; as they stand if either is lacking."""
    if not (names and states):
        return slice(None)
    if sorted(folded := list(map(str.casefold, names))) != sorted(map(str.casefold, states)):
        raise ValueError(f"{what} name {listing(names)}, but the states are {listing(states)}")
    return [folded.index(state.casefold()) for state in states]


def _typed(names: Any) -> Any:
    """Whole numbers, if all the names are."""
    numbers = [number(name) for name in names or ()]
    return numbers if names and all(type(each) is int for each in numbers) else names
