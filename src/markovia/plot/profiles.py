"""What sets the states apart, as a heat map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from markovia.core.types import Data
from markovia.emissions.discrete.categorical import Categorical
from markovia.inference.sources import MemorySource
from markovia.learning.summary import state_moments
from markovia.plot import style
from markovia.plot.style import add_labels, get_axes, name_ticks, text_colour
from markovia.plot.views import DataView, column_names, model_and_data

MAX_COLUMNS, MAX_NUMBERED = 60, 14


def heat_map(model: Any, data: Data = None, *, ax: Axes | None = None) -> Axes:
    """States by columns: each state's mean, coloured by its distance from the overall mean.

    For a model of symbols, it is each symbol's probability, and needs no data.
    """
    family = getattr(model_and_data(model)[0], "emissions", None)
    if isinstance(family, Categorical):
        states, names = model_and_data(model)[0].states, list(family.symbols)
        numbers = shades = family.probabilities
        title, caption, look = "The probability of each symbol", "probability", ("Blues", 0.0, 1.0)
    else:
        view = DataView(model, data)
        states, names = view.hmm.states, column_names(view.hmm, view.data)
        numbers, variances = state_moments(view.hmm, MemorySource(view.data))
        shares = view.hmm.posterior(view.data).mean(axis=0)
        centred = numbers - shares @ numbers
        shades = centred / np.sqrt(np.maximum(shares @ (variances + centred**2), 1e-300))
        if np.isnan(shades).all():
            raise ValueError("these columns hold symbols, which have no mean")
        limit = float(np.clip(np.nanmax(np.abs(shades)), 0.5, 3))
        title, look = "The mean of each column in each state", ("RdBu_r", -limit, limit)
        caption = "standard deviations from the overall mean"
    kept = style.largest(np.nan_to_num(np.ptp(shades, axis=0), nan=-1), MAX_COLUMNS)
    kept = kept[~np.isnan(shades[0, kept])]
    size = np.clip(3 + 0.7 * len(kept), 5, 11), np.clip(1.6 + 0.45 * len(states), 3.4, 8)
    ax = get_axes(ax, size)
    image = ax.imshow(shades[:, kept], look[0], aspect="auto", vmin=look[1], vmax=look[2])
    ax.figure.colorbar(image, ax=ax, label=caption)
    for state, at in np.ndindex(
        len(states), len(kept) * (max(len(kept), len(states)) <= MAX_NUMBERED)
    ):
        colour = text_colour(image.to_rgba(shades[state, kept[at]]))
        text = (
            f"{numbers[state, kept[at]]:.3g}"
            if abs(shades[state, kept[at]]) > 1e-9 or look[1]
            else "0"
        )
        ax.text(at, state, text, color=colour, ha="center", va="center", fontsize="small")
    name_ticks(ax.xaxis, [names[at] for at in kept], 60)
    name_ticks(ax.yaxis, states)
    cut = f" (the {len(kept)} that differ most)" * (len(names) > MAX_COLUMNS)
    return add_labels(ax, title + cut, "", "state")
