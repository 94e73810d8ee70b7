"""Multi-start EM with successive halving (Karnin, Koren and Somekh, 2013).

As with the short runs of Biernacki, Celeux and Govaert (2003), little time goes to weak starts.
"""

import numpy as np

from markovia.core import progress
from markovia.core.types import Floats, Ints
from markovia.learning.em.driver import EMRun, EMRuns
from markovia.learning.em.stack import Stack

SAME_OPTIMUM = 0.01
"""Objectives this close are taken for the same local optimum."""
TOLERANCE = SAME_OPTIMUM / 3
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

    def __init__(self, stack: Stack, max_iterations: int) -> None:
        self.stack, self.max_iterations = stack, max_iterations
        self.optima: list[EMRun] = []
        """A run at each, the best first."""
        self.reached: list[float] = []
        """The objective of each start when it was dropped or had converged."""
        self._first = np.empty(0)
        self.cost = 0
        """The work done, in iterations."""

    def agreement(self) -> float:
        """The proportion of the first starts that reached the best optimum."""
        return float(np.mean(np.abs(self._first - self.optima[0].objective) <= 10 * SAME_OPTIMUM))

    def run(self, starts: Floats) -> None:
        """Run EM from new starts, in rounds that double in length and keep ever fewer runs."""
        if not len(starts):
            return
        runs = EMRuns(self.stack, starts, accelerated=True)
        survivors, quota, done, round_end = runs.all, len(starts), 0, FIRST_ROUND
        each = runs.each()
        while len(survivors):
            runs.advance(survivors, min(round_end, self.max_iterations) - done, TOLERANCE)
            advanced = [each[at] for at in survivors.tolist()]
            self.optima = _best_distinct([*self.optima, *advanced])
            best, count = self.optima[0], len(self.reached) + len(starts)
            progress.report(f"Tried {count} starts: the best has reached {best.objective:.2f}")
            if round_end >= self.max_iterations:
                break
            active = survivors[runs.remaining_gains[survivors] > TOLERANCE]
            threshold, projected = best.objective - PLATEAU, _projected(runs, active)
            order = (-projected).argsort(kind="stable")
            hopeful = active[order[projected[order] > threshold]].tolist()
            hopeful = list(filter(runs.is_sound, hopeful))
            rivals = [at for at in hopeful if each[at] is not best]
            n_close = int(np.count_nonzero(runs.objectives[rivals] > threshold))
            quota = max(quota * 3 // 5, min(quota * 3 // 4, n_close), 1)
            survivors = np.array(sorted({*hopeful} - {*rivals[quota:]}), np.int64)
            done, round_end = round_end, round_end * 2
        self._first = self._first if self.reached else runs.objectives.copy()
        self.reached += runs.objectives.tolist()
        self.cost += int(runs.n_iterations.sum()) + 2 * len(starts)  # An initial model costs two.


def _best_distinct(runs: list[EMRun]) -> list[EMRun]:
    """The best run at each of the best local optima. A collapsed run loses to any sound one."""
    sound: list[EMRun] = []
    others: list[EMRun] = []

    def is_new(run: EMRun, known: list[EMRun]) -> bool:
        return not known or known[-1].objective - run.objective > 10 * SAME_OPTIMUM

    for run in sorted(runs, key=lambda run: -run.objective):
        if len(sound) < N_OPTIMA and is_new(run, sound):
            kind = sound if run.sort_key()[0] else others
            kind += [run] * is_new(run, kind)
    return [*sound, *others][:N_OPTIMA]


def _projected(runs: EMRuns, chosen: Ints) -> Floats:
    """An optimistic estimate of the objectives at convergence."""
    objectives = runs.objectives[chosen]
    halfway = runs.history[chosen, (runs.n_iterations[chosen] + 1) // 2]
    return np.asarray(objectives + OPTIMISM * (objectives - halfway))
