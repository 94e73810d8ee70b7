"""Pictures over time: the states, and forecasts. None draws more than a screen can show."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from markovia.chain.higher_order import HigherOrderChain
from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Data, Floats, Ints
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend, name_ticks, spaced
from markovia.plot.views import DataView

GRID = 450, 150
"""Many points are thinned to one in each cell of this grid, which keeps every outlier."""
MAX_POINTS, MAX_JOINED, MAX_BINS, MAX_STRIPS = 10_000, 2000, 900, 24
MAX_DIVIDED = 40
"""The most sequences that are shown with lines between them."""
BANDS = {0.95: "#d3e5f3", 0.8: "#a3c9e6", 0.5: "#68a7d3"}


class Timeline:
    """The horizontal axis. Steps lie at the caller's `x`, if those are rising numbers or dates."""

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
                ax.axvline(boundary - 0.5, color=style.GREY, linewidth=0.6, linestyle=":")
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


def states(
    model: Any,
    data: Data = None,
    *,
    column: Any = None,
    sequence: Any = None,
    x: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One column of the data, with each step marked by its state on the most probable path.

    Args:
        column: its name or number; the first by default.
        sequence: the name or number of one to show; by default all, end to end.
        x: a time for each row of the data: numbers, dates or labels.
    """
    view = DataView(model, data, sequence, x)
    path, names, timeline = view.path, view.model.states, Timeline(view)
    if view.is_hidden:
        observed = view.column(column)
        values, symbols, name = observed.values, observed.symbols, label(observed.name)
    else:
        values, symbols, name = np.where(path < 0, np.nan, path), names, "state"
    ax, is_missing = get_axes(ax), np.isnan(values)
    if len(values) <= MAX_JOINED and symbols is None:
        cuts = view.data.offsets[1:-1]
        line = (np.insert(axis, cuts, np.nan) for axis in (timeline.positions, values))
        ax.plot(*line, color=style.PALE, linewidth=0.8, zorder=1)
    rows = _visible(timeline.positions, values, np.flatnonzero(~is_missing))
    size = float(np.clip(125 / np.sqrt(len(values)), 1.8, 6))
    handles = []
    for state, colour in enumerate(colours(len(names))):
        options: dict[str, Any] = {"color": colour, "linestyle": "", "marker": style.marker(state)}
        scale = style.MARKERS[options["marker"]]
        handles.append(Line2D([], [], markeredgewidth=0, markersize=7 * scale, **options))
        if len(in_state := rows[path[rows] == state]):
            options |= {"ms": size * scale, "markeredgewidth": 0, "rasterized": len(rows) > 3000}
            ax.plot(timeline.positions[in_state], values[in_state], **options)
    ax.set_xlim(*timeline.edges[[0, -1]])
    if symbols is not None:
        name_ticks(ax.yaxis, symbols)
        ax.set_ylim(len(symbols) - 0.5, -0.5)
    if view.is_hidden:
        _path_band(ax, timeline, path, len(names))
        legend(ax, handles, names, "state")
    title = "The data by its most probable states" if view.is_hidden else "The observed states"
    return add_labels(ax, title + view.title_suffix, timeline.add_ticks(ax), name)


def _visible(x: Floats, y: Floats, rows: Ints) -> Ints:
    """The rows to draw: if there are too many, one in each cell of `GRID`."""
    if len(rows) <= MAX_POINTS:
        return rows
    across, up = (
        ((axis - axis.min()) * ((count - 1) / (np.ptp(axis) or 1))).astype(np.int64)
        for axis, count in zip((x[rows], y[rows]), GRID, strict=True)
    )
    last = np.full(GRID[0] * GRID[1], -1)
    last[across * GRID[1] + up] = rows
    return last[last >= 0]


def _path_band(ax: Axes, timeline: Timeline, path: Ints, count: int) -> None:
    """The path as a band under the data. It shows the state where the observation is missing."""
    low, high = ax.get_ylim()
    edges = timeline.edges
    steps = edges[1:-1].searchsorted(np.linspace(edges[0], edges[-1], 2 * MAX_BINS))
    top, bottom = (low - (high - low) * fraction for fraction in (0.01, 0.07))
    _draw_states(ax, path[steps][None], count, (edges[0], edges[-1], bottom, top))
    ax.set_ylim(bottom, high)


def _draw_states(ax: Axes, cells: Ints, count: int, extent: Any) -> None:
    """An image in each state's colour, with -1 transparent."""
    pixels = to_rgba_array([*colours(count), "none"])[cells]
    ax.imshow(pixels, aspect="auto", extent=extent, interpolation="nearest", origin="upper")


def probabilities(
    model: Any,
    data: Data = None,
    *,
    given: str = "all",
    sequence: Any = None,
    x: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each state's probability at each step: given "all" data (posterior) or the "past" (filter).

    `sequence` and `x` are as in `states`. Steps that share a pixel are averaged.
    """
    if given not in ("all", "past"):
        raise UnknownNameError("choice for given", given, ("all", "past"))
    view = DataView(model, data, sequence, x)
    hmm, timeline = view.hmm, Timeline(view)
    by_step = (hmm.posterior if given == "all" else hmm.filter)(view.data)
    cuts = spaced(len(by_step) + 1, MAX_BINS)
    means, edges = np.add.reduceat(by_step, cuts[:-1]).T / np.diff(cuts), timeline.edges[cuts]
    count = hmm.n_states
    ax = get_axes(ax, (style.WIDE[0], 1.3 + 0.32 * np.clip(count, 4, MAX_STRIPS * 2 / 3)))
    if count > MAX_STRIPS:
        strips = np.arange(count + 1) - 0.5
        ax.pcolormesh(edges, strips, means, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    else:
        for state, (row, colour) in enumerate(zip(means, colours(count), strict=True)):
            floor = state + 0.43
            ax.axhspan(floor - 0.86, floor, color="#f2f2f2", linewidth=0, zorder=0)
            ax.stairs(floor - 0.86 * row, edges, baseline=floor, fill=True, color=colour, lw=0)
    ax.set(xlim=edges[[0, -1]], ylim=(count - 0.5, -0.5))
    name_ticks(ax.yaxis, hmm.states)
    basis = "all the data" if given == "all" else "the data so far"
    title = f"Probability of each state, from 0 to 1, given {basis}{view.title_suffix}"
    return add_labels(ax, title, timeline.add_ticks(ax), "state")


def paths(model: Any, data: Data = None, *, sort: bool = True, ax: Axes | None = None) -> Axes:
    """Many sequences at once: a row for each, coloured by its most probable states.

    If there are too many to name, `sort` orders them by their mean state.
    """
    view = DataView(model, data)
    path, names = view.path, view.model.states
    firsts, lengths = view.data.offsets[:-1], view.data.lengths
    is_named = len(lengths) <= MAX_STRIPS
    sort = sort and not is_named
    order = np.argsort(np.add.reduceat(path, firsts) / lengths * sort, kind="stable")
    rows, steps = (order[spaced(len(order), MAX_BINS)], spaced(lengths.max(), 2 * MAX_BINS))
    cells = path.take(firsts[rows, None] + steps, mode="clip")
    ax = get_axes(ax, (style.WIDE[0], float(np.clip(1.5 + 0.2 * len(rows), style.WIDE[1], 6))))
    extent = -0.5, lengths.max() - 0.5, len(order) - 0.5, -0.5
    _draw_states(ax, np.where(steps < lengths[rows, None], cells, -1), len(names), extent)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if is_named:
        name_ticks(ax.yaxis, [view.sequence_names[at] for at in order])
        for row in range(1, len(order)):
            ax.axhline(row - 0.5, color="white", linewidth=1.5)
    legend(ax, [Patch(color=colour) for colour in colours(len(names))], names, "state")
    title = "The most probable states" if view.is_hidden else "The states"
    caption = "sequence" if is_named else "sequences" + ", sorted by mean state" * sort
    return add_labels(ax, f"{title} of each sequence", "step", caption)


def forecast(
    model: Any,
    data: Data = None,
    steps: int = 20,
    *,
    column: Any = None,
    sequence: Any = None,
    x: Any = None,
    covariates: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The end of a sequence, then the forecast's mean and its 50%, 80% and 95% intervals.

    For symbols and for chains, it shows each one's probability instead. `sequence` is the last by
    default. `column` and `x` are as in `states`, and `covariates` as in `HMM.forecast`.
    """
    view, steps = DataView(model, data, sequence, x), whole_number(steps, "steps", 1)
    view.keep_sequence(view.data.n_sequences - 1)
    title = f"Forecast{view.title_suffix}"
    if not view.is_hidden:
        chain, history = view.model, view.data
        if isinstance(chain, HigherOrderChain):
            probabilities = chain.forecast(history, steps)[1:]
        else:
            probabilities = chain.forecast(chain.predict(history), steps - 1)
        return _probability_lines(get_axes(ax), probabilities, chain.states, "state", title)
    if (observed := view.column(column)).is_angle:
        raise ValueError("an angle is circular, so it has no upper and lower bounds")
    future = view.hmm.forecast(view.data, steps, covariates=covariates)
    if (symbols := observed.symbols) is not None:
        probabilities = future.state_probabilities @ observed.family.parameters()["probabilities"]
        return _probability_lines(get_axes(ax), probabilities, symbols, observed.name, title)

    def of_column(values: Floats) -> Floats:
        return values.reshape(steps, -1)[:, observed.at]

    bands = [list(map(of_column, future.interval(level))) for level in BANDS]
    timeline, recent = Timeline(view), slice(-min(max(3 * steps, 40), 2000), None)
    # The first band opens half a step early and the last closes late, so one step has a width.
    later = timeline.positions[-1] + timeline.stride * np.r_[0.5, 1 : steps + 1, steps + 0.5]
    ax, padded = get_axes(ax), np.arange(-1, steps + 1).clip(0, steps - 1)
    past = timeline.positions[recent], observed.values[recent]
    handles: list[Any] = ax.plot(*past, ".-", color=style.GREY, linewidth=0.9, markersize=4)
    handles += ax.plot(later, of_column(future.mean)[padded], color="#003a66", lw=1.8, zorder=3)
    for (lower, upper), colour in zip(bands, BANDS.values(), strict=True):
        handles.append(ax.fill_between(later, lower[padded], upper[padded], color=colour, lw=0))
    legend(ax, handles, ["data", "mean", *(f"{level:.0%}" for level in BANDS)])
    caption = timeline.add_ticks(ax)
    ax.set_xlim(past[0][0] - timeline.stride, later[-1])
    return add_labels(ax, title, caption, label(observed.name))


def _probability_lines(ax: Axes, probabilities: Floats, names: Any, noun: str, title: str) -> Axes:
    kept = style.largest(probabilities.max(axis=0), len(style.PALETTE))
    steps, handles = np.arange(1, len(probabilities) + 1), []
    for index, (at, colour) in enumerate(zip(kept, colours(len(kept)), strict=True)):
        options: dict[str, Any] = {"marker": style.marker(index), "markevery": 1 + len(steps) // 30}
        handles += ax.plot(steps, probabilities[:, at], color=colour, markersize=5, **options)
    ax.set_ylim(bottom=0)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    legend(ax, handles, [names[at] for at in kept], noun)
    cut = f": the {len(kept)} most probable of {len(names):,}" * (len(kept) < len(names))
    return add_labels(ax, title + cut, "steps ahead", "probability")
