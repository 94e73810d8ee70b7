"""The order in time of the rows of each sequence."""

from collections.abc import Sequence

import numpy as np

from markovia.core.types import Array, Bools, Ints

_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
_MONTHS_OF_CHANGE = (2, 3, 4, 9, 10, 11)
"""Those in which clocks go back, south and north of the equator."""


def time_order(
    times: Array, offsets: Ints, tie_breakers: Sequence[Array] = (), is_local: bool = True
) -> Ints | None:
    """The rows in order of time within each sequence; None if they are so already.

    Rows with equal times keep their order. So do those of the hour that is repeated in autumn, if
    the times are local ones and the sequence otherwise runs one way.

    >>> time_order(np.array([3, 2, 2, 1]), np.array([0, 4]))
    array([3, 1, 2, 0])
    """
    if not falls([times, *tie_breakers], offsets).any():
        return None
    if is_local and has_hours(times.dtype):
        times = with_repeated_hours(times, offsets)
        if not falls([times, *tie_breakers], offsets).any():
            return None
    return np.lexsort((*tie_breakers[::-1], times, sequence_numbers(offsets)))


def has_hours(kind: np.dtype[np.generic]) -> bool:
    """Whether a type is that of dates with a time of day."""
    return kind.kind == "M" and kind != "M8[D]"


def with_repeated_hours(times: Array, offsets: Ints) -> Array:
    """Local times with an hour added where the clocks go back, so that they sort as they ran."""
    sequences = sequence_numbers(offsets)
    forward = hours_repeated(times, sequences)
    backward = hours_repeated(times[::-1], sequences[::-1])[::-1]
    return np.asarray(times + (forward + backward) * _HOUR)


def sequence_numbers(offsets: Ints) -> Ints:
    """(rows,) the sequence of each row."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def falls(keys: Sequence[Array], offsets: Ints) -> Bools:
    """(rows - 1,) where the next row of a sequence should come earlier."""
    *others, last = keys
    fall = last[1:] < last[:-1]
    for key in others[::-1]:
        fall = np.where(key[1:] == key[:-1], fall, key[1:] < key[:-1])
    fall[offsets[1:-1] - 1] = False
    return np.asarray(fall)


def hours_repeated(times: Array, sequences: Ints) -> Ints:
    """(rows,) how often the clocks have gone back, in sequences that are otherwise in order."""
    hours = np.diff(times) / _HOUR
    hours[sequences[1:] != sequences[:-1]] = np.nan
    at = np.flatnonzero((hours <= 0) & (hours > -1))
    padded = np.pad(hours, 1, constant_values=np.nan)
    around, later = np.fmax(padded[at], padded[at + 2]), times[at + 1]
    # With the hour added the interval is a usual one, which is not so if two rows were swapped.
    is_usual = (hours[at] <= -0.5) | (hours[at] + 1 <= 1.5 * around)
    is_change = np.where(hours[at] == 0, np.fmin(padded[at], padded[at + 2]) == 1, is_usual)
    is_change &= (later + _HOUR - (later + _HOUR).astype("M8[D]")) < 5 * _HOUR
    is_change &= np.isin(later.astype("M8[M]").astype(np.int64) % 12 + 1, _MONTHS_OF_CHANGE)
    at = at[is_change]
    is_too_soon = (np.diff(times[at]) < 300 * _DAY) & (np.diff(sequences[at]) == 0)
    hours[at] = 0
    disordered = np.zeros(sequences.max() + 1, bool)
    disordered[sequences[1:][hours < 0]] = disordered[sequences[at[1:][is_too_soon]]] = True
    return np.bincount(at[~disordered[sequences[at]]] + 1, minlength=len(times)).cumsum()


def across_midnight(clocks: Array, offsets: Ints) -> Array:
    """Times of day, with a day added at each midnight of the sequences that then run one way."""
    if clocks.max() >= _DAY:
        return clocks
    sequences, jumps = sequence_numbers(offsets), np.diff(clocks) / _DAY
    jumps[offsets[1:-1] - 1] = 0
    midnights = -np.rint(jumps)
    rises, drops = (
        np.bincount(sequences[1:], sign * (jumps + midnights) > 0, len(offsets) - 1) > 0
        for sign in (1, -1)
    )
    # Times that run one way as they stand, such as 06:00 and 19:00, pass no midnight.
    turns = [np.bincount(sequences[1:], sign * jumps > 0, len(rises)) > 0 for sign in (1, -1)]
    midnights *= (turns[0] & turns[1] & ~(rises & drops))[sequences[1:]]
    days = np.append(0, midnights.cumsum()).astype(np.int64)
    return np.asarray(clocks + (days - np.minimum.reduceat(days, offsets[:-1])[sequences]) * _DAY)
