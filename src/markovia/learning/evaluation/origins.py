"""The origins of a backtest, and the windows before them, from numbers of steps or from times."""

from numbers import Real
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.notes import option
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.time.future import in_zone
from markovia.data.time.steps import TimeStep, parse_step, step_name
from markovia.data.time.values import as_times
from markovia.data.timing import step_numbers

_MONTHS = {"year": 12, "quarter": 3, "month": 1}


def refit_windows(data: Sequences, first: Any, every: Any, window: Any) -> tuple[Ints, Ints]:
    """(refits,) the step at which each window begins, and that at which its model comes into use.

    A model that no row would use is not fitted, so a long gap takes no time.
    """
    numbers = step_numbers(data)
    if not isinstance(first, Real):
        times, origin = _local_times(data, "first"), _local_origin(first, data)
        if not 2 <= (row := int(times.searchsorted(origin))) < len(times):
            raise ValueError(
                f"the backtest cannot begin at {first}: "
                f"the data runs from {times[0]} to {times[-1]}"
            )
        first = int(numbers[row])
    if whole_number(first, "first", 2) > numbers[-1]:
        total = numbers[-1] + 1
        raise ValueError(f"a first fit of {first} steps leaves none of the {total} to test")
    if isinstance(every, Real):
        steps = first + every * np.unique(
            (numbers - first).clip(0) // whole_number(every, "every", 1)
        )
    else:
        row, times = numbers.searchsorted(first), _local_times(data, "every")
        periods = _periods(times[row:], _length(every, times))
        steps = numbers[row + np.unique(periods, return_index=True)[1]]
    if window is None or isinstance(window, Real):
        size = steps if window is None else whole_number(window, "window", 2)
        return (steps - size).clip(0), steps
    times = _local_times(data, "window")
    earliest = _before(times[numbers.searchsorted(steps)], _length(window, times))
    return numbers[times.searchsorted(earliest)], steps


def _local_times(data: Sequences, argument: str) -> Array:
    if data.times is None:
        problem = (
            f"{option(argument).rstrip('=')} must be a whole number, since the data has no times"
        )
        raise ValueError(f"{problem}; name their column with {option('sort_by')}")
    if data.time_zone is None:
        return data.times
    local = [time.replace(tzinfo=None) for time in in_zone(data.times, data.time_zone)]
    return np.maximum.accumulate(np.array(local, "M8[us]"))


def _local_origin(first: Any, data: Sequences) -> Any:
    """A time with no zone is by the data's own clock. Among dates, "2010" is the year."""
    assert data.times is not None
    is_year = data.times.dtype.kind == "M" and isinstance(first, str) and first.strip().isdecimal()
    values, zone = as_times([f"{first.strip()}-01-01" if is_year else first])
    if (
        values.dtype.kind in "Mm" or data.times.dtype.kind in "Mm"
    ) and values.dtype.kind != data.times.dtype.kind:
        raise ValueError(f"the first time, {first!r}, is not of the kind of the data's times")
    if zone is None:
        return values[0]
    return np.datetime64(in_zone(values, data.time_zone or zone)[0].replace(tzinfo=None))


def _length(given: Any, times: Array) -> TimeStep:
    name = step_name(given)
    if name in (None, "row") or not (length := parse_step(name)).suits(times) or length.open_days:
        raise ValueError(f"{given!r} is no length of calendar time that suits the data's times")
    return length


def _periods(times: Array, length: TimeStep) -> Ints:
    """Which period holds each time. Months, quarters and years are those of the calendar."""
    if length.unit in _MONTHS and times.dtype.kind == "M":
        units = times.astype("M8[M]").astype(np.int64) // _MONTHS[length.unit]
        return np.asarray((units - units[0]) // length.size)
    return np.asarray((times - times[0]) // length.interval)


def _before(times: Array, length: TimeStep) -> Array:
    if length.unit in _MONTHS and times.dtype.kind == "M":
        months = times.astype("M8[M]")
        earlier = months - int(length.size * _MONTHS[length.unit])
        last_day = (earlier + 1).astype("M8[D]") - np.timedelta64(1, "us")
        return np.asarray(np.minimum(earlier + (times - months.astype("M8[D]")), last_day))
    return np.asarray(times - length.interval)
