"""Guesses at how much of every row belongs to each state: arrays (states, rows)."""

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.scales import compressed, ranked

MAX_CLUSTERED = 2000
"""The rows from which the centres of clusters are found."""


class Guesses:
    """Random ways to divide the rows of some data, from their `features` (rows, any)."""

    def __init__(self, offsets: Ints, features: Floats, rng: np.random.Generator) -> None:
        self.features, self.rng = features, rng
        self.rows, lengths = np.arange(len(features)), np.diff(offsets)
        self.begins, self.ends = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths)
        self.progress = (self.rows - self.begins + 0.5) / (self.ends - self.begins)
        """(rows,) how far through its sequence each row lies."""
        longest = int(lengths.max())
        self._reaches = [0, 0, 0, *(4**power for power in range(6) if 4**power <= longest // 8)]
        self._scaled = {0: features}

    def any_view(self) -> Floats:
        """The features on some scale, or their sizes, averaged over some steps either way.

        Averages bring out lasting regimes, and sizes those that differ only in their spread.
        Logarithms and ranks keep outliers, or one distant state, from hiding all the others.
        """
        if (scale := int(self.rng.choice((0, 0, 1, 2)))) not in self._scaled:
            self._scaled[scale] = (compressed if scale == 1 else ranked)(self.features)
        points = np.abs(self._scaled[scale]) if self.rng.random() < 0.2 else self._scaled[scale]
        return self.averaged(points, int(self.rng.choice(self._reaches)))

    def averaged(self, points: Floats, reach: int) -> Floats:
        """(rows, any) the mean over so many steps either way, within each sequence."""
        if not reach:
            return points
        first = np.maximum(self.rows - reach, self.begins)
        stop = np.minimum(self.rows + reach + 1, self.ends)
        sums = np.vstack((np.zeros(points.shape[1]), points.cumsum(axis=0)))
        return np.asarray((sums[stop] - sums[first]) / (stop - first)[:, None])

    def clusters(self, points: Floats, weights: Floats, count: int, rounds: int) -> Floats:
        """By some rounds of k-means, from centres drawn far apart (k-means++)."""
        some = points
        if len(points) > MAX_CLUSTERED:
            some, weights = points[self._pick(weights, MAX_CLUSTERED)], np.ones(MAX_CLUSTERED)
        centres, nearest = some[self._pick(weights, 1)], np.full(len(some), np.inf)
        for _ in range(count - 1):
            nearest = np.minimum(nearest, _distances(centres[-1:], some)[0])
            options = some[self._pick(weights * nearest, 1 + rounds)]
            left = np.minimum(_distances(options, some), nearest) @ weights
            centres = np.vstack((centres, options[left.argmin()]))
        for _ in range(rounds):
            members = _one_hot(_distances(centres, some).argmin(axis=0), count) * weights
            sizes = members.sum(axis=1, keepdims=True)
            centres = np.divide(members @ some, sizes, out=centres, where=sizes > 0)
        return _one_hot(_distances(centres, points).argmin(axis=0), count)

    def as_clusters(self, points: Floats, weights: Floats, count: int) -> Floats:
        """`clusters` as a family's `started` takes it."""
        return self.clusters(points, weights, count, 2)

    def in_turn(self, shares: Floats) -> Floats:
        """Each sequence passes through the states in order, giving each its share of the time."""
        return _one_hot(shares.cumsum()[:-1].searchsorted(self.progress), len(shares))

    def halves(self, guess: Floats, state: int, weights: Floats) -> Floats:
        """(2, rows) one state in two parts: by value, by the states next to it, or by time."""
        own, kind = guess[state], self.rng.random()
        if kind < 0.55:
            points = self.any_view()
        elif kind < 0.85:
            points = np.roll(guess, self.rng.choice((-1, 1)), axis=1).T
        else:
            points = self.progress[:, None]
        return np.asarray(own * self.clusters(points, own * weights, 2, self.rng.choice((0, 1, 2))))

    def _pick(self, weights: Floats, count: int) -> Ints:
        cumulative = weights.cumsum()
        found = cumulative.searchsorted(self.rng.random(count) * cumulative[-1], "right")
        return np.asarray(np.minimum(found, len(weights) - 1))


def _distances(centres: Floats, points: Floats) -> Floats:
    """(centres, points) squared."""
    lengths = np.einsum("ij,ij->i", points, points) + (centres**2).sum(axis=1)[:, None]
    return np.asarray(np.maximum(lengths - 2 * centres @ points.T, 0))


def _one_hot(labels: Ints, count: int) -> Floats:
    return np.asarray(np.arange(count)[:, None] == labels, dtype=np.float64)
