"""The time step of a regular grid: how it is written, how it is counted, and how it is inferred."""

import datetime
import math
import re
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from markovia.core.notes import option
from markovia.core.types import Array, Floats, Ints

AUTO, ROW = "auto", "row"
MAX_GAP = 1 << 52
"""The most absent steps between two rows, beyond which floats cannot count them."""
SHORTEST_CLOSURE = 10
"""Fewer absent trading days in a row are holidays. The lunar new year closes markets for eight."""
SAMPLE_SIZE = 20_000
"""The intervals from which a step is inferred."""

_DAY = 86_400
_MONTHS = {"year": 12, "quarter": 3, "month": 1, "half month": 0.5}
_SECONDS = {unit: months * 365.2425 / 12 * _DAY for unit, months in _MONTHS.items()}
_SECONDS |= {"week": 7 * _DAY, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_SECONDS |= {"millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}
_SPELLINGS = {
    "year": "y yr a ys ye yearly annual",
    "quarter": "q qs qe quarterly",
    "month": "M MS me mo monthly",
    "half month": "halfmonth sms sme",
    "week": "w wk weekly",
    "day": "d daily",
    "hour": "h hr hourly",
    "minute": "m min t",
    "second": "s sec",
    "millisecond": "ms",
    "microsecond": "us",
    "nanosecond": "ns",
    "weekday": "b businessday workday",
    "trading day": "tradingday",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())}
_WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONDAY_TO_FRIDAY = " ".join(_WEEK[:5])
_parts_of_step = re.compile(
    r"([\d.]+(?:e[-+]?\d+)?)? *([A-Za-z ]*?)"
    r"(?:-[A-Z]{3})? *"  # The anchor that pandas adds, as in W-FRI.
    rf"(?:\(((?:(?:{'|'.join(_WEEK)}) ?)+)\))?"
).fullmatch


class TimeStep(NamedTuple):
    """The length of one step. With no `unit` it is in the units of times that are numbers.

    >>> step = parse_step("3M")
    >>> str(step), step.after(np.datetime64("2023-11-30"), 2).astype(str).tolist()
    ('1 quarter', ['2024-02-29', '2024-05-31'])
    """

    size: float
    unit: str = ""
    open_days: str = ""
    """For weekdays and trading days, the days of the week that count."""

    def __str__(self) -> str:
        days = "" if self.open_days in ("", _MONDAY_TO_FRIDAY) else f" ({self.open_days})"
        unit = self.unit and f" {self.unit}{'s' * (self.size != 1)}"
        return f"{self.size:.15g}{unit}{days}"

    @property
    def length(self) -> float:
        """In seconds if it has a unit. A month or a year has its mean length."""
        return self.size * (_SECONDS.get(self.unit, _DAY) if self.unit else 1)

    @property
    def interval(self) -> Any:
        """`length` as a difference of times, in the coarsest unit, so that dates stay dates."""
        if not self.unit:
            return int(self.size) if self.size % 1 == 0 else self.size
        nanoseconds = round(self.length * 1e9)
        units: Any = ("D", _DAY * 10**9), ("s", 10**9), ("us", 1000), ("ns", 1)
        unit, size = next(pair for pair in units if nanoseconds % pair[1] == 0)
        return np.timedelta64(nanoseconds // size, unit)

    def suits(self, times: Array) -> bool:
        """Whether these times can be counted in this step."""
        return times.dtype.kind in ("M" if self.open_days else "Mm" if self.unit else "if")

    def intervals(self, earlier: Array, later: Array, zone: datetime.tzinfo | None) -> Floats:
        """From each earlier time to the later one, in steps. Holidays are not taken out."""
        if not self.open_days:
            return elapsed(earlier, later) / self.length
        first, last = (local_days(times, zone) + 1 for times in (earlier, later))
        return np.asarray(np.busday_count(first, last, weekmask=self.open_days) / self.size)

    def absent(self, earlier: Array, later: Array, zone: datetime.tzinfo | None = None) -> Ints:
        """The steps that lie between each two times.

        An interval is rounded to whole steps. That absorbs a logger's jitter, a change of the
        clocks, and the unequal lengths of months, whichever day of the month the rows are on.
        """
        absent = np.rint(self.intervals(earlier, later, zone)) - 1
        absent[absent < (SHORTEST_CLOSURE if self.unit == "trading day" else 1)] = 0
        if absent.sum() > MAX_GAP:
            raise ValueError(f"the times span over {MAX_GAP:.1e} steps of {self}, the limit")
        return absent.astype(np.int64)

    def after(self, time: Any, count: int) -> Array:
        """The `count` times that follow one. The end of a month leads to the ends of months."""
        steps = np.arange(1, count + 1)
        if isinstance(time, np.timedelta64) or not (self.open_days or self.unit in _MONTHS):
            return np.asarray(time + steps * self.interval)
        steps *= int(self.size)
        day, month = time.astype("M8[D]"), time.astype("M8[M]")
        if self.open_days:
            days = np.busday_offset(day, steps, "backward", self.open_days)
        elif self.unit == "half month":  # Its days vary by custom, so the nearest are taken.
            days = day + np.rint(steps * _SECONDS[self.unit] / _DAY).astype(np.int64)
        else:
            months = month + steps * int(_MONTHS[self.unit])
            days = (months + 1).astype("M8[D]") - 1
            if (day + 1).astype("M8[M]") == month:
                days = np.minimum(days, months + (day - month))
        return np.asarray(days + (time - day))


def step_name(step: Any) -> str | None:
    """A user's `step` in its standard spelling, which a model file keeps. None for "auto"."""
    if step is None:
        return None
    if isinstance(step, datetime.timedelta | np.timedelta64):
        is_calendar = isinstance(step, np.timedelta64) and step.dtype.name[-3:] in ("[M]", "[Y]")
        second: Any = np.timedelta64(1, "s")
        second = second if isinstance(step, np.timedelta64) else second.item()
        step = step if is_calendar else f"{step / second:.15g} seconds"
    elif not isinstance(step, str | Real) and not hasattr(step, "freqstr"):
        raise _unreadable(step)
    text = str(getattr(step, "freqstr", step)).strip()
    if text.lower() == AUTO:
        return None
    return ROW if text.lower() in (ROW, "rows") else str(parse_step(text))


def multiple_of(step: str | None, factor: float) -> str | None:
    """The step that is so many of this one; None if no grid has it, as for a third of a month.

    >>> multiple_of("year", 1 / 12)
    '1 month'
    """
    with suppress(ValueError):
        if step and step != ROW:
            size, unit, _ = parse_step(step)
            months = size * factor * _MONTHS.get(unit, 0)
            return step_name(f"{months:.12g} months" if months else f"{size * factor:.15g} {unit}")
    return None


@lru_cache(maxsize=256)
def parse_step(text: str) -> TimeStep:
    """From such as "10 minutes", "month", "2W", "trading day" or "5"."""
    number, word, days = match.groups("") if (match := _parts_of_step(text)) else ("", "", "")
    key = word.lower().replace(" ", "")
    unit = _UNITS.get(word) or _UNITS.get(key) or _UNITS.get(key.removesuffix("s"), "")
    size = float(number or 1) if number.count(".") < 2 and number != "." else 0
    if not 0 < size < np.inf or not (unit or (number and not word)):
        raise _unreadable(text)
    if unit in ("weekday", "trading day") and size % 1 == 0:
        return TimeStep(size, unit, days.strip() or _MONDAY_TO_FRIDAY)
    if days or (unit and unit not in _SECONDS) or size * _MONTHS.get(unit, 0) % 0.5:
        raise _unreadable(text)
    return _in_largest_unit(size * _SECONDS[unit], unit in _MONTHS) if unit else TimeStep(size)


def infer_step(earlier: Array, later: Array, zone: datetime.tzinfo | None = None) -> str | None:
    """The step of the grid that these pairs of neighbouring times lie on, or `ROW` if none.

    It is a grid if most intervals are one step, and four in five are a whole number of steps. The
    rest allows for a logger that restarts off its old phase. A third will do for "most" if every
    interval is whole and that cannot come from rounding, as with months or ten minutes. With no
    pair the step is None.

    >>> days = np.array(["2024-01-31", "2024-02-29", "2024-03-31", "2024-06-30"], "M8[D]")
    >>> infer_step(days[:-1], days[1:]), infer_step(np.array([0, 3, 4]), np.array([3, 4, 11]))
    ('1 month', 'row')
    """
    if not len(earlier):
        return None
    lengths = np.sort(elapsed(earlier, later))
    for proportion in 1 / 2, 1 / 3:
        # If so many intervals are one step, and hardly any is shorter, then this one is.
        typical = float(lengths[int((len(lengths) - 1) * proportion)])
        for step in _candidates(typical, lengths, earlier, later, zone) if typical > 0 else ():
            intervals = step.intervals(earlier, later, zone)
            # The first Friday of a month comes 28 or 35 days after the last.
            is_monthly = step.size == 1 and step.unit.endswith("month")
            tolerance = 0.2 if is_monthly else 0.02 if later.dtype.kind == "f" else 0.1
            nearest = np.rint(intervals).clip(min=1)
            is_whole = np.abs(intervals - nearest) <= tolerance
            n_single = np.count_nonzero(is_whole & (nearest == 1))
            is_evident = is_whole.all() and n_single >= 10 and _is_coarse(step)
            if n_single > len(lengths) / (3 if is_evident else 2) and is_whole.mean() >= 0.8:
                return str(step)
    return ROW


def _is_coarse(step: TimeStep) -> bool:
    """Whether a step is longer than the unit to which the times of events may be rounded."""
    return step.size > 1 or step.unit in ("week", "month", "quarter")


def _candidates(
    typical: float, lengths: Floats, earlier: Array, later: Array, zone: datetime.tzinfo | None
) -> list[TimeStep]:
    """The steps that the `typical` length may be, among intervals of `lengths`."""
    if later.dtype.kind == "i":
        return [TimeStep(typical)]
    similar = lengths[np.abs(lengths - typical) <= 0.16 * typical]
    if later.dtype.kind == "f":
        return [TimeStep(float(f"{similar.mean():.6g}"))]
    steps = []
    if (
        later.dtype.kind == "M"
        and typical < 4 * _DAY
        and (days := _open_days(earlier, later, zone))
    ):
        steps.append(TimeStep(1, "trading day", days))
    # Four weeks, or 30 days, are not a month if every interval is just that.
    remainders = (lengths + 7200) % typical
    is_fixed = len(lengths) > 5 and (remainders <= 2 * 7200).mean() > 0.9
    # From the 1st to the 15th is 14 days, so only the mean tells half months from fortnights.
    is_half = typical < 17.5 * _DAY and lengths[lengths < 17.5 * _DAY].mean() > 14.5 * _DAY
    months = 0.5 if is_half else round(typical / _SECONDS["month"])
    if months and not is_fixed:
        calendar = _in_largest_unit(months * _SECONDS["month"], True)
        steps += [calendar] * (abs(typical - calendar.length) <= 5 * _DAY)
    if 2 * np.count_nonzero(lengths == typical) <= len(similar):  # The times have jitter.
        units = (length for unit, length in _SECONDS.items() if length <= _DAY)
        unit = next((length for length in units if typical > 0.95 * length), 1e-9)
        typical = float(f"{typical / unit:.{1 + (typical > 1.05 * unit)}g}") * unit
    return [*steps, _in_largest_unit(typical, False)]


def _open_days(earlier: Array, later: Array, zone: datetime.tzinfo | None) -> str:
    """The two to six days of the week that daily rows keep to; none if they keep to no such."""
    first, last = local_days(earlier, zone), local_days(later, zone)
    if 2 * np.count_nonzero(elapsed(earlier, later) < 0.9 * _DAY) > len(later):
        return ""
    is_near = last - first < np.timedelta64(SHORTEST_CLOSURE, "D")
    is_near &= last > first
    first, last = first[is_near] + 1, last[is_near]
    seen = np.bincount((last.astype(np.int64) + 3) % 7, minlength=7)
    absent = np.array([np.busday_count(first, last, weekmask=day).sum() for day in _WEEK])
    is_closed = absent > 4 * seen  # A market may open on the odd Saturday.
    rate = (absent[~is_closed].sum() + 0.5) / ((absent + seen)[~is_closed].sum() + 1)
    # The probability that days which are absent at random leave as little as this. The usual
    # weekend is expected, so it needs less evidence than any other days.
    by_chance = math.prod(
        math.comb(int(a + s), int(s)) * rate**a if a < 100 else 0
        for a, s in zip(absent[is_closed], seen[is_closed], strict=True)
    )
    days = " ".join(np.array(_WEEK)[~is_closed])
    is_evident = by_chance < (0.02 if days == _MONDAY_TO_FRIDAY else 1e-6)
    return days if is_evident and is_closed.sum() <= 5 else ""


def elapsed(earlier: Array, later: Array) -> Floats:
    """From each earlier time to the later one: in seconds, unless the times are numbers."""
    if later.dtype.kind not in "Mm":
        return np.asarray(later - earlier, np.float64)
    seconds = (later - earlier) / np.timedelta64(1, "s")
    # Rows in order go back in time only where the clocks do.
    return np.add(seconds, 3600, out=seconds, where=seconds < 0)  # type: ignore[no-any-return]


def local_days(times: Array, zone: datetime.tzinfo | None) -> Array:
    """The calendar day of each time. Times that have a `zone` are in UTC."""
    if zone is not None:
        # An offset from either season is near enough, if an hour is allowed for summer time.
        moment = times[0].astype("M8[s]").item().replace(tzinfo=datetime.UTC).astimezone(zone)
        times = times + np.timedelta64(moment.utcoffset()) + np.timedelta64(1, "h")
    return times.astype("M8[D]")


def _in_largest_unit(seconds: float, is_calendar: bool) -> TimeStep:
    for unit, length in _SECONDS.items():
        size = float(f"{seconds / length:.12g}")
        if (unit in _MONTHS) == is_calendar and size % 1 == 0:
            break
    return TimeStep(size, unit)


def _unreadable(step: Any) -> ValueError:
    return ValueError(
        f"{option('step').rstrip('=')} must be 'auto', 'row', a number, or a length of time such "
        f"as '10 minutes', 'month' or 'trading day', not {step!r:.60}"
    )
