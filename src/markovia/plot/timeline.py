"""The horizontal axis of a picture of steps."""

import warnings
from contextlib import suppress

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from markovia.core.types import Array, Floats
from markovia.plot.style import GREY, label, name_ticks, spaced
from markovia.plot.views import DataView

MAX_DIVIDED = 40
"""The most sequences that are shown with lines between them."""


class Timeline:
    """Where each step lies: at the caller's `x`, if those are increasing numbers or dates."""

    def __init__(self, view: DataView) -> None:
        self.view, data = view, view.data
        self.positions: Floats = np.arange(data.n_steps, dtype=np.float64)
        self.is_numeric = self.is_dated = False
        x = None if view.x is None or data.n_sequences > 1 else _numeric(view.x)
        if x is not None:
            positions = dates.date2num(x) if x.dtype.kind == "M" else x  # type: ignore[no-untyped-call]
            if np.isfinite(positions).all() and (np.diff(positions) > 0).all():
                self.positions, self.is_numeric = positions, True
                self.is_dated = x.dtype.kind == "M"
        self.stride = float(np.median(np.diff(self.positions[-1000:]))) if data.n_steps > 1 else 1.0

    @property
    def edges(self) -> Floats:
        """(steps + 1,) the boundaries between steps."""
        before, after = self.positions[0] - self.stride, self.positions[-1] + self.stride
        return np.convolve(np.concatenate(([before], self.positions, [after])), (0.5, 0.5), "valid")

    def add_ticks(self, ax: Axes) -> str:
        """Put the ticks on the axis, and return its caption."""
        view, data = self.view, self.view.data
        if self.is_dated:
            locator = dates.AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif 1 < data.n_sequences <= MAX_DIVIDED:
            for boundary in data.offsets[1:-1]:
                ax.axvline(boundary - 0.5, color=GREY, linewidth=0.6, linestyle=":")
            middles = data.offsets[:-1] + (data.lengths - 1) / 2
            name_ticks(ax.xaxis, view.sequence_names, 80, middles)
            return "sequence"
        elif view.x is not None and data.n_sequences == 1 and not self.is_numeric:
            shown = spaced(data.n_steps, 5)
            ax.set_xticks(shown, [label(time, 19) for time in view.x[shown]])
        elif not self.is_numeric:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            many = f", with the {data.n_sequences:,} sequences end to end"
            return "step" + many * (data.n_sequences > 1)
        return label(view.x_name)


def _numeric(x: Array) -> Array | None:
    """As numbers or dates, if they can be read as either."""
    if x.dtype.kind == "M":
        return x
    with suppress(ValueError, TypeError):
        return x.astype(np.float64)
    # NumPy warns that it drops time zones. Only a date that begins with its year is unambiguous.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if str(x[0])[:4].isdigit():
            return np.array([str(date).replace("/", "-") for date in x], "datetime64[us]")
    return None
