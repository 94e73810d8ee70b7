"""Normal distributions, of one column or several."""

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
from markovia.emissions.base import Diagnosis, Emissions, require_squarable
from markovia.emissions.gaussian.estimates import Estimate
from markovia.emissions.gaussian.moments import density_terms, log_densities, moments
from markovia.emissions.gaussian.prior import NormalInverseWishart
from markovia.emissions.marginals import Marginals, normal

SPREADS = {
    "full": "covariances",
    "diagonal": "variances",
    "spherical": "variances",
    "tied": "covariances",
}
"""The parameter that each structure learns beside the means."""


class Gaussian(Emissions):
    """A normal distribution in each state. A row's missing columns are integrated out.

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
    _centres: Floats
    """(states, columns)"""
    _spreads: Floats
    """(states, columns) where the columns are independent, or else (states, columns, columns)."""
    _terms: Floats
    takes_missing = True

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
        if structure not in SPREADS:
            raise UnknownNameError("structure", structure, list(SPREADS))
        if covariances is None:
            spread = _variances(variances, means, structure)
        else:
            spread = _covariances(covariances, means, structure)
        try:
            self._store(means, spread, structure)
        except np.linalg.LinAlgError:
            worst = f" of state {np.linalg.eigvalsh(spread)[..., 0].argmin()}" * (spread.ndim > 2)
            raise ValueError(f"the covariance matrix{worst} is not positive definite") from None

    def _store(self, means: Floats, spread: Floats, structure: str) -> None:
        centres = means.reshape(len(means), -1).copy()
        states, columns = centres.shape
        if structure == "spherical":
            spreads = spread[:, None].repeat(columns, axis=1)
        elif structure == "tied":
            spreads = spread[None].repeat(states, axis=0)
        else:
            spreads = spread
        if spreads.size == centres.size:
            spreads = spreads.reshape(centres.shape)
        self._set(means=means, structure=structure, n_states=states, n_columns=columns)
        self._set(_centres=centres, _spreads=spreads, **{SPREADS[structure]: spread})
        self._set(_terms=density_terms(centres, spreads))

    @cached_property
    def variances(self) -> Floats:
        """In the shape of `means`; if spherical, (states,)."""
        spreads = self._spreads
        variances = spreads if spreads.ndim == 2 else spreads.diagonal(axis1=1, axis2=2)
        self._set(variances=variances.reshape(self.means.shape))
        return self.variances

    @cached_property
    def covariances(self) -> Floats:
        """(states, columns, columns); if tied, (columns, columns)."""
        self._set(covariances=self._spreads[:, None] * np.eye(self.n_columns))
        return self.covariances

    @cached_property
    def peaks(self) -> Floats:
        """(states,) the log density at the mean."""
        return np.asarray(self._terms[:, 1].reshape(self.n_states, -1).sum(axis=1))

    @property
    def whitening(self) -> Floats:
        """(states, columns, columns or 1) Σ^(−½) / √2; for independent columns, its diagonal."""
        return self._terms.reshape(self.n_states, self.n_columns, -1)[..., 2:]

    @cached_property
    def singly(self) -> list[Self]:
        """Each state as a family of its own."""
        return [self.reordered(np.array([state])) for state in range(self.n_states)]

    def arguments(self) -> dict[str, Any]:
        return {**self.own_parameters(), "structure": self.structure}

    def replace(self, **changes: Any) -> Self:
        if ("covariances" if SPREADS[self.structure] == "variances" else "variances") in changes:
            return type(self)(**{"means": self.means, **changes})
        return super().replace(**changes)

    def domains(self) -> dict[str, Domain]:
        name = SPREADS[self.structure]
        return {"means": REAL, name: POSITIVE if name == "variances" else COVARIANCE}

    def shared(self) -> tuple[str, ...]:
        return ("covariances",) if self.structure == "tied" else ()

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, structure: str = "full") -> Self:
        columns = data.values[0:1].size
        if columns == 1 and structure == "full":
            structure = "diagonal"
        shape = (1, columns) if columns > 1 else (1,)
        values = cls(np.zeros(shape), 1).encode(data)
        tops, bottoms = np.fmax.reduce(values), np.fmin.reduce(values)
        if np.isnan(tops).any():
            which = f" in column {np.isnan(tops).argmax()}" * (columns > 1)
            raise ValueError(f"every observation{which} is missing")
        # A floor never exceeds the previous spread, so the first guess is wider than any data.
        widths = np.where(tops > bottoms, tops - bottoms, np.maximum(np.abs(tops), 1))
        require_squarable(widths)
        wide = cls(
            ((tops + bottoms) / 2).reshape(shape), widths**2 if columns == 1 else [widths**2]
        )
        found = wide.updated(wide.summarise(values, np.ones((len(values), 1))), {})
        variances = found.variances.ravel() if structure == "tied" else found.variances
        variances = variances.mean() if structure == "spherical" else variances
        return cls(found.means, variances, structure=structure).reordered(np.zeros(n_states, int))

    def log_density(self, values: Floats) -> Floats:
        return log_densities(values, self._centres, self._spreads, self._terms)

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return moments(values, weights, self._centres, self._spreads)

    def summarise(self, values: Floats, weights: Floats, complete: bool = False) -> Statistics:
        if not complete and self.n_columns > 1:
            return super().summarise(values, weights)
        statistics = self.statistics(values, weights)
        return statistics, statistics.counts[:, 0]

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        name = SPREADS[self.structure]
        estimate = Estimate(statistics, self._centres, self._spreads, self.structure, frozen)
        spread = estimate.spreads().reshape(getattr(self, name).shape)
        return {"means": estimate.means.reshape(self.means.shape), name: spread}

    def prior_from(self, values: Floats, weights: Floats) -> NormalInverseWishart:
        return NormalInverseWishart.of_moments(self.summarise(values, weights)[0], self._centres)

    def weak_prior(self, values: Floats, weight: float) -> NormalInverseWishart:
        return NormalInverseWishart.weak(self, values, weight)

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate = Estimate(statistics, self._centres, self._spreads, self.structure, {})
            return estimate.diagnosis()

    def marginals(self, values: Floats) -> Marginals:
        return normal(self._centres, self.variances.reshape(self.n_states, -1))

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        values = rng.standard_normal((len(states), self.n_columns))
        if self._spreads.ndim == 2:
            values *= np.sqrt(self._spreads).take(states, axis=0)
        else:
            for state, factor in enumerate(np.linalg.cholesky(self._spreads)):
                rows = np.flatnonzero(states == state)
                values[rows] = values.take(rows, axis=0) @ factor.T
        values += self._centres.take(states, axis=0)
        return values.reshape(len(states), *self.means.shape[1:])


def _shaped(given: Floats, name: str, shape: tuple[int, ...], structure: str) -> Floats:
    """Axes of length 1 may be left out or added, where there is one column."""
    if given.shape == shape:
        return given
    if given.size == np.prod(shape) == shape[0]:
        return given.reshape(shape)
    raise ValueError(
        f"{structure} {name} for these means have shape {shape}, not {given.shape}; "
        "structure= can be 'full', 'diagonal', 'spherical' or 'tied'"
    )


def _variances(given: Any, means: Floats, structure: str) -> Floats:
    """The structure's own parameter, from variances."""
    variances = numbers(given, "variances", (0, 1, 2))
    require(variances > 0, variances, "variances", "above 0")
    columns = means[0].size
    shape = {"spherical": means.shape[:1], "tied": (columns,)}.get(structure, means.shape)
    if variances.ndim:
        variances = _shaped(variances, "variances", shape, structure)
    else:
        variances = np.full(shape, variances)
    if SPREADS[structure] == "variances":
        return variances
    matrices = variances.reshape(-1, 1, columns) * np.eye(columns)
    return matrices[0] if structure == "tied" else matrices


def _covariances(given: Any, means: Floats, structure: str) -> Floats:
    if SPREADS[structure] != "covariances":
        raise ValueError(f"a {structure} Gaussian takes variances, not covariances")
    shape = (len(means), means[0].size, means[0].size)[structure == "tied" :]
    matrices = _shaped(numbers(given, "covariances", (0, 1, 2, 3)), "covariances", shape, structure)
    variances = matrices.diagonal(axis1=-2, axis2=-1)
    require(variances > 0, variances, "the diagonal of covariances", "above 0")
    if not np.count_nonzero(matrices != matrices.mT):
        return matrices
    slack = 1e-6 * np.sqrt(variances[..., None] * variances[..., None, :])
    require(np.abs(matrices - matrices.mT) <= slack, matrices, "covariances", "symmetric")
    return (matrices + matrices.mT) / 2
