"""The trellis of a worked example."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from markovia.core.types import Data
from markovia.explanation.lesson import Explanation, explain
from markovia.explanation.working import written
from markovia.plot import style
from markovia.plot.style import canvas, finished, label, legend, name_ticks


def trellis(model: Any, data: Data = None, *, ax: Axes | None = None) -> Axes:
    """Viterbi's trellis, with δ at each node, the way back from each, and the best path.

    It takes what `explain` takes, or what it returns.
    """
    worked = model if isinstance(model, Explanation) else explain(model, data)
    steps, count = worked.psi.shape
    ax = canvas(ax, (3.4 + (1.5 if steps <= 5 else 1.0) * steps, 1.5 + 0.62 * max(count, 3)))
    allowed, pointed = np.argwhere(worked.log_a > -np.inf), np.argwhere(worked.psi >= 0)
    layers: dict[str, tuple[list[Any], str, float]] = {
        "best path": ([list(enumerate(worked.indices))], style.PALETTE[0], 4),
        "ψ, the way back": (
            [[(t - 1, worked.psi[t, j]), (t, j)] for t, j in pointed],
            style.GREY,
            1.2,
        ),
        "possible move": (
            [[(t - 1, i), (t, j)] for t in range(1, steps) for i, j in allowed],
            "#e2e2e2",
            0.7,
        ),
    }
    for lines, colour, width in reversed(layers.values()):
        ax.add_collection(
            LineCollection([each for each in lines if each], colors=colour, linewidths=width)
        )
    for (step, state), logarithm in np.ndenumerate(worked.log_delta):
        is_best = worked.is_possible and worked.indices[step] == state
        fill, edge = (style.PALETTE[0],) * 2 if is_best else ("white", style.GREY)
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": edge}
        text, ink = written(logarithm, min(worked.digits, 4)), style.ink_on(fill)
        ax.text(step, state, text, ha="center", va="center", size=8.5, color=ink, bbox=box)
    seen = [f"{step}\n{label(each, 11)}" for step, each in enumerate(worked.observations, 1)]
    ax.set_xticks(range(steps), seen)
    name_ticks(ax.yaxis, worked.model.states)
    ax.set(xlim=(-0.45, steps - 0.55), ylim=(count - 0.6, -0.4))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    legend(ax, [Line2D([], [], color=c, lw=width) for _, c, width in layers.values()], list(layers))
    title = "δ, and the best path" if worked.is_possible else "δ: no path is possible"
    return finished(ax, title, "step and observation", "state")
