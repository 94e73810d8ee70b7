"""Written dates, times of day and numbered labels, as values that sort as they do."""

import datetime
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from markovia.core.types import Array, Ints
from markovia.data.time.codes import irregularity

DATE_ORDERS = ("dmy", "mdy", "ymd")
TYPED, CLOCK, DURATION, LABEL, RANKED = "typed", "clock", "duration", "label", "ranked"
"""The spellings that are not written dates. Ranks give an order, and no times."""

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_NO_DAY = np.iinfo(np.int64).min
"""NumPy's NaT."""
# Both Python and Arrow take these two patterns: a time before its first colon, and after it.
_TO_HOUR = r"(?s)^(?P<day>.*?)(?:[\s,_@-]*|T)(?P<hour>\d{0,6})$"
_FROM_MINUTE = (
    r"(?i)^(?P<minute>[0-5]\d)(?::(?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)?"
    r"[\s\x{202f}]?(?:(?P<half>[AP])\.? ?M\.?)? ?(?:(?P<utc>Z|UTC|GMT)|[A-Z]{1,4}T|Uhr)?"
    r" ?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?(?: UTC)?$"
).replace(r"\x{202f}", "\u202f")
_RESPELLINGS = {
    r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)": r"\1 \2:\3:\4",
    r"^([^:]*\d{4}[^:]*\d[T _])(\d\d)(\d\d)(Z?)$": r"\1\2:\3\4",
    r"^([^:]{8,}[T _]\d\d?)[.-](\d\d)[.-](\d\d)($|[ .Z+])": r"\1:\2:\3\4",
    r"^([^:]{8,} \d\d?|\d\d?)h(\d\d)$": r"\1:\2",
    r"^([^:]*\d{4}[^:]*\d[T ]\d\d)$": r"\1:00",
    r"(?i)^([^:]*\d)( ?[AP]M)$": r"\1:00\2",
    r"^(\d\d:\d\d[.,]\d+)$": r"0:\1",
    r"^(\d\d/\w+/\d{4}):": r"\1 ",
    r"^(\d{4}):(\d\d):(\d\d) ": r"\1-\2-\3 ",
    r"^([A-Za-z ]+\d\d?) (\d\d?:\d\d.*) (\d{4})$": r"\1 \3 \2",
    r"^(\d\d?:[\d:]+(?: ?[AP]M)?),? (.*\d{4}.*)$": r"\2 \1",
}
"""Other ways to write a time, each with its usual form."""
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?(?: |$)")
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_MONTH = {name[:size]: at for at, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_MONTHS_IN = {"m": 1, "month": 1, "q": 3, "qtr": 3, "quarter": 3, "h": 6, "s": 6}
_FIELDS = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d_年月日]+)")
_elapsed_days = re.compile(r"(?:(\d{1,6}) days?)?").fullmatch


class Spellings(NamedTuple):
    """A column under each way to read them, the likeliest first."""

    keys: dict[str, Array]
    """(rows,) for each date order or other spelling. NaT stands for a cell that does not fit."""
    zone: datetime.tzinfo | None = None
    """If the words have offsets, the least of them. The keys are then in UTC."""


def spellings(words: Sequence[str], codes: Ints, date_order: str | None = None) -> Spellings:
    """Rows that hold `words[codes]`, as datetime64, as timedelta64, or else as numbered labels."""
    days, at_day, clocks, zone = _split(words)
    if all(elapsed := list(map(_elapsed_days, days))):
        counts = np.array([int(match[1] or 0) for match in elapsed if match], "m8[D]")
        return Spellings({DURATION if any(days) else CLOCK: (counts[at_day] + clocks)[codes]})
    orders: Sequence[str] = DATE_ORDERS
    if date_order or re.match(r"\d{4}", days[0]):
        orders = [date_order or "ymd"]
    elif re.fullmatch(r"\d+\. ?\d+\. ?\d+", days[0]):  # Nobody writes the month first so.
        orders = ("dmy", "ymd")
    dates = {order: np.array([_day(day, order) for day in days]).view("M8[D]") for order in orders}
    is_undated = all(np.isnat(read).any() for read in dates.values())
    if is_undated and (labels := _numbered(words)):
        return Spellings({name: keys[codes] for name, keys in labels.items()})
    is_dense = len(words) > 1.5 * len(days) and bool((clocks != clocks[0]).any())
    ranked = list(dates)
    if len(ranked) > 1:
        ranked.sort(key=lambda order: unlikeliness(dates[order], order, is_dense))
    return Spellings({order: (dates[order][at_day] + clocks)[codes] for order in ranked}, zone)


