"""`markovia decode`: the hidden state of each row."""

from pathlib import Path as FilePath
from typing import TYPE_CHECKING, Any, Literal

from markovia.cli.chain.inputs import parse_states
from markovia.cli.hmm.data import (
    DEFAULT_INFERENCE,
    InferenceOptions,
    load_hmm,
    parse_covariates,
    parse_final_state,
    read_for_model,
)
from markovia.cli.hmm.scale import DEFAULT_SCALE, Scale, scan_of
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_note, print_result, wants_json
from markovia.cli.results import (
    check_output,
    join_columns,
    label_columns,
    sequence_names,
    write_result,
)

if TYPE_CHECKING:
    from markovia.core.types import Array
    from markovia.data import Sequences
    from markovia.hmm.model import HMM
    from markovia.hmm.paths import Path
    from markovia.io.tables.reading import TableData
    from markovia.out_of_core.scan.dataset import Scan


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
    inference: InferenceOptions = DEFAULT_INFERENCE,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
    scale: Scale = DEFAULT_SCALE,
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
    """
    from markovia.core import progress
    from markovia.core.checks import whole_number
    from markovia.hmm.decoding import MAX_K
    from markovia.inference.encoding import with_final_state

    check_output(None if output and FilePath(output).is_dir() else output, model, file)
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
    hmm, saved = load_hmm(model)
    targets = parse_states(until or [], hmm.states)
    with scale.reading(file, reading) as reading:
        source = read_for_model(file, reading, hmm, saved, known_states=inference.known_states)
        if scan := scan_of(
            source, final_state=final_state, segments=segments, best=best, draws=draws, until=until
        ):
            _decode_scan(scan, hmm, output, method, inference.unknown)
            return
    data = with_final_state(hmm, source.data, parse_final_state(final_state, hmm.states))
    unknown = inference.unknown
    progress.report(f"Decoding {data.n_steps:,} steps")
    record: dict[str, Any] = {"method": method, "states": hmm.states}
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
        if draws is not None:
            seed = seed and whole_number(seed, "--seed")
            count = whole_number(draws, "--draws", 1, MAX_K)
            path_lists["draw"] = hmm.sample_paths(data, count, seed, unknown=unknown)
        for name, paths in path_lists.items():
            columns |= label_columns(name, paths.states.T, range(1, len(paths) + 1))
            record[f"{name}_log_probabilities"] = paths.log_probabilities
        if "best" in path_lists:
            logs = path_lists["best"].log_probabilities.sum(axis=1)[:10]
            summaries.append(f"the best paths have {', '.join(f'{log:.4f}' for log in logs)}")
        if targets:
            fixed = parse_covariates(covariates, hmm, reading)
            fixed = {name: fixed[name] for name in hmm.operator.covariates if name in fixed}
            columns["steps_until"] = hmm.time_until(data, targets, fixed, unknown=unknown)
    if segments and path is not None:
        write_result(_segments(path, source), output, record, "; ".join(summaries))
    else:
        write_result(columns, output, record, "; ".join(summaries), source)


def _decode_scan(scan: "Scan", hmm: "HMM", output: str | None, method: str, unknown: str) -> None:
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
    hmm: "HMM", data: "Sequences", method: str, unknown: str
) -> tuple["Path | None", dict[str, "Array"]]:
    """The method's path, if it has one, and its columns."""
    from markovia.io.tables.writing import decoded_columns

    if method == "filter":
        return None, decoded_columns(hmm.states, probabilities=hmm.filter(data, unknown=unknown))
    path = (hmm.decode if method == "viterbi" else hmm.posterior_path)(data, unknown=unknown)
    posterior = None if method == "viterbi" else hmm.posterior(data, unknown=unknown)
    return path, decoded_columns(hmm.states, path.indices, posterior)


def _segments(path: "Path", source: "TableData") -> dict[str, "Array"]:
    """Steps count from 1, and both ends belong to the sojourn."""
    import numpy as np

    data, layout = source.data, source.layout
    lengths = np.array([segment.length for segment in path.segments()])
    lasts = lengths.cumsum() - 1
    ends = {"first": lasts - lengths + 1, "last": lasts}
    sequence_of = data.sequence_at(lasts)
    columns = {"state": data.from_source_order(path.states)[lasts]}
    columns |= {end: steps - data.offsets[sequence_of] + 1 for end, steps in ends.items()}
    columns["length"] = lengths
    for name, at in source.table.select(layout.sort_by).items():
        times = data.from_source_order(np.array(source.table.texts(at), dtype=object))
        columns |= {f"{end}_{name}": times[steps] for end, steps in ends.items()}
    return join_columns(sequence_names(source, sequence_of), columns)
