"""The EM driver (Dempster, Laird and Rubin, 1977), which for an HMM is Baum-Welch.

`EMRuns.step` is one iteration of many runs at once; a single fit is a stack of one. Each run
proposes parameters, `stack.py` gives their objective and the M step from them, and `_judge` accepts
them or not. Plain EM proposes its last M step.
"""

import math

import numpy as np

from markovia.core import progress
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats, Ints
from markovia.hmm.model import HMM
from markovia.learning.em.checkpointing import register_runs
from markovia.learning.em.m_step import ROUNDING
from markovia.learning.em.stack import Iterates, Stack

MAX_ITERATIONS, TOLERANCE = 10_000, 1e-6
MAX_HALVINGS = 12
MOMENTUM_INTERVAL, MOMENTUM_FROM = 3, 21
"""Every third extrapolation is a momentum step, from an iteration by which most runs are over."""
PLAIN_ITERATIONS = 20
"""After so many, even plain Baum-Welch leaves out the `uninformative_counts` of long gaps."""

_FIELDS = {
    "objective": -math.inf,
    "log_likelihood": -math.inf,
    "remaining_gain": math.inf,  # An estimate of what the objective has still to gain.
    "n_iterations": 0,
    "gain": math.nan,  # That of the last EM step; NaN after an extrapolation.
    "length": 0.0,  # That of the SQUAREM step that the last two gains suggest, if any.
    "step_bound": 4.0,
    "momentum": 1.0,  # The next momentum step's multiple of the change since the last.
    "trials": 0,  # An extrapolation, and EM steps from it, have so many left to be accepted.
    "on_trial": math.nan,  # The objective of the last of those.
    "is_momentum": False,
    "is_accepted": False,
    "has_overshot": False,
}
_RUN = np.dtype((np.record, [(name, type(value)) for name, value in _FIELDS.items()]), align=True)
_NEW_RUN = np.array([tuple(_FIELDS.values())], _RUN)
PREVIOUS, CURRENT, UPDATED, PROPOSED, AT_LAST_MOMENTUM = range(5)
"""The parameters that a run keeps. `UPDATED` is the M step from `CURRENT`."""


