"""Quasi-Newton acceleration of EM (Jamshidian and Jennrich, 1997).

An EM step is nearly the score times the inverse of the complete-data information. Limited-memory
BFGS (Nocedal, 1980) starts from that matrix, and corrects it by the scores along its way. The
matrix is never formed: the EM steps are its products with those scores. So the steps follow the
data's units as EM's do.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.gaps import uninformative_counts
from markovia.inference.sources import Source
from markovia.learning.em.checkpointing import cached
from markovia.learning.em.m_step import EMProblem
from markovia.learning.score import Score

MEMORY = 20
"""The steps from which the curvature is estimated."""
MAX_TRIALS, MAX_SHORTENINGS = 3, 6
"""The lengths that are tried along a quasi-Newton step, and along an M step that overshoots."""
MARGIN = 20
"""How many times the gain that it predicts must fit into the tolerance, for an ascent to end."""
ROUNDING = 1e-14
"""A change of this fraction of the objective cannot be told from noise."""


class Ascent(NamedTuple):
    """Where the steps led."""

    model: HMM
    objectives: list[float]
    """After each step. They rise."""
    converged: bool
    statistics: SufficientStatistics
    """The E step of `model`."""


class _Point(NamedTuple):
    model: HMM
    statistics: SufficientStatistics
    objective: float


def ascend(
    source: Source,
    problem: EMProblem,
    model: HMM,
    max_steps: int,
    tolerance: float,
    statistics: SufficientStatistics | None = None,
) -> Ascent:
    """Take up to so many steps, until less than `tolerance` remains to be gained.

    The model must be `problem.constrained`, with a finite objective and a score (`has_score`).
    `statistics` is its E step, if that is at hand. Most steps cost one E step and one M step.
    """
    coordinates = problem.coordinates(model)
    score, bounds = Score(problem, coordinates), coordinates.max_steps()

    def point(model: HMM, statistics: SufficientStatistics | None = None) -> _Point:
        statistics = statistics or cached(source, model, "best_path=False", source.e_step, False)
        return _Point(model, statistics, problem.objective(model, statistics.log_likelihood))

    def backtracked(step: Floats, trials: int) -> _Point | None:
        """The first point along a step, at ever shorter lengths, that is higher than here."""
        for _ in range(trials):
            with (
                suppress(ValueError, FloatingPointError),
                np.errstate(over="raise", invalid="raise"),
            ):
                there = point(problem.constrained(coordinates.at(position + step)))
                if there.objective > here.objective:
                    return there
            step = step / 4
        return None

    here, objectives, gain = point(model, statistics), list[float](), math.inf
    memory = _Memory(coordinates.size)
    while len(objectives) < max_steps:
        updated, position = _m_step(problem, here), coordinates.vector(here.model)
        em_step = (coordinates.vector(updated) - position).clip(-bounds, bounds)
        gradient = score(here.model, here.statistics)
        step = memory.step(position, gradient, em_step).clip(-bounds, bounds)
        predicted = step @ gradient / 2
        if gain < tolerance and 0 <= MARGIN * predicted < tolerance:
            break
        noise = ROUNDING * max(abs(here.objective), 1)
        there = backtracked(step, MAX_TRIALS) if len(memory) and predicted > noise else None
        if there is None:
            memory.forget()
            there = point(updated)
            if not there.objective >= here.objective - 100 * noise:  # It has no closed form.
                there = backtracked(em_step / 2, MAX_SHORTENINGS) or here
            if there.objective <= here.objective + noise:
                break
        gain, here = there.objective - here.objective, there
        objectives.append(here.objective)
    return Ascent(here.model, objectives, len(objectives) < max_steps, here.statistics)


def _m_step(problem: EMProblem, point: _Point) -> HMM:
    model, statistics, _ = point
    if statistics.in_long_gaps is not None:
        counts = statistics.transitions - uninformative_counts(model, statistics.in_long_gaps)
        statistics = statistics._replace(transitions=counts.clip(min=0))
    return problem.m_step(model, statistics)


class _Memory:
    """How the position, the score and the EM step changed over the last few steps."""

    def __init__(self, size: int) -> None:
        self._changes, self._last = np.empty((3, 0, size)), np.full((3, size), np.nan)

    def __len__(self) -> int:
        return self._changes.shape[1]

    def forget(self) -> None:
        self._changes = self._changes[:, :0]

    def step(self, position: Floats, score: Floats, em_step: Floats) -> Floats:
        """The BFGS step from a new point, in the form of Byrd, Nocedal and Schnabel (1994)."""
        point = np.array((position, score, em_step))
        change, self._last = point - self._last, point
        if (curvature := -change[0] @ change[1]) > 0:
            change = change[:, None] / math.sqrt(curvature)
            self._changes = np.concatenate((self._changes[:, 1 - MEMORY :], change), axis=1)
        moves, scores, em_steps = self._changes
        inverse = np.linalg.inv(np.triu(moves @ scores.T))
        weights = inverse @ (moves @ score)
        step = em_step - weights @ em_steps
        return np.asarray(step + (weights - scores @ step) @ inverse @ moves)
