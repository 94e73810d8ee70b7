"""The EM driver (Dempster, Laird and Rubin, 1977), which for an HMM is Baum-Welch.

`EMRun.step` is one iteration: the M step of `m_step.py`, then the E step of `inference/e_step.py`.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from markovia.core import progress
from markovia.core.parameters import WorkingParameters
from markovia.core.types import Floats
from markovia.emissions.base import Diagnosis
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.gaps import uninformative_counts
from markovia.inference.sources import Source
from markovia.learning.em.checkpointing import cached, register_run
from markovia.learning.em.m_step import EMProblem

MAX_ITERATIONS, TOLERANCE = 10_000, 1e-6
MAX_HALVINGS = 12
MOMENTUM_INTERVAL = 7
"""The iterations between momentum steps."""
PLAIN_ITERATIONS = 20
"""After so many, even plain Baum-Welch leaves out the `uninformative_counts` of long gaps."""
ROUNDING = 1e-14
"""A change of this fraction of the objective cannot be told from noise."""


class Iterate(NamedTuple):
    """One iterate of EM: a model and its E step."""

    model: HMM
    objective: float
    log_likelihood: float
    statistics: SufficientStatistics | None
    """None if it was only scored."""


class EMRun:
    """EM from one start. The objective never falls by more than rounding error.

    With `accelerated`, every second EM step is followed by an extrapolation from the last two:
    SQUAREM (Varadhan and Roland, 2008). On a long ridge those steps zigzag, so every few of them
    are followed by a momentum step, along their net direction. Either is accepted only if it
    raises the objective.
    """

    def __init__(
        self, source: Source, problem: EMProblem, model: HMM, accelerated: bool = False
    ) -> None:
        self.source, self.problem = source, problem
        self.current = self._evaluated(problem.constrained(model))
        if self.objective == -math.inf < self.current.log_likelihood:  # The prior rules it out.
            self.current = self._evaluated(problem.m_step(self.model, self.statistics))
        # A note says that a floor binds. Extrapolation could slip under it, for a false gain.
        self.accelerated = accelerated and not (problem.best_path or self.diagnosis().notes)
        self.history = [self.objective]
        self.remaining_gain = math.inf
        """An estimate of what the objective has still to gain."""
        self.recent = [self.current]
        """The iterates since the last extrapolation."""
        self.step_bound = 4.0
        """The bound on SQUAREM's step length."""
        self.momentum_origin, self.momentum = self.model, 1.0
        """The model at the last momentum step, and the next one's multiple of the change since."""
        register_run(self)

    @property
    def model(self) -> HMM:
        return self.current.model

    @property
    def objective(self) -> float:
        return self.current.objective

    @property
    def n_iterations(self) -> int:
        return len(self.history) - 1

    @property
    def statistics(self) -> SufficientStatistics:
        if self.current.statistics is None:
            self.current = self._evaluated(self.model)
        assert self.current.statistics is not None
        return self.current.statistics

    def require_possible(self) -> None:
        """Raise the error that says where the model finds the data impossible, if it does."""
        if self.objective == -math.inf:
            self.source.require_possible(self.model)
            raise ValueError("the prior's observations are impossible under the initial model")

    def diagnosis(self) -> Diagnosis:
        return self.problem.diagnosis(self.model, self.statistics)

    def sort_key(self) -> tuple[bool, float]:
        """Whether the run is sound, and its objective. A collapsed run loses to any sound one."""
        is_sound = self.objective > -math.inf
        if is_sound and self.current.statistics is not None:
            is_sound = not self.diagnosis().collapsed.any()
        return is_sound, self.objective

    def advance(self, steps: int, tolerance: float, reports: bool = False) -> None:
        """Take up to so many steps, until less than `tolerance` remains to be gained."""
        for _ in range(steps):
            if self.remaining_gain <= tolerance or self.objective == -math.inf:
                return
            self.step()
            if reports:
                reached = f"log-likelihood {self.current.log_likelihood:.4f}"
                progress.report(f"Iteration {self.n_iterations}: {reached}")

    def step(self, is_last: bool = False) -> None:
        """One iteration. The last needs only a score, not a whole E step."""
        if self.accelerated and (self._momentum_step() or self._squarem_step()):
            return
        before = self.current
        noise = ROUNDING * max(abs(before.objective), 1)
        proposal = self._m_step(before.model, self.statistics)
        candidate = self._evaluated(proposal, is_last)
        if not candidate.objective >= before.objective - 100 * noise:
            candidate = self._halved(proposal)
        gain = candidate.objective - before.objective
        self.current = candidate if gain >= -100 * noise else before
        self.history.append(self.objective)
        self.recent = [*self.recent[-2:], self.current]
        if self._crawls():
            self.recent = [self.current]
        elif gain <= noise:
            self.remaining_gain = 0
        elif len(self.recent) == 3:
            # Gains fall off geometrically. Just after SQUAREM they fall faster than later.
            earlier = self.recent[1].objective - self.recent[0].objective
            steps_left = gain / (earlier - gain) if earlier > gain else math.inf
            self.remaining_gain = gain * max(steps_left, self.step_bound if self.accelerated else 1)

    def _crawls(self) -> bool:
        """Whether plain EM is held back by long gaps, so that a small gain proves nothing."""
        is_plain = not self.accelerated and self.n_iterations <= PLAIN_ITERATIONS
        statistics = self.current.statistics
        return is_plain and statistics is not None and statistics.in_long_gaps is not None

    def _m_step(self, model: HMM, statistics: SufficientStatistics) -> HMM:
        is_plain = not self.accelerated and self.n_iterations < PLAIN_ITERATIONS
        if statistics.in_long_gaps is not None and not is_plain:
            counts = statistics.transitions - uninformative_counts(model, statistics.in_long_gaps)
            statistics = statistics._replace(transitions=counts.clip(min=0))
        return self.problem.m_step(model, statistics)

    def relabel(self, model: HMM) -> None:
        """Go on from the same model with its states in another order."""
        self.current = self._evaluated(model)
        self.history[-1], self.recent = self.objective, [self.current]

    def _evaluated(self, model: HMM, only_score: bool = False) -> Iterate:
        source, best_path = self.source, self.problem.best_path
        if only_score and not best_path:
            statistics, score = None, cached(source, model, "score", source.score)
        else:
            statistics = cached(source, model, f"{best_path=}", source.e_step, best_path)
            score = statistics.log_likelihood
        return Iterate(model, self.problem.objective(model, score), score, statistics)

    def _tried(self, build: Callable[..., HMM], *arguments: Any) -> Iterate:
        """The iterate that `build` gives; of objective minus infinity if it is no valid model."""
        with suppress(ValueError, FloatingPointError), np.errstate(over="raise", invalid="raise"):
            return self._evaluated(self.problem.constrained(build(*arguments)))
        return Iterate(self.model, -math.inf, -math.inf, None)

    def _halved(self, proposal: HMM) -> Iterate:
        """Step halving, for an M step with no closed form that has overshot."""
        coordinates = self.problem.coordinates(self.model)
        here, there = coordinates.vector(self.model), coordinates.vector(proposal)
        for halving in range(1, MAX_HALVINGS):
            candidate = self._tried(coordinates.at, here + (there - here) / 2**halving)
            if candidate.objective >= self.objective:
                return candidate
        return self.current

    def _squarem_step(self) -> bool:
        if len(self.recent) < 3:
            return False
        first, second, third = self.recent
        self.recent = [third]
        # The length comes from the gains, not from the parameters, so no unit affects it.
        earlier, later = second.objective - first.objective, third.objective - second.objective
        rate = math.sqrt(later / earlier) if 0 < later < earlier else 1
        length = min(1 / max(1 - rate, 1e-9), self.step_bound)
        if length < 1.5:
            return False
        coordinates = self.problem.coordinates(third.model)
        a, b, c = (coordinates.vector(current.model) for current in (first, second, third))
        change = a - c + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
        if not self._accept_step(coordinates, change, em_steps=1):
            self.step_bound = max(length / 4, 2)
            return False
        self.step_bound *= 4 if length == self.step_bound else 1
        return True

    def _momentum_step(self) -> bool:
        if self.n_iterations % MOMENTUM_INTERVAL:
            return False
        earlier, self.momentum_origin = self.momentum_origin, self.model
        if self.n_iterations < 3 * MOMENTUM_INTERVAL:  # Most runs are over by then.
            return False
        coordinates = self.problem.coordinates(self.model)
        change = self.momentum * (coordinates.vector(self.model) - coordinates.vector(earlier))
        is_accepted = self._accept_step(coordinates, change, em_steps=2)
        self.momentum = min(self.momentum * 1.5, 8) if is_accepted else max(self.momentum / 3, 0.25)
        return is_accepted

    def _accept_step(self, coordinates: WorkingParameters, change: Floats, em_steps: int) -> bool:
        """Accept a step that raises the objective, at once or after up to so many EM steps."""
        here, bounds = coordinates.vector(self.model), coordinates.max_steps()
        candidate = self._tried(coordinates.at, here + change.clip(-bounds, bounds))
        for _ in range(em_steps):
            if -math.inf < candidate.objective < self.objective:
                model, _, _, statistics = candidate
                candidate = self._tried(self._m_step, model, statistics)
        if not candidate.objective > self.objective:
            return False
        self.current, self.recent = candidate, [candidate]
        self.history.append(self.objective)
        return True
