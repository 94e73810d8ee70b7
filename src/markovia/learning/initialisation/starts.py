"""Starting models, each estimated from a guess at the states."""

from collections.abc import Iterator

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING
from markovia.core.types import Floats, Ints
from markovia.emissions.base import Emissions
from markovia.emissions.composite.mixture import Mixture
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.log_densities import has_fixed_states
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.learning.em.m_step import softened
from markovia.learning.initialisation.responsibilities import Guesses
from markovia.learning.initialisation.split_merge import SplitMerge
from markovia.learning.specification import ModelSpecification

MAX_RANDOM_SPLITS, MAX_SYMBOLS_MOVED = 16, 24


class Starts:
    """Fresh starts for some data, and starts near a model that has been fitted to it."""

    def __init__(
        self, blueprint: ModelSpecification, observed: EncodedData, rng: np.random.Generator
    ) -> None:
        self.blueprint, self.observed, self.rng = blueprint, observed, rng
        data, self.n_states = observed.data, len(blueprint.states)
        self.values = observed.values_at(np.arange(data.n_steps))
        weights = np.ones(data.n_sequences) if data.weights is None else data.weights
        self.weights = np.repeat(weights, data.lengths)
        self.pooled = blueprint.template.emissions
        """The family with every state fitted to all the data."""
        self.seen = self.weights * ~self.pooled.missing_rows(self.values)
        self.follows = self.weights.copy()
        """(rows,) the weight of the move into each row."""
        self.follows[data.offsets[:-1]] = 0
        alike = np.tile(self.weights, (self.n_states, 1)).T
        for _ in range(2):  # Statistics are taken about the present parameters.
            self.pooled = self.pooled.updated(self.pooled.summarise(self.values, alike), {})
        self.pooled = softened(self.pooled, blueprint.template.emissions, 1e-9)
        self.guesses = Guesses(data.offsets, self.pooled.features(self.values), rng)

    def fresh(self, indices: range) -> Iterator[HMM]:
        """From the data alone. Start 0 is the most conventional."""
        guesses, states = self.guesses, self.n_states
        for index in indices:
            if self.blueprint.is_left_to_right:
                guess = guesses.in_turn(self.rng.dirichlet(np.full(states, 4 if index else 1e9)))
            else:
                view = guesses.any_view() if index else guesses.features
                guess = guesses.clusters(view, self.seen, states, 0 if index % 2 else 4)
            yield self._model(guess)

    def _changes_to(self, model: HMM) -> SplitMerge:
        guess = np.ascontiguousarray(engine.posterior(self.observed.trellis(model)).T)
        return SplitMerge(model.emissions, self.values, self.seen, guess, self.rng)

    def split_and_merged(self, model: HMM) -> Iterator[HMM] | None:
        """Starts with the splits and mergers that promise most. None if no change can pay."""
        if has_fixed_states(family := model.emissions):
            return iter(())
        changes = self._changes_to(model)
        # Symbols, components, memory and constraints make local optima that no split shows.
        is_plain = not (isinstance(family, Categorical) or family.parts() or model.covariates)
        is_plain &= (
            model.operator.n_distributions == self.n_states and model.operator.state_of is None
        )
        is_plain &= bool(self.blueprint.allowed.all()) and self.observed.known is None
        if is_plain and self.blueprint.start is None and changes.is_settled:
            return None
        return map(self._model, changes.proposals())

    def near(self, model: HMM) -> Iterator[HMM]:
        """Starts that differ from a fitted model at random, in ways that EM would never find."""
        changes = self._changes_to(model)
        guess = changes.responsibilities
        yield from map(self._model, self._merged_and_split(changes.similar_pairs(), guess))
        if isinstance(model.emissions, Categorical):
            yield from map(self._model, self._with_a_symbol_moved(model.emissions, guess))
        if isinstance(model.emissions, Mixture):
            yield from map(self._model, self._with_a_component_moved(model.emissions, guess))
        for _ in range(min(2 * self.n_states - 4, 8)):
            yield self._model(guess, shaken=True)

    def _merged_and_split(self, pairs: Ints, guess: Floats) -> Iterator[Floats]:
        """Two similar states become one, and another becomes two."""
        for split in self.rng.permutation(2 * self.n_states)[:MAX_RANDOM_SPLITS] // 2:
            freed, keeper = pairs[int(len(pairs) * self.rng.random() ** 5)]
            halved = keeper if split == freed else split
            changed = guess.copy()
            changed[keeper] += changed[freed]
            changed[freed] = 0
            changed[[freed, halved]] = self.guesses.halves(changed, halved, self.seen)
            yield changed

    def _with_a_symbol_moved(self, family: Categorical, guess: Floats) -> Iterator[Floats]:
        """A symbol that one state has nearly to itself is locked there. Give it to another."""
        counts = family.probabilities * (guess @ self.seen)[:, None]
        owners = counts.argmax(axis=0)
        locked = counts.max(axis=0) > 0.7 * counts.sum(axis=0)
        locked &= counts.max(axis=0) < 0.9 * counts.sum(axis=1)[owners]
        moves = np.argwhere(locked & (np.arange(self.n_states)[:, None] != owners))
        for state, symbol in self.rng.permutation(moves)[:MAX_SYMBOLS_MOVED]:
            taken = np.arange(self.n_states)[:, None] == state
            yield np.where(self.values[:, 0] == symbol, taken, guess)

    def _with_a_component_moved(self, family: Mixture, guess: Floats) -> Iterator[Floats]:
        """A component goes to the state that most often lies next to its rows."""
        logs = family.components.log_likelihoods(self.values).T.reshape(*family.weights.shape, -1)
        best = logs.argmax(axis=1)[:, None] == np.arange(family.weights.shape[1])[:, None]
        held = guess[:, None] * best
        beside = held @ (np.roll(guess, 1, axis=1) + np.roll(guess, -1, axis=1)).T
        beside /= np.maximum(beside.sum(axis=2, keepdims=True), 1e-300)
        beside[np.arange(self.n_states), :, np.arange(self.n_states)] = 0
        for place in np.argsort(-beside, axis=None)[: self.n_states]:
            giver, component, taker = np.unravel_index(place, beside.shape)
            changed = guess.copy()
            changed[giver] -= held[giver, component]
            changed[taker] += held[giver, component]
            yield changed
        # Every start divides each state's rows among its components afresh.
        yield from [guess] * 2 * family.weights.shape[1]

    def _estimated(self, guess: Floats) -> Emissions:
        """A family in which nothing is impossible, and no state has collapsed."""

        def started(weights: Floats) -> Emissions:
            return self.pooled.started(self.values, weights.T, self.guesses.as_clusters)

        sizes, weights = guess @ self.seen, guess * self.weights
        family = started(weights)
        summary = family.summarise(self.values, weights.T)
        is_thin = family.diagnose(*summary).collapsed | (sizes < sizes.sum() * 1e-6)
        if is_thin.any():  # Only then, since a distant state's rows would swamp a narrow one.
            blur = is_thin * (0.003 * sizes.mean() + 0.01 * sizes) / sizes.sum()
            family = started(weights + blur[:, None] * self.weights)
        return softened(family, self.pooled, 0.003 + 0.01 * self.rng.random())

    def _model(self, guess: Floats, shaken: bool = False) -> HMM:
        count = self.n_states
        if self.blueprint.is_left_to_right:
            guess = guess[(guess @ self.guesses.progress / (guess.sum(axis=1) + 1e-300)).argsort()]
        if (known := self.observed.known) is not None:
            is_known = np.arange(count)[:, None] == known
            # A few labelled rows say more of their state than any guess does.
            trust = is_known @ self.seen / np.maximum(guess @ self.seen, 1e-300)
            trust = np.where((trust > 0) & (not self.blueprint.is_left_to_right), trust / 4, 1)
            guess = np.where(known == MISSING, guess * trust.clip(max=1)[:, None], is_known)
        # Every transition gets a little weight, so that none starts out impossible.
        moves = (guess[:, :-1] * self.follows[1:]) @ guess[:, 1:].T
        totals = moves.sum(axis=1, keepdims=True)
        moves += (0.01 * totals.mean() + 0.02 * totals + 1e-300) / count
        if shaken:
            strays = self.rng.dirichlet(np.full(count, 0.6), count) / 5 + np.eye(count)
            moves += strays * totals * self.rng.choice((0.5, 4, 30))
        return self.blueprint.model(self._estimated(guess), np.ones(count), moves)
