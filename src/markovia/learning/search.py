"""The search for the best of the likelihood's many peaks."""

import math
from collections.abc import Callable

import numpy as np

from markovia.core import progress
from markovia.core.checks import whole_number
from markovia.core.domains import Simplex
from markovia.hmm.model import HMM
from markovia.learning.blueprint import Blueprint
from markovia.learning.em import Run
from markovia.learning.rules import Rules
from markovia.learning.sources import InMemory, Source
from markovia.learning.starts import Starts

SAME = 0.01
"""Objectives this close are taken for the same peak."""
import os
P=dict(first=4,hope=4,fresh=3,moves=2,patience=2,keep=2,base=4); P.update(eval("dict(%s)"%os.environ.get("P","")))

def _rank(run: Run) -> tuple[bool, float]:
    return run.objective > -math.inf and not run.diagnosis().collapsed.any(), run.objective


class Search:
    """Starts race one another, and the winner's states are rearranged while that pays."""

    def __init__(self, source: Source, blueprint: Blueprint, rules: Rules, rng: np.random.Generator, limit: int) -> None:
        self.source, self.blueprint, self.rules, self.rng, self.limit = source, blueprint, rules, rng, limit
        sample = source.sample(50_000, rng)
        self.ground = source if sample is None and isinstance(source, InMemory) else InMemory(sample or source.survey())
        self.starts = Starts(blueprint, self.ground.observed(blueprint.template), rng)
        self.n_starts = self.n_agreed = 0
        self.runs = []
        self.leader = None

    def _race(self, models: list[HMM]) -> None:
        field = [Run(self.ground, self.rules, model, True) for model in models]
        self.runs += field
        steps, room = P["first"], len(field)
        while field:
            hopes = {}
            for run in field:
                run.advance(min(steps, self.limit + 1 - len(run.history)), SAME / 10)
                recent = run.objective - run.history[len(run.history) // 2]
                hopes[run] = run.objective + P["hope"] * recent
            sound = [run for run in field if _rank(run)[0]]
            self.leader = max([*(sound or field), *([self.leader] if self.leader else [])], key=_rank)
            bar = self.leader.objective
            alive = [run for run in sound if run.remaining > SAME / 10 and len(run.history) <= self.limit]
            room = max(int(room / P["keep"]), 1)
            field = sorted((run for run in alive if hopes[run] > bar + SAME and run is not self.leader), key=hopes.get, reverse=True)[:room]
            field += [self.leader] * (self.leader in alive)
            steps = max(len(run.history) - 1 for run in field) if field else 0

    def best(self, n_starts: int | None, tolerance: float, watch: Callable[[Run], None]) -> Run:
        count = len(self.blueprint.states)
        self._race([self.starts.fresh(at) for at in range(n_starts or P["base"] + P["fresh"] * count)])
        if self.leader.objective == -math.inf:
            self.ground.require_possible(self.leader.model)
        failures = 0
        while failures < P["patience"] and count > 1:
            before = self.leader
            self._race(self.starts.rearrangements(before.model, P["moves"] * count))
            failures = 0 if self.leader.objective > before.objective + SAME else failures + 1
        best = self.leader
        model = best.model
        if self.blueprint.is_symmetric:
            model = model.reordered(np.lexsort(model.emissions.sort_keys().T[::-1])).replace(states=self.blueprint.states)
        run = Run(self.source, self.rules, model, True)
        run.advance(self.limit, tolerance, watch)
        self.n_starts = len(self.runs)
        self.n_agreed = sum(abs(each.objective - best.objective) < SAME for each in self.runs)
        return run
