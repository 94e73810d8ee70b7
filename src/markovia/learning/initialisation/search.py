"""The search for the best of the likelihood's many local optima.

Fresh starts race first. Then starts near the leader race against it, for as long as that pays:
first the splits and mergers of states that promise most, then random changes. Large data is
searched on a sample, and again with the stretches added that the result explains worst.
The effort is counted in operations, not seconds, so a seed gives the same fit on any machine.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from markovia.core.priors import FLAT
from markovia.data import Sequences
from markovia.emissions.gaussian.family import Gaussian
from markovia.hmm.model import HMM
from markovia.inference.sources import MemorySource, Source
from markovia.learning.em.driver import EMRun
from markovia.learning.em.m_step import Objective
from markovia.learning.initialisation.multi_start import PLATEAU, SAME, Race, rank
from markovia.learning.initialisation.outliers import worst_explained
from markovia.learning.initialisation.starts import Starts
from markovia.learning.specification import ModelSpecification

SAMPLE = 50_000
"""The steps that are searched. The best starts are then finished on all the data."""
DOUBT = 0.01
"""The log-likelihood per step by which a sample may misjudge a local optimum."""
BUDGET = 1.5e10
"""Nanoseconds, roughly, after which a search enters no more random starts."""
OVERTIME = 3
"""The budgets for which splits and mergers go on, so long as they pay."""
PATIENCE = 3
"""The rounds in a row that may fail to find a better optimum."""
STEPS_A_START = 15
MAX_FRESH = 24
SPLIT_TIME = 4e6
"""Nanoseconds, roughly, to estimate the split of one state, beyond the passes over its rows."""


class SearchResult(NamedTuple):
    run: EMRun
    n_starts: int = 1
    n_agreed: int = 1
    is_cut_short: bool = False
    """Whether the budget ended the search."""
    was_gaining: bool = False
    """Whether it did so while splits and mergers still found better optima."""


def search(
    source: Source,
    blueprint: ModelSpecification,
    rules: Objective,
    rng: np.random.Generator,
    n_starts: int | None,
    limits: tuple[int, float],
    watch: Callable[[EMRun], None],
) -> SearchResult:
    """The best run that can be found, taken to convergence. `limits`: iterations and tolerance."""
    max_iterations, tolerance = limits
    if source.is_labelled():
        run = EMRun(source, rules, blueprint.template)
        run.require_possible()
        run.advance(max_iterations, tolerance, watch)
        return SearchResult(run)
    sample = _sample(source, blueprint, rng)
    first = last = Search(sample or source.survey(), blueprint, rules, rng, max_iterations)
    first.begin(n_starts)
    if first.leader.objective == -math.inf:
        source.require_possible(blueprint.template)
    run, n_agreed = first.leader, first.race.n_agreeing(first.leader.objective)
    if sample is not None:
        finalists = first.finalists()
        if n_starts is None and len(blueprint.states) > 1:
            sample = _sample(source, blueprint, rng, worst_explained(source, finalists[0]))
            assert sample is not None
            last = Search(sample, blueprint, rules, rng, max_iterations)
            if last.gains_on(finalists[0]):
                finalists = [*last.finalists(), *finalists[:2]]
        final = Race(source, rules, max_iterations)
        final.enter(finalists)
        run = final.leaders[0]
    run.advance(max_iterations - run.n_iterations, tolerance, watch)
    if not rank(run)[0] and sample is None:  # A run may collapse only as it converges.
        for other in first.race.leaders[1:]:
            other.advance(max_iterations - other.n_iterations, tolerance, watch)
        run = max(first.race.leaders, key=rank)
    run.source = source
    run.require_possible()
    is_cut_short = first.is_cut_short or last.is_cut_short
    return SearchResult(run, len(first.race.objectives), n_agreed, is_cut_short, last.was_gaining)


class Search:
    """A race among starts on data in memory, within a budget."""

    def __init__(
        self,
        data: Sequences,
        blueprint: ModelSpecification,
        rules: Objective,
        rng: np.random.Generator,
        max_iterations: int,
    ) -> None:
        self.data, ground = data, MemorySource(_without_repeats(data))
        self.starts = Starts(blueprint, ground.observed(blueprint.template), rng)
        self.race, self.max_iterations = Race(ground, rules, max_iterations), max_iterations
        self.budget = BUDGET
        self.is_cut_short = self.was_gaining = False

    @property
    def leader(self) -> EMRun:
        return self.race.leaders[0]

    def begin(self, n_starts: int | None) -> None:
        """Search from the data alone; with `n_starts`, by just so many fresh starts."""
        count = self.starts.n_states
        if n_starts is not None:
            return self.race.enter(self.starts.fresh(range(n_starts)))
        if self.starts.blueprint.template.operator.state_of is not None:
            self.race.enter(self._from_plain_fits())
            self.budget /= 5  # Those have had a search of their own.
        usual = 1 if count == 1 else min(4 + 3 * count, MAX_FRESH, self._room() // 4)
        least = 0 if self.race.leaders else min(count, 2)
        self._enter(self.starts.fresh(range(max(usual, least))))
        return self.improve()

    def gains_on(self, model: HMM) -> bool:
        """Whether this data leads to another optimum than `model`, from a sample of its like."""
        self._enter([model])
        refitted = self.leader
        self.improve(at_random=False)
        by_chance = 10 + 2 * self.race.rules.n_parameters
        gain = self.leader.objective - refitted.objective
        return gain > SAME or refitted.objective > refitted.history[0] + by_chance

    def improve(self, at_random: bool = True) -> None:
        """Race starts near the leader, until some rounds in a row find no better optimum."""
        starts, count, failures = self.starts, self.starts.n_states, 0
        patience = min(count - 1, PATIENCE if at_random else 1)
        while (
            failures < patience + (at_random and self._is_rugged())
            and self.leader.objective > -math.inf
        ):
            if self._room(OVERTIME) < 1:
                self.is_cut_short, self.was_gaining = True, not failures
                return
            room = self._room()
            if not failures or room < 2:
                directed = starts.split_and_merged(self.leader.model)
                self.race.n_steps += 3 + int(count * SPLIT_TIME / _step_time(starts, self.race))
                if directed is None and rank(self.leader)[0]:
                    return
                if self._enter(directed or ()):
                    failures = 0
                    continue
            if at_random and room < 2:
                self.is_cut_short = True
            elif at_random:
                # Once the leader has held out, the way to a better optimum may start from another.
                origin = self.race.leaders[:2][-1] if failures == 1 else self.leader
                tried = len(self.race.objectives)
                fresh = starts.fresh(
                    range(tried, tried + (min(count, MAX_FRESH // 3) if failures else 0))
                )
                if self._enter(islice(chain(starts.near(origin.model), fresh), room)):
                    failures = -1
            failures += 1

    def finalists(self) -> list[HMM]:
        """The leaders that a sample cannot tell apart, made ready for data that they never saw."""
        bar = self.leader.objective - DOUBT * self.data.n_steps
        close = [run for run in self.race.leaders if run.objective >= bar]
        return [self.race.rules.softened(run.model) for run in close]

    def _is_rugged(self) -> bool:
        """Where two optima are nearly level, a third is likely to be, so one more round is due."""
        return any(run.objective > self.leader.objective - PLATEAU for run in self.race.leaders[1:])

    def _enter(self, models: Iterable[HMM]) -> bool:
        """Whether any of these starts found a better optimum."""
        is_sound, objective = rank(self.leader) if self.race.leaders else (False, -math.inf)
        # No one run may crawl through the budget while a split would gain far more.
        share = int(self.budget / _step_time(self.starts, self.race) / 10)
        self.race.max_iterations = min(self.max_iterations, max(share, 2 * STEPS_A_START))
        self.race.enter(models)
        return rank(self.leader) > (is_sound, objective + SAME)

    def _room(self, budgets: float = 1) -> int:
        """The starts that can still be afforded."""
        steps = budgets * self.budget / _step_time(self.starts, self.race)
        return int((steps - self.race.n_steps) / STEPS_A_START)

    def _from_plain_fits(self) -> list[HMM]:
        """Starts for transitions with memory. A plain matrix finds the states at far less cost."""
        blueprint, rules = self.starts.blueprint, self.race.rules
        if rules.prior is not None:
            rules = replace(rules, prior=rules.prior._replace(transitions=FLAT))
        plain = Search(
            self.data, blueprint.without_memory(), rules, self.starts.rng, self.max_iterations
        )
        plain.begin(None)
        self.is_cut_short, self.was_gaining = plain.is_cut_short, plain.was_gaining
        bar, blur = plain.leader.objective - 10, 1e-3 / len(blueprint.states)
        close = [run.model for run in plain.race.leaders if run.objective >= bar]
        return [blueprint.model(m.emissions, m.start + blur, m.transitions + blur) for m in close]


def _step_time(starts: Starts, race: Race) -> float:
    """Nanoseconds, roughly, for one iteration."""
    model, (rows, width) = starts.blueprint.template, starts.values.shape
    model = race.leaders[0].model if race.leaders else model
    graph = model.operator.weights(starts.observed.design).graph
    parameters = sum(each.size for each in model.emissions.parameters().values())
    densities = min(parameters, model.n_states * width**2) / 16
    if not (starts.observed.coded or isinstance(model.emissions, Gaussian)):  # Those are compiled.
        densities += model.n_states * (30 + width)
    per_row = 10 + 4 * graph.n_expanded + graph.n_edges * (15 if graph.memory else 0.2) + densities
    return float(300_000 + 20 * parameters + rows * per_row)


def _sample(
    source: Source, blueprint: ModelSpecification, rng: np.random.Generator, including: Any = ()
) -> Sequences | None:
    steps = min(SAMPLE, 20_000_000 // len(blueprint.states))
    has_order = blueprint.start is not None or not blueprint.allowed.all()
    return source.sample(steps, rng, has_order, including)


def _without_repeats(data: Sequences) -> Sequences:
    """Panels of symbols repeat whole sequences. Each is kept once, with their summed weight."""
    if data.n_sequences < 50 or data.covariates or data.known_states is not None:
        return data
    parts = np.split(data.values, data.offsets[1:-1])
    firsts: dict[object, int] = {}
    is_text = data.values.dtype == object
    keys = (tuple(part.ravel()) if is_text else part.tobytes() for part in parts)
    twins = [firsts.setdefault(key, index) for index, key in enumerate(keys)]
    if len(firsts) > 0.9 * len(twins):
        return data
    kept = np.array(list(firsts.values()))
    distinct = data.slice(data.offsets[kept], data.offsets[kept + 1])
    distinct.weights = np.bincount(twins, data.weights)[kept].astype(np.float64)
    return distinct
