"""The times of a feed: its last time, its step, and the steps absent before each new row."""

import copy
import datetime
import math
from collections import deque
from contextlib import suppress
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.errors import ObservationError
from markovia.core.notes import note, option
from markovia.core.types import Array, Ints
from markovia.data import Sequences
from markovia.data.sequences import with_ordered_times
from markovia.data.time.codes import codings
from markovia.data.time.grid import Intervals, absent_steps, note_gaps
from markovia.data.time.order import hours_repeated
from markovia.data.time.steps import ROW, SHORTEST_CLOSURE, parse_step, step_name
from markovia.data.time.values import Times, as_times

SETTLED_AFTER = 100
"""The intervals after which an inferred step no longer changes."""
_CHECKED_AFTER = 10
"""Fewer intervals cannot show that the rows are closer than a given step."""
_MAX_NUMBER = 2.0**63
_NANOSECONDS: dict[Any, int] = {"D": 86_400 * 10**9, "s": 10**9, "us": 1000, "ns": 1}
_KINDS = {"M": "a date", "m": "a duration", "i": "a number", "f": "a number"}
_EPOCH, _MICROSECOND = datetime.datetime(1970, 1, 1), datetime.timedelta(microseconds=1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)

Instant = tuple[Any, str, datetime.tzinfo | None]
"""One time as a Python number, in nanoseconds unless it was given as a number; its NumPy kind; and
its zone. Arithmetic on these is many times faster than on NumPy's or pandas' scalars."""


def as_instant(time: Any) -> Instant:
    """From a datetime, date, duration, pandas or NumPy time, ISO text or number."""
    if ((kind := type(time)) is int or kind is float) and -_MAX_NUMBER < time < _MAX_NUMBER:
        return time, "i" if kind is int else "f", None
    if kind is datetime.datetime:
        epoch = _EPOCH if time.tzinfo is None else _UTC_EPOCH
        return (time - epoch) // _MICROSECOND * 1000, "M", time.tzinfo
    if kind is datetime.date:
        return (time.toordinal() - _EPOCH.toordinal()) * _NANOSECONDS["D"], "M", None
    try:
        if kind.__name__ == "Timestamp":
            return time.value, "M", time.tzinfo
        if kind is np.datetime64 and (item := time.item()) is not None:
            if type(item) is not int:
                return as_instant(item)
        elif isinstance(time, str):
            return as_instant(datetime.datetime.fromisoformat(time))
        elif isinstance(time, np.generic) and time.dtype.kind in "iuf":
            return as_instant(time.item())
    except (ValueError, OverflowError):
        pass  # NumPy reads more forms and more centuries.
    with suppress(ValueError, TypeError, OverflowError):
        given = time.to_timestamp() if kind.__name__ == "Period" else time
        given = given.to_numpy() if hasattr(given, "to_numpy") else given
        given = np.timedelta64(given) if isinstance(given, datetime.timedelta) else given
        values, zone = as_times(np.array([given]))
        if values.shape == (1,) and values.dtype.kind in _KINDS:
            return _as_numbers(values)[0], values.dtype.kind, zone
    raise ValueError(f"a time must be a date, a datetime, ISO text or a number, not {time!r:.60}")


def with_time(row: Sequences, time: Any) -> Sequences:
    """One row, at this time."""
    value, kind, zone = as_instant(time)
    return with_ordered_times(row, Times(_as_array([value], kind), zone), None)


def with_gaps(data: Sequences, gaps: Ints) -> Sequences:
    """The data with these steps absent before its rows. Its times then count steps."""
    return with_ordered_times(data, Times((gaps + 1).cumsum()), "1")


