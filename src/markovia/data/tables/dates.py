"""Written dates and times as numbers that sort as they do."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from markovia.core.types import Array

DATE_ORDERS = ("dmy", "mdy", "ymd")

_DAY = 86_400_000_000
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_CLOCK = re.compile(
    r"(?:^|[ T,]+)(\d{1,3}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([AP])\.?M\.?)?"
    r" ?(?:(Z|UTC|GMT)|([-+])(\d\d):?(\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_MONTH = {name[:size]: at for at, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_FIELDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d_年月日]+)")


class AmbiguousDate(Exception):
    """The word at `position` has two readings, and they put the rows in different orders."""

    def __init__(self, position: int, readings: Sequence[str]) -> None:
        self.position, self.readings = position, readings


class UnreadableDate(Exception):
    """The word at `position` is not a date or a time, or not of the same kind as the others."""

    def __init__(self, position: int) -> None:
        self.position = position


def time_keys(words: Sequence[str], date_order: str | None = None) -> Array:
    """A number for each word, smaller for an earlier time and equal for the same one."""
    with suppress(ValueError, TypeError):  # Zoned and unzoned times together raise the latter.
        moments = list(map(datetime.datetime.fromisoformat, words))
        epoch = _EPOCH.replace(tzinfo=moments[0].tzinfo and datetime.UTC)
        return np.array([(moment - epoch) // _MICROSECOND for moment in moments]).view("M8[us]")
    days, clocks, zoned = zip(*map(_split, words), strict=True)
    if len(set(zoned)) > 1:
        raise UnreadableDate(zoned.index(not zoned[0]))
    if not any(days):
        return np.array(clocks)
    readings: dict[str, Array] = {}
    furthest = 0
    # Nobody writes the month first between full stops.
    likely = ("dmy", "ymd") if re.fullmatch(r"\d+\. ?\d+\. ?\d+", days[0]) else DATE_ORDERS
    for order in [date_order] if date_order else likely:
        parsed = {day: _day(day, order) for day in set(days)}
        if None in parsed.values():
            furthest = max(furthest, next(at for at, day in enumerate(days) if parsed[day] is None))
        elif order != "ymd" or not readings:  # Year first is the least likely reading of 24/01/31.
            readings[order] = np.array([parsed[day] for day in days]) * _DAY + clocks
    if not readings:
        return _numbered(words, furthest)
    first, *others = readings.values()
    for other in others:
        if not np.array_equal(first.argsort(kind="stable"), other.argsort(kind="stable")):
            raise AmbiguousDate(int((first != other).argmax()), list(readings))
    return first


def is_time(word: str) -> bool:
    """Whether a word is a date or a time of day, in any order of fields."""
    day = _split(word)[0]
    return bool(word) and (not day or any(_day(day, order) is not None for order in DATE_ORDERS))


def run_backwards(words: Sequence[str]) -> bool:
    """Whether words are dates, each earlier than the one before."""
    if len(words) < 3 or not all(map(is_time, words)) or not _split(words[0])[0]:
        return False
    try:
        return bool((np.diff(time_keys(words)) < 0).all())
    except (AmbiguousDate, UnreadableDate):
        return False


def _split(word: str) -> tuple[str, int, bool]:
    """The date, the microseconds since its midnight in UTC, and whether a zone was given."""
    clock = _CLOCK.search(word) if len(word) < 100 else None
    if clock is None:
        return word, 0, False
    hours, minutes, seconds, half, universal, sign, zone_hours, zone_minutes = clock.groups("")
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    shift = int(f"{sign}1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    total = 60 * (60 * hour + int(minutes) - shift) + float(seconds.replace(",", ".") or 0)
    return word[: clock.start()], round(total * 1e6), bool(universal or sign)


def _day(word: str, order: str) -> int | None:
    """Days since 1970, for a date or a month."""
    fields = _FIELDS.findall(_WEEKDAY.sub("", word[:100].casefold()))
    digits = [number for number, _ in fields if number]
    named = [name for _, name in fields if name]
    if len(fields) not in (2, 3) or len(named) > 1 or (named and named[0] not in _MONTH):
        return None
    if len(digits[0]) == 4:
        order = "ymd"
    elif len(fields) == 2 and not named and len(digits[-1]) != 4:
        return None
    roles = [role for role in order if not (role == "m" and named)]
    parts = dict(zip([r for r in roles if r != "d" or len(fields) == 3], digits, strict=True))
    if len(parts["y"]) not in (2, 4):
        return None
    month = _MONTH[named[0]] if named else int(parts["m"])
    try:
        return (datetime.datetime(_year(parts["y"]), month, int(parts.get("d", 1))) - _EPOCH).days
    except (ValueError, OverflowError):
        return None


@cache
def _year(digits: str) -> int:
    """Two digits mean the latest such year that is not more than ten years ahead."""
    latest = datetime.date.today().year + 10
    return int(digits) if len(digits) == 4 else latest - (latest - int(digits)) % 100


def _numbered(words: Sequence[str], first_bad_date: int) -> Array:
    """Labels of one pattern: "visit 2" before "visit 10", "Q4 1954" before "Q1 1955", months."""
    months = [_MONTH.get(word.casefold()) for word in words]
    if None not in months:
        return np.array(months)
    labels = [re.split(r"(\d{1,15})", word.casefold()) for word in words]
    pattern = labels[0][::2]
    mismatch = next((at for at, tokens in enumerate(labels) if tokens[::2] != pattern), None)
    if mismatch is not None or len(pattern) not in (2, 3):
        raise UnreadableDate(first_bad_date or mismatch or 0)
    numbers = np.array([list(map(int, tokens[1::2])) for tokens in labels])
    if len(pattern) == 2:
        return numbers[:, 0]
    for year, rest in (numbers.T, numbers.T[::-1]):
        if year.min() >= 1000 and year.max() < 10_000 and rest.max() < 1000:
            return np.asarray(1000 * year + rest)
    raise UnreadableDate(first_bad_date)
