"""`markovia decode`: the hidden state of each row."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm import inputs
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import parse_covariates, parse_final_state, parse_states, parse_times
from markovia.cli.printing import print_note, print_result, wants_json
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.types import Array
from markovia.io.tables.reading import TableData


def command(
    model: str,
    file: str,
    /,
    *,
    output: Output = None,
    method: Literal["viterbi", "posterior", "filter"] = "viterbi",
    final_state: str | None = None,
    segments: bool = False,
    best: int | None = None,
    draws: int | None = None,
    seed: int | None = None,
    until: list[str] | None = None,
    covariates: str | None = None,
    times: str | None = None,
    inference: inputs.InferenceOptions = inputs.DEFAULT_INFERENCE,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
    scale: inputs.Scale = inputs.DEFAULT_SCALE,
) -> None:
    """Write the file's rows again, with the hidden state of each.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The data; - is standard input.
        output: Write the table here (.csv, .tsv, .xlsx, .parquet, .jsonl), not to the screen.
        method: viterbi, the default, finds the most probable path. posterior adds each state's
            probability given all the data, and filter given only the rows so far.
        final_state: The state in which every sequence ends.
        segments: Write a row for each sojourn in a state, in place of one for each step.
        best: Add so many of the most probable paths.
        draws: Add so many paths sampled from the posterior.
        seed: Makes --draws repeatable.
        until: Add the expected steps until one of these states, given the rows so far.
        covariates: For --until: the values at which covariates stay, as in wind=3,rain=0.
        times: In continuous time, write each sequence's state probabilities at these times, which
            may lie between or after its rows: 1,2.5,10, or dates.
    """
    from markovia.hmm.decoding import MAX_K
    from markovia.inference.encoding import with_final_state

    results.check_output(None if output and Path(output).is_dir() else output, model, file)
    if segments and (method == "filter" or until or (best, draws) != (None, None)):
        raise ValueError(
            "--segments lists one path: it takes no filter, --best, --draws or --until"
        )
    if final_state is not None and (method == "filter" or until):
        raise ValueError(
            "the filter and --until use only the rows so far, so take no --final-state"
        )
    if covariates and not until:
        raise ValueError("--covariates goes with --until; the model finds its columns by itself")
    if times and (segments or until or method == "filter" or (best, draws) != (None, None)):
        raise ValueError(
            "--times gives probabilities at other times, and takes no options for rows"
        )
    hmm, saved = inputs.load_hmm(model)
    targets = parse_states(until or [], hmm.states)
    known_states, unknown = inference.known_states, inference.unknown
    with scale.reading(file, reading) as reading:
        source = inputs.read_for_model(file, reading, hmm, saved, known_states=known_states)
        in_memory = {"segments": segments, "best": best, "draws": draws, "until": until}
        if scan := inputs.scan_of(source, final_state=final_state, times=times, **in_memory):
            _decode_scan(scan, hmm, output, method, unknown)
            return
    data = with_final_state(hmm, source.data, parse_final_state(final_state, hmm.states))
    progress.report(f"Decoding {data.n_steps:,} steps")
    record: dict[str, Any] = {"method": method, "states": hmm.states}
    if times:
        results.write(_at_times(hmm, source, data, parse_times(times), unknown), output, record)
        return
    with source.locating():
        path, columns = _decode(hmm, data, method, unknown)
        summaries = []
        if path is not None:
            record["log_probability"] = path.log_probability
            summaries.append(f"Log probability of the path {path.log_probability:.4f}")
        path_lists = {}
        if best is not None:
            count = whole_number(best, "--best", 1, MAX_K)
            path_lists["best"] = hmm.best_paths(data, count, unknown=unknown)
            logs = path_lists["best"].log_probabilities.sum(axis=1)[:10]
            summaries.append(f"the best paths have {', '.join(f'{log:.4f}' for log in logs)}")
        if draws is not None:
            seed = seed and whole_number(seed, "--seed")
            count = whole_number(draws, "--draws", 1, MAX_K)
            path_lists["draw"] = hmm.sample_paths(data, count, seed, unknown=unknown)
        for name, paths in path_lists.items():
            columns |= results.label_columns(name, paths.states.T, range(1, len(paths) + 1))
            record[f"{name}_log_probabilities"] = paths.log_probabilities
        if targets:
            fixed = parse_covariates(covariates, hmm, reading)
            fixed = {name: fixed[name] for name in hmm.operator.covariates if name in fixed}
            columns["time_until" if hmm.operator.is_continuous else "steps_until"] = hmm.time_until(
                data, targets, fixed, unknown=unknown
            )
    if segments and path is not None:
        results.write(_segments(path, source), output, record, "; ".join(summaries))
    else:
        results.write(columns, output, record, "; ".join(summaries), source)


def _decode_scan(
    scan: "mk.Scan", hmm: "mk.HMM", output: str | None, method: str, unknown: str
) -> None:
    to_file = output not in (None, "-")
    if wants_json() and not to_file:
        raise ValueError("the rows of a scan are too many for one JSON object; add -o FILE.jsonl")
    record: dict[str, Any] = {"method": method, "states": hmm.states, "output": output}
    summary = ""
    if (log := scan.decode(hmm, output or "-", method, unknown=unknown)) is not None:
        record["log_probability"], summary = log, f"Log probability of the path {log:.4f}"
    if to_file:
        print_result(record, f"{summary}\nWrote {scan.n_steps:,} steps to {output}".lstrip())
    elif summary:
        print_note(summary)


def _decode(
    hmm: "mk.HMM", data: "mk.Sequences", method: str, unknown: str
) -> tuple["mk.Path | None", dict[str, Array]]:
    """The method's path, if it has one, and its columns."""
    from markovia.io.tables.writing import decoded_columns

    if method == "filter":
        return None, decoded_columns(hmm.states, probabilities=hmm.filter(data, unknown=unknown))
    path = (hmm.decode if method == "viterbi" else hmm.posterior_path)(data, unknown=unknown)
    posterior = None if method == "viterbi" else hmm.posterior(data, unknown=unknown)
    return path, decoded_columns(hmm.states, path.indices, posterior)


