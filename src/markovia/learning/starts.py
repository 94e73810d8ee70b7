"""Starting models. Each is made from a guess at how much of every row belongs to each state."""

from functools import cached_property

import numpy as np

from markovia import engine
from markovia.core.labels import MISSING
from markovia.core.types import Floats, Ints
from markovia.hmm.model import HMM
from markovia.hmm.observed import Observed
from markovia.learning.blueprint import Blueprint


class Starts:
    """Fresh starts for some data, and starts that rearrange the states of a fitted model.

    Guesses are arrays (states, rows).
    """

    def __init__(self, blueprint: Blueprint, observed: Observed, rng: np.random.Generator) -> None:
        self.blueprint, self.observed, self.rng = blueprint, observed, rng
        data = observed.data
        self.n_states, self.n_rows = len(blueprint.states), data.n_steps
        self.values = observed.values_at(np.arange(self.n_rows))
        self.begins, self.ends = (
            np.repeat(each, data.lengths) for each in (data.offsets[:-1], data.offsets[1:])
        )
        self.weights = (
            np.ones(self.n_rows) if data.weights is None else np.repeat(data.weights, data.lengths)
        )
        self.seen = self.weights * ~blueprint.template.emissions.missing_rows(self.values)
        self.follows = self.weights[1:] * (self.begins[1:] < np.arange(1, self.n_rows))
        self._views: dict[tuple[int, bool], Floats] = {}
        # Two steps, since statistics are taken about the present parameters.
        self.pooled = blueprint.template.emissions
        for _ in range(2):
            self.pooled = self._estimated(np.ones((self.n_states, self.n_rows)))

    def _estimated(self, guess: Floats):
        return self.pooled.updated(self.pooled.summarise(self.values, (guess * self.weights).T), {})

    @cached_property
    def _features(self) -> Floats:
        return self.pooled.features(self.values)

    def _view(self, reach: int, spread: bool) -> Floats:
        """(rows, any) features averaged over `reach` steps either way; or their distances from 0."""
        if (reach, spread) not in self._views:
            points = np.abs(self._features) if spread else self._features
            if reach:
                rows = np.arange(self.n_rows)
                first, stop = (
                    np.maximum(rows - reach, self.begins),
                    np.minimum(rows + reach + 1, self.ends),
                )
                sums = np.vstack((np.zeros(points.shape[1]), points.cumsum(axis=0)))
                points = (sums[stop] - sums[first]) / (stop - first)[:, None]
            self._views[reach, spread] = points
        return self._views[reach, spread]

    def _any_view(self) -> Floats:
        longest = min(int((self.ends - self.begins).max()), self.n_rows // self.n_states)
        reaches = [0, 0, 0, *(4**power for power in range(6) if 4**power <= longest // 4)]
        return self._view(int(self.rng.choice(reaches)), self.rng.random() < 0.2)

    def _pick(self, weights: Floats, count: int = 1) -> Ints:
        cumulative = weights.cumsum()
        found = cumulative.searchsorted(self.rng.random(count) * cumulative[-1], "right")
        return np.minimum(found, len(weights) - 1)

    def _clusters(self, points: Floats, weights: Floats, count: int, rounds: int) -> Floats:
        """(count, rows) memberships by k-means, from centres that are far apart."""
        if len(points) > 2000:
            some = points[self._pick(weights, 2000)]
            weights = np.ones(2000)
        else:
            some = points
        norms = (some**2).sum(axis=1)
        centres, nearest = some[self._pick(weights)], np.full(len(some), np.inf)
        for _ in range(count - 1):
            nearest = np.minimum(nearest, ((some - centres[-1]) ** 2).sum(axis=1))
            options = some[self._pick(weights * nearest, 1 + rounds)]
            distances = norms + (options**2).sum(axis=1)[:, None] - 2 * options @ some.T
            centres = np.vstack(
                (centres, options[(np.minimum(distances, nearest) @ weights).argmin()])
            )
        for _ in range(rounds):
            members = _nearest(centres, some) * weights
            sizes = members.sum(axis=1, keepdims=True)
            centres = np.divide(members @ some, sizes, out=centres, where=sizes > 0)
        return _nearest(centres, points)

    def _in_turn(self, shares: Floats) -> Floats:
        """Each sequence passes through the states in order, giving each about its share."""
        progress = (np.arange(self.n_rows) - self.begins + 0.5) / (self.ends - self.begins)
        stages = shares.cumsum()[:-1].searchsorted(progress)
        return (np.arange(len(shares))[:, None] == stages).astype(float)

    def fresh(self, index: int) -> HMM:
        """The `index`-th start from the data alone."""
        count = self.n_states
        if self.blueprint.is_one_way:
            return self._model(
                self._in_turn(self.rng.dirichlet(np.full(count, 4.0 if index else 1e9)))
            )
        view = self._any_view() if index else self._view(0, False)
        return self._model(self._clusters(view, self.seen, count, 0 if index % 2 else 4))

    def _halves(self, guess: Floats, state: int) -> Floats:
        """(2, rows) a state's rows in two parts: by value, by time, or by the states about them."""
        own, kind = guess[state], self.rng.random()
        if kind < 0.55:
            points = self._any_view()
        elif kind < 0.85:
            points = np.roll(guess, self.rng.choice((-1, 1)), axis=1).T
        else:
            points = ((np.arange(self.n_rows) - self.begins) / (self.ends - self.begins))[:, None]
        return own * self._clusters(points, own * self.seen + 1e-300, 2, int(self.rng.integers(3)))

    def rearrangements(self, model: HMM, count: int) -> list[HMM]:
        """Starts in which one state of `model` joins another, and takes half of a third."""
        guess = np.ascontiguousarray(engine.posterior(self.observed.trellis(model)).T)
        logs = model.emissions.evidence(self.values)
        explained = (guess * self.seen) @ np.maximum(logs - logs.max(axis=1, keepdims=True), -30)
        losses = explained.diagonal()[:, None] - explained
        firsts, seconds = np.triu_indices(self.n_states, 1)
        cheapest = np.minimum(losses, losses.T)[firsts, seconds].argsort(kind="stable")
        found = []
        for split in np.resize(self.rng.permutation(self.n_states), count):
            pair = cheapest[int(len(cheapest) * self.rng.random() ** 3)] if self.rng.random() < .6 else cheapest[0]
            freed, keeper = firsts[pair], seconds[pair]
            split = keeper if split == freed else split
            changed = guess.copy()
            changed[keeper] += changed[freed]
            changed[freed] = 0
            changed[[freed, split]] = self._halves(changed, split)
            found.append(self._model(changed))
        return found

    def _model(self, guess: Floats) -> HMM:
        if (known := self.observed.known) is not None:
            is_known = np.arange(self.n_states)[:, None] == known
            # A few labelled rows say more of their state than any guess does.
            trust = is_known @ self.seen / np.maximum(guess @ self.seen, 1e-300)
            trust = np.where((trust > 0) & ~self.blueprint.is_one_way, trust / 4, 1).clip(max=1)
            guess = np.where(known == MISSING, guess * trust[:, None], is_known)
        # Every state gets a little of every row, so that nothing starts out impossible.
        blur = (0.3 + 0.01 * (guess @ self.seen) * self.rng.random()) / max(self.seen.sum(), 1e-300)
        moves = (guess[:, :-1] * self.follows) @ guess[:, 1:].T
        moves += (0.5 + 0.02 * moves.sum(axis=1, keepdims=True)) / self.n_states
        emissions = self._estimated(guess + blur[:, None])
        return self.blueprint.model(emissions, np.ones(self.n_states), moves)


def _nearest(centres: Floats, points: Floats) -> Floats:
    """(centres, points) 1 at each point's nearest centre."""
    closest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    return (np.arange(len(centres))[:, None] == closest).astype(float)
