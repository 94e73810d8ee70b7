"""Split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000), for the states of an HMM.

At a poor local optimum two states share what one could explain, and another holds what needs two.
The loss from each merger and the gain from each split are estimated without a pass of full EM.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from markovia import engine
from markovia.core.parameters import Frozen
from markovia.core.types import Floats, Ints
from markovia.emissions.base import Emissions
from markovia.learning.initialisation.responsibilities import InitialResponsibilities
from markovia.transitions.matrix import DenseMatrix

TRIAL_ITERATIONS, FINAL_ITERATIONS = 2, 6
"""Of partial EM: for each way to divide a state, and then for the best way."""
N_SINGLE = 3
"""The best changes are each tried alone, even if they seem to lose."""
MAX_K = 64
"""The best mergers, and the best splits, that are paired with each other."""
MIN_ROWS = 6
MARGIN, MIN_GAIN = 4, 10
"""How far a split's gain may be underestimated, and the least that it is taken to be."""


class Merger(NamedTuple):
    loss: float
    kept: int
    freed: int


class Split(NamedTuple):
    gain: float
    state: int
    rows: Ints
    responsibilities: Floats
    """(len(rows),) those of the new state."""


class SplitMerge:
    """Changes to the `posterior` (states, rows) of a fitted family for encoded `values`."""

    def __init__(
        self, family: Emissions, values: Floats, weights: Floats, posterior: Floats, rng: Generator
    ) -> None:
        self.family, self.values, self.weights, self.rng = family, values, weights, rng
        self.posterior, self.log_emissions = posterior, family.log_likelihoods(values).T
        parameters = family._own_parameters()
        self.frozen: Frozen = {n: np.ones(parameters[n].shape, bool) for n in family.shared()}

    @cached_property
    def similar_pairs(self) -> Ints:
        """(pairs, 2) all pairs of states, first those that best explain each other's rows."""
        relative = np.maximum(self.log_emissions - self.log_emissions.max(axis=0), -30)
        explained = (self.posterior * self.weights) @ relative.T
        losses = explained.diagonal()[:, None] - explained
        pairs = np.argwhere(np.triu(np.ones_like(losses), 1))
        order = np.minimum(losses, losses.T)[tuple(pairs.T)].argsort(kind="stable")
        return np.asarray(pairs[order])

    @cached_property
    def mergers(self) -> list[Merger]:
        """The least loss first. Each row is scored again, with its neighbours' messages fixed."""
        posterior, logs = self.posterior, self.log_emissions
        pairs, sizes = self.similar_pairs[: len(posterior)], posterior @ self.weights
        kept, freed = np.where(np.diff(sizes[pairs]) > 0, pairs[:, ::-1], pairs).T
        both, merged = posterior[kept] + posterior[freed], self.family.reordered(kept)
        for _ in range(merged.n_m_steps):
            statistics = merged.sufficient_statistics(self.values, (both * self.weights).T)
            merged = merged.m_step(statistics, self.frozen)
        new, ratios = merged.log_likelihoods(self.values).T, np.maximum(1 - both, 1e-300)
        for old in (kept, freed):
            ratios += posterior[old] * np.exp(np.minimum(new - np.maximum(logs[old], -1e300), 300))
        losses = -np.log(ratios) @ self.weights
        return sorted(map(Merger, losses.tolist(), kept.tolist(), freed.tolist()))

    def splits(self) -> list[Split]:
        """A random split of each state that has one, the greatest gain first."""
        # The states are sampled, not the likeliest, so that where two overlap each keeps its tail.
        cumulative = self.posterior.cumsum(axis=0)[:-1]
        states = (cumulative < self.rng.random(len(self.values))).sum(axis=0)
        splits = []
        for state in range(self.family.n_states):
            rows = np.flatnonzero((states == state) & (self.weights > 0))
            if len(rows) >= MIN_ROWS and (split := self._split(state, rows)):
                splits.append(split)
        return sorted(splits, key=lambda split: -split.gain)

    def cannot_gain(self, splits: list[Split]) -> bool:
        """Whether every merger loses far more than any split gains."""
        return bool(splits) and self.mergers[0].loss > MARGIN * max(splits[0].gain, MIN_GAIN)

    def proposals(self, splits: list[Split]) -> Iterator[Floats]:
        """New responsibilities: with all the changes that seem to gain, with half, and with one."""
        mergers, splits = self.mergers[:MAX_K], splits[:MAX_K]
        changes = [(m, s) for m in mergers for s in splits if s.state not in (m.kept, m.freed)]
        changes.sort(key=lambda change: change[0].loss - change[1].gain)
        disjoint, touched = [], set[int]()
        for merger, split in changes:
            states = {merger.kept, merger.freed, split.state}
            if split.gain > merger.loss and touched.isdisjoint(states):
                disjoint.append((merger, split))
                touched |= states
        for count in {len(disjoint), len(disjoint) // 2} - {0, 1}:
            yield self._applied(disjoint[:count])
        for change in changes[:N_SINGLE]:
            yield self._applied([change])
        # A nearly empty state can take part of the very state that absorbs it.
        for change in [(m, s) for s in splits[:1] for m in mergers if m.kept == s.state][:1]:
            yield self._applied([change])

    def _applied(self, changes: list[tuple[Merger, Split]]) -> Floats:
        changed = self.posterior.copy()
        for merger, split in changes:
            changed[merger.kept] += changed[merger.freed]
            changed[merger.freed] = 0
            changed[:, split.rows] *= 1 - split.responsibilities
            changed[merger.freed, split.rows] = split.responsibilities
        return changed

    def _split(self, state: int, rows: Ints) -> Split | None:
        """The best model of two states for the rows of one, taken in their order."""
        values, logs = np.asfortranarray(self.values[rows]), self.log_emissions[state, rows]
        pair = self.family.reordered(np.array([state, state]))
        initial = InitialResponsibilities(np.array([0, len(rows)]), pair.features(values), self.rng)
        trials = []
        for halves in _divisions(initial, logs):
            if halves.sum(axis=1).min() >= 1:
                halves = halves + 1e-3 * halves.mean(axis=1, keepdims=True)
                family = pair.initialised(values, halves.T, initial.k_means)
                trial = _PartialEM(family, values, halves[:, :-1] @ halves[:, 1:].T, self.frozen)
                if trial.advance(TRIAL_ITERATIONS):
                    trials.append(trial)
        best = max(trials, key=lambda trial: trial.log_likelihood, default=None)
        if best is None or not best.advance(FINAL_ITERATIONS):
            return None
        gain = (best.log_likelihood - logs.sum()) * self.weights[rows].mean()
        posterior = engine.posterior(best.trellis())
        smaller = posterior[:, posterior.sum(axis=0).argmin()].clip(0, 1)
        return Split(float(gain), state, rows, smaller)


def _divisions(initial: InitialResponsibilities, log_emissions: Floats) -> Iterator[Floats]:
    """(2, rows) ways to divide a state: by value, by random features, and by how well it fits."""
    weights = np.ones(len(log_emissions))
    yield initial.k_means(initial.moving_average(initial.features, 1), weights, 2, 4)
    yield initial.k_means(initial.random_features(), weights, 2)
    misfit = np.median(log_emissions) - np.maximum(log_emissions, -1e100)
    misfit = initial.moving_average(misfit[:, None], int(initial.rng.choice((0, 2, 8))))[:, 0]
    is_poor = misfit > min(misfit.max() / 2, 10 * np.median(np.abs(misfit)))
    yield np.array((~is_poor, is_poor), dtype=np.float64)


class _PartialEM:
    """Baum-Welch for two states on the rows of one, from a family and (2, 2) transition counts.

    It cannot be an `EMRun`, which encodes whole sequences. These rows are scattered, and already
    encoded: each holds its own lags and covariates, which encoding them again would get wrong.
    """

    def __init__(self, family: Emissions, values: Floats, counts: Floats, frozen: Frozen) -> None:
        self.family, self.values, self.counts, self.frozen = family, values, counts, frozen
        self.log_likelihood = -np.inf

    def trellis(self) -> engine.Trellis:
        counts = self.counts.reshape(2, 2) + 0.5
        transitions = DenseMatrix(counts / counts.sum(axis=1, keepdims=True)).weights(None)
        return engine.Trellis(
            np.array([0, len(self.values)]),
            np.log([0.5, 0.5]),
            transitions,
            lambda rows: self.family.log_likelihoods(self._at(rows)),
        )

    def _at(self, rows: Ints) -> Floats:
        return np.asarray(self.values.T.take(rows, axis=1).T)

    def advance(self, iterations: int) -> bool:
        """Iterate. Return whether the rows are possible, and neither state has collapsed."""
        for _ in range(iterations):
            family = self.family
            scores, _, self.counts, statistics, _ = engine.expected_counts(
                self.trellis(),
                None,
                lambda rows, w: self.family.sufficient_statistics(self._at(rows), w),
            )
            self.log_likelihood, self.family = scores[0], family.m_step(statistics, self.frozen)
        return self.log_likelihood > -np.inf and not family.diagnose(*statistics).collapsed.any()
