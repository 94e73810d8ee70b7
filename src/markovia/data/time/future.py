"""The times that follow the last ones on a grid, and times as the user's clock shows them."""

import datetime
from collections.abc import Iterator

import numpy as np

from markovia.core.types import Array
from markovia.data.time.steps import ROW, TimeStep, parse_step

RECENT = 24
"""The last times, from which a monthly series' day of the month is found."""
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAY = 86_400


def times_after(
    times: Array | None, step: str | None, zone: datetime.tzinfo | None, count: int
) -> Array | None:
    """The next `count` times of one sequence, as `in_zone` gives them; None if it has no grid.

    >>> days = np.array(["2023-01-28", "2023-02-28"], "M8[D]")
    >>> times_after(days, "1 month", None, 2).astype(str).tolist()
    ['2023-03-28', '2023-04-28']
    """
    if times is None or step is None or step == ROW:
        return None
    length, recent = parse_step(step), times[-RECENT:]
    if length.length >= 1e-3:  # Nanoseconds overflow in the year 2262.
        recent = _in_microseconds(recent)
    if zone is None or length.length < _DAY:
        return in_zone(_following(recent, length, count), zone)
    # Days and longer steps keep the local time of day when the clocks change.
    local = np.array([time.replace(tzinfo=None) for time in in_zone(recent, zone)], "M8[us]")
    later = _datetimes(_following(local, length, count))
    # A zone from pytz has the right offset only through its own method.
    placed = getattr(zone, "localize", lambda time: time.replace(tzinfo=zone))
    return np.array([placed(t).astimezone(datetime.UTC).astimezone(zone) for t in later], object)


def in_zone(times: Array, zone: datetime.tzinfo | None) -> Array:
    """Times in UTC as an array of `datetime` in their zone. With no zone they stay as they are."""
    if zone is None:
        return times
    moments = (time.replace(tzinfo=datetime.UTC) for time in _datetimes(times))
    return np.array([moment.astimezone(zone) for moment in moments], object)


def as_shown(times: Array, step: str | None) -> Array:
    """Times in a form whose `tolist` prints well: dates, if they have no time of day."""
    is_daily = step is None or step == ROW or parse_step(step).length >= _DAY
    if is_daily and times.dtype.kind == "M" and (times == (days := times.astype("M8[D]"))).all():
        return days
    return _in_microseconds(times)


def _in_microseconds(times: Array) -> Array:
    return times.astype(f"{times.dtype.kind}8[us]") if "[ns]" in times.dtype.name else times


def _datetimes(times: Array) -> list[datetime.datetime]:
    if times.max() >= np.datetime64("9999-12-31"):
        raise ValueError("times with a time zone end with the year 9999")
    return list(times.astype("M8[us]").tolist())


def _following(recent: Array, step: TimeStep, count: int) -> Array:
    last = recent[-1]
    if recent.dtype.kind == "f":  # So that 0.2 leads to 0.3.
        return np.array([float(f"{time:.15g}") for time in step.after(last, count)])
    if recent.dtype.kind == "M" and step.unit in _MONTHS:
        days, stride = recent.astype("M8[D]"), int(step.size) * _MONTHS[step.unit]
        months = days.astype("M8[M]")
        months = np.append(months, months[-1] + stride * np.arange(1, count + 1))
        for rule in _days_of_months(months, days):
            if (rule[: len(days)] == days).all():
                return np.asarray(rule[len(days) :] + (last - days[-1]))
    is_half_month = recent.dtype.kind == "M" and step.unit == "half month" and step.size == 1
    if is_half_month and len(recent) > 1 and not step.absent(recent[-2:-1], recent[-1:]):
        by_half = [TimeStep(1, "month").after(time, count) for time in recent[-2:]]
        return np.column_stack(by_half).ravel()[:count]
    return step.after(last, count)


def _days_of_months(months: Array, seen: Array) -> Iterator[Array]:
    """A day in each month, by each rule that the days `seen` may follow, the commonest first."""
    firsts, lasts = months.astype("M8[D]"), (months + 1).astype("M8[D]") - 1
    within = (seen - firsts[: len(seen)]).astype(np.int64)
    yield lasts
    yield np.minimum(firsts + within.max(), lasts)
    yield np.busday_offset(lasts, 0, "backward")
    yield np.busday_offset(firsts, 0, "forward")
    weekday = np.arange(7) == (seen[-1].astype(np.int64) + 3) % 7
    yield np.busday_offset(lasts, 0, "backward", weekday)
    yield np.busday_offset(firsts, min(within[-1] // 7, 3), "forward", weekday)
