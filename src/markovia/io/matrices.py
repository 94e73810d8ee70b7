"""Chains from files: a labelled square table, or a list of edges."""

import re
from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import edge_columns
from markovia.core.checks import PRINT_ROUNDING
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels, is_missing
from markovia.core.notes import on_command_line, option
from markovia.core.types import Array, Floats
from markovia.data.tables.columns import column_values
from markovia.data.tables.formulas import unescaped
from markovia.data.tables.layout import Layout, Names
from markovia.data.tables.notation import Notation, is_number
from markovia.data.tables.table import Cells, matching, text_of
from markovia.io.streams import PathLike, local_path
from markovia.io.tables.reading import open_table
from markovia.io.tables.table import FileTable

CONTENTS = ("probabilities", "columns", "counts", "rates")
_UNORDERED = Layout(wide=True)
"""Rows that are not steps in time, so that an empty one is no missing step."""
_ZEROS = ("", "-", "–", "—", ".")
_TOTAL = re.compile(r"(row |grand )?(totals?|sums?)|all|summe|gesamt|合计|总计", re.IGNORECASE)
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def read_chain(path: PathLike, holds: str = "probabilities", **form: Any) -> Any:
    """The chain in a square table, with transitions from each row's state to each column's.

    States may be named in the first row or column, both or neither. A cell is a decimal, a
    percentage or a fraction such as 1/3; a blank or a dash is 0.

    Args:
        holds: "probabilities", "columns" (probabilities whose columns sum to 1), "counts", or
            "rates", which gives a `ContinuousChain`.
        form: `encoding`, `sheet`, `separator` and `decimal`, as for `read`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "weather.csv")).write_text("sun,rain\\n1/2,50%\\n1,0")
    ...     read_chain(path).transitions.tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    if holds not in CONTENTS:
        raise UnknownNameError("kind of table", holds, CONTENTS)
    cells = _MatrixTable(_open(path, _UNORDERED, {**form, "header": False}))
    states, matrix = cells.states, cells.numbers(may_be_negative=holds == "rates")
    try:
        if holds == "rates":
            return ContinuousChain(matrix, states)
        if holds != "counts":
            matrix = matrix.T if holds == "columns" else matrix
            _check_row_sums(matrix, states, holds == "columns")
            if matrix.sum() < 2 * len(matrix):
                return MarkovChain(matrix, states)
        return MarkovChain.from_counts(matrix, states)
    except ValueError as error:
        raise ValueError(f"{cells.table.title}: {error}") from None


def _open(path: PathLike, layout: Layout, form: dict[str, Any]) -> FileTable:
    """A chain needs several columns, so a table of one is read again, separated by spaces."""
    table = open_table(path, layout, **form)
    if not form.get("separator") and (len(table.names) < 2 or table.fixed_layout is not None):
        if not local_path(path).is_file():  # A stream cannot be read twice.
            raise ValueError(f"{table.title} has no columns; try {option('separator', 'space')}")
        table = open_table(path, layout, **{**form, "separator": "space"})
    if not table.n_rows:
        raise ValueError(f"{table.title} has no rows of data")
    return table


def _check_row_sums(matrix: Floats, states: Labels, is_transposed: bool) -> None:
    """Rows must all sum to 1, or all to 100."""
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    expected = 100 if abs(np.median(rows) - 100) < 10 else 1
    if not (wrong := np.abs(rows / expected - 1) > PRINT_ROUNDING).any():
        return
    if any(np.allclose(columns, total, PRINT_ROUNDING, 0) for total in (1, 100)):
        line, holds = ("rows", "probabilities") if is_transposed else ("columns", "columns")
        raise ValueError(f"it is the {line} that sum to 1, so pass {option('holds', holds)}")
    raise ValueError(
        f"the probabilities from {states[wrong.argmax()]!r} sum to {rows[wrong.argmax()]:.6g}, "
        f"not {expected}; {option('holds', 'counts')} divides each row by its total"
    )


def read_edges(
    path: PathLike,
    columns: Names = None,
    *,
    directed: bool = True,
    damping: float = 1.0,
    **form: Any,
) -> MarkovChain:
    """The random walk on a file of edges, as `MarkovChain.from_edges` makes it.

    Args:
        columns: the source, the target and perhaps the weight; by default those with such
            names, or else all, in that order.
        form: as for `read`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "links.csv")).write_text("from,to\\na,b\\nb,c")
    ...     read_edges(path, directed=False).stationary().tolist()
    [0.25, 0.5, 0.25]
    """
    layout = _UNORDERED.updated(columns=columns)
    table = _open(path, layout, form)
    indices = list(table.select(layout.columns).values()) or edge_columns(table.names)
    if len(indices) not in (2, 3):
        raise ValueError(
            f"{table.title} must have rows of source, target and perhaps weight; "
            f"{option('columns')} picks them from {listing(table.names)}"
        )
    endpoints = column_values(table, indices[:2], "symbols")
    edges: dict[str, Array] = {"source": endpoints[::2], "target": endpoints[1::2]}
    if (missing := is_missing(endpoints)).any():
        row, side = divmod(int(missing.argmax()), 2)
        raise table.error(row, indices[side], "an edge needs both of its states")
    if indices[2:]:
        edges["weight"] = weights = column_values(table, indices[2:], "numbers").astype(np.float64)
        if not (valid := np.isfinite(weights) & (weights >= 0)).all():
            row = int(valid.argmin())
            raise table.error(row, indices[2], "a weight must be a number, at least 0")
    chain = MarkovChain.from_edges(edges, directed=directed, damping=damping)
    is_guessed = table.headings is not None and not layout.columns and "header" not in form
    if is_guessed and not set(table.names[:2]).isdisjoint(chain.states):
        raise ValueError(
            f"{table.title}: the first row, {listing(table.names)}, may be an edge or the header; "
            f"say which with {option('header')}"
        )
    return chain


class _MatrixTable:
    """A table's cells, split into the names of the states and their numbers."""

    def __init__(self, table: FileTable) -> None:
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

    def _positions(self, line: list[str], skipped: int, is_named: bool) -> dict[str, int]:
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

    def _aligned(self, rows: dict[str, int], columns: dict[str, int]) -> dict[str, int]:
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
        [
            np.array([unescaped(text_of(c).strip()) for c in cells], object)[at]
            for cells, at in columns
        ]
    )
    if table.headings is not None:
        texts = np.vstack(
            (np.array([unescaped(name.strip()) for name in table.headings], object), texts)
        )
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
    terms = ([term for text in line[1:] for term in _fraction(text)] for line in (top, side))
    has_top, has_side = (not all(map(is_number, line)) for line in terms)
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