def unlikeliness(days: Array, order: str, is_dense: bool) -> tuple[float, ...]:
    """The most regular grid is the likeliest.

    01/01, 01/02, ... are the firsts of months, unless each has several times of day.
    """
    if unread := np.count_nonzero(np.isnat(days)):
        return (int(unread),)
    span = int(np.ptp(days.view(np.int64)))
    return 0, *irregularity(days), order == "ymd", span if is_dense else -span


def is_time(word: str) -> bool:
    """Whether a word is a date or a time of day, in any order of fields."""
    if not 3 < len(word) < 100 or re.fullmatch(r"[-+]?[\d]*[.,]?\d*|\D*", word):
        return False
    for pattern, usual in _RESPELLINGS.items():
        word = re.sub(pattern, usual, word)
    day, colon, rest = word.partition(":")
    if colon:
        head, tail = re.match(_TO_HOUR, day), re.match(_FROM_MINUTE, rest)
        if not (head and head["hour"] and tail):
            return False
        day = head["day"]
    return not day or any(_day(day, order) != _NO_DAY for order in DATE_ORDERS)


def _split(words: Sequence[str]) -> tuple[list[str], Ints, Array, datetime.tzinfo | None]:
    """The distinct dates, which of them each word has, the time since its midnight, and the zone.

    Timestamps are all different, but their parts on either side of the first colon are few.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    def distinct(texts: Any) -> tuple[Any, Ints]:
        encoded = texts.dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def numbers(texts: Any) -> Ints:
        return np.asarray(pc.utf8_lpad(texts.fill_null(""), 1, "0").cast(pa.int64()))

    def given(texts: Any) -> Array:
        return np.asarray(pc.binary_length(texts.fill_null(""))) > 0

    texts = pc.utf8_trim_whitespace(pa.array(words, pa.string()))
    for pattern, usual in _RESPELLINGS.items():
        if any(re.search(pattern, word[:100]) for word in (words[0], words[-1])):
            texts = pc.replace_substring_regex(texts, pattern, usual)
    parts = pc.split_pattern(texts, ":", max_splits=1)
    starts, halves = np.asarray(parts.offsets), parts.flatten()
    has_clock = np.diff(starts) > 1
    if not has_clock.any():
        dates, codes = distinct(texts)
        return dates.to_pylist(), codes, np.zeros(len(words), "m8[D]"), None
    heads, tails = halves.take(starts[:-1]), halves.take(starts[1:] - 1)
    if not has_clock.all():  # Spreadsheets write midnight as the date alone.
        heads = pc.if_else(has_clock, heads, pc.binary_join_element_wise(heads, "0", " "))
        tails = pc.if_else(has_clock, tails, "00")
    (heads, at_head), (tails, at_tail) = distinct(heads), distinct(tails)
    day, hour = pc.extract_regex(heads, _TO_HOUR).flatten()
    minute, second, fraction, half, utc, sign, *offset = pc.extract_regex(
        tails, _FROM_MINUTE
    ).flatten()
    shift = (60 * numbers(offset[0]) + numbers(offset[1])) * np.where(pc.equal(sign, "-"), -1, 1)
    micro = numbers(pc.utf8_rpad(pc.utf8_slice_codeunits(fraction, 0, 6), 6, "0"))
    micro = micro + 10**6 * (60 * (numbers(minute) - shift) + numbers(second))
    hours = numbers(hour)[at_head]
    if given(half).any():
        afternoon = 12 * np.asarray(pc.equal(pc.utf8_upper(half), "P").fill_null(False))
        hours = np.where(given(half)[at_tail], hours % 12 + afternoon[at_tail], hours)
    clocks = (3600 * 10**6 * hours + micro[at_tail]).view("m8[us]")
    is_zoned = given(utc) | given(sign)
    fits = given(minute) & (is_zoned == is_zoned[at_tail[0]])
    clocks[~(fits[at_tail] & given(hour)[at_head])] = np.timedelta64("NaT", "us")
    dates, codes = distinct(day)
    zone = datetime.timezone(datetime.timedelta(minutes=int(shift.min().clip(-1439, 1439))))
    return dates.to_pylist(), codes[at_head], clocks, zone if is_zoned[at_tail[0]] else None


def _day(word: str, order: str) -> int:
    """Days since 1970 of a date, or of the start of a week, month, quarter or half year."""
    fields = _FIELDS.findall(_WEEKDAY.sub("", word[:100].casefold()))
    digits = [number for number, _ in fields if number]
    name = " ".join(name for _, name in fields if name)
    if len(fields) == 1 and digits and len(digits[0]) == 8:
        digits = [digits[0][:4], digits[0][4:6], digits[0][6:]]
    try:
        if name in (*_MONTHS_IN, "w", "wk", "week"):
            year, number, *weekday = sorted(digits, key=lambda part: len(part) != 4)
            if len(year) == 1:  # As in 4Q19.
                year, number = number, year
            if name in _MONTHS_IN and not weekday and 4 in (len(year), len(number) + 3):
                date = datetime.date(_year(year), (int(number) - 1) * _MONTHS_IN[name] + 1, 1)
            else:
                date = datetime.date.fromisocalendar(
                    _year(year * (len(year) == 4)), int(number), int(weekday[0]) if weekday else 1
                )
            return date.toordinal() - _EPOCH
        has_day = len(digits) + bool(name) == 3
        if len(digits[0]) == 4:
            order = "ymd"
        elif not (has_day or name or len(digits[-1]) == 4):
            return _NO_DAY
        roles = [role for role in order if {"m": not name, "d": has_day}.get(role, True)]
        parts = dict(zip(roles, digits, strict=True))
        month = _MONTH[name] if name else int(parts["m"])
        return datetime.date(_year(parts["y"]), month, int(parts.get("d", 1))).toordinal() - _EPOCH
    except (ValueError, LookupError, OverflowError):
        return _NO_DAY


@cache
def _year(digits: str) -> int:
    """Two digits mean the latest such year that is not more than ten years ahead. 0 is no year."""
    latest = datetime.date.today().year + 10
    if len(digits) == 2:
        return latest - (latest - int(digits)) % 100
    return int(digits) if len(digits) == 4 else 0


def _numbered(words: Sequence[str]) -> dict[str, Array] | None:
    """Labels of one pattern: "visit 2" before "visit 10", "2023 wave 3" before "2024 wave 1"."""
    if all(word.strip().casefold() in _MONTH for word in words):
        return {LABEL: np.array([_MONTH[word.strip().casefold()] for word in words])}
    if len(pattern := _tokens(words[0])[::2]) not in (2, 3):
        return None
    labels = list(map(_tokens, words))
    if any(tokens[::2] != pattern for tokens in labels):
        return None
    numbers = np.array([list(map(int, tokens[1::2])) for tokens in labels])
    if len(pattern) == 2:
        return {LABEL: numbers[:, 0]}
    for year, rest in (numbers.T, numbers.T[::-1]):
        if year.min() >= 1000 and year.max() < 10_000 and rest.max() < 1000:
            return {RANKED: 1000 * year + rest}
    return None


def _tokens(label: str) -> list[str]:
    """Text and numbers in turn."""
    return re.split(r"(\d{1,15})", label.strip().casefold())
