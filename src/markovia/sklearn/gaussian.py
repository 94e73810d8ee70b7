"""The estimators for Gaussians and their mixtures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.priors import FLAT, Dirichlet, PseudoCountPrior
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.emissions.composite.base import CompositePrior
from markovia.emissions.composite.mixture import Mixture
from markovia.emissions.gaussian.family import COVARIANCE_PARAMETER, Gaussian
from markovia.emissions.gaussian.prior import NormalInverseWishart
from markovia.learning.em.driver import MAX_ITERATIONS, TOLERANCE
from markovia.sklearn.base import Estimator, shaped
from markovia.sklearn.priors import CovarianceConstraints, broadcast, pseudo_counts

STRUCTURES = {"diag": "diagonal", "spherical": "spherical", "full": "full", "tied": "tied"}


class _GaussianEstimator(Estimator):
    def _structure(self) -> str:
        if self.covariance_type not in STRUCTURES:
            raise UnknownNameError("covariance_type", self.covariance_type, STRUCTURES)
        return STRUCTURES[self.covariance_type]

    def _spread_shape(self, width: int, *counts: int) -> tuple[int, ...]:
        """Of `covars_` as it is set, for Gaussians laid out in these counts."""
        square = width, width
        shapes = {"spherical": counts, "diagonal": (*counts, width), "full": counts + square}
        return shapes.get(self._structure(), counts[:-1] + square)

    def _n_gaussian_scalars(self, width: int, *counts: int) -> dict[str, int]:
        size = int(np.prod(self._spread_shape(width, *counts)))
        is_matrix = COVARIANCE_PARAMETER[self._structure()] == "covariances"
        n_free = size * (width + 1) // (2 * width) if is_matrix else size
        return {"m": int(np.prod(counts)) * width, "c": n_free}

    def _gaussian_prior(
        self, width: int, scatter: Floats, degrees: Floats, *counts: int
    ) -> PseudoCountPrior:
        """The normal-inverse-Wishart prior that hmmlearn's arguments describe."""
        centres = broadcast(self.means_prior, "means_prior", *counts, width).reshape(-1, width)
        weight = np.asarray(self.means_weight)
        weight = weight[:, 0] if weight.shape == (*counts, 1) and len(counts) == 1 else weight
        weights = broadcast(weight, "means_weight", *counts, least=0).ravel()
        if not (weights.any() or scatter.any() or degrees.any()):
            return FLAT
        # Gaussians that share a covariance matrix share its prior.
        n_tied, ones = len(centres) // len(scatter), np.ones(centres.shape)
        degrees = (degrees * np.ones(scatter.shape)).reshape(len(scatter), width, -1)[..., 0]
        scatter, degrees = (array.repeat(n_tied, axis=0) / n_tied for array in (scatter, degrees))
        scatter = scatter.reshape(centres.shape) if width == 1 else scatter
        return NormalInverseWishart(centres, weights[:, None] * ones, scatter, degrees)

    def _covariances(self, prior: Any) -> CovarianceConstraints:
        floor = float(broadcast(self.min_covar, "min_covar", least=0))
        return CovarianceConstraints(floor * ("c" in self.params))


