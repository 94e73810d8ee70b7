"""Hamilton's switching-mean autoregression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table
from markovia.core.domains import POSITIVE, REAL, Domain, restricted
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.base import Covariates, Diagnosis
from markovia.emissions.gaussian.m_step import CANCELLATION
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal
from markovia.emissions.priors import MAX_PRIOR_FRACTION, weak_pseudo_count
from markovia.emissions.regression.base import FormulaFamily
from markovia.emissions.regression.family import Regression
from markovia.emissions.regression.forecasting import autoregressive_predictive, simulate
from markovia.emissions.regression.hamilton_kernels import (
    add_gauss_newton,
    fill_z,
    residual_maps,
    to_log_densities,
)
from markovia.emissions.scales import MIN_WEIGHT
from markovia.regression import newton
from markovia.regression.factors import lagged
from markovia.regression.formula import Formula, chosen_formula

MAX_HISTORIES = 1 << 16


@lru_cache(maxsize=16)
def _histories(n_states: int, order: int) -> Ints:
    """(histories, 1 + order) the states of each, latest first."""
    return np.indices((n_states,) * (order + 1)).reshape(order + 1, -1).T.copy()


class Hamilton(FormulaFamily):
    """The deviation of an observation from its state's mean is an autoregression (Hamilton, 1989).

    So yₜ − μ[sₜ] = Σᵢ φᵢ (yₜ₋ᵢ − μ[sₜ₋ᵢ]) + Gaussian noise, and the series moves to a new mean at
    once. In an `Autoregression` it is the intercept that switches, and the mean follows slowly.
    The likelihood is conditional on the first steps, and the M step is a Gauss-Newton step.

    Args:
        means: (states,); with a formula, where its columns are 0.
        lag_slopes: (lags,) latest first; or (states, lags), if they switch with the latest state.
        variances: of the noise: one number, or (states,).
        slopes: (states, columns of the formula) for means that follow covariates.

    >>> import markovia as mk
    >>> cycle = mk.HMM([1, 0], [[0, 1], [1, 0]], Hamilton([0, 10], [0.5], 1))
    >>> cycle.forecast([2.0], 2).mean
    array([11. ,  0.5])
    """

    n_m_steps, accepts_missing_rows = 2, True
    means: Floats
    lag_slopes: Floats
    variances: Floats
    slopes: Floats | None
    formula: Formula | None
    _first_regressor = 1

    def __init__(
        self,
        means: Any,
        lag_slopes: Any,
        variances: Any,
        slopes: Any = None,
        formula: Formula | str | None = None,
    ) -> None:
        means, lag_slopes = numbers(means, "means", 1), numbers(lag_slopes, "lag_slopes", (1, 2))
        variances = numbers(variances, "variances", (0, 1)).reshape(-1)
        require(variances > 0, variances, "variances", "above 0")
        count, order = len(means), lag_slopes.shape[-1]
        if lag_slopes.shape[:-1] not in ((), (count,)) or len(variances) not in (1, count):
            raise ValueError(
                f"lag_slopes and variances are shared, or have {count} states as means do"
            )
        whole_number(
            count ** min(order + 1, 64), f"states to the power {order + 1}", 1, MAX_HISTORIES
        )
        if slopes is not None and len(slopes := numbers(slopes, "slopes", (1, 2))) != count:
            raise ValueError(f"slopes needs a row for each of the {count} states")
        slopes = None if slopes is None else slopes.reshape(count, -1)
        design = chosen_formula(formula, None, 0 if slopes is None else slopes.shape[1])
        if design.observed:
            raise ValueError("Hamilton's model has its own lags, so its formula takes none of them")
        self._set(means=means, lag_slopes=lag_slopes, variances=variances, slopes=slopes)
        self._set(formula=formula and design, design=design, covariates=design.covariates)
        self._set(n_states=count, memory=order, lags=order + design.lags)
        self._set(width=(1 + order) * (1 + len(design.names)))

    def domains(self) -> dict[str, Domain]:
        return self._domains

    @cached_property
    def _domains(self) -> dict[str, Domain]:
        is_free = self.design.is_free
        domains = {"means": REAL if is_free[0] else restricted(REAL, is_free[0])}
        domains |= {} if self.slopes is None else {"slopes": restricted(REAL, is_free[1:])}
        return domains | {"lag_slopes": REAL, "variances": POSITIVE}

    def shared(self) -> tuple[str, ...]:
        is_shared = {"lag_slopes": self.lag_slopes.ndim == 1, "variances": self.variances.size == 1}
        return tuple(name for name, flag in is_shared.items() if flag)

    def axes(self, name: str) -> Axes:
        states = () if name in self.shared() else (STATE,)
        lags = [f"lag {lag + 1}" for lag in range(self.memory)]
        terms = {"lag_slopes": (lags,), "slopes": (self.design.names,)}
        return (*states, *terms.get(name, ())) or ([""],)

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The observation and the columns of the formula; then the same at each lag."""
        now = np.hstack((super().encode(data, unknown), self.design.matrix(data)))
        return np.hstack([now, *(lagged(now, lag + 1, data.offsets) for lag in range(self.memory))])

    # A residual is linear in z: a 1, and an encoded row with `_origin` taken off its observations.

    @cached_property
    def _origin(self) -> float:
        levels = self.means if self.slopes is None else self.sort_keys()
        return float(np.add.reduce(levels, axis=None)) / self.n_states

    def _levels(self, columns: Floats) -> Floats:
        """(states, rows) the means at rows of the design matrix."""
        effects = np.zeros(len(columns)) if self.slopes is None else self.slopes @ columns.T
        return np.asarray(self.means[:, None] + effects)

    def _z(self, values: Floats) -> Floats:
        """(len(z), rows) all 0 for a row that lacks anything."""
        z = np.empty((1 + self.width, len(values)))
        fill_z(
            np.require(values.T, np.float64, ["C", "W"]),
            self._origin,
            1 + len(self.design.names),
            z,
        )
        return z

    def _coefficients(self, parameters: Mapping[str, Floats]) -> Floats:
        """(states, 1 + columns) the means about this family's `_origin`, and the slopes."""
        means = (parameters["means"] - self._origin)[:, None]
        return means if self.slopes is None else np.hstack((means, parameters["slopes"]))

    def _maps_at(self, parameters: Mapping[str, Floats]) -> Floats:
        """(histories, len(z)) the residuals of other parameters."""
        histories = _histories(self.n_states, self.memory)
        lag_slopes = parameters["lag_slopes"].reshape(-1, self.memory).copy()
        maps = np.empty((len(histories), 1 + self.width))
        residual_maps(histories, self._coefficients(parameters), lag_slopes, maps)
        return maps

    @cached_property
    def _maps(self) -> Floats:
        return self._maps_at(vars(self))

    @cached_property
    def _noise(self) -> Floats:
        """(histories, 1) the variances."""
        return self.variances.repeat(self.n_histories // self.variances.size)[:, None]

    def _residuals(self, values: Floats) -> Floats:
        """(histories, rows)"""
        z = self._z(values)
        return np.where(z[0], self._maps @ z, np.nan)

    def log_density(self, values: Floats) -> Floats:
        logs = self._maps @ (z := self._z(values))
        to_log_densities(logs, z[0], self._noise)
        return np.asarray(logs.T)

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        """Each history's cross-products of z, and a prior's count and sum of squared residuals."""
        return newton.weighted_products(self._z(values), weights.T), np.zeros(2)

    def _system(self, products: Floats) -> newton.NewtonSystem:
        histories, levels = _histories(self.n_states, self.memory), self._coefficients(vars(self))
        size = levels.size + self.lag_slopes.size
        gradient, information = np.zeros((1, size)), np.zeros((1, size, size))
        jacobian, weighted = np.empty((size, 1 + self.width)), products / self._noise[..., None]
        add_gauss_newton(
            histories, levels, self._maps, weighted, jacobian, gradient[0], information[0]
        )
        return newton.NewtonSystem(
            tuple(self._domains)[:-1], np.arange(size)[None], gradient, information
        )

    def _by_name(self, coefficients: Floats) -> dict[str, Floats]:
        """Arrays like the parameters, from a vector in the order of `_system`."""
        count, lags = self.n_states, self.lag_slopes
        slopes = (
            {}
            if self.slopes is None
            else {"slopes": coefficients[count : -lags.size].reshape(count, -1)}
        )
        return {
            "means": coefficients[:count],
            **slopes,
            "lag_slopes": coefficients[-lags.size :].reshape(lags.shape),
        }

    def _squares(self, statistics: Statistics, maps: Floats) -> tuple[Floats, Floats, Floats]:
        """For each variance: the count, the sum of squared residuals, and its rounding error."""
        products, (count, scatter) = statistics
        squares = np.vecdot((products @ maps[..., None])[..., 0], maps)
        terms = np.array((products[:, 0, 0], squares, CANCELLATION * products[:, 1, 1]))
        counts, squares, rounding = terms.reshape(3, self.variances.size, -1).sum(axis=2)
        return counts + count, squares + scatter, rounding

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        system, is_free = self._system(statistics[0]), None
        if frozen or not self.design.is_free.all():
            is_free = np.concatenate([*self.free_entries(frozen).values()][:-1], axis=None)
        steps = self._by_name(newton.step(system.information, system.gradient, is_free)[0])
        new = {name: getattr(self, name) + step for name, step in steps.items()}
        counts, squares, rounding = self._squares(statistics, self._maps_at(new))
        floor = np.minimum(rounding / counts + 1e-300, self.variances)
        return new | {"variances": np.maximum(squares / counts, floor)}

    def restacked(self, parameters: Mapping[str, Floats]) -> Self:
        kept = "slopes", "formula", "design", "covariates", "memory", "lags", "width", "_domains"
        own = self._own_parameters() | dict(parameters)
        return self._copied(own, *(name for name in kept if name not in own))

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[newton.NewtonSystem]:
        return [self._system(statistics[0][0])]

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        counts, squares, _ = self._squares(statistics, self._maps)
        in_variances = (squares / self.variances - counts) / (2 * self.variances)
        return self._by_name(self._system(statistics[0]).gradient[0]) | {"variances": in_variances}

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        _, squares, rounding = self._squares(statistics, self._maps)
        return Diagnosis((squares <= 10 * rounding) & (mass > MIN_WEIGHT))

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        residuals = self._residuals(values)[0]
        count = weak_pseudo_count(residuals[:, None], weight)
        return NoisePrior(count, count * residuals.var())

    def prior_from(self, values: Floats, weights: Floats) -> PseudoCountPrior:
        """Each pseudo-observation follows steps in its own state."""
        spread = np.zeros((len(values), self.n_histories))
        spread[:, self.steady_histories] = weights
        return super().prior_from(values, spread)

    @classmethod
    def provisional(
        cls,
        data: Sequences,
        n_states: int,
        order: int = 1,
        formula: str | None = None,
        switching_variance: bool = False,
        switching_lags: bool = False,
    ) -> Self:
        if data.values[:1].size > 1:
            raise ValueError("Hamilton's model has one column; for several, see autoregression")
        line = Regression.provisional(data, 1, (), formula=formula)
        zeros = np.zeros(whole_number(order, "the order", 1, 63))
        single = cls(line.intercepts, zeros, line.variances, line.slopes, line.formula)
        if single.missing_rows(values := single.encode(data)).all():
            raise ValueError("every observation is missing, or lacks its covariates or lags")
        for _ in range(single.n_m_steps):
            single = single.reestimated(values, np.ones((len(values), 1)))
        lags = np.tile(single.lag_slopes, (n_states, 1)) if switching_lags else single.lag_slopes
        variances = single.variances.repeat(n_states if switching_variance else 1)
        return single.reordered(np.zeros(n_states, int)).replace(
            lag_slopes=lags, variances=variances
        )

    def features(self, values: Floats) -> Floats:
        """A mean shows best in two steps together, and all else that switches in residuals."""
        width = 1 + len(self.design.names)
        levels = super().features(values[:, [0, width]])
        is_switching = self.slopes is not None or self.lag_slopes.ndim > 1
        if not (is_switching or self.variances.size > 1):
            return levels
        regressors = values[:, 1 : width + 1 if is_switching else 1]
        return self._regression_features(levels, self._residuals(values)[:1].T, regressors)

    def sufficient_statistics(
        self, values: Floats, weights: Floats, no_missing: bool = False
    ) -> Statistics:
        """Responsibilities of states, as for an initial model, are taken as independent by row."""
        if weights.shape[1] < self.n_histories:
            weights = weights.T
            relative = weights / np.maximum(weights.sum(axis=0), 1e-300)
            for lag in range(1, self.memory + 1):
                weights = (weights[:, None] * np.roll(relative, lag, 1)).reshape(-1, len(values))
            weights = weights.T
        statistics = self.statistics(values, weights)
        return statistics, statistics[0][:, 0, 0].reshape(self.n_states, -1).sum(axis=1)

    def sort_keys(self) -> Floats:
        return self._levels(self.design.typical_row[None])

    def _conditional_means(self, values: Floats) -> Floats:
        """(histories, rows)"""
        return self._origin - self._residuals(self._at_origin(values))

    def _at_origin(self, values: Floats) -> Floats:
        return np.column_stack((np.full(len(values), self._origin), values[:, 1:]))

    def marginals(self, values: Floats) -> Marginals:
        return normal(self._conditional_means(values).T[..., None], self._noise)

    def _means_at(self, columns: Floats) -> Floats:
        return self._levels(columns).T[..., None]

    def _typical_values(self) -> Floats:
        return np.tile(np.append(self._origin, self.design.typical_row), 1 + self.memory)

    def _draw(self, values: Floats, states: Ints, rng: np.random.Generator) -> Array:
        """`states` are histories."""
        residuals = np.vecdot(self._maps[states], self._z(self._at_origin(values)).T)
        return np.asarray(rng.normal(self._origin - residuals, np.sqrt(self._noise[states, 0])))

    @property
    def _lag_matrices(self) -> Floats:
        return np.broadcast_to(self.lag_slopes, (self.n_states, self.memory))[:, None]

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        columns = self._design_ahead(Horizon.after_nothing(len(states), covariates, 1))
        shocks = rng.normal(0, np.sqrt(np.broadcast_to(self.variances, self.n_states)[states]))
        deviations = simulate(shocks[:, None], states, self._lag_matrices, np.zeros(1))[:, 0]
        return np.asarray(deviations + self._levels(columns)[states, np.arange(len(states))])

    def predictive(self, future: Horizon) -> Predictive:
        # In the first future row, lag i + 1 is lag i of the history at the last observation.
        by_lag = self._require_past(future).reshape(1 + self.memory, -1)[1:]
        states = _histories(self.n_states, self.memory)[:, :-1]
        past = by_lag[:, 0] - self._levels(by_lag[:, 1:])[states, np.arange(self.memory)]
        means = self._levels(self._design_ahead(future))[:, None]
        noise = np.broadcast_to(self.variances, self.n_states)[:, None, None]
        return autoregressive_predictive(future, past, 0 * means, self._lag_matrices, noise, means)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        linear = self.means[:, None] if self.slopes is None else np.c_[self.means, self.slopes]
        headings = ["intercept", *self.design.names] if self.formula else [""]
        rows = ["all"] if "lag_slopes" in self.shared() else states
        lags = self.axes("lag_slopes")[-1]
        return [
            Table("means", states, headings, linear),
            Table("lag_slopes", rows, lags, np.atleast_2d(self.lag_slopes)),
            super().tables(states)[-1],
        ]


@dataclass(frozen=True)
class NoisePrior(PseudoCountPrior):
    """Inverse gamma in each variance: so many residuals, with this sum of squares."""

    count: float
    scatter: float

    def log_density(self, owner: Hamilton) -> float:
        return float(
            -(self.count * np.log(owner.variances) + self.scatter / owner.variances).sum() / 2
        )

    def statistics(self, owner: Hamilton) -> Statistics:
        return (0, np.array((self.count, self.scatter))), np.full(owner.n_states, self.count)

    def collapsed(self, owner: Hamilton, summary: Statistics) -> Any:
        counts = summary[1].reshape(owner.variances.size, -1).sum(axis=1) + self.count
        return (self.scatter > MAX_PRIOR_FRACTION * counts * owner.variances) & (summary[1] > 1e-3)
