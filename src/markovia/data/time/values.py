"""Users' times as arrays, from a list, the index of a pandas series, or the columns of a table."""

import datetime
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Array
from markovia.data.arrays import as_array
from markovia.data.tables.columns import whole_as_integers
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Cells, text_of
from markovia.data.time.codes import FIRST_YEAR, LAST_YEAR, codings
from markovia.data.time.order import across_midnight
from markovia.data.time.spellings import (
    CLOCK,
    RANKED,
    TYPED,
    Spellings,
    is_time,
    spellings,
    unlikeliness,
)

Reading: TypeAlias = tuple[str, ...]
"""The name of each column's spelling, then that of their coding, such as ("dmy", "plain")."""


class Times(NamedTuple):
    """The time of each row."""

    values: Array
    """(rows,) datetime64, timedelta64, int64 or float64."""
    zone: datetime.tzinfo | None = None
    """If there is one, the values are in UTC."""


class TimeColumn(NamedTuple):
    """One column under each way to read it. Nothing is refused until a spelling is asked for."""

    name: str
    spellings: Spellings
    error: Callable[[int, str], ValueError]
    """From a row, and what is wrong with its cell."""
    remedy: str = "write the year first"
    """For a date that is ambiguous."""

    def valid(self) -> list[str]:
        """The spellings that fit every row, the likeliest first."""
        unread = {name: keys != keys for name, keys in self.spellings.keys.items()}
        if valid := [name for name in unread if not unread[name].any()]:
            return valid
        row = int(min(unread.values(), key=np.count_nonzero).argmax())
        problem = "is not a number, or a date or time like the others, so it has no place in order"
        raise self.error(row, problem)

    def chosen(self) -> str:
        """The likeliest spelling, unless day and month can be swapped to give another order."""
        valid = self.valid()
        if valid[0] != "ymd" and "dmy" in valid and "mdy" in valid:
            first, other = self.spellings.keys["dmy"], self.spellings.keys["mdy"]
            if not np.array_equal(first.argsort(kind="stable"), other.argsort(kind="stable")):
                problem = f"is ambiguous: the day or the month may come first; {self.remedy}"
                raise self.error(int((first != other).argmax()), problem)
        return valid[0]

    def keys(self, spelling: str | None = None) -> Array:
        """(rows,) numbers, datetime64 or timedelta64, which sort as the times do."""
        # Chunks may differ in whether their ISO dates come typed.
        return self.spellings.keys[spelling if spelling in self.valid() else self.chosen()]


class Timing(NamedTuple):
    """What puts rows in order. Each array is (rows,), as the rows stand."""

    times: Times
    tie_breakers: list[Array]
    is_rank: bool
    """Whether the times are only the ranks of ordered categories."""
    is_clock: bool
    """Whether they are times of day, which start again at midnight."""


def timing(columns: Sequence[TimeColumn], reading: Reading = ()) -> Timing:
    """The columns under this reading, or else the likeliest."""
    *spelled, coding = reading or (*(column.chosen() for column in _ranked(columns)), "")
    keys = list(map(TimeColumn.keys, columns, spelled))
    if spelled[0] == RANKED:
        return Timing(Times(keys[0]), keys[1:], True, False)
    options = codings(keys, [column.name for column in columns])
    times, n_keys, _ = options[coding or next(iter(options))]
    is_clock = times.dtype.kind == "m" and (spelled[0] == CLOCK or keys[0].dtype.kind == "i")
    return Timing(Times(times, columns[0].spellings.zone), keys[n_keys:], False, is_clock)


def _ranked(columns: Sequence[TimeColumn]) -> Sequence[TimeColumn]:
    """With times of day in the next column, 01/03 and 02/03 are days, as they are in one cell."""
    date, *rest = columns
    if not rest or not {"dmy", "mdy"} <= (keys := date.spellings.keys).keys():
        return columns
    clocks = rest[0].keys()
    is_clock = clocks.dtype.kind == "m" or re.search(r"(?i)hour|time|^hr$", rest[0].name)
    if not is_clock or (clocks == clocks[0]).all():
        return columns
    orders = sorted(keys, key=lambda order: unlikeliness(np.unique(keys[order]), order, True))
    return [
        date._replace(
            spellings=Spellings({order: keys[order] for order in orders}, date.spellings.zone)
        ),
        *rest,
    ]


