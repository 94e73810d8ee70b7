"""`fit_multistate`: rates in continuous time, from visits (Kalbfleisch and Lawless, 1985)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from markovia.chain.states import start_vector
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.labels import MISSING, is_missing
from markovia.core.notes import option
from markovia.core.parameters import frozen_masks, within
from markovia.core.types import Data, Label, Seed
from markovia.data import Sequences
from markovia.hmm.continuous_time import rates_of
from markovia.hmm.model import HMM
from markovia.inference.seen_states import SeenStates
from markovia.inference.sources import MemorySource
from markovia.learning import diagnostics
from markovia.learning.constraints import Constraints
from markovia.learning.em.driver import MAX_ITERATIONS
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.run import EMRun
from markovia.learning.fitting import count_observations
from markovia.learning.initialisation.multi_start import SAME_OPTIMUM
from markovia.learning.initialisation.search import SearchResult, StoppingRule
from markovia.learning.multistate.hidden import hidden_starts
from markovia.learning.multistate.result import MultistateFit, with_rates
from markovia.learning.multistate.rows import UsableRows
from markovia.learning.multistate.specification import StateSpace, formulas_of, joined
from markovia.learning.observed_information import rates_at_zero
from markovia.learning.reading import sequences_to_fit
from markovia.learning.result import fit_result
from markovia.regression.formula import Formula
from markovia.transitions.observed_start import ObservedStart

OBSERVED, LEARNED = "observed", "learned"
TOLERANCE = 1e-7
FIRST_ITERATIONS, MAX_FINISHED, N_REVIVALS = 10, 4, 5


@progress.shown("Fitting")
def fit_multistate(
    data: Data,
    allowed: Iterable[tuple[Label, Label]] | None = None,
    *,
    states: Iterable[Label] | None = None,
    exact: Any = None,
    codes: Mapping[Label, Any] | None = None,
    misclassified: Any = None,
    emissions: Any = None,
    order_by: Any = None,
    start: Any = None,
    rates: str | Mapping[tuple[Label, Label], str] | None = None,
    changes: Any = None,
    shared: Iterable[str] | None = None,
    tied: Iterable[Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    unit: str | None = None,
    max_iterations: int = MAX_ITERATIONS,
    seed: Seed = 0,
) -> MultistateFit:
    """Estimate the rates of a multi-state model by maximum likelihood, from visits at any times.

    Any jumps may pass unseen between two visits. It needs no starting values.

    Args:
        data: a sequence for each subject, with times.
        allowed: the jumps, as (from, to). By default, every change that two visits show.
        states: their order; by default sorted, or for names that of `allowed`.
        exact: the states whose every entry has a row at its time, such as death. With True all
            have, so that the rows are a log of jumps.
        codes: values that stand for states: {99: [1, 2, 3]} is censored, "alive, state unknown",
            and {999: 3} marks the state 3 among measurements.
        misclassified: pairs (true, seen); or "neighbours", for states that a jump joins and that
            can be left.
        emissions: a family, as in `fit`, if the states are hidden behind measurements.
        order_by: as in `fit`, for hidden states that their jumps do not tell apart.
        start: "observed", "learned", or a state or distribution to hold fixed. By default the
            first state is observed, unless some are censored, or are misclassified and differ.
            Hidden states start in the one that none leads to, if there is just one. Otherwise
            the start is learned.
        rates: a formula for every log rate, such as "~ sex + age"; or {(from, to): formula}. An
            interval takes its covariates from the row that starts it, and a row that lacks one
            is left out, with a warning.
        changes: the times at which the rates change, to new constant values.
        shared, tied, fixed: as in `fit`. With shared=["sex"], every rate has one hazard ratio.
        unit: of the rates. Dates count in days by default, but in months, quarters or years on such
            a grid. For times that are numbers it only names their unit.
        seed: for the search among hidden states.

    >>> import markovia as mk
    >>> visits = mk.Sequences(["well", "well", "well", "ill"], [2, 2], times=[0, 1, 0, 1])
    >>> fit = fit_multistate(visits, [("well", "ill")])
    >>> fit.transition_probabilities(1).estimate[0].round(3), fit.rates().estimate[0, 1].round(3)
    (array([0.5, 0.5]), np.float64(0.693))
    """
    whole_number(max_iterations, option("max_iterations").rstrip("="))
    formula = joined(formulas_of(rates).values()) or "~ 1"
    data = sequences_to_fit(data, None, emissions or "categorical", f"continuous {formula}", None)
    allowed = list(allowed) if isinstance(allowed, Iterator) else allowed
    with UsableRows(data) as rows:
        # Read the states. In a log no row can be spared, so one that lacks a covariate is an error.
        n_dropped = 0 if exact is True else rows.drop_incomplete(Formula(formula).covariates)
        form = allowed, exact, codes, misclassified, emissions is not None
        space = StateSpace(rows.data, states, *form)
        start = _default_start(space) if start is None else start
        is_observed = _says(start, OBSERVED, space)
        if is_observed and rows.drop_leading_gaps():
            space = StateSpace(rows.data, space.states, *form)

        # Make initial models: one from crude rates, or for hidden states a few from a search.
        transitions = partial(space.transitions, rates=rates, unit=unit, changes=changes)
        operator, first = transitions(space.counts(space.shown)), _start(space, start)
        space.require_consistent()
        is_fixed = not (is_observed or _says(start, LEARNED, space))
        if space.is_hidden:
            is_plain = not (shared or tied or fixed or isinstance(rates, Mapping))
            known_start = first if is_fixed else None
            found = hidden_starts(space, emissions, known_start, is_plain, order_by, seed)
            parts = [(transitions(counts), space.emissions(family)) for counts, family in found]
        else:
            parts = [(operator, space.emissions(skips_first=is_observed))]
        models = [HMM(first, *each, space.states, data.columns) for each in parts]

        # Maximise the likelihood.
        constraints = Constraints.of(models[0], shared, tied, fixed)
        models = list(map(constraints.imposed, models))
        frozen = {**constraints.frozen, **frozen_masks(models[0], "start" if is_fixed else None)}
        problem = EMProblem(models[0], frozen, ties=constraints.ties)
        source = _source(space, is_observed)
        runs = [EMRun.of(source, problem, model, accelerated=True) for model in models]
        runs[0].require_possible()
        run = _best(runs, StoppingRule(max_iterations, tolerance := TOLERANCE * _weight(data)))

    n_observations = count_observations(source, run.model) - is_observed * _n_given(space)
    left_out = [f"{n_dropped:,} row(s) that lack a covariate of the rates were left out."]
    earlier = left_out if n_dropped else []
    result = with_rates(fit_result(SearchResult(run), n_observations, tolerance, earlier))
    diagnostics.issue(result.warnings)
    assumed = _assumptions(space, run.model, allowed is None, is_observed)
    return cast(MultistateFit, replace(result, notes=(*assumed, *result.notes)))


def _weight(data: Sequences) -> float:
    """Weights that sum to 1, say, shrink every gain in the likelihood by this much."""
    return 1.0 if data.weights is None else min(float(data.weights[data.weights > 0].mean()), 1)


def _says(start: Any, word: str, space: StateSpace) -> bool:
    return isinstance(start, str) and start == word and start not in space.states


def _n_given(space: StateSpace) -> float:
    """The first rows that are counted as observations, though the likelihood is given them."""
    firsts = space.first_states()
    is_counted = (firsts >= 0) & ~space.emitting[firsts]
    return float(space.weights_at(space.data.offsets[:-1]) @ is_counted)


def _source(space: StateSpace, is_observed: bool) -> MemorySource:
    is_seen = is_observed and space.shown.min() >= 0 and not space.errors.any()
    if is_seen and space.data.known_states is None:
        return SeenStates(space.data, space.shown)
    return MemorySource(space.data)


def _default_start(space: StateSpace) -> Any:
    if space.is_hidden:
        roots = np.flatnonzero(~space.allowed.any(axis=0) & space.allowed.any(axis=1))
        return {space.states[roots[0]]: 1} if len(roots) == 1 else LEARNED
    firsts = space.first_states()
    is_alike = len(set(firsts[firsts >= 0].tolist())) == 1
    is_censored = (firsts < 0) & ~is_missing(space.values[space.data.offsets[:-1]])
    return LEARNED if is_censored.any() or (space.errors.any() and not is_alike) else OBSERVED


def _start(space: StateSpace, start: Any) -> Any:
    count, firsts = len(space.states), space.first_states()
    seen = np.bincount(firsts - MISSING, space.data.weights, count + 1)
    # Where a first row shows no state, it may be in any that can be left.
    unknown = space.allowed.any(axis=1) | space.emitting
    counts = seen[1:] + unknown * (seen[0] / unknown.sum())
    if _says(start, OBSERVED, space):
        if space.is_hidden:
            raise ValueError("hidden states have no observed start; name a state, or 'learned'")
        return ObservedStart(counts / counts.sum(), space.shown_by)
    if _says(start, LEARNED, space):
        counts += unknown * counts.sum() / 10 / count
        return counts / counts.sum()
    return start_vector(start, space.states)


def _assumptions(
    space: StateSpace, model: HMM, is_inferred: bool, is_observed: bool
) -> Iterator[str]:
    if is_inferred:
        jumps = (f"{space.states[i]} → {space.states[j]}" for i, j in np.argwhere(space.allowed))
        yield f"The allowed transitions are the changes that the data shows: {', '.join(jumps)}."
    if is_observed and space.errors.any():
        yield "The first row of each sequence was taken to show the true state."
    if unused := [name for name in space.data.covariates if name not in model.covariates]:
        yield f"Nothing in this model depends on the covariate(s) {listing(unused)}."


def _best(runs: list[EMRun], rule: StoppingRule) -> EMRun:
    """The first that reaches the best optimum. Those that soon lie far behind are dropped."""
    if len(runs) > 1:
        for run in runs:
            run.advance(min(FIRST_ITERATIONS, rule.max_iterations), rule.tolerance)
        least = sorted(run.objective for run in runs)[-MAX_FINISHED:][0]
        runs = [run for run in runs if run.objective >= least]
    runs = [_maximised(run, rule) for run in runs]
    is_sound, objective = max(run.sort_key() for run in runs)
    return next(run for run in runs if run.sort_key() >= (is_sound, objective - SAME_OPTIMUM))


def _maximised(run: EMRun, rule: StoppingRule) -> EMRun:
    """A rate near 0 has no slope in its logarithm, so one that should rise is raised by hand."""
    for _ in range(N_REVIVALS):
        if run.objective == -np.inf:
            break
        run.converge(*rule)
        operator, sums = rates_of(run.model), run.statistics().transitions
        jumps, expected = sums.jumps[:, 0], sums.information[:, 0, 0]
        is_free = operator.free_entries(within("transitions", run.problem.frozen))["rates"]
        is_low = (rates_at_zero(operator, sums) & is_free)[operator.structure.cells]
        if not (is_rising := is_low & (jumps > 1.001 * expected)).any():
            break
        rates = operator.rates.copy()
        rates[operator.structure.cells] *= np.where(is_rising, 0.1 / (expected + 1e-300), 1)
        model = run.model.with_parameters({"transitions.rates": rates})
        again = EMRun.of(run.source, run.problem, model, accelerated=True)
        again.converge(*rule)
        if again.objective <= run.objective + rule.tolerance:
            break
        run = again
    return run
