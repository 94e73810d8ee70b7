"""Pictures of EM's convergence and of model selection."""

import numpy as np
from matplotlib.axes import Axes

from markovia.learning.evaluation.selection import CRITERIA, Selection
from markovia.learning.result import Fit
from markovia.plot import style
from markovia.plot.style import add_labels, get_axes, legend


def convergence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """The objective after each iteration of EM, from the best start."""
    if not isinstance(fit := getattr(fit, "best", fit), Fit):
        raise ValueError(f"convergence needs what markovia.fit returns, not a {type(fit).__name__}")
    ax = get_axes(ax, (6, 3.4))
    ax.plot(fit.history, color=style.PALETTE[0], marker="o" * (len(fit.history) <= 60), ms=4)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ending = "Converged" if fit.converged else "Not converged"
    title = f"{ending} after {fit.n_iterations:,} iteration(s)"
    objective = "log-likelihood" + " of the best path" * (fit.method == "viterbi")
    objective += " and log prior" * (fit.prior is not None)
    return add_labels(ax, title, "iteration", objective)


def comparison(selection: Selection, *, ax: Axes | None = None) -> Axes:
    """Each criterion against the number of states, with a ring around its best value."""
    if not isinstance(selection, Selection):
        kind = type(selection).__name__
        raise ValueError(f"comparison needs what markovia.select returns, not a {kind}")
    # A held-out score is on a scale of its own, so it stands alone.
    is_held_out = selection.criterion == "held_out"
    names = [name for name in selection.criteria if (name == "held_out") == is_held_out]
    ax, counts, handles = get_axes(ax, (6, 3.4)), list(selection.fits), []
    collapsed = np.array([bool(fit.collapsed_states) for fit in selection.fits.values()])
    for index, name in enumerate(names):
        values, colour = selection.criteria[name], style.PALETTE[index]
        width = 2.2 if name == selection.criterion else 1
        handles += ax.plot(counts, values, color=colour, marker=style.marker(index), lw=width)
        best = np.lexsort((-values if is_held_out else values, collapsed))[0]
        ax.plot(counts[best], values[best], "o", color=colour, markersize=14, fillstyle="none")
    ax.set_xticks([counts[at] for at in style.spaced(len(counts), 20)])
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    ax.margins(0.07)
    if not is_held_out:
        legend(ax, handles, [CRITERIA[name] for name in names])
    title = f"The best by {CRITERIA[selection.criterion]} has {selection.n_states} state(s)"
    return add_labels(ax, title, "states", "higher is better" if is_held_out else "lower is better")
