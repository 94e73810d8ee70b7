"""Initial responsibilities: arrays (states, rows) of how much of each row belongs to each state."""

from functools import cached_property

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.emissions.scales import rank_scores, robust_scores
from markovia.learning.initialisation import clustering

MAX_CLUSTERED = 2000
"""The rows from which the centres of clusters are found."""


class InitialResponsibilities:
    """Random ways to divide the rows of some data among states, by `features` (rows, any)."""

    def __init__(self, offsets: Ints, features: Floats, rng: np.random.Generator) -> None:
        self.offsets, self.features, self.rng = offsets.copy(), np.asfortranarray(features), rng
        longest = int((offsets[1:] - offsets[:-1]).max())
        self._radii = [0, 0, 0, *(4**power for power in range(6) if 4**power <= longest // 8)]
        self._scaled = {0: self.features}

    @cached_property
    def times(self) -> Floats:
        """(rows,) how far through its sequence each row lies, from 0 to 1."""
        lengths = np.diff(self.offsets)
        steps = np.arange(len(self.features)) - self.offsets[:-1].repeat(lengths)
        return np.asarray((steps + 0.5) / lengths.repeat(lengths))

    def choice(self, *options: int) -> int:
        """One at random. `Generator.choice` takes twenty times as long."""
        return options[int(self.rng.random() * len(options))]

    def random_features(self) -> Floats:
        """A moving average of the features, or of their magnitudes, on a random scale.

        Averages bring out persistent regimes, and magnitudes those that differ only in variance.
        Logarithms and ranks keep outliers, or one distant state, from hiding all the others.
        """
        if (scale := self.choice(0, 0, 1, 2)) not in self._scaled:
            self._scaled[scale] = (robust_scores if scale == 1 else rank_scores)(self.features)
        points = np.abs(self._scaled[scale]) if self.rng.random() < 0.2 else self._scaled[scale]
        return self.moving_average(points, self.choice(*self._radii))

    def moving_average(self, points: Floats, radius: int) -> Floats:
        """(rows, any) the mean over `radius` steps either way, within each sequence."""
        if not radius:
            return points
        averages = np.empty(points.shape[::-1])
        clustering.moving_average(np.ascontiguousarray(points.T), self.offsets, radius, averages)
        return averages.T

    def k_means(self, points: Floats, weights: Floats, count: int, rounds: int = 2) -> Floats:
        """Some rounds of k-means, seeded by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
        sample = columns = np.ascontiguousarray(points.T)
        if len(points) > MAX_CLUSTERED:
            cumulative = weights.cumsum()
            marks = (np.arange(MAX_CLUSTERED) + self.rng.random(MAX_CLUSTERED)) / MAX_CLUSTERED
            rows = cumulative.searchsorted(marks * cumulative[-1], "right")
            sample, weights = columns.take(rows, axis=1, mode="clip"), np.ones(MAX_CLUSTERED)
        members, work = np.zeros((count, len(points))), np.empty((3, len(points)))
        uniforms, centres = self.rng.random((count, 1 + rounds)), np.empty((count, len(sample)))
        weights = np.ascontiguousarray(weights)
        clustering.k_means(columns, sample, weights, uniforms, centres, work, members)
        return members

    def segments(self, proportions: Floats) -> Floats:
        """Each sequence passes through the states in order, in these proportions of its time."""
        states = proportions.cumsum()[:-1].searchsorted(self.times)
        return np.asarray(np.arange(len(proportions))[:, None] == states, dtype=np.float64)

    def random_split(self, responsibilities: Floats, state: int, weights: Floats) -> Floats:
        """(2, rows) one state in two: by value, by the states next to it, or by time."""
        whole, kind = responsibilities[state], self.rng.random()
        if kind < 0.55:
            points = self.random_features()
        elif kind < 0.85:
            cut = self.choice(-1, 1)
            points = np.concatenate((responsibilities[:, cut:], responsibilities[:, :cut]), 1).T
        else:
            points = self.times[:, None]
        return np.asarray(whole * self.k_means(points, whole * weights, 2, self.choice(0, 1, 2)))
