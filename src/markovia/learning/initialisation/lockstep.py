"""Searches side by side, so that the starts of many short series share their E and M steps.

A search is a generator. It yields each `Task` for EM, and goes on when that has been done.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from markovia.learning.em.run import EMRun
from markovia.learning.initialisation.multi_start import NewStarts, run_together

Result = TypeVar("Result")
MAX_STEPS_TOGETHER = 100
"""A run that is slower to converge goes on alone, where it can take quasi-Newton steps."""


class Convergence(NamedTuple):
    """A run to take on, until it has less than `tolerance` to gain."""

    run: EMRun
    max_iterations: int
    tolerance: float


Task: TypeAlias = NewStarts | Convergence
Tasks: TypeAlias = Generator[Task, None, Result]


def completed(search: Tasks[Result]) -> Result:
    """The result of one search."""
    return side_by_side([search])[0]


def side_by_side(searches: Iterable[Tasks[Result]]) -> list[Result]:
    """The result of each."""
    unfinished, results = dict(enumerate(searches)), {}
    tasks: dict[int, Task] = {}
    while unfinished:
        for at in sorted(unfinished.keys() - tasks.keys()):
            try:
                tasks[at] = next(unfinished[at])
            except StopIteration as stop:
                results[at] = stop.value
                del unfinished[at]
        # Runs wait to converge until no search has new starts, so that most go together.
        starting = [at for at, task in tasks.items() if isinstance(task, NewStarts)]
        groups: dict[Any, list[Any]] = defaultdict(list)
        for task in map(tasks.pop, starting or list(tasks)):
            if isinstance(task, Convergence):
                groups[task.run.runs].append(task)
            elif len(task.rows):
                groups[len(unfinished) > 1 and task.multi_start.stack.kind].append(task)
        for group in groups.values():
            (run_together if starting else _converge)(group)
    return [results[at] for at in range(len(results))]


def _converge(tasks: list[Convergence]) -> None:
    """The runs belong to one `EMRuns`."""
    if len(tasks) > 1:
        (first, max_iterations, tolerance), runs = tasks[0], [task.run for task in tasks]
        steps = min(max_iterations - max(run.n_iterations for run in runs), MAX_STEPS_TOGETHER)
        first.runs.advance(np.sort([run.index for run in runs]), steps, tolerance)
    for run, max_iterations, tolerance in tasks:
        run.converge(max_iterations, tolerance)
