"""The picture of a forecast."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markovia.chain.higher_order import HigherOrderChain
from markovia.core.checks import whole_number
from markovia.core.types import Data, Floats
from markovia.plot import style
from markovia.plot.style import add_labels, colours, get_axes, label, legend
from markovia.plot.timeline import Timeline
from markovia.plot.views import DataView

BANDS = {0.95: "#d3e5f3", 0.8: "#a3c9e6", 0.5: "#68a7d3"}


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
