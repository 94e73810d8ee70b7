"""Predictive distributions: in each row, a mixture over the states."""

import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovia.core.checks import generator, numbers, require, tail_probability, whole_number
from markovia.core.display import Displayed, Table
from markovia.core.frames import data_frame
from markovia.core.logs import log, log_sum
from markovia.core.types import Array, Floats, Ints, Seed
from markovia.data.arrays import as_array
from markovia.data.tables.table import flat_columns
from markovia.data.time.future import as_shown, times_after
from markovia.emissions.base import Emissions
from markovia.emissions.composite.coded import Coded
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.marginals import Horizon, Marginals, Predictive, mixture_of, quantile
from markovia.inference.model import Model

QUANTILES = 0.05, 0.95
MAX_SIMULATED = 200_000_000


def quantile_name(level: float) -> str:
    """The heading of its column, such as q5."""
    return f"q{100 * level:.10g}"


class Band(NamedTuple):
    """The two ends of a central prediction interval, each in the shape of `mean`."""

    lower: Floats
    upper: Floats


class Prediction(Displayed):
    """Results have a row for each step, and where several are observed, a column for each."""

    def __init__(self, model: Model, probabilities: Floats, shown: slice | Ints) -> None:
        """`probabilities` are of the states, or of the histories, that `_by_state` tells apart."""
        self._model, self._probabilities, self._shown = model, probabilities, shown
        by_history = probabilities.reshape(len(probabilities), model.n_states, -1)[shown]
        self.state_probabilities: Floats = by_history.sum(axis=2)
        """(steps, states)"""

    def _by_state(self) -> Marginals:
        raise NotImplementedError

    @cached_property
    def _marginals(self) -> Marginals:
        return mixture_of(self._by_state(), self._probabilities[:, None])

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self._probabilities), 1, self._model.emissions.n_columns

    def _result(self, values: Floats) -> Floats:
        rows = np.broadcast_to(values, self._shape)[:, 0][self._shown]
        return np.array(rows if rows.shape[1] > 1 else rows[:, 0])

    @cached_property
    def mean(self) -> Floats:
        """The expected observation. Of an angle, it is the mean direction."""
        moments = np.broadcast_to(self._marginals.mean(), self._shape)
        means, angles = moments.real.copy(), list(self._model.emissions.angles)
        means[..., angles] = np.angle(moments[..., angles])
        return self._result(means)

    def quantile(self, levels: Any) -> Floats:
        """The least value whose `cdf` reaches the level. Several levels add a first axis."""
        levels = numbers(levels, "levels", (0, 1))
        require((levels > 0) & (levels < 1), levels, "levels", "between 0 and 1")
        points = [self._result(quantile(self._marginals, p, self._shape)) for p in levels.flat]
        return np.array(points) if levels.ndim else points[0]

    def interval(self, level: float = 0.9) -> Band:
        """The central interval that holds the observation with at least this probability."""
        tail = tail_probability(level)
        return Band(*self.quantile([tail, (1 + level) / 2]))

    def cdf(self, values: Any) -> Floats:
        """P(observation ≤ value) in each column, for values that broadcast to `mean`'s shape."""
        points = np.zeros(self._shape)
        observations = numbers(values, "values", (0, 1, 2))
        points[self._shown, 0] = (
            observations.reshape(-1, 1) if points.shape[2] == 1 else observations
        )
        return self._result(self._marginals.cdf(points))

    @property
    def symbol_probabilities(self) -> Floats:
        """(steps, symbols) for a model of symbols."""
        if not (family := self._model.emissions).symbols:
            raise ValueError(f"{type(family).__name__} has no symbols; use density or quantile")
        if isinstance(family, Categorical):
            return self.state_probabilities @ family.probabilities
        by_symbol = [self._log_density(symbol) for symbol in family.symbols]
        return np.exp(np.column_stack(by_symbol))

    def _log_density(self, symbol: Any) -> Floats:
        raise NotImplementedError

    def table(self, quantiles: Any = QUANTILES) -> dict[str, Array]:
        """Each state's probability, the mean and these quantiles: such as p_calm, mean and q5.

        Symbols have a probability each instead.
        """
        model, family = self._model, self._model.emissions
        count = len(self.state_probabilities)
        columns = flat_columns({"p": self.state_probabilities}, count, model.states)
        if family.symbols:
            return columns | flat_columns(
                {"symbol": self.symbol_probabilities}, count, family.symbols
            )
        if type(family).marginals in (Emissions.marginals, Coded.marginals):
            return columns
        results, levels = {"mean": self.mean}, np.ravel(quantiles)
        if len(levels):
            results |= zip(map(quantile_name, levels), self.quantile(levels), strict=True)
        return columns | flat_columns(results, count, model.columns)

    def _row_labels(self) -> tuple[str, Any]:
        return "step", range(len(self.state_probabilities))

    def _sections(self) -> list[str | Table]:
        model, family = self._model, self._model.emissions
        corner, steps = self._row_labels()
        sections: list[str | Table] = [
            Table(
                "state probabilities",
                steps,
                model.states,
                self.state_probabilities,
                corner,
                are_probabilities=True,
            )
        ]
        if family.symbols:
            return [*sections, Table("symbols", steps, family.symbols, self.symbol_probabilities)]
        try:
            cells = np.dstack([x.reshape(len(steps), -1) for x in (self.mean, *self.interval())])
        except ValueError as error:
            return [*sections, str(error)]
        names = model.columns or [f"column {at}" for at in range(family.n_columns)]
        headings = "mean", "5%", "95%"
        return sections + [
            Table(n, steps, headings, cells[:, at], corner) for at, n in enumerate(names)
        ]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(state_probabilities={self.state_probabilities!r})"