def readings(columns: Sequence[TimeColumn]) -> list[Reading]:
    """Every reading that fits all the rows, the likeliest first."""
    names = [column.name for column in columns]
    return [
        (*spelled, coding)
        for spelled in product(*(column.valid() for column in _ranked(columns)))
        for coding in codings(list(map(TimeColumn.keys, columns, spelled)), names)
    ]


def date_order_of(reading: Reading, default: str | None) -> str | None:
    """Whether the day or the month comes first under a reading, if it has such a date."""
    return next((name for name in reading if name in ("dmy", "mdy")), default)


def as_times(given: Any) -> Times:
    """Dates, times, durations or numbers, typed or written, of which none is missing."""
    if isinstance(given, Times):
        return given
    values, zone = typed_times(given) or (as_array(given), None)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"times needs one value per step, not shape {values.shape}")
    if (is_absent := is_missing(values) if values.dtype.kind in "OU" else values != values).any():
        raise ValueError(f"row {is_absent.argmax()} has no time")
    if isinstance(values[0], datetime.timedelta):
        values = values.astype("m8[us]")
    if values.dtype.kind in "OU":
        distinct, codes = Cells.of(values.tolist())
        words = list(map(text_of, distinct))
        is_numeric = all(map(is_number, words))
        read = as_typed(np.array(words, float)[codes]) if is_numeric else spellings(words, codes)
    else:
        read = as_typed(values, zone)

    def error(row: int, problem: str) -> ValueError:
        return ValueError(f"the time {text_of(values.item(row))!r:.60} in row {row} {problem}")

    (times, zone), _, is_rank, is_clock = timing([TimeColumn("times", read, error)])
    times = np.unique(times, return_inverse=True)[1] if is_rank else times
    return Times(across_midnight(times, np.array([0, len(times)])) if is_clock else times, zone)


def as_typed(values: Array, zone: datetime.tzinfo | None = None) -> Spellings:
    """Numbers or times in one of the types of `Times`. Whole numbers are integers."""
    if (kind := values.dtype.kind) in "Mm":
        is_coarse = np.datetime_data(values.dtype)[0] in "YMW"
        return Spellings({TYPED: values.astype(f"{kind}8[D]") if is_coarse else values}, zone)
    if kind not in "fiub" or (kind == "f" and np.isinf(values).any()):
        raise ValueError("times must be dates, durations or finite numbers")
    if kind == "f" and FIRST_YEAR < values[0] < LAST_YEAR:
        months = set((values[:5000].clip(0, LAST_YEAR) % 1 * 100).round(3).tolist())
        if {11, 12, 90} <= months <= {11, 12, *range(10, 100, 10)}:
            raise ValueError("the months 1990.1 and 1990.10 are the same number; write 1990-10")
    numbers = values.astype(np.float64 if kind == "f" else np.int64, copy=False)
    return Spellings({TYPED: whole_as_integers(numbers)})


def typed_times(column: Any) -> Times | None:
    """A pandas, Polars or Arrow column of periods or of zoned times, which NumPy lacks."""
    kind: Any = getattr(column, "dtype", getattr(column, "type", None))
    if type(kind).__name__ == "PeriodDtype":
        return Times(np.asarray(getattr(column, "array", column).to_timestamp()))
    kind = getattr(kind, "pyarrow_dtype", kind)
    if (zone := getattr(kind, "tz", None) or getattr(kind, "time_zone", None)) is None:
        return None
    import pyarrow as pa

    if not isinstance(zone, datetime.tzinfo):
        zone = pa.scalar(0, pa.timestamp("s", zone)).as_py().tzinfo
    return Times(np.asarray(pa.array(column) if hasattr(column, "isna") else column), zone)


def time_level(data: Any) -> int | None:
    """Which level of the index of a pandas series or frame holds times; the last, if several do."""
    if not hasattr(data, "iloc") or not len(data):
        return None
    levels = getattr(data.index, "levels", [data.index])
    for at in reversed(range(len(levels))):
        level = levels[at]
        is_typed = level.dtype.kind in "Mm" or type(level).__name__ == "PeriodIndex"
        first = level[:5].tolist() if level.dtype.kind == "O" else []
        if is_typed or (first and all(is_time(text_of(label)) for label in first)):
            return at
    return None
