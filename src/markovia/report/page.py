"""The page: each state in words, pictures and tables, with nothing to fetch and no script."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from html import escape
from importlib.resources import files
from typing import Any

import matplotlib
import numpy as np

import markovia
from markovia import plot
from markovia.core import progress
from markovia.core.display import Table, cell_text
from markovia.core.types import Array, Data, Floats
from markovia.data.timing import grid_sentence, in_time_units, observed_rows
from markovia.emissions.composite.coded import Coded
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import LogDensities
from markovia.emissions.marginals import quantile
from markovia.hmm.model import HMM
from markovia.learning.multistate.result import MultistateFit
from markovia.plot.graphs import AverageTransitions, average_transitions
from markovia.plot.style import colours, detached, largest
from markovia.plot.views import SHORT_GAP, DataView, column_names, family_of, model_and_data
from markovia.transitions.logit import LogitTransitions

Picture = tuple[str, Callable[[], Any]]
"""A name, and the function that draws it."""

MAX_STATES, MAX_COLUMNS_DESCRIBED, MAX_COLUMNS_DRAWN = 40, 8, 6
LEVELS = 0.1, 0.5, 0.9
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(result: Any, data: Data, title: str, x: Any) -> Iterator[str]:
    """The lines of HTML."""
    fit: Any = getattr(result, "best", result) if data is None else None
    model, data = model_and_data(result, data)
    view = None if data is None else DataView(model, data)
    heading, *tables = model._sections()
    is_timed = isinstance(model, HMM) and model.operator.is_continuous
    if isinstance(fit, MultistateFit):
        tables = fit._sections()[1:-1] + fit.next_state_probabilities()._sections()
        tables += fit.prevalence()._sections() if view else []
    yield '<!doctype html><html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<title>{_text(title or heading)}</title><link rel="icon" href="data:,">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style></head>"
    yield f"<body><h1>{_text(title or heading)}</h1>"
    lines = [f"{heading}."] if title else []
    if view is not None:
        sequences = f" in {view.data.n_sequences:,} sequences" * (view.data.n_sequences > 1)
        rows = "visits" if is_timed else "steps" if view.data.gaps is None else "rows"
        grid = "" if is_timed else grid_sentence(view.data)
        lines.append(f"The data has {view.data.n_steps:,} {rows}{sequences}. {grid}".rstrip())
    if hasattr(fit, "converged"):
        lines += fit._sections()[-1].splitlines()
    elif view is not None:
        lines.append(f"Log-likelihood {model.log_likelihood(view.data):.4f}.")
    yield f"<p>{'<br>'.join(map(_text, lines))}</p>"
    yield from _states(model, None if is_timed else view)
    sections = _over_time(result, data) if is_timed else _pictures(result, data, view, x)
    for name, pictures in sections.items():
        if pictures:
            yield f'<h2>{name}</h2><div class="pictures">'
            yield from dict.fromkeys(_figure(*picture) for picture in pictures)
            yield "</div>"
    yield "<h2>Parameters</h2>"
    for table in tables:
        inner = table._repr_html_() if isinstance(table, Table) else _text(table)
        yield f'<div class="table">{inner}</div>'
    yield f"<footer>Made by Markovia {markovia.__version__}</footer></body></html>"


def _text(value: Any) -> str:
    return escape(cell_text(str(value)))


def _states(model: Any, view: DataView | None) -> Iterator[str]:
    average, names = None, model.states
    with suppress(ValueError):  # The pictures of the transitions say why there are none.
        average = average_transitions(model, view and view.data)
    descriptions, palette = _descriptions(model, view, average), colours(len(names))
    yield "<h2>The states</h2>"
    if len(descriptions) < len(names):
        yield f"<p>These are the {len(descriptions)} most visited of {len(names):,}.</p>"
    if view is not None and view.is_hidden:
        yield '<p class="note">Steps are counted along the most probable path.</p>'
    if view is not None and (view.data.gaps is not None or not observed_rows(view.data).all()):
        yield (
            f'<p class="note">Missing steps are left out, except that up to {SHORT_GAP} in a row '
            "count as part of a sojourn that goes on after them.</p>"
        )
    yield "<dl>"
    for state, description in descriptions.items():
        swatch = f'<span style="background:{palette[state]}"></span>'
        yield f"<dt>{swatch}{_text(names[state])}</dt><dd>{_text(description)}</dd>"
    yield "</dl>"


def _pictures(result: Any, data: Data, view: DataView | None, x: Any) -> dict[str, list[Picture]]:
    """The pictures of each section."""
    fit = getattr(result, "best", result)

    def picture(draw: Callable[..., Any], name: str, **options: Any) -> Picture:
        return name, partial(draw, result, data, **options)

    series, checks, forecasts = [], [], []
    if view is not None and view.data.n_sequences > 1:
        series.append(picture(plot.paths, "The states of each sequence"))
    if view is not None and view.is_hidden:
        # Many short sequences cannot be read when they are laid end to end.
        one = {"sequence": view.sequence_names[0]} if view.data.n_sequences > 40 else {}
        for at, name in enumerate(_observed_columns(view.hmm, view)[:MAX_COLUMNS_DRAWN]):
            series.append(picture(plot.states, f"{name} by state", column=name, x=x, **one))
            checks.append(picture(plot.densities, f"The distribution of {name}", column=name))
            if view.columns[at].symbols is None:
                checks += [
                    picture(plot.residuals, f"The residuals of {name}", column=name, kind=kind)
                    for kind in ("quantiles", "correlation")
                ]
            forecasts.append(picture(plot.forecast, f"The forecast of {name}", column=name, x=x))
        series.append(picture(plot.probabilities, "The probability of each state", x=x, **one))
        if view.hmm.covariates:
            forecasts = [("The forecast", _needs_covariates)]
    elif view is not None:
        series = series or [picture(plot.states, "The observed states", x=x)]
        forecasts.append(picture(plot.forecast, "The forecast"))
    if hasattr(fit, "history"):
        checks.append(("Convergence", partial(plot.convergence, fit)))
    if fit is not result:
        checks.append(("The numbers of states compared", partial(plot.comparison, result)))
    chain = [picture(plot.diagram, "The state diagram")]
    chain.append(picture(plot.transitions, "The transition matrix"))
    effects = list(_effects(result, data, view)) if view is not None and view.is_hidden else []
    sections = {"Over time": series, "Transitions": chain, "Columns and covariates": effects}
    return sections | {"The fit": checks, "Forecasts": forecasts}


def _over_time(result: Any, data: Data) -> dict[str, list[Picture]]:
    """The pictures of a model in continuous time."""
    fit = getattr(result, "best", result)
    model, ahead = model_and_data(fit)[0], {"The states over time": plot.occupancy}
    ahead |= {} if model.operator.rates.any(axis=1).all() else {"Survival": plot.survival}
    sections: dict[str, dict[str, Any]] = {
        "Transitions": {"The state diagram": plot.diagram, "The rates": plot.transitions},
        "Over time": ahead,
        "The fit": {} if data is None else {"Observed and expected prevalence": plot.prevalence},
    }
    return {
        section: [(name, partial(draw, fit, data)) for name, draw in pictures.items()]
        for section, pictures in sections.items()
    }


def _effects(result: Any, data: Data, view: DataView) -> Iterator[Picture]:
    model = view.hmm
    if len(_observed_columns(model, view)) > 1:
        yield "The states by column", partial(plot.heat_map, result, data)
    is_logit = isinstance(model.operator, LogitTransitions)
    for name in model.operator.covariates[:MAX_COLUMNS_DRAWN] * is_logit:
        yield (
            f"The transitions against {name}",
            partial(plot.transitions_against, result, name, data),
        )
        yield f"The states against {name}", partial(plot.stationary_against, result, name, data)
    has_slopes = any("slopes" in name.split(".") for name in model.emissions.parameters())
    for name in model.emissions.covariates[:MAX_COLUMNS_DRAWN] * has_slopes:
        yield f"The means against {name}", partial(plot.means_against, result, name, data)


def _needs_covariates() -> None:
    raise ValueError("it needs the covariates' future values, which markovia forecast takes")


def _figure(name: str, draw: Callable[[], Any]) -> str:
    progress.report(f"Drawing: {name}")
    try:
        with detached():
            figure = draw().figure
    except ValueError as error:
        return f'<p class="note">{_text(name)} cannot be drawn: {_text(error)}.</p>'
    # Text stays text, so the browser's fonts serve for any script that Matplotlib's lack.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "markovia"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        image = io.BytesIO()
        figure.savefig(image, format="svg", dpi=150, metadata={"Date": None}, bbox_inches="tight")
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return f'<figure><img alt="{_text(name)}" src="{source}"></figure>'


def _descriptions(
    model: Any, view: DataView | None, average: AverageTransitions | None
) -> dict[int, str]:
    """A few sentences on each of the most visited states, by position.

    With data they describe its Viterbi path, and without, what the model expects.
    """
    count, step = len(model.states), view.data.step if view else getattr(model, "step", None)
    if view is not None:
        steps, sojourns = _sojourn_counts(view)
        occupancy = steps / (steps.sum() or 1)
    else:
        occupancy = np.zeros(count) if average is None else average.chain.long_run()
    descriptions = {}
    for state in largest(occupancy, MAX_STATES).tolist():
        sentences = []
        if view is not None:
            sentences.append(
                _observed_sojourns(occupancy[state], steps[state], sojourns[state], step)
            )
        if average is not None:
            exits = average.entries(np.array(state), np.arange(count)) * (np.arange(count) != state)
            if view is None:
                sentences.append(_expected_sojourns(occupancy[state], exits, average, step))
            sentences.append(_next_state(exits, model.states))
        if isinstance(model, HMM):
            sentences += _typical_values(model, view, state)
        descriptions[state] = " ".join(sentences)
    return descriptions


def _sojourn_counts(view: DataView) -> tuple[Array, Array]:
    """(states,) the steps in each state, and its sojourns. Blank and absent rows count alike."""
    data, count = view.data, len(view.model.states)
    rows = np.flatnonzero(observed_rows(data) & (view.path >= 0))
    path, sequence_of = view.path[rows], data.sequence_at(rows)
    apart = np.diff(view.steps[rows], prepend=0)
    goes_on = (np.diff(path, prepend=-1) == 0) & (np.diff(sequence_of, prepend=-1) == 0)
    goes_on &= apart <= SHORT_GAP + 1
    weights = 1.0 if data.weights is None else data.weights[sequence_of]
    steps = np.bincount(path, weights * np.where(goes_on, apart, 1), count)
    return steps, np.bincount(path, weights * ~goes_on, count)


def _observed_columns(model: HMM, view: DataView | None) -> list[str]:
    """The names of the columns, unless they hold only log densities."""
    names = column_names(model, None if view is None else view.data)
    return [] if isinstance(model.emissions, LogDensities) else names


def percent(proportion: float) -> str:
    """Never 0% or 100% unless it is.

    >>> [percent(p) for p in (0, 0.0004, 0.25, 0.999)]
    ['0%', '0.04%', '25%', '99.9%']
    """
    if proportion < 0.01:
        return "under 0.0001%" if 0 < proportion < 1e-6 else f"{100 * proportion:.1g}%"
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


def _steps(count: float, step: str | None) -> str:
    steps = f"{number(count)} step{'s' * (number(count) != '1')}"
    return f"{steps} ({time})" if (time := in_time_units(count, step, number)) else steps


def _observed_sojourns(occupancy: float, steps: float, sojourns: float, step: str | None) -> str:
    if not steps:
        return "No step of the data is in it."
    count = "one sojourn of" if sojourns == 1 else f"{number(sojourns)} sojourns that average"
    length = _steps(steps / sojourns, step)
    return f"It holds {percent(occupancy)} of the steps, in {count} {length}."


def _expected_sojourns(
    occupancy: float, exits: Floats, average: AverageTransitions, step: str | None
) -> str:
    text = f"In the long run it holds {percent(occupancy)} of the time."
    if not exits.any():
        return text
    mean = 1 / exits.sum()
    length = _steps(mean, step)
    if average.are_rates:
        length = (
            f"{number(mean)} {f'{unit}(s)' if (unit := average.chain.unit) else 'unit(s) of time'}"
        )
    return f"{text} The mean sojourn time is {length}."


def _next_state(exits: Floats, names: Any) -> str:
    if not exits.any():
        return "Once entered, it is never left."
    best, probability = names[exits.argmax()], exits.max() / exits.sum()
    if probability == 1:
        return f"The next state is “{best}”."
    return f"The most probable next state is “{best}” ({percent(probability)})."


def _typical_values(model: HMM, view: DataView | None, state: int) -> Iterator[str]:
    if isinstance(coded := model.emissions, Coded):
        if coded.emitting[state]:
            count = coded.family.n_states
            inner = HMM(0, np.eye(count), coded.family, columns=model.columns)
            yield from _typical_values(inner, None, int(coded.emitting[:state].sum()))
        return
    for at, name in enumerate(_observed_columns(model, view)[:MAX_COLUMNS_DESCRIBED]):
        family, of_name = family_of(model.emissions, at), "" if name == "value" else f" of {name}"
        if family.symbols and not isinstance(family, Categorical):
            continue
        if isinstance(family, Categorical):
            probabilities = family.probabilities[state]
            first, *others = np.argsort(-probabilities, kind="stable")[:3]
            shown = [first, *(k for k in others if probabilities[k] >= 0.01)]
            listed = (f"“{family.symbols[k]}” ({percent(probabilities[k])})" for k in shown)
            yield f"Its most probable values{of_name}: {', '.join(listed)}."
            continue
        quantiles = _data_quantiles(view, at, state) if view else _model_quantiles(model, at, state)
        if quantiles is not None and np.isfinite(quantiles).all():
            low, middle, high = (number(q, quantiles[2] - quantiles[0]) for q in quantiles)
            spread = f", and four in five lie from {low} to {high}" * (low != high)
            yield f"A typical value{of_name} is {middle}{spread}."


def _data_quantiles(view: DataView, at: int, state: int) -> Floats | None:
    column, rows = view.columns[at], np.flatnonzero(view.path == state)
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
