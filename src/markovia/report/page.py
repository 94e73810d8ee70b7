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
from markovia.plot.matrices import transition_matrix_of
from markovia.plot.style import colours, detached
from markovia.plot.subjects import Subject, unpacked
from markovia.report.sentences import described, telling_columns

MAX_COLUMNS = 6
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(given: Any, data: Data, title: str, x: Any) -> Iterator[str]:
    """Its lines of HTML."""
    fit: Any = getattr(given, "best", given) if data is None else None
    model, data = unpacked(given, data)
    subject = None if data is None else Subject(model, data)
    heading, *tables = model._sections()
    yield '<!doctype html><html lang="en"><head><meta charset="utf-8">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<title>{_text(title or heading)}</title><link rel="icon" href="data:,">'
    yield f"<style>{files(__package__).joinpath('page.css').read_text('utf-8')}</style></head>"
    yield f"<body><h1>{_text(title or heading)}</h1>"
    lines = [f"{heading}."] * bool(title) + ([] if subject is None else [_extent(subject)])
    if hasattr(fit, "converged"):
        lines += fit._sections()[-1].splitlines()
    elif subject is not None:
        lines.append(f"Log-likelihood {model.log_likelihood(subject.data):.4f}.")
    yield f"<p>{'<br>'.join(map(_text, lines))}</p>"
    yield from _states(model, subject)
    for name, pictures in _pictures(given, model, data, subject, x).items():
        if pictures:
            yield f'<h2>{name}</h2><div class="pictures">'
            yield from dict.fromkeys(_figure(*each) for each in pictures)
            yield "</div>"
    yield "<h2>Parameters</h2>"
    for each in tables:
        inner = each._repr_html_() if isinstance(each, Table) else _text(each)
        yield f'<div class="table">{inner}</div>'
    yield f"<footer>Made by Markovia {markovia.__version__}</footer></body></html>"


def _text(value: Any) -> str:
    return escape(cell_text(str(value)))


def _extent(subject: Subject) -> str:
    count = subject.data.n_sequences
    return f"The data has {subject.data.n_steps:,} steps{f' in {count:,} sequences' * (count > 1)}."


def _states(model: Any, subject: Subject | None) -> Iterator[str]:
    moves, names = None, model.states
    with suppress(ValueError):  # The pictures of the moves say why there are none.
        moves = transition_matrix_of(model, subject and subject.data)
    sentences, palette = described(model, subject, moves), colours(len(names))
    yield "<h2>The states</h2>"
    if len(sentences) < len(names):
        yield f"<p>These are the {len(sentences)} most visited of {len(names):,}.</p>"
    if subject is not None and subject.is_hidden:
        yield '<p class="note">Steps are counted along the most probable path.</p>'
    yield "<dl>"
    for state, said in sentences.items():
        swatch = f'<span style="background:{palette[state]}"></span>'
        yield f"<dt>{swatch}{_text(names[state])}</dt><dd>{_text(said)}</dd>"
    yield "</dl>"


def _pictures(
    given: Any, model: Any, data: Data, subject: Subject | None, x: Any
) -> dict[str, list[tuple[str, Callable[[], Any]]]]:
    """By section: each picture's name, and how it is drawn."""
    fit = getattr(given, "best", given)

    def of(draw: Callable[..., Any], name: str, **options: Any) -> tuple[str, Callable[[], Any]]:
        return name, partial(draw, model, data, **options)

    time, checks, ahead = [], [], []
    if subject is not None and subject.data.n_sequences > 1:
        time.append(of(plot.paths, "The states of each sequence"))
    if subject is not None and subject.is_hidden:
        # A panel of short sequences says nothing when it is laid end to end.
        one = {"sequence": subject.sequence_names[0]} if subject.data.n_sequences > 40 else {}
        for at, name in enumerate(telling_columns(model, subject)[:MAX_COLUMNS]):
            time.append(of(plot.states, f"{name} by state", column=name, x=x, **one))
            checks.append(of(plot.densities, f"The distribution of {name}", column=name))
            if subject.column_at(at).symbols is None:
                checks += [
                    of(plot.residuals, f"The residuals of {name}", column=name, kind=kind)
                    for kind in ("quantiles", "correlation")
                ]
            ahead.append(of(plot.forecast, f"The forecast of {name}", column=name, x=x))
        time.append(of(plot.probabilities, "The probability of each state", x=x, **one))
        if model.covariates:
            ahead = [("The forecast", _needs_covariates)]
    elif subject is not None:
        time = time or [of(plot.states, "The states seen", x=x)]
        ahead.append(of(plot.forecast, "The forecast"))
    if hasattr(fit, "history"):
        checks.append(("Convergence", partial(plot.convergence, fit)))
    if fit is not given:
        checks.append(("The numbers of states compared", partial(plot.comparison, given)))
    moves = [of(plot.diagram, "The state diagram"), of(plot.transitions, "The transition matrix")]
    return {
        "Through time": time,
        "TransitionMatrix": moves,
        "The fit": checks,
        "What comes next": ahead,
    }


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
