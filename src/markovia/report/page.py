"""The page: sentences, pictures and tables, with nothing to fetch and no script."""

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

import markovia
from markovia import plot
from markovia.core import progress
from markovia.core.display import Table, cell_text
from markovia.core.types import Data
from markovia.plot.matrices import average_transitions
from markovia.plot.style import colours, detached
from markovia.plot.views import DataView, model_and_data
from markovia.report.descriptions import describe_states, observed_columns

Picture = tuple[str, Callable[[], Any]]
"""A name, and the function that draws it."""

MAX_COLUMNS = 6
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(result: Any, data: Data, title: str, x: Any) -> Iterator[str]:
    """The lines of HTML."""
    fit: Any = getattr(result, "best", result) if data is None else None
    model, data = model_and_data(result, data)
    view = None if data is None else DataView(model, data)
    heading, *tables = model._sections()
    yield '<!doctype html><html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<title>{_text(title or heading)}</title><link rel="icon" href="data:,">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style></head>"
    yield f"<body><h1>{_text(title or heading)}</h1>"
    lines = [f"{heading}."] * bool(title) + ([] if view is None else [_data_size(view)])
    if hasattr(fit, "converged"):
        lines += fit._sections()[-1].splitlines()
    elif view is not None:
        lines.append(f"Log-likelihood {model.log_likelihood(view.data):.4f}.")
    yield f"<p>{'<br>'.join(map(_text, lines))}</p>"
    yield from _states(model, view)
    for name, pictures in _pictures(result, model, data, view, x).items():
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


def _data_size(view: DataView) -> str:
    count = view.data.n_sequences
    return f"The data has {view.data.n_steps:,} steps{f' in {count:,} sequences' * (count > 1)}."


def _states(model: Any, view: DataView | None) -> Iterator[str]:
    average, names = None, model.states
    with suppress(ValueError):  # The pictures of the transitions say why there are none.
        average = average_transitions(model, view and view.data)
    descriptions, palette = describe_states(model, view, average), colours(len(names))
    yield "<h2>The states</h2>"
    if len(descriptions) < len(names):
        yield f"<p>These are the {len(descriptions)} most visited of {len(names):,}.</p>"
    if view is not None and view.is_hidden:
        yield '<p class="note">Steps are counted along the most probable path.</p>'
    yield "<dl>"
    for state, description in descriptions.items():
        swatch = f'<span style="background:{palette[state]}"></span>'
        yield f"<dt>{swatch}{_text(names[state])}</dt><dd>{_text(description)}</dd>"
    yield "</dl>"


def _pictures(
    result: Any, model: Any, data: Data, view: DataView | None, x: Any
) -> dict[str, list[Picture]]:
    """The pictures of each section."""
    fit = getattr(result, "best", result)

    def picture(draw: Callable[..., Any], name: str, **options: Any) -> Picture:
        return name, partial(draw, model, data, **options)

    series, checks, forecasts = [], [], []
    if view is not None and view.data.n_sequences > 1:
        series.append(picture(plot.paths, "The states of each sequence"))
    if view is not None and view.is_hidden:
        # Many short sequences cannot be read when they are laid end to end.
        one = {"sequence": view.sequence_names[0]} if view.data.n_sequences > 40 else {}
        for at, name in enumerate(observed_columns(model, view)[:MAX_COLUMNS]):
            series.append(picture(plot.states, f"{name} by state", column=name, x=x, **one))
            checks.append(picture(plot.densities, f"The distribution of {name}", column=name))
            if view.column_at(at).symbols is None:
                checks += [
                    picture(plot.residuals, f"The residuals of {name}", column=name, kind=kind)
                    for kind in ("quantiles", "correlation")
                ]
            forecasts.append(picture(plot.forecast, f"The forecast of {name}", column=name, x=x))
        series.append(picture(plot.probabilities, "The probability of each state", x=x, **one))
        if model.covariates:
            forecasts = [("The forecast", _needs_covariates)]
    elif view is not None:
        series = series or [picture(plot.states, "The observed states", x=x)]
        forecasts.append(picture(plot.forecast, "The forecast"))
    if hasattr(fit, "history"):
        checks.append(("Convergence", partial(plot.convergence, fit)))
    if fit is not result:
        checks.append(("The numbers of states compared", partial(plot.comparison, result)))
    chain = [
        picture(plot.diagram, "The state diagram"),
        picture(plot.transitions, "The transition matrix"),
    ]
    return {"Over time": series, "Transitions": chain, "The fit": checks, "Forecasts": forecasts}


def _needs_covariates() -> None:
    raise ValueError("it needs the covariates' future values, which markovia forecast takes")


def _figure(name: str, draw: Callable[[], Any]) -> str:
    progress.report(f"Drawing: {name}")
    try:
        with detached():
            ax = draw()
    except ValueError as error:
        return f'<p class="note">{_text(name)} cannot be drawn: {_text(error)}.</p>'
    # Text stays text, so the browser's fonts serve for any script that Matplotlib's lack.
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "markovia"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        image = io.BytesIO()
        ax.figure.savefig(
            image, format="svg", dpi=150, metadata={"Date": None}, bbox_inches="tight"
        )
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return f'<figure><img alt="{_text(name)}" src="{source}"></figure>'
