"""Walk-forward backtests: evaluation out of sample from a rolling origin (Tashman, 2000)."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.display import Displayed, Table
from markovia.core.errors import ObservationError
from markovia.core.notes import option
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences
from markovia.data.gaps import Filled, filled
from markovia.data.results import frame_by_step
from markovia.data.sequences import with_ordered_times
from markovia.data.tables.table import flat_columns
from markovia.data.time.values import Times
from markovia.data.timing import observed_rows, step_numbers
from markovia.hmm.model import HMM
from markovia.hmm.predictions import quantile_name
from markovia.hmm.residuals import EncodedPrediction
from markovia.learning import diagnostics
from markovia.learning.evaluation.origins import refit_windows
from markovia.learning.fitting import fit, refit
from markovia.learning.label_switching import StateOrderError, aligned
from markovia.learning.reading import sequences_to_fit
from markovia.learning.result import Fit

UNSEEN_PROBABILITY = 1e-12
"""What is left for an event that the past never showed, so that the backtest can go on."""
NEW_FRACTION = 0.1
"""The search runs again when this much of a window is new. Until then, EM updates the last fit."""
LEAST_OBSERVED = 0.5
"""A window with fewer observations than this part of the first window's is not fitted."""


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Displayed):
    """What could have been known at each step. Before the first refit it is all NaN.

    >>> import markovia as mk
    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 3
    >>> test = mk.walk_forward(counts, 2, "poisson", first=20, every=5)
    >>> test.refit_steps.tolist(), test.state_probabilities[24:26].round().tolist()
    ([20, 25], [[1.0, 0.0], [0.0, 1.0]])
    """

    state_probabilities: Floats
    """(steps, states) given the observations up to each step, under the model then in use."""
    predicted_probabilities: Floats
    """(steps, states) the same, a step earlier: given only the observations before each step."""
    step_log_likelihoods: Floats
    """(steps,) log P(observation | the earlier ones)."""
    refit_steps: Ints
    """(refits,) the step at which each model came into use. It saw only the steps before.

    Absent steps are counted."""
    models: tuple[HMM, ...]
    _data: Sequences
    _forecasts: tuple[EncodedPrediction, ...]
    """Of the rows that each model predicts."""
    _rows: Ints
    """(steps,) where each of the user's rows lies among those; -1 before the first refit."""

    @property
    def mean(self) -> Floats:
        """(steps[, columns]) the forecast of each observation, from those before it."""
        return self._joined([forecast.mean for forecast in self._forecasts])

    def quantile(self, levels: Any) -> Floats:
        """Of the same forecasts, as a value at risk is. Several levels add a first axis."""
        if np.ndim(levels):
            return np.array([self.quantile(level) for level in levels])
        return self._joined([forecast.quantile(levels) for forecast in self._forecasts])

    def table(self, quantiles: Any = ()) -> dict[str, Array]:
        """The likeliest state, probabilities and log-likelihood; any quantiles, with the mean."""
        filtered, last = self.state_probabilities, self.models[-1]
        modal = last.states.array.astype(object)[filtered.argmax(axis=1)]
        results = {"likeliest_state": np.where(self._rows < 0, np.array(None), modal)}
        results |= {"p": filtered, "predicted": self.predicted_probabilities}
        results["log_likelihood"] = self.step_log_likelihoods
        forecasts = {quantile_name(p): self.quantile(p) for p in np.ravel(quantiles)}
        forecasts = {"mean": self.mean, **forecasts} if forecasts else {}
        count = len(filtered)
        return flat_columns(results, count, last.states) | flat_columns(
            forecasts, count, last.columns
        )

    def to_frame(self, quantiles: Any = ()) -> Any:
        """`table` as a pandas frame, under the index or the times of the data."""
        return frame_by_step(self._data, self.table(quantiles))

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.concatenate((*parts, parts[0][:1] * np.nan))[self._rows]

    @property
    def log_likelihood(self) -> float:
        """Of all the steps that were predicted: a score out of sample."""
        return float(np.nansum(self.step_log_likelihoods))

    def _sections(self) -> list[str | Table]:
        summary = (
            f"{len(self.models):,} refit(s) from step {self.refit_steps[0]:,} on; "
            f"log-likelihood out of sample {self.log_likelihood:.4f}. The last model:"
        )
        return [summary, *self.models[-1]._sections()]

    def __repr__(self) -> str:
        return f"Backtest({len(self.models)} refits, log_likelihood={self.log_likelihood!r})"


