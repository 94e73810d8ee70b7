"""`markovia sample`."""

import numpy as np

from markovia.cli import results
from markovia.cli.hmm.inputs import load_hmm
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output
from markovia.cli.parsing import parse_covariates, parse_times
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.types import Array
from markovia.data.covariates import resolve_covariates
from markovia.data.time.future import as_shown
from markovia.data.time.steps import ROW, parse_step

_MAX_ROWS = 100_000_000
_ORIGIN = np.datetime64("1999-12-31")


def command(
    model: str,
    /,
    *,
    output: Output = None,
    steps: int | None = None,
    count: int = 1,
    seed: int | None = None,
    covariates: str | None = None,
    times: str | None = None,
) -> None:
    """Simulate sequences and their states, in a table that the model can read again.

    Args:
        model: A model file.
        output: Write the table here, not to the screen.
        steps: The length of each sequence; by default 100, or the rows of --covariates.
        count: How many sequences; 1 by default.
        seed: Makes the result repeatable.
        covariates: Their values: wind=3,rain=0, or a file with a row for each step.
        times: In continuous time, those of the visits: 0,0.5,2, or dates; by default 0,1,2,...
    """
    results.check_output(output, model, covariates)
    hmm, saved = load_hmm(model)
    values = parse_covariates(covariates, hmm, DEFAULT_READ_OPTIONS)
    visits = None if times is None else parse_times(times)
    if steps is None and visits:
        steps = len(visits)
    elif steps is None:
        steps = next((len(column) for column in values.values() if np.ndim(column)), 100)
    shape = whole_number(count, "--count", 1), whole_number(steps, "--steps", 1)
    total = whole_number(steps * count, "--steps × --count", 1, _MAX_ROWS)
    if (rows := next(map(len, filter(np.ndim, values.values())), steps)) != steps:
        raise ValueError(f"--steps is {steps}, but {covariates} has {rows} rows")
    resolve_covariates(values, hmm.covariates, shape, "a sample needs the covariate")
    # The resolved values are floats, and the table is to show a file's integers as they were.
    by_row = {name: np.broadcast_to(column, shape).ravel() for name, column in values.items()}
    progress.report(f"Sampling {total:,} steps")
    seed = seed and whole_number(seed, "--seed")
    sample = hmm.sample([steps] * count, seed, covariates=by_row, times=visits)

    layout = DEFAULT_READ_OPTIONS.layout({} if saved.get("wide") else saved)
    data = sample.data
    sequence = np.arange(count).repeat(data.lengths)
    index = dict.fromkeys(layout.by or ["sequence"] * (count > 1), sequence + 1)
    if data.times is None:
        index |= dict.fromkeys(layout.sort_by, np.tile(_times(layout.step, hmm.step, steps), count))
    else:  # Exactly timed entries add rows, and a death ends its sequence.
        index |= dict.fromkeys(layout.sort_by or ["time"], as_shown(data.times, None))
        by_row = (
            by_row if data.n_steps == total and not hmm.transitions.exact else dict(data.covariates)
        )
    observed = sample.observations.reshape(data.n_steps, -1).T
    width = len(observed)
    numbered = ["value"] if width == 1 else [f"value_{at + 1}" for at in range(width)]
    names = hmm.columns or (layout.columns if len(layout.columns) == width else numbered)
    columns = index | by_row | dict(zip(names, observed, strict=True))
    columns = results.join_columns(columns, {"state": sample.states})
    results.write(columns, output, {"states": hmm.states})


def _times(stated: str | None, step: str | None, count: int) -> Array:
    """Times in which the model finds no gap. Only a `stated` length of time needs dates."""
    if (name := stated or step) is not None and name != ROW:
        length = parse_step(name)
        if stated or not length.unit:
            return length.after(_ORIGIN if length.unit else 0, count)
    return np.arange(1, count + 1)