class Forecast(Prediction):
    """The distribution of each step after a sequence. Row 0 is one step ahead.

    >>> import markovia as mk
    >>> traffic = mk.HMM([1, 0], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([2, 10]))
    >>> ahead = traffic.forecast([1], steps=2)
    >>> ahead.mean.round(2), ahead.quantile(0.5)
    (array([2.8 , 3.36]), array([2., 2.]))
    """

    def __init__(
        self,
        model: Model,
        probabilities: Floats,
        shown: slice,
        horizon: Horizon,
        grid: tuple[Array | None, str | None, datetime.tzinfo | None] = (None, None, None),
    ) -> None:
        super().__init__(model, probabilities, shown)
        self._horizon, self._grid = horizon, grid

    @cached_property
    def times(self) -> Array | None:
        """(steps,) the time of each step; None unless the data's times lie on a regular grid.

        They are datetime64, timedelta64 or numbers; or with a time zone, `datetime` in that zone.

        >>> import markovia as mk
        >>> sales = mk.Sequences([4, 6], times=["2023-12-31", "2024-01-31"], step="month")
        >>> mk.HMM([1], [[1]], mk.Poisson([5])).forecast(sales, 2).times.astype("M8[D]")
        array(['2024-02-29', '2024-03-31'], dtype='datetime64[D]')
        """
        return times_after(*self._grid, len(self.state_probabilities))

    def _row_labels(self) -> tuple[str, Any]:
        if self.times is None:
            return "step", range(1, len(self.state_probabilities) + 1)
        return "time", as_shown(self.times, self._grid[1]).tolist()

    @cached_property
    def _predictive(self) -> Predictive:
        return self._model.emissions.predictive(self._horizon)

    def _by_state(self) -> Marginals:
        return self._predictive.marginals()

    def paths(self, count: int = 10_000, seed: Seed = 0) -> Array:
        """(count, steps[, columns]) simulated futures, each joint over its steps and columns.

        So a quantile of a sum over days, or of a portfolio, is one of its values on the paths.

        >>> import markovia as mk
        >>> drift = mk.HMM([0.5, 0.5], [[1, 0], [0, 1]], mk.Gaussian([-1, 1], 0.01))
        >>> np.quantile(drift.forecast([0], 10).paths().sum(axis=1), [0.25, 0.75]).round()
        array([-10.,  10.])
        """
        family, horizon, rng = self._model.emissions, self._horizon, generator(seed)
        whole_number(count, "count", 1, max(MAX_SIMULATED // (horizon.steps * family.n_columns), 1))
        expanded = horizon.sample_paths(count, rng)
        if family.lags:
            self._predictive  # noqa: B018  # It refuses a past that lacks the lags.
        states = expanded if family.memory else horizon.state_of[expanded]
        paths = family.simulate(horizon, states, rng)[:, self._shown]
        return paths if family.n_columns > 1 else paths[..., 0]

    def to_frame(self, quantiles: Any = QUANTILES) -> Any:
        """`table` as a pandas frame, by the time of each step ahead or else its number."""
        index = {"step": self._row_labels()[1]} if self.times is None else {"time": self.times}
        return data_frame(self.table(quantiles), index)

    def _log_density(self, symbol: Any) -> Floats:
        return self.log_density(np.array([symbol], object))

    def log_density(self, values: Any) -> Floats:
        """(steps,) of one observation at every step, or of one for each step.

        Further axes in front are kept, so `grid[:, None]` gives (len(grid), steps).
        """
        observations = as_array(values if np.ndim(values) else [values])
        steps, (rows, _, columns) = len(self.state_probabilities), self._shape
        observations = observations[..., None] if columns == 1 else np.atleast_2d(observations)
        if observations.shape[-1] != columns or observations.shape[-2] not in (1, steps):
            raise ValueError(
                f"pass one observation of {columns} column(s), or one for each of the {steps} "
                "steps; for a grid of values, pass grid[:, None]"
            )
        # The rows that are not shown take the first one's values.
        order = np.arange(steps - rows, steps).clip(0, observations.shape[-2] - 1)
        logs = [
            log_sum(self._predictive.log_density(each[order]) + log(self._probabilities))[
                self._shown
            ]
            for each in observations.reshape(-1, *observations.shape[-2:])
        ]
        return np.reshape(logs, (*observations.shape[:-2], steps))

    def density(self, values: Any) -> Floats:
        """The density, or for symbols and counts the probability. See `log_density`."""
        return np.exp(self.log_density(values))
