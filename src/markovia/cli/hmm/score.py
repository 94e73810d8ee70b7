"""`markovia score`."""

from typing import Literal

import numpy as np

from markovia.cli import results
from markovia.cli.hmm import inputs
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import parse_final_state
from markovia.cli.printing import print_result
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.logs import weighted_sum


def command(
    model: str,
    file: str,
    /,
    *,
    output: Output = None,
    per: Literal["sequence", "step"] | None = None,
    residuals: Literal["past", "others"] | None = None,
    seed: int | None = None,
    weights: str | None = None,
    final_state: str | None = None,
    inference: inputs.InferenceOptions = inputs.DEFAULT_INFERENCE,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
    scale: inputs.Scale = inputs.DEFAULT_SCALE,
) -> None:
    """Print the log-likelihood of the data under a model.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The data; - is standard input.
        output: Write the table here; by default it has a row for each sequence.
        per: Write a table. A step is scored given the earlier ones, so a low one is an anomaly.
        residuals: Add each row's pseudo-residual, given the past or given all the other rows.
        seed: Randomise the pseudo-residuals of counts, so that they are exactly normal.
        weights: The column of each sequence's weight in the total.
        final_state: Sum only over the paths on which every sequence ends in this state.
    """
    from markovia.data.timing import grid_record, grid_sentence
    from markovia.inference.encoding import with_final_state

    results.check_output(output, model, file)
    if residuals and per == "sequence":
        raise ValueError("--residuals belong to steps, and cannot go with --per sequence")
    hmm, saved = inputs.load_hmm(model)
    if residuals and any(isinstance(s, str) for s in hmm.emissions.symbols or ()):
        raise ValueError("categorical data has no pseudo-residuals; --per step scores each one")
    roles = {"known_states": inference.known_states, "weights": weights}
    with scale.reading(file, reading, output) as reading:
        source = inputs.read_for_model(file, reading, hmm, saved, **roles)
        in_memory = {"residuals": residuals, "final_state": final_state, "per step": per == "step"}
        scan = inputs.scan_of(source, **in_memory)
        final = parse_final_state(final_state, hmm.states)
        data = scan or with_final_state(hmm, source.data, final)
        unknown = inference.unknown
        progress.report(f"Scoring {data.n_steps:,} steps")
        columns = {}
        with source.locating():
            by_sequence = hmm.log_likelihoods(data, unknown=unknown)
            if per == "step" or residuals:
                columns["log_likelihood"] = hmm.step_log_likelihoods(data, unknown=unknown)
            if residuals:
                seed = seed and whole_number(seed, "--seed")
                normal = hmm.pseudo_residuals(data, given=residuals, seed=seed, unknown=unknown)
                columns |= results.label_columns("residual", normal, hmm.columns)
    total = weighted_sum(by_sequence, data.weights)
    record = {"log_likelihood": total, "n_sequences": data.n_sequences, "n_steps": data.n_steps}
    size = f"{data.n_steps:,} steps in {data.n_sequences:,} sequence(s)"
    summary = f"Log-likelihood {total:.6f} ({size})"
    if not hmm.operator.is_continuous:
        record, summary = record | grid_record(data), f"{summary}\n{grid_sentence(data)}".rstrip()
    if columns:
        results.write(columns, output, record, summary, source)
    elif per or output:
        names = results.sequence_names(source, np.arange(data.n_sequences))
        scores = {"steps": data.lengths, "log_likelihood": by_sequence}
        results.write(results.join_columns(names, scores), output, record, summary)
    else:
        print_result(record, summary)
