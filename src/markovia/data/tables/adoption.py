"""Which columns hold the time of the rows, where the user has named none.

The time is a column of dates that the rows follow, forwards or backwards, with its time of day if
that is another column. Failing that it is a year and its parts, and failing that a time of day.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array
from markovia.data.tables.ordering import Grouping
from markovia.data.tables.table import Table, name_key
from markovia.data.tables.timing import looks_like_times, time_column
from markovia.data.time.codes import FIRST_YEAR, LAST_YEAR
from markovia.data.time.order import across_midnight
from markovia.data.time.steps import ROW
from markovia.data.time.values import timing

_is_name_of_time = re.compile(
    r"(?:trade|trading|obs|observation|event|report|local)?(?:date|time|datetime|timestamp|day|month)"
    r"|ds|dt|ts|t|period|week|quarter|yearmonth|yyyymm(?:dd)?|datum|zeit|fecha|hora|日期|时间"
).fullmatch
_is_name_of_attribute = re.compile(
    r"birth|born|^dob|origin|expir|matur|due|since|signup|join|regist|hire|last|next|first|updat"
    r"|releas|version"
).search
_is_version = re.compile(r"(?:\d\.\d\d?|\d\d\.\d)\.\d\d?").fullmatch
_DATE_PARTS = ("year|yr|yyyy", "month|mon?|mm|quarter|qtr|week", "day|dy|dd")
_CLOCK_PARTS = ("hour|hr|hh", "minute|min")


class Adoption(NamedTuple):
    """The columns that hold the time of the rows, as `sort_by` would name them."""

    columns: Sequence[int] = ()
    is_readable: bool = True
    """If not, the rows are in order as they stand, and have no times."""
    remark: str = ""


class _Candidate(NamedTuple):
    """A column under its likeliest spelling, which may leave some cells unread."""

    at: int
    name: str
    keys: Array
    rises: int
    falls: int

    @property
    def n_changes(self) -> int:
        return self.rises + self.falls


def adopted(
    table: Table, unnamed: Sequence[int], grouping: Grouping, date_order: str | None
) -> Adoption:
    """The time among the `unnamed` columns. One that is constant within sequences is none."""
    columns = [
        _Candidate(at, name_key(table.names[at]), keys, *grouping.changes(keys))
        for at in unnamed
        if (keys := _keys(table, at, date_order)) is not None and keys.dtype.kind in "Mm"
    ]
    dates = [c for c in columns if c.keys.dtype.kind == "M" and np.isnat(c.keys).mean() <= 0.1]
    clocks = [c for c in columns if c.keys.dtype.kind == "m" and not np.isnat(c.keys).any()]
    if date := _evident([date for date in dates if date.n_changes]):
        finer = []
        if date.n_changes < grouping.n_pairs and not (date.keys > date.keys.astype("M8[D]")).any():
            finer = [clock.at for clock in clocks if _orders_days(clock, date, grouping)][:1]
            finer = finer or _calendar(table, unnamed, _CLOCK_PARTS)
        return _remarked(table, [date.at, *finer], date, date_order)
    if calendar := _calendar(table, unnamed, _DATE_PARTS + _CLOCK_PARTS):
        read = timing(parts := [time_column(table, at) for at in calendar])
        is_year = FIRST_YEAR <= parts[0].keys().min() <= parts[0].keys().max() <= LAST_YEAR
        # A year may be that of a birth or of a car, unless the rows run through the years.
        against, along = sorted(grouping.changes(read.times.values))
        if is_year and along > 1 and (along >= 0.8 * grouping.n_pairs or not against):
            return Adoption(calendar[: len(calendar) - len(read.tie_breakers)])
    for clock in clocks:
        times = across_midnight(grouping.of(clock.keys), grouping.offsets)
        against, along = sorted(Grouping(None, grouping.offsets).changes(times))
        if along > 1 and not against:
            # The rows of a single day keep their date, since more may follow them.
            constant = [d for d in dates if _is_name_of_time(d.name) and not d.n_changes]
            days = [d.at for d in constant if (d.keys == d.keys.astype("M8[D]")).all()]
            return Adoption([*days[: not clock.falls], clock.at])
    return Adoption()


def _keys(table: Table, column: int, date_order: str | None) -> Array | None:
    """Numbers such as 20240131, and 1.3.15, are read only under the name of a time."""
    is_named = _is_name_of_time(name_key(table.names[column]))
    if looks_like_times(table, column):
        if not is_named and any(_is_version(str(cell)) for cell in table.first_cells(column)):
            return None
        return next(iter(time_column(table, column, date_order).spellings.keys.values()))
    if is_named and _holds_numbers(table, column):
        return timing([time_column(table, column)]).times.values
    return None


def _holds_numbers(table: Table, column: int) -> bool:
    with suppress(ValueError):
        return time_column(table, column).keys().dtype.kind in "if"
    return False


def _calendar(table: Table, unnamed: Sequence[int], parts: Sequence[str]) -> list[int]:
    """The columns of numbers that are named for these parts of a time, up to the first lacking."""
    columns = []
    for part in parts:
        at = next((at for at in unnamed if re.fullmatch(part, table.names[at].lower())), None)
        if at is None or not _holds_numbers(table, at):
            break
        columns.append(at)
    return columns


def _run_one_way(rises: int, falls: int) -> bool:
    return 20 * min(rises, falls) <= rises + falls


def _evident(dates: list[_Candidate]) -> _Candidate | None:
    """The dates that the rows follow or, if the rows are shuffled, the only likely ones."""
    named = [date for date in dates if _is_name_of_time(date.name)]
    likely = [date for date in dates if not _is_name_of_attribute(date.name)]
    followed = [d for d in (likely if named else dates) if _run_one_way(d.rises, d.falls)]
    if len({date.rises > date.falls for date in followed}) == 1:
        # Of a day and its timestamp the finer is taken, and of a start and an end the first.
        most = max(date.n_changes for date in followed)
        return min(
            followed,
            key=lambda d: (d not in likely, d.n_changes < 0.9 * most, d not in named),
        )
    return (named or likely)[0] if len(named or likely) == 1 else None


def _orders_days(clock: _Candidate, date: _Candidate, grouping: Grouping) -> bool:
    """Whether it is the rows' time of day. Durations look the same, but the rows ignore them."""
    is_named = bool(_is_name_of_time(clock.name))
    return is_named or _run_one_way(*grouping.changes(date.keys + clock.keys))


def _remarked(table: Table, columns: list[int], date: _Candidate, order: str | None) -> Adoption:
    """Rows that are in order as they stand are not refused for a time that cannot be read."""
    as_rows = option("step", ROW)
    if date.falls:
        taken = f"{table.title}: the rows are taken in order of {table.names[date.at]!r}"
        remark = f"{taken}; {as_rows} takes them as they stand"
        return Adoption(columns, True, remark if date.rises else "")
    try:
        time_column(table, date.at, order).chosen()
    except ValueError as error:
        remark = f"{error}. The rows are taken as consecutive, as with {as_rows}"
        return Adoption(columns, False, remark)
    return Adoption(columns)
