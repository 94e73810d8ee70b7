"""Normal observations whose means are linear in covariates and in earlier observations."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.display import Table
from markovia.core.domains import COVARIANCE, POSITIVE, REAL, Domain
from markovia.core.parameters import Frozen
from markovia.core.priors import Conjugate
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import chosen_covariates, require_distinct
from markovia.emissions.base import Diagnosis, Emissions, as_columns, refuse
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.marginals import Horizon, Marginals, Predictive, normal
from markovia.emissions.regression.forecasting import lagged_outlook, run_forward
from markovia.emissions.regression.least_squares import LeastSquares, OnNoise, products
from markovia.emissions.scalar import pooled

MAX_TERMS = 2000
"""Covariates, and lags times columns."""


class Regression(Emissions):
    """y = intercept + slopes · covariates + lag_slopes · earlier y + normal noise, in each state.

    A step that lacks a covariate or a lag counts as missing. So the likelihood is given the first
    `lags` steps of each sequence.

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
    """(states, columns, 1 + terms) the intercept, the slopes, then each lag's."""
    noise: Gaussian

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
        count, columns = len(intercepts), intercepts[0].size
        side = (columns,) * (columns > 1)
        intercepts = intercepts.reshape(count, *side)
        slopes = _shaped(slopes, "slopes", (count, *side, -1))
        lag_slopes = _shaped(lag_slopes, "lag_slopes", (count, -1, *side, *side))
        width = 0 if slopes is None else slopes.shape[-1]
        if covariates is None:
            covariates = (f"x{at}" for at in range(width))
        names = (covariates,) if isinstance(covariates, str) else tuple(map(str, covariates))
        if not len(names) == len(set(names)) == width:
            raise ValueError(f"the slopes need {width} distinct covariate(s), not {names}")
        blocks = [
            each.reshape(count, columns, -1) for each in (intercepts, slopes) if each is not None
        ]
        if lag_slopes is not None:
            blocks += list(lag_slopes.reshape(count, -1, columns, columns).swapaxes(0, 1))
        given = {"covariances" if side else "variances": variances}
        noise = Gaussian(0 * intercepts, **given, structure="tied" if shared_variance else None)
        spread = noise.covariances if side or shared_variance else noise.variances
        self._set(intercepts=intercepts, slopes=slopes, lag_slopes=lag_slopes, covariates=names)
        self._set(variances=spread if side else spread.ravel(), noise=noise)
        self._set(shared_variance=bool(shared_variance), coefficients=np.dstack(blocks))
        lags = 0 if lag_slopes is None else lag_slopes.shape[1]
        self._set(n_states=count, n_columns=columns, lags=lags)

    def arguments(self) -> dict[str, Any]:
        return {"slopes": None, **super().arguments()}

    def domains(self) -> dict[str, Domain]:
        linear = (n for n in ("intercepts", "slopes", "lag_slopes") if getattr(self, n) is not None)
        spread = COVARIANCE if self.n_columns > 1 else POSITIVE
        return {**dict.fromkeys(linear, REAL), "variances": spread}

    def shared(self) -> tuple[str, ...]:
        return ("variances",) if self.shared_variance else ()

    @property
    def width(self) -> int:
        return len(self.covariates) + (1 + self.lags) * self.n_columns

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
        plain, lags = Gaussian.provisional(data, 1), whole_number(lags, "lags")
        side = (plain.n_columns,) * (plain.n_columns > 1)
        whole_number(len(names) + lags * plain.n_columns, "the terms of a regression", 0, MAX_TERMS)
        spreads = plain.covariances if side else plain.variances
        one = cls(
            intercepts=plain.means,
            slopes=np.zeros((1, *side, len(names))) if names else None,
            variances=spreads[0] if shared_variance else spreads,
            covariates=names,
            lag_slopes=np.zeros((1, lags, *side, *side)) if lags else None,
            shared_variance=shared_variance,
        )
        values = one.encode(data)
        require_distinct(values[~one.missing_rows(values), one.n_columns :][:, : len(names)], names)
        return pooled(one, data, n_states)

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """The observation, the covariates, then the observation at each lag."""
        observed = super().encode(data, unknown)
        blocks = [observed, self._given(data.covariates, data.n_steps)]
        before = np.arange(data.n_steps) - np.repeat(data.offsets[:-1], data.lengths)
        for lag in range(1, self.lags + 1):
            blocks.append(np.where(before[:, None] < lag, np.nan, np.roll(observed, lag, axis=0)))
        return np.hstack(blocks)

    def _given(self, covariates: Mapping[str, Floats], steps: int, whole: bool = False) -> Floats:
        """(steps, covariates), with none missing if `whole`."""
        found = np.empty((steps, len(self.covariates)))
        for at, name in enumerate(self.covariates):
            if name not in covariates:
                raise ValueError(f"the regression needs the covariate {name!r}")
            found[:, at] = covariates[name]
            column = found[:, at, None]
            wrong = ~np.isfinite(column) if whole else np.isinf(column)
            refuse(wrong, column, f"in the covariate {name!r} is not a finite number")
        return found

    def missing_rows(self, values: Floats) -> Bools:
        gaps = np.isnan(values.T)
        return np.asarray(gaps[: self.n_columns].all(axis=0) | gaps[self.n_columns :].any(axis=0))

    def _means(self, terms: Floats) -> Floats:
        """(states, columns, rows) from (rows, terms), which may leave out the lags."""
        slopes = self.coefficients[..., 1 : 1 + terms.shape[1]]
        found = np.dot(slopes.reshape(self.intercepts.size, terms.shape[1]), terms.T)
        found += self.intercepts.reshape(-1, 1)
        return np.asarray(found.reshape(self.n_states, self.n_columns, -1))

    def _residuals(self, values: Floats) -> Floats:
        means = self._means(values[:, self.n_columns :])
        return np.asarray(np.subtract(values[:, : self.n_columns].T, means, out=means))

    def log_density(self, values: Floats) -> Floats:
        residuals = self._residuals(values)
        if self.n_columns > 1 and np.isnan(residuals[0].min()):
            pairs = zip(self.noise.singly, residuals, strict=True)
            return np.vstack([noise.log_density(each.T).T for noise, each in pairs]).T
        factors = self.noise.whitening
        scores = (
            factors @ residuals
            if self.n_columns > 1
            else np.multiply(factors, residuals, out=residuals)
        )
        logs = np.einsum("scr,scr->sr", scores, scores)
        return np.asarray(np.subtract(self.noise.peaks[:, None], logs, out=logs).T)

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        return products(values[:, self.n_columns :], self._residuals(values), weights, self.noise)

    def update(self, statistics: Statistics, mass: Floats, frozen: Frozen) -> dict[str, Floats]:
        held = None
        if frozen.keys() - {"variances"}:
            flags = {n: frozen.get(n, 0 * x) for n, x in self.own_parameters().items()}
            held = self.replace(**flags | {"variances": self.variances}).coefficients != 0
        best = LeastSquares(statistics, self.coefficients, self.noise, held)
        width, found = len(self.covariates), best.coefficients
        lags = found[..., 1 + width :].reshape(self.n_states, self.n_columns, -1, self.n_columns)
        new = {"intercepts": found[..., 0], "slopes": found[..., 1 : 1 + width]}
        new |= {"lag_slopes": lags.swapaxes(1, 2), "variances": best.noise.spreads()}
        return {name: new[name].reshape(old.shape) for name, old in self.own_parameters().items()}

    def weak_prior(self, values: Floats, weight: float) -> Conjugate:
        noise = self.noise.weak_prior(self._residuals(values)[0].T, weight)
        return OnNoise(noise, values[:, self.n_columns :].mean(axis=0))

    @np.errstate(divide="ignore", invalid="ignore")
    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        return LeastSquares(statistics, self.coefficients, self.noise, None).noise.diagnosis()

    def features(self, values: Floats) -> Floats:
        """The level, the residual from the first state, and its product with each term."""
        levels = super().features(values)
        residuals = super().features(self._residuals(values)[0].T)
        tilts = residuals[:, :8, None] * levels[:, None, self.n_columns :][..., :8]
        tilts = tilts.reshape(len(values), -1)
        found = levels[:, : self.n_columns], np.arcsinh(residuals), np.arcsinh(tilts)
        return np.hstack(found)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        names = columns or [f"column {at}" for at in range(self.n_columns)]
        lags = [f"{name} lag {lag + 1}" for lag in range(self.lags) for name in names]
        headings = ["intercept", *self.covariates, *lags]
        found = [Table(n, states, headings, self.coefficients[:, at]) for at, n in enumerate(names)]
        return [*found, super().tables(states, columns)[-1]]

    def marginals(self, values: Floats) -> Marginals:
        means = self._means(values[:, self.n_columns :]).transpose(2, 0, 1)
        return normal(means, self.noise.variances.reshape(self.n_states, -1))

    def predictive(self, future: Horizon) -> Predictive:
        if not self.lags:
            return super().predictive(future)
        past = as_columns(future.past[-self.lags :], self.n_columns)
        if len(past) < self.lags or np.isnan(past).any():
            raise ValueError(
                f"a forecast goes on from the last {self.lags} observation(s), which must be there "
                "in full; fill them in, or forecast from earlier data"
            )
        levels = self._means(self._given(future.covariates, future.steps, whole=True))
        noise = np.broadcast_to(self.noise.covariances, (*levels.shape[:2], self.n_columns))
        return lagged_outlook(future, past[::-1].ravel(), levels, self._lag_matrices, noise)

    @property
    def _lag_matrices(self) -> Floats:
        return self.coefficients[..., 1 + len(self.covariates) :]

    def sample(
        self, states: Ints, rng: np.random.Generator, covariates: Mapping[str, Floats]
    ) -> Array:
        steps = len(states)
        levels = self._means(self._given(covariates, steps, whole=True))[
            states, :, np.arange(steps)
        ]
        values = levels + self.noise.sample(states, rng, {}).reshape(levels.shape)
        if self.lags:
            values = run_forward(values, states, self._lag_matrices, levels[0])
        return np.asarray(values if self.n_columns > 1 else values[:, 0])


def _shaped(given: Any, name: str, shape: tuple[int, ...]) -> Floats | None:
    """The axis of length -1 may have any length, or be left out."""
    if given is None:
        return None
    array, axis = numbers(given, name, (1, 2, 3, 4)), shape.index(-1)
    if len(shape) == 2 and array.ndim == 3 + (name == "lag_slopes"):
        # One column may keep its axes, as several would have them.
        column_axes = (1,) if array.ndim == 3 else (2, 3)
        array = array.squeeze(tuple(at for at in column_axes if array.shape[at] == 1))
    array = numbers(array, name, (len(shape) - 1, len(shape)))
    array = array if array.ndim == len(shape) else np.expand_dims(array, axis)
    if array.shape != (*shape[:axis], array.shape[axis], *shape[axis + 1 :]):
        wanted = str(shape).replace("-1", "any")
        raise ValueError(f"{name} must have shape {wanted}, not {np.shape(given)}")
    return array
