"""Split-and-merge EM (Ueda, Nakano, Ghahramani and Hinton, 2000), for the states of an HMM.

At a poor local optimum two states share what one could explain, and another holds what needs two.
The loss from each merger and the gain from each split are estimated without a pass of full EM.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from markovia import engine
from markovia.core.parameters import Frozen
from markovia.core.types import Floats, Ints
from markovia.emissions.base import Clusters, Emissions
from markovia.learning.initialisation.responsibilities import Guesses
from markovia.transitions.matrix import DenseMatrix

TRIAL_ITERATIONS, FINAL_ITERATIONS = 2, 6
"""Of partial EM: for each way to divide a state, and then for the best way."""
N_SINGLE = 3
"""The best changes are each tried alone, even if they seem to lose."""
MAX_RANKED = 64
"""The best mergers, and the best splits, that are paired with each other."""
MIN_ROWS = 6
MARGIN, MIN_GAIN = 4, 10
"""How far a split's gain may be underestimated, and the least that it is taken to be."""


class Merger(NamedTuple):
    loss: float
    keeper: int
    freed: int


class Split(NamedTuple):
    gain: float
    state: int
    rows: Ints
    shares: Floats
    """(len(rows),) the responsibility of the new state for each."""


class SplitMerge:
    """Changes to the `responsibilities` (states, rows) of a fitted family for encoded `values`."""

    def __init__(
        self,
        family: Emissions,
        values: Floats,
        weights: Floats,
        responsibilities: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.family, self.values, self.weights, self.rng = family, values, weights, rng
        self.responsibilities, self.logs = responsibilities, family.log_likelihoods(values).T
        parameters = family.own_parameters()
        self.shared: Frozen = {n: np.ones(parameters[n].shape, bool) for n in family.shared()}

    def similar_pairs(self) -> Ints:
        """(pairs, 2) all pairs of states, first those that best explain each other's rows."""
        relative = np.maximum(self.logs - self.logs.max(axis=0), -30)
        explained = (self.responsibilities * self.weights) @ relative.T
        losses = explained.diagonal()[:, None] - explained
        pairs = np.argwhere(np.triu(np.ones_like(losses), 1))
        order = np.minimum(losses, losses.T)[tuple(pairs.T)].argsort(kind="stable")
        return np.asarray(pairs[order])

    @property
    def is_settled(self) -> bool:
        """Whether every merger loses so much more than any split gains that no change can pay."""
        gain = max((split.gain for split in self._splits), default=np.inf)
        return self._mergers[0].loss > MARGIN * max(gain, MIN_GAIN)

    def proposals(self) -> Iterator[Floats]:
        """New responsibilities: with all the changes that seem to pay, with half, and with one."""
        mergers, splits = self._mergers[:MAX_RANKED], self._splits[:MAX_RANKED]
        changes = sorted(
            ((m, s) for m in mergers for s in splits if s.state not in (m.keeper, m.freed)),
            key=lambda change: change[0].loss - change[1].gain,
        )
        together, touched = [], set[int]()
        for merger, split in changes:
            states = {merger.keeper, merger.freed, split.state}
            if split.gain > merger.loss and touched.isdisjoint(states):
                together.append((merger, split))
                touched |= states
        for count in {len(together), len(together) // 2} - {0, 1}:
            yield self._changed(together[:count])
        for change in changes[:N_SINGLE]:
            yield self._changed([change])
        # A state that is all but empty can take part of the very state that absorbs it.
        for split in splits[:1]:
            for merger in [m for m in mergers if m.keeper == split.state][:1]:
                yield self._changed([(merger, split)])

    def _changed(self, changes: list[tuple[Merger, Split]]) -> Floats:
        changed = self.responsibilities.copy()
        for merger, split in changes:
            changed[merger.keeper] += changed[merger.freed]
            changed[merger.freed] = 0
            changed[:, split.rows] *= 1 - split.shares
            changed[merger.freed, split.rows] = split.shares
        return changed

    @cached_property
    def _mergers(self) -> list[Merger]:
        """Each row is scored again, with what its neighbours say of its state held as it is."""
        shares, logs = self.responsibilities, self.logs
        pairs, sizes = self.similar_pairs()[: len(shares)], shares @ self.weights
        keepers, freed = np.where(np.diff(sizes[pairs]) > 0, pairs[:, ::-1], pairs).T
        both = shares[keepers] + shares[freed]
        merged = self.family.reordered(keepers)
        for _ in range(merged.rounds):
            summary = merged.summarise(self.values, (both * self.weights).T)
            merged = merged.updated(summary, self.shared)
        new, ratios = merged.log_likelihoods(self.values).T, np.maximum(1 - both, 1e-300)
        for old in (keepers, freed):
            ratios += shares[old] * np.exp(np.minimum(new - np.maximum(logs[old], -1e300), 300))
        losses = -np.log(ratios) @ self.weights
        return sorted(map(Merger, losses.tolist(), keepers.tolist(), freed.tolist()))

    @cached_property
    def _splits(self) -> list[Split]:
        # Drawn, not the likeliest, so that where states overlap neither loses its tail.
        cumulative = self.responsibilities.cumsum(axis=0)[:-1]
        drawn = (cumulative < self.rng.random(len(self.values))).sum(axis=0)
        splits = []
        for state in range(self.family.n_states):
            rows = np.flatnonzero((drawn == state) & (self.weights > 0))
            if len(rows) >= MIN_ROWS and (split := self._split(state, rows)):
                splits.append(split)
        return sorted(splits, key=lambda split: -split.gain)

    def _split(self, state: int, rows: Ints) -> Split | None:
        """The best model of two states for the rows of one, taken in their order."""
        values, logs = np.asfortranarray(self.values[rows]), self.logs[state, rows]
        twins = self.family.reordered(np.array([state, state]))
        guesses = Guesses(np.array([0, len(rows)]), twins.features(values), self.rng)
        trials = [
            PartialEM(twins, values, halves, guesses.as_clusters, self.shared)
            for halves in _divisions(guesses, logs)
            if halves.sum(axis=1).min() >= 1
        ]
        trials = [trial for trial in trials if trial.advance(TRIAL_ITERATIONS)]
        best = max(trials, key=lambda trial: trial.log_likelihood, default=None)
        if best is None or not best.advance(FINAL_ITERATIONS):
            return None
        gain = (best.log_likelihood - logs.sum()) * self.weights[rows].mean()
        return Split(float(gain), state, rows, best.smaller_share())


def _divisions(guesses: Guesses, logs: Floats) -> Iterator[Floats]:
    """(2, rows) ways to divide a state: by value, by a random view, and by how well it fits."""
    alike = np.ones(len(logs))
    yield guesses.clusters(guesses.averaged(guesses.features, 1), alike, 2, 4)
    yield guesses.clusters(guesses.any_view(), alike, 2, 2)
    shortfalls = np.median(logs) - np.maximum(logs, -1e100)
    shortfalls = guesses.averaged(shortfalls[:, None], int(guesses.rng.choice((0, 2, 8))))[:, 0]
    is_poor = shortfalls > min(shortfalls.max() / 2, 10 * np.median(np.abs(shortfalls)))
    yield np.array((~is_poor, is_poor), dtype=np.float64)


class PartialEM:
    """Baum-Welch for two states on encoded `values`, from their responsibilities `halves`."""

    def __init__(
        self, twins: Emissions, values: Floats, halves: Floats, clusters: Clusters, frozen: Frozen
    ) -> None:
        self.values, self.frozen, self.log_likelihood = values, frozen, -np.inf
        halves = halves + 1e-3 * halves.mean(axis=1, keepdims=True)
        self.family = twins.started(values, halves.T, clusters)
        self.counts = halves[:, :-1] @ halves[:, 1:].T

    def _trellis(self) -> engine.Trellis:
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
        """Whether neither state has collapsed by then."""
        for _ in range(iterations):
            family = self.family
            totals, _, self.counts, summary = engine.expected_counts(
                self._trellis(), None, lambda rows, own: self.family.summarise(self._at(rows), own)
            )
            self.log_likelihood, self.family = totals[0], family.updated(summary, self.frozen)
        return self.log_likelihood > -np.inf and not family.diagnose(*summary).collapsed.any()

    def smaller_share(self) -> Floats:
        """(rows,) the posterior probability of the state that has fewer."""
        posterior = engine.posterior(self._trellis())
        return np.asarray(posterior[:, posterior.sum(axis=0).argmin()].clip(0, 1))
