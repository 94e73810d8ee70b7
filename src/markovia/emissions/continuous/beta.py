"""Proportions."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from markovia.core.domains import Domain
from markovia.core.types import Array, Bools, Floats
from markovia.emissions.base import refuse
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import ZEROS, Natural, from_scipy
from markovia.emissions.special import SHAPE, SHARPEST, digamma
from markovia.emissions.vectorised import log, log1p


class Beta(Natural):
    """Numbers between 0 and 1, with mean α / (α + β). Each is (states,) or (states, columns).

    >>> np.exp(Beta(alphas=[1, 2], betas=[1, 1]).log_density(np.array([[0.25]])))
    array([[1. , 0.5]])
    """

    DOMAINS: ClassVar[dict[str, Domain]] = {"alphas": SHAPE, "betas": SHAPE}
    alphas: Floats
    betas: Floats

    def __init__(self, alphas: Any, betas: Any) -> None:
        self._store(alphas, betas)

    def check(self, values: Floats) -> None:
        problem = "is not strictly between 0 and 1, as a beta value is"
        refuse((values < 0) | (values >= 1), values, problem)
        refuse(values == 0, values, problem, ZEROS.format("beta"))

    def summands(self, x: Floats) -> Sequence[Floats]:
        return log(x), log1p(-x)

    def coefficients(self) -> Sequence[Floats]:
        from scipy.special import betaln

        alphas, betas = self._tables
        return -betaln(alphas, betas), alphas - 1, betas - 1

    def estimate(self, averages: Floats, frozen: list[Bools]) -> Sequence[Floats]:
        from scipy.special import zeta

        # The geometric means of x and 1 − x add up to 1 only if x is constant.
        centres = np.exp(averages)
        gap = -np.expm1(averages.max(axis=0)) - centres.min(axis=0)
        least = centres.min(axis=0) / (2 * np.maximum(np.minimum(*self._tables), SHARPEST))
        shapes = np.where(frozen, self._tables, 0.5 + centres / (2 * np.maximum(gap, least)))
        free = ~np.array(frozen) & ((gap > least) | frozen[0] | frozen[1])
        for _ in range(40):  # Newton's method. The curvature is diagonal, less a constant.
            total = shapes.sum(axis=0)
            slopes, inverses = averages - digamma(shapes) + digamma(total), free / zeta(2, shapes)
            common = (slopes * inverses).sum(axis=0) / (1 / zeta(2, total) - inverses.sum(axis=0))
            ratios = (slopes + common) * inverses / shapes
            shapes *= 1 + ratios / np.maximum(np.abs(ratios).max(axis=0) / 0.75, 1)
            if not (np.abs(ratios) > 1e-6).any():
                break
        return shapes[0], shapes[1]

    def is_sharp(self) -> Any:
        return np.minimum(*self._tables) >= SHARPEST

    def sort_keys(self) -> Floats:
        return self._tables[0] / self._tables[1]

    def marginals(self, values: Floats) -> Marginals:
        return from_scipy("beta", *self._tables)

    def draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        alphas, betas = parameters
        return np.clip(rng.beta(alphas, betas), np.finfo(float).tiny, np.nextafter(1, 0))
