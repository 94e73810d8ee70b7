"""Initial responsibilities: arrays (states, rows) of how much of each row belongs to each state."""

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.scales import rank_scores, robust_scores

MAX_CLUSTERED = 2000
"""The rows from which the centres of clusters are found."""


class InitialResponsibilities:
    """Random ways to divide the rows of some data among states, by `features` (rows, any)."""

    def __init__(self, offsets: Ints, features: Floats, rng: np.random.Generator) -> None:
        self.features, self.rng = features, rng
        self.rows, lengths = np.arange(len(features)), np.diff(offsets)
        self.begins, self.ends = np.repeat(offsets[:-1], lengths), np.repeat(offsets[1:], lengths)
        self.times = (self.rows - self.begins + 0.5) / (self.ends - self.begins)
        """(rows,) how far through its sequence each row lies, from 0 to 1."""
        longest = int(lengths.max())
        self._radii = [0, 0, 0, *(4**power for power in range(6) if 4**power <= longest // 8)]
        self._scaled = {0: features}

    def random_features(self) -> Floats:
        """A moving average of the features, or of their magnitudes, on a random scale.

        Averages bring out persistent regimes, and magnitudes those that differ only in variance.
        Logarithms and ranks keep outliers, or one distant state, from hiding all the others.
        """
        if (scale := int(self.rng.choice((0, 0, 1, 2)))) not in self._scaled:
            self._scaled[scale] = (robust_scores if scale == 1 else rank_scores)(self.features)
        points = np.abs(self._scaled[scale]) if self.rng.random() < 0.2 else self._scaled[scale]
        return self.moving_average(points, int(self.rng.choice(self._radii)))

    def moving_average(self, points: Floats, radius: int) -> Floats:
        """(rows, any) the mean over `radius` steps either way, within each sequence."""
        if not radius:
            return points
        first = np.maximum(self.rows - radius, self.begins)
        stop = np.minimum(self.rows + radius + 1, self.ends)
        sums = np.vstack((np.zeros(points.shape[1]), points.cumsum(axis=0)))
        return np.asarray((sums[stop] - sums[first]) / (stop - first)[:, None])

    def k_means(self, points: Floats, weights: Floats, count: int, rounds: int = 2) -> Floats:
        """Some rounds of k-means, seeded by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
        sample = points
        if len(points) > MAX_CLUSTERED:
            sample, weights = points[self._draw(weights, MAX_CLUSTERED)], np.ones(MAX_CLUSTERED)
        centres, nearest = sample[self._draw(weights, 1)], np.full(len(sample), np.inf)
        for _ in range(count - 1):
            nearest = np.minimum(nearest, _distances(centres[-1:], sample)[0])
            candidates = sample[self._draw(weights * nearest, 1 + rounds)]
            costs = np.minimum(_distances(candidates, sample), nearest) @ weights
            centres = np.vstack((centres, candidates[costs.argmin()]))
        for _ in range(rounds):
            members = _one_hot(_distances(centres, sample).argmin(axis=0), count) * weights
            sizes = members.sum(axis=1, keepdims=True)
            centres = np.divide(members @ sample, sizes, out=centres, where=sizes > 0)
        return _one_hot(_distances(centres, points).argmin(axis=0), count)

    def segments(self, proportions: Floats) -> Floats:
        """Each sequence passes through the states in order, in these proportions of its time."""
        return _one_hot(proportions.cumsum()[:-1].searchsorted(self.times), len(proportions))

    def random_split(self, responsibilities: Floats, state: int, weights: Floats) -> Floats:
        """(2, rows) one state in two: by value, by the states next to it, or by time."""
        whole, kind = responsibilities[state], self.rng.random()
        if kind < 0.55:
            points = self.random_features()
        elif kind < 0.85:
            points = np.roll(responsibilities, self.rng.choice((-1, 1)), axis=1).T
        else:
            points = self.times[:, None]
        halves = self.k_means(points, whole * weights, 2, self.rng.choice((0, 1, 2)))
        return np.asarray(whole * halves)

    def _draw(self, weights: Floats, count: int) -> Ints:
        cumulative = weights.cumsum()
        rows = cumulative.searchsorted(self.rng.random(count) * cumulative[-1], "right")
        return np.asarray(np.minimum(rows, len(weights) - 1))


def _distances(centres: Floats, points: Floats) -> Floats:
    """(centres, points) squared."""
    norms = np.einsum("ij,ij->i", points, points) + (centres**2).sum(axis=1)[:, None]
    return np.asarray(np.maximum(norms - 2 * centres @ points.T, 0))


def _one_hot(labels: Ints, count: int) -> Floats:
    return np.asarray(np.arange(count)[:, None] == labels, dtype=np.float64)
