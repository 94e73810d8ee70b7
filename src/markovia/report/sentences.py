"""What each state is like, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import LogDensities
from markovia.emissions.marginals import quantile
from markovia.hmm.model import HMM
from markovia.plot.matrices import TransitionMatrix
from markovia.plot.subjects import Subject, column_names, family_of

MAX_STATES, MAX_COLUMNS = 40, 8
LEVELS = 0.1, 0.5, 0.9


def described(
    model: Any, subject: Subject | None, moves: TransitionMatrix | None
) -> dict[int, str]:
    """A few sentences on each of the most visited states, by position.

    With data they tell of its most probable path, and without, of what the model expects.
    """
    count = len(model.states)
    if subject is not None:
        path, lengths = subject.path, subject.data.lengths
        opens = np.append(True, path[1:] != path[:-1])
        opens[subject.data.offsets[:-1]] = True
        weights = None if subject.data.weights is None else subject.data.weights.repeat(lengths)
        steps = np.bincount(path + 1, weights, count + 1)[1:]
        stays = np.bincount(path[opens] + 1, None if weights is None else weights[opens], count + 1)
        shares = steps / (steps.sum() or 1)
    else:
        shares = np.zeros(count) if moves is None else moves.chain.long_run()
    found = {}
    for state in np.sort(np.argsort(-shares, kind="stable")[:MAX_STATES]).tolist():
        row = None if moves is None else moves.entries(np.array(state), np.arange(count))
        said = []
        if subject is not None:
            said.append(_as_seen(shares[state], steps[state], stays[state + 1]))
        elif moves is not None and row is not None:
            said.append(_as_expected(shares[state], row, state, moves.are_rates))
        if row is not None:
            said.append(_next(row, state, model.states))
        if isinstance(model, HMM):
            said += _typical(model, subject, state)
        found[state] = " ".join(said)
    return found


def telling_columns(model: HMM, subject: Subject | None) -> list[str]:
    """The names of the columns, unless they hold only scores."""
    names = column_names(model, None if subject is None else subject.data)
    return [] if isinstance(model.emissions, LogDensities) else names


def percent(share: float) -> str:
    """Never 0% or 100% unless it is.

    >>> [percent(each) for each in (0, 0.0004, 0.25, 0.999)]
    ['0%', '0.04%', '25%', '99.9%']
    """
    if share < 0.01:
        return f"{100 * share:.1g}%" if share >= 1e-6 or not share else "under 0.0001%"
    return next((t for n in range(6) if float((t := f"{share:.{n}%}")[:-1]) < 100), "100%")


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


def _as_seen(share: float, steps: float, stays: float) -> str:
    if not steps:
        return "No step of the data is in it."
    if stays == 1:
        return f"It holds {percent(share)} of the steps, in one stay of {_steps(steps)}."
    average = f"{number(stays)} stays that average {_steps(steps / stays)}"
    return f"It holds {percent(share)} of the steps, in {average}."


def _as_expected(share: float, row: Floats, state: int, are_rates: bool) -> str:
    said = f"In the long run it holds {percent(share)} of the time."
    if not (leaving := np.delete(row, state).sum()):
        return said
    stay = f"{number(1 / leaving)} unit(s) of time" if are_rates else _steps(1 / leaving)
    return f"{said} A stay lasts {stay} on average."


def _next(row: Floats, state: int, names: Any) -> str:
    others = np.where(np.arange(len(row)) == state, 0, row)
    if not others.any():
        return "Once entered, it is never left."
    best, share = names[others.argmax()], others.max() / others.sum()
    if share == 1:
        return f"When it ends, “{best}” follows."
    return f"When it ends, “{best}” is the likeliest to follow ({percent(share)})."


def _typical(model: HMM, subject: Subject | None, state: int) -> Iterator[str]:
    names = telling_columns(model, subject)[:MAX_COLUMNS]
    rows = None if subject is None else np.flatnonzero(subject.path == state)
    for at, name in enumerate(names):
        family, lead = family_of(model.emissions, at), "" if name == "value" else f" of {name}"
        if isinstance(family, Categorical):
            chances = family.probabilities[state]
            likeliest = [k for k in np.argsort(-chances, kind="stable")[:3] if chances[k] >= 0.01]
            listed = (
                f"“{family.symbols[k]}” ({percent(chances[k])})"
                for k in likeliest or [chances.argmax()]
            )
            yield f"Its likeliest values{lead}: {', '.join(listed)}."
            continue
        if subject is not None and rows is not None:
            found = _observed(subject, at, rows)
        else:
            found = _modelled(model, at, state)
        if found is not None and np.isfinite(found).all():
            low, middle, high = (number(each, found[2] - found[0]) for each in found)
            spread = f", and four in five lie from {low} to {high}" * (low != high)
            yield f"A typical value{lead} is {middle}{spread}."


def _observed(subject: Subject, at: int, rows: Ints) -> Floats | None:
    column = subject.column_at(at)
    values = column.values[rows[:: 1 + len(rows) // 200_000]]
    if not len(values := values[values == values]):
        return None
    if column.is_angle:  # Measured about their mean direction, since they have no least.
        centre = np.angle(np.exp(1j * values).mean())
        values = centre + np.angle(np.exp(1j * (values - centre)))
    return np.asarray(np.quantile(values, LEVELS, method="inverted_cdf"))


def _modelled(model: HMM, at: int, state: int) -> Floats | None:
    family = model.emissions.reordered(np.array([state]))
    if family.covariates or family.lags or at in family.angles:
        return None
    try:
        marginals = family.marginals(np.full((1, family.width), np.nan))
    except ValueError:  # The family has no quantiles.
        return None
    return np.array(
        [quantile(marginals, each, (1, 1, family.n_columns))[0, 0, at] for each in LEVELS]
    )
