"""Initial models, each made by an M step from initial responsibilities (states, rows)."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING
from markovia.core.types import Floats, Ints
from markovia.data.sequences import sequence_weights
from markovia.emissions.base import Emissions
from markovia.emissions.composite.mixture import Mixture
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.learning.em.m_step import without_zeros
from markovia.learning.em.stack import can_stack, repeated
from markovia.learning.initialisation.responsibilities import InitialResponsibilities
from markovia.learning.initialisation.split_merge import SplitMerge
from markovia.learning.specification import ModelSpecification

MAX_RANDOM_SPLITS, MAX_SYMBOLS_REASSIGNED = 16, 24
AGREED_GAIN = 10
MAX_CELLS = 1 << 17
"""The responsibilities that one M step takes, of several starts."""


class Start(NamedTuple):
    """What an initial model is made from."""

    responsibilities: Floats
    has_noisy_transitions: bool = False


class Changes(NamedTuple):
    """Starts that split one state and merge two others, and what is expected of them."""

    starts: Iterator[Start]
    seems_to_gain: bool
    is_settled: bool
    """Whether every merger loses far more than any split gains."""
    is_complete: bool
    """Whether the model is of a kind whose local optima all show in its splits and mergers."""


class Initialiser:
    """Initial models for some data: from the data alone, or near a model fitted to it."""

    def __init__(
        self, specification: ModelSpecification, encoded: EncodedData, rng: np.random.Generator
    ) -> None:
        self.specification, self.encoded, self.rng = specification, encoded, rng
        data, self.n_states = encoded.data, len(specification.states)
        self.values = encoded.values_at(np.arange(data.n_steps))
        weights = sequence_weights(data)
        self.weights, family = np.repeat(weights, data.lengths), specification.template.emissions
        self.seen = self.weights * ~family.missing_rows(self.values)
        """(rows,) the weights, with 0 for a missing observation."""
        self.entry_weights = self.weights.copy()
        """(rows,) the weight of the transition into each row."""
        self.entry_weights[data.offsets[:-1]] = 0
        pooled, uniform = family, np.tile(self.weights, (self.n_states, 1)).T
        for _ in range(2):  # Sufficient statistics are centred on the current parameters.
            pooled = pooled.reestimated(self.values, uniform)
        self.pooled = without_zeros(pooled, family, 1e-9)
        """The family with every state fitted to all the data."""
        self.initial = InitialResponsibilities(data.offsets, self.pooled.features(self.values), rng)
        self._last: SplitMerge | None = None
        self.is_left_to_right = self.n_states > 1 and not np.tril(specification.allowed, -1).any()

    def from_data(self, first: int, count: int) -> Iterator[Start]:
        """Starts numbered from `first`. Start 0 is the usual one: k-means, or equal segments."""
        initial, n_states = self.initial, self.n_states
        for index in range(first, first + count):
            if self.is_left_to_right:
                proportions = self.rng.dirichlet(np.full(n_states, 4 if index else 1e9))
                yield Start(initial.segments(proportions))
            else:
                points = initial.random_features() if index else initial.features
                rounds = 0 if index % 2 else 4
                yield Start(initial.k_means(points, self.seen, n_states, rounds))

    def changes(self, model: HMM, is_agreed: bool) -> Changes:
        """The most promising splits and mergers. `is_agreed` if most starts reached the model."""
        if has_fixed_states(family := model.emissions) or family.memory:
            return Changes(iter(()), False, False, False)
        split_merge, operator = self._split_merge(model), model.operator
        # Symbols, components, memory and constraints make local optima that no split shows.
        is_plain = not (isinstance(family, Categorical) or family.parts() or model.covariates)
        is_plain &= operator.n_distributions == self.n_states and operator.state_of is None
        is_plain &= bool(self.specification.allowed.all()) and self.encoded.known is None
        is_plain &= self.specification.start is None and not self.specification.constraints
        if is_plain and is_agreed and split_merge.cannot_gain(AGREED_GAIN):
            return Changes(iter(()), False, True, True)
        splits = split_merge.splits()
        is_settled = bool(splits) and split_merge.cannot_gain(splits[0].gain)
        seems_to_gain = bool(splits) and splits[0].gain > split_merge.mergers[0].loss
        return Changes(
            map(Start, split_merge.proposals(splits)), seems_to_gain, is_settled, is_plain
        )

    def perturbed(self, model: HMM) -> Iterator[Start]:
        """Starts that differ from a fitted model at random, in ways that EM would never find."""
        split_merge, family = self._split_merge(model), model.emissions
        posterior = split_merge.posterior
        yield from map(Start, self._random_splits(split_merge.similar_pairs, posterior))
        if isinstance(family, Categorical):
            yield from map(Start, self._symbols_reassigned(family, posterior))
        if isinstance(family, Mixture):
            yield from map(Start, self._components_reassigned(family, posterior))
        for _ in range(min(2 * self.n_states - 4, 8)):
            yield Start(posterior, has_noisy_transitions=True)

    def _split_merge(self, model: HMM) -> SplitMerge:
        if self._last is None or self._last.family is not model.emissions:
            posterior = np.ascontiguousarray(engine.posterior(self.encoded.trellis(model)).T)
            self._last = SplitMerge(model.emissions, self.values, self.seen, posterior, self.rng)
        return self._last

    def _random_splits(self, pairs: Ints, posterior: Floats) -> Iterator[Floats]:
        """Two similar states become one, and another becomes two."""
        for state in self.rng.permutation(2 * self.n_states)[:MAX_RANDOM_SPLITS] // 2:
            freed, kept = pairs[int(len(pairs) * self.rng.random() ** 5)]
            split = kept if state == freed else state
            changed = posterior.copy()
            changed[kept] += changed[freed]
            changed[freed] = 0
            changed[[freed, split]] = self.initial.random_split(changed, split, self.seen)
            yield changed

    def _symbols_reassigned(self, family: Categorical, posterior: Floats) -> Iterator[Floats]:
        """EM never takes a symbol from a state that has nearly all of it. Give it to another."""
        counts = family.probabilities * (posterior @ self.seen)[:, None]
        states, main_states = np.arange(self.n_states)[:, None], counts.argmax(axis=0)
        is_locked = counts.max(axis=0) > 0.7 * counts.sum(axis=0)
        is_locked &= counts.max(axis=0) < 0.9 * counts.sum(axis=1)[main_states]
        choices = np.argwhere(is_locked & (states != main_states))
        for state, symbol in self.rng.permutation(choices)[:MAX_SYMBOLS_REASSIGNED]:
            yield np.where(self.values[:, 0] == symbol, states == state, posterior)

    def _components_reassigned(self, family: Mixture, posterior: Floats) -> Iterator[Floats]:
        """A component goes to the state that most often lies next to its rows."""
        logs = family.components.log_likelihoods(self.values).T.reshape(*family.weights.shape, -1)
        is_best = logs.argmax(axis=1)[:, None] == np.arange(family.weights.shape[1])[:, None]
        by_component = posterior[:, None] * is_best
        adjacency = by_component @ (np.roll(posterior, 1, 1) + np.roll(posterior, -1, 1)).T
        adjacency /= np.maximum(adjacency.sum(axis=2, keepdims=True), 1e-300)
        adjacency[np.arange(self.n_states), :, np.arange(self.n_states)] = 0
        for index in np.argsort(-adjacency, axis=None)[: self.n_states]:
            old_state, component, new_state = np.unravel_index(index, adjacency.shape)
            changed = posterior.copy()
            changed[old_state] -= by_component[old_state, component]
            changed[new_state] += by_component[old_state, component]
            yield changed
        # Every start divides each state's rows among its components afresh.
        yield from [posterior] * 2 * family.weights.shape[1]

    def rows(self, starts: Iterable[Start]) -> Floats:
        """The `flattened` initial models. As many as the cache holds share an M step."""
        size = MAX_CELLS // (self.n_states * len(self.values)) if can_stack(self.pooled) else 1
        starts, rows = iter(starts), []
        while some := list(islice(starts, max(size, 1))):
            responsibilities, are_noisy = zip(*some, strict=True)
            rows.append(self._rows(np.array(responsibilities), are_noisy))
        return np.concatenate(rows) if rows else np.empty((0, 0))

    def _rows(self, responsibilities: Floats, are_noisy: tuple[bool, ...]) -> Floats:
        """The M step, with the known states put in, and smoothed so that nothing is impossible."""
        n_states, is_left_to_right = self.n_states, self.is_left_to_right
        if is_left_to_right:
            times = responsibilities @ self.initial.times / (responsibilities.sum(axis=2) + 1e-300)
            responsibilities = np.take_along_axis(responsibilities, times.argsort()[..., None], 1)
        if (known := self.encoded.known) is not None:
            is_known = np.arange(n_states)[:, None] == known
            # A few labelled rows say more of their state than any clustering does.
            ratios = is_known @ self.seen / np.maximum(responsibilities @ self.seen, 1e-300)
            scales = np.where((ratios > 0) & (not is_left_to_right), ratios / 4, 1).clip(max=1)
            scaled = responsibilities * scales[..., None]
            responsibilities = np.where(known == MISSING, scaled, is_known)
        entered = responsibilities * self.entry_weights
        counts = responsibilities[..., :-1] @ entered[..., 1:].mT
        departures = counts.sum(axis=2, keepdims=True)
        usual = departures.sum(axis=1, keepdims=True) / n_states
        counts += (0.01 * usual + 0.02 * departures + 1e-300) / n_states
        for at in np.flatnonzero(are_noisy):
            noise = self.rng.dirichlet(np.full(n_states, 0.6), n_states) / 5 + np.eye(n_states)
            counts[at] += noise * departures[at] * self.initial.choice(1, 8, 60) / 2
        return self.specification.rows(self._family(responsibilities), counts)

    def _family(self, responsibilities: Floats) -> Emissions:
        """A stack of emissions in which nothing is impossible, and no state has collapsed."""
        pooled, sizes = repeated(self.pooled, len(responsibilities)), responsibilities @ self.seen
        weights = (responsibilities * self.weights).reshape(pooled.n_states, -1)
        family = pooled.initialised(self.values, weights.T, self.initial.k_means)
        is_degenerate = (sizes < (total := sizes.sum(axis=1, keepdims=True)) * 1e-6).ravel()
        if type(family).diagnose is not Emissions.diagnose:
            statistics = family.sufficient_statistics(self.values, weights.T)
            is_degenerate |= family.diagnose(*statistics).collapsed
        if is_degenerate.any():  # Only then, since a distant state's rows would swamp a narrow one.
            smoothing = is_degenerate * (0.003 / self.n_states + 0.01 * sizes / total).ravel()
            weights += smoothing[:, None] * self.weights
            family = pooled.initialised(self.values, weights.T, self.initial.k_means)
        return without_zeros(family, pooled, 0.003 + 0.01 * self.rng.random())
