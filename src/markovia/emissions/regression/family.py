"""Markov-switching regression: Gaussian observations, linear in covariates and in their lags."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.display import Table
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.conversion import chosen_covariates
from markovia.data.covariates import require_distinct
from markovia.emissions.base import Covariates, Diagnosis, Emissions
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal
from markovia.emissions.observations import as_columns, refuse
from markovia.emissions.regression.forecasting import autoregressive_predictive, simulate
from markovia.emissions.regression.least_squares import (
    NoisePrior,
    cross_products,
    gradients,
    least_squares,
)
from markovia.emissions.univariate import pooled

_MAX_REGRESSORS = 2000
"""Covariates, and lags times columns."""


class Regression(Emissions):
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

    >>> line = Regression([0, 10], slopes=[[2], [-1]], variances=1, covariates="wind")
    >>> line.marginals(line.encode(Sequences([5.0], covariates={"wind": [3]}))).mean().ravel()
    array([6., 7.])
    """

    intercepts: Floats
    slopes: Floats | None
    lag_slopes: Floats | None
    variances: Floats
    shared_variance: bool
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
    ) -> None:
        intercepts = numbers(intercepts, "intercepts", (1, 2))
        states, columns = len(intercepts), intercepts[0].size
        axis = (columns,) * (columns > 1)  # One column has no axis of its own.
        intercepts = intercepts.reshape(states, *axis)
        slopes = _shaped(slopes, "slopes", (states, *axis, -1))
        lag_slopes = _shaped(lag_slopes, "lag_slopes", (states, -1, *axis, *axis))
        width = 0 if slopes is None else slopes.shape[-1]
        if covariates is None:
            covariates = (f"x{at}" for at in range(width))
        names = (covariates,) if isinstance(covariates, str) else tuple(map(str, covariates))
        if not len(names) == len(set(names)) == width:
            raise ValueError(f"the slopes need {width} distinct covariate(s), not {names}")
        blocks = [b.reshape(states, columns, -1) for b in (intercepts, slopes) if b is not None]
        if lag_slopes is not None:
            blocks += list(lag_slopes.reshape(states, -1, columns, columns).swapaxes(0, 1))
        sigma = {"covariances" if axis else "variances": variances}
        noise = Gaussian(0 * intercepts, **sigma, structure="tied" if shared_variance else None)
        variances = noise.covariances if axis or shared_variance else noise.variances
        self._set(intercepts=intercepts, slopes=slopes, lag_slopes=lag_slopes, covariates=names)
        self._set(variances=variances if axis else variances.ravel(), _gaussian=noise)
        self._set(shared_variance=bool(shared_variance), coefficients=np.dstack(blocks))
        lags = 0 if lag_slopes is None else lag_slopes.shape[1]
        self._set(n_states=states, n_columns=columns, lags=lags, width=width + (1 + lags) * columns)

    def arguments(self) -> dict[str, Any]:
        return {"slopes": None, **super().arguments()}

    def domains(self) -> dict[str, Domain]:
        linear = (n for n in ("intercepts", "slopes", "lag_slopes") if getattr(self, n) is not None)
        variances = COVARIANCE if self.n_columns > 1 else POSITIVE
        return {**dict.fromkeys(linear, REAL), "variances": variances}

    def shared(self) -> tuple[str, ...]:
        return ("variances",) if self.shared_variance else ()

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The observation, then the regressors: the covariates, and the observation at each lag."""
        observed = super().encode(data, unknown)
        blocks = [observed, self._design(data.covariates, data.n_steps, may_be_missing=True)]
        times = np.arange(data.n_steps) - np.repeat(data.offsets[:-1], data.lengths)
        for lag in range(1, self.lags + 1):
            blocks.append(np.where(times[:, None] < lag, np.nan, np.roll(observed, lag, axis=0)))
        return np.hstack(blocks)

    def _design(self, covariates: Covariates, steps: int, may_be_missing: bool = False) -> Floats:
        """(steps, covariates)"""
        design = np.empty((steps, len(self.covariates)))
        for at, name in enumerate(self.covariates):
            if name not in covariates:
                raise ValueError(f"the regression needs the covariate {name!r}")
            design[:, at] = covariates[name]
            column = design[:, at, None]
            wrong = np.isinf(column) if may_be_missing else ~np.isfinite(column)
            refuse(wrong, column, f"in the covariate {name!r} is not a finite number")
        return design

    def missing_rows(self, values: Floats) -> Bools:
        missing, split = np.isnan(values.T), self.n_columns
        return np.asarray(missing[:split].all(axis=0) | missing[split:].any(axis=0))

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
        return self.coefficients[..., 1 + len(self.covariates) :]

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
        levels = self._means(self._design(covariates, len(states)))
        levels = levels[states, :, np.arange(len(states))]
        values = levels + self._gaussian.sample(states, rng, {}).reshape(levels.shape)
        if self.lags:
            values = simulate(values, states, self._lag_matrices, levels[0])
        return np.asarray(values if self.n_columns > 1 else values[:, 0])

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        regressors = values[:, self.n_columns :]
        return cross_products(regressors, self._residuals(values), weights, self._gaussian)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        mask = None
        if frozen.keys() - {"variances"}:
            masks = {n: frozen.get(n, 0 * x) for n, x in self._own_parameters().items()}
            mask = self.replace(**masks | {"variances": self.variances}).coefficients != 0
        best, noise = least_squares(statistics, self.coefficients, self._gaussian, mask)
        return self._by_name(best, noise.covariances())

    def score(self, statistics: Statistics, mass: Floats) -> dict[str, Floats]:
        return self._by_name(*gradients(statistics, self._gaussian))

    def _by_name(self, linear: Floats, variances: Floats) -> dict[str, Floats]:
        """Arrays like the parameters, from one like `coefficients` and one for the noise."""
        width = len(self.covariates)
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
    ) -> Self:
        names = tuple(data.covariates if covariates is None else covariates)
        if names:
            chosen_covariates(data, names, "a regression")  # It refuses a categorical one.
        gaussian, lags = Gaussian.provisional(data, 1), whole_number(lags, "lags")
        columns = gaussian.n_columns
        axis = (columns,) * (columns > 1)
        whole_number(len(names) + lags * columns, "the terms of a regression", 0, _MAX_REGRESSORS)
        variances = gaussian.covariances if axis else gaussian.variances
        single = cls(
            intercepts=gaussian.means,
            slopes=np.zeros((1, *axis, len(names))) if names else None,
            variances=variances[0] if shared_variance else variances,
            covariates=names,
            lag_slopes=np.zeros((1, lags, *axis, *axis)) if lags else None,
            shared_variance=shared_variance,
        )
        values = single.encode(data)
        require_distinct(values[~single.missing_rows(values), columns:][:, : len(names)], names)
        return pooled(single, data, n_states)

    def marginals(self, values: Floats) -> Marginals:
        means = self._means(values[:, self.n_columns :]).transpose(2, 0, 1)
        return normal(means, self._gaussian.variances.reshape(self.n_states, -1))

    def predictive(self, future: Horizon) -> Predictive:
        if not self.lags:
            return super().predictive(future)
        past = as_columns(future.past[-self.lags :], self.n_columns)[::-1]
        if len(past) < self.lags or np.isnan(past).any():
            raise ValueError(
                f"a forecast goes on from the last {self.lags} observation(s), which must be there "
                "in full; fill them in, or forecast from earlier data"
            )
        levels = self._means(self._design(future.covariates, future.steps))
        noise = np.broadcast_to(self._gaussian.covariances, (*levels.shape[:2], self.n_columns))
        return autoregressive_predictive(future, past.ravel(), levels, self._lag_matrices, noise)

    def weak_prior(self, values: Floats, weight: float) -> PseudoCountPrior:
        noise = self._gaussian.weak_prior(self._residuals(values)[0].T, weight)
        return NoisePrior(noise, values[:, self.n_columns :].mean(axis=0))

    @np.errstate(divide="ignore", invalid="ignore")
    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return least_squares(statistics, self.coefficients, self._gaussian, None)[1].diagnosis()

    def features(self, values: Floats) -> Floats:
        """The level, the first state's residual, and its products with the regressors."""
        levels = super().features(values)
        residuals = super().features(self._residuals(values)[0].T)
        products = residuals[:, :8, None] * levels[:, None, self.n_columns :][..., :8]
        products = products.reshape(len(values), -1)
        return np.hstack((levels[:, : self.n_columns], np.arcsinh(residuals), np.arcsinh(products)))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = columns or [f"column {at}" for at in range(self.n_columns)]
        lags = [f"{name} lag {lag + 1}" for lag in range(self.lags) for name in names]
        header = ["intercept", *self.covariates, *lags]
        tables = [Table(n, states, header, self.coefficients[:, at]) for at, n in enumerate(names)]
        return [*tables, super().tables(states, columns)[-1]]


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
