"""A finite mixture in each state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from markovia.core import checks
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import Dirichlet, PseudoCountPrior, uniform_counts
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Builder, Clusters, Covariates, Emissions
from markovia.emissions.composite.base import CompositePrior, SinglePartComposite
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.marginals import Marginals, mixture_of
from markovia.emissions.vectorised import mix, sample_categorical
from markovia.engine.cpu.simd.memory import empty, padded
from markovia.engine.cpu.simd.operations import VECTOR

_MAX_COMPONENTS = 1000


class Mixture(SinglePartComposite):
    """The density Σ weight × component density, in each state. Of Gaussians, this is a GMM-HMM.

    EM divides a state's responsibility among its components, which take their own M step
    (Juang, 1985).

    Args:
        weights: (states, components), with rows that sum to 1.
        components: a family with states × components rows: the first state's, then the second's.

    >>> import markovia as mk
    >>> counts = Mixture([[0.5, 0.5], [1, 0]], mk.Poisson([0, 50, 1, 9]))
    >>> np.exp(counts.log_density(np.array([[0.0]]))).round(3)
    array([[0.5  , 0.368]])
    """

    weights: Floats
    components: Emissions

    def __init__(self, weights: Any, components: Emissions) -> None:
        table = checks.probabilities(weights, "the mixture's weights", 2)
        self._wrap(components, "components")
        if components.n_states != table.size:
            raise ValueError(
                f"weights of shape {table.shape} need {table.size} components, each state's in "
                f"turn, but there are {components.n_states}"
            )
        self._set(weights=table, n_states=len(table))

    def domains(self) -> dict[str, Domain]:
        return {"weights": SIMPLEX}

    def axes(self, name: str) -> Axes:
        return STATE, range(self.weights.shape[1])

    @classmethod
    def provisional(
        cls, data: Sequences, n_states: int, n_components: int = 2, family: Builder | None = None
    ) -> Self:
        count = checks.whole_number(n_components, "the number of components", 1, _MAX_COMPONENTS)
        components = (family or Gaussian.provisional)(data, count)
        if isinstance(components, Categorical):
            raise ValueError("a mixture of categoricals is just a categorical; use that family")
        single = cls(np.full((1, count), 1 / count), components)
        values = single.encode(data)
        single = single.initialised(values, np.ones((len(values), 1)), _quantile_bins)
        return single.reordered(np.zeros(n_states, int))

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        points, count = self.features(values), self.weights.shape[1]
        by_state = weights.T * ~self.missing_rows(values)
        # Far rows with little responsibility would attract a component, which would collapse there.
        relative = by_state / np.maximum(by_state.sum(axis=0), 1e-300)
        cores = by_state * (relative >= relative.max(axis=1, keepdims=True) / 4)
        groups = np.array([clusters(points, core, count) for core in cores])
        # Each component gets a little of all its state's rows, so that none starts out narrow.
        split = (groups + 0.02 / count) * (cores + 1e-4 * by_state)[:, None]
        sizes = split.sum(axis=2) + 1e-300
        components = self.components.initialised(values, split.reshape(-1, len(values)).T, clusters)
        return type(self)(sizes / sizes.sum(axis=1, keepdims=True), components)

    def log_density(self, values: Floats) -> Floats:
        logs = padded(self.components.log_density(values).T)
        mixed = empty(self.n_states, logs.shape[1])
        mix(VECTOR, logs, log(self.weights), mixed, False)
        return mixed[:, : len(values)].T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        by_component = padded(self.components.log_density(values).T)
        mix(VECTOR, by_component, log(self.weights), padded(weights.T), True)
        inner = self.components.sufficient_statistics(values, by_component[:, : len(values)].T)
        return {"components": inner, "weights": inner[1].reshape(self.weights.shape)}

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        sizes = statistics["weights"]
        return {"weights": sizes / sizes.sum(axis=1, keepdims=True)}

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        in_weights = log_gradient(statistics["weights"], self.weights)
        return super().score(statistics, mass) | {"weights": in_weights}

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        inner = self.components.weak_prior(values, weight / self.weights.shape[1])
        dirichlet = Dirichlet(uniform_counts(self.weights > 0, weight), "weights")
        return CompositePrior({"components": inner}, [dirichlet])

    def reordered(self, order: Ints) -> Self:
        rows = np.arange(self.weights.size).reshape(self.weights.shape)[order].ravel()
        return type(self)(self.weights[order], self.components.reordered(rows))

    def sort_keys(self) -> Floats:
        keys = self.components.sort_keys().reshape(*self.weights.shape, -1)
        return np.asarray((keys * self.weights[..., None]).sum(axis=1))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        numbers = range(self.weights.shape[1])
        inner = self.components.tables([f"{s}/{at}" for s in states for at in numbers], columns)
        titled = (replace(table, title=f"components: {table.title}") for table in inner)
        return [
            Table(
                "weights of the components", states, numbers, self.weights, are_probabilities=True
            ),
            *titled,
        ]

    def marginals(self, values: Floats) -> Marginals:
        return mixture_of(self.components.marginals(values), self.weights)

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        rows = states * self.weights.shape[1] + sample_categorical(self.weights, states, rng)
        return self.components.sample(rows, rng, covariates)


def _quantile_bins(points: Floats, weights: Floats, count: int) -> Floats:
    """Clusters of equal weight, between quantiles of the first feature."""
    order, groups = points[:, 0].argsort(), np.empty(len(points))
    groups[order] = weights[order].cumsum() / max(weights.sum(), 1e-300) * count
    return np.asarray(np.arange(count)[:, None] == np.minimum(groups // 1, count - 1), np.float64)
