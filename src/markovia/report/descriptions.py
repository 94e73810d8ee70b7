"""Each state in words: its occupancy, sojourn time, next state and typical values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import LogDensities
from markovia.emissions.marginals import quantile
from markovia.hmm.model import HMM
from markovia.plot.matrices import AverageTransitions
from markovia.plot.style import largest
from markovia.plot.views import DataView, column_names, family_of

MAX_STATES, MAX_COLUMNS = 40, 8
LEVELS = 0.1, 0.5, 0.9


def describe_states(
    model: Any, view: DataView | None, average: AverageTransitions | None
) -> dict[int, str]:
    """A few sentences on each of the most visited states, by position.

    With data they describe its Viterbi path, and without, what the model expects.
    """
    count = len(model.states)
    if view is not None:
        path, data = view.path, view.data
        begins = np.append(True, path[1:] != path[:-1])
        begins[data.offsets[:-1]] = True
        weights = np.ones(len(path)) if data.weights is None else data.weights.repeat(data.lengths)
        steps, sojourns = (
            np.bincount(path + 1, w, count + 1)[1:] for w in (weights, weights * begins)
        )
        occupancy = steps / (steps.sum() or 1)
    else:
        occupancy = np.zeros(count) if average is None else average.chain.long_run()
    descriptions = {}
    for state in largest(occupancy, MAX_STATES).tolist():
        sentences = []
        if view is not None:
            sentences.append(_observed_sojourns(occupancy[state], steps[state], sojourns[state]))
        if average is not None:
            exits = average.entries(np.array(state), np.arange(count)) * (np.arange(count) != state)
            if view is None:
                sentences.append(_expected_sojourns(occupancy[state], exits, average.are_rates))
            sentences.append(_next_state(exits, model.states))
        if isinstance(model, HMM):
            sentences += _typical_values(model, view, state)
        descriptions[state] = " ".join(sentences)
    return descriptions


def observed_columns(model: HMM, view: DataView | None) -> list[str]:
    """The names of the columns, unless they hold only log densities."""
    names = column_names(model, None if view is None else view.data)
    return [] if isinstance(model.emissions, LogDensities) else names


def percent(proportion: float) -> str:
    """Never 0% or 100% unless it is.

    >>> [percent(p) for p in (0, 0.0004, 0.25, 0.999)]
    ['0%', '0.04%', '25%', '99.9%']
    """
    if proportion < 0.01:
        return (
            f"{100 * proportion:.1g}%" if proportion >= 1e-6 or not proportion else "under 0.0001%"
        )
    return next((t for n in range(6) if float((t := f"{proportion:.{n}%}")[:-1]) < 100), "100%")


def number(value: float, spread: float = np.inf) -> str:
    """Three digits, or as many as tell apart values that lie `spread` apart.

    >>> number(1234.5), number(0.012345), number(1000.125, 0.5)
    ('1,234', '0.0123', '1,000.12')
    """
    value = 0 if abs(value) < 1e-9 * spread < np.inf else value
    scale = min(abs(value) or np.inf, 10 * spread or np.inf)
    if not 1e-6 < scale < 1e15:
        return f"{value + 0:.3g}"
    text = f"{value + 0:,.{max(2 - int(np.floor(np.log10(scale))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _steps(count: float) -> str:
    return f"{number(count)} step{'s' * (number(count) != '1')}"


def _observed_sojourns(occupancy: float, steps: float, sojourns: float) -> str:
    if not steps:
        return "No step of the data is in it."
    count = "one sojourn of" if sojourns == 1 else f"{number(sojourns)} sojourns that average"
    return f"It holds {percent(occupancy)} of the steps, in {count} {_steps(steps / sojourns)}."


def _expected_sojourns(occupancy: float, exits: Floats, are_rates: bool) -> str:
    text = f"In the long run it holds {percent(occupancy)} of the time."
    if not exits.any():
        return text
    mean = f"{number(1 / exits.sum())} unit(s) of time" if are_rates else _steps(1 / exits.sum())
    return f"{text} The mean sojourn time is {mean}."


def _next_state(exits: Floats, names: Any) -> str:
    if not exits.any():
        return "Once entered, it is never left."
    best, probability = names[exits.argmax()], exits.max() / exits.sum()
    if probability == 1:
        return f"The next state is “{best}”."
    return f"The most probable next state is “{best}” ({percent(probability)})."


def _typical_values(model: HMM, view: DataView | None, state: int) -> Iterator[str]:
    names = observed_columns(model, view)[:MAX_COLUMNS]
    rows = None if view is None else np.flatnonzero(view.path == state)
    for at, name in enumerate(names):
        family, of_name = family_of(model.emissions, at), "" if name == "value" else f" of {name}"
        if isinstance(family, Categorical):
            probabilities = family.probabilities[state]
            first, *others = np.argsort(-probabilities, kind="stable")[:3]
            shown = [first, *(k for k in others if probabilities[k] >= 0.01)]
            listed = (f"“{family.symbols[k]}” ({percent(probabilities[k])})" for k in shown)
            yield f"Its most probable values{of_name}: {', '.join(listed)}."
            continue
        if view is not None and rows is not None:
            quantiles = _data_quantiles(view, at, rows)
        else:
            quantiles = _model_quantiles(model, at, state)
        if quantiles is not None and np.isfinite(quantiles).all():
            low, middle, high = (number(q, quantiles[2] - quantiles[0]) for q in quantiles)
            spread = f", and four in five lie from {low} to {high}" * (low != high)
            yield f"A typical value{of_name} is {middle}{spread}."


def _data_quantiles(view: DataView, at: int, rows: Ints) -> Floats | None:
    column = view.column_at(at)
    values = column.values[rows[:: 1 + len(rows) // 200_000]]
    if not len(values := values[~np.isnan(values)]):
        return None
    if column.is_angle:  # Measured about the mean direction, since angles have no order.
        centre = np.angle(np.exp(1j * values).mean())
        values = centre + np.angle(np.exp(1j * (values - centre)))
    return np.asarray(np.quantile(values, LEVELS, method="inverted_cdf"))


def _model_quantiles(model: HMM, at: int, state: int) -> Floats | None:
    family = model.emissions.reordered(np.array([state]))
    if family.covariates or family.lags or at in family.angles:
        return None
    try:
        marginals = family.marginals(np.full((1, family.width), np.nan))
    except ValueError:  # The family has no quantiles.
        return None
    return np.array([quantile(marginals, p, (1, 1, family.n_columns))[0, 0, at] for p in LEVELS])
