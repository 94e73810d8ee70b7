"""Pictures of a model in continuous time: prevalence, survival, and where its subjects will be."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from markovia.core.types import Data, Floats, Label
from markovia.hmm.continuous_time import rates_of
from markovia.hmm.model import HMM
from markovia.inference.encoding import sequences_for
from markovia.learning.multistate import prevalence as checks
from markovia.learning.multistate.result import MultistateFit
from markovia.plot.style import add_labels, colours, get_axes, label, legend
from markovia.plot.views import model_and_data
from markovia.regression.formula import described
from markovia.transitions.continuous.operator import Covariates

N_POINTS = 101
SIZE = 6.4, 3.6


def prevalence(
    model: Any, data: Data = None, *, horizon: float | None = None, ax: Axes | None = None
) -> Axes:
    """The observed proportion of the subjects in each state, against the expected one.

    Args:
        model: a model in continuous time, or a fit, which brings its data.
        horizon: the time since the first visit at which it ends; by default, while a twentieth
            of the subjects are still followed.
    """
    hmm, data = _model_and_data(model, data)
    if data is None:
        raise ValueError("this picture shows data: pass it after the model")
    check = checks.prevalence(hmm, data, _times(hmm, data, horizon))
    ax, handles = get_axes(ax, SIZE), []
    for at, colour in enumerate(colours(hmm.n_states)):
        handles += ax.plot(check.times, check.expected[:, at], color=colour)
        ax.step(
            check.times,
            check.observed[:, at],
            color=colour,
            where="post",
            linewidth=0.8,
            linestyle="--",
        )
    handles += [
        Line2D([], [], color="0.3"),
        Line2D([], [], color="0.3", linewidth=0.8, linestyle="--"),
    ]
    legend(ax, handles, [*hmm.states, "expected", "observed"])
    return _finished(ax, hmm, check.times, "Prevalence", "proportion of the subjects")


def survival(
    model: Any,
    data: Data = None,
    *,
    start: Label = None,
    at: Covariates | Sequence[Covariates] = None,
    horizon: float | None = None,
    since: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The probability of not yet being in an absorbing state, with a band if it is from a fit.

    Args:
        start: the first state; by default there is a curve for each that can be left.
        at: values of the covariates, or a list of them for a curve each.
        horizon: as in `prevalence`; with no data, it follows from the rates.
    """
    hmm, data = _model_and_data(model, data)
    operator, times = rates_of(hmm), _times(hmm, data, horizon)
    if (is_alive := operator.rates.any(axis=1)).all():
        raise ValueError("no state of this model is absorbing")
    groups = list(at) if isinstance(at, Sequence) else [at]
    starts: Any = (
        np.flatnonzero(is_alive) if start is None and len(groups) == 1 else [_first(hmm, start)]
    )
    ax, handles, names = get_axes(ax, SIZE), [], []
    palette = (
        iter(colours(len(groups)))
        if len(groups) > 1
        else map(colours(hmm.n_states).__getitem__, starts)
    )
    for values in groups:
        curves = operator.transition_matrix(times, values, since) @ is_alive
        band = (
            model.survival(times, values, since=since, level=level)
            if isinstance(model, MultistateFit)
            else None
        )
        for state, colour in zip(starts, palette, strict=False):
            handles += ax.plot(times, curves[:, state], color=colour)
            names.append(described(values or {}) if len(groups) > 1 else hmm.states[state])
            if band:
                ends = band.lower[:, state], band.upper[:, state]
                ax.fill_between(times, *ends, color=colour, alpha=0.2, linewidth=0)
    legend(ax, handles, names, "from" * (len(groups) == 1))
    where = (
        operator.where(groups[0], since)
        if len(groups) == 1
        else f" from {label(hmm.states[starts[0]])}"
    )
    return _finished(ax, hmm, times, f"Survival{label(where, 60)}", "probability")


def occupancy(
    model: Any,
    data: Data = None,
    *,
    start: Label = None,
    at: Covariates = None,
    horizon: float | None = None,
    since: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of each state over time, stacked. `start` is by default the likeliest."""
    hmm, data = _model_and_data(model, data)
    operator, times, first = rates_of(hmm), _times(hmm, data, horizon), _first(hmm, start)
    probabilities, ax = operator.transition_matrix(times, at, since)[:, first], get_axes(ax, SIZE)
    handles = ax.stackplot(times, probabilities.T, colors=colours(hmm.n_states), linewidth=0)
    legend(ax, handles[::-1], hmm.states[::-1])
    title = f"The states after {label(hmm.states[first])}{label(operator.where(at, since), 60)}"
    return _finished(ax, hmm, times, title, "probability")


def _model_and_data(result: Any, data: Data) -> tuple[HMM, Any]:
    model, data = model_and_data(result, data)
    if not (isinstance(model, HMM) and model.operator.is_continuous):
        raise ValueError("this picture is of a multi-state model in continuous time")
    return model, None if data is None else sequences_for(model, data)


def _first(model: HMM, start: Label) -> int:
    if start is None:
        return int(model.start_model.typical.argmax())
    return model.states.position(start, "state")


def _times(model: HMM, data: Any, horizon: float | None) -> Floats:
    if horizon is None and data is not None:
        horizon = checks.usual_follow_up(model, data)
    if horizon is None:
        exits = -rates_of(model).at().diagonal()
        horizon = 2 * float((1 / exits[exits > 0]).sum()) or 1
    return np.linspace(0, rates_of(model).durations(horizon, 0), N_POINTS)


def _finished(ax: Axes, model: HMM, times: Floats, title: str, caption: str) -> Axes:
    ax.set(xlim=(0, times[-1] or 1), ylim=(0, 1))
    unit = rates_of(model).unit
    return add_labels(ax, title, f"time, in {label(unit)}s" if unit else "time", caption)
