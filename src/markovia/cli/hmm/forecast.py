"""`markovia forecast`."""

from typing import TYPE_CHECKING, Any

from markovia.cli.hmm.data import (
    DEFAULT_EVIDENCE,
    Evidence,
    covariate_values,
    load_hmm,
    read_for_model,
    require_covariates,
)
from markovia.cli.options import DEFAULT_READING, Output, Reading
from markovia.cli.printing import emit, table, wants_json
from markovia.cli.results import by_label, check_output, deliver, joined, sequence_names

if TYPE_CHECKING:
    from markovia.core.types import Array
    from markovia.hmm.forecasting_results import Forecast
    from markovia.hmm.model import HMM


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
    evidence: Evidence = DEFAULT_EVIDENCE,
    reading: Reading = DEFAULT_READING,
) -> None:
    """Print the distribution of the steps that follow each sequence.

    Args:
        model: A model file. It remembers --columns, --by and --sort-by.
        file: The data so far; - is standard input.
        output: Write the table here.
        steps: How many steps ahead; by default 10, or the rows of --covariates.
        quantiles: Their levels; 0.05,0.95 by default, which is a 90% band.
        density: Add the density of this observation, with commas between its columns.
        covariates: Their coming values: wind=3,rain=0, or a file with a row for each step.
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
    coming = covariate_values(covariates, hmm, reading)
    require_covariates(coming, hmm)
    if steps is None:
        steps = next((len(values) for values in coming.values() if np.ndim(values)), 10)
    whole_number(steps, "--steps", 1)
    source = read_for_model(file, reading, hmm, saved, known_states=evidence.known_states)
    with source.locating():
        forecasts = hmm.forecasts(source.data, steps, covariates=coming, unknown=evidence.unknown)
    parts: list[dict[str, Array]] = []
    for each in forecasts:
        progress.report(f"Forecasting sequence {len(parts) + 1:,} of {len(forecasts):,}")
        densities = {f"density_{text}": _density(each, hmm, text) for text in density or ()}
        parts.append(joined(_described(each, hmm, levels), densities))
    owners, ahead = np.divmod(np.arange(len(parts) * steps), steps)
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns = joined(sequence_names(source, owners), {"step": ahead + 1} | found)
    if output or wants_json():
        deliver(columns, output, {"states": hmm.states})
    else:
        emit(None, table(list(columns), zip(*(c.tolist() for c in columns.values()), strict=True)))


def _described(forecast: "Forecast", hmm: "HMM", levels: list[float]) -> dict[str, "Array"]:
    from markovia.emissions.base import Emissions

    columns = by_label("p", forecast.state_probabilities, hmm.states)
    if symbols := getattr(hmm.emissions, "symbols", None):
        return columns | by_label("symbol", forecast.symbol_probabilities, symbols)
    if type(hmm.emissions).marginals is Emissions.marginals:
        return columns
    columns |= by_label("mean", forecast.mean, hmm.columns)
    for level, values in zip(levels, forecast.quantile(levels), strict=True):
        columns |= by_label(f"q{100 * level:.10g}", values, hmm.columns)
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
