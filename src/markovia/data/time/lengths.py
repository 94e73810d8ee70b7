"""Time as a length in some unit, for models in continuous time."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Floats
from markovia.data.time.steps import ROW, elapsed, parse_step, step_name

CALENDAR_UNITS = ("month", "quarter", "year")


def calendar_unit(times: Array, grid: str | None) -> str | None:
    """The month, quarter or year, if the times are dates on a `grid` of those."""
    is_regular = times.dtype.kind in "Mm" and grid not in (None, ROW)
    unit = parse_step(grid).unit if is_regular else None
    return unit if unit in CALENDAR_UNITS else None


def unit_name(unit: Any) -> str | None:
    """ "year" for "Years". Any other name, such as "cycle", stays as it is."""
    if not isinstance(unit, str | None):
        raise ValueError(f"unit must be a name, such as 'day', not {unit!r:.60}")
    with suppress(ValueError):
        if unit and (step := parse_step(unit.strip())).size == 1 and not step.open_days:
            return step.unit
    return unit or None


def unit_length(unit: str | None, times: Array) -> float:
    """In what `elapsed` counts: seconds for dates and durations, and otherwise 1."""
    if times.dtype.kind not in "Mm":
        return 1.0
    with suppress(ValueError):
        if unit and (step := parse_step(unit)).unit and not step.open_days:
            return step.length
    per = f"per {unit}" if unit else "in no named unit"
    raise ValueError(
        f"the times are dates or durations, but the rates are {per}; give the times as numbers, "
        f"or fit with a unit of time, as in {option('unit', 'year')}"
    )


def lengths_between(earlier: Array, later: Array, unit: str | None, in_months: bool) -> Floats:
    """From each earlier time to the later one. `in_months`, 28 and 31 days are both one month."""
    lengths = elapsed(earlier, later)
    if in_months and later.dtype.kind in "Mm":
        months = lengths / (month := parse_step("month").length)
        is_whole = (np.abs(months - months.round()) <= 0.2) & (months > 0.5)
        return np.where(is_whole, months.round(), months) * (month / unit_length(unit, later))
    return lengths / unit_length(unit, later)


def as_lengths(times: Array, unit: str | None) -> Floats:
    """Numbers as they are; durations in the unit; and dates in the unit since 1970."""
    if times.dtype.kind not in "Mm":
        return times.astype(np.float64)
    seconds = (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
    return np.asarray(seconds / unit_length(unit, times))


def in_unit(given: Any, unit: str | None) -> Any:
    """One or more timedeltas as numbers in the unit, and anything else as it is."""
    items = np.asarray(given, None if hasattr(given, "dtype") else object)
    if items.size and isinstance(items.flat[0], datetime.timedelta | np.timedelta64):
        return as_lengths(items.astype("m8[us]"), unit).tolist()
    return given


def later_by(times: Array, lengths: Floats, unit: str | None) -> Array:
    """The times that lie so much later. Dates and durations are rounded to microseconds."""
    if times.dtype.kind not in "Mm":
        return times + lengths
    return np.asarray(times + np.rint(lengths * unit_length(unit, times) * 1e6).astype("m8[us]"))


def step_of(interval: Any, unit: str | None, times: Array) -> str:
    """An interval, as a number in the unit or as text such as "6 months", as a step of `times`."""
    name = step_name(interval)
    if name is None or name == ROW:
        raise ValueError(f"{option('interval')} takes a length of time, not {interval!r}")
    step, is_dated = parse_step(name), times.dtype.kind in "Mm"
    if is_dated and not step.unit:
        with suppress(ValueError):
            return str(step_name(f"{step.size} {unit}"))
        return str(step_name(f"{step.size * unit_length(unit, times)} seconds"))
    if step.unit and not is_dated:
        return str(step_name(step.length / unit_length(unit, np.zeros(1, "m8[s]"))))
    return name
