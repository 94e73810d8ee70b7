"""Which columns hold the time of the rows, where the user has named none."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from markovia.core.notes import option
from markovia.data.tables.dates import CLOCK, RANKED, is_time
from markovia.data.tables.ordering import Grouping
from markovia.data.tables.table import Table, name_key, text_of
from markovia.data.tables.timing import TimeColumn, timing
from markovia.data.time.codes import FIRST_YEAR, LAST_YEAR
from markovia.data.time.order import across_midnight
from markovia.data.time.steps import ROW

_is_name_of_time = re.compile(
    r"(?:trade|trading|obs|observation|event|report|local)?(?:date|time|datetime|timestamp|day|month)"
    r"|ds|dt|ts|t|period|week|quarter|yearmonth|yyyymm(?:dd)?|datum|zeit|fecha|hora|日期|时间"
).fullmatch
_is_name_of_attribute = re.compile(
    r"birth|born|^dob|origin|expir|matur|due|since|signup|join|regist|hire|last|next|first|updat"
    r"|releas|version"
).search
_DATE_PARTS = ("year|yr|yyyy", "month|mon?|mm|quarter|qtr|week", "day|dy|dd")
_CLOCK_PARTS = ("hour|hr|hh", "minute|min")


class Adoption(NamedTuple):
    """The columns that hold the time of the rows, as `sort_by` would name them."""

    columns: Sequence[int] = ()
    is_readable: bool = True
    """If not, the rows are in order as they stand, and have no times."""
    remark: str = ""


class _Candidate:
    """A column under its likeliest reading, which may leave some cells unread."""

    def __init__(self, table: Table, at: int, grouping: Grouping, date_order: str | None) -> None:
        self.at, self.column = at, TimeColumn(table, at, date_order)
        self.spelling, keys = next(iter(self.column.read.keys.items()))
        self.keys = keys[self.column.codes]
        self.rises, self.falls = grouping.moves(self.keys)
        self.n_moves = self.rises + self.falls
        self.n_unread = np.count_nonzero(self.keys != self.keys)
        self.is_named = bool(_is_name_of_time(name_key(table.names[at])))
        self.is_attribute = bool(_is_name_of_attribute(name_key(table.names[at])))


def adopted(
    table: Table, unnamed: Sequence[int], grouping: Grouping, date_order: str | None
) -> Adoption:
    """Among the `unnamed` columns: dates, or else a year and its parts, or else a time of day."""
    columns = (at for at in unnamed if looks_like_times(table, at) or _is_coded_date(table, at))
    found = [_Candidate(table, at, grouping, date_order) for at in columns]
    found = [c for c in found if c.spelling != RANKED and 10 * c.n_unread <= table.n_rows]
    clocks = [c for c in found if c.spelling == CLOCK and not c.n_unread]
    if date := _evident([c for c in found if c.spelling != CLOCK and c.n_moves]):
        finer = []
        has_clock = date.keys.dtype.kind == "M" and (date.keys > date.keys.astype("M8[D]")).any()
        if date.n_moves < grouping.n_pairs and not has_clock:
            finer = [c.at for c in clocks if c.is_named or _runs_within(date, c, grouping)][:1]
            finer = finer or _calendar(table, unnamed, _CLOCK_PARTS)
        return _remarked([date.at, *finer], date)
    if calendar := _calendar(table, unnamed, _DATE_PARTS + _CLOCK_PARTS):
        read = timing(parts := [TimeColumn(table, at, None) for at in calendar])
        is_year = FIRST_YEAR <= parts[0].keys().min() <= parts[0].keys().max() <= LAST_YEAR
        # A year may be that of a birth or of a car, unless the rows run through the years.
        against, along = sorted(grouping.moves(read.times.values))
        if is_year and along > 1 and (along >= 0.8 * grouping.n_pairs or not against):
            return Adoption(calendar[: len(calendar) - len(read.tie_breakers)])
    for clock in clocks:
        times = across_midnight(grouping.of(clock.keys), grouping.offsets)
        if clock.n_moves > 1 and not min(Grouping(None, grouping.offsets).moves(times)):
            return Adoption([clock.at])
    return Adoption()


def looks_like_times(table: Any, column: int) -> bool:
    """Whether a column has the type of dates, or its first cells are dates or times of day."""
    absent = table.notation.missing_words if table.notation else ("",)
    words = (text_of(cell).strip() for cell in table.first_cells(column))
    if present := [word for word in words if word not in absent]:
        return any(map(is_time, present[:2])) and 2 * sum(map(is_time, present)) > len(present)
    return (typed := table.typed(column)) is not None and typed.dtype.kind == "M"


def _is_coded_date(table: Table, column: int) -> bool:
    """Whether a column with the name of a time holds numbers such as 20240131."""
    if not (_is_name_of_time(name_key(table.names[column])) and _holds_numbers(table, column)):
        return False
    return timing([TimeColumn(table, column, None)]).times.values.dtype.kind == "M"


def _holds_numbers(table: Table, column: int) -> bool:
    try:
        return TimeColumn(table, column, None).keys().dtype.kind in "if"
    except ValueError:
        return False


def _calendar(table: Table, unnamed: Sequence[int], parts: Sequence[str]) -> list[int]:
    """The columns of numbers that are named for these parts of a time, up to the first lacking."""
    columns = []
    for part in parts:
        is_part = re.compile(part, re.IGNORECASE).fullmatch
        at = next((at for at in unnamed if is_part(table.names[at])), None)
        if at is None or not _holds_numbers(table, at):
            break
        columns.append(at)
    return columns


def _run_one_way(rises: int, falls: int) -> bool:
    return 20 * min(rises, falls) <= rises + falls


def _evident(dates: list[_Candidate]) -> _Candidate | None:
    """Of dates that vary within sequences, those that the rows follow, or else the likely ones."""
    named = [date for date in dates if date.is_named]
    ordered = [date for date in dates if _run_one_way(date.rises, date.falls)]
    ordered = [date for date in ordered if not (date.is_attribute and named)]
    if len({date.rises > date.falls for date in ordered}) == 1:
        # Of a day and its timestamp the finer is taken, and of a start and an end the first.
        most = max(date.n_moves for date in ordered)
        return min(ordered, key=lambda d: (d.is_attribute, d.n_moves < 0.9 * most, not d.is_named))
    likely = named or [date for date in dates if not date.is_attribute]
    return likely[0] if len(likely) == 1 else None


def _runs_within(date: _Candidate, clock: _Candidate, grouping: Grouping) -> bool:
    """Whether the rows of each day follow a clock. A column of durations looks the same."""
    days = grouping.of(date.keys)
    offsets = np.union1d(grouping.offsets, np.flatnonzero(days[1:] != days[:-1]) + 1)
    rises, falls = Grouping(grouping.rows, offsets).moves(clock.keys)
    return rises + falls > 0 and _run_one_way(rises, falls)


def _remarked(columns: list[int], date: _Candidate) -> Adoption:
    """Rows that are in order as they stand are not refused for a time that cannot be read."""
    as_they_stand = option("step", ROW)
    if date.falls:
        remark = (
            f"{date.column.table.title}: the rows are taken in order of "
            f"{date.column.table.names[date.at]!r}; {as_they_stand} takes them as they stand"
        )
        return Adoption(columns, True, remark if date.rises else "")
    try:
        date.column.chosen()
    except ValueError as error:
        remark = f"{error}. The rows are taken as consecutive, as with {as_they_stand}"
        return Adoption(columns, False, remark)
    return Adoption(columns)
