"""`markovia sample`."""

from markovia.cli.hmm.data import covariate_values, load_hmm, require_covariates
from markovia.cli.options import DEFAULT_READING, Output
from markovia.cli.results import check_output, deliver, joined

MAX_ROWS = 100_000_000


def command(
    model: str,
    /,
    *,
    output: Output = None,
    steps: int | None = None,
    count: int = 1,
    seed: int | None = None,
    covariates: str | None = None,
) -> None:
    """Write random sequences and their states, in a table that the model can read again.

    Args:
        model: A model file.
        output: Write the table here, not to the screen.
        steps: The length of each sequence; by default 100, or the rows of --covariates.
        count: How many sequences; 1 by default.
        seed: Makes the result repeatable.
        covariates: Their values: wind=3,rain=0, or a file with a row for each step.
    """
    import numpy as np

    from markovia.core import progress
    from markovia.core.checks import whole_number

    check_output(output, model, covariates)
    hmm, saved = load_hmm(model)
    given = covariate_values(covariates, hmm, DEFAULT_READING)
    require_covariates(given, hmm)
    rows = next((len(values) for values in given.values() if np.ndim(values)), None)
    steps = whole_number((rows or 100) if steps is None else steps, "--steps", 1)
    if rows not in (None, steps):
        raise ValueError(f"--steps is {steps:,}, but {covariates} has {rows:,} rows")
    total = steps * whole_number(count, "--count", 1)
    whole_number(total, "--steps × --count", 1, MAX_ROWS)
    given = {name: np.tile(np.broadcast_to(each, steps), count) for name, each in given.items()}
    progress.report(f"Drawing {total:,} steps")
    seed = seed and whole_number(seed, "--seed")
    drawn = hmm.sample([steps] * count, seed, covariates=given)

    layout = DEFAULT_READING.layout({} if saved.get("wide") else saved)
    sequence, step = np.divmod(np.arange(total), steps)
    places = dict.fromkeys(layout.by or ["sequence"] * (count > 1), sequence + 1)
    places |= dict.fromkeys(layout.sort_by, step + 1)
    values = drawn.observations.reshape(total, -1).T
    plain = ["value"] if len(values) == 1 else [f"value_{at + 1}" for at in range(len(values))]
    names = hmm.columns or (layout.columns if len(layout.columns) == len(values) else plain)
    columns = joined(
        places | given | dict(zip(names, values, strict=True)), {"state": drawn.states}
    )
    deliver(columns, output, {"states": hmm.states})
