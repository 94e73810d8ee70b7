"""The regimes of a model, shaded behind any series."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from markovia.chain.states import state_mask
from markovia.core.types import Data, Floats
from markovia.data.arrays import as_array, as_numbers
from markovia.data.time.values import as_times
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend
from markovia.plot.timeline import Timeline, dates
from markovia.plot.views import DataView

MAX_SPANS, OPACITY = 3000, 0.25


def regimes(
    model: Any,
    data: Data = None,
    *,
    series: Any = None,
    states: Iterable[Any] | Any = None,
    sequence: Any = None,
    x: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The most probable path as shading behind a series, such as prices behind their returns.

    Args:
        series: a value for each row of the data; or a pandas series on its own dates, of any
            frequency. By default it is the first observed column, unless `ax` holds a drawing.
        states: those to shade; all by default. `sequence` and `x` are as in `plot.states`.
    """
    whole, view = DataView(model, data), DataView(model, data, sequence, x)
    timeline, names, is_over = Timeline(view), view.model.states, bool(ax and ax.has_data())
    has_dates = timeline.times is not None and timeline.times.dtype.kind == "M"
    ax, name = get_axes(ax), getattr(series, "name", None) or ""
    look: dict[str, Any] = {"color": style.INK, "linewidth": 1}
    if has_dates and getattr(getattr(series, "index", None), "inferred_type", "") in _DATED:
        times = as_times(series.index).values
        order = times.argsort(kind="stable")
        ax.plot(dates.date2num(times[order]), as_numbers(as_array(series))[order], **look)
    elif series is not None:
        if np.shape(series) != (whole.data.n_steps,):
            raise ValueError(
                f"series needs a value for each of the {whole.data.n_steps:,} rows of the data, "
                "unless both have dates"
            )
        values = DataView(model, data, sequence, as_numbers(as_array(series))).x
        ax.plot(*timeline.line(np.asarray(values)), **look)
    elif not is_over and view.is_hidden:
        ax.plot(*timeline.line(view.column(None).values), **look)
        name = view.column(None).name
    path, left, right = view.path, timeline.left, timeline.right
    if np.count_nonzero(np.diff(path)) > MAX_SPANS:
        edges = np.linspace(*timeline.limits, MAX_SPANS + 1)
        path, left, right = timeline.pixels(path, MAX_SPANS), edges[:-1], edges[1:]
    firsts = np.flatnonzero(np.append(True, (np.diff(path) != 0) | (left[1:] > right[:-1])))
    spans = np.array((left[firsts], right[np.append(firsts[1:], 0) - 1]))
    spans = _on_axis(ax, spans) if is_over and has_dates else spans
    shaded = np.flatnonzero(state_mask(names if states is None else states, names, "states"))
    palette, limits = colours(len(names)), ax.get_xlim()
    for state in shaded.tolist():
        starts, stops = spans[:, path[firsts] == state]
        look = {"color": palette[state], "alpha": OPACITY, "linewidth": 0, "zorder": 0}
        bars = list(zip(starts, stops - starts, strict=True))
        ax.broken_barh(bars, (0, 1), transform=ax.get_xaxis_transform(), **look)
    handles = [Patch(color=palette[state], alpha=OPACITY) for state in shaded]
    if is_over:
        ax.set_xlim(limits)
        if ax.get_legend() is None:
            legend(ax, handles, [names[state] for state in shaded], "state")
        return ax
    ax.margins(x=0)
    legend(ax, handles, [names[state] for state in shaded], "state")
    title = f"The most probable states{view.title_suffix}"
    return add_labels(ax, title, timeline.add_ticks(ax), label(name))


_DATED = ("datetime64", "datetime", "date", "period")


def _on_axis(ax: Any, spans: Floats) -> Floats:
    """Dates in the units of a drawing that is there, since pandas counts periods of its own."""
    moments = [time.replace(tzinfo=None) for time in dates.num2date(spans.ravel())]
    return np.reshape(ax.convert_xunits(moments), spans.shape) if ax.xaxis.have_units() else spans
