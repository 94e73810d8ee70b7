"""`markovia wear`: the remaining life of machines."""

import numpy as np
from cyclopts import App

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm import inputs
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_result
from markovia.io.atomic import check_writable
from markovia.io.formats import check_format
from markovia.saving.models import load_with_reading

command = App(name="wear", help="Learn how machines wear, and predict their remaining life.")


@command.command(sort_key=0)
def fit(
    file: str,
    /,
    *,
    states: int | None = None,
    emissions: str | None = None,
    baseline: int | None = None,
    cap: float | None = None,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Learn the stages of wear from machines that ran to failure. Name each with --by.

    Args:
        file: Each machine's readings, from new until it failed.
        states: The number of stages; by default it is chosen on held-out machines.
        emissions: The family, as in markovia fit; by default tied_gaussian.
        baseline: How many of a machine's first readings give its own zero; 0 for none.
        cap: Count any longer life as this.
        output: Save the model here.
    """
    check_format(output, "a model", ".json")
    check_writable(output, file)
    source = inputs.read_for_fit(file, reading, [(emissions or "tied_gaussian", None, None)])
    with source.locating():
        model = mk.fit_wear(source.data, states, emissions, baseline=baseline, cap=cap)
    if output:
        mk.save(model, output, reading=reading.to_save(source.layout))
    print_result(
        {"n_states": model.hmm.n_states, "baseline": model.baseline, "cap": cap}, str(model)
    )


@command.command(sort_key=1)
def predict(
    model: str,
    file: str,
    /,
    *,
    level: float = 0.9,
    every_row: bool = False,
    output: Output = None,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Write the life that each machine has left, in steps, with an interval.

    Args:
        model: A model from markovia wear fit. It remembers --columns, --by and --sort-by.
        file: Each machine's readings, from new until now.
        level: The probability of the interval; 0.9 by default.
        every_row: Write the file's rows again, each with the life left given the rows so far.
        output: Write the table here, not to the screen.
    """
    results.check_output(output, model, file)
    wear, saved = load_with_reading(model)
    if not isinstance(wear, mk.WearModel):
        raise ValueError(
            f"{model} holds a {type(wear).__name__}; markovia wear fit makes the model"
        )
    source = inputs.read_for_model(file, reading, wear.hmm, saved)
    with source.locating():
        columns = wear.remaining_life(source.data, level, every_row=every_row).table()
    if not every_row:
        names = results.sequence_names(source, np.arange(source.data.n_sequences))
        columns = results.join_columns(names, columns)
    results.write(columns, output, {"level": level}, beside=source if every_row else None)