class EMRuns:
    """EM from several starts, which are `rows` of a stack. No objective falls beyond rounding.

    With `accelerated`, every second EM step is followed by an extrapolation from the last ones:
    SQUAREM (Varadhan and Roland, 2008). On a long ridge those steps zigzag, so every few of them
    give way to a momentum step, along their net direction. Either is accepted only if it raises
    the objective, at once or after an EM step or two.
    """

    def __init__(
        self, stack: Stack, rows: Floats, accelerated: bool = False, sets: Ints | None = None
    ) -> None:
        """`sets` (rows,) are those of the stack's data that the runs explain."""
        self.sets = np.zeros(len(rows), np.int64) if sets is None else sets
        self.stack, self.accelerated = stack, accelerated and not stack.problem.best_path
        self.all, self.state = np.arange(len(rows)), _NEW_RUN.repeat(len(rows))
        self.objectives, self.n_iterations = self.state["objective"], self.state["n_iterations"]
        self.remaining_gains = self.state["remaining_gain"]
        self.rows, self.history = rows[None].repeat(5, axis=0), np.empty((len(rows), 32))
        self.iterates = np.empty(len(rows), object)
        """Those that hold each run's last E step."""
        self._n_steps, self._n_extrapolations, self._last_extrapolation = 0, 0, -1
        self._try(self.all, is_first=True)
        is_ruled_out = (self.objectives == -math.inf) & (self.state["log_likelihood"] > -math.inf)
        if is_ruled_out.any():  # By the prior, which the M step obeys.
            self._try(self.all[is_ruled_out], is_first=True)
        # A note says that a floor binds. Extrapolation could slip under it, for a false gain.
        if self.accelerated and self.objectives[0] > -math.inf:
            self.accelerated = not self.iterates[0].report(0).diagnosis.notes
        register_runs(self)

    def advance(self, runs: Ints, steps: int, tolerance: float, reports: bool = False) -> None:
        """Take up to so many steps, until less than `tolerance` remains to be gained."""
        for _ in range(steps):
            if not len(runs := runs[self.remaining_gains[runs] > tolerance]):
                return
            self.step(runs)
            if reports:
                reached = f"log-likelihood {self.state[runs[0]].log_likelihood:.4f}"
                progress.report(f"Iteration {self.n_iterations[runs[0]]}: {reached}")

    def step(self, runs: Ints, is_last: bool = False) -> None:
        """One iteration of these runs, ascending. The last needs a score, not a whole E step."""
        if self.accelerated and self._n_steps >= self._last_extrapolation + 3:
            self._extrapolate(runs)
        self._n_steps += 1
        if self._n_steps == self.history.shape[1]:
            self.history = np.hstack((self.history, self.history))
        if self._try(runs, is_last=is_last):
            self._halve(runs[self.state["has_overshot"][runs]])

    def is_sound(self, run: int) -> bool:
        """Whether the data is possible, and no state has collapsed."""
        is_possible = self.objectives[run] > -math.inf
        return bool(is_possible and not self.iterates[run].report(run).diagnosis.collapsed.any())

    def best(self) -> tuple[tuple[bool, float], HMM]:
        """Whether the best run is sound, and its objective; and its model."""
        key, run = max(((self.is_sound(at), self.objectives[at]), at) for at in self.all.tolist())
        return key, self.stack.member(self.sets[run]).model(self.rows[CURRENT, run])

    def continue_from(self, earlier: Floats, remaining_gain: float) -> None:
        """For a stack of one, whose start was reached through these objectives."""
        self.history = np.hstack((earlier[None], self.history))
        self._n_steps = self.n_iterations[0] = len(earlier)
        self.remaining_gains[0] = remaining_gain

    def _try(
        self, runs: Ints, is_first: bool = False, is_last: bool = False, is_halved: bool = False
    ) -> bool:
        """Evaluate and judge the proposals. Returns whether any M step overshot."""
        may_fail = np.ones(len(runs), bool) if is_halved else self.state["trials"][runs]
        is_plain = not self.accelerated and self._n_steps < PLAIN_ITERATIONS
        rows, sets = self.rows[PROPOSED].take(runs, axis=0), self.sets[runs]
        parts = self.stack.iterate(runs, sets, rows, may_fail, is_plain, is_last)
        has_overshot, part = False, Iterates()
        for part in parts:
            has_overshot |= _judge(
                self.state, self.rows, self.history, part.runs, part.objectives,
                part.log_likelihoods, part.updated, is_first, is_halved, self.accelerated,
            )  # fmt: skip
            if not is_last:
                self.iterates[part.runs[self.state["is_accepted"][part.runs]]] = part
        if part.has_long_gaps and not self.accelerated and 0 < self._n_steps <= PLAIN_ITERATIONS:
            # The gaps hold plain EM back, so that a small gain proves nothing.
            self.remaining_gains[runs], self.state["gain"][runs] = math.inf, math.nan
        return has_overshot

    def _halve(self, runs: Ints) -> None:
        """Step halving, for an M step with no closed form that has overshot."""
        for _ in range(1, MAX_HALVINGS):
            self._propose(runs, (PROPOSED, CURRENT), np.array([[0.5], [-0.5]]), is_bounded=False)
            if not self._try(runs, is_halved=True):
                return
            runs = runs[self.state["has_overshot"][runs]]
        self.remaining_gains[runs] = 0

    def _extrapolate(self, runs: Ints) -> None:
        state = self.state
        if not len(ready := runs[state["length"][runs] >= 1.5]):
            return
        self._n_extrapolations, self._last_extrapolation = self._n_extrapolations + 1, self._n_steps
        is_due = not self._n_extrapolations % MOMENTUM_INTERVAL
        if is_momentum := is_due and self.n_iterations[ready[0]] >= MOMENTUM_FROM:
            factors = np.array([[-1], [1]]) * state["momentum"][ready]
            self._propose(ready, (AT_LAST_MOMENTUM, CURRENT), factors)
        else:
            length = state["length"][ready]
            factors = np.array((length - 1, -2 * length, length + 1)) * (length - 1)
            self._propose(ready, (PREVIOUS, CURRENT, UPDATED), factors)
        state["trials"][ready], state["is_momentum"][ready] = 2 + is_momentum, is_momentum
        if is_due:
            self.rows[AT_LAST_MOMENTUM] = self.rows[CURRENT]

    def _propose(
        self, runs: Ints, kept: tuple[int, ...], factors: Floats, is_bounded: bool = True
    ) -> None:
        """The last of the `kept` parameters, plus a combination of them on the working scale."""
        coordinates, rows = self.stack.coordinates, self.rows[np.array(kept)[:, None], runs]
        with np.errstate(all="ignore"):
            vectors = coordinates.vectors(rows.reshape(-1, rows.shape[2]))
            vectors = vectors.reshape(*rows.shape[:2], -1)
            change = np.add.reduce(factors[..., None] * vectors)
            if is_bounded:
                change = np.maximum(np.minimum(change, coordinates.bounds), -coordinates.bounds)
            self.rows[PROPOSED][runs] = coordinates.rows(vectors[-1] + change, rows[-1])


