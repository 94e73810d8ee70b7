"""`markovia forecast`."""

from typing import Any

import numpy as np

import markovia as mk
from markovia.cli import results
from markovia.cli.hmm.inputs import DEFAULT_INFERENCE, InferenceOptions, load_hmm, read_for_model
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.parsing import number_or_text, parse_covariates
from markovia.cli.printing import print_result, wants_json
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Table
from markovia.core.types import Array
from markovia.data.tables.notation import number
from markovia.data.tables.table import unused_names
from markovia.io.tables.reading import TableData


def command(
    model: str,
    file: str,
    /,
    *,
    output: Output = None,
    steps: int | None = None,
    quantiles: str = "0.05,0.95",
    density: list[str] | None = None,
    covariates: str | None = None,
    inference: InferenceOptions = DEFAULT_INFERENCE,
    reading: ReadOptions = DEFAULT_READ_OPTIONS,
) -> None:
    """Print the forecast distributions of the states and observations after each sequence.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The data so far; - is standard input.
        output: Write the table here.
        steps: How many steps ahead; by default 10, or the rows of --covariates.
        quantiles: Their levels; 0.05,0.95 by default, which is a 90% prediction interval.
        density: Add the density of this observation, with commas between its columns.
        covariates: Their future values: wind=3,rain=0, or a file with a row for each step.
    """
    results.check_output(output, model, file, covariates)
    levels: list[Any] = [number(word.strip()) for word in quantiles.split(",")]
    if not all(level and 0 < level < 1 for level in levels):
        raise ValueError(f"--quantiles takes levels between 0 and 1, not {quantiles!r}")
    hmm, saved = load_hmm(model)
    future = parse_covariates(covariates, hmm, reading)
    if steps is None:
        steps = next((len(values) for values in future.values() if np.ndim(values)), 10)
    whole_number(steps, "--steps", 1)
    source = read_for_model(file, reading, hmm, saved, known_states=inference.known_states)
    with source.locating():
        forecasts = hmm.forecasts(source.data, steps, covariates=future, unknown=inference.unknown)
    tables: list[dict[str, Array]] = []
    for forecast in forecasts:
        count, total = len(tables) + 1, len(forecasts)
        progress.report(f"Forecasting sequence {count:,} of {total:,}", count, total)
        densities = {f"density_{text}": _density(forecast, hmm, text) for text in density or ()}
        tables.append(results.join_columns(_columns_of(forecast, hmm, levels), densities))
    sequence_of, ahead = np.divmod(np.arange(len(tables) * steps), steps)
    stacked = {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}
    names, steps_ahead = results.sequence_names(source, sequence_of), {"step": ahead + 1}
    times = _time_column(forecasts, source)
    times = unused_names(times, [*names, *steps_ahead, *stacked])
    columns = results.join_columns(names, steps_ahead | times | stacked)
    if output or wants_json():
        results.write(columns, output, {"states": hmm.states})
    else:
        print_result(None, _aligned(columns | {n: _texts(at) for n, at in times.items()}))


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


def _columns_of(forecast: "mk.Forecast", hmm: "mk.HMM", levels: list[float]) -> dict[str, Array]:
    columns = results.label_columns("p", forecast.state_probabilities, hmm.states)
    if symbols := getattr(hmm.emissions, "symbols", None):
        return columns | results.label_columns("symbol", forecast.symbol_probabilities, symbols)
    if type(hmm.emissions).marginals is mk.Emissions.marginals:
        return columns
    columns |= results.label_columns("mean", forecast.mean, hmm.columns)
    for level, values in zip(levels, forecast.quantile(levels), strict=True):
        columns |= results.label_columns(f"q{100 * level:.10g}", values, hmm.columns)
    return columns


def _density(forecast: "mk.Forecast", hmm: "mk.HMM", text: str) -> Array:
    words, count = [word.strip() for word in text.split(",")], hmm.emissions.n_columns
    if len(words) != count:
        raise ValueError(f"--density takes {count} value(s), not {text!r}; repeat it for more")
    symbols = {str(symbol): symbol for symbol in getattr(hmm.emissions, "symbols", ())}
    values = [symbols.get(word, number_or_text(word)) for word in words]
    try:
        return forecast.density(np.array(values, dtype=object))
    except ValueError as error:
        raise ValueError(f"--density: {getattr(error, 'problem', error)}") from None
