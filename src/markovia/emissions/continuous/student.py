"""Measurements with heavy tails."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Clusters, Diagnosis, Emissions
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.moments import moments
from markovia.emissions.gaussian.prior import OnNormal
from markovia.emissions.marginals import Marginals
from markovia.emissions.scalar import from_scipy
from markovia.emissions.scales import MAX_MEDIAN_ROWS, compressed, median_and_deviation
from markovia.emissions.special import SHAPE, capped, digamma, log_newton, log_rising, trigamma
from markovia.emissions.vectorised import log1p

NORMAL = 1e6
"""With so many degrees of freedom, the distribution is normal for all purposes."""
HEAVIEST = 0.5
"""The fewest that a fit moves to. Towards 0, any one point can hold a state of no width."""
OUTLYING = 20
"""The median deviations from which an observation is left out of a first estimate."""


class StudentT(Emissions):
    """Student's t distribution in each state. A row's missing columns are integrated out.

    Args:
        locations: (states,) for one column, or (states, columns).
        scales: for one column, (states,). For several, matrices (states, columns, columns),
            which like covariances are in squared units.
        degrees: of freedom, (states,) or one number for them all.

    >>> np.exp(StudentT([0, 1], scales=1, degrees=1).log_density(np.array([[0.0]]))) * np.pi
    array([[1. , 0.5]])
    """

    rounds = 3
    locations: Floats
    scales: Floats
    degrees: Floats
    _normal: Gaussian

    def __init__(self, locations: Any, scales: Any, degrees: Any) -> None:
        locations = numbers(locations, "locations", (1, 2))
        count, columns = len(locations), locations[0].size
        if columns > 1:
            normal = Gaussian(locations, covariances=numbers(scales, "scales", 3))
            scales = normal.covariances
        else:
            locations, scales = locations.ravel(), _for_each(scales, "scales", count)
            normal = Gaussian(locations, scales**2)
        self._set(locations=locations, scales=scales, degrees=_for_each(degrees, "degrees", count))
        self._set(_normal=normal, n_states=count, n_columns=columns)

    def domains(self) -> dict[str, Domain]:
        spread = POSITIVE if self.n_columns == 1 else COVARIANCE
        return {"locations": REAL, "scales": spread, "degrees": SHAPE}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        return cls._like(Gaussian.provisional(data, n_states))

    def _standardised(self, values: Floats) -> tuple[Floats, Floats, Ints]:
        """The normal's peak, the squared distance over the degrees, and the columns seen."""
        normal, pattern = self._normal, np.zeros((1, self.n_columns))
        if self.n_columns > 1 and np.isnan(values.min()):
            pattern = values * 0
            peaks = normal.replace(means=0 * self.locations).log_density(pattern).T
        else:
            peaks = normal.peaks[:, None]
        distances = peaks - normal.log_density(values).T
        distances *= 2 / self.degrees[:, None]
        return peaks, distances.clip(0, 1e300, out=distances), (pattern == 0).sum(axis=1)

    @cached_property
    def _by_columns_seen(self) -> tuple[Floats, ...]:
        """(states, 1 + columns) the log normaliser beyond the normal's, and its ψ and ψ′ terms."""
        base, more = self.degrees[:, None] / 2, np.arange(self.n_columns + 1) / 2
        slopes = (each(base + more) - each(base) for each in (digamma, trigamma))
        return log_rising(base, more), *slopes

    def log_density(self, values: Floats) -> Floats:
        (peaks, distances, seen), degrees = self._standardised(values), self.degrees[:, None]
        logs = log1p(distances)
        logs *= -(degrees + seen) / 2
        logs += peaks + self._by_columns_seen[0][:, seen]
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        (_, distances, seen), degrees = self._standardised(values), self.degrees[:, None]
        shares, inverses = weights.T, 1 / (1 + distances)
        # Each row counts by the precision that its hidden scale is expected to have.
        precisions = shares * inverses
        precisions *= 1 + seen / degrees
        sums = moments(values, precisions.T, self._normal._centres, self._normal._spreads, weights)
        first, second = (each[:, seen] for each in self._by_columns_seen[1:])
        excess = distances - seen / degrees
        excess *= inverses
        slopes = np.vecdot(shares, excess - log1p(distances) + first)
        distances -= excess
        distances *= inverses
        curvatures = np.vecdot(shares, distances + second * degrees / 2) / self.degrees
        return sums, slopes / 2, curvatures / 2

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        sums, slopes, curvatures = statistics
        held = {"means": frozen["locations"]} if "locations" in frozen else {}
        new = self._normal.update(sums, mass, held)
        degrees = capped(log_newton(self.degrees, slopes, curvatures), self.degrees, NORMAL)
        return {
            "locations": new["means"],
            "scales": np.sqrt(new["variances"]) if self.n_columns == 1 else new["covariances"],
            "degrees": np.maximum(degrees, np.minimum(self.degrees, HEAVIEST)),
        }

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        return OnLocationsAndScales(self._normal.weak_prior(values, weight))

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """Outliers would rule the data's own. Where a variance is infinite, the scales stand in."""
        degrees = self.degrees[:, None]
        variances = self._normal.variances.reshape(self.n_states, -1)
        factors = degrees / (degrees - 2) if degrees.min() > 2 else 1
        return np.array((self._normal._centres, variances * factors))

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return self._normal.diagnose(statistics[0], mass)

    def features(self, values: Floats) -> Floats:
        return compressed(values)

    def started(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        """From a normal fit without each state's outliers, which would make all states alike."""
        usual = weights.T.copy()
        for own in usual:
            rows = np.flatnonzero(own >= own.max() / 2)
            some = values[rows[:: len(rows) // MAX_MEDIAN_ROWS + 1]]
            centres, deviations = median_and_deviation(some)
            own[((np.abs(values - centres) > OUTLYING * deviations) & (deviations > 0)).any(1)] = 0
        # Twice, since the first sums are taken about a mean that outliers may have put far away.
        normal = self._normal.started(values, usual.T, clusters).started(values, usual.T, clusters)
        return Emissions.started(self._like(normal), values, weights, clusters)

    @classmethod
    def _like(cls, normal: Gaussian) -> Self:
        scales = np.sqrt(normal.variances) if normal.n_columns == 1 else normal.covariances
        return cls(normal.means, scales, 8)

    def marginals(self, values: Floats) -> Marginals:
        degrees, centres = self.degrees[:, None], self.locations.reshape(self.n_states, -1)
        scales = np.sqrt(self._normal.variances).reshape(centres.shape)
        found = from_scipy("t", degrees, loc=centres, scale=scales)
        return found._replace(mean=lambda: np.where(degrees > 1, centres, np.nan))

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        noise = self._normal.replace(means=0 * self.locations).sample(states, rng, covariates)
        degrees = self.degrees[states]
        stretch = np.sqrt(degrees / np.maximum(rng.chisquare(degrees), 1e-200))
        return np.asarray(self.locations[states] + (noise.T * stretch).T)


class OnLocationsAndScales(OnNormal):
    """Conjugate given each observation's latent scale, and flat in the degrees of freedom."""

    def statistics(self, owner: Any) -> Statistics:
        sums, mass = super().statistics(owner)
        return (sums, 0, 0), mass

    def collapsed(self, owner: Any, summary: Statistics) -> Any:
        """Heavy tails let a state collapse onto one value and still hold all the others."""
        return self.inner.collapsed(owner._normal, summary, most=10)


def _for_each(given: Any, name: str, count: int) -> Floats:
    values = numbers(given, name, (0, 1))
    require(values > 0, values, name, "above 0")
    if values.ndim and len(values) != count:
        raise ValueError(f"{name} must have shape ({count},), not {values.shape}")
    return np.full(count, values)
