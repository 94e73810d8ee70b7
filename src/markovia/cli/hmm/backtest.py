"""`markovia backtest`."""

import numpy as np

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm.fit_options import DEFAULT_FIT_OPTIONS, FitOptions, fit_errors
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.core.checks import whole_number


def command(
    file: str,
    /,
    *,
    first: int,
    every: int = 1,
    window: int | None = None,
    output: Output = None,
    options: FitOptions = DEFAULT_FIT_OPTIONS,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Walk-forward validation: fit the past, filter the next steps out of sample, and repeat.

    Args:
        file: One sequence; - is standard input.
        first: The steps in the first fit.
        every: The steps between refits; 1 by default.
        window: Fit only this many of the latest steps; by default, all of the past.
        output: Write the table here, not to the screen.
    """
    results.check_output(output, file, options.initial)
    whole_number(first, "--first", 2)
    whole_number(every, "--every", 1)
    if window is not None:
        whole_number(window, "--window", 2)
    source, counts, keywords = options.arguments(file, reading)
    if counts and len(counts) > 1:
        raise ValueError("a backtest keeps its states throughout, so --states takes no range")
    keywords |= {"first": first, "every": every, "window": window}
    with fit_errors(source):
        result = mk.walk_forward(source.data, counts[0] if counts else None, **keywords)
    states, filtered = result.models[-1].states, result.state_probabilities
    modal = states.array.astype(object)[filtered.argmax(axis=1)]
    columns = {"likeliest_state": np.where(np.isnan(filtered[:, 0]), np.array(None), modal)}
    columns |= results.label_columns("p", filtered, states)
    columns |= results.label_columns("predicted", result.predicted_probabilities, states)
    columns["log_likelihood"] = result.step_log_likelihoods
    record = {"log_likelihood": result.log_likelihood, "refit_steps": result.refit_steps}
    fits = f"{len(result.models):,} fit(s)"
    summary = f"Log-likelihood out of sample {result.log_likelihood:.4f}, from {fits}"
    results.write(columns, output, {"states": states} | record, summary, source)
