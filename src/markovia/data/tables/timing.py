"""The columns of a table that hold times."""

from collections.abc import Iterable

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.notes import option
from markovia.data.tables.columns import column_values
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Table, text_of
from markovia.data.time.spellings import RANKED, TYPED, Spellings, is_time, spellings
from markovia.data.time.values import TimeColumn, as_typed


def looks_like_times(table: Table, column: int) -> bool:
    """Whether a column has the type of dates, or its first cells are dates or times of day."""
    words = (text_of(cell).strip() for cell in table.first_cells(column))
    if present := [word for word in words if not _is_absent(table, word)]:
        return any(map(is_time, present[:2])) and 2 * sum(map(is_time, present)) > len(present)
    return (typed := table.typed(column)) is not None and typed.dtype.kind == "M"


def time_column(table: Table, column: int, date_order: str | None = None) -> TimeColumn:
    """One column of `sort_by`, with errors that name its cells."""
    if (column, date_order) not in table.spellings:
        table.spellings[column, date_order] = _spellings(table, column, date_order)
    read = table.spellings[column, date_order]

    def error(row: int, problem: str) -> ValueError:
        distinct, codes = table.cells(column)
        word = text_of(distinct[codes[row]]).strip()
        if TYPED in read.keys or _is_absent(table, word):
            return table.error(row, column, "the row has no time")
        return table.error(row, column, f"{word!r:.60} {problem}")

    remedy = f"pass {option('date_order', 'dmy')} or {option('date_order', 'mdy')}"
    return TimeColumn(table.names[column], read, error, remedy)


def time_columns(table: Table, names: Iterable[str], date_order: str | None) -> list[TimeColumn]:
    """All the columns of `sort_by`."""
    return [time_column(table, at, date_order) for at in table.select(names).values()]


def _is_absent(table: Table, word: str) -> bool:
    return word in table.notation.missing_words if table.notation else not word


def _spellings(table: Table, column: int, date_order: str | None) -> Spellings:
    if (levels := table.levels(column)) and levels.is_ordered:
        cells, ranks = table.cells(column), {name: at for at, name in enumerate(levels.labels)}
        keys = np.array([ranks.get(cell, np.nan) for cell in cells.distinct])
        return Spellings({RANKED: keys[cells.codes]})
    if (typed := table.typed(column)) is None:
        cells = table.cells(column)
        words = [cell if type(cell) is str else text_of(cell) for cell in cells.distinct]
        if 2 * sum(is_number(word.strip()) for word in words[:100]) <= len(words[:100]):
            return spellings(words, cells.codes, date_order)
        typed = column_values(table, [column], "numbers" if table.notation else None)
        if typed.dtype.kind in "OU":
            typed = np.where(is_missing(typed), np.array(None), typed).astype(np.float64)
    return as_typed(typed, table.time_zone(column))
