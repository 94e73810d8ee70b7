"""The Hessian of a fit's objective at its maximum, by differences of the exact score.

That takes one E step for each working parameter (Jamshidian and Jennrich, 2000). Among those of a
user's component that defines no score, it takes second differences of the objective itself.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from markovia.core import progress
from markovia.core.parameters import flattened
from markovia.core.types import Bools, Floats, Ints
from markovia.hmm.model import HMM
from markovia.learning.score import Score

SCORE_STEP, OBJECTIVE_STEP = 1e-4, 1e-2
"""For differences of the score and of the objective, which must be quadratic over the longer.

They are in standard errors, with the other parameters held, so that no unit affects them.
"""
MIN_RELATIVE_STEP = 1e-13
"""Of a working parameter's own size: some hundreds of floats."""
BATCH = 64
"""The steps that are taken between two reports of progress."""


class NegativeHessian:
    """Minus the Hessian, in units of one small step along each working parameter."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        score: Score,
        log_likelihood: float,
        n_observations: float,
        basis: Floats | None = None,
    ) -> None:
        """The maximum is the model that the score's stack is like.

        The rows of a `basis` are directions, which then take the place of the working parameters.
        """
        self._basis = basis
        self._score, self._log_likelihood, self._stack = score, log_likelihood, score.stack
        self._maximum = score.coordinates.vector(score.stack.like)
        self._bounds, size = score.coordinates.bounds, score.coordinates.size
        self._centre: tuple[Floats, Floats] | None = None
        self._lengths, self.matrix = np.zeros(size), np.zeros((size, size))
        """Both are 0 for a parameter in which the objective is flat, or is not quadratic."""
        self.changes = np.zeros((size, len(flattened(score.stack.like))))
        """(steps, entries) what each step does to the `flattened` model."""

        known, unknown = np.flatnonzero(score.is_known), np.flatnonzero(~score.is_known)
        if len(known):
            self._from_scores(known, n_observations)
        if len(unknown):
            self._from_objectives(unknown, known)
        for at in np.flatnonzero(self._lengths == 0).tolist():
            self.matrix[at] = self.matrix[:, at] = 0
            self._lengths[at] = 1e-4 * (abs(self._maximum[at]) or 1)
            self.changes[at] = self._central_change(at, self._lengths[at])

    def in_working_parameters(self, counts: Floats) -> Floats:
        """(any, size) the change from so many of the small steps."""
        return self._directed(counts * self._lengths)

    def _directed(self, steps: Floats) -> Floats:
        return steps if self._basis is None else steps @ self._basis

    def _from_scores(self, known: Ints, n_observations: float) -> None:
        def differences(which: Ints, lengths: Floats) -> Floats:
            for first in range(0, len(which), BATCH):
                done = f"parameter {which[first] + 1} of {len(self.matrix)}"
                progress.report(f"Computing the observed information: {done}")
                batch = np.s_[first : first + BATCH]
                steps = self._steps(which[batch], lengths[batch])
                self.matrix[which[batch]], self.changes[which[batch]] = self._score_drops(steps)
            return np.asarray(lengths * self.matrix[which, which])

        # This suits the logarithm of a parameter that rests on a tenth of the data.
        guesses = np.full(len(known), 3 * SCORE_STEP / (1 + n_observations) ** 0.5)
        self._find_lengths(differences, known, guesses, SCORE_STEP**2, slack=1000)
        self.matrix[self._lengths == 0] = 0
        self.matrix *= self._lengths / 2
        self.matrix += self.matrix.T
        self._lengths[self._levels_off()] = 0

    def _levels_off(self) -> Bools:
        """Where the score does so within `OBJECTIVE_STEP`, as it does at a maximum at infinity.

        One step along all the parameters at once clears most of them.
        """
        curvatures, is_tested = self.matrix.diagonal(), self._lengths > 0
        multiples = np.where(is_tested, np.maximum(OBJECTIVE_STEP / np.sqrt(curvatures), 1), 0)
        # So far along a logarithm nothing is quadratic, and the score may be only rounding error.
        levels_off: Bools = multiples * self._lengths > self._bounds / 2
        multiples[levels_off] = 0

        def errors(steps: Floats) -> Floats:
            found = self._score_drops(steps * self._lengths)[0] * self._lengths
            return np.asarray(np.abs(found - steps @ self.matrix) / (multiples * curvatures))

        suspects = np.flatnonzero((multiples > 0) & ~(errors(multiples[None])[0] < 0.25))
        for first in range(0, len(suspects), BATCH):
            which = suspects[first : first + BATCH]
            alone = errors(self._steps(which, multiples[which]))[:, which].diagonal()
            levels_off[which] = ~(alone < 0.6)
        return levels_off

    def _from_objectives(self, unknown: Ints, known: Ints) -> None:
        problem, matrix, lengths = self._stack.problem, self.matrix, self._lengths
        top = problem.objective(self._stack.like, self._log_likelihood)

        def difference(step: Floats) -> float:
            with suppress(ValueError):
                pair = self._model_at(step), self._model_at(-step)
                return 2 * top - sum(
                    problem.objective(m, self._stack.source.score(m)) for m in pair
                )
            return np.nan

        def differences(which: Ints, lengths: Floats) -> Floats:
            return np.array([difference(step) for step in self._steps(which, lengths)])

        sizes, target = np.abs(self._maximum[unknown]), max(OBJECTIVE_STEP**2, 1e-10 * abs(top))
        drops = self._find_lengths(differences, unknown, 1e-4 * (sizes + (sizes == 0)), target, 4)
        is_quadratic = np.abs(4 * differences(unknown, lengths[unknown] / 2) / drops - 1) < 0.2
        lengths[unknown[~is_quadratic]], matrix[unknown, unknown] = 0, drops
        unknown = unknown[is_quadratic]
        steps = self._steps(unknown, lengths[unknown])
        for rank, (at, step) in enumerate(zip(unknown, steps, strict=True)):
            progress.report(f"Computing the observed information: row {rank + 1} of {len(steps)}")
            self.changes[at] = self._central_change(at, lengths[at])
            if len(known):
                ahead, behind = self._score_drops(np.array((step, -step)))[0] * lengths
                matrix[at, known] = matrix[known, at] = (ahead - behind)[known] / 2
            for other, other_step in zip(unknown[:rank], steps, strict=False):
                both = difference(step + other_step) - matrix[at, at] - matrix[other, other]
                matrix[at, other] = matrix[other, at] = both / 2

    def _find_lengths(
        self,
        differences: Callable[[Ints, Floats], Floats],
        which: Ints,
        lengths: Floats,
        target: float,
        slack: float,
    ) -> Floats:
        """Seek steps whose second differences are near `target`, and return those differences."""
        positions, low, high = self._maximum[which], np.zeros(len(which)), self._bounds[which]
        least, drops = MIN_RELATIVE_STEP * np.abs(positions), np.zeros(len(which))
        is_open, most = np.ones(len(which), bool), max(target, OBJECTIVE_STEP**2 / 10)
        for _ in range(40):
            lengths = positions + np.maximum(lengths, least) - positions
            self._lengths[which], drops[is_open] = (
                lengths,
                differences(which[is_open], lengths[is_open]),
            )
            is_short = (drops < target * slack) | (lengths < 1.1 * least)
            # An offset in the data that calls for one long step also rounds what others change.
            at_least = (drops * (least / lengths) ** 2).max(
                initial=target, where=is_short & (drops > 0)
            )
            target = min(float(at_least), most)
            is_found = is_short & (drops > target / slack)
            low = np.where(~is_found & (drops < target), lengths, low)
            high = np.where(is_found | (drops < target), high, lengths)
            if not (is_open := ~is_found & (high > 1.5 * np.maximum(low, least))).any():
                break
            ratios = np.fmax(np.sqrt(target / np.maximum(drops, 1e-300)), 1e-3)
            trials = lengths * np.minimum(ratios, 30 + slack)
            trials = np.where((low < trials) & (trials < high), trials, np.sqrt(low * high))
            lengths = np.where(is_open, trials, lengths)
        self._lengths[which[~is_found]] = 0
        return drops

    def _steps(self, which: Ints, lengths: Floats) -> Floats:
        """(len(which), size) each along one parameter."""
        steps = np.zeros((len(which), len(self._maximum)))
        steps[np.arange(len(which)), which] = lengths
        return steps

    def _score_drops(self, steps: Floats) -> tuple[Floats, Floats]:
        """By how much each step lowers the score, or NaN; and how it changes the entries."""
        if self._centre is None:  # It comes along with the first steps, and so is rounded alike.
            vectors = np.vstack((self._maximum + self._directed(steps), self._maximum))
            log_likelihoods, scores, rows = self._score.at(vectors)
            self._centre = scores[-1], rows[-1]
        else:
            log_likelihoods, scores, rows = self._score.at(self._maximum + self._directed(steps))
        # Far away a state has no data, and its score is as small as at the maximum.
        is_near = self._log_likelihood - log_likelihoods < 1 + 1e-10 * abs(self._log_likelihood)
        drops = np.where(is_near[:, None], self._centre[0] - scores, np.nan)
        drops = drops if self._basis is None else drops @ self._basis.T
        return drops[: len(steps)], rows[: len(steps)] - self._centre[1]

    def _central_change(self, at: int, length: float) -> Floats:
        steps = self._steps(np.array([at, at]), np.array([length, -length]))
        ahead, behind = (flattened(self._model_at(step)) for step in steps)
        return (ahead - behind) / 2

    def _model_at(self, step: Floats) -> HMM:
        model = self._score.coordinates.at(self._maximum + self._directed(step))
        return self._stack.problem.constrained(model)
