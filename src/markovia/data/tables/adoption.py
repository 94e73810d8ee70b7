"""Which columns hold the time of the rows, where the user has named none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovia.core.notes import note, option
from markovia.core.types import Array, Ints
from markovia.data.tables.dates import CLOCK, AmbiguousDate, UnreadableDate, is_time
from markovia.data.tables.table import Table, name_key, text_of
from markovia.data.tables.timing import RANKED, TimeColumn
from markovia.data.time.codes import FIRST_YEAR, LAST_YEAR, codings
from markovia.data.time.order import across_midnight
from markovia.data.time.steps import ROW

_is_name_of_time = re.compile(
    r"(?:trade|trading|obs|observation|event|report)?(?:date|time|datetime|timestamp|day|month)"
    r"|ds|dt|ts|t|period|week|quarter|yearmonth|yyyymm(?:dd)?|datum|fecha|日期|时间"
).fullmatch
_is_name_of_attribute = re.compile(
    r"birth|born|^dob|origin|expir|matur|due|since|signup|join|regist|hire|last|next|first|updat"
).search
_CALENDAR = (
    "year|yr|yyyy",
    "month|mon?|mm|quarter|qtr|week",
    "day|dy|dd",
    "hour|hr|hh",
    "minute|min",
)


class Grouping(NamedTuple):
    """A table's rows by sequence, and within each as they stand."""

    rows: Ints | None
    """None if each sequence's rows follow one another."""
    offsets: Ints

    def of(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]

    def moves(self, column: Array) -> tuple[int, int]:
        """How often a column rises from one row of a sequence to the next, and how often falls."""
        column = self.of(column)
        rises, falls = column[1:] > column[:-1], column[1:] < column[:-1]
        rises[self.offsets[1:-1] - 1] = falls[self.offsets[1:-1] - 1] = False
        return np.count_nonzero(rises), np.count_nonzero(falls)


class _Candidate(NamedTuple):
    column: TimeColumn
    keys: Array
    rises: int
    falls: int

    @property
    def name(self) -> str:
        return name_key(self.column.table.names[self.column.column])

    @property
    def runs_one_way(self) -> bool:
        return 20 * min(self.rises, self.falls) <= self.rises + self.falls


def adopted(
    table: Table, unnamed: Sequence[int], grouping: Grouping, date_order: str | None
) -> list[TimeColumn]:
    """Those of the `unnamed` columns that evidently are the rows' time, as `sort_by` names them."""
    dates, clocks = [], []
    for at in unnamed:
        if looks_like_times(table, at) or _is_coded_date(table, at):
            column = TimeColumn(table, at, date_order)
            name, keys = next(iter(column.read.keys.items()))
            keys = keys[column.codes]
            if name == CLOCK:
                clocks.append(_Candidate(column, keys, *grouping.moves(keys)))
            elif name != RANKED and 10 * np.count_nonzero(keys != keys) <= len(keys):
                dates.append(_Candidate(column, keys, *grouping.moves(keys)))
    if (date := _evident([date for date in dates if date.rises + date.falls])) is not None:
        chosen = [date.column]
        has_clock = date.keys.dtype.kind == "M" and (date.keys != date.keys.astype("M8[D]")).any()
        if not has_clock and date.rises + date.falls < table.n_rows - len(grouping.offsets) + 1:
            own = [c.column for c in clocks if len(clocks) == 1 or _is_name_of_time(c.name)]
            chosen += own[:1] or _calendar(table, unnamed, _CALENDAR[3:])
        if len(chosen) > 1 and not _is_time_of_day(chosen[1], date, grouping):
            del chosen[1:]
        return chosen if date.falls or _are_readable(chosen) else []
    if calendar := _calendar(table, unnamed, _CALENDAR):
        keys = [column.keys() for column in calendar]
        times, n_keys, _ = next(
            iter(codings(keys, [table.names[c.column] for c in calendar]).values())
        )
        rises, falls = grouping.moves(times)
        # A year may be that of a birth or of a model of car, unless the rows run through it.
        is_year = FIRST_YEAR <= keys[0].min() and keys[0].max() <= LAST_YEAR
        n_pairs = table.n_rows - len(grouping.offsets) + 1
        if is_year and n_pairs > 1 and max(rises, falls) >= 0.8 * n_pairs:
            return calendar[:n_keys]
    for clock in clocks:
        if (clock.keys == clock.keys).all() and clock.rises + clock.falls > 1:
            times = across_midnight(grouping.of(clock.keys), grouping.offsets)
            if not min(Grouping(None, grouping.offsets).moves(times)):
                return [clock.column]
    return []


