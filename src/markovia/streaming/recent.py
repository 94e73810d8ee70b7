"""A stream's saved state, the few rows that it must remember, and new rows as `Sequences`."""

import datetime
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.labels import is_missing
from markovia.core.types import Data, Floats
from markovia.core.value import Value
from markovia.data import Sequences
from markovia.data.arrays import as_array
from markovia.data.copies import concatenate, continued
from markovia.data.covariates import resolve_covariates
from markovia.data.sequences import with_ordered_times
from markovia.data.time.spellings import is_time
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times
from markovia.emissions.observations import wrong_shape
from markovia.hmm.forecasting import forecast_from
from markovia.hmm.model import HMM
from markovia.hmm.predictions import Forecast
from markovia.inference.encoding import model_columns, observed_columns, sequences_for
from markovia.streaming.clock import Clock


@dataclass(frozen=True, eq=False, repr=False)
class StreamState(Value):
    """What `Stream.state` returns, and `Stream.resume` takes."""

    model: Any
    lag: int
    decode: bool
    unknown: str
    n_steps: int
    log_likelihood: float
    memory: list[Any]

    def __post_init__(self) -> None:
        self._set(n_steps=whole_number(self.n_steps, "n_steps"))
        for name, kind in ("decode", bool), ("log_likelihood", Real), ("memory", list):
            if not isinstance(value := getattr(self, name), kind):
                raise ValueError(f"in a stream's state, {name} cannot be {value!r:.40}")


def saved_array(saved: Any, shape: tuple[int, ...], kind: type = np.float64) -> Any:
    """A copy of an array in a stream's memory, checked because kernels check no bounds."""
    if not (isinstance(saved, np.ndarray) and saved.shape == shape and saved.dtype == kind):
        raise ValueError(f"it lacks an array of {kind.__name__} with shape {shape}")
    return saved.copy()


class RecentRows:
    """The last row, and those before it that an autoregression reads.

    An autoregression's forecast goes on from the last row that was observed, so a run of missing
    rows is kept until it ends.
    """

    def __init__(self, model: HMM, is_needed: bool) -> None:
        self.model, self.is_needed = model, is_needed
        self.rows: Sequences | None = None
        self.last_observed: Floats | None = None
        """(expanded states,) the log filter at the last row that was observed."""

    def _ending_at(self, rows: Sequences, n_steps: int) -> Sequences:
        elapsed = np.array([n_steps - rows.n_steps])
        return rows.replace(columns=self.model.columns, known_states=None, elapsed=elapsed)

    def prepended(self, data: Sequences, n_steps: int) -> Sequences:
        """New rows, with what is needed of the old ones at their head."""
        if (rows := self.rows) is None:
            return data
        if (first := rows.n_steps - self.model.lags - 1) > 0:
            rows = rows.slice(first, rows.n_steps)
        return continued(self._ending_at(rows, n_steps), data)

    def keep(self, whole: Sequences, log_filters: Floats) -> None:
        """`whole` is what `prepended` gave, and `log_filters` are those of its new rows."""
        if not self.is_needed:
            return
        lags, count, stop, gap = self.model.lags, len(log_filters), whole.n_steps, 0
        if self.model.emissions.lags:
            missing = np.asarray(is_missing(whole.values[-count:]).reshape(count, -1).all(axis=1))
            if missing.all() and self.rows is not None and self.last_observed is not None:
                self.rows = concatenate([self.rows, whole.slice(stop - count, stop)])
                return
            self.last_observed = None if missing.all() else log_filters[~missing][-1]
            gap = int(missing[::-1].argmin())
        # A slice between arrays is a copy, which does not keep the caller's batch alive.
        self.rows = whole.slice(np.array([max(stop - gap - lags - 1, 0)]), whole.offsets[1:])

    def last_covariates(self) -> dict[str, Floats]:
        """(1,) of each."""
        return {} if self.rows is None else {n: c[-1:] for n, c in self.rows.covariates.items()}

    def forecast(
        self, log_filter: Floats, n_steps: int, clock: Clock, steps: int, covariates: Any
    ) -> Forecast:
        rows = self._ending_at(Sequences(np.zeros(1)) if self.rows is None else self.rows, n_steps)
        if (last := clock.last(n_steps)) is not None:  # Equal times are consecutive steps.
            times = Times(last.values.repeat(rows.n_steps), last.zone)
            rows = with_ordered_times(rows, times, clock.step)
        filtered = np.exp(log_filter if self.last_observed is None else self.last_observed)
        return forecast_from(self.model, rows, filtered, steps, covariates)

    def saved(self) -> list[Any] | None:
        rows = self.rows
        if rows is None:
            return None
        saved = [rows.values, dict(rows.covariates), self.last_observed]
        if rows.times is None:
            return saved
        is_dated = rows.times.dtype.kind in "Mm"
        return [
            *saved,
            rows.times.astype(np.int64) if is_dated else rows.times,
            rows.times.dtype.name,
        ]

    def restore(self, saved: Any) -> None:
        self.rows = None if saved is None else Sequences(saved[0], None, saved[1])
        if self.rows is not None and len(saved) > 3:  # Those of a model in continuous time.
            times = Times(saved_array(saved[3], (self.rows.n_steps,), saved[3].dtype.type), None)
            self.rows = with_ordered_times(
                self.rows, Times(times.values.astype(saved[4]), None), ROW
            )
        self.last_observed = None
        if saved is not None and saved[2] is not None:
            self.last_observed = saved_array(saved[2], (self.model.expanded.n_expanded,))


