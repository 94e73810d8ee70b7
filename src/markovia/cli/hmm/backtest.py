"""`markovia backtest`."""

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm.fit_options import DEFAULT_FIT_OPTIONS, FitOptions, fit_errors
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import parse_quantiles
from markovia.core.checks import whole_number
from markovia.data.tables.notation import number


def command(
    file: str,
    /,
    *,
    first: str,
    every: str = "1",
    window: str | None = None,
    quantiles: str | None = None,
    output: Output = None,
    options: FitOptions = DEFAULT_FIT_OPTIONS,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Walk-forward validation: fit the past, filter the next steps out of sample, and repeat.

    Args:
        file: One sequence; - is standard input.
        first: The steps in the first fit, or the first date to predict.
        every: The steps between refits, or a time such as "1 month"; 1 by default.
        window: Fit only this many of the latest steps, or this much time; by default, all.
        quantiles: Add each step's forecast: its mean, and these quantiles, as in 0.01,0.05.
        output: Write the table here, not to the screen.
    """
    results.check_output(output, file, options.initial)
    levels = parse_quantiles(quantiles) if quantiles else []
    lengths = {
        name: text
        if text is None or number(text) is None
        else whole_number(number(text), f"--{name}", least)
        for name, text, least in (("first", first, 2), ("every", every, 1), ("window", window, 2))
    }
    source, counts, keywords = options.arguments(file, reading)
    if counts and len(counts) > 1:
        raise ValueError("a backtest keeps its states throughout, so --states takes no range")
    keywords |= lengths
    with fit_errors(source):
        result = mk.walk_forward(source.data, counts[0] if counts else None, **keywords)
        columns, states = result.table(levels), result.models[-1].states
    record = {"log_likelihood": result.log_likelihood, "refit_steps": result.refit_steps}
    fits = f"{len(result.models):,} fit(s)"
    summary = f"Log-likelihood out of sample {result.log_likelihood:.4f}, from {fits}"
    results.write(columns, output, {"states": states} | record, summary, source)
