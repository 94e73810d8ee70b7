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

from markovia.core.parameters import flattened
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning.em.m_step import ROUNDING, EMProblem
from markovia.learning.em.stack import Single, Stack
from markovia.learning.score import Score

MEMORY = 20
"""The steps from which the curvature is estimated."""
MAX_TRIALS, MAX_SHORTENINGS = 3, 6
"""The lengths that are tried along a quasi-Newton step, and along an M step that overshoots."""
MARGIN = 20
"""How many times the gain that it predicts must fit into the tolerance, for an ascent to end."""


class Ascent(NamedTuple):
    """Where the steps led."""

    model: HMM
    objectives: list[float]
    """After each step. They rise."""
    converged: bool


def ascend(
    source: Source, problem: EMProblem, model: HMM, max_steps: int, tolerance: float
) -> Ascent:
    """Take up to so many steps, until less than `tolerance` remains to be gained.

    The model must have a finite objective, and a score (`has_score`). Most steps cost one iteration
    of EM.
    """
    stack = Stack(source, problem, model := problem.constrained(model))
    coordinates, score, bounds = stack.coordinates, Score(stack), stack.coordinates.bounds

    def iterate(row: Floats) -> Single:
        return Single(stack, np.zeros(1, int), row, is_plain=False, is_last=False)

    def backtracked(step: Floats, trials: int) -> Single | None:
        """The first point along a step, at ever shorter lengths, that is higher than here."""
        for _ in range(trials):
            with (
                suppress(ValueError, FloatingPointError),
                np.errstate(over="raise", invalid="raise"),
            ):
                there = iterate(coordinates.rows((position + step)[None], rows[:1])[0])
                if there.objectives[0] > objectives[-1]:
                    return there
            step = step / 4
        return None

    here, memory, gain = iterate(stack.row_of(model)), _Memory(coordinates.size), math.inf
    objectives = [float(here.objectives[0])]
    while len(objectives) <= max_steps:
        assert here.statistics is not None
        rows = np.vstack((flattened(here.model), here.updated))
        position, updated = coordinates.vectors(rows)
        em_step = (updated - position).clip(-bounds, bounds)
        gradient = score.of(here.model, here.statistics)
        step = memory.step(position, gradient, em_step).clip(-bounds, bounds)
        predicted, noise = step @ gradient / 2, ROUNDING * max(abs(objectives[-1]), 1)
        if gain < tolerance and 0 <= MARGIN * predicted < tolerance:
            break
        is_promising = len(objectives) > 1 and predicted > noise  # The first step is EM's own.
        there = backtracked(step, MAX_TRIALS) if is_promising else None
        if there is None:
            memory.forget()
            there = iterate(rows[1])
            if not there.objectives[0] >= objectives[-1] - 100 * noise:  # It has no closed form.
                there = backtracked(em_step / 2, MAX_SHORTENINGS) or here
            if there.objectives[0] <= objectives[-1] + noise:
                break
        here, gain = there, there.objectives[0] - objectives[-1]
        objectives.append(float(here.objectives[0]))
    return Ascent(here.model, objectives[1:], len(objectives) <= max_steps)


class _Memory:
    """How the position, the score and the EM step changed over the last few steps."""

    def __init__(self, size: int) -> None:
        self._changes, self._last = np.empty((3, 0, size)), np.full((3, size), np.nan)

    def forget(self) -> None:
        self._changes = self._changes[:, :0]

    def step(self, position: Floats, score: Floats, em_step: Floats) -> Floats:
        """The BFGS step from a new point, in the form of Byrd, Nocedal and Schnabel (1994)."""
        point = np.array((position, score, em_step))
        change, self._last = point - self._last, point
        if (curvature := -change[0] @ change[1]) > 0:
            scaled = change[:, None] / math.sqrt(curvature)
            self._changes = np.concatenate((self._changes[:, 1 - MEMORY :], scaled), axis=1)
        moves, scores, em_steps = self._changes
        inverse = np.linalg.inv(np.triu(moves @ scores.T))
        weights = inverse @ (moves @ score)
        step = em_step - weights @ em_steps
        step += (weights - scores @ step) @ inverse @ moves
        # Near a saddle the slope grows along the way, which BFGS cannot represent. So speed up.
        return np.asarray(step + change[0] if curvature < 0 else step)
