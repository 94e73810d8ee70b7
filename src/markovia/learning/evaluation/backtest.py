"""Refits that walk forward through a sequence and never look ahead."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.learning import diagnostics
from markovia.learning.evaluation.refits import aligned, refit
from markovia.learning.fitting import fit, sequences_to_fit
from markovia.learning.naming import StateOrderError
from markovia.learning.result import Fit

UNSEEN = 1e-12
"""The chance left for what the past never showed, so that the walk can go on when it comes."""
RENEWAL = 0.1
"""The search runs again when this share of the data is new. In between, EM follows the last fit."""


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
    A symbol that a model has not yet seen is charged as rare. With `prior=None`, any other first
    event has a probability of about 1e-12.

    Args:
        first: the steps in the first fit.
        every: the steps between refits.
        window: fit only so many of the latest steps; by default, all of the past.

    >>> counts = [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4
    >>> test = walk_forward(counts, 2, "poisson", first=20, every=10)
    >>> test.refit_steps.tolist(), test.state_probabilities[-6:].argmax(axis=1).tolist()
    ([20, 30], [0, 1, 1, 1, 1, 1])
    """
    data = sequences_to_fit(data, options.get("initial"), emissions, options.get("transitions"))
    if data.n_sequences > 1:
        raise ValueError(f"a walk follows one sequence, but the data has {data.n_sequences}")
    if options.get("final_state") is not None:
        raise ValueError("final_state has no meaning for the unfinished past of a sequence")
    if whole_number(first, "first", 2) >= data.n_steps:
        raise ValueError(f"a first fit of {first} steps leaves none of the {data.n_steps} to test")
    steps = np.arange(first, data.n_steps, whole_number(every, "every", 1))
    begins = 0 * steps if window is None else (steps - whole_number(window, "window", 2)).clip(0)
    spans = list(zip(begins.tolist(), steps.tolist(), strict=True))
    models = tuple(_models(data, spans, {"n_states": n_states, "emissions": emissions, **options}))
    filtered, predicted = np.full((2, data.n_steps, models[0].n_states), np.nan)
    scores = np.full(data.n_steps, np.nan)
    for (begin, step), model in zip(spans, models, strict=True):
        stop = min(step + every, data.n_steps)
        seen, new = data.slice(begin, stop), slice(step - begin, None)
        filtered[step:stop] = model.filter(seen, unknown="missing")[new]
        predicted[step:stop] = model.one_step_ahead(seen, unknown="missing").state_probabilities[
            new
        ]
        scores[step:stop] = model.step_log_likelihoods(seen, unknown="rare")[new]
    filtered, predicted, scores = map(data.to_source_order, (filtered, predicted, scores))
    return Backtest(filtered, predicted, scores, steps, models)


def _models(data: Sequences, spans: list[tuple[int, int]], wishes: dict[str, Any]) -> Iterator[HMM]:
    last: Fit | None = None
    searched, earlier, problems = 0, data, dict[type, diagnostics.FitWarning]()
    for begin, step in spans:
        progress.report(f"Refitting at step {step:,} of {data.n_steps:,}")
        past, found = data.slice(begin, step), None
        if last is not None and step - searched < RENEWAL * (step - begin):
            found = _followed(last, past)
        if found is None:
            found, searched = _searched(past, wishes, last), step
        if last is not None:
            found = aligned(found, last.model, earlier)
        last, earlier = found, past
        yield found.rules.softened(found.model, UNSEEN)
        for problem in found.warnings:
            first = type(problem)(f"In the fit at step {step:,}: {problem}")
            problems.setdefault(type(problem), first)
    diagnostics.issue(problems.values())


def _searched(past: Sequences, wishes: dict[str, Any], last: Fit | None) -> Fit:
    """Only the first fit names its states by their order. Later ones follow it."""
    try:
        with diagnostics.withheld():
            return fit(past, **wishes)
    except StateOrderError as error:
        if last is None:
            raise
        return replace(error.fit, model=error.fit.model.replace(states=last.model.states))


def _followed(last: Fit, past: Sequences) -> Fit | None:
    """None if the data has outgrown the model, by a new symbol for one, or a state collapses."""
    with suppress(ValueError):
        found = refit(last, past)
        return None if found.collapsed_states else found
    return None
