"""`markovia backtest`."""

from markovia.cli.hmm.training import DEFAULT_TRAINING, Training, learning_from
from markovia.cli.options import DEFAULT_READING, Output, Reading
from markovia.cli.results import by_label, check_output, deliver


def command(
    file: str,
    /,
    *,
    first: int,
    every: int = 1,
    window: int | None = None,
    output: Output = None,
    training: Training = DEFAULT_TRAINING,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Fit the past, filter the next steps, and repeat: what could have been known at each row.

    Args:
        file: One sequence; - is standard input.
        first: The steps in the first fit.
        every: The steps between refits; 1 by default.
        window: Fit only so many of the latest steps; by default, all of the past.
        output: Write the table here, not to the screen.
    """
    import numpy as np

    import markovia as mk
    from markovia.core.checks import whole_number

    check_output(output, file, training.initial)
    whole_number(first, "--first", 2)
    whole_number(every, "--every", 1)
    if window is not None:
        whole_number(window, "--window", 2)
    source, counts, options = training.task(file, reading)
    if counts and len(counts) > 1:
        raise ValueError("a backtest keeps its states throughout, so --states takes no range")
    with learning_from(source):
        count = counts[0] if counts else None
        found = mk.walk_forward(
            source.data, count, first=first, every=every, window=window, **options
        )
    states, chances = found.models[-1].states, found.state_probabilities
    likeliest = states.array.astype(object)[chances.argmax(axis=1)]
    columns = {"likeliest_state": np.where(np.isnan(chances[:, 0]), np.array(None), likeliest)}
    columns |= by_label("p", chances, states)
    columns |= by_label("predicted", found.predicted_probabilities, states)
    columns["log_likelihood"] = found.step_log_likelihoods
    record = {"log_likelihood": found.log_likelihood, "refit_steps": found.refit_steps}
    summary = (
        f"Log-likelihood out of sample {found.log_likelihood:.4f}, "
        f"from {len(found.models):,} fit(s)"
    )
    deliver(columns, output, {"states": states} | record, summary, source)
