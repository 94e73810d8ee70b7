"""Parsing a square matrix from a table whose rows and columns may be labelled."""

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

_Positions: TypeAlias = dict[str, int]
"""The row, or the column, of each state."""

_ZEROS = ("", "-", "–", "—", ".")
_TOTAL = re.compile(r"(row |grand )?(totals?|sums?)|all|summe|gesamt|合计|总计", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


class MatrixTable:
    """A table's cells, split into the names of the states and their numbers."""

    def __init__(self, table: FileTable) -> None:
        if not table.n_rows:
            raise ValueError(f"{table.title} has no rows of data")
        self.table, self.texts = table, _cell_texts(table)
        top, side = self.texts[0].tolist(), self.texts[:, 0].tolist()
        has_top, has_side = _find_labels(self.texts)
        rows = self._positions(side, has_top, has_side)
        columns = self._positions(top, has_side, has_top)
        if has_top and has_side and len(rows) < 2 * len(columns):
            rows = self._aligned(rows, columns)
        if len(rows) != len(columns) or not rows:
            raise self._not_square(
                f"it has {len(rows):,} rows and {len(columns):,} columns of numbers, but a "
                "chain's table is square, with any names above it and on its left"
            )
        self.rows, self.columns = list(rows.values()), list(columns.values())
        names = list(columns if has_top else rows)
        self.states = Labels(map(int, names) if all(map(_INTEGER.fullmatch, names)) else names)

    def numbers(self, may_be_negative: bool) -> Floats:
        """(states, states) the value of each cell."""
        cells = Cells.of(self.texts[np.ix_(self.rows, self.columns)].ravel().tolist())
        parts = [part for text in cells.distinct for part in _fraction(text)]
        terms, ambiguous = (self.table.notation or Notation()).numbers(parts)
        with np.errstate(all="ignore"):
            values = np.divide(*np.array(terms, np.float64).reshape(-1, 2).T)
        decimal = f"may have decimals or thousands; state the decimal mark with {option('decimal')}"
        negative = f"is negative; for rates in continuous time pass {option('holds', 'rates')}"
        for wrong, problem in (
            (np.flatnonzero(~np.isfinite(values)), "is not a number"),
            ([] if ambiguous is None else [ambiguous // 2], decimal),
            ([] if may_be_negative else np.flatnonzero(values < 0), negative),
        ):
            if len(wrong):
                row, column = divmod(at := cells.first_row_of(wrong), len(self.states))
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

    def _positions(self, line: list[str], skipped: int, is_named: bool) -> _Positions:
        """The position of each state in the first row or column, without a final total."""
        names = line[skipped:] if is_named else list(map(str, range(len(line) - skipped)))
        positions = {name: at for at, name in enumerate(names, skipped)}
        if "" in positions:
            raise ValueError(f"{self.table.title}: a row or a column of the table has no name")
        if len(positions) < len(names):
            repeated = next(name for at, name in enumerate(names, skipped) if positions[name] != at)
            raise self._not_square(f"the state {repeated!r} is named twice")
        if len(names) > 1 and self._is_total(names[-1]):
            del positions[names[-1]]
        return positions

    def _is_total(self, name: str) -> bool:
        if name.casefold() == "all":  # pandas' name for margins, which are counts.
            return all(map(_INTEGER.fullmatch, self.texts[-1, 1:]))
        return bool(_TOTAL.fullmatch(name))

    def _aligned(self, rows: _Positions, columns: _Positions) -> _Positions:
        """The rows in the order of the columns."""
        names, aligned = list(columns), {}
        for name, at in rows.items():
            candidates = [name] if name in columns else [names[i] for i in matching(name, names)]
            if len(candidates) != 1:
                raise ValueError(f"{self._place(at)}: {UnknownNameError('state', name, names)}")
            aligned[candidates[0]] = at
        if absent := [name for name in names if name not in aligned]:
            raise ValueError(
                f"{self.table.title} has no row for {listing(absent)}; a state that is never left "
                "needs one too, with 1 in its own column"
            )
        if len(aligned) < len(rows):
            raise ValueError(f"{self.table.title} has two rows for one state")
        return {name: aligned[name] for name in names}


def _cell_texts(table: FileTable) -> Array:
    """Every cell as text, the headings too."""
    columns = map(table.cells, range(len(table.names)))
    texts = np.column_stack(
        [np.array([text_of(cell).strip() for cell in cells], object)[at] for cells, at in columns]
    )
    if table.headings is not None:
        texts = np.vstack((np.array([name.strip() for name in table.headings], object), texts))
    top = texts[0].tolist()
    if len(top) > 2 and not top[-1] and top[:-1] == texts[1:, 0].tolist():  # R writes no corner.
        texts[0] = ["", *top[:-1]]
    return texts


def _find_labels(texts: Array) -> tuple[bool, bool]:
    """Whether the first row holds names, and whether the first column does.

    Numeric names are recognised by being in both places, or by the table's shape.
    """
    top, side = texts[0].tolist(), texts[:, 0].tolist()
    is_distinct = len(set(top)) == len(top)
    if is_distinct and len(top) > 1 and set(top[1:]) == set(side[1:]):
        # Under a corner that is a number too, this may be a symmetric table of counts.
        integral = all(map(_INTEGER.fullmatch, top[1:]))
        if not is_number(top[0]) or (integral and not all(map(_INTEGER.fullmatch, texts[1:].flat))):
            return True, True
    has_top, has_side = (not all(map(_is_entry, line[1:])) for line in (top, side))
    has_top = has_top or (is_distinct and len(side) == len(top) - has_side + 1)
    return has_top, has_side or (not has_top and len(top) == len(side) + 1 and all(side))


def _fraction(text: str) -> tuple[str, str]:
    """A cell as a numerator and a denominator."""
    if text in _ZEROS:
        return "0", "1"
    if text.endswith(("%", "％")):
        return text[:-1].strip(), "100"
    numerator, line, denominator = text.partition("/")
    return (numerator.strip(), denominator.strip()) if line else (text, "1")


def _is_entry(text: str) -> bool:
    return all(map(is_number, _fraction(text)))
