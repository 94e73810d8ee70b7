"""Student's t distribution, for measurements with heavy tails."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions import special
from markovia.emissions.base import Clusters, Covariates, Diagnosis, Emissions
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.moments import moments
from markovia.emissions.gaussian.prior import InnerGaussianPrior
from markovia.emissions.marginals import Marginals, from_scipy
from markovia.emissions.scales import MAX_MEDIAN_ROWS, median_and_mad, robust_scores
from markovia.emissions.vectorised import log1p

MAX_DEGREES = 1e6
"""With so many degrees of freedom, the distribution is normal for all purposes."""
MIN_DEGREES = 0.5
"""The fewest that an M step moves to. Towards 0, a state can collapse onto any one point."""
_OUTLIER_MADS = 20
"""An observation so many median absolute deviations out is left out of the initial estimate."""


class StudentT(Emissions):
    """Student's t distribution in each state. A row's missing columns are integrated out.

    It is a Gaussian whose precision is scaled by a latent gamma variable. The M step weights each
    row by that variable's expectation (Lange, Little and Taylor, 1989), and takes one Newton step
    in the degrees of freedom.

    Args:
        locations: (states,) for one column, or (states, columns).
        scales: for one column, (states,). For several, matrices (states, columns, columns),
            which like covariances are in squared units.
        degrees: of freedom, (states,) or one number for them all.

    >>> np.exp(StudentT([0, 1], scales=1, degrees=1).log_density(np.array([[0.0]]))) * np.pi
    array([[1. , 0.5]])
    """

    n_m_steps = 3
    locations: Floats
    scales: Floats
    degrees: Floats
    _gaussian: Gaussian

    def __init__(self, locations: Any, scales: Any, degrees: Any) -> None:
        locations = numbers(locations, "locations", (1, 2))
        n_states, n_columns = len(locations), locations[0].size
        if n_columns > 1:
            gaussian = Gaussian(locations, covariances=numbers(scales, "scales", 3))
            scales = gaussian.covariances
        else:
            locations, scales = locations.ravel(), _positive_by_state(scales, "scales", n_states)
            gaussian = Gaussian(locations, scales**2)
        degrees = _positive_by_state(degrees, "degrees", n_states)
        self._set(locations=locations, scales=scales, degrees=degrees)
        self._set(_gaussian=gaussian, n_states=n_states, n_columns=n_columns)

    def domains(self) -> dict[str, Domain]:
        scales = POSITIVE if self.n_columns == 1 else COVARIANCE
        return {"locations": REAL, "scales": scales, "degrees": special.SHAPE}

    def _mahalanobis(self, values: Floats) -> tuple[Floats, Floats, Ints]:
        """The Gaussian's log normaliser, the squared distance / degrees, and the columns seen."""
        gaussian, zeros = self._gaussian, np.zeros((1, self.n_columns))
        if self.n_columns > 1 and np.isnan(values.min()):
            zeros = values * 0  # NaN where missing, so that each row gets its own normaliser.
            normalisers = gaussian.replace(means=0 * self.locations).log_density(zeros).T
        else:
            normalisers = gaussian._log_normalisers[:, None]
        distances = normalisers - gaussian.log_density(values).T
        distances *= 2 / self.degrees[:, None]
        return normalisers, distances.clip(0, 1e300, out=distances), (zeros == 0).sum(axis=1)

    @cached_property
    def _gamma_terms(self) -> tuple[Floats, ...]:
        """(states, 1 + columns) by the columns seen: the normaliser's log Γ, ψ and ψ′ terms."""
        base, more = self.degrees[:, None] / 2, np.arange(self.n_columns + 1) / 2
        derivatives = (f(base + more) - f(base) for f in (special.digamma, special.trigamma))
        return special.log_gamma_ratio(base, more), *derivatives

    def log_density(self, values: Floats) -> Floats:
        normalisers, distances, n_seen = self._mahalanobis(values)
        logs = log1p(distances)
        logs *= -(self.degrees[:, None] + n_seen) / 2
        logs += normalisers + self._gamma_terms[0][:, n_seen]
        return logs.T

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        noise = self._gaussian.replace(means=0 * self.locations).sample(states, rng, covariates)
        degrees = self.degrees[states]
        latent_scales = np.sqrt(degrees / np.maximum(rng.chisquare(degrees), 1e-200))
        return np.asarray(self.locations[states] + (noise.T * latent_scales).T)

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        """The Gaussian's moments, and the log-likelihood's two derivatives in the degrees."""
        (_, distances, n_seen), degrees = self._mahalanobis(values), self.degrees[:, None]
        gaussian, inverses = self._gaussian, 1 / (1 + distances)
        precisions = weights.T * inverses
        precisions *= 1 + n_seen / degrees
        sums = moments(values, precisions.T, gaussian._means, gaussian._covariances, weights)
        digammas, trigammas = (terms[:, n_seen] for terms in self._gamma_terms[1:])
        excess = distances - n_seen / degrees
        excess *= inverses
        slopes = np.vecdot(weights.T, excess - log1p(distances) + digammas)
        distances -= excess
        distances *= inverses
        curvatures = np.vecdot(weights.T, distances + trigammas * degrees / 2) / self.degrees
        return sums, slopes / 2, curvatures / 2

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        (sums, *derivatives), old = statistics, self.degrees
        frozen = {"means": frozen["locations"]} if "locations" in frozen else {}
        new = self._gaussian.update(sums, mass, frozen)
        degrees = special.capped(special.log_newton_step(old, *derivatives), old, MAX_DEGREES)
        return {
            "locations": new["means"],
            "scales": np.sqrt(new["variances"]) if self.n_columns == 1 else new["covariances"],
            "degrees": np.maximum(degrees, np.minimum(old, MIN_DEGREES)),
        }

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        sums, in_degrees, _ = statistics
        # The latent scales weight the moments, but not the normaliser.
        sums = sums._replace(counts=mass[:, None], extra_degrees=0.0)
        locations, scales = self._gaussian.score(sums, mass).values()
        scales = 2 * self.scales * scales if self.n_columns == 1 else scales
        return {"locations": locations, "scales": scales, "degrees": in_degrees + 0 * mass}

    @classmethod
    def provisional(cls, data: Sequences, n_states: int) -> Self:
        return cls._from_gaussian(Gaussian.provisional(data, n_states))

    @classmethod
    def _from_gaussian(cls, gaussian: Gaussian) -> Self:
        scales = np.sqrt(gaussian.variances) if gaussian.n_columns == 1 else gaussian.covariances
        return cls(gaussian.means, scales, degrees=8)

    def marginals(self, values: Floats) -> Marginals:
        degrees, locations = self.degrees[:, None], self._gaussian._means
        scales = np.sqrt(self._gaussian.variances).reshape(locations.shape)
        student = from_scipy("t", degrees, loc=locations, scale=scales)
        return student._replace(mean=lambda: np.where(degrees > 1, locations, np.nan))

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        return _StudentPrior(self._gaussian.weak_prior(values, weight))

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return self._gaussian.diagnose(statistics[0], mass)

    def features(self, values: Floats) -> Floats:
        return robust_scores(values)

    def initialised(self, values: Floats, weights: Floats, clusters: Clusters) -> Self:
        """From a Gaussian fit without each state's outliers, which would make all states alike."""
        trimmed = weights.T.copy()
        for weight in trimmed:
            rows = np.flatnonzero(weight >= weight.max() / 2)
            medians, mads = median_and_mad(values[rows[:: len(rows) // MAX_MEDIAN_ROWS + 1]])
            weight[((np.abs(values - medians) > _OUTLIER_MADS * mads) & (mads > 0)).any(1)] = 0
        # Twice, since the first sums are taken about a mean that outliers may have put far away.
        gaussian = self._gaussian.reestimated(values, trimmed.T).reestimated(values, trimmed.T)
        return Emissions.initialised(self._from_gaussian(gaussian), values, weights, clusters)

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        """From the parameters, which resist outliers. If a variance is infinite, use scales."""
        degrees = self.degrees[:, None]
        variances = self._gaussian.variances.reshape(self.n_states, -1)
        factors = degrees / (degrees - 2) if degrees.min() > 2 else 1
        return np.array((self._gaussian._means, variances * factors))


class _StudentPrior(InnerGaussianPrior):
    """Conjugate given each observation's latent scale, and flat in the degrees of freedom."""

    def statistics(self, owner: Any) -> Statistics:
        sums, mass = super().statistics(owner)
        return (sums, 0, 0), mass

    def collapsed(self, owner: Any, summary: Statistics) -> Any:
        """Heavy tails let a state collapse onto one value and still explain all the others."""
        return self.inner.collapsed(owner._gaussian, summary, max_scatter=10)


def _positive_by_state(argument: Any, name: str, n_states: int) -> Floats:
    values = numbers(argument, name, (0, 1))
    require(values > 0, values, name, "above 0")
    if values.ndim and len(values) != n_states:
        raise ValueError(f"{name} must have shape ({n_states},), not {values.shape}")
    return np.full(n_states, values)
