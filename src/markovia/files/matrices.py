"""Chains from files: a labelled square table, or a list of edges."""

import re
from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.model import MarkovChain
from markovia.core.checks import PRINT_ROUNDING
from markovia.core.labels import Labels, is_missing, listing, unknown_name
from markovia.core.notes import option
from markovia.core.types import Array, Floats
from markovia.files.reading import open_table
from markovia.files.streams import PathLike
from markovia.files.table import FileTable
from markovia.sequences.columns import column_values
from markovia.sequences.layout import Layout, Names
from markovia.sequences.spelling import Spelling, is_number
from markovia.sequences.table import Cells, matching, text_of

CONTENTS = ("probabilities", "columns", "counts", "rates")

_ZEROS = ("", "-", "–", "—", ".")
_TOTAL = re.compile(r"(row |grand )?(totals?|sums?)|all|summe|gesamt|合计|总计", re.IGNORECASE)
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")


def read_chain(path: PathLike, holds: str = "probabilities", **form: Any) -> Any:
    """The chain in a square table: a row for each state that is left, a column for each entered.

    Names may stand above the columns, before the rows, both or neither. A cell is a decimal, a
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
        raise unknown_name("kind of table", holds, CONTENTS)
    grid = _Grid(open_table(path, **{**form, "header": False}))
    states, matrix = grid.states, grid.numbers(may_be_negative=holds == "rates")
    try:
        if holds == "rates":
            return ContinuousChain(matrix, states)
        if holds != "counts":
            matrix = matrix.T if holds == "columns" else matrix
            _check_totals(matrix, states, holds == "columns")
            if matrix.sum() < 2 * len(matrix):
                return MarkovChain(matrix, states)
        return MarkovChain.from_counts(matrix, states)
    except ValueError as error:
        raise ValueError(f"{grid.table.title}: {error}") from None


def _check_totals(matrix: Floats, states: Labels, is_turned: bool) -> None:
    """Rows must all sum to 1, or all to 100."""
    rows, columns = matrix.sum(axis=1), matrix.sum(axis=0)
    whole = 100 if abs(np.median(rows) - 100) < 10 else 1
    if not (wrong := np.abs(rows / whole - 1) > PRINT_ROUNDING).any():
        return
    if any(np.allclose(columns, total, PRINT_ROUNDING, 0) for total in (1, 100)):
        line, holds = ("rows", "probabilities") if is_turned else ("columns", "columns")
        raise ValueError(f"it is the {line} that sum to 1, so pass {option('holds', holds)}")
    raise ValueError(
        f"the probabilities from {states[wrong.argmax()]!r} sum to {rows[wrong.argmax()]:.6g}, "
        f"not {whole}; {option('holds', 'counts')} divides each row by its total"
    )


class _Grid:
    """A table's cells, parted into the names of the states and the square of numbers."""

    def __init__(self, table: FileTable) -> None:
        if not table.n_rows:
            raise ValueError(f"{table.title} has no rows of data")
        self.table, self.spelling = table, table.spelling or Spelling()
        columns = map(table.cells, range(len(table.names)))
        words = [np.array([text_of(c).strip() for c in cells], object)[at] for cells, at in columns]
        self.words, self.above = np.column_stack(words), int(table.headings is not None)
        if table.headings is not None:
            self.words = np.vstack(
                (np.array([h.strip() for h in table.headings], object), self.words)
            )
        top, side = self.words[0].tolist(), self.words[:, 0].tolist()
        if len(top) > 2 and not top[-1] and top[:-1] == side[1:]:  # R writes no corner.
            self.words[0] = top = ["", *top[:-1]]
        # Names that are numbers show themselves by standing in both places, or by the shape.
        mirrored = len(set(top)) == len(top) > 1 and set(top[1:]) == set(side[1:])
        both = mirrored and (not is_number(top[0]) or all(map(_WHOLE.fullmatch, top[1:])))
        both = both and (
            not is_number(top[0]) or not all(map(_WHOLE.fullmatch, self.words[1:].flat))
        )
        has_top, has_side = (both or not all(map(_is_entry, line[1:])) for line in (top, side))
        if not has_top and len(side) == len(top) - has_side + 1 and len(set(top)) == len(top):
            has_top = True
        has_side = has_side or (not has_top and len(top) == len(side) + 1 and all(side))
        rows, columns_at = self._named(side, has_top, has_side), self._named(top, has_side, has_top)
        if has_top and has_side:
            rows, columns_at = self._matched(rows, columns_at)
        if len(rows) != len(columns_at) or not rows:
            raise ValueError(
                f"{table.title} has {len(rows):,} rows and {len(columns_at):,} columns of numbers, "
                "but a chain's table is square. For a sequence of states, fit a chain first; "
                "a list of edges has a reader of its own"
            )
        self.rows, self.columns = list(rows.values()), list(columns_at.values())
        names = list(columns_at if has_top else rows)
        is_whole = all(_WHOLE.fullmatch(name) for name in names)
        self.states = Labels(map(int, names) if is_whole else names)

    def _named(self, line: list[str], skipped: int, is_named: bool) -> dict[str, int]:
        """Where each state stands along the first row or column, without a closing total."""
        names = line[skipped:] if is_named else list(map(str, range(len(line) - skipped)))
        places = {name: at for at, name in enumerate(names, skipped)}
        if "" in places or len(places) < len(names):
            twice = next(name for name in names if not name or names.count(name) > 1)
            problem = f"the state {twice!r} is named twice" if twice else "a state has no name"
            raise ValueError(f"{self.table.title}: {problem}")
        if is_named and len(names) > 1 and _TOTAL.fullmatch(names[-1]):
            if names[-1].casefold() != "all" or not self._is_state_called_all():
                del places[names[-1]]
        return places

    def _is_state_called_all(self) -> bool:
        """pandas calls its margins All. They are counts, where a state's row would hold fractions."""
        return not all(map(_WHOLE.fullmatch, self.words[-1, 1:]))

    def _matched(
        self, rows: dict[str, int], columns: dict[str, int]
    ) -> tuple[dict[str, int], dict[str, int]]:
        """The rows in the order of the columns."""
        names, found = list(columns), {}
        for name, at in rows.items():
            if (
                len(
                    alike := [name]
                    if name in columns
                    else [names[i] for i in matching(name, names)]
                )
                != 1
            ):
                error = unknown_name("state", name, names)
                raise ValueError(
                    f"{self.table.title}, {self.table.place(at - self.above)}: {error}"
                )
            found[alike[0]] = at
        if absent := [name for name in names if name not in found]:
            raise ValueError(
                f"{self.table.title} has no row for {listing(absent)}; a state that is never left "
                "needs one too, with 1 in its own column"
            )
        if len(found) < len(rows):
            raise ValueError(f"{self.table.title} has two rows for one state")
        return {name: found[name] for name in names}, columns

    def numbers(self, may_be_negative: bool) -> Floats:
        """(states, states) the value of each cell."""
        cells = Cells.of(self.words[np.ix_(self.rows, self.columns)].ravel().tolist())
        parts = [part for word in cells.distinct for part in _fraction(word)]
        found, doubt = self.spelling.numbers(parts)
        with np.errstate(all="ignore"):
            values = np.divide(*np.array(found, np.float64).reshape(-1, 2).T)
        decimal = f"may have decimals or thousands; state the decimal mark with {option('decimal')}"
        for wrong, problem in (
            (np.flatnonzero(~np.isfinite(values)), "is not a number"),
            ([] if doubt is None else [doubt // 2], decimal),
            ([] if may_be_negative else np.flatnonzero(values < 0), _negative()),
        ):
            if len(wrong):
                row, column = divmod(at := cells.first_of(wrong), len(self.states))
                place = f"{self.table.place(self.rows[row] - self.above)}"
                word = cells.distinct[cells.codes[at]]
                raise ValueError(
                    f"{self.table.title}, {place}, column {self.states[column]!r}: "
                    f"{word!r:.60} {problem}"
                )
        return np.asarray(values[cells.codes].reshape(len(self.states), -1))


def _negative() -> str:
    return f"is negative; for rates in continuous time pass {option('holds', 'rates')}"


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
        columns: the source, the target and perhaps the weight; by default the file's own.
        form: as for `read`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "links.csv")).write_text("from,to\\na,b\\nb,c")
    ...     read_edges(path, directed=False).stationary().tolist()
    [0.25, 0.5, 0.25]
    """
    layout = Layout().updated(columns=columns)
    table = open_table(path, layout, **form)
    places = list(table.select(layout.columns).values()) or list(range(len(table.names)))
    if len(places) not in (2, 3) or not table.n_rows:
        raise ValueError(
            f"{table.title} must have rows of source, target and perhaps weight; "
            f"{option('columns')} picks them from {listing(table.names)}"
        )
    ends = column_values(table, places[:2], "symbols")
    edges: dict[str, Array] = {"source": ends[::2], "target": ends[1::2]}
    if (gaps := is_missing(ends)).any():
        row, side = divmod(int(gaps.argmax()), 2)
        raise table.error(row, places[side], "an edge needs both of its states")
    if places[2:]:
        edges["weight"] = weights = column_values(table, places[2:], "numbers").astype(np.float64)
        if not (sound := np.isfinite(weights) & (weights >= 0)).all():
            raise table.error(
                int(sound.argmin()), places[2], "a weight must be a number, at least 0"
            )
    chain = MarkovChain.from_edges(edges, directed=directed, damping=damping)
    is_guessed = table.headings is not None and not layout.columns and "header" not in form
    if is_guessed and not set(table.names[:2]).isdisjoint(chain.states):
        raise ValueError(
            f"{table.title}: the first row, {listing(table.names)}, may be an edge or the header; "
            f"say which with {option('header')}"
        )
    return chain
