"""Multi-start EM with successive halving (Karnin, Koren and Somekh, 2013).

As with the short runs of Biernacki, Celeux and Govaert (2003), little time goes to weak starts.
"""

from collections.abc import Iterable

from markovia.core import progress
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning.em.driver import EMRun
from markovia.learning.em.m_step import EMProblem

SAME_OPTIMUM = 0.01
"""Objectives this close are taken for the same local optimum."""
TOLERANCE = SAME_OPTIMUM / 10
FIRST_ROUND = 4
"""The iterations before any run is dropped."""
OPTIMISM = 6
"""A run survives a round if this many times its recent gain would make it the best."""
PLATEAU = 1.5
"""A run this near the best survives however slow it is, since EM is slow near a saddle point."""
N_OPTIMA = 4
"""The local optima that are kept."""


class MultiStart:
    """The best local optima on some data, from all the starts tried so far."""

    def __init__(self, source: Source, problem: EMProblem, max_iterations: int) -> None:
        self.source, self.problem, self.max_iterations = source, problem, max_iterations
        self.optima: list[EMRun] = []
        """A run at each, the best first."""
        self.reached: list[float] = []
        """The objective of each start when it was dropped or had converged."""
        self.cost = 0
        """The work done, in iterations."""

    def run(self, models: Iterable[HMM]) -> None:
        """Run EM from new starts, in rounds that double in length and keep ever fewer runs."""
        runs = [EMRun(self.source, self.problem, model, accelerated=True) for model in models]
        survivors, quota, round_end = runs, len(runs), FIRST_ROUND
        while survivors:
            for run in survivors:
                run.advance(min(round_end, self.max_iterations) - run.n_iterations, TOLERANCE)
            ranks = {run: run.sort_key() for run in (*self.optima, *survivors)}
            self.optima = _distinct(sorted(ranks, key=ranks.__getitem__, reverse=True))[:N_OPTIMA]
            best, count = self.optima[0], len(self.reached) + len(runs)
            progress.report(f"Tried {count} starts: the best has reached {best.objective:.2f}")
            active = [run for run in survivors if ranks[run][0] and self._can_gain(run)]
            threshold = best.objective - PLATEAU
            rivals = [run for run in active if run is not best and _projected(run) > threshold]
            n_close = sum(run.objective > threshold for run in rivals)
            quota, round_end = max(quota * 3 // 5, min(quota * 3 // 4, n_close), 1), round_end * 2
            rivals.sort(key=_projected, reverse=True)
            survivors = rivals[:quota] + [best] * (best in active)
        self.reached += [run.objective for run in runs]
        self.cost += sum(run.n_iterations + 2 for run in runs)  # An initial model costs two.

    def _can_gain(self, run: EMRun) -> bool:
        return run.remaining_gain > TOLERANCE and run.n_iterations < self.max_iterations


def _distinct(ranked: list[EMRun]) -> list[EMRun]:
    """The first run at each local optimum."""
    distinct = ranked[:1]
    for run in ranked[1:]:
        if abs(run.objective - distinct[-1].objective) > 10 * SAME_OPTIMUM:
            distinct.append(run)
    return distinct


def _projected(run: EMRun) -> float:
    """An optimistic estimate of the objective at convergence."""
    return run.objective + OPTIMISM * (run.objective - run.history[len(run.history) // 2])