@lean_kernel
def _judge(
    state: Array,
    rows: Floats,
    history: Floats,
    runs: Ints,
    objectives: Floats,
    log_likelihoods: Floats,
    updated: Floats,
    is_first: bool,
    is_halved: bool,
    accelerated: bool,
) -> bool:
    """Accept each run's proposal or not, and make its next. Returns whether any overshot."""
    has_overshot = False
    for at in range(len(runs)):
        index, objective = runs[at], objectives[at]
        run = state[index]
        gain, noise = objective - run.objective, ROUNDING * max(abs(run.objective), 1)
        run.has_overshot = False
        if is_first:
            run.is_accepted = True
            run.remaining_gain = math.inf if objective > -math.inf else 0.0
        elif run.trials:
            run.is_accepted = gain > 0
            run.trials = 0 if run.is_accepted or not objective > -math.inf else run.trials - 1
            if run.is_accepted:
                run.gain = objective - run.on_trial
            run.on_trial = objective if run.trials else math.nan
            if run.is_momentum and not run.trials:
                run.momentum = min(max(run.momentum * (1.5 if gain > 0 else 1 / 3), 0.25), 8)
            elif not (run.trials or run.is_accepted):
                run.step_bound = max(run.length / 4, 2)
            elif not run.trials and run.length == run.step_bound:
                run.step_bound *= 4
            run.length = run.length if run.trials else 0
        else:
            run.is_accepted = gain >= -100 * noise
            run.has_overshot = not run.is_accepted
            # Gains fall off geometrically. Just after SQUAREM they fall faster than later.
            if run.is_accepted and gain <= noise:
                run.remaining_gain = 0
            elif run.is_accepted and run.gain > 0:
                steps_left = gain / (run.gain - gain) if run.gain > gain else math.inf
                run.remaining_gain = gain * max(steps_left, run.step_bound if accelerated else 1)
            # The length comes from the gains, not from the parameters, so no unit affects it.
            rate = math.sqrt(gain / run.gain) if 0 < gain < run.gain else 1
            run.length = min(1 / max(1 - rate, 1e-9), run.step_bound) if run.gain > 0 else 0
            run.gain = gain if run.is_accepted else run.gain
        if run.is_accepted:
            run.objective = objective if objective > -math.inf else -math.inf
            run.log_likelihood = log_likelihoods[at]
        run.n_iterations += not (is_first or is_halved)
        history[index, run.n_iterations] = run.objective
        has_overshot |= run.has_overshot
        for entry in range(0 if run.has_overshot else rows.shape[2]):
            if run.is_accepted:
                rows[PREVIOUS, index, entry] = rows[CURRENT, index, entry]
                rows[CURRENT, index, entry] = rows[PROPOSED, index, entry]
                rows[UPDATED, index, entry] = updated[at, entry]
            following = updated[at, entry] if run.trials else rows[UPDATED, index, entry]
            rows[PROPOSED, index, entry] = following
    return has_overshot
