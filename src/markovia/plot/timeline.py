"""The horizontal axis of a picture over time: where each row lies, and where the gaps are."""

import datetime
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import dates as _dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from markovia.core.types import Array, Floats, Ints
from markovia.data.time.future import as_shown, in_zone, times_after
from markovia.data.time.steps import ROW
from markovia.plot import style
from markovia.plot.style import label, name_ticks, spaced
from markovia.plot.views import SHORT_GAP, DataView

dates: Any = _dates  # It has no annotations.

MAX_DIVIDED = 40
"""The most sequences that are shown with lines between them."""
NARROWEST_SHORT_GAP, NARROWEST_GAP = 1 / 150, 1 / 2000
"""As parts of the axis. A band is not broken at a narrower gap, since many would stripe it."""
LEAST_COVERED = 0.02
"""If the rows would cover less of the axis than this, the long gaps are drawn shorter."""
_FIRST_DATE, _LAST_DATE = np.datetime64("0100", "D"), np.datetime64("9900", "D")
"""Matplotlib has no ticks beyond the years 1 and 9999."""
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


class Timeline:
    """Rows lie at the caller's `x`, or else at their own times, or else at their steps.

    Several sequences lie end to end, by steps, unless they are `overlaid`. One that `looks_ahead`
    is for a forecast, which shows only the last rows.
    """

    positions: Floats
    left: Floats
    right: Floats
    """(rows,) with `left`, the ends of what each row covers. Only a gap lies between two."""

    def __init__(self, view: DataView, overlaid: bool = False, looks_ahead: bool = False) -> None:
        self.view, self.overlaid, data, steps = view, overlaid, view.data, view.steps
        self.is_shortened = data.n_steps < LEAST_COVERED * int(steps[-1]) and not looks_ahead
        # Irregular times do not say when the next steps come.
        by_steps = looks_ahead and view.x is None and data.step in (None, ROW)
        self.times = None if by_steps or self.is_shortened else self._times()
        self.caption, self.seconds = "time" * self.is_shortened, 1
        if self.is_shortened:
            longest = max(int(data.lengths.mean()) // 10, SHORT_GAP + 2)
            steps = np.diff(steps, prepend=0).clip(max=longest).cumsum()
        if self.times is None:
            origins = steps[data.offsets[:-1]].repeat(data.lengths) if overlaid else 0
            self.positions = (steps - origins).astype(np.float64)
        else:
            if self.times.dtype.kind == "m":
                span = np.ptp(self.times) / np.timedelta64(1, "s")
                unit = next((u for u, length in _SECONDS.items() if span > 3 * length), "seconds")
                self.caption, self.seconds = f"time, in {unit}", _SECONDS[unit]
            elif view.x is None:
                self.caption = str(data.time_zone or "") if self.times.dtype.kind == "M" else "time"
            self.positions = self._placed(self.times)
            if not overlaid:  # Local times go back when the clocks do.
                self.positions = np.maximum.accumulate(self.positions)
        self._set_edges()

    def _times(self) -> Array | None:
        """The numbers or dates at which the rows can be placed."""
        view, data = self.view, self.view.data
        if data.n_sequences > 1 and not self.overlaid:
            return None
        times = data.times if view.x is None else _numeric(view.x)
        if times is None or not np.isfinite(times).all():
            return None
        if times.dtype.kind == "M":
            days = np.array([times.min(), times.max()]).astype("M8[D]")
            if days[0] < _FIRST_DATE or days[1] > _LAST_DATE:
                return None
        if view.x is not None:
            return times if (times[1:] > times[:-1]).all() else None
        # Sequences that are brief and far apart in time would be too small to see.
        spans = times[data.offsets[1:] - 1] - times[data.offsets[:-1]]
        is_visible = np.ptp(times) > 0 and np.sort(spans)[len(spans) // 2] >= np.ptp(times) / 10
        return times if is_visible else None

    def _placed(self, times: Array) -> Floats:
        if times.dtype.kind == "m":
            return np.asarray(times / np.timedelta64(self.seconds, "s"))
        return np.asarray(dates.date2num(times) if times.dtype.kind in "MO" else times, np.float64)

    def _set_edges(self) -> None:
        positions, steps = self.positions, np.diff(self.view.steps)
        intervals, is_joined = np.diff(positions), np.ones(len(steps), bool)
        is_joined[self.view.data.offsets[1:-1] - 1] = not self.overlaid
        strides = (intervals / steps)[is_joined & (intervals > 0)][-1000:]
        self.stride = float(np.median(strides)) if len(strides) else 1.0
        narrowest = np.where(steps > SHORT_GAP + 1, NARROWEST_GAP, NARROWEST_SHORT_GAP)
        is_joined &= (steps == 1) | (intervals - self.stride < narrowest * np.ptp(positions))
        middles, half = positions[:-1] + intervals / 2, self.stride / 2
        self.left, self.right = positions - half, positions + half
        self.left[1:][is_joined] = self.right[:-1][is_joined] = middles[is_joined]
        self.limits = float(self.left.min()), float(self.right.max())

    def ahead(self, count: int) -> Floats:
        """(count,) the positions of the steps that follow the last row."""
        data = self.view.data
        if self.times is not None and self.view.x is None:
            later = times_after(self.times, data.step, data.time_zone, count)
            assert later is not None
            return self._placed(later)
        return np.asarray(self.positions[-1] + self.stride * np.arange(1, count + 1))

    def line(self, values: Floats, first: int = 0) -> tuple[Floats, Floats]:
        """The points from a row on, with a break at each gap and between sequences."""
        gaps = np.flatnonzero(np.diff(self.view.steps[first:]) > 1) + 1
        cuts = np.union1d(gaps, self.view.data.offsets[1:-1] - first)
        x, y = (np.insert(axis[first:], cuts, np.nan) for axis in (self.positions, values))
        return x, y

    def pixels(self, path: Ints, count: int, rows: slice = np.s_[:]) -> Ints:
        """(count,) the state of these rows in equal parts of the axis; -1 where there is none."""
        bounds, left, right = (
            np.linspace(*self.limits, count + 1),
            self.left[rows],
            self.right[rows],
        )
        slack = min(self.stride, bounds[1] - bounds[0]) / 4
        at = right.searchsorted(bounds[:-1] + slack).clip(max=len(right) - 1)
        is_covered = (left[at] < bounds[1:] - slack) & (right[at] >= bounds[:-1] + slack)
        return np.where(is_covered, path[rows][at], -1)

    def means(self, by_row: Floats, count: int) -> tuple[Floats, Floats]:
        """(columns, parts) averages over about `count` parts, NaN in a gap; and their edges."""
        low, high = self.limits
        parts = ((self.positions - low) * (count / (high - low))).astype(np.int64)
        is_apart = self.left[1:] > self.right[:-1]
        firsts = np.flatnonzero(np.append(True, is_apart | (np.diff(parts) > 0)))
        means = np.add.reduceat(by_row, firsts).T / np.diff(firsts, append=len(by_row))
        after_gaps = np.flatnonzero(is_apart[firsts[1:] - 1]) + 1
        edges = np.insert(self.left[firsts], after_gaps, self.right[firsts[after_gaps] - 1])
        return np.insert(means, after_gaps, np.nan, axis=1), np.append(edges, high)

    def add_ticks(self, ax: Axes) -> str:
        """Put the ticks on the axis, and return its caption."""
        return self._ticks(ax) + " (long gaps are drawn shorter)" * self.is_shortened

    def _ticks(self, ax: Axes) -> str:
        view, data = self.view, self.view.data
        if self.times is not None and self.times.dtype.kind == "M":
            zone = (data.time_zone if view.x is None else None) or datetime.UTC
            locator = dates.AutoDateLocator(zone, minticks=3, maxticks=9)
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
        elif self.times is not None:
            ax.locator_params("x", integer=self.times.dtype.kind == "i")
        elif 1 < data.n_sequences <= MAX_DIVIDED and not self.overlaid:
            starts, stops = self.left[data.offsets[:-1]], self.right[data.offsets[1:] - 1]
            for boundary in starts[1:]:
                ax.axvline(boundary, color=style.GREY, linewidth=0.6, linestyle=":")
            name_ticks(ax.xaxis, view.sequence_names, 80, (starts + stops) / 2)
            return "sequence"
        elif data.n_sequences == 1 and (view.x is not None or self.is_shortened):
            shown = spaced(data.n_steps, 4 if self.is_shortened else 5)
            ax.set_xticks(self.positions[shown], [label(time, 19) for time in self._names(shown)])
        else:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            many = f", with the {data.n_sequences:,} sequences end to end"
            return "step" + many * (data.n_sequences > 1 and not self.overlaid)
        return label(view.x_name or self.caption)

    def _names(self, rows: Ints) -> Any:
        if self.view.x is not None:
            return self.view.x[rows]
        data = self.view.data
        assert data.times is not None
        times = as_shown(in_zone(data.times[rows], data.time_zone), data.step)
        return [str(time)[:19] for time in times.tolist()]


def _numeric(x: Array) -> Array | None:
    """As numbers or dates, if they can be read as either."""
    if x.dtype.kind in "Mm":
        return x
    with suppress(ValueError, TypeError):
        return x.astype(np.float64)
    # NumPy warns that it drops time zones. Only a date that begins with its year is unambiguous.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if str(x[0])[:4].isdigit():
            return np.array([str(date).replace("/", "-") for date in x], "datetime64[us]")
    return None
