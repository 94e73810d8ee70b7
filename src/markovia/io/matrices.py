"""Chains from files: a labelled square table, or a list of edges."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.chain.by_period import PeriodChain
from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import edge_columns
from markovia.chain.uses.ratings import completed, is_margin, needs_no_row
from markovia.core.checks import PRINT_ROUNDING
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels, is_missing
from markovia.core.notes import on_command_line, option
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data.tables.columns import column_values
from markovia.data.tables.formulas import unescaped
from markovia.data.tables.layout import Layout, Names
from markovia.data.tables.notation import amounts_in, is_amount, is_number
from markovia.data.tables.table import Cells, matching, text_of
from markovia.io.streams import PathLike, local_path
from markovia.io.tables.reading import open_table
from markovia.io.tables.table import FileTable

CONTENTS = ("probabilities", "columns", "counts", "rates")
_UNORDERED = Layout(wide=True)
"""Rows that are not steps in time, so that an empty one is no missing step."""
_PERIOD = re.compile(r"period|cycle|step|year|quarter|month|week|age|time|tenure", re.IGNORECASE)
_NUMBERED = re.compile(r"\D*(\d{1,4})(?: ?(?:-|–|to) ?([1-9]\d{0,3}))?\D*")
_is_bracketed = re.compile(r"(\([\d.,%]+\))?").fullmatch
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def read_chain(
    path: PathLike, holds: str = "probabilities", *, withdrawn: str | None = None, **form: Any
) -> Any:
    """The chain in a square table, with transitions from each row's state to each column's.

    States may be named in the first row or column, both or neither. A cell is a decimal, a
    percentage or a fraction such as 1/3; a blank or a dash is 0. Default, death and withdrawn
    ratings need no row. Matrices one below another, with a first column such as "period" or
    "year" that tells them apart, give a `PeriodChain`.

    Args:
        holds: "probabilities", "columns" (probabilities whose columns sum to 1), "counts", or
            "rates", which gives a `ContinuousChain`.
        withdrawn: "redistribute" or "keep" a column such as NR, as in `rating_chain`.
        form: `encoding`, `sheet`, `separator` and `decimal`, as for `read`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "weather.csv")).write_text("sun,rain\\n1/2,50%\\n1,0")
    ...     read_chain(path).transitions.tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    if holds not in CONTENTS:
        raise UnknownNameError("kind of table", holds, CONTENTS)
    table = open_grid(path, form)
    texts, chains = cell_texts(table), []
    periods = _periods(texts) if holds != "rates" else {}
    # Agencies print standard deviations in brackets, in a row below each rating's.
    whole = np.flatnonzero([not all(map(_is_bracketed, row)) for row in texts])
    for name, (rows, n_steps) in (periods or {"": (whole, 1)}).items():
        own = texts[rows, 1:] if periods else _names_first(texts[rows])
        states, matrix = _square(table, own, rows, holds)
        try:
            chains += [_chain(matrix, states, holds, withdrawn)] * n_steps
        except ValueError as error:
            raise ValueError(
                f"{table.title}{name and f', {texts[0, 0]} {name}'}: {error}"
            ) from None
    return PeriodChain(chains) if periods else chains[0]


def _chain(matrix: Floats, states: Labels, holds: str, withdrawn: str | None) -> Any:
    if holds == "rates":
        return ContinuousChain(matrix, states)
    matrix = matrix.T if holds == "columns" else matrix
    if holds != "counts":
        has_row = matrix.any(axis=1) | np.array([not needs_no_row(state) for state in states])
        _check_row_sums(matrix, has_row, states, holds == "columns")
    sums = matrix.sum(axis=1, keepdims=True)
    is_scaled = holds == "counts" or sums.max() > 2
    return completed(matrix / np.where(is_scaled & (sums > 0), sums, 1), states, withdrawn)


def _periods(texts: Array) -> dict[str, tuple[Ints, int]]:
    """If the table has several matrices: the header and the rows of each, and its steps."""
    if not _PERIOD.fullmatch(texts[0, 0]) or len(set(texts[1:, 1])) == len(texts) - 1:
        return {}
    names = texts[np.maximum.accumulate(np.arange(len(texts)) * (texts[:, 0] != "")), 0]
    steps = dict.fromkeys(names[1:], 1)
    bands = {n: (int(m[1]), int(m[2] or m[1])) for n in steps if (m := _NUMBERED.fullmatch(n))}
    if len(bands) == len(steps) and all(first <= last for first, last in bands.values()):
        steps = dict.fromkeys(sorted(steps, key=bands.__getitem__), 1)
        for name, following in pairwise(steps):
            (first, last), after = bands[name], bands[following][0]
            if after == first or after - last not in (0, 1):
                raise ValueError(
                    f"{following!r} does not follow on from {name!r}; a {texts[0, 0]} is one "
                    "step, or a band of them such as 60-64"
                )
            steps[name] = after - first
    return {n: (np.append(0, np.flatnonzero(names[1:] == n) + 1), k) for n, k in steps.items()}


def open_grid(path: PathLike, form: dict[str, Any]) -> FileTable:
    """A table whose rows are no steps in time."""
    return _open(path, _UNORDERED, form)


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


def _check_row_sums(matrix: Floats, has_row: Bools, states: Labels, is_transposed: bool) -> None:
    """Rows must all sum to 1, or all to 100."""
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    expected = 100 if abs(np.median(rows[has_row] if has_row.any() else rows) - 100) < 10 else 1
    if not (wrong := has_row & (np.abs(rows / expected - 1) > PRINT_ROUNDING)).any():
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


