"""Pictures over time: the states, and forecasts. None draws more than a screen can show."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from markovia.chain.higher_order import HigherOrderChain
from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.types import Data, Floats, Ints
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend, name_ticks, spaced
from markovia.plot.timeline import Timeline
from markovia.plot.views import DataView

GRID = 450, 150
"""Many points are thinned to one in each cell of this grid, which keeps every outlier."""
MAX_POINTS, MAX_JOINED, MAX_BINS, MAX_STRIPS = 10_000, 2000, 900, 24
BANDS = {0.95: "#d3e5f3", 0.8: "#a3c9e6", 0.5: "#68a7d3"}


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
        x: a time for each row of the data: numbers, dates or labels. By default, its own times.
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
        ax.plot(*timeline.line(values), color=style.PALE, linewidth=0.8, zorder=1)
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
    ax.set_xlim(*timeline.limits)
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
    """The path as a band under the data. It shows the state in a blank row, but not in a gap."""
    low, high = ax.get_ylim()
    top, bottom = (low - (high - low) * fraction for fraction in (0.01, 0.07))
    _draw_states(
        ax, timeline.pixels(path, 2 * MAX_BINS)[None], count, (*timeline.limits, bottom, top)
    )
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
    (means, edges), count = timeline.means(by_step, MAX_BINS), hmm.n_states
    ax = get_axes(ax, (style.WIDE[0], 1.3 + 0.32 * np.clip(count, 4, MAX_STRIPS * 2 / 3)))
    if count > MAX_STRIPS:
        strips = np.arange(count + 1) - 0.5
        ax.pcolormesh(edges, strips, means, cmap="Blues", vmin=0, vmax=1, rasterized=True)
    else:
        spans = edges[np.diff(np.isnan(means[0]), prepend=True, append=True)].reshape(-1, 2)
        covered = [(start, stop - start) for start, stop in spans]
        for state, (row, colour) in enumerate(zip(means, colours(count), strict=True)):
            floor = state + 0.43
            ax.broken_barh(covered, (floor - 0.86, 0.86), color="#f2f2f2", linewidth=0, zorder=0)
            ax.stairs(floor - 0.86 * row, edges, baseline=floor, fill=True, color=colour, lw=0)
    ax.set(xlim=edges[[0, -1]], ylim=(count - 0.5, -0.5))
    name_ticks(ax.yaxis, hmm.states)
    basis = "all the data" if given == "all" else "the data so far"
    title = f"Probability of each state, from 0 to 1, given {basis}{view.title_suffix}"
    return add_labels(ax, title, timeline.add_ticks(ax), "state")


def paths(model: Any, data: Data = None, *, sort: bool = True, ax: Axes | None = None) -> Axes:
    """Many sequences at once: a row for each, coloured by its most probable states.

    They lie at their times, unless most would be too brief to see: then each begins at step 0.
    If there are too many to name, `sort` orders them by their mean state.
    """
    view = DataView(model, data)
    path, names = view.path, view.model.states
    firsts, lengths = view.data.offsets[:-1], view.data.lengths
    is_named = len(lengths) <= MAX_STRIPS
    sort = sort and not is_named
    order = np.argsort(np.add.reduceat(path, firsts) / lengths * sort, kind="stable")
    rows, timeline = order[spaced(len(order), MAX_BINS)], Timeline(view, overlaid=True)
    width = 2 * MAX_BINS
    width = min(width, round(np.ptp(timeline.limits))) if timeline.times is None else width
    cells = [timeline.pixels(path, width, slice(*view.data.offsets[at : at + 2])) for at in rows]
    ax = get_axes(ax, (style.WIDE[0], float(np.clip(1.5 + 0.2 * len(rows), style.WIDE[1], 6))))
    _draw_states(ax, np.array(cells), len(names), (*timeline.limits, len(order) - 0.5, -0.5))
    if is_named:
        name_ticks(ax.yaxis, [view.sequence_names[at] for at in order])
        for row in range(1, len(order)):
            ax.axhline(row - 0.5, color="white", linewidth=1.5)
    legend(ax, [Patch(color=colour) for colour in colours(len(names))], names, "state")
    title = "The most probable states" if view.is_hidden else "The states"
    caption = "sequence" if is_named else "sequences" + ", sorted by mean state" * sort
    return add_labels(ax, f"{title} of each sequence", timeline.add_ticks(ax), caption)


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
    timeline = Timeline(view, looks_ahead=True)
    if not view.is_hidden:
        chain, history = view.model, view.data
        if isinstance(chain, HigherOrderChain):
            probabilities = chain.forecast(history, steps)[1:]
        else:
            probabilities = chain.forecast(chain.predict(history), steps - 1)
        return _probability_lines(
            get_axes(ax), timeline, probabilities, chain.states, "state", title
        )
    if (observed := view.column(column)).is_angle:
        raise ValueError("an angle is circular, so it has no upper and lower bounds")
    future = view.hmm.forecast(view.data, steps, covariates=covariates)
    if (symbols := observed.symbols) is not None:
        by_state = observed.family.parameters().get("probabilities")
        probabilities = (
            future.symbol_probabilities
            if by_state is None
            else future.state_probabilities @ by_state
        )
        return _probability_lines(
            get_axes(ax), timeline, probabilities, symbols, observed.name, title
        )

    def of_column(values: Floats) -> Floats:
        return values.reshape(steps, -1)[:, observed.at]

    bands = [list(map(of_column, future.interval(level))) for level in BANDS]
    first = int(view.steps.searchsorted(view.steps[-1] - min(max(3 * steps, 40), 2000), "right"))
    ahead, half = timeline.ahead(steps), timeline.stride / 2
    # The first band opens half a step early and the last closes late, so one step has a width.
    later = np.r_[ahead[0] - half, ahead, ahead[-1] + half]
    ax, padded = get_axes(ax), np.arange(-1, steps + 1).clip(0, steps - 1)
    past = timeline.line(observed.values, first)
    handles: list[Any] = ax.plot(*past, ".-", color=style.GREY, linewidth=0.9, markersize=4)
    handles += ax.plot(later, of_column(future.mean)[padded], color="#003a66", lw=1.8, zorder=3)
    for (lower, upper), colour in zip(bands, BANDS.values(), strict=True):
        handles.append(ax.fill_between(later, lower[padded], upper[padded], color=colour, lw=0))
    legend(ax, handles, ["data", "mean", *(f"{level:.0%}" for level in BANDS)])
    caption = timeline.add_ticks(ax)
    ax.set_xlim(past[0][0] - timeline.stride, later[-1])
    return add_labels(ax, title, caption, label(observed.name))


def _probability_lines(
    ax: Axes, timeline: Timeline, probabilities: Floats, names: Any, noun: str, title: str
) -> Axes:
    kept = style.largest(probabilities.max(axis=0), len(style.PALETTE))
    count, has_times, handles = len(probabilities), timeline.times is not None, []
    steps = timeline.ahead(count) if has_times else np.arange(1.0, count + 1)
    for index, (at, colour) in enumerate(zip(kept, colours(len(kept)), strict=True)):
        options: dict[str, Any] = {"marker": style.marker(index), "markevery": 1 + len(steps) // 30}
        handles += ax.plot(steps, probabilities[:, at], color=colour, markersize=5, **options)
    ax.set_ylim(bottom=0)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    caption = timeline.add_ticks(ax) if has_times else "steps ahead"
    legend(ax, handles, [names[at] for at in kept], noun)
    cut = f": the {len(kept)} most probable of {len(names):,}" * (len(kept) < len(names))
    return add_labels(ax, title + cut, caption, "probability")
