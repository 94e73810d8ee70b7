"""Numbers that stand for dates, such as 202401, and times that are spread over several columns.

Taken as plain numbers they would have a gap at the end of each year, month or hour.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data.time.steps import ROW, SAMPLE_SIZE, infer_step, parse_step

PLAIN = "plain"
FIRST_YEAR, LAST_YEAR = 1600, 2199
_is_name_of_date = re.compile(r"(?i)date|datum|timestamp|fecha|日期").search


class Coded(NamedTuple):
    """The times that some keys stand for."""

    times: Array
    n_keys: int = 1
    """The keys that went into the times. The others break ties."""
    is_evident: bool = True
    """False if the keys could be read so, but nothing shows that they should be."""


def irregularity(times: Array) -> tuple[bool, int]:
    """Whether the distinct times lie on no grid, and else how many of its steps they lack."""
    distinct = np.unique(times[:SAMPLE_SIZE])
    if (step := infer_step(distinct[:-1], distinct[1:])) is None or step == ROW:
        return step == ROW, 0
    return False, int(parse_step(step).absent(distinct[:-1], distinct[1:]).sum())


def codings(keys: Sequence[Array], names: Sequence[str] = ()) -> dict[str, Coded]:
    """Each way to make one time of these columns that fits all their rows, the likeliest first."""
    found = dict(_combined(keys, [*names, *[""] * len(keys)]))
    if not any(coded.is_evident for coded in found.values()):
        found |= _from_digits(keys[0])
        if names and _is_name_of_date(names[0]) and (dates := _serial_dates(keys[0])) is not None:
            found["spreadsheet days"] = Coded(dates)
    evident = [name for name in found if found[name].is_evident]
    if len(evident) > 1:
        evident.sort(key=lambda name: irregularity(found[name].times))
    return {name: found[name] for name in evident} | {PLAIN: Coded(keys[0])} | found


def _within(numbers: Array, least: int, most: int) -> bool:
    is_likely = numbers.dtype.kind == "i" and least <= numbers[0] <= most
    return bool(is_likely and least <= numbers.min() and numbers.max() <= most)


def _months(year: Ints, part: Ints, size: int = 1) -> Array:
    return (12 * (year - 1970) + size * (part - 1)).view("M8[M]").astype("M8[D]")


def _days(year: Ints, day: Ints) -> Array:
    return np.asarray((year - 1970).view("M8[Y]") + (day - 1).view("m8[D]"))


def _weeks(year: Ints, week: Ints, first_day: str) -> Array | None:
    """Week 1 holds 4 January. ISO weeks begin on Monday, and epidemiological weeks on Sunday."""
    starts = np.busday_offset(_days(year, np.array([4])), week - 1, "backward", first_day)
    return starts if (starts + 3 < _days(year + 1, np.array([1]))).all() else None


_PARTS: dict[str, tuple[str, int, Callable[[Ints, Ints], Array | None]]] = {
    "quarter": ("q", 4, partial(_months, size=3)),
    "month": ("m", 12, _months),
    "week": ("w", 53, partial(_weeks, first_day="Mon")),
    "week from Sunday": ("w", 53, partial(_weeks, first_day="Sun")),
    "week of 52": ("w", 52, lambda year, week: 52 * year + week),
    "day of year": ("d", 366, _days),
}
"""The parts of a year: the initial, how many there are, and the time at which each begins."""
_part_named = re.compile(
    r"(?i)(?<![a-z])(?:q|m|w|d|mm|mon?|qtr|wk|doy)$|quarter|month|week|day"
).search


def _in_year(year: Ints, part: Ints, initials: str) -> Iterator[tuple[str, Array]]:
    if _within(year, FIRST_YEAR, LAST_YEAR):
        for name, (initial, most, start) in _PARTS.items():
            fits = initial in initials and _within(part, 1, most)
            if fits and (times := start(year, part)) is not None:
                yield name, times


def _date(year: Ints, month: Ints, day: Ints) -> Array | None:
    if _within(year, FIRST_YEAR, LAST_YEAR) and _within(month, 1, 12) and _within(day, 1, 31):
        dates = _months(year, month) + (day - 1)
        late = np.flatnonzero(day > 28)
        return dates if (dates[late] < _months(year[late], month[late] + 1)).all() else None
    return None


def _clock(digits: Ints, n_parts: int) -> Array | None:
    """From HH, HHMM or HHMMSS."""
    if not _within(digits, 0, 24 * 100 ** (n_parts - 1)):
        return None
    hours, rest = np.divmod(digits * 100 ** (3 - n_parts), 10_000)
    minutes, seconds = np.divmod(rest, 100)
    is_valid = max(minutes.max(), seconds.max()) < 60
    return (3600 * hours + 60 * minutes + seconds).view("m8[s]") if is_valid else None


def _serial_dates(days: Array) -> Array | None:
    """From 1970 to 2099, as a spreadsheet shows dates that have lost their format."""
    if days.dtype.kind not in "if" or not 25_569 <= days.min() <= days.max() < 73_051:
        return None
    return np.asarray(np.datetime64("1899-12-30") + np.rint(days * 86_400).astype("m8[s]"))


def _from_digits(numbers: Array) -> Iterator[tuple[str, Coded]]:
    """Of one column. The size of its first number rules out nearly every code."""
    if numbers.dtype.kind not in "if" or not 0 <= (first := numbers[0]) < 1e14:
        return
    if numbers.dtype.kind == "f":
        for size, initial in ((10, "q"), (100, "m")) if FIRST_YEAR < first < LAST_YEAR else ():
            digits = np.rint(numbers.clip(0, 1e4) * size)
            if np.abs(digits - numbers * size).max() < 0.02:
                year, part = np.divmod(digits.astype(np.int64), size)
                for name, times in _in_year(year, part, initial):
                    yield f"year.{name}", Coded(times)
        return
    width = len(str(first)) - 4
    if initials := {1: "q", 2: "mw", 3: "d"}.get(width):
        for name, times in _in_year(*np.divmod(numbers, 10**width), initials):
            yield f"year{name}", Coded(times)
    # Seconds since 1970 have ten digits too, and will begin with 19 in 2030.
    if width in (4, 6, 8, 10) and (width != 6 or first > 19e8):
        days, rest = np.divmod(numbers, 10 ** (width - 4))
        dates = _date(days // 10_000, days // 100 % 100, days % 100)
        clock = _clock(rest, width // 2 - 2) if width > 4 else np.timedelta64(0, "D")
        if dates is not None and clock is not None:
            yield "YYYYMMDDHHMMSS"[: width + 4], Coded(dates + clock)
    for n_parts in (2, 3):
        if (clock := _clock(numbers, n_parts)) is not None:
            # Counts such as 10, 20, 50, 100 are not times of day.
            is_long = numbers.min() >= (hour := 100 ** (n_parts - 1)) or numbers.max() > 3 * hour
            is_evident = bool(is_long) and irregularity(clock) < irregularity(numbers)
            yield "HHMMSS"[: 2 * n_parts], Coded(clock, 1, is_evident)


def _combined(keys: Sequence[Array], names: Sequence[str]) -> Iterator[tuple[str, Coded]]:
    """Of several columns. A name, or else a full range, shows that one is a part of the time."""
    if len(keys) < 2:
        return
    dates, used = keys[0] if keys[0].dtype.kind == "M" else None, 1
    if dates is None and len(keys) > 2 and (dates := _date(*keys[:3])) is not None:
        used = 3
    elif dates is None and _within(keys[0], FIRST_YEAR * 10**4, LAST_YEAR * 10**4):
        dates = _date(keys[0] // 10_000, keys[0] // 100 % 100, keys[0] % 100)
    if dates is None or (used == 3 and keys[2].max() < 28 and not _part_named(names[2])):
        named = _part_named(names[1])
        for name, times in _in_year(keys[0], keys[1], "qmwd"):
            initial, most, _ = _PARTS[name]
            is_full = keys[1].max() >= most - (most > 12)
            yield (
                f"year, {name}",
                Coded(times, 2, named[0][0].lower() == initial if named else is_full),
            )
        if dates is not None:
            yield "year, month, day", Coded(dates, 3, False)
        return
    rest = keys[used:]
    if rest and rest[0].dtype.kind == "m":
        yield "date, clock", Coded(dates + rest[0], used + 1)
        return
    if rest and re.search(r"(?i)hour|time|^h[rh]?$|hhmm", names[used]):
        has_minutes = len(rest) > 1 and names[used + 1].lower().startswith("min")
        digits = 100 * rest[0] + rest[1] if has_minutes and _within(rest[1], 0, 59) else rest[0]
        clocks = {n: clock for n in (1, 2, 3) if (clock := _clock(digits, n)) is not None}
        for n_parts, clock in clocks.items():
            coded = Coded(dates + clock, used + 1 + (digits is not rest[0]), n_parts == min(clocks))
            yield f"date, {'HHMMSS'[: 2 * n_parts]}", coded
        if clocks:
            return
    if used == 3:
        yield "year, month, day", Coded(dates, 3)