@progress.shown("Backtesting")
def walk_forward(
    data: Data,
    n_states: int | None = None,
    emissions: Any = None,
    *,
    first: Any,
    every: Any = 1,
    window: Any = None,
    **options: Any,
) -> Backtest:
    """Fit the past, filter the next steps, and repeat. `options` are those of `fit`.

    A state keeps its place from one refit to the next: it is the one that explains the same rows.
    A symbol that a model has not yet seen is scored as rare. With `prior=None`, any other first
    event has a probability of about 1e-12.

    Absent steps count as steps, and results have a row for each given row. A window that a gap
    leaves with under half the observations of the first is not fitted: the last model stays in use.

    Args:
        first: the steps in the first fit; or the first date or time to predict.
        every: the steps between refits, or a time such as "1 month" or "2 weeks".
        window: fit only this many of the latest steps, or this much time; by default, all the past.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4
    >>> test = walk_forward(counts, 2, "poisson", first=20, every=10)
    >>> test.refit_steps.tolist(), test.state_probabilities[-6:].argmax(axis=1).tolist()
    ([20, 30], [0, 1, 1, 1, 1, 1])
    """
    data = sequences_to_fit(
        data, options.get("initial"), emissions, options.get("transitions"), options.get("start")
    )
    if data.n_sequences > 1:
        raise ValueError(f"a backtest takes one sequence, but the data has {data.n_sequences}")
    if options.get("final_state") is not None:
        raise ValueError(f"{option('final_state')} has no meaning for an unfinished sequence")
    begins, steps = refit_windows(data, first, every, window)
    padded = _with_rows_at(data, begins)
    rows, n_rows = padded.data, padded.data.n_steps
    windows = step_numbers(rows).searchsorted(np.column_stack((begins, steps)))
    observed = np.append(0, observed_rows(rows).cumsum())[windows]
    is_fitted = (sizes := observed[:, 1] - observed[:, 0]) >= LEAST_OBSERVED * sizes[0]
    steps, windows, observed = steps[is_fitted], windows[is_fitted], observed[is_fitted]
    options |= {"n_states": n_states, "emissions": emissions}
    models = tuple(_refitted_models(rows, steps, windows, observed, options))
    filtered, predicted = np.full((2, n_rows, models[0].n_states), np.nan)
    scores, stops, forecasts = np.full(n_rows, np.nan), [*windows[1:, 1], n_rows], []
    for (begin, row), stop, model in zip(windows, stops, models, strict=True):
        seen, new = rows.slice(begin, stop), slice(row - begin, None)
        try:
            filtered[row:stop] = model.filter(seen, unknown="missing")[new]
        except ObservationError as error:  # As at a level of a covariate that the window lacked.
            at = max(begin + error.step, row)
            problem = f"for the model fitted to the rows {begin} to {row - 1}, {error.problem}"
            raise ObservationError(at, problem, error.hint).at(at, rows.place(at)) from None
        forecasts.append(model.one_step_ahead(seen, unknown="missing")._from(row - begin))
        predicted[row:stop] = forecasts[-1].state_probabilities
        scores[row:stop] = model.step_log_likelihoods(seen, unknown="rare")[new]
    if rows is not data:
        models = tuple(model.replace(step=data.step) for model in models)
    places = (np.arange(n_rows) - windows[0, 1]).clip(-1)
    given = map(padded.given, (filtered, predicted, scores, places))
    filtered, predicted, scores, places = map(data.to_source_order, given)
    return Backtest(filtered, predicted, scores, steps, models, data, tuple(forecasts), places)


def _with_rows_at(data: Sequences, steps: Ints) -> Filled:
    """With a missing row at each of these steps that is absent, so a window can begin there."""
    numbers = step_numbers(data)
    if not len(added := np.setdiff1d(steps, numbers)):
        return Filled(data, None)
    padded = filled(data, np.bincount(numbers.searchsorted(added), minlength=data.n_steps))
    times = Times(np.union1d(numbers, added))
    return padded._replace(data=with_ordered_times(padded.data, times, "1"))


def _refitted_models(
    data: Sequences, steps: Ints, windows: Ints, observed: Ints, options: dict[str, Any]
) -> Iterator[HMM]:
    """A model for each window, and then the first warning of each class.

    `windows` (refits, 2) are their first rows and their ends, and `observed` the observations that
    come before each of those.
    """
    last: Fit | None = None
    searched_at, last_window, warnings = 0, data, dict[type, diagnostics.FitWarning]()
    n_steps = step_numbers(data)[-1] + 1
    for step, rows, (earlier, so_far) in zip(steps, windows.tolist(), observed, strict=True):
        progress.report(f"Refitting at step {step:,} of {n_steps:,}")
        window, current = data.slice(*rows), None
        if last is not None and so_far - searched_at < NEW_FRACTION * (so_far - earlier):
            with suppress(ValueError):  # The window has a new symbol, say.
                current = refit(last, window)
        if current is None or current.collapsed_states:
            current, searched_at = _cold_start(window, options, last), so_far
        last = current if last is None else aligned(current, last.model, last_window)
        last_window = window
        yield last._problem.without_zeros(last.model, UNSEEN_PROBABILITY)
        for warning in last.warnings:
            kind = type(warning)
            warnings.setdefault(kind, kind(f"In the fit at step {step:,}: {warning}"))
    diagnostics.issue(warnings.values())


def _cold_start(window: Sequences, options: dict[str, Any], last: Fit | None) -> Fit:
    """A whole search. Only the first names its states by their order; later ones are aligned."""
    try:
        with diagnostics.suppressed():
            return fit(window, **options)
    except StateOrderError as error:
        if last is None:
            raise
        return replace(error.fit, model=error.fit.model.replace(states=last.model.states))
