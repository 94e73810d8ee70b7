"""Starts that race one another, so that little time goes to the weak ones."""

import math
from collections.abc import Iterable

from markovia.core import progress
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning.em.driver import EMRun
from markovia.learning.em.m_step import Objective

SAME = 0.01
"""Objectives this close are taken for the same peak."""
FIRST_LAP = 4
OPTIMISM = 6
"""A run stays in if this many times its recent gain would put it in the lead."""
PLATEAU = 1.5
"""A run this near the lead stays in however slow it is, since EM crawls past a saddle."""
KEPT = 4
"""The peaks that are remembered."""


def rank(run: EMRun) -> tuple[bool, float]:
    """Higher is better. A collapsed state loses to anything sound."""
    return run.objective > -math.inf and not run.diagnosis().collapsed.any(), run.objective


class Race:
    """The best runs on some data, of all that have been entered."""

    def __init__(self, source: Source, rules: Objective, max_iterations: int) -> None:
        self.source, self.rules, self.max_iterations = source, rules, max_iterations
        self.leaders: list[EMRun] = []
        """The best first, each on a different peak."""
        self.objectives: list[float] = []
        """Where each start stood when it was dropped or had converged."""
        self.n_steps = 0

    def enter(self, models: Iterable[HMM]) -> None:
        """Race new starts, in laps that double in length, each with fewer runs than the last."""
        entrants = [EMRun(self.source, self.rules, model, accelerated=True) for model in models]
        field, room, finish = entrants, len(entrants), FIRST_LAP
        while field:
            for run in field:
                run.advance(min(finish, self.max_iterations) - run.n_iterations, SAME / 10)
            ranks = {run: rank(run) for run in (*self.leaders, *field)}
            self._remember(sorted(ranks, key=ranks.__getitem__, reverse=True))
            leader, count = self.leaders[0], len(self.objectives) + len(entrants)
            progress.report(f"Tried {count} starts: the best has reached {leader.objective:.2f}")
            going = [run for run in field if ranks[run][0] and self._can_gain(run)]
            bar = leader.objective - PLATEAU
            hopeful = [run for run in going if run is not leader and _hope(run) > bar]
            close = sum(run.objective > bar for run in hopeful)
            room, finish = max(room * 3 // 5, min(room * 3 // 4, close), 1), finish * 2
            field = sorted(hopeful, key=_hope, reverse=True)[:room] + [leader] * (leader in going)
        self.objectives += [run.objective for run in entrants]
        self.n_steps += sum(run.n_iterations + 2 for run in entrants)  # A start itself costs two.

    def _can_gain(self, run: EMRun) -> bool:
        return run.remaining > SAME / 10 and run.n_iterations < self.max_iterations

    def _remember(self, ranked: list[EMRun]) -> None:
        self.leaders = ranked[:1]
        for run in ranked[1:]:
            if abs(run.objective - self.leaders[-1].objective) > 10 * SAME:
                self.leaders.append(run)
        del self.leaders[KEPT:]

    def n_agreeing(self, objective: float) -> int:
        return sum(abs(each - objective) <= SAME for each in self.objectives)


def _hope(run: EMRun) -> float:
    return run.objective + OPTIMISM * (run.objective - run.history[len(run.history) // 2])
