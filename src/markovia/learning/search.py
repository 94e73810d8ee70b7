"""The search for the best of the likelihood's many peaks.

Fresh starts race first. Then starts near the leader race against it, for as long as that pays.
The effort is counted in operations, not seconds, so a seed gives the same fit on any machine.
"""

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from markovia.hmm.model import HMM
from markovia.learning.blueprint import Blueprint
from markovia.learning.em import Run
from markovia.learning.race import SAME, Race, rank
from markovia.learning.rules import Rules
from markovia.learning.sources import InMemory, Source
from markovia.learning.starts import Starts
from markovia.sequences import Sequences

SAMPLE = 50_000
"""The steps that are searched. The best starts are then finished on all the data."""
DOUBT = 0.01
"""The log-likelihood per step by which a sample may misjudge a peak."""
BUDGET = 2e10
"""Nanoseconds, roughly, after which a search enters no more starts."""
PATIENCE = 3
"""The rounds in a row that may fail to find a better peak."""
STEPS_A_START = 15


class Found(NamedTuple):
    run: Run
    n_starts: int
    n_agreed: int


def search(
    source: Source,
    blueprint: Blueprint,
    rules: Rules,
    rng: np.random.Generator,
    n_starts: int | None,
    limits: tuple[int, float],
    watch: Callable[[Run], None],
) -> Found:
    """The best run that can be found, taken to convergence. `limits`: iterations and tolerance."""
    max_iterations, tolerance = limits
    if source.is_labelled():
        run = Run(source, rules, blueprint.template)
        run.advance(max_iterations, tolerance, watch)
        return Found(run, 1, 1)
    sample = _sample(source, blueprint, rng)
    ground = InMemory(_without_repeats(sample or source.survey()))
    race = Race(ground, rules, max_iterations)
    if blueprint.template.operator.owners is not None and n_starts is None:
        race.enter(_from_plain_fits(race, blueprint, rng))
    _explore(race, Starts(blueprint, ground.observed(blueprint.template), rng), n_starts)
    run = leader = race.leaders[0]
    if leader.objective == -math.inf:
        source.require_possible(blueprint.template)
    reached = leader.objective
    if sample is not None:
        # A sample cannot tell apart peaks that are close on it.
        bar = reached - DOUBT * sample.n_steps
        close = [each for each in race.leaders if each.objective > bar]
        final = Race(source, rules, max_iterations)
        final.enter(rules.softened(each.model) for each in close)
        run = final.leaders[0]
    run.advance(max_iterations - run.n_iterations, tolerance, watch)
    if not rank(run)[0] and sample is None:  # A run may collapse only as it converges.
        for other in race.leaders[1:]:
            other.advance(max_iterations - other.n_iterations, tolerance, watch)
        run = max(race.leaders, key=rank)
    run.source = source
    if rules.is_symmetric:
        order = np.lexsort(run.model.emissions.sort_keys().T[::-1])
        run.relabel(run.model.reordered(order).replace(states=blueprint.states))
    return Found(run, len(race.objectives), race.n_agreeing(reached))


def _from_plain_fits(race: Race, blueprint: Blueprint, rng: np.random.Generator) -> list[HMM]:
    """Starts for transitions with memory. A plain matrix finds the states at far less cost."""
    plain, ground = blueprint.without_memory(), InMemory(race.source.survey())
    heat = Race(ground, race.rules, race.max_iterations)
    _explore(heat, Starts(plain, ground.observed(plain.template), rng), None)
    close = [run.model for run in heat.leaders if run.objective >= heat.leaders[0].objective - 10]
    blur = 1e-3 / len(blueprint.states)
    return [blueprint.model(m.emissions, m.start + blur, m.transitions + blur) for m in close]


def _explore(race: Race, starts: Starts, n_starts: int | None) -> None:
    count = starts.n_states
    # Runs that are in the race already have had a search of their own.
    affordable = BUDGET / (5 if race.leaders else 1) / _step_time(starts, race) / STEPS_A_START
    usual = 1 if count == 1 else min(4 + 3 * count, int(affordable / 2))
    race.enter(starts.fresh(range(n_starts or max(usual, 0 if race.leaders else min(count, 2)))))
    failures, patience = 0, 0 if n_starts else min(count - 1, PATIENCE)
    while failures < patience and race.leaders[0].objective > -math.inf:
        room = int(affordable - race.n_steps / STEPS_A_START)
        if room < 2:
            return
        before, tried = race.leaders[0], len(race.objectives)
        # Once the leader has held out, the way to a better peak may start from another.
        origin = race.leaders[1] if failures == 1 and race.leaders[1:] else before
        fresh = starts.fresh(range(tried, tried + (count if failures else 0)))
        entrants = chain(starts.near(origin.model), fresh)
        race.enter(model for _, model in zip(range(room), entrants, strict=False))
        is_sound, objective = rank(before)
        failures = 0 if rank(race.leaders[0]) > (is_sound, objective + SAME) else failures + 1


def _step_time(starts: Starts, race: Race) -> float:
    """Nanoseconds, roughly, for one iteration."""
    model, (rows, width) = starts.blueprint.template, starts.values.shape
    model = race.leaders[0].model if race.leaders else model
    graph = model.operator.moves(starts.observed.design).graph
    parameters = sum(each.size for each in model.emissions.parameters().values())
    densities = min(parameters, model.n_states * width**2)
    per_row = 10 + 4 * graph.n_slots + graph.n_edges * (15 if graph.memory else 0.2) + densities / 2
    return float(300_000 + 20 * parameters + rows * per_row)


def _sample(source: Source, blueprint: Blueprint, rng: np.random.Generator) -> Sequences | None:
    steps = min(SAMPLE, 20_000_000 // len(blueprint.states))
    has_order = blueprint.start is not None or not blueprint.allowed.all()
    return source.sample(steps, rng, has_order)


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
    distinct = data.spans(data.offsets[kept], data.offsets[kept + 1])
    distinct.weights = np.bincount(twins, data.weights)[kept].astype(np.float64)
    return distinct
