"""Multi-start EM with successive halving (Karnin, Koren and Somekh, 2013).

As with the short runs of Biernacki, Celeux and Govaert (2003), little time goes to weak starts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from markovia.core import progress
from markovia.core.types import Floats, Ints
from markovia.learning.em.driver import EMRuns
from markovia.learning.em.run import EMRun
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
        self.cost = 0
        """The work done, in iterations."""
        self._n_first = 0

    def agreement(self) -> float:
        """The proportion of the first starts that came near the best optimum."""
        best, first = self.optima[0].objective, self.reached[: self._n_first]
        return sum(abs(value - best) <= 10 * SAME_OPTIMUM for value in first) / len(first)

    def _rounds(self, runs: EMRuns, own: Ints) -> Iterator[Ints]:
        """The survivors of its `own` runs, for rounds that double in length and keep ever fewer."""
        each = {at: EMRun(runs, at) for at in own.tolist()}
        survivors, quota, round_end = own, len(own), FIRST_ROUND
        while len(survivors):
            yield survivors
            self.optima = _best_distinct([*self.optima, *map(each.__getitem__, survivors.tolist())])
            best, count = self.optima[0], len(self.reached) + len(own)
            progress.report(f"Tried {count} starts: the best has reached {best.objective:.2f}")
            active = survivors[runs.remaining_gains[survivors] > TOLERANCE]
            if round_end >= self.max_iterations or not len(active):
                break
            threshold, projected = best.objective - PLATEAU, _projected(runs, active)
            order = (-projected).argsort(kind="stable")
            hopeful = list(
                filter(runs.is_sound, active[order[projected[order] > threshold]].tolist())
            )
            rivals = [at for at in hopeful if each[at] is not best]
            n_close = int(np.count_nonzero(runs.objectives[rivals] > threshold))
            quota, round_end = max(quota * 3 // 5, min(quota * 3 // 4, n_close), 1), round_end * 2
            survivors = np.array(sorted({*hopeful} - {*rivals[quota:]}), np.int64)
        self._n_first = self._n_first or len(own)
        self.reached += runs.objectives[own].tolist()
        self.cost += int(runs.n_iterations[own].sum()) + 2 * len(own)  # An initial model costs two.


class NewStarts(NamedTuple):
    """Initial models to try."""

    multi_start: MultiStart
    rows: Floats


def run_together(tasks: Sequence[NewStarts]) -> None:
    """Run EM from new starts, in one stack. The tasks' own stacks must be able to join."""
    sets = np.arange(len(tasks)).repeat([len(task.rows) for task in tasks])
    stack = Stack.joined([task.multi_start.stack for task in tasks])
    runs = EMRuns(stack, np.concatenate([task.rows for task in tasks]), True, sets)
    rounds = [task.multi_start._rounds(runs, runs.all[sets == at]) for at, task in enumerate(tasks)]
    limit, done, round_end = max(task.multi_start.max_iterations for task in tasks), 0, FIRST_ROUND
    while survivors := [some for each in rounds if (some := next(each, None)) is not None]:
        runs.advance(np.concatenate(survivors), min(round_end, limit) - done, TOLERANCE)
        done, round_end = round_end, round_end * 2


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