@dataclass(eq=False, repr=False)
class GaussianHMM(_GaussianEstimator):
    """A Gaussian in each state. `means_` is (n_components, n_features).

    >>> X = ([[-1], [1]] * 5 + [[9], [11]] * 5) * 2
    >>> GaussianHMM(2, random_state=0).fit(X).covars_.shape
    (2, 1, 1)
    """

    _LETTERS: ClassVar = Estimator._CHAIN | {"m": ("means_", "means"), "c": ("_covars_", "spreads")}

    covariance_type: str = "diag"
    min_covar: float = 0.0
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    means_prior: Any = 0
    means_weight: Any = 0
    covars_prior: Any = 0
    covars_weight: Any = 1
    algorithm: str = "viterbi"
    random_state: Any = None
    n_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE
    verbose: bool = False
    params: str = "stmc"
    init_params: str = "stmc"
    implementation: str = "log"

    @property
    def covars_(self) -> Floats:
        """(n_components, n_features, n_features). It is set in `covariance_type`'s own shape."""
        spreads = np.asarray(self._covars_)
        if self.covariance_type == "full":
            return spreads
        if self.covariance_type == "tied":
            return spreads[None].repeat(self.n_components, axis=0)
        width = spreads.shape[1] if self.covariance_type == "diag" else np.shape(self.means_)[1]
        return np.asarray(spreads.reshape(len(spreads), 1, -1) * np.eye(width))

    @covars_.setter
    def covars_(self, covars: Any) -> None:
        spreads = np.array(covars, dtype=np.float64, ndmin=1)
        self._gaussian(np.zeros((self.n_components, spreads.shape[-1])), spreads)
        self._covars_ = spreads

    def _gaussian(self, means: Floats, spreads: Any) -> Gaussian:
        structure, spreads = self._structure(), np.asarray(spreads)
        if structure == "spherical" and spreads.ndim > 1:  # One variance may be given many times.
            rows = spreads.reshape(len(spreads), -1)
            spreads = rows[:, 0] if (rows == rows[:, :1]).all() else spreads
        spreads = shaped(spreads, "covars_", *self._spread_shape(means.shape[1], len(means)))
        return Gaussian(means, structure=structure, **{COVARIANCE_PARAMETER[structure]: spreads})

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        means = shaped(values["m"], "means_", self.n_components, None)
        self.n_features = means.shape[1]
        return self._gaussian(means, values["c"])

    def _attributes(self, family: Any) -> dict[str, Floats]:
        shape = self._spread_shape(family.n_columns, family.n_states)
        spreads = getattr(family, COVARIANCE_PARAMETER[self._structure()]).reshape(shape)
        return {"m": family.means.reshape(family.n_states, -1), "c": spreads}

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        self.n_features = data.values[0:1].size
        return _gaussian_family(self._structure())

    def _n_emission_scalars(self, width: int) -> dict[str, int]:
        return self._n_gaussian_scalars(width, self.n_components)

    def _emission_prior(self, width: int) -> PseudoCountPrior:
        count = self.n_components
        is_matrix = COVARIANCE_PARAMETER[self._structure()] == "covariances"
        shape = (1 if self.covariance_type == "tied" else count, *[width] * (1 + is_matrix))
        scatter = broadcast(self.covars_prior, "covars_prior", *shape)
        weight = broadcast(self.covars_weight, "covars_weight")
        degrees = np.maximum(weight - (width if is_matrix else 1), 0)
        return self._gaussian_prior(width, scatter, np.asarray(degrees), count)


