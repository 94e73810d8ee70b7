"""Split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000), for the states of an HMM.

At a poor local optimum two states share what one could explain, and another holds what needs two.
The loss from each merger and the gain from each split are estimated without a pass of full EM.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from markovia.core.parameters import Frozen
from markovia.core.types import Floats, Ints
from markovia.emissions.base import Emissions
from markovia.inference.stack import StackedData
from markovia.learning.initialisation.responsibilities import InitialResponsibilities

TRIAL_ITERATIONS, FINAL_ITERATIONS = 2, 6
"""Of partial EM: for each way to divide a state, and then for the best way."""
N_SINGLE = 3
"""The best changes are each tried alone, even if they seem to lose."""
MAX_K = 64
"""The best mergers, and the best splits, that are paired with each other."""
MIN_ROWS, N_DIVISIONS = 6, 3
MAX_CELLS = 1 << 15
"""States times their values. Those that are split together score each other's rows in vain."""
MARGIN, MIN_GAIN = 3, 5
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
        if family.memory:
            self.log_emissions = self.log_emissions[family.steady_histories]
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
        states[self.weights <= 0] = -1
        splits, group = list[Split](), dict[int, Ints]()
        for state in range(self.family.n_states):
            if len(rows := np.flatnonzero(states == state)) >= MIN_ROWS:
                group[state] = rows
            size = len(group) * sum(map(len, group.values())) * self.values.shape[1]
            if group and (size > MAX_CELLS or state == self.family.n_states - 1):
                splits, group = splits + self._splits(group), {}
        return sorted(splits, key=lambda split: -split.gain)

    def cannot_gain(self, gain: float) -> bool:
        """Whether every merger loses far more than a split with this estimated gain can win."""
        return self.mergers[0].loss > MARGIN * max(gain, MIN_GAIN)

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

    def _splits(self, rows_of: dict[int, Ints]) -> list[Split]:
        """The best model of two states for the rows of each of these, taken in their order.

        It is Baum-Welch on a stack, but no `EMRuns`, which encodes whole sequences. These rows are
        scattered, and already encoded: each holds its own lags and covariates.
        """
        states, offsets = np.array(list(rows_of)), np.cumsum([0, *map(len, rows_of.values())])
        values = self.values[np.concatenate(list(rows_of.values()))]
        data = StackedData(values, offsets, len(states), distinct=np.arange(len(values)))
        values = data.tables[0].T
        weights = np.zeros((N_DIVISIONS * len(states), 2, len(values)))
        sets: list[int] = []
        for at, (state, rows) in enumerate(rows_of.items()):
            own = slice(*offsets[at : at + 2])
            features = self.family.features(values[own])
            initial = InitialResponsibilities(np.array([0, len(rows)]), features, self.rng)
            for halves in _divisions(initial, self.log_emissions[state, rows]):
                if min(sizes := halves.sum(axis=1)) >= 1:
                    weights[len(sets), :, own] = halves + sizes[:, None] * (1e-3 / len(rows))
                    sets.append(at)
        if not len(weights := weights[: len(sets)]):
            return []
        family = self.family.reordered(states[sets].repeat(2))
        by_state = weights.reshape(family.n_states, -1).T
        family = family.initialised(values, by_state, initial.k_means)
        trials = _PartialEM(data, family, weights[..., :-1] @ weights[..., 1:].mT, np.array(sets))
        scores = trials.advance(TRIAL_ITERATIONS, self.frozen)
        best = {sets[at]: at for at in scores.argsort(kind="stable") if scores[at] > -np.inf}
        if not best:
            return []
        trials = trials.only(np.array(list(best.values())))
        scores, splits = trials.advance(FINAL_ITERATIONS, self.frozen), []
        for at, score, pair in zip(best, scores, trials.posteriors(), strict=True):
            if score > -np.inf:
                state, pair = int(states[at]), pair[:, : offsets[at + 1] - offsets[at]]
                rows, smaller = rows_of[state], pair[pair.sum(axis=1).argmin()].clip(0, 1)
                gain = (score - self.log_emissions[state, rows].sum()) * self.weights[rows].mean()
                splits.append(Split(float(gain), state, rows, smaller))
        return splits


def _divisions(initial: InitialResponsibilities, log_emissions: Floats) -> Iterator[Floats]:
    """(2, rows) ways to divide a state: by value, by random features, and by how well it fits."""
    weights = np.ones(len(log_emissions))
    yield initial.k_means(initial.moving_average(initial.features, 1), weights, 2, 4)
    yield initial.k_means(initial.random_features(), weights, 2)
    misfit = np.median(log_emissions) - np.maximum(log_emissions, -1e100)
    misfit = initial.moving_average(misfit[:, None], initial.choice(0, 2, 8))[:, 0]
    is_poor = misfit > min(misfit.max() / 2, 10 * np.median(np.abs(misfit)))
    yield np.array((~is_poor, is_poor), dtype=np.float64)


class _PartialEM:
    """Models of two states, from a stack's family and transition counts (models, 2, 2)."""

    def __init__(self, data: StackedData, family: Emissions, counts: Floats, sets: Ints) -> None:
        self.data, self.family, self.counts, self.sets = data, family, counts, sets

    def only(self, models: Ints) -> "_PartialEM":
        family = self.family.reordered((2 * models[:, None] + (0, 1)).ravel())
        return _PartialEM(self.data, family, self.counts[models], self.sets[models])

    def _log_chains(self) -> Floats:
        chains = np.full((len(self.sets), 3, 2), 0.5)
        chains[:, 1:] += self.counts
        return np.asarray(np.log(chains / chains.sum(axis=2, keepdims=True)))

    def advance(self, iterations: int, frozen: Frozen) -> Floats:
        """Iterate. Return the log-likelihoods, with minus infinity where a state has collapsed."""
        for _ in range(iterations):
            family = self.family
            scores, chains, statistics = self.data.e_step(family, self._log_chains(), self.sets)
            self.counts, self.family = chains[:, 1:], family.m_step(statistics, frozen)
        has_collapsed = family.diagnose(*statistics).collapsed.reshape(-1, 2).any(axis=1)
        return np.where(has_collapsed, -np.inf, scores)

    def posteriors(self) -> Floats:
        """(models, 2, rows)"""
        return self.data.posteriors(self.family, self._log_chains(), self.sets)