def _square(table: FileTable, texts: Array, places: Ints, holds: str) -> tuple[Labels, Floats]:
    """The states that some rows of a table name, and their numbers (states, states) in order."""
    has_top, has_side = _find_labels(texts)
    rows, columns = _positions(texts, has_top, has_side), _positions(texts.T, has_side, has_top)
    names = [name for name, _ in (columns if has_top else rows)]

    def error(row: int, problem: str) -> ValueError:
        place = table.place(places[row] - (table.headings is not None))
        return ValueError(f"{table.title}, {place}{problem}")

    if has_top and has_side and len(dict(rows)) == len(rows) < 2 * len(columns):
        column_of = {}
        for name, row in rows:
            if len(same := [names.index(name)] if name in names else matching(name, names)) != 1:
                raise error(row, f": {UnknownNameError('state', name, names)}")
            column_of[name, row] = same[0]
        for at in {*range(len(names))} - {*column_of.values()}:
            if needs_no_row(names[at]) and holds != "columns":
                rows.append((names[at], len(texts)))  # A row of blanks.
                column_of[rows[-1]] = at
        texts = np.vstack((texts, np.full(texts.shape[1], "", object)))
        if absent := [names[at] for at in sorted({*range(len(names))} - {*column_of.values()})]:
            raise ValueError(
                f"{table.title} has no row for {listing(absent)}; a state that is never left "
                "needs one too, with 1 in its own column"
            )
        rows.sort(key=column_of.__getitem__)
    if not len(rows) == len(columns) == len(dict(rows).keys() - {""}) == len({*names} - {""}) > 0:
        reader = option("holds", "edges") if on_command_line.get() else "read_edges"
        raise ValueError(
            f"{table.title}: it has {len(rows):,} rows and {len(columns):,} columns of numbers, "
            "but a chain's table is square, with any names above it and on its left, each once. "
            f"For sequences of states, fit a chain first; for a list of edges, use {reader}"
        )
    states = Labels(map(int, names) if all(map(_INTEGER.fullmatch, names)) else names)
    at_rows, at_columns = ([at for _, at in line] for line in (rows, columns))
    cells = Cells.of(texts[np.ix_(at_rows, at_columns)].ravel().tolist())
    values, ambiguous = amounts_in(cells.distinct, table.notation)
    decimal = f"may have decimals or thousands; state the decimal mark with {option('decimal')}"
    negative = f"is negative; for rates in continuous time pass {option('holds', 'rates')}"
    for wrong, problem in (
        (np.flatnonzero(~np.isfinite(values)), "is not a number"),
        ([] if ambiguous is None else [ambiguous], decimal),
        ([] if holds == "rates" else np.flatnonzero(values < 0), negative),
    ):
        if len(wrong):
            row, column = divmod(at := cells.first_row_of(wrong), len(states))
            cell = cells.distinct[cells.codes[at]]
            raise error(at_rows[row], f", column {states[column]!r}: {cell!r:.60} {problem}")
    return states, values[cells.codes].reshape(len(states), -1)


def _positions(texts: Array, first: int, is_named: bool) -> list[tuple[str, int]]:
    """The name and position of each row from `first` on, without a margin at either end."""
    rows = [(texts[at, 0] if is_named else str(at - first), at) for at in range(first, len(texts))]
    if len(rows) > 1 and is_margin(rows[0][0]):
        del rows[0]
    name = rows[-1][0] if len(rows) > 1 else ""
    # "All" is pandas' name for margins, which are counts.
    is_all = name.casefold() == "all" and all(map(_INTEGER.fullmatch, texts[-1, 1:]))
    return rows[:-1] if is_all or is_margin(name) else rows


def cell_texts(table: FileTable) -> Array:
    """Every cell as text, the headings too."""
    columns = map(table.cells, range(len(table.names)))
    texts = np.column_stack(
        [
            np.array([unescaped(text_of(c).strip()) for c in cells], object)[at]
            for cells, at in columns
        ]
    )
    if table.headings is not None:
        texts = np.vstack((np.array([unescaped(h.strip()) for h in table.headings], object), texts))
    return texts


def lack_numbers(texts: Array) -> Bools:
    """(columns,) which have none below the first row."""
    return np.array([not any(map(is_amount, filter(None, cells))) for cells in texts[1:].T], bool)


def _names_first(texts: Array) -> Array:
    """With any column of the states' names first, and without columns of remarks."""
    top = texts[0].tolist()
    if len(top) > 2 and not top[-1] and top[:-1] == texts[1:, 0].tolist():  # R writes no corner.
        texts[0] = top = ["", *top[:-1]]
    words = np.flatnonzero(lack_numbers(texts)).tolist()
    if sides := [at for at in words if len(names := {*texts[1:, at]}) > 1 and names < {*top}]:
        remarks = {at for at in words if top[at] not in texts[1:, sides[0]] and any(texts[1:, at])}
        return texts[
            :, [sides[0], *(at for at in range(len(top)) if at not in {sides[0], *remarks})]
        ]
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
    has_top, has_side = (not all(map(is_amount, line[1:])) for line in (top, side))
    has_top = has_top or (is_distinct and len(side) == len(top) - has_side + 1)
    return has_top, has_side or (not has_top and len(top) == len(side) + 1 and all(side))
