"""`fit_multistate`: rates in continuous time, from visits (Kalbfleisch and Lawless, 1985)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from markovia.chain.states import start_vector
from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.labels import MISSING
from markovia.core.parameters import within
from markovia.core.types import Data, Floats, Label, Seed
from markovia.hmm.continuous_time import rates_of
from markovia.hmm.model import HMM
from markovia.inference.encoding import ErrorLocation
from markovia.inference.seen_states import SeenStates
from markovia.inference.sources import MemorySource
from markovia.learning import diagnostics
from markovia.learning.constraints import Constraints
from markovia.learning.em.driver import MAX_ITERATIONS, TOLERANCE
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.run import EMRun
from markovia.learning.fitting import count_observations
from markovia.learning.initialisation.multi_start import SAME_OPTIMUM
from markovia.learning.initialisation.search import SearchResult
from markovia.learning.multistate.hidden import hidden_starts
from markovia.learning.multistate.result import MultistateFit, with_rates
from markovia.learning.multistate.specification import StateSpace, formulas_of, joined
from markovia.learning.observed_information import rates_at_zero
from markovia.learning.reading import sequences_to_fit
from markovia.learning.result import fit_result
from markovia.transitions.observed_start import ObservedStart

OBSERVED, LEARNED = "observed", "learned"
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
            first state is observed. If states are misclassified, that holds only where every
            subject starts alike. Hidden states start in the first state that none leads to, if
            there is just one. Otherwise the start is learned.
        rates: a formula for every log rate, such as "~ sex + age"; or {(from, to): formula}. An
            interval takes its covariates from the row that starts it.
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
    whole_number(max_iterations, "max_iterations")
    formula = joined(formulas_of(rates).values()) or ""
    data = sequences_to_fit(data, None, emissions or "categorical", f"continuous {formula}", None)
    allowed = list(allowed) if isinstance(allowed, Iterator) else allowed
    arguments = states, allowed, exact, codes, misclassified, emissions is not None
    space = StateSpace(data, *arguments)
    start = _default_start(space) if start is None else start
    is_observed = isinstance(start, str) and start == OBSERVED and start not in space.states
    if is_observed and (trimmed := space.without_leading_gaps()):
        space = StateSpace(trimmed, space.states, *arguments[1:])
    data, constraints, timing = space.data, (shared, tied, fixed), {"unit": unit, "changes": changes}

    with ErrorLocation(data):
        operator = space.transitions(space.counts(space.shown), rates, **timing)
    space.require_consistent()
    first, is_fixed = _start(space, start, is_observed)
    if space.is_hidden:
        is_plain = not (any(constraints) or isinstance(rates, Mapping))
        found = hidden_starts(space, emissions, first if is_fixed else None, is_plain, order_by, seed)
        initial = [
            (space.transitions(counts, rates, **timing), space.emissions(family, False))
            for counts, family in found
        ]
    else:
        initial = [(operator, space.emissions(None, is_observed))]
    models = [HMM(first, *parts, space.states, data.columns) for parts in initial]

    given = Constraints.of(models[0], *constraints)
    frozen = dict(given.frozen) | ({"start": np.ones(len(space.states), bool)} if is_fixed else {})
    problem = EMProblem(given.imposed(models[0]), frozen, ties=given.ties)
    is_seen = is_observed and space.shown.min() >= 0 and not space.errors.any()
    source = SeenStates(data, space.shown) if is_seen and data.known_states is None else MemorySource(data)
    runs = [EMRun.of(source, problem, given.imposed(model), accelerated=True) for model in models]
    runs[0].require_possible()
    run = _best(runs, max_iterations)

    n_observations = count_observations(source, run.model)
    if is_observed:
        is_given = (space.first_states() >= 0) & ~space.emitting[space.first_states()]
        n_observations -= np.sum(is_given * (1 if data.weights is None else data.weights))
    result = with_rates(fit_result(SearchResult(run), float(n_observations), TOLERANCE))
    notes = (*_assumptions(space, run.model, allowed is None, is_observed), *result.notes)
    diagnostics.issue(result.warnings)
    return replace(result, notes=notes)


def _default_start(space: StateSpace) -> Any:
    if space.is_hidden:
        roots = np.flatnonzero(~space.allowed.any(axis=0) & space.allowed.any(axis=1))
        return {space.states[roots[0]]: 1} if len(roots) == 1 else LEARNED
    firsts = space.first_states()
    is_alike = len(set(firsts[firsts >= 0].tolist())) == 1
    return OBSERVED if is_alike or not space.errors.any() else LEARNED


def _start(space: StateSpace, start: Any, is_observed: bool) -> tuple[Any, bool]:
    """The model's start, and whether that is a distribution which is held fixed."""
    count, firsts = len(space.states), space.first_states()
    seen = np.bincount(firsts - MISSING, space.data.weights, count + 1)
    # Where a first row shows no state, it may be in any that can be left.
    unknown = space.allowed.any(axis=1) | space.emitting
    counts = seen[1:] + unknown * (seen[0] / unknown.sum())
    if is_observed:
        if space.is_hidden:
            raise ValueError("hidden states have no observed start; name a state, or 'learned'")
        return ObservedStart(counts / counts.sum(), space.shown_by), False
    if isinstance(start, str) and start == LEARNED and start not in space.states:
        counts += unknown * counts.sum() / 10 / count
        return counts / counts.sum(), False
    return start_vector(start, space.states), True


def _assumptions(space: StateSpace, model: HMM, is_inferred: bool, is_observed: bool) -> Iterator[str]:
    if is_inferred:
        jumps = (f"{space.states[i]} → {space.states[j]}" for i, j in np.argwhere(space.allowed))
        yield f"The allowed transitions are the changes that the data shows: {', '.join(jumps)}."
    if is_observed and space.errors.any():
        yield "The first row of each sequence was taken to show the true state."
    if unused := [name for name in space.data.covariates if name not in model.covariates]:
        yield f"Nothing in this model depends on the covariate(s) {listing(unused)}."


def _best(runs: list[EMRun], max_iterations: int) -> EMRun:
    """The first that reaches the best optimum. Those that soon lie far behind are dropped."""
    if len(runs) > 1:
        for run in runs:
            run.advance(min(FIRST_ITERATIONS, max_iterations), TOLERANCE)
        least = sorted(run.objective for run in runs)[-MAX_FINISHED:][0]
        runs = [run for run in runs if run.objective >= least]
    runs = [_maximised(run, max_iterations) for run in runs]
    is_sound, objective = max(run.sort_key() for run in runs)
    return next(run for run in runs if run.sort_key() >= (is_sound, objective - SAME_OPTIMUM))


def _maximised(run: EMRun, max_iterations: int) -> EMRun:
    """On its logarithm a rate near 0 has no slope, so one that should rise again is given a push."""
    for _ in range(N_REVIVALS):
        if run.objective == -np.inf:
            break
        run.converge(max_iterations, TOLERANCE)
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
        again.converge(max_iterations, TOLERANCE)
        if again.objective <= run.objective + TOLERANCE:
            break
        run = again
    return run