def looks_like_times(table: Table, column: int) -> bool:
    """Whether a column has the type of dates, or its first cells are dates or times of day."""
    if words := [word for cell in _first_cells(table, column) if (word := text_of(cell).strip())]:
        return is_time(words[0]) and 2 * sum(map(is_time, words)) > len(words)
    return (typed := table.typed(column)) is not None and typed.dtype.kind == "M"


def _first_cells(table: Table, column: int) -> list[str]:
    absent = table.notation.missing_words if table.notation else ()
    return [cell for cell in getattr(table, "first_cells")(column) if cell not in absent]  # noqa: B009


def _is_coded_date(table: Table, column: int) -> bool:
    """Whether a column with the name of a time holds numbers such as 20240131."""
    if not _is_name_of_time(name_key(table.names[column])):
        return False
    keys = _numbers(table, column)
    return keys is not None and next(iter(codings([keys]).values())).times.dtype.kind == "M"


def _numbers(table: Table, column: int) -> Array | None:
    try:
        keys = TimeColumn(table, column, None).keys()
    except ValueError:
        return None
    return keys if keys.dtype.kind in "if" else None


def _calendar(table: Table, unnamed: Sequence[int], parts: Sequence[str]) -> list[TimeColumn]:
    """The columns of numbers that are named for these parts of a time, up to the first lacking."""
    columns = []
    for part in parts:
        is_part = re.compile(part, re.IGNORECASE).fullmatch
        at = next((at for at in unnamed if is_part(table.names[at])), None)
        if at is None or _numbers(table, at) is None:
            break
        columns.append(TimeColumn(table, at, None))
    return columns


def _evident(dates: list[_Candidate]) -> _Candidate | None:
    """Of the dates that vary within sequences, the one that the rows follow, or are named for."""
    named = [date for date in dates if _is_name_of_time(date.name)]
    if ordered := [date for date in dates if date.runs_one_way]:
        # Of a day and its timestamp the finer is taken, and of a start and an end the first.
        finest = max(date.rises + date.falls for date in ordered)
        ordered = [date for date in ordered if date.rises + date.falls >= 0.9 * finest]
        ordered.sort(
            key=lambda date: (
                not _is_name_of_time(date.name),
                bool(_is_name_of_attribute(date.name)),
            )
        )
        if len({date.rises > date.falls for date in ordered}) == 1:
            is_attribute = _is_name_of_attribute(ordered[0].name) and len(named) == 1
            return named[0] if is_attribute else ordered[0]
    likely = named or [date for date in dates if not _is_name_of_attribute(date.name)]
    return likely[0] if len(likely) == 1 else None


def _is_time_of_day(clock: TimeColumn, date: _Candidate, grouping: Grouping) -> bool:
    """A column of durations looks the same, but has another name and no order within a day."""
    keys = next(iter(clock.read.keys.values()))[clock.codes]
    if _is_name_of_time(name_key(clock.table.names[clock.column])) or not date.runs_one_way:
        return bool(
            _is_name_of_time(name_key(clock.table.names[clock.column])) or keys.dtype.kind == "i"
        )
    days = grouping.of(date.keys)
    offsets = np.union1d(grouping.offsets, np.flatnonzero(days[1:] != days[:-1]) + 1)
    rises, falls = Grouping(grouping.rows, offsets).moves(keys)
    return 20 * min(rises, falls) <= rises + falls


def _are_readable(columns: list[TimeColumn]) -> bool:
    """Rows that are in order as they stand are not refused for a time that cannot be read."""
    try:
        for column in columns:
            column.read.chosen()
    except (AmbiguousDate, UnreadableDate):
        try:
            column.chosen()
        except ValueError as error:
            note(f"{error}. The rows are taken as consecutive, as with {option('step', ROW)}")
        return False
    return True
