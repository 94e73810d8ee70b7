"""The square of numbers in a table, and the names that stand round it."""

import re
from typing import TypeAlias

import numpy as np

from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels
from markovia.core.notes import on_command_line, option
from markovia.core.types import Array, Floats
from markovia.data.tables.notation import Notation, is_number
from markovia.data.tables.table import Cells, matching, text_of
from markovia.io.tables.table import FileTable

Places: TypeAlias = dict[str, int]
"""The row, or the column, of each state."""

_ZEROS = ("", "-", "–", "—", ".")
_TOTAL = re.compile(r"(row |grand )?(totals?|sums?)|all|summe|gesamt|合计|总计", re.IGNORECASE)
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


class Square:
    """A table's cells, parted into the names of the states and their numbers."""

    def __init__(self, table: FileTable) -> None:
        if not table.n_rows:
            raise ValueError(f"{table.title} has no rows of data")
        self.table, self.words = table, _words(table)
        top, side = self.words[0].tolist(), self.words[:, 0].tolist()
        has_top, has_side = _where_names_stand(self.words)
        rows, columns = self._places(side, has_top, has_side), self._places(top, has_side, has_top)
        if has_top and has_side and len(rows) < 2 * len(columns):
            rows = self._matched(rows, columns)
        if len(rows) != len(columns) or not rows:
            raise self._not_square(
                f"it has {len(rows):,} rows and {len(columns):,} columns of numbers, but a "
                "chain's table is square, with any names above it and on its left"
            )
        self.rows, self.columns = list(rows.values()), list(columns.values())
        names = list(columns if has_top else rows)
        self.states = Labels(map(int, names) if all(map(_WHOLE.fullmatch, names)) else names)

    def numbers(self, may_be_negative: bool) -> Floats:
        """(states, states) the value of each cell."""
        cells = Cells.of(self.words[np.ix_(self.rows, self.columns)].ravel().tolist())
        parts = [part for word in cells.distinct for part in _fraction(word)]
        found, doubt = (self.table.spelling or Notation()).numbers(parts)
        with np.errstate(all="ignore"):
            values = np.divide(*np.array(found, np.float64).reshape(-1, 2).T)
        decimal = f"may have decimals or thousands; state the decimal mark with {option('decimal')}"
        negative = f"is negative; for rates in continuous time pass {option('holds', 'rates')}"
        for wrong, problem in (
            (np.flatnonzero(~np.isfinite(values)), "is not a number"),
            ([] if doubt is None else [doubt // 2], decimal),
            ([] if may_be_negative else np.flatnonzero(values < 0), negative),
        ):
            if len(wrong):
                row, column = divmod(at := cells.first_of(wrong), len(self.states))
                place = f"{self._place(self.rows[row])}, column {self.states[column]!r}"
                raise ValueError(f"{place}: {cells.distinct[cells.codes[at]]!r:.60} {problem}")
        return np.asarray(values[cells.codes].reshape(len(self.states), -1))

    def _not_square(self, problem: str) -> ValueError:
        reader = option("holds", "edges") if on_command_line.get() else "read_edges"
        return ValueError(
            f"{self.table.title}: {problem}. For sequences of states, fit a chain first; "
            f"for a list of edges, use {reader}"
        )

    def _place(self, row: int) -> str:
        return f"{self.table.title}, {self.table.place(row - (self.table.headings is not None))}"

    def _places(self, line: list[str], skipped: int, is_named: bool) -> Places:
        """Where each state stands along the first row or column, without a closing total."""
        names = line[skipped:] if is_named else list(map(str, range(len(line) - skipped)))
        places = {name: at for at, name in enumerate(names, skipped)}
        if "" in places:
            raise ValueError(f"{self.table.title}: a row or a column of the table has no name")
        if len(places) < len(names):
            twice = next(name for at, name in enumerate(names, skipped) if places[name] != at)
            raise self._not_square(f"the state {twice!r} is named twice")
        if len(names) > 1 and self._is_total(names[-1]):
            del places[names[-1]]
        return places

    def _is_total(self, name: str) -> bool:
        if name.casefold() == "all":  # pandas' name for margins, which are counts.
            return all(map(_WHOLE.fullmatch, self.words[-1, 1:]))
        return bool(_TOTAL.fullmatch(name))

    def _matched(self, rows: Places, columns: Places) -> Places:
        """The rows in the order of the columns."""
        names, found = list(columns), {}
        for name, at in rows.items():
            alike = [name] if name in columns else [names[i] for i in matching(name, names)]
            if len(alike) != 1:
                raise ValueError(f"{self._place(at)}: {UnknownNameError('state', name, names)}")
            found[alike[0]] = at
        if absent := [name for name in names if name not in found]:
            raise ValueError(
                f"{self.table.title} has no row for {listing(absent)}; a state that is never left "
                "needs one too, with 1 in its own column"
            )
        if len(found) < len(rows):
            raise ValueError(f"{self.table.title} has two rows for one state")
        return {name: found[name] for name in names}


def _words(table: FileTable) -> Array:
    """Every cell as text, the headings too."""
    columns = map(table.cells, range(len(table.names)))
    words = np.column_stack(
        [np.array([text_of(cell).strip() for cell in cells], object)[at] for cells, at in columns]
    )
    if table.headings is not None:
        words = np.vstack((np.array([name.strip() for name in table.headings], object), words))
    top = words[0].tolist()
    if len(top) > 2 and not top[-1] and top[:-1] == words[1:, 0].tolist():  # R writes no corner.
        words[0] = ["", *top[:-1]]
    return words


def _where_names_stand(words: Array) -> tuple[bool, bool]:
    """Whether the first row holds names, and whether the first column does.

    Names that are numbers show themselves by standing in both places, or by the table's shape.
    """
    top, side = words[0].tolist(), words[:, 0].tolist()
    is_distinct = len(set(top)) == len(top)
    if is_distinct and len(top) > 1 and set(top[1:]) == set(side[1:]):
        # Under a corner that is a number too, this may be a symmetric table of counts.
        is_whole = all(map(_WHOLE.fullmatch, top[1:]))
        if not is_number(top[0]) or (is_whole and not all(map(_WHOLE.fullmatch, words[1:].flat))):
            return True, True
    has_top, has_side = (not all(map(_is_entry, line[1:])) for line in (top, side))
    has_top = has_top or (is_distinct and len(side) == len(top) - has_side + 1)
    return has_top, has_side or (not has_top and len(top) == len(side) + 1 and all(side))


def _fraction(word: str) -> tuple[str, str]:
    """A cell as a numerator and a denominator."""
    if word in _ZEROS:
        return "0", "1"
    if word.endswith(("%", "％")):
        return word[:-1].strip(), "100"
    above, line, below = word.partition("/")
    return (above.strip(), below.strip()) if line else (word, "1")


def _is_entry(word: str) -> bool:
    return all(map(is_number, _fraction(word)))
