"""`markovia forecast`."""

from typing import TYPE_CHECKING, Any

from markovia.cli.hmm.data import (
    DEFAULT_INFERENCE,
    InferenceOptions,
    load_hmm,
    parse_covariates,
    read_for_model,
)
from markovia.cli.options import DEFAULT_READ_OPTIONS, Output, ReadOptions
from markovia.cli.printing import print_result, table, wants_json
from markovia.cli.results import (
    check_output,
    join_columns,
    label_columns,
    sequence_names,
    write_result,
)

if TYPE_CHECKING:
    from markovia.core.types import Array
    from markovia.hmm.model import HMM
    from markovia.hmm.predictions import Forecast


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
    import numpy as np

    from markovia.core import progress
    from markovia.core.checks import whole_number
    from markovia.data.tables.notation import number

    check_output(output, model, file, covariates)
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
        progress.report(f"Forecasting sequence {len(tables) + 1:,} of {len(forecasts):,}")
        densities = {f"density_{text}": _density(forecast, hmm, text) for text in density or ()}
        tables.append(join_columns(_summary_columns(forecast, hmm, levels), densities))
    sequence_of, ahead = np.divmod(np.arange(len(tables) * steps), steps)
    stacked = {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}
    columns = join_columns(sequence_names(source, sequence_of), {"step": ahead + 1} | stacked)
    if output or wants_json():
        write_result(columns, output, {"states": hmm.states})
    else:
        print_result(
            None, table(list(columns), zip(*(c.tolist() for c in columns.values()), strict=True))
        )


def _summary_columns(forecast: "Forecast", hmm: "HMM", levels: list[float]) -> dict[str, "Array"]:
    from markovia.emissions.base import Emissions

    columns = label_columns("p", forecast.state_probabilities, hmm.states)
    if symbols := getattr(hmm.emissions, "symbols", None):
        return columns | label_columns("symbol", forecast.symbol_probabilities, symbols)
    if type(hmm.emissions).marginals is Emissions.marginals:
        return columns
    columns |= label_columns("mean", forecast.mean, hmm.columns)
    for level, values in zip(levels, forecast.quantile(levels), strict=True):
        columns |= label_columns(f"q{100 * level:.10g}", values, hmm.columns)
    return columns


def _density(forecast: "Forecast", hmm: "HMM", text: str) -> "Array":
    import numpy as np

    from markovia.data.tables.notation import number

    words, count = [word.strip() for word in text.split(",")], hmm.emissions.n_columns
    if len(words) != count:
        raise ValueError(f"--density takes {count} value(s), not {text!r}; repeat it for more")
    symbols = {str(symbol): symbol for symbol in getattr(hmm.emissions, "symbols", ())}
    values = [symbols.get(word, word if number(word) is None else number(word)) for word in words]
    try:
        return forecast.density(np.array(values, dtype=object))
    except ValueError as error:
        raise ValueError(f"--density: {getattr(error, 'problem', error)}") from None
