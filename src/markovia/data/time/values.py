"""Users' times as arrays: from a list, a column, or the index of a pandas series or frame."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.types import Array
from markovia.data.arrays import as_array
from markovia.data.tables.columns import whole_as_integers
from markovia.data.tables.dates import RANKED, AmbiguousDate, UnreadableDate, is_time, spellings
from markovia.data.tables.notation import is_number
from markovia.data.tables.table import Cells, text_of
from markovia.data.time.codes import codings
from markovia.data.time.order import across_midnight


class Times(NamedTuple):
    """The time of each row."""

    values: Array
    """(rows,) datetime64, timedelta64, int64 or float64."""
    zone: datetime.tzinfo | None = None
    """If there is one, the values are in UTC."""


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
    keys, zone = (
        _written(Cells.of(values.tolist())) if values.dtype.kind in "OU" else (values, zone)
    )
    times = next(iter(codings([as_keys(keys)]).values())).times
    is_clock = times.dtype.kind == "m" and values.dtype.kind != "m"
    return Times(across_midnight(times, np.array([0, len(times)])) if is_clock else times, zone)


def _written(cells: Cells) -> Times:
    words = list(map(text_of, cells.distinct))
    try:
        if all(map(is_number, words)):
            return Times(np.array(words, np.float64)[cells.codes])
        read = spellings(words)
        keys = read.keys[name := read.chosen()]
        keys = np.unique(keys, return_inverse=True)[1] if name == RANKED else keys
        return Times(keys[cells.codes], read.zone)
    except AmbiguousDate as error:
        at, problem = error.position, "may have the day or the month first; write the year first"
    except UnreadableDate as error:
        at, problem = error.position, "is not a date or time like the others"
    raise ValueError(f"the time {words[at]!r:.60} in row {cells.first_row_of([at])} {problem}")


def as_keys(values: Array) -> Array:
    """Numbers or times in one of the types of `Times`. Whole numbers are integers."""
    if (kind := values.dtype.kind) in "Mm":
        return (
            values.astype(f"{kind}8[D]") if np.datetime_data(values.dtype)[0] in "YMW" else values
        )
    if kind not in "fiub" or (kind == "f" and np.isinf(values).any()):
        raise ValueError("times must be dates, durations or finite numbers")
    return whole_as_integers(values.astype(np.float64 if kind == "f" else np.int64, copy=False))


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


def index_times(data: Any) -> Times | None:
    """The times in the index of a pandas series or frame; None for other data."""
    return None if (at := time_level(data)) is None else as_times(data.index.get_level_values(at))
