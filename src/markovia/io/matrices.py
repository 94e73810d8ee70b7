"""Chains from files: a labelled square table, or a list of edges."""

from pathlib import Path
from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.edges import edge_columns
from markovia.core.checks import PRINT_ROUNDING
from markovia.core.errors import UnknownNameError, listing
from markovia.core.labels import Labels, is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Floats
from markovia.data.tables.columns import column_values
from markovia.data.tables.layout import Layout, Names
from markovia.io.matrix_files import MatrixTable
from markovia.io.streams import PathLike
from markovia.io.tables.reading import open_table
from markovia.io.tables.table import FileTable

CONTENTS = ("probabilities", "columns", "counts", "rates")

_UNORDERED = Layout(wide=True)
"""Rows that are not steps in time, so that an empty one is no missing step."""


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
    cells = MatrixTable(_open(path, _UNORDERED, {**form, "header": False}))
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
    if form.get("separator") or (len(table.names) > 1 and table.fixed_layout is None):
        return table
    if not Path(path).is_file():  # A stream cannot be read twice.
        raise ValueError(f"{table.title} has no columns; try {option('separator', 'space')}")
    return open_table(path, layout, **{**form, "separator": "space"})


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
    if not table.n_rows:
        raise ValueError(f"{table.title} has no rows of data")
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
            raise table.error(
                int(valid.argmin()), indices[2], "a weight must be a number, at least 0"
            )
    chain = MarkovChain.from_edges(edges, directed=directed, damping=damping)
    is_guessed = table.headings is not None and not layout.columns and "header" not in form
    if is_guessed and not set(table.names[:2]).isdisjoint(chain.states):
        raise ValueError(
            f"{table.title}: the first row, {listing(table.names)}, may be an edge or the header; "
            f"say which with {option('header')}"
        )
    return chain
