"""One run of EM, as the search and the result of a fit see it."""

import math
from typing import Self

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.base import Diagnosis
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.sources import Source
from markovia.learning.em.driver import CURRENT, EMRuns
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.quasi_newton import ascend
from markovia.learning.em.stack import Stack, StateReport
from markovia.learning.score import has_score

BEFORE_QUASI_NEWTON, BEFORE_QUASI_NEWTON_IN_LANES = 8, 45
"""The iterations that a run gets to converge by EM. In lanes each takes less time."""


class EMRun:
    """One of some `EMRuns`."""

    def __init__(self, runs: EMRuns, index: int = 0) -> None:
        self.runs, self.index, self.stack = runs, index, runs.stack.member(runs.sets[index])
        self.source, self.problem = self.stack.source, self.stack.problem
        self._model: HMM | None = None
        self._relabelled: tuple[HMM, StateReport] | None = None

    @classmethod
    def of(cls, source: Source, problem: EMProblem, model: HMM, accelerated: bool = False) -> Self:
        """A stack of one."""
        stack = Stack(source, problem, model := problem.constrained(model))
        return cls(EMRuns(stack, stack.row_of(model)[None], accelerated))

    @property
    def model(self) -> HMM:
        if self._relabelled:
            return self._relabelled[0]
        # The stack remembers a model for as long as something holds it.
        self._model = self.stack.model(self.runs.rows[CURRENT, self.index])
        return self._model

    @property
    def objective(self) -> float:
        return float(self.runs.objectives[self.index])

    @property
    def log_likelihood(self) -> float:
        return float(self.runs.state[self.index].log_likelihood)

    @property
    def remaining_gain(self) -> float:
        """An estimate of what the objective has still to gain."""
        return float(self.runs.remaining_gains[self.index])

    @property
    def n_iterations(self) -> int:
        return int(self.runs.n_iterations[self.index])

    @property
    def history(self) -> Floats:
        """The objective at the start, and after each iteration."""
        return self.runs.history[self.index, : self.n_iterations + 1].copy()

    def report(self) -> StateReport:
        """From the last E step, which for a run that ended on a score is of the model before."""
        if self._relabelled:
            return self._relabelled[1]
        return self.runs.iterates[self.index].report(self.index)  # type: ignore[no-any-return]

    def statistics(self) -> SufficientStatistics:
        """Those of the last E step, as in `report`; of a new one if they were not kept."""
        kept = getattr(self.runs.iterates[self.index], "statistics", None)
        if isinstance(kept, SufficientStatistics) and not self._relabelled:
            return kept
        return self.source.e_step(self.model, self.problem.best_path)

    def require_possible(self) -> None:
        """Raise the error that says where the model finds the data impossible, if it does."""
        if self.objective == -math.inf:
            self.source.require_possible(self.model)
            raise ValueError("the prior's observations are impossible under the initial model")

    def sort_key(self) -> tuple[bool, float]:
        """Whether the run is sound, and its objective. A collapsed run loses to any sound one."""
        return self.runs.is_sound(self.index), self.objective

    def advance(self, steps: int, tolerance: float, reports: bool = False) -> None:
        """Take up to so many steps, until less than `tolerance` remains to be gained."""
        self._resume()
        self.runs.advance(np.array([self.index]), steps, tolerance, reports)

    def step(self, is_last: bool = False) -> None:
        """One iteration. The last needs a score, not a whole E step."""
        self._resume()
        self.runs.step(np.array([self.index]), is_last)

    def converge(self, max_iterations: int, tolerance: float) -> None:
        """Go on by EM; and if accelerated EM is slow, by quasi-Newton steps."""
        in_lanes = bool(self.runs.stack.parts(1))
        steps = BEFORE_QUASI_NEWTON_IN_LANES if in_lanes else BEFORE_QUASI_NEWTON
        self.advance(min(steps, max_iterations - self.n_iterations), tolerance, reports=True)
        # With no prior the maximum may lie on a boundary, which EM approaches faster in steps.
        is_smooth = self.problem.prior or self.problem.template.operator.is_continuous
        is_smooth = is_smooth and self.runs.accelerated and not self.problem.constraint
        is_slow = self.remaining_gain > tolerance > 0 and self.n_iterations < max_iterations
        if is_slow and is_smooth and self.sort_key()[0] and has_score(self.model):
            rest = max_iterations - self.n_iterations
            model, objectives, converged = ascend(
                self.source, self.problem, self.model, rest, tolerance
            )
            self._restart(model, np.append(self.history, objectives), 0 if converged else math.inf)
        self.advance(max_iterations - self.n_iterations, tolerance, reports=True)

    def relabel(self, model: HMM, order: Ints, is_optimum: bool = True) -> None:
        """Go on from a `model` whose state `k` is this one's `order[k]`.

        If it is still the optimum, its E step is put off until the run takes another step.
        """
        (collapsed, notes), occupancy = self.report()
        diagnosis = Diagnosis(collapsed[order], notes)
        self._relabelled = model, StateReport(diagnosis, occupancy[order])
        if not is_optimum:
            self._restart(model, self.history, math.inf)

    def _resume(self) -> None:
        if self._relabelled:
            self._restart(self.model, self.history, self.remaining_gain)

    def _restart(self, model: HMM, history: Floats, remaining_gain: float) -> None:
        """The last of the `history` is the objective of `model`."""
        runs = EMRun.of(self.source, self.problem, model, self.runs.accelerated).runs
        runs.continue_from(history[:-1], remaining_gain)
        self.runs, self.index, self.stack, self._relabelled = runs, 0, runs.stack, None
