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


def _rank(run: Run) -> tuple[bool, float]:
    return run.objective > -math.inf and not run.diagnosis().collapsed.any(), run.objective


class Search:
    """Starts race one another, and the winner's states are rearranged while that pays."""

    def __init__(
        self,
        source: Source,
        blueprint: Blueprint,
        rules: Rules,
        rng: np.random.Generator,
        limit: int,
    ) -> None:
        self.source, self.blueprint, self.rules, self.rng, self.limit = (
            source,
            blueprint,
            rules,
            rng,
            limit,
        )
        sample = source.sample(50_000, rng)
        self.ground = (
            source
            if sample is None and isinstance(source, InMemory)
            else InMemory(sample or source.survey())
        )
        self.starts = Starts(blueprint, self.ground.observed(blueprint.template), rng)
        self.n_starts = self.n_agreed = 0

    def _race(self, models: list[HMM]) -> list[Run]:
        runs = [Run(self.ground, self.rules, model, True) for model in models]
        self.n_starts += len(runs)
        steps, field = 5, runs
        while True:
            for run in field:
                run.advance(min(steps, self.limit + 1 - len(run.history)), SAME / 10)
            field.sort(key=_rank, reverse=True)
            if len(field) == 1:
                return runs
            field, steps = field[: len(field) // 2], steps * 2

    def best(self, n_starts: int | None, tolerance: float, watch: Callable[[Run], None]) -> Run:
        count = len(self.blueprint.states)
        runs = self._race([self.starts.fresh(at) for at in range(n_starts or 4 * count)])
        best = max(runs, key=_rank)
        if best.objective == -math.inf:
            self.ground.require_possible(best.model)
        model = best.model
        if self.blueprint.is_symmetric:
            model = model.reordered(np.lexsort(model.emissions.sort_keys().T[::-1])).replace(
                states=self.blueprint.states
            )
        run = Run(self.source, self.rules, model, True)
        run.advance(self.limit, tolerance, watch)
        self.n_agreed = sum(abs(each.objective - best.objective) < SAME for each in runs)
        return run
