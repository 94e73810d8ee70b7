"""What the families with a formula share: simulation and forecasts, with any lags."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.core.logs import log, log_sum
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import require_distinct
from markovia.emissions.base import Covariates, Emissions
from markovia.emissions.marginals import Horizon, Marginals, Predictive
from markovia.emissions.scales import standardised
from markovia.regression.formula import Formula

SIMULATED_ROWS = 1 << 16
"""Paths times steps, for a forecast that has no closed form."""


class FormulaFamily(Emissions):
    """A family whose mean follows a design matrix. A step that lacks any of it counts as missing.

    Its encoded rows hold the observation first, and from `_first_regressor` on, the regressors.
    """

    design: Formula
    """The formula, or else that of the plain covariates."""
    _first_regressor: int

    def _draw(self, values: Floats, states: Ints, rng: np.random.Generator) -> Array:
        """An observation for each encoded row, in its state."""
        raise NotImplementedError

    def _means_at(self, columns: Floats) -> Floats:
        """(rows, states, columns or symbols) at rows of the design matrix."""
        raise NotImplementedError

    def at(self, covariates: Mapping[str, Any] | None = None) -> Floats:
        """(states,) the mean at these values of the covariates, and at typical ones of the others.

        Lists of n values add a first axis. Several columns, or the probabilities of symbols, add a
        last one. Of an autoregression it is the long-run mean, were the state never to change.
        """
        means = self._means_at(self.design.at(covariates))
        means = means[..., 0] if means.shape[2] == 1 else means
        return means if any(map(np.ndim, (covariates or {}).values())) else means[0]

    @property
    def _has_feedback(self) -> bool:
        """Whether it reads earlier observations."""
        return bool(self.design.observed) or self.lags > self.design.lags

    def missing_rows(self, values: Floats) -> Bools:
        missing = np.isnan(values.T)
        is_unobserved = missing[: self.n_columns].all(axis=0)
        return np.asarray(is_unobserved | missing[self._first_regressor :].any(axis=0))

    def _require_identified(self, data: Sequences, first: int) -> None:
        """Refuse a design, in the encoded columns from `first` on, of which a column is idle."""
        values, design = self.encode(data), self.design
        columns = values[~self.missing_rows(values), first : first + len(design.names)]
        require_distinct(columns, design.names, design.is_free)

    def _regression_features(self, levels: Floats, residuals: Floats, regressors: Floats) -> Floats:
        """The level, a state's residual, and its products with the regressors."""
        residuals = standardised(residuals)
        products = residuals[:, :8, None] * standardised(regressors[:, :8])[:, None]
        products = products.reshape(len(levels), -1)
        return np.hstack((levels, np.arcsinh(residuals), np.arcsinh(products)))

    def _design_ahead(self, future: Horizon) -> Floats:
        """(steps, columns) of a design that reads no observation."""
        rows = future.sequences(future.blank(1), 0)
        columns = self.design.matrix(rows)[len(future.past) :]
        early = columns[: max(self.design.lags - len(future.past), 0)]
        np.copyto(early, self.design.typical_row, where=np.isnan(early))
        self.design.require(columns, "a sample or a forecast needs it at every step")
        return columns

    def _encoded_ahead(self, future: Horizon, series: Array, first: int, stop: int) -> Floats:
        """(paths * (stop - first), width) these rows of `series`, which begins with the past."""
        begin = max(first - self.lags, 0)
        values = self.encode(future.sequences(series[:, begin:stop], begin))
        return values.reshape(len(series), stop - begin, -1)[:, first - begin :].reshape(
            -1, self.width
        )

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        future = Horizon.after_nothing(len(states), covariates, self.n_columns)
        drawn = self.simulate(future, states[None], rng)[0]
        return np.asarray(drawn if self.n_columns > 1 else drawn[:, 0])

    def simulate(self, future: Horizon, states: Ints, rng: np.random.Generator) -> Array:
        """Lags from before a sequence's beginning have their typical values."""
        series, n_past, drawn = future.blank(len(states), bool(self.symbols)), len(future.past), []
        stride, typical = 1 if self._has_feedback else future.steps, self._typical_values()
        for step in range(0, future.steps, stride):
            first, own = n_past + step, states[:, step : step + stride]
            values = self._encoded_ahead(future, series, first, first + stride)
            early = values.reshape(*own.shape, -1)[:, : max(self.lags - first, 0)]
            np.copyto(early, typical, where=np.isnan(early))
            if np.isnan(values[:, self._first_regressor :]).any():
                raise ValueError("a sample or a forecast needs every covariate, at every step")
            drawn.append(self._draw(values, own.ravel(), rng).reshape(*own.shape, -1))
            series[:, first : first + stride] = drawn[-1]
        return np.concatenate(drawn, axis=1)

    def _typical_values(self) -> Floats:
        """(width,) an encoded row, with no observation."""
        raise NotImplementedError

    def _require_past(self, future: Horizon) -> Floats:
        """The first row of the future, encoded."""
        n_past = len(future.past)
        values = self._encoded_ahead(
            future, future.blank(1, bool(self.symbols)), n_past, n_past + 1
        )
        if np.isnan(values[:, self._first_regressor :]).any():
            raise ValueError(
                f"a forecast goes on from the last {self.lags} observation(s), which must be there "
                "in full; fill them in, or forecast from earlier data"
            )
        return values

    def predictive(self, future: Horizon) -> Predictive:
        """Where the formula reads earlier observations, it averages over simulated paths of them.

        The first step is exact even so, since all paths share its past.
        """
        self._require_past(future)
        n_past, steps, rng = len(future.past), future.steps, np.random.default_rng(0)
        count = max(SIMULATED_ROWS // steps, 256) if self._has_feedback and steps > 1 else 1
        series = future.blank(count, bool(self.symbols))
        weights = np.ones((count, steps, self.n_states))
        if count > 1:
            states = future.state_of[future.sample_paths(count, rng)]
            series[:, n_past:] = self.simulate(future, states, rng)
            weights = (states[..., None] == np.arange(self.n_states)) + 1e-9
            weights /= weights.sum(axis=0)
        values = self._encoded_ahead(future, series, n_past, n_past + steps)
        values[:, : self.n_columns] = np.nan

        def averaged(terms: Any) -> Floats:
            terms = np.broadcast_to(terms, (len(values), self.n_states, self.n_columns))
            return np.asarray((terms.reshape(*weights.shape, -1) * weights[..., None]).sum(axis=0))

        def marginals() -> Marginals:
            by_path = self.marginals(values)
            return Marginals(
                lambda: averaged(by_path.mean()),
                lambda y: averaged(by_path.cdf(np.tile(y, (count, 1, 1)))),
                lambda y: averaged(by_path.sf(np.tile(y, (count, 1, 1)))),
            )

        def log_density(observations: Array) -> Floats:
            own = future.blank(1, bool(self.symbols))
            own[0, n_past:] = observations
            observed = self._encoded_ahead(future, own, n_past, n_past + steps)
            rows, split = values.copy(), self._first_regressor
            rows[:, :split] = np.tile(observed[:, :split], (count, 1))
            return log_sum(self.log_likelihoods(rows).reshape(weights.shape) + log(weights), 0)

        return Predictive(marginals, log_density)
