"""The picture of what comes next."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markovia.chain.higher_order import HigherOrderChain
from markovia.core.checks import whole_number
from markovia.core.types import Data, Floats
from markovia.plot import style
from markovia.plot.style import canvas, colours, finished, label, legend
from markovia.plot.subjects import Subject
from markovia.plot.timeline import Timeline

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
    """The end of a sequence, then the mean and the central 50%, 80% and 95% of each later step.

    For symbols and for chains, it shows each one's probability instead. `sequence` is the last by
    default. `column` and `x` are as in `states`, and `covariates` as in `HMM.forecast`.
    """
    subject, steps = Subject(model, data, sequence, x), whole_number(steps, "steps", 1)
    subject.keep(subject.data.n_sequences - 1)
    if not subject.is_hidden:
        chain, history = subject.model, subject.data
        if isinstance(chain, HigherOrderChain):
            chances = chain.forecast(history, steps)[1:]
        else:
            chances = chain.forecast(chain.predict(history), steps - 1)
        return _chances(canvas(ax), chances, chain.states, "state", subject.suffix)
    if (chosen := subject.column(column)).is_angle:
        raise ValueError("an angle goes round a circle, so it has no upper and lower bands")
    ahead = subject.hmm.forecast(subject.data, steps, covariates=covariates)
    if chosen.symbols is not None:
        chances = ahead.state_probabilities @ chosen.family.parameters()["probabilities"]
        return _chances(canvas(ax), chances, chosen.symbols, chosen.name, subject.suffix)

    def own(found: Floats) -> Floats:
        return found.reshape(steps, -1)[:, chosen.at]

    bands, mean = [list(map(own, ahead.interval(level))) for level in BANDS], own(ahead.mean)
    time, recent = Timeline(subject), slice(-min(max(3 * steps, 40), 2000), None)
    # The first band opens half a step early and the last closes late, so one step has a width.
    later = time.places[-1] + time.stride * np.r_[0.5, 1 : steps + 1, steps + 0.5]
    ax, padded = canvas(ax), np.arange(-1, steps + 1).clip(0, steps - 1)
    past = time.places[recent], chosen.values[recent]
    handles: list[Any] = ax.plot(*past, ".-", color=style.GREY, linewidth=0.9, markersize=4)
    handles += ax.plot(later, mean[padded], color="#003a66", linewidth=1.8, zorder=3)
    for (lower, upper), colour in zip(bands, BANDS.values(), strict=True):
        handles.append(ax.fill_between(later, lower[padded], upper[padded], color=colour, lw=0))
    legend(ax, handles, ["data", "mean", *(f"{level:.0%}" for level in BANDS)])
    caption = time.mark(ax)
    ax.set_xlim(past[0][0] - time.stride, later[-1])
    return finished(ax, f"Forecast{subject.suffix}", caption, label(chosen.name))


def _chances(ax: Axes, chances: Floats, names: Any, noun: str, suffix: str) -> Axes:
    kept = np.sort(np.argsort(-chances.max(axis=0), kind="stable")[: len(style.PALETTE)])
    steps, handles = np.arange(1, len(chances) + 1), []
    for index, (at, colour) in enumerate(zip(kept, colours(len(kept)), strict=True)):
        look: dict[str, Any] = {"marker": style.marker(index), "markevery": 1 + len(steps) // 30}
        handles += ax.plot(steps, chances[:, at], color=colour, markersize=5, **look)
    ax.set_ylim(bottom=0)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    legend(ax, handles, [names[at] for at in kept], noun)
    cut = f": the {len(kept)} likeliest of {len(names):,}" * (len(kept) < len(names))
    return finished(ax, f"Forecast{suffix}{cut}", "steps ahead", "probability")