@dataclass(eq=False, repr=False)
class GMMHMM(_GaussianEstimator):
    """A mixture of `n_mix` Gaussians in each state. `means_` is (n_components, n_mix, n_features).

    With "tied", the Gaussians of one state share a covariance matrix.

    >>> GMMHMM(1, n_mix=2, random_state=0).fit([[-1], [1], [9], [11]] * 5).weights_.round(2)
    array([[0.5, 0.5]])
    """

    _LETTERS: ClassVar = GaussianHMM._LETTERS | {
        "c": ("covars_", "spreads"),
        "w": ("weights_", "weights"),
    }

    n_mix: int = 1
    min_covar: float = 0.0
    startprob_prior: Any = 1.0
    transmat_prior: Any = 1.0
    weights_prior: Any = 1.0
    means_prior: Any = 0.0
    means_weight: Any = 0.0
    covars_prior: Any = None
    covars_weight: Any = None
    algorithm: str = "viterbi"
    covariance_type: str = "diag"
    random_state: Any = None
    n_iter: int = MAX_ITERATIONS
    tol: float = TOLERANCE
    verbose: bool = False
    params: str = "stmcw"
    init_params: str = "stmcw"
    implementation: str = "log"

    def _shape(self) -> tuple[int, int]:
        return self.n_components, whole_number(self.n_mix, "n_mix", 1)

    def _component_structure(self) -> str:
        return self._structure().replace("tied", "full")

    def _emissions(self, values: Mapping[str, Any]) -> Emissions:
        counts, structure = self._shape(), self._component_structure()
        means = shaped(values["m"], "means_", *counts, None)
        self.n_features = width = means.shape[2]
        spreads = shaped(values["c"], "covars_", *self._spread_shape(width, *counts))
        if self.covariance_type == "tied":
            spreads = spreads[:, None].repeat(self.n_mix, axis=1)
        named: Any = {COVARIANCE_PARAMETER[structure]: spreads.reshape(-1, *spreads.shape[2:])}
        components = Gaussian(means.reshape(-1, width), structure=structure, **named)
        return Mixture(shaped(values["w"], "weights_", *counts), components)

    def _attributes(self, family: Any) -> dict[str, Floats]:
        counts, inner = self._shape(), family.components
        spreads = getattr(inner, COVARIANCE_PARAMETER[self._component_structure()])
        spreads = spreads[:: self.n_mix] if self.covariance_type == "tied" else spreads
        spreads = spreads.reshape(self._spread_shape(inner.n_columns, *counts))
        return {"m": inner.means.reshape(*counts, -1), "c": spreads, "w": family.weights}

    def _family_for(self, data: Sequences) -> Callable[[Sequences, int], Emissions]:
        self.n_features = data.values[0:1].size
        family = _gaussian_family(self._component_structure())
        return Mixture.using(n_components=self._shape()[1], family=family)

    def _n_emission_scalars(self, width: int) -> dict[str, int]:
        weights = self.n_components * (self.n_mix - 1)
        return {**self._n_gaussian_scalars(width, *self._shape()), "w": weights}

    def _emission_prior(self, width: int) -> PseudoCountPrior:
        counts, kind = self._shape(), self.covariance_type
        shape = self._spread_shape(width, *counts)

        def argument(name: str, shape: tuple[int, ...], scale: float, offset: float = 0) -> Floats:
            if (value := getattr(self, name)) is None:
                return np.zeros(shape)
            return broadcast(value, name, *shape) * scale + offset

        degrees: Floats
        # As in hmmlearn, the two arguments swap their roles between variances and matrices.
        if kind in ("full", "tied"):
            offset = width + 1 + (self.n_mix if kind == "tied" else 1)
            scatter = argument("covars_prior", shape, 1).reshape(-1, width, width)
            degrees = argument("covars_weight", shape[:-2], 1, offset).reshape(-1, 1, 1)
        else:
            scale, rows = 2 / width if kind == "spherical" else 2, counts[0] * counts[1]
            scatter = argument("covars_weight", shape, scale).reshape(rows, -1) * np.ones(width)
            degrees = argument("covars_prior", shape, scale, 1 + scale).reshape(rows, -1)
        inner = self._gaussian_prior(width, scatter, degrees, *counts)
        sizes = pseudo_counts(self.weights_prior, "weights_prior", *counts) * ("w" in self.params)
        if inner is FLAT and not np.any(sizes):
            return FLAT
        weights = Dirichlet(sizes * np.ones(counts), "weights")
        return CompositePrior({"components": inner}, [weights])

    def _covariances(self, prior: Any) -> CovarianceConstraints:
        inner = FLAT if prior is FLAT else prior.parts["components"]
        degrees = 0 if inner is FLAT else inner.degrees[:, 0]
        is_tied = self.covariance_type == "tied" and "c" in self.params
        floor = super()._covariances(prior).floor
        return CovarianceConstraints(floor, self.n_mix if is_tied else 1, degrees)


def _gaussian_family(structure: str) -> Callable[[Sequences, int], Emissions]:
    """Gaussians that keep this structure and an axis of columns, even with only one column."""

    def provisional(data: Sequences, count: int) -> Gaussian:
        family, name = Gaussian.provisional(data, count, structure), COVARIANCE_PARAMETER[structure]
        means = family.means.reshape(count, -1)
        return Gaussian(means, structure=structure, **{name: getattr(family, name)})

    return provisional
