"""Walk-forward backtests: evaluation out of sample from a rolling origin (Tashman, 2000)."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.notes import option
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.learning import diagnostics
from markovia.learning.fitting import fit, refit, sequences_to_fit
from markovia.learning.label_switching import StateOrderError, aligned
from markovia.learning.result import Fit

UNSEEN_PROBABILITY = 1e-12
"""What is left for an event that the past never showed, so that the backtest can go on."""
NEW_FRACTION = 0.1
"""The search runs again when this much of a window is new. Until then, EM updates the last fit."""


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
    """(refits,) the step at which each model came into use. It saw only the steps before."""
    models: tuple[HMM, ...]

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


def walk_forward(
    data: Data,
    n_states: int | None = None,
    emissions: Any = None,
    *,
    first: int,
    every: int = 1,
    window: int | None = None,
    **options: Any,
) -> Backtest:
    """Fit the past, filter the next steps, and repeat. `options` are those of `fit`.

    A state keeps its place from one refit to the next: it is the one that explains the same rows.
    A symbol that a model has not yet seen is scored as rare. With `prior=None`, any other first
    event has a probability of about 1e-12.

    Args:
        first: the steps in the first fit.
        every: the steps between refits.
        window: fit only this many of the latest steps; by default, all of the past.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4
    >>> test = walk_forward(counts, 2, "poisson", first=20, every=10)
    >>> test.refit_steps.tolist(), test.state_probabilities[-6:].argmax(axis=1).tolist()
    ([20, 30], [0, 1, 1, 1, 1, 1])
    """
    data = sequences_to_fit(data, options.get("initial"), emissions, options.get("transitions"))
    if data.n_sequences > 1:
        raise ValueError(f"a backtest takes one sequence, but the data has {data.n_sequences}")
    if options.get("final_state") is not None:
        raise ValueError(f"{option('final_state')} has no meaning for an unfinished sequence")
    if whole_number(first, "first", 2) >= data.n_steps:
        raise ValueError(f"a first fit of {first} steps leaves none of the {data.n_steps} to test")
    steps = np.arange(first, data.n_steps, whole_number(every, "every", 1))
    begins = 0 * steps if window is None else (steps - whole_number(window, "window", 2)).clip(0)
    windows = list(zip(begins.tolist(), steps.tolist(), strict=True))
    options |= {"n_states": n_states, "emissions": emissions}
    models = tuple(_refitted_models(data, windows, options))
    filtered, predicted = np.full((2, data.n_steps, models[0].n_states), np.nan)
    scores = np.full(data.n_steps, np.nan)
    for (begin, step), model in zip(windows, models, strict=True):
        stop = min(step + every, data.n_steps)
        seen, new = data.slice(begin, stop), slice(step - begin, None)
        filtered[step:stop] = model.filter(seen, unknown="missing")[new]
        forecasts = model.one_step_ahead(seen, unknown="missing")
        predicted[step:stop] = forecasts.state_probabilities[new]
        scores[step:stop] = model.step_log_likelihoods(seen, unknown="rare")[new]
    filtered, predicted, scores = map(data.to_source_order, (filtered, predicted, scores))
    return Backtest(filtered, predicted, scores, steps, models)


def _refitted_models(
    data: Sequences, windows: list[tuple[int, int]], options: dict[str, Any]
) -> Iterator[HMM]:
    """A model for each window, and then the first warning of each class."""
    last: Fit | None = None
    searched_at, last_window, warnings = 0, data, dict[type, diagnostics.FitWarning]()
    for begin, step in windows:
        progress.report(f"Refitting at step {step:,} of {data.n_steps:,}")
        window, current = data.slice(begin, step), None
        if last is not None and step - searched_at < NEW_FRACTION * (step - begin):
            with suppress(ValueError):  # The window has a new symbol, say.
                current = refit(last, window)
        if current is None or current.collapsed_states:
            current, searched_at = _cold_start(window, options, last), step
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
