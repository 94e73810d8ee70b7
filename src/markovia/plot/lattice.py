"""The trellis of a worked example."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from markovia.core.types import Data
from markovia.explanation.arithmetic import format_log
from markovia.explanation.worked_example import Explanation, explain
from markovia.plot import style
from markovia.plot.style import add_labels, get_axes, label, legend, name_ticks


def trellis(model: Any, data: Data = None, *, ax: Axes | None = None) -> Axes:
    """Viterbi's trellis, with δ at each node, its back-pointer ψ, and the best path.

    It takes what `explain` takes, or what it returns.
    """
    worked = model if isinstance(model, Explanation) else explain(model, data)
    steps, count = worked.psi.shape
    ax = get_axes(ax, (3.4 + (1.5 if steps <= 5 else 1.0) * steps, 1.5 + 0.62 * max(count, 3)))
    allowed = np.argwhere(worked.log_a > -np.inf)
    transitions = [[(t - 1, i), (t, j)] for t in range(1, steps) for i, j in allowed]
    pointers = [[(t - 1, worked.psi[t, j]), (t, j)] for t, j in np.argwhere(worked.psi >= 0)]
    layers: dict[str, tuple[list[Any], str, float]] = {
        "best path": ([list(enumerate(worked.indices))] * worked.is_possible, style.PALETTE[0], 4),
        "back-pointer ψ": (pointers, style.GREY, 1.2),
        "possible transition": (transitions, "#e2e2e2", 0.7),
    }
    for lines, colour, width in reversed(layers.values()):
        ax.add_collection(LineCollection(lines, colors=colour, linewidths=width))
    for (step, state), logarithm in np.ndenumerate(worked.log_delta):
        is_best = worked.is_possible and worked.indices[step] == state
        fill, edge = (style.PALETTE[0],) * 2 if is_best else ("white", style.GREY)
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": edge}
        text, ink = format_log(logarithm, min(worked.digits, 4)), style.text_colour(fill)
        ax.text(step, state, text, ha="center", va="center", size=8.5, color=ink, bbox=box)
    ticks = [f"{step}\n{label(text, 11)}" for step, text in enumerate(worked.observations, 1)]
    ax.set_xticks(range(steps), ticks)
    name_ticks(ax.yaxis, worked.model.states)
    ax.set(xlim=(-0.45, steps - 0.55), ylim=(count - 0.6, -0.4))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    legend(ax, [Line2D([], [], color=c, lw=width) for _, c, width in layers.values()], list(layers))
    title = "δ, and the best path" if worked.is_possible else "δ: no path is possible"
    return add_labels(ax, title, "step and observation", "state")
