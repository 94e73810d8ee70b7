"""The search for the best of the likelihood's many local optima.

Multi-start EM from the data alone comes first. Starts near the best model follow, for as long as
they improve on it: split-and-merge proposals, then random perturbations. Large data is searched
on a sample, and again with the slices added that the result explains worst.
The effort is counted in operations, not seconds, so a seed gives the same fit on any machine.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from markovia.core.parameters import flattened
from markovia.core.priors import FLAT
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.gaussian.family import Gaussian
from markovia.hmm.model import HMM
from markovia.inference.sources import MemorySource, Source
from markovia.learning.constraints import other_than_transitions
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.run import EMRun
from markovia.learning.em.stack import Stack
from markovia.learning.initialisation.lockstep import Convergence, Tasks
from markovia.learning.initialisation.multi_start import (
    PLATEAU,
    SAME_OPTIMUM,
    MultiStart,
    NewStarts,
)
from markovia.learning.initialisation.outliers import covariate_steps, worst_explained
from markovia.learning.initialisation.starts import Initialiser, Start
from markovia.learning.specification import ModelSpecification

SAMPLE = 50_000
"""The steps that are searched. The best starts are then finished on all the data."""
SAMPLING_ERROR = 0.01
"""The log-likelihood per step by which a sample may misjudge a local optimum."""
BUDGET = 1.5e10
"""Nanoseconds, roughly, after which a search tries no more random starts."""
SPLIT_MERGE_BUDGETS = 3
"""Split-and-merge may use this many budgets, so long as it finds better optima."""
N_DRAWS = 3
"""The sets of random starts in a round. One will do if no split or merger comes near a gain, and
`FAIR_AGREEMENT` of the first starts reached the best optimum."""
FAIR_AGREEMENT, MAJORITY = 0.2, 0.5
AMPLE_STARTS = 100
"""While the budget allows so many more, the draws of a round run together."""
ITERATIONS_PER_START, MAX_STARTS_FROM_DATA = 15, 24
SPLIT_TIME = 4e6
"""Nanoseconds, roughly, to estimate the split of one state, beyond the passes over its rows."""


class StoppingRule(NamedTuple):
    max_iterations: int
    tolerance: float


class SearchResult(NamedTuple):
    run: EMRun
    n_starts: int = 1
    n_agreed: int = 1
    is_cut_short: bool = False
    """Whether the budget ended the search."""
    was_improving: bool = False
    """Whether it did so while split-and-merge still found better optima."""


def single_start(
    source: Source, problem: EMProblem, model: HMM, rule: StoppingRule, accelerated: bool = False
) -> SearchResult:
    """EM from one initial model, with no search."""
    run = EMRun.of(source, problem, model, accelerated)
    run.require_possible()
    run.advance(*rule, reports=True)
    return SearchResult(run)


def search(
    source: Source,
    specification: ModelSpecification,
    problem: EMProblem,
    rng: np.random.Generator,
    stopping: StoppingRule,
    n_starts: int | None = None,
) -> Tasks[SearchResult]:
    """The best run that can be found, taken to convergence. `lockstep` does its tasks."""
    if source.is_labelled():  # Supervised learning has no hidden states to search over.
        return single_start(source, problem, specification.template, stopping)
    (max_iterations, tolerance), n_states = stopping, len(specification.states)
    has_order = specification.start is not None or not specification.allowed.all()
    draw_sample = partial(source.sample, min(SAMPLE, 20_000_000 // n_states), rng, has_order)
    sample = draw_sample()
    if len(levels := () if sample is None else covariate_steps(source)):
        sample = draw_sample(levels)
    data = sample or source.covering_sample()
    first = last = _Search(data, specification, problem, rng, max_iterations)
    yield from first.explore(n_starts)
    run, reached = first.best, first.multi_start.reached
    if run.objective == -math.inf:
        source.require_possible(specification.template)
    n_agreed = sum(abs(value - run.objective) <= SAME_OPTIMUM for value in reached)
    if sample is not None:
        candidates = first.candidates()
        if n_starts is None and n_states > 1:
            sample = draw_sample(np.append(worst_explained(source, candidates[0]), levels))
            assert sample is not None
            last = _Search(sample, specification, problem, rng, max_iterations)
            if (yield from last.improves_on(candidates[0])):
                candidates = [*last.candidates(), *candidates[:2]]
        on_all_data = MultiStart(Stack(source, problem, specification.template), max_iterations)
        yield NewStarts(on_all_data, np.array(list(map(flattened, candidates))))
        run = on_all_data.optima[0]
    yield Convergence(run, max_iterations, tolerance)
    if not run.sort_key()[0] and sample is None:  # A run may collapse only as it converges.
        for other in first.multi_start.optima[1:]:
            yield Convergence(other, max_iterations, tolerance)
        run = max(first.multi_start.optima, key=EMRun.sort_key)
    run.source = source
    run.require_possible()
    is_cut_short = first.is_cut_short or last.is_cut_short
    return SearchResult(run, len(reached), n_agreed, is_cut_short, last.was_improving)


class _Search:
    """A search on data in memory, within a budget."""

    def __init__(
        self,
        data: Sequences,
        specification: ModelSpecification,
        problem: EMProblem,
        rng: np.random.Generator,
        max_iterations: int,
    ) -> None:
        self.data, self.specification, self.problem = data, specification, problem
        source = MemorySource(_deduplicated(data))
        self.initialiser = Initialiser(specification, source.encoded(specification.template), rng)
        stack = Stack(source, problem, specification.template)
        self.multi_start = MultiStart(stack, max_iterations)
        self.max_iterations, self.budget = max_iterations, BUDGET
        self.is_cut_short = self.was_improving = False

    @property
    def best(self) -> EMRun:
        return self.multi_start.optima[0]

    def explore(self, n_starts: int | None) -> Tasks[None]:
        """Search from the data alone; with `n_starts`, from just that many starts."""
        initialiser, n_states = self.initialiser, self.initialiser.n_states
        if n_starts is not None:
            yield NewStarts(self.multi_start, initialiser.rows(initialiser.from_data(0, n_starts)))
            return
        operator = self.specification.template.operator
        if operator.state_of is not None or operator.is_continuous:
            models = yield from self._from_first_order_fits()
            yield NewStarts(self.multi_start, np.array(list(map(flattened, models))))
            self.budget /= 5  # Those have had a search of their own.
        # Starts come in full vectors, of which a lane costs nothing more.
        usual = min(8 * -(-n_states // 4), MAX_STARTS_FROM_DATA, self._affordable_starts() // 4)
        least = 0 if self.multi_start.optima else min(n_states, 2)
        yield from self._try(initialiser.from_data(0, max(usual if n_states > 1 else 1, least)))
        yield from self.improve()

    def improves_on(self, model: HMM) -> Tasks[bool]:
        """Whether this sample leads to another optimum than `model`, fitted to a similar one."""
        yield from self._run(flattened(model)[None])
        refitted = self.best
        yield from self.improve(at_random=False)
        by_chance = 10 + 2 * self.problem.n_parameters
        gain = self.best.objective - refitted.objective
        return bool(gain > SAME_OPTIMUM or refitted.objective > refitted.history[0] + by_chance)

    def improve(self, at_random: bool = True) -> Tasks[None]:
        """Try starts near the best model, until all draws in a row find no better optimum."""
        initialiser, n_states, n_failed = self.initialiser, self.initialiser.n_states, 0
        n_draws = min(N_DRAWS if at_random else 1, n_states - 1)
        while n_failed < n_draws and self.best.objective > -math.inf:
            if self._affordable_starts(SPLIT_MERGE_BUDGETS) < 1:
                self.is_cut_short, self.was_improving = True, not n_failed
                return
            agreement = self.multi_start.agreement()
            changes = initialiser.changes(self.best.model, agreement >= MAJORITY)
            if changes.is_settled and changes.is_complete and self.best.sort_key()[0]:
                return
            self.multi_start.cost += 3 + int(n_states * SPLIT_TIME / self._iteration_time)
            starts, is_costly = changes.starts, self._affordable_starts() < AMPLE_STARTS
            # A round lasts as long as its slowest run, so unlikely changes go with the random ones.
            if changes.seems_to_gain or not at_random or is_costly:
                if (yield from self._try(starts)):
                    n_failed = 0
                    continue
                starts = iter(())
            if not at_random:
                return
            due = 1 if changes.is_settled and agreement >= FAIR_AGREEMENT else n_draws
            # Where two optima are nearly level, a third is likely to be, so one more draw is due.
            due += len(self._optima_within(PLATEAU)) > 1
            # Costly draws go one at a time, so that a better optimum is built on at once.
            draws = range(n_failed, n_failed + 1 if is_costly else due)
            starts, affordable = chain(starts, self._at_random(draws)), self._affordable_starts()
            if affordable > 1 and (yield from self._try(islice(starts, affordable))):
                n_failed = 0
                continue
            self.is_cut_short |= next(starts, None) is not None
            n_failed = draws.stop if draws.stop < due else n_draws

    def _at_random(self, draws: range) -> Iterator[Start]:
        """Perturbations of the best model, and more starts from the data alone."""
        initialiser, optima = self.initialiser, self.multi_start.optima
        for draw in draws:
            # The way to a better optimum may start from the second best.
            yield from initialiser.perturbed((optima[:2][-1] if draw == 1 else optima[0]).model)
            count = min(initialiser.n_states, MAX_STARTS_FROM_DATA // 3) if draw else 0
            yield from initialiser.from_data(len(self.multi_start.reached) + draw * count, count)

    def candidates(self) -> list[HMM]:
        """The optima that a sample cannot tell apart, smoothed for data that they never saw."""
        close = self._optima_within(SAMPLING_ERROR * self.data.n_steps)
        return [self.problem.without_zeros(model) for model in close]

    def _optima_within(self, margin: float) -> list[HMM]:
        threshold = self.best.objective - margin
        return [run.model for run in self.multi_start.optima if run.objective >= threshold]

    def _try(self, starts: Iterable[Start]) -> Tasks[bool]:
        return self._run(self.initialiser.rows(starts))

    def _run(self, starts: Floats) -> Tasks[bool]:
        """Run EM from these starts. Return whether any found a better optimum."""
        is_sound, reached = self.best.sort_key() if self.multi_start.optima else (False, -math.inf)
        # No one slow run may use up the budget while a split would gain far more.
        allowance = max(int(self.budget / self._iteration_time / 10), 2 * ITERATIONS_PER_START)
        self.multi_start.max_iterations = min(self.max_iterations, allowance)
        yield NewStarts(self.multi_start, starts)
        return self.best.sort_key() > (is_sound, reached + SAME_OPTIMUM)

    def _affordable_starts(self, budgets: float = 1) -> int:
        iterations = budgets * self.budget / self._iteration_time
        return int((iterations - self.multi_start.cost) / ITERATIONS_PER_START)

    @cached_property
    def _iteration_time(self) -> float:
        """The cost model: nanoseconds, roughly, for one iteration."""
        encoded, (rows, width) = self.initialiser.encoded, self.initialiser.values.shape
        model = self.best.model if self.multi_start.optima else self.specification.template
        graph = model.expanded.weights(encoded.design).graph
        parameters = sum(values.size for values in model.emissions.parameters().values())
        densities = min(parameters, model.n_states * width**2) / 16
        if not (encoded.coded or isinstance(model.emissions, Gaussian)):  # Those are compiled.
            densities += model.n_states * (30 + width)
        recursion = 10 + 4 * graph.n_expanded + graph.n_edges * (15 if graph.max_duration else 0.2)
        recursion += 10 * graph.n_edges * graph.n_expanded * model.operator.is_continuous
        return float(300_000 + 20 * parameters + rows * (recursion + densities))

    def _from_first_order_fits(self) -> Tasks[list[HMM]]:
        """Starts for a model with memory, or in continuous time. A matrix finds states faster."""
        problem, rng = self.problem, self.initialiser.rng
        if problem.prior is not None:
            problem = replace(problem, prior=problem.prior._replace(transitions=FLAT))
        frozen, ties = map(other_than_transitions, (problem.frozen, problem.ties))
        problem = replace(problem, frozen=frozen, ties=ties)
        first_order = self.specification.first_order()
        plain = _Search(self.data, first_order, problem, rng, self.max_iterations)
        yield from plain.explore(None)
        self.is_cut_short, self.was_improving = plain.is_cut_short, plain.was_improving
        build, floor = self.specification.model, 1e-3 / len(first_order.states)
        close = plain._optima_within(10)
        return [
            build(m.emissions, m.start_model.typical + floor, m.transitions + floor) for m in close
        ]


def _deduplicated(data: Sequences) -> Sequences:
    """Panels of symbols repeat whole sequences. Each is kept once, with their summed weight."""
    if data.n_sequences < 50 or data.covariates or data.known_states is not None:
        return data
    sequences = np.split(data.values, data.offsets[1:-1])
    firsts: dict[object, int] = {}
    is_text = data.values.dtype == object
    keys: Iterable[object] = (tuple(s.ravel()) if is_text else s.tobytes() for s in sequences)
    if data.gaps is not None:
        keys = zip(keys, map(bytes, np.split(data.gaps, data.offsets[1:-1])), strict=True)
    first_equal = [firsts.setdefault(key, index) for index, key in enumerate(keys)]
    if len(firsts) > 0.9 * data.n_sequences:
        return data
    kept = np.array(list(firsts.values()))
    weights = np.bincount(first_equal, data.weights)[kept].astype(np.float64)
    return data.slice(data.offsets[kept], data.offsets[kept + 1]).replace(weights=weights)
