"""The few rows that a stream must remember, and the ways in which new ones are given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.labels import is_missing
from markovia.core.types import Data, Floats
from markovia.core.value import Value
from markovia.data import Sequences
from markovia.data.arrays import as_array
from markovia.data.joining import Columns, continued
from markovia.emissions.base import wrong_shape
from markovia.hmm.forecasting import forecast_from
from markovia.hmm.forecasting_results import Forecast
from markovia.hmm.model import HMM
from markovia.inference.encoding import columns_for, observed_among, sequences_for


class StreamState(Value):
    """What `Stream.state` returns, and `Stream.resume` takes."""

    model: HMM
    lag: int
    decode: bool
    unknown: str
    n_steps: int
    log_likelihood: float
    memory: list[Any]

    def __init__(
        self,
        model: HMM,
        lag: int,
        decode: bool,
        unknown: str,
        n_steps: int,
        log_likelihood: float,
        memory: list[Any],
    ) -> None:
        self._set(model=model, lag=lag, decode=decode, unknown=unknown, memory=memory)
        self._set(n_steps=whole_number(n_steps, "n_steps"), log_likelihood=log_likelihood)


class Recent:
    """The last row, and those before it that an autoregression reads.

    Its forecast goes on from the last row that was observed, so a gap is kept until it ends.
    """

    def __init__(self, model: HMM, is_needless: bool) -> None:
        self.model, self.is_needless = model, is_needless
        self.rows: Columns | None = None
        self.anchor: Floats | None = None
        """(slots,) the log filter at the last row that was observed."""

    def _placed(self, rows: Columns, n_steps: int) -> Sequences:
        data = Sequences(*rows.arguments(None), columns=self.model.columns)
        data.elapsed = np.array([n_steps - data.n_steps])
        return data

    def before(self, data: Sequences, n_steps: int) -> Sequences:
        """New rows, with what is needed of the old ones at their head."""
        if self.rows is None:
            return data
        needed = self.rows.taken(slice(-self.model.emissions.lags - 1, None))
        return continued(self._placed(needed, n_steps), data)

    def keep(self, whole: Sequences, filters: Floats) -> None:
        """`whole` is what `before` gave, and `filters` are those of its new rows."""
        if self.is_needless:
            return
        rows, lags, count = Columns.of(whole), self.model.emissions.lags, len(filters)
        gap = 0
        if lags:
            blank = np.asarray(is_missing(whole.values[-count:]).reshape(count, -1).all(axis=1))
            if blank.all() and self.rows is not None and self.anchor is not None:
                self.rows = Columns.joined([self.rows, rows.taken(slice(-count, None))])
                return
            self.anchor = None if blank.all() else filters[~blank][-1]
            gap = int(blank[::-1].argmin())
        self.rows = rows.taken(np.arange(max(whole.n_steps - gap - lags - 1, 0), whole.n_steps))

    def forecast(self, logs: Floats, n_steps: int, steps: int, covariates: Any) -> Forecast:
        rows = self.rows or Columns(np.zeros(1), {}, None, None)
        slots = np.exp(logs if self.anchor is None else self.anchor)
        return forecast_from(self.model, self._placed(rows, n_steps), slots, steps, covariates)

    def saved(self) -> list[Any] | None:
        return None if self.rows is None else [*self.rows[:2], self.anchor]

    def restore(self, saved: Any) -> None:
        self.rows = None if saved is None else Columns(saved[0], saved[1], None, None)
        self.anchor = None if saved is None else saved[2]


def one_sequence(model: HMM, data: Data) -> Sequences:
    """A batch for a stream, holding only what the model reads."""
    data = sequences_for(model, data)
    if data.n_sequences > 1:
        raise ValueError(
            f"a stream follows one sequence, but the data has {data.n_sequences}; use a stream for "
            "each, or pass an array if these are rows"
        )
    own = data.slice(0, data.n_steps)
    own.covariates = {name: data.covariates[name] for name in model.covariates}
    own.source_rows, own.elapsed = data.source_rows, None
    if own.values.shape[1:] == (1,):
        own.values = own.values[:, 0]
    elif own.values[:1].size != model.emissions.n_columns:
        raise wrong_shape(own.values, model.emissions.n_columns)
    return own


def one_row(model: HMM, observation: Any, covariates: Mapping[str, float] | None) -> Sequences:
    """One observation as data."""
    count, given = model.emissions.n_columns, dict(covariates or {})
    if hasattr(observation, "keys"):  # A row of a pandas table is not a Mapping.
        cells = {str(name): cell for name, cell in dict(observation).items()}
        given = {n: cells[n] for n in model.covariates if n in cells} | given
        others = [name for name in cells if name not in given]
        names = columns_for(model, lambda: others) or others
        if lacking := [name for name in names if name not in cells]:
            raise ValueError(f"the observation lacks {lacking[0]!r}; pass None if it is missing")
        observation = [cells[name] for name in names]
    if observation is None:
        observation = [np.nan] * count
    if isinstance(observation, str) or not np.iterable(observation):
        observation = [observation]
    values = as_array(observation)
    if values.ndim != 1 or len(observed_among(model, range(len(values)))) != count:
        raise ValueError(
            f"an observation has {count} value(s), not shape {values.shape}; extend takes many"
        )
    if lacking := [name for name in model.covariates if name not in given]:
        raise ValueError(f"the model needs the covariate {lacking[0]!r}: pass covariates={{...}}")
    return Sequences(values[None], None, {name: [given[name]] for name in model.covariates})
