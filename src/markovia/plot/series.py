"""Pictures of the states over time. None draws more than a screen can show."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from markovia.core.errors import UnknownNameError
from markovia.core.types import Array, Data, Floats, Ints
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend, name_ticks, spaced
from markovia.plot.timeline import Timeline
from markovia.plot.views import DataView

GRID = 450, 150
"""Many points are thinned to one in each cell of this grid, which keeps every outlier."""
MAX_POINTS, MAX_JOINED, MAX_BINS, MAX_STRIPS = 10_000, 2000, 900, 24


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
    pixels, extent = _pixels(path[steps][None], count), (edges[0], edges[-1], bottom, top)
    ax.imshow(pixels, aspect="auto", extent=extent, interpolation="nearest", origin="upper")
    ax.set_ylim(bottom, high)


def _pixels(path: Ints, count: int) -> Array:
    """The colour of each state, with -1 transparent."""
    return np.asarray(to_rgba_array([*colours(count), "none"])[path])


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
    pixels = _pixels(np.where(steps < lengths[rows, None], cells, -1), len(names))
    ax = get_axes(ax, (style.WIDE[0], float(np.clip(1.5 + 0.2 * len(rows), style.WIDE[1], 6))))
    extent = -0.5, lengths.max() - 0.5, len(order) - 0.5, -0.5
    ax.imshow(pixels, aspect="auto", extent=extent, interpolation="nearest", origin="upper")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if is_named:
        name_ticks(ax.yaxis, [view.sequence_names[at] for at in order])
        for row in range(1, len(order)):
            ax.axhline(row - 0.5, color="white", linewidth=1.5)
    legend(ax, [Patch(color=colour) for colour in colours(len(names))], names, "state")
    title = "The most probable states" if view.is_hidden else "The states"
    caption = "sequence" if is_named else "sequences" + ", sorted by mean state" * sort
    return add_labels(ax, f"{title} of each sequence", "step", caption)
