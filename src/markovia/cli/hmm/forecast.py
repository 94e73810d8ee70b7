"""`markovia forecast`."""

from typing import Any

import numpy as np

import markovia as mk
from markovia.cli import parsing, results
from markovia.cli.hmm.inputs import DEFAULT_INFERENCE, InferenceOptions, load_hmm, read_for_model
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import number_or_text, parse_quantiles
from markovia.cli.printing import print_result, wants_json
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.types import Array
from markovia.data.tables.table import matching, unused_names
from markovia.io.tables.reading import TableData, table_data


def command(
    model: str,
    file: str,
    /,
    *,
    output: Output = None,
    steps: int | None = None,
    interval: str | None = None,
    quantiles: str = "0.05,0.95",
    density: list[str] | None = None,
    covariates: str | None = None,
    paths: int | None = None,
    seed: int = 0,
    inference: InferenceOptions = DEFAULT_INFERENCE,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Print the forecast distributions of the states and observations after each sequence.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The data so far; - is standard input.
        output: Write the table here.
        steps: How many steps ahead; by default 10, or the rows of --covariates.
        interval: In continuous time, the length of a step, such as 0.5 or "6 months"; 1 by default.
        quantiles: Their levels; 0.05,0.95 by default, which is a 90% prediction interval.
        density: Add the density of this observation, with commas between its columns.
        covariates: Their future values: wind=3,rain=0, or a file with a row for each step,
            which may have the data's columns of sequences and times.
        paths: Write so many simulated futures, in place of each step's distribution.
        seed: For --paths; 0 by default.
    """
    results.check_output(output, model, file, covariates)
    levels, rng = parse_quantiles(quantiles), np.random.default_rng(whole_number(seed, "--seed"))
    copies = 1 if paths is None else whole_number(paths, "--paths", 1)
    if paths and density:
        raise ValueError("pass either --paths or --density, not both")
    hmm, saved = load_hmm(model)
    source = read_for_model(file, reading, hmm, saved, known_states=inference.known_states)
    future, dates = _future(covariates, hmm, reading, source)
    if steps is None:
        steps = next((np.shape(values)[-1] for values in future.values() if np.ndim(values)), 10)
    whole_number(steps, "--steps", 1)
    with source.locating():
        options: Any = {"covariates": future, "interval": interval, "unknown": inference.unknown}
        forecasts = hmm.forecasts(source.data, steps, **options)
    _require_same_times(forecasts, dates)
    tables: list[dict[str, Array]] = []
    for forecast in forecasts:
        count, total = len(tables) + 1, len(forecasts)
        progress.report(f"Forecasting sequence {count:,} of {total:,}", count, total)
        densities = {f"density_{text}": _density(forecast, hmm, text) for text in density or ()}
        own = _paths(forecast, hmm, paths, rng) if paths else forecast.table(levels)
        tables.append(results.join_columns(own, densities))
    sequence_of, _, ahead = np.indices((len(tables), copies, steps)).reshape(3, -1)
    stacked = {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}
    names, steps_ahead = results.sequence_names(source, sequence_of), {"step": ahead + 1}
    times = {n: x[sequence_of * steps + ahead] for n, x in _time_column(forecasts, source).items()}
    times = unused_names(times, [*names, *steps_ahead, *stacked])
    columns = results.join_columns(names, steps_ahead | times | stacked)
    if output or paths or wants_json():
        results.write(columns, output, {"states": hmm.states})
    else:
        print_result(None, _aligned(columns | {n: _texts(at) for n, at in times.items()}))


def _future(
    text: str | None, hmm: "mk.HMM", reading: ReadOptions, source: TableData
) -> tuple[dict[str, Any], Array | None]:
    """The covariates, (steps,) or (sequences, steps), and any times of theirs, in that shape."""
    names = list(dict.fromkeys((*hmm.operator.covariates, *hmm.emissions.covariates)))
    if text is None or not (given := parsing.covariate_table(text, hmm, reading, names)):
        return parsing.parse_covariates(text, hmm, reading), None
    by, sort_by = (
        roles * all(matching(name, given.table.names) for name in roles)
        for roles in (source.layout.by, source.layout.sort_by)
    )
    layout = given.layout.updated(by=by, sort_by=sort_by, date_order=source.layout.date_order)
    data = table_data(given.table, layout, parsing.expected_covariates(hmm)).data
    rows = np.arange(data.n_steps)
    if data.names is not None and source.data.names is not None:
        own = {str(name): at for at, name in enumerate(data.names.tolist())}
        for name in (name for name in source.data.names.tolist() if str(name) not in own):
            raise ValueError(f"{text} has no row for the sequence {name!r}")
        order = [own[str(name)] for name in source.data.names.tolist()]
        if np.ptp(lengths := data.lengths[order]):
            raise ValueError(f"{text} must have as many rows for each sequence")
        rows = data.offsets[order][:, None] + np.arange(lengths[0])
    columns = {name: column[rows] for name, column in parsing.covariate_columns(data).items()}
    return columns, data.times[rows] if sort_by and data.times is not None else None


def _require_same_times(forecasts: "list[mk.Forecast]", given: Array | None) -> None:
    from markovia.data.time.values import as_times

    if given is None:
        return
    for at, forecast in enumerate(forecasts):
        own = given[at] if given.ndim > 1 else given
        if forecast.times is not None and (wrong := as_times(forecast.times).values != own).any():
            step = int(wrong.argmax())
            raise ValueError(
                f"step {step + 1} of the forecast is at {forecast.times[step]}, but its row of "
                f"--covariates is at {own[step]}"
            )


def _time_column(forecasts: "list[mk.Forecast]", source: TableData) -> dict[str, Array]:
    """The times under the user's name for them; nothing if the data has no grid."""
    from markovia.data.time.future import as_shown

    if not (times := [each.times for each in forecasts if each.times is not None]):
        return {}
    name = source.layout.sort_by[0] if len(source.layout.sort_by) == 1 else "time"
    return {name: as_shown(np.concatenate(times), source.data.step)}


def _texts(times: Array) -> Array:
    return np.array(list(map(str, times.tolist())), object)


def _aligned(columns: dict[str, Array]) -> str:
    """The first column to the left and the others to the right. Nothing is cut."""
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    texts = [[f"{cell:.6g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    corner, *header = columns
    labels, cells = [row[0] for row in texts], [row[1:] for row in texts]
    return str(Table("", labels, header, cells, corner, whole=True))


def _paths(forecast: "mk.Forecast", hmm: "mk.HMM", count: int, rng: Any) -> dict[str, Array]:
    """A row for each step of each path."""
    paths = forecast.paths(count, rng)
    values = paths.reshape(-1, hmm.emissions.n_columns).T
    names = hmm.columns or (["value"] if len(values) == 1 else range(1, len(values) + 1))
    numbers = {"path": np.arange(1, count + 1).repeat(paths.shape[1])}
    return results.join_columns(numbers, dict(zip(map(str, names), values, strict=True)))


def _density(forecast: "mk.Forecast", hmm: "mk.HMM", text: str) -> Array:
    words, count = [word.strip() for word in text.split(",")], hmm.emissions.n_columns
    if len(words) != count:
        raise ValueError(f"--density takes {count} value(s), not {text!r}; repeat it for more")
    symbols = {str(symbol): symbol for symbol in hmm.emissions.symbols or ()}
    values = [symbols.get(word, number_or_text(word)) for word in words]
    try:
        return forecast.density(np.array(values, dtype=object))
    except ValueError as error:
        raise ValueError(f"--density: {getattr(error, 'problem', error)}") from None
