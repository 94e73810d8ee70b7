"""The M step for rates: a Poisson regression of the expected jumps, on the time at risk."""

from typing import NamedTuple

import numpy as np

from markovia.core.types import Bools, Floats
from markovia.regression import newton

MIN_SHARE = 1e-12
"""Of all the jumps: the least that a rate is left with, so that none becomes impossible."""
MAX_SPREAD = 2.0
"""The most by which a step changes the log rates of the intervals, as a standard deviation."""


class JumpSums(NamedTuple):
    """The sufficient statistics of each allowed jump. x is 1, the covariates, and the period."""

    jumps: Floats
    """(jumps, 1 + terms) Σ expected jumps × x."""
    information: Floats
    """(jumps, 1 + terms, 1 + terms) Σ rate × expected time at risk × x xᵀ."""

    @classmethod
    def of(cls, design: Floats, jumps: Floats, hazards: Floats) -> "JumpSums":
        """From `Intervals.design`, and two arrays (periods, jumps, intervals)."""
        (n_periods, n_jumps, _), width = jumps.shape, len(design)
        size = width + n_periods - 1
        sums = cls(np.zeros((n_jumps, size)), np.zeros((n_jumps, size, size)))
        for period in range(n_periods):
            columns = np.eye(width, size)
            columns[0, width + period - 1] += period > 0
            products = newton.weighted_products(design, hazards[period])
            sums.jumps[:] += np.vecdot(jumps[period, :, None], design) @ columns
            sums.information[:] += columns.T @ products @ columns
        return sums

    @property
    def gradient(self) -> Floats:
        """(jumps, 1 + terms) the score in the log rate and the slopes."""
        return self.jumps - self.information[:, 0]

    def step(self, free: Bools) -> Floats:
        """(jumps, 1 + terms) the change to each log rate and its slopes, where they are `free`.

        Each rate becomes its jumps over its time at risk, and a Newton step follows from there.
        """
        jumps, hazards = self.jumps[:, 0], self.information[:, 0, 0]
        # With no jump at all, the rates fall until their hazards are lost in rounding.
        least = MIN_SHARE * jumps.sum() or np.minimum(hazards, MIN_SHARE**2)
        seen = np.maximum(jumps, least)
        is_learned = free[:, 0] & (seen > 0) & (hazards > 0)
        ratios = np.divide(seen, hazards, out=np.ones(len(seen)), where=is_learned)
        steps = np.zeros(free.shape)
        if free[:, 1:].any():
            information = self.information * ratios[:, None, None]
            gradient = self.jumps - information[:, 0]
            steps = newton.step(information, gradient, free & (seen == jumps)[:, None])
            variances = np.einsum("ja,jab,jb->j", steps, information, steps) / (seen + 1e-300)
            steps *= MAX_SPREAD / np.sqrt(variances.clip(min=MAX_SPREAD**2))[:, None]
        steps[:, 0] = steps[:, 0].clip(-20, 20) + np.log(ratios)
        return steps
