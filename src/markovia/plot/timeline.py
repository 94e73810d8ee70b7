"""The horizontal axis of a picture of steps."""

import warnings
from contextlib import suppress

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from markovia.core.types import Array, Floats
from markovia.plot.style import GREY, evenly, label, name_ticks
from markovia.plot.subjects import Subject

MAX_DIVIDED = 40
"""Sequences that are shown with lines between them."""


class Timeline:
    """Where each step lies: at the caller's `x`, if those are rising numbers or dates."""

    def __init__(self, subject: Subject) -> None:
        self.subject, data = subject, subject.data
        self.places: Floats = np.arange(data.n_steps, dtype=np.float64)
        self.is_measured = self.is_dated = False
        given = None if subject.x is None or data.n_sequences > 1 else _measured(subject.x)
        if given is not None:
            places = dates.date2num(given) if given.dtype.kind == "M" else given  # type: ignore[no-untyped-call]
            if np.isfinite(places).all() and (np.diff(places) > 0).all():
                self.places, self.is_measured, self.is_dated = places, True, given.dtype.kind == "M"
        self.stride = float(np.median(np.diff(self.places[-1000:]))) if data.n_steps > 1 else 1.0

    @property
    def edges(self) -> Floats:
        """(steps + 1,) the boundaries between steps."""
        before, after = self.places[0] - self.stride, self.places[-1] + self.stride
        return np.convolve(np.concatenate(([before], self.places, [after])), (0.5, 0.5), "valid")

    def mark(self, ax: Axes) -> str:
        """Put the ticks on the axis, and return its caption."""
        subject, data = self.subject, self.subject.data
        if self.is_dated:
            locator = dates.AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif 1 < data.n_sequences <= MAX_DIVIDED:
            for boundary in data.offsets[1:-1]:
                ax.axvline(boundary - 0.5, color=GREY, linewidth=0.6, linestyle=":")
            middles = data.offsets[:-1] + (data.lengths - 1) / 2
            name_ticks(ax.xaxis, subject.sequence_names, 80, middles)
            return "sequence"
        elif subject.x is not None and data.n_sequences == 1 and not self.is_measured:
            shown = evenly(data.n_steps, 5)
            ax.set_xticks(shown, [label(each, 19) for each in subject.x[shown]])
        elif not self.is_measured:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            many = f", with the {data.n_sequences:,} sequences end to end"
            return "step" + many * (data.n_sequences > 1)
        return label(subject.x_name)


def _measured(x: Array) -> Array | None:
    """As numbers or dates, if they can be read as either."""
    if x.dtype.kind == "M":
        return x
    with suppress(ValueError, TypeError):
        return x.astype(np.float64)
    # NumPy warns that it drops time zones. Only a date that opens with its year leaves no doubt.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if str(x[0])[:4].isdigit():
            return np.array([str(each).replace("/", "-") for each in x], "datetime64[us]")
    return None
