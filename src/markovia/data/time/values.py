"""Users' times as arrays: from a list, a column, or the index of a pandas series or frame."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array
from markovia.data.arrays import as_array


class Times(NamedTuple):
    """The time of each row."""

    values: Array
    """(rows,) datetime64, timedelta64, int64 or float64."""
    zone: datetime.tzinfo | None = None
    """If there is one, the values are in UTC."""


def as_times(given: Any) -> Times:
    """Dates, times, durations or numbers, of which none is missing."""
    if isinstance(given, Times):
        return given
    given = given.to_timestamp() if hasattr(given, "asfreq") and hasattr(given, "qyear") else given
    zone = getattr(getattr(given, "dtype", None), "tz", None)
    values = as_array(given if zone is None else given.values)
    if values.dtype.kind in "OU":
        values = values.astype("M8[us]")
    if values.dtype.kind in "Mm" and np.datetime_data(values.dtype)[0] in "YMW":
        values = values.astype(f"{values.dtype.kind}8[D]")
    if values.dtype.kind in "iuf":
        values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64, copy=False)
    if not (is_known := np.isfinite(values)).all():
        raise ValueError(f"row {is_known.argmin()} has no time")
    return Times(values, zone)


def index_times(data: Any) -> Times | None:
    """The times in the index of a pandas series or frame; None for other data."""
    index: Any = getattr(data, "index", None)
    is_time = type(index).__name__ in ("DatetimeIndex", "PeriodIndex", "TimedeltaIndex")
    return as_times(index) if is_time else None