def batch_for(model: HMM, data: Data) -> Sequences:
    """`sequences_for`, with no step but a stated one, since a `Clock` finds that of a feed."""
    if not isinstance(data, Sequences | np.ndarray):
        return sequences_for(_by_row(model), data)
    if isinstance(data, Sequences) and data.times is not None:
        step = data.step if data.is_step_stated else None
        data = with_ordered_times(data, Times(data.times, data.time_zone), step)
    return sequences_for(model, data)


def _by_row(model: HMM) -> HMM:
    """The model with a step of `ROW`. Unlike `replace`, this checks and computes nothing again."""
    twin = object.__new__(HMM)
    vars(twin).update(vars(model), step=ROW)
    return twin


def one_sequence(model: HMM, data: Data) -> Sequences:
    """A batch for a stream, holding only what the model reads."""
    batch = batch_for(model, data)
    if batch.n_sequences > 1:
        raise ValueError(
            f"a stream follows one sequence, but the data has {batch.n_sequences}; use a stream "
            "for each, or pass an array if these are rows"
        )
    values = batch.values[:, 0] if batch.values.shape[1:] == (1,) else batch.values
    if batch.values.shape[1:] != (1,) and values[:1].size != model.emissions.n_columns:
        raise wrong_shape(values, model.emissions.n_columns)
    covariates = {name: batch.covariates[name] for name in model.covariates}
    return batch.replace(values=values, covariates=covariates, elapsed=None)


def time_of(observation: Any) -> Any:
    """The time of a row of a pandas table with a time index; None for any other observation."""
    name = getattr(observation, "name", None) if hasattr(observation, "keys") else None
    is_typed = isinstance(name, datetime.date | datetime.timedelta) or hasattr(name, "to_timestamp")
    return name if is_typed or (isinstance(name, str) and is_time(name)) else None


def one_row(model: HMM, observation: Any, covariates: Any) -> Sequences:
    """One observation as data."""
    if not (covariates is None or hasattr(covariates, "keys")):
        covariates = resolve_covariates(covariates, model.covariates, ())
    count, given = model.emissions.n_columns, {} if covariates is None else dict(covariates)
    if hasattr(observation, "keys"):  # A row of a pandas table is not a Mapping.
        cells = {str(name): cell for name, cell in dict(observation).items()}
        given = {n: cells[n] for n in model.covariates if n in cells} | given
        others = [name for name in cells if name not in given]
        names = model_columns(model, lambda: others) or others
        if lacking := [name for name in names if name not in cells]:
            raise ValueError(f"the observation lacks {lacking[0]!r}; pass None if it is missing")
        observation = [cells[name] for name in names]
    if observation is None:
        observation = [np.nan] * count
    if isinstance(observation, str) or not np.iterable(observation):
        observation = [observation]
    values = as_array(observation)
    if values.ndim != 1 or len(observed_columns(model, range(len(values)))) != count:
        raise ValueError(
            f"an observation has {count} value(s), not shape {values.shape}; extend takes many"
        )
    return Sequences(values[None], None, resolve_covariates(given, model.covariates, (1,)))