def _at_times(
    hmm: "mk.HMM", source: TableData, data: "mk.Sequences", times: list[Any], unknown: str
) -> dict[str, Array]:
    """A row for each sequence at each time that is not before its first."""
    from markovia.io.tables.writing import decoded_columns

    with source.locating():
        hmm.filter(data, unknown=unknown)  # An error then names a row of the file.
    probabilities = hmm.posterior_at(data, times, unknown=unknown)
    sequence_of, time_of = np.isfinite(probabilities[..., 0]).nonzero()
    name = source.layout.sort_by[0] if len(source.layout.sort_by) == 1 else "time"
    index = results.sequence_names(source, sequence_of) | {name: np.array(times, object)[time_of]}
    columns = decoded_columns(hmm.states, probabilities=probabilities[sequence_of, time_of])
    return results.join_columns(index, columns)


def _segments(path: "mk.Path", source: TableData) -> dict[str, Array]:
    """Steps count from 1, and both ends belong to the sojourn."""
    data, layout = source.data, source.layout
    lengths = np.array([segment.length for segment in path.segments()])
    lasts = lengths.cumsum() - 1
    ends = {"first": lasts - lengths + 1, "last": lasts}
    sequence_of = data.sequence_at(lasts)
    columns = {"state": data.from_source_order(path.states)[lasts]}
    columns |= {end: steps - data.offsets[sequence_of] + 1 for end, steps in ends.items()}
    columns["length"] = lengths
    for name, at in source.table.select(layout.sort_by).items():
        times = data.from_source_order(np.array(source.table.texts(at), object))
        columns |= {f"{end}_{name}": times[steps] for end, steps in ends.items()}
    return results.join_columns(results.sequence_names(source, sequence_of), columns)
