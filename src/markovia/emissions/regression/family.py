"""Markov-switching regression: Gaussian observations, linear in covariates and in their lags."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.display import Table
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain, restricted
from markovia.core.parameters import COLUMN, STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.conversion import chosen_covariates
from markovia.emissions.base import Covariates, Diagnosis
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal
from markovia.emissions.regression.base import FormulaFamily
from markovia.emissions.regression.forecasting import autoregressive_predictive, simulate
from markovia.emissions.regression.least_squares import (
    NoisePrior,
    cross_products,
    gradients,
    information,
    least_squares,
)
from markovia.emissions.univariate import pooled
from markovia.regression import newton
from markovia.regression.factors import lagged
from markovia.regression.formula import Formula, chosen_formula

_MAX_REGRESSORS = 2000
"""Covariates, and lags times columns."""


class Regression(FormulaFamily):
    """Markov-switching regression (Goldfeld and Quandt, 1973), fitted by weighted least squares.

    In each state, y = intercept + slopes · covariates + lag_slopes · earlier y + Gaussian noise.
    A step that lacks a covariate or a lag counts as missing, so the likelihood is conditional on
    the first `lags` steps of each sequence.

    Args:
        intercepts: (states,) for one column, or (states, columns).
        slopes: (states, covariates), or (states, columns, covariates).
        variances: of the noise: (states,), or covariance matrices (states, columns, columns).
        covariates: their names; "x0", "x1", ... if not given.
        lag_slopes: (states, lags), latest first; or matrices (states, lags, columns, columns),
            whose rows are the columns that they predict.
        shared_variance: all states have one variance, a number or (columns, columns).
        formula: in place of `covariates`; the slopes are then those of its design matrix.

    >>> line = Regression([0, 10], slopes=[[2], [-1]], variances=1, covariates="wind")
    >>> line.marginals(line.encode(Sequences([5.0], covariates={"wind": [3]}))).mean().ravel()
    array([6., 7.])
    """

    intercepts: Floats
    slopes: Floats | None
    lag_slopes: Floats | None
    variances: Floats
    shared_variance: bool
    formula: Formula | None
    order: int
    """The number of lags in `lag_slopes`."""
    coefficients: Floats
    """(states, columns, 1 + regressors) the intercept, the slopes, then each lag's."""
    _gaussian: Gaussian
    """The distribution of the noise."""

    def __init__(
        self,
        intercepts: Any,
        slopes: Any,
        variances: Any,
        covariates: str | Iterable[str] | None = None,
        lag_slopes: Any = None,
        shared_variance: bool = False,
        formula: Formula | str | None = None,
    ) -> None:
        intercepts = numbers(intercepts, "intercepts", (1, 2))
        states, columns = len(intercepts), intercepts[0].size
        axis = (columns,) * (columns > 1)  # One column has no axis of its own.
        intercepts = intercepts.reshape(states, *axis)
        slopes = _shaped(slopes, "slopes", (states, *axis, -1))
        lag_slopes = _shaped(lag_slopes, "lag_slopes", (states, -1, *axis, *axis))
        width = 0 if slopes is None else slopes.shape[-1]
        design = chosen_formula(formula, covariates, width)
        sigma = {"covariances" if axis else "variances": variances}
        noise = Gaussian(0 * intercepts, **sigma, structure="tied" if shared_variance else None)
        variances = noise.covariances if axis or shared_variance else noise.variances
        self._set(intercepts=intercepts, slopes=slopes, lag_slopes=lag_slopes, design=design)
        self._set(covariates=design.covariates, formula=formula and design)
        self._set(variances=variances if axis else variances.ravel(), _gaussian=noise)
        self._set(shared_variance=bool(shared_variance), coefficients=_joined(columns, vars(self)))
        lags = 0 if lag_slopes is None else lag_slopes.shape[1]
        self._set(n_states=states, n_columns=columns, order=lags, lags=max(lags, design.lags))
        self._set(width=width + (1 + lags) * columns, _first_regressor=columns)

    def arguments(self) -> dict[str, Any]:
        return self.design.as_arguments({"slopes": None, **super().arguments()})

    def domains(self) -> dict[str, Domain]:
        linear = (n for n in ("intercepts", "slopes", "lag_slopes") if getattr(self, n) is not None)
        variances = COVARIANCE if self.n_columns > 1 else POSITIVE
        domains, is_free = dict.fromkeys(linear, REAL), self.design.is_free
        if not is_free.all():
            domains["intercepts"] = restricted(REAL, is_free[0])
            domains |= {} if self.slopes is None else {"slopes": restricted(REAL, is_free[1:])}
        return domains | {"variances": variances}

    def axes(self, name: str) -> Axes:
        columns = (COLUMN,) * (self.n_columns > 1)
        if name == "lag_slopes":
            return STATE, [f"lag {lag + 1}" for lag in range(self.order)], *columns, *columns
        return (STATE, *columns, self.design.names) if name == "slopes" else super().axes(name)

    def shared(self) -> tuple[str, ...]:
        return ("variances",) if self.shared_variance else ()

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The observation, then the regressors: the covariates, and the observation at each lag."""
        observed = super().encode(data, unknown)
        lags = (lagged(observed, lag + 1, data.offsets) for lag in range(self.order))
        return np.hstack((observed, self.design.matrix(data), *lags))

    def _means(self, regressors: Floats) -> Floats:
        """(states, columns, rows) from (rows, regressors), which may leave out the lags."""
        slopes = self.coefficients[..., 1 : 1 + regressors.shape[1]]
        means = np.dot(slopes.reshape(self.intercepts.size, regressors.shape[1]), regressors.T)
        means += self.intercepts.reshape(-1, 1)
        return np.asarray(means.reshape(self.n_states, self.n_columns, -1))

    def _residuals(self, values: Floats) -> Floats:
        means = self._means(values[:, self.n_columns :])
        return np.asarray(np.subtract(values[:, : self.n_columns].T, means, out=means))

    @property
    def _lag_matrices(self) -> Floats:
        return self.coefficients[..., 1 + len(self.design.names) :]

    def log_density(self, values: Floats) -> Floats:
        residuals, noise = self._residuals(values), self._gaussian
        if self.n_columns == 1:
            residuals *= noise._whitening
        elif np.isnan(residuals[0].min()):
            pairs = zip(noise._single_states, residuals, strict=True)
            return np.vstack([state.log_density(residual.T).T for state, residual in pairs]).T
        else:
            residuals = noise._whitening @ residuals
        logs = np.einsum("scr,scr->sr", residuals, residuals)
        return np.asarray(np.subtract(noise._log_normalisers[:, None], logs, out=logs).T)

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        if self.design.observed:
            return super().sample(states, rng, covariates)
        future = Horizon.after_nothing(len(states), covariates, self.n_columns)
        levels = self._means(self._design_ahead(future))
        levels = levels[states, :, np.arange(len(states))]
        values = levels + self._gaussian.sample(states, rng, {}).reshape(levels.shape)
        if self.order:
            values = simulate(values, states, self._lag_matrices, levels[0])
        return np.asarray(values if self.n_columns > 1 else values[:, 0])

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        regressors = values[:, self.n_columns :]
        return cross_products(regressors, self._residuals(values), weights, self._gaussian)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        mask = None
        if frozen.keys() - {"variances"} or not self.design.is_free.all():
            mask = ~_joined(self.n_columns, self.free_entries(frozen))
        best, noise = least_squares(statistics, self.coefficients, self._gaussian, mask)
        return self._by_name(best, noise.covariances())

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[newton.NewtonSystem]:
        *names, _ = own = self._own_parameters()
        by_name = dict(zip(names, newton.positions_in(*map(own.__getitem__, names)), strict=True))
        positions = _joined(self.n_columns, by_name).reshape(self.n_states, -1)
        gradient = gradients(statistics[0], self._gaussian)[0].reshape(positions.shape)
        matrices = information(statistics[0], self._gaussian)
        return [newton.NewtonSystem(tuple(names), positions, gradient, matrices)]

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        return self._by_name(*gradients(statistics, self._gaussian))

    def _by_name(self, linear: Floats, variances: Floats) -> dict[str, Floats]:
        """Arrays like the parameters, from one like `coefficients` and one for the noise."""
        width = len(self.design.names)
        lags = linear[..., 1 + width :].reshape(self.n_states, self.n_columns, -1, self.n_columns)
        new = {"intercepts": linear[..., 0], "slopes": linear[..., 1 : 1 + width]}
        new |= {"lag_slopes": lags.swapaxes(1, 2), "variances": variances}
        return {name: new[name].reshape(old.shape) for name, old in self._own_parameters().items()}

    @classmethod
    def provisional(
        cls,
        data: Sequences,
        n_states: int,
        covariates: Iterable[str] | None = None,
        lags: int = 0,
        shared_variance: bool = False,
        formula: str | None = None,
    ) -> Self:
        if formula is not None:
            design = Formula(formula).fitted(data, may_read_observed=True)
        else:
            design = Formula.linear(
                names := tuple(data.covariates if covariates is None else covariates)
            )
            if names:
                chosen_covariates(data, names, "a regression")  # It refuses a categorical one.
        names, is_free = design.names, design.is_free
        gaussian, lags = Gaussian.provisional(data, 1), whole_number(lags, "lags")
        columns = gaussian.n_columns
        axis = (columns,) * (columns > 1)
        whole_number(len(names) + lags * columns, "the terms of a regression", 0, _MAX_REGRESSORS)
        variances = gaussian.covariances if axis else gaussian.variances
        single = cls(
            intercepts=gaussian.means * is_free[0],
            slopes=np.zeros((1, *axis, 1)) + ~is_free[1:] if names else None,
            variances=variances[0] if shared_variance else variances,
            covariates=None if formula else names,
            formula=design if formula else None,
            lag_slopes=np.zeros((1, lags, *axis, *axis)) if lags else None,
            shared_variance=shared_variance,
        )
        single._require_identified(data, columns)
        return pooled(single, data, n_states)

    def marginals(self, values: Floats) -> Marginals:
        means = self._means(values[:, self.n_columns :]).transpose(2, 0, 1)
        return normal(means, self._gaussian.variances.reshape(self.n_states, -1))

    def predictive(self, future: Horizon) -> Predictive:
        if not self.order or self.design.observed:
            return super().predictive(future)
        past = self._require_past(future)[0, self.n_columns + len(self.design.names) :]
        levels = self._means(self._design_ahead(future))
        noise = np.broadcast_to(self._gaussian.covariances, (*levels.shape[:2], self.n_columns))
        return autoregressive_predictive(future, past, levels, self._lag_matrices, noise)

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        noise = self._gaussian.weak_prior(self._residuals(values)[0].T, weight)
        return NoisePrior(noise, values[:, self.n_columns :].mean(axis=0))

    @np.errstate(divide="ignore", invalid="ignore")
    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return least_squares(statistics, self.coefficients, self._gaussian, None)[1].diagnosis()

    def features(self, values: Floats) -> Floats:
        observed, regressors = np.hsplit(values, [self.n_columns])
        residuals = self._residuals(values)[0].T
        return self._regression_features(super().features(observed), residuals, regressors)

    def sort_keys(self) -> Floats:
        return self._means(self.design.typical_row[None])[..., 0]

    def _means_at(self, columns: Floats) -> Floats:
        lags = self._lag_matrices.reshape(self.n_states, self.n_columns, -1, self.n_columns)
        feedback = np.eye(self.n_columns) - lags.sum(axis=2)
        return np.linalg.solve(feedback, self._means(columns)).transpose(2, 0, 1)

    def _typical_values(self) -> Floats:
        blank, lags = np.full(self.n_columns, np.nan), np.zeros(self.order * self.n_columns)
        return np.concatenate((blank, self.design.typical_row, lags))

    def _draw(self, values: Floats, states: Ints, rng: np.random.Generator) -> Array:
        means = self._means(values[:, self.n_columns :])[states, :, np.arange(len(states))]
        return np.asarray(means + self._gaussian.sample(states, rng, {}).reshape(means.shape))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = columns or [f"column {at}" for at in range(self.n_columns)]
        lags = [f"{name} lag {lag + 1}" for lag in range(self.order) for name in names]
        header = ["intercept", *self.design.names, *lags]
        tables = [Table(n, states, header, self.coefficients[:, at]) for at, n in enumerate(names)]
        return [*tables, super().tables(states, columns)[-1]]


def _joined(columns: int, by_name: Mapping[str, Array | None]) -> Array:
    """An array like `coefficients`, from arrays like the parameters that hold them."""
    linear = (x for name in ("intercepts", "slopes") if (x := by_name.get(name)) is not None)
    blocks = [block.reshape(len(block), columns, -1) for block in linear]
    if (lags := by_name.get("lag_slopes")) is not None:
        blocks += list(lags.reshape(len(lags), -1, columns, columns).swapaxes(0, 1))
    return np.dstack(blocks)


def _shaped(argument: Any, name: str, shape: tuple[int, ...]) -> Floats | None:
    """The axis of length -1 may have any length, or be left out."""
    if argument is None:
        return None
    array, axis = numbers(argument, name, (1, 2, 3, 4)), shape.index(-1)
    if len(shape) == 2 and array.ndim == 3 + (name == "lag_slopes"):
        # One column may keep its axes, as several would have them.
        column_axes = (1,) if array.ndim == 3 else (2, 3)
        array = array.squeeze(tuple(at for at in column_axes if array.shape[at] == 1))
    array = numbers(array, name, (len(shape) - 1, len(shape)))
    array = array if array.ndim == len(shape) else np.expand_dims(array, axis)
    if array.shape != (*shape[:axis], array.shape[axis], *shape[axis + 1 :]):
        wanted = str(shape).replace("-1", "any")
        raise ValueError(f"{name} must have shape {wanted}, not {np.shape(argument)}")
    return array