def _as_numbers(times: Array) -> list[Any]:
    if times.dtype.kind not in "Mm":
        return list(times.tolist())
    unit: Any = np.datetime_data(times.dtype)
    size = int(np.timedelta64(1, unit) // np.timedelta64(1, "ns"))
    return [count * size for count in times.astype(np.int64).tolist()]


def _as_array(numbers: Any, kind: str) -> Array:
    """The inverse of `_as_numbers`, in the coarsest unit, so that dates stay dates."""
    if kind not in "Mm":
        return np.array(numbers, f"{kind}8")
    divisor = math.gcd(*numbers)
    unit, size = next(pair for pair in _NANOSECONDS.items() if divisor % pair[1] == 0)
    return np.array([number // size for number in numbers], np.int64).astype(f"{kind}8[{unit}]")


class Clock:
    """The step is the stated one; or else a model's `default`; or else that of the times so far."""

    def __init__(self, step: Any, default: str | None) -> None:
        self.stated, self.default = step_name(step), default
        self.step, self.is_settled, self.has_noted = self.stated or default, False, False
        self.recent: deque[Any] = deque(maxlen=SETTLED_AFTER + 1)
        """The last times, as in an `Instant`."""
        self.kind = ""
        self.zone: datetime.tzinfo | None = None
        self.n_steps = 0
        """The steps up to the last time. Any later rows came without one."""
        self._shortest = self._longest = 0.0

    def following(self, time: Any) -> Any:
        """A fast path: the number for `recent` if no step is absent before a time, or else None."""
        value, kind, zone = as_instant(time)
        is_alike = kind == self.kind and (zone is self.zone or zone == self.zone)
        if is_alike and self._shortest <= value - self.recent[-1] <= self._longest:
            return value
        return None

    def _set_bounds(self) -> None:
        """The intervals that hold no gap, and that could not change the step."""
        self._shortest, self._longest = (0, math.inf) if self.is_settled else (1, 0)
        if self.step is None or self.step == ROW:
            return
        step = parse_step(self.step)
        length = step.length * (1e9 if step.unit else 1)
        if self.is_settled:
            most = SHORTEST_CLOSURE if step.unit == "trading day" else 1 if step.open_days else 1.4
            self._longest = most * length
        elif not step.open_days:
            self._shortest, self._longest = 0.9 * length, 1.1 * length

    def after(
        self, data: Sequences, n_steps: int, continues: bool = True
    ) -> tuple[Self, Ints | None]:
        """The clock after rows that follow `n_steps` steps, and the steps absent before each."""
        if data.times is None:
            return self, None
        new, times, zone = copy.copy(self), _decoded(data.times, self.step), data.time_zone
        if data.is_step_stated and data.step:
            if self.stated not in (None, data.step):
                raise ValueError(f"the step is {self.stated}, but these rows state {data.step}")
            new.stated = data.step
        offsets, n_old = data.offsets.copy(), 0
        if continues and self.recent:
            old = self._needed()
            self._check_order(old, times[0], zone, n_steps)
            times, n_old = np.concatenate((old, times)), len(old)
            offsets[1:] += n_old
        new._settle(Intervals.sampled(times, offsets, zone))
        gaps = absent_steps(times, offsets, new.step, zone)
        had_gaps = self.has_noted or (gaps is not None and gaps[:n_old].any())
        if had_gaps and new.step != self.step:
            note(
                f"the times show a step of {new.step!r} only now, so earlier gaps may have been "
                f"miscounted; {option('step', new.step)} holds from the first row"
            )
        if gaps is not None:
            gaps = gaps[n_old:]
            gaps[0] = max(gaps[0] - (n_steps - self.n_steps), 0)
        if gaps is None or not len(rows := np.flatnonzero(gaps)):
            gaps = None
        elif not self.has_noted:
            first, new.has_noted = times[n_old + rows[0] - 1], True
            note_gaps(int(gaps.sum()), len(rows), first, str(new.step), bool(data.covariates))
        kept = times[offsets[-2] :][-SETTLED_AFTER - 1 :]
        new.recent = deque(_as_numbers(kept), SETTLED_AFTER + 1)
        new.kind, new.zone = times.dtype.kind, zone
        new.n_steps = n_steps + data.n_steps + (0 if gaps is None else int(gaps.sum()))
        new._set_bounds()
        return new, gaps

    def _needed(self) -> Array:
        """The `recent` times that still matter."""
        return _as_array(list(self.recent)[-2 if self.is_settled else 0 :], self.kind)

    def _settle(self, intervals: Intervals) -> None:
        default, count = self.step if self.is_settled else self.default, len(intervals.later)
        # With no intervals, a given step is only checked against the kind of the times.
        none = Intervals(intervals.earlier[:0], intervals.later[:0], None)
        self.step = none.step(self.stated, default)
        if self.step is None or (count >= _CHECKED_AFTER and not self.is_settled):
            self.step = intervals.step(self.stated, default)
        self.is_settled |= count >= SETTLED_AFTER

    def _check_order(self, earlier: Array, first: Any, zone: Any, n_steps: int) -> None:
        last = earlier[-1]
        old, new = (
            _KINDS[time.dtype.kind] + " with a time zone" * (its_zone is not None)
            for time, its_zone in ((last, self.zone), (first, zone))
        )
        if old != new:
            hint = "give every time in the same form"
            raise ObservationError(n_steps, f"the time is {new}, but the last was {old},", hint)
        if first < last and not (new == _KINDS["M"] and _clocks_go_back(earlier[-2:], first)):
            problem = f"the time {_text(first, zone)} is before the last, {_text(last, zone)},"
            raise ObservationError(n_steps, problem, "a stream takes rows in order of time")

    def last(self, n_steps: int) -> Times | None:
        """(1,) the time of the last of so many steps, if it has one."""
        if not self.recent or n_steps != self.n_steps:
            return None
        return Times(_as_array([self.recent[-1]], self.kind), self.zone)

    def saved(self) -> dict[str, Any]:
        names = "stated", "step", "is_settled", "has_noted", "n_steps"
        saved = {name: getattr(self, name) for name in names}
        if self.recent:
            times = self._needed()
            zone = getattr(self.zone, "key", None) or getattr(self.zone, "zone", None)
            if self.zone is not None and zone is None:  # One with no name keeps its last offset.
                moment = datetime.datetime.fromtimestamp(self.recent[-1] // 10**9, self.zone)
                zone = moment.strftime("%z")
            numbers = times if self.kind == "f" else times.astype(np.int64)
            saved |= {"times": numbers, "dtype": str(times.dtype), "zone": zone}
        return saved

    def restore(self, saved: Any) -> None:
        if saved is None:
            return
        self.stated, self.step = step_name(saved["stated"]), step_name(saved["step"])
        self.is_settled, self.has_noted = bool(saved["is_settled"]), bool(saved["has_noted"])
        self.n_steps = whole_number(saved["n_steps"], "n_steps")
        if "times" in saved:
            times = saved["times"].astype(saved["dtype"])
            if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
                raise ValueError("it lacks the last times")
            self.recent = deque(_as_numbers(times), SETTLED_AFTER + 1)
            self.kind, self.zone = times.dtype.kind, _named_zone(saved["zone"])
            self._set_bounds()


def _named_zone(name: str | None) -> datetime.tzinfo | None:
    if name is None:
        return None
    return datetime.datetime.strptime(name, "%z").tzinfo if name[0] in "+-" else ZoneInfo(name)


def _text(time: Any, zone: datetime.tzinfo | None) -> str:
    if not isinstance(time, np.datetime64):
        return str(time)
    return str(np.datetime_as_string(time, "auto")).replace("T", " ") + " UTC" * (zone is not None)


def _clocks_go_back(earlier: Array, first: Any) -> bool:
    times = np.append(earlier, first)
    return bool(hours_repeated(times, np.zeros(len(times), np.int64))[-1])


def _decoded(times: Array, step: str | None) -> Array:
    """Numbers such as 202401 as dates, if the step is a length of time. A few rows cannot tell."""
    if times.dtype.kind in "if" and step and step != ROW and (unit := parse_step(step).unit):
        for name, coded in codings([times]).items():
            if coded.is_evident and ("week" in name) == (unit == "week"):
                return coded.times
    return times
