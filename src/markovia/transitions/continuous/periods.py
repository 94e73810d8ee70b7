"""The periods of time within which rates are constant."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.display import cell_text
from markovia.core.errors import plain
from markovia.core.notes import option
from markovia.core.types import Array, Floats, Ints
from markovia.data.time.lengths import as_lengths, in_unit
from markovia.data.time.values import as_times

MAX_CHANGES = 100


class Periods:
    """All of time, divided at some `changes`. On its *clock*, a time is a number in the unit."""

    def __init__(self, changes: Iterable[Any], unit: str | None) -> None:
        listed, self.unit = list(changes), unit
        self.count = 1 + whole_number(len(listed), "the number of changes", 0, MAX_CHANGES)
        times: Any = np.unique(as_times(listed).values) if listed else np.empty(0)
        if len(times) < len(listed):
            raise ValueError(f"{option('changes')} takes distinct numbers or dates, not {listed}")
        self.is_dated = times.dtype.kind == "M"
        shown = np.datetime_as_string(times, "auto") if self.is_dated else times
        self.changes: tuple[Any, ...] = tuple(shown.tolist())
        """Numbers, or dates as ISO text, which a model file can hold."""
        self.bounds = np.concatenate(([-np.inf], as_lengths(times, unit), [np.inf]))
        self.default = self.changes[-1] if self.is_dated else 0
        """The time from which a result counts, if none is given."""

    @property
    def names(self) -> list[str]:
        """Of each period but the first."""
        times = list(map(cell_text, self.changes))
        between = [f"time[{first} to {last}]" for first, last in pairwise(times)]
        return between + [f"time[from {last}]" for last in times[-1:]]

    def on_clock(self, times: Array) -> Floats:
        if not self.changes:
            return np.zeros(len(times))
        if self.is_dated != (times.dtype.kind == "M"):
            own, other = ("dates", "numbers") if self.is_dated else ("numbers", "dates")
            raise ValueError(f"the rates change at times that are {own}, but these are {other}")
        return as_lengths(times, self.unit)

    def start(self, since: Any) -> float:
        """One time that a caller gives, on the clock."""
        if not self.changes:
            return 0.0
        return float(self.on_clock(as_times([self.default if since is None else since]).values)[0])

    def beginning(self, start: float) -> int:
        """The period that holds just after a time."""
        return int(self.bounds[1:].searchsorted(start, "right"))

    def ending(self, ends: Floats) -> Ints:
        """The period that holds just before each time."""
        return self.bounds[1:].searchsorted(ends)

    def overlaps(self, starts: Floats | float, lengths: Floats) -> Floats:
        """(periods, intervals) how much of each interval lies in each."""
        if not self.changes:
            return lengths[None]
        return np.asarray(np.diff((self.bounds[:, None] - starts).clip(0, lengths), axis=0))


def periods_of(changes: Any, unit: str | None) -> Periods:
    """From None, one time or several."""
    changes = in_unit(changes, unit)
    given = () if changes is None else [plain(changes)] if np.ndim(changes) == 0 else changes
    try:
        return _cached(tuple(given), unit)
    except TypeError:
        raise ValueError(f"{option('changes')} takes times, not {changes!r:.60}") from None


_cached = lru_cache(maxsize=16)(Periods)
