"""The Gaussian family, of one column or several."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain
from markovia.core.errors import UnknownNameError
from markovia.core.labels import aligned, row_names
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates, Diagnosis, Emissions
from markovia.emissions.gaussian.m_step import GaussianMStep, aligned_with, variances_of
from markovia.emissions.gaussian.moments import (
    log_densities,
    log_densities_by_set,
    moments,
    plain_moments,
)
from markovia.emissions.gaussian.prior import NormalInverseWishart
from markovia.emissions.gaussian.whitening import density_terms
from markovia.emissions.marginals import Marginals, normal
from markovia.emissions.observations import require_squarable
from markovia.regression.newton import NewtonSystem, positions_in

COVARIANCE_PARAMETER = {
    "full": "covariances",
    "diagonal": "variances",
    "spherical": "variances",
    "tied": "covariances",
}
"""The parameter that each covariance structure learns beside the means."""


class Gaussian(Emissions):
    """A normal distribution N(mean, Σ) in each state. A row's missing columns are integrated out.

    The M step is the weighted mean and covariance (Baum, Petrie, Soules and Weiss, 1970).

    Args:
        means: (states,) for one column, or (states, columns).
        variances: of independent columns, in the shape of `means`; or one number for them all.
        covariances: (states, columns, columns).
        structure: "diagonal" with variances and "full" with covariances, unless it is
            "spherical", with one variance for each state (states,), or "tied", with one
            covariance matrix that all states share (columns, columns).

    >>> heights = Gaussian([165, 178], variances=[36, 49])
    >>> heights.covariances.ravel()
    array([36., 49.])
    >>> Gaussian([[0, 0], [1, 1]], covariances=[[2, 1], [1, 3]], structure="tied").variances
    array([[2., 3.],
           [2., 3.]])
    """

    means: Floats
    structure: str
    accepts_missing_rows = True

    def __init__(
        self,
        means: Any,
        variances: Any = None,
        covariances: Any = None,
        structure: str | None = None,
    ) -> None:
        self._set(row_names=row_names(means))
        variances, means = aligned(variances, means), numbers(means, "means", (1, 2))
        if (variances is None) == (covariances is None):
            raise ValueError("a Gaussian takes either variances or covariances")
        structure = structure or ("diagonal" if covariances is None else "full")
        if structure not in COVARIANCE_PARAMETER:
            raise UnknownNameError("structure", structure, list(COVARIANCE_PARAMETER))
        if covariances is None:
            sigma = _from_variances(variances, means, structure)
        else:
            sigma = _from_covariances(covariances, means, structure)
        self._set(means=means, structure=structure, n_states=len(means), n_columns=means[0].size)
        self._set(**{COVARIANCE_PARAMETER[structure]: sigma})
        try:
            if COVARIANCE_PARAMETER[structure] == "covariances":
                np.linalg.cholesky(sigma)
        except np.linalg.LinAlgError:
            worst = f" of state {np.linalg.eigvalsh(sigma)[..., 0].argmin()}" * (sigma.ndim > 2)
            raise ValueError(f"the covariance matrix{worst} is not positive definite") from None

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        return self._copied(parameters, "structure", "n_columns")

    @cached_property
    def _means(self) -> Floats:
        """(states, columns)"""
        return self.means.reshape(self.n_states, -1).copy()

    @cached_property
    def _covariances(self) -> Floats:
        """(states, columns, columns); only the diagonals (states, columns) if that is all."""
        sigma: Floats = getattr(self, COVARIANCE_PARAMETER[self.structure])
        if self.structure == "spherical":
            sigma = sigma[:, None].repeat(self.n_columns, axis=1)
        elif self.structure == "tied":
            sigma = sigma[None].repeat(self.n_states, axis=0)
        return sigma.reshape(self.n_states, -1) if sigma.size == self.means.size else sigma

    @cached_property
    def _terms(self) -> Floats:
        return density_terms(self._means, self._covariances)

    @property
    def _log_scales(self) -> Floats:
        """(states, columns) the terms of the log density at the mean."""
        return self._terms[:, 1].reshape(self.n_states, -1)

    @cached_property
    def variances(self) -> Floats:
        """In the shape of `means`; if spherical, (states,)."""
        self._set(variances=variances_of(self._covariances).reshape(self.means.shape))
        return self.variances

    @cached_property
    def covariances(self) -> Floats:
        """(states, columns, columns); if tied, (columns, columns)."""
        self._set(covariances=self._covariances[:, None] * np.eye(self.n_columns))
        return self.covariances

    @cached_property
    def _log_normalisers(self) -> Floats:
        """(states,) the log density at the mean."""
        return np.asarray(self._log_scales.sum(axis=1))

    @property
    def _whitening(self) -> Floats:
        """(states, columns, columns or 1) Σ^(−½) / √2; for independent columns, its diagonal."""
        return self._terms.reshape(self.n_states, self.n_columns, -1)[..., 2:]

    @cached_property
    def _single_states(self) -> list[Self]:
        return [self.reordered(np.array([state])) for state in range(self.n_states)]

    def arguments(self) -> dict[str, Any]:
        return {**self._own_parameters(), "structure": self.structure}

    def replace(self, **changes: Any) -> Self:
        other = {"variances", "covariances"} - {COVARIANCE_PARAMETER[self.structure]}
        if other & changes.keys():
            return type(self)(**{"means": self.means, **changes})
        return super().replace(**changes)

    def domains(self) -> dict[str, Domain]:
        name = COVARIANCE_PARAMETER[self.structure]
        return {"means": REAL, name: POSITIVE if name == "variances" else COVARIANCE}

    def shared(self) -> tuple[str, ...]:
        return ("covariances",) if self.structure == "tied" else ()

    def log_density(self, values: Floats) -> Floats:
        return log_densities(values, self._means, self._covariances, self._terms)

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        values = rng.standard_normal((len(states), self.n_columns))
        if self._covariances.ndim == 2:
            values *= np.sqrt(self._covariances).take(states, axis=0)
        else:
            for state, factor in enumerate(np.linalg.cholesky(self._covariances)):
                rows = np.flatnonzero(states == state)
                values[rows] = values.take(rows, axis=0) @ factor.T
        values += self._means.take(states, axis=0)
        return values.reshape(len(states), *self.means.shape[1:])

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return moments(values, weights, self._means, self._covariances)

    def sufficient_statistics(
        self, values: Floats, weights: Floats, complete: bool = False
    ) -> Statistics:
        if not complete and self.n_columns > 1:
            return super().sufficient_statistics(values, weights)
        statistics = self.statistics(values, weights)  # The kernel skips NaN, and sums the mass.
        return statistics, statistics.counts[:, 0]

    def log_likelihoods_by_set(self, tables: Floats, sets: Ints, no_missing: bool) -> Floats:
        if (covary := self._covariances.ndim == 3) and not no_missing:
            return super().log_likelihoods_by_set(tables, sets, no_missing)
        return log_densities_by_set(tables, sets, self._terms, covary)

    def statistics_by_set(
        self, tables: Floats, sets: Ints, weights: Floats, no_missing: bool
    ) -> Statistics:
        if not no_missing and self.n_columns > 1:
            return super().statistics_by_set(tables, sets, weights, no_missing)
        statistics = plain_moments(tables, weights, self._means, self._covariances.ndim == 3, sets)
        return statistics, statistics.counts[:, 0]

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        name = COVARIANCE_PARAMETER[self.structure]
        step = GaussianMStep(statistics, self._means, self._covariances, self.structure, frozen)
        sigma = step.covariances().reshape(getattr(self, name).shape)
        return {"means": step.means.reshape(self.means.shape), name: sigma}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, structure: str = "full") -> Self:
        n_columns = data.values[:1].size
        if n_columns == 1 and structure == "full":
            structure = "diagonal"
        shape = (1, n_columns) if n_columns > 1 else (1,)
        values = cls(np.zeros(shape), 1).encode(data)
        highs, lows = np.fmax.reduce(values), np.fmin.reduce(values)
        if np.isnan(highs).any():
            which = f" in column {np.isnan(highs).argmax()}" * (n_columns > 1)
            raise ValueError(f"every observation{which} is missing")
        # A floor never exceeds the previous variance, so the first is wider than any data.
        ranges = np.where(highs > lows, highs - lows, np.maximum(np.abs(highs), 1))
        require_squarable(ranges)
        wide = cls(((highs + lows) / 2).reshape(shape), (ranges**2).reshape(shape))
        pooled = wide.reestimated(values, np.ones((len(values), 1)))
        variances = pooled.variances.ravel() if structure == "tied" else pooled.variances
        variances = variances.mean() if structure == "spherical" else variances
        return cls(pooled.means, variances, structure=structure).reordered(np.zeros(n_states, int))

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        counts, sums, squares, _, extra_degrees = statistics
        sigma, name = self._covariances, COVARIANCE_PARAMETER[self.structure]
        excess = (squares - aligned_with(counts + extra_degrees, sigma) * sigma) / 2
        if sigma.ndim == 2:
            in_means, in_sigma = sums / sigma, excess / sigma / sigma
        else:
            precisions = 2 * self._whitening.mT @ self._whitening
            in_means, in_sigma = precisions @ sums[..., None], precisions @ excess @ precisions
        if self.structure in ("tied", "spherical"):
            in_sigma = in_sigma.sum(axis=int(self.structure == "spherical"))
        in_sigma = in_sigma.reshape(getattr(self, name).shape)
        return {"means": in_means.reshape(self.means.shape), name: in_sigma}

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[NewtonSystem]:
        if self._covariances.ndim == 2:  # Each mean stands alone.
            return []
        information = statistics[1][:, None, None] * 2 * self._whitening.mT @ self._whitening
        gradient = self.score(*statistics)["means"]
        return [NewtonSystem(("means",), positions_in(gradient)[0], gradient, information)]

    def marginals(self, values: Floats) -> Marginals:
        return normal(self._means, self.variances.reshape(self.n_states, -1))

    def prior_from(self, values: Floats, weights: Floats) -> NormalInverseWishart:
        statistics, _ = self.sufficient_statistics(values, weights)
        return NormalInverseWishart.from_moments(statistics, self._means)

    def weak_prior(self, values: Floats, weight: float) -> NormalInverseWishart:
        return NormalInverseWishart.weak(self._covariances.shape, values, weight)

    @np.errstate(divide="ignore", invalid="ignore")
    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        step = GaussianMStep(statistics, self._means, self._covariances, self.structure, {})
        return step.diagnosis()


def _shaped(array: Floats, name: str, shape: tuple[int, ...], structure: str) -> Floats:
    """Where there is one column, axes of length 1 may be left out or added."""
    if array.shape == shape:
        return array
    if array.size == np.prod(shape) == shape[0]:
        return array.reshape(shape)
    raise ValueError(
        f"{structure} {name} for these means have shape {shape}, not {array.shape}; "
        "the structure can be 'full', 'diagonal', 'spherical' or 'tied'"
    )


def _from_variances(argument: Any, means: Floats, structure: str) -> Floats:
    """The parameter that this structure learns, checked."""
    variances, n_columns = numbers(argument, "variances", (0, 1, 2)), means[0].size
    require(variances > 0, variances, "variances", "above 0")
    shape = {"spherical": means.shape[:1], "tied": (n_columns,)}.get(structure, means.shape)
    if variances.ndim:
        variances = _shaped(variances, "variances", shape, structure)
    else:
        variances = np.full(shape, variances)
    if COVARIANCE_PARAMETER[structure] == "variances":
        return variances
    matrices = variances.reshape(-1, 1, n_columns) * np.eye(n_columns)
    return matrices[0] if structure == "tied" else matrices


def _from_covariances(argument: Any, means: Floats, structure: str) -> Floats:
    if COVARIANCE_PARAMETER[structure] != "covariances":
        raise ValueError(f"a {structure} Gaussian takes variances, not covariances")
    shape = (len(means), means[0].size, means[0].size)[structure == "tied" :]
    name = "covariances"
    matrices = _shaped(numbers(argument, name, (0, 1, 2, 3)), name, shape, structure)
    variances = matrices.diagonal(axis1=-2, axis2=-1)
    require(variances > 0, variances, "the diagonal of covariances", "above 0")
    if not np.count_nonzero(matrices != matrices.mT):
        return matrices
    tolerance = 1e-6 * np.sqrt(variances[..., None] * variances[..., None, :])
    require(np.abs(matrices - matrices.mT) <= tolerance, matrices, name, "symmetric")
    return (matrices + matrices.mT) / 2
