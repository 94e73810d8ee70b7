"""hmmlearn's priors on emissions, each as the step from a likelihood's peak to the posterior's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.logs import log
from markovia.core.statistics import Statistics
from markovia.core.types import Floats
from markovia.emissions.gaussian import SPREADS, Gaussian


def spread_over(value: Any, name: str, *shape: int, least: float = -np.inf) -> Floats:
    """An argument, broadcast to a parameter's shape."""
    array = numbers(value, name, (0, 1, 2, 3, 4))
    require(array >= least, array, name, f"at least {least:g}")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} must be a number or have shape {shape}") from None


def pseudo_counts(value: Any, name: str, *shape: int) -> Any:
    """From Dirichlet parameters. Below 1, the posterior has no peak to find."""
    if isinstance(value, int | float) and value == 1:
        return 0
    return spread_over(value, name, *shape, least=1) - 1


class Belief:
    """No prior and no constraint."""

    is_symmetric = True
    """Whether the states can swap places."""

    def log_density(self, family: Any) -> float:
        return 0.0

    def mode(self, family: Any, summary: Statistics) -> Any:
        """The M step's result, from the one that it has without a prior."""
        return family

    def constrained(self, family: Any) -> Any:
        return family


@dataclass
class OnRates(Belief):
    """So many imaginary `events` in so many `steps`, each (states, columns)."""

    events: Floats
    steps: Floats
    is_symmetric = False

    def log_density(self, family: Any) -> float:
        rates = family.rates.reshape(self.events.shape)
        return float(
            (self.events * log(np.where(self.events, rates, 1)) - self.steps * rates).sum()
        )

    def mode(self, family: Any, summary: Statistics) -> Any:
        totals, seen = summary[0]
        old = family.rates.reshape(self.events.shape)
        rates = _ratio(totals + self.events, seen + self.steps, old)
        return family.replace(rates=rates.reshape(family.rates.shape))


@dataclass
class OnGaussians(Belief):
    """A normal prior on the means, and an inverse Wishart or gamma one on the spreads."""

    centres: Floats
    """(Gaussians, columns)"""
    weights: Floats
    """(Gaussians,) the imaginary observations at each centre."""
    scatter: Floats
    """An imaginary sum of squares for each spread: (spreads, columns), or (spreads, columns,
    columns) where columns covary. Consecutive Gaussians share a spread if there are fewer."""
    degrees: Floats
    """The imaginary observations behind it, in a shape that broadcasts to `scatter`."""
    floor: float
    learns: str
    is_symmetric = False

    def _spreads(self, family: Gaussian) -> Floats:
        """One for each Gaussian, in the form of `scatter`."""
        shape = family.n_states, *self.scatter.shape[1:]
        if self.scatter.ndim == 2:
            return np.broadcast_to(family.variances.reshape(shape[0], -1), shape)
        return np.broadcast_to(family.covariances, shape)

    def _with(self, family: Gaussian, means: Floats, spreads: Floats) -> Gaussian:
        each = spreads.repeat(family.n_states // len(spreads), axis=0)
        name = SPREADS[family.structure]
        own = {"tied": each[0], "spherical": each.mean(axis=1)}.get(family.structure, each)
        own = own.reshape(getattr(family, name).shape)
        return family.replace(means=means.reshape(family.means.shape), **{name: own})

    def _summed(self, terms: Floats, weights: Floats) -> Floats:
        """Over the Gaussians that share each spread."""
        weighted = (terms.T * weights).T
        return np.asarray(weighted.reshape(len(self.scatter), -1, *terms.shape[1:]).sum(axis=1))

    def _squares(self, gaps: Floats) -> Floats:
        return gaps**2 if self.scatter.ndim == 2 else gaps[:, None] * gaps[:, :, None]

    def _imagined(self, means: Floats) -> Floats:
        return self.scatter + self._summed(self._squares(means - self.centres), self.weights)

    def log_density(self, family: Any) -> float:
        spreads = self._spreads(family)[:: family.n_states // len(self.scatter)]
        squares = self._imagined(family.means.reshape(self.centres.shape))
        if spreads.ndim == 2:
            return float((self.degrees * np.log(spreads) + squares / spreads).sum()) / -2
        sizes = self.degrees.ravel() * np.linalg.slogdet(spreads)[1]
        return float(sizes.sum() + np.linalg.solve(spreads, squares).trace(0, 1, 2).sum()) / -2

    def mode(self, family: Any, summary: Statistics) -> Any:
        mass, peak = summary[1], family.means.reshape(self.centres.shape)
        pull = _ratio(self.weights, self.weights + mass, 0) * ("m" in self.learns)
        means, spreads = peak + pull[:, None] * (self.centres - peak), self._spreads(family)
        if "c" in self.learns:
            squares = self._summed(spreads + self._squares(means - peak), mass)
            counts = self._summed(np.ones(spreads.shape), mass) + self.degrees
            old = spreads[:: len(spreads) // len(squares)]
            spreads = _ratio(squares + self._imagined(means), counts, old)
        return self._with(family, means, spreads)

    def constrained(self, family: Any) -> Any:
        spreads = self._spreads(family)
        share = np.full(len(spreads), len(self.scatter) / len(spreads))
        spreads = self._summed(spreads, share) if family.structure == "full" else spreads
        if self.floor and "c" in self.learns and spreads.ndim == 2:
            spreads = np.maximum(spreads, self.floor)
        elif self.floor and "c" in self.learns:
            sizes, axes = np.linalg.eigh(spreads)
            spreads = spreads + (axes * np.maximum(self.floor - sizes, 0)[:, None]) @ axes.mT
        return self._with(family, family.means, spreads)


@dataclass
class OnMixture(Belief):
    """Imaginary `counts` of the components, and a belief about them."""

    counts: Any
    inner: Belief
    is_symmetric = False

    def log_density(self, family: Any) -> float:
        own = (self.counts * log(np.where(self.counts, family.weights, 1))).sum()
        return float(own) + self.inner.log_density(family.components)

    def mode(self, family: Any, summary: Statistics) -> Any:
        inner, weights = summary[0]["components"], family.weights
        if np.any(self.counts):
            sizes = inner[1].reshape(weights.shape) + self.counts
            weights = _ratio(sizes, sizes.sum(axis=1, keepdims=True), weights)
        return family.replace(weights=weights, components=self.inner.mode(family.components, inner))

    def constrained(self, family: Any) -> Any:
        return family.replace(components=self.inner.constrained(family.components))


def _ratio(above: Floats, below: Floats, otherwise: Any) -> Floats:
    return np.where(below > 1e-200, above / np.maximum(below, 1e-200), otherwise)
