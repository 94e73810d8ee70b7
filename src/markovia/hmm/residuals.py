"""One-step predictions and pseudo-residuals (Zucchini, MacDonald and Langrock, 2016, chapter 6)."""

from dataclasses import replace
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.checks import generator
from markovia.core.errors import ObservationError, UnknownNameError
from markovia.core.logs import log, log_sum
from markovia.core.notes import on_command_line
from markovia.core.types import Array, Bools, Data, Floats, Seed
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.data.results import frame_by_step
from markovia.emissions.marginals import Marginals
from markovia.engine.support import impossible_rows
from markovia.hmm.predictions import QUANTILES, Prediction
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model

GIVEN = ("past", "others")
ROWS = 1 << 13
"""Rows taken at a time, so that they stay in the cache."""


class EncodedPrediction(Prediction):
    """The distributions of some encoded observations."""

    def __init__(self, model: Model, values: Floats, probabilities: Floats, shown: Any) -> None:
        self._values = values
        super().__init__(model, probabilities, shown)

    def _by_state(self) -> Marginals:
        return self._model.emissions.marginals(self._values)

    def _log_density(self, symbol: Any) -> Floats:
        family, values = self._model.emissions, self._values.copy()
        values[:, 0] = (family.symbols or ()).index(symbol)
        logs = log_sum(family.log_likelihoods(values) + log(self._probabilities))
        return np.where(family.missing_rows(values), np.nan, logs)[self._shown]

    def _from(self, row: int) -> "EncodedPrediction":
        """That of the later rows alone."""
        kept = np.arange(len(self._values))[self._shown][row:]
        return EncodedPrediction(
            self._model, self._values[kept], self._probabilities[kept], np.s_[:]
        )


class OneStep(EncodedPrediction):
    """The distribution of each observation, given the earlier ones, from `HMM.one_step_ahead`."""

    def __init__(self, model: Model, encoded: EncodedData, probabilities: Floats) -> None:
        self._encoded, rows = encoded, np.arange(len(probabilities))
        super().__init__(
            model, encoded.values_at(rows), probabilities, encoded.to_source_order(rows)
        )

    def to_frame(self, quantiles: Any = QUANTILES) -> Any:
        """`table` as a pandas frame, under the index or the times of the data."""
        return frame_by_step(self._encoded.given, self.table(quantiles))

    def _residuals(self, seed: Seed) -> Floats:
        from scipy.special import ndtri

        marginals, columns = self._marginals, self._encoded.data.values.reshape(self._shape)
        values = np.dstack([_numbers(column) for column in np.moveaxis(columns, 2, 0)])
        angles = list(self._model.emissions.angles)
        values[..., angles] = np.angle(np.exp(1j * values[..., angles]))
        # An atom, such as a count, spans the probabilities from just below it up to its own.
        before = np.nextafter(values, -np.inf)
        fraction = 0.5 if seed is None else generator(seed).random(values.shape)
        below = fraction * marginals.cdf(values) + (1 - fraction) * marginals.cdf(before)
        above = fraction * marginals.sf(values) + (1 - fraction) * marginals.sf(before)
        sizes = ndtri(np.minimum(below, above).clip(min=np.finfo(float).tiny))
        return self._result(np.where(np.isnan(values), np.nan, np.copysign(sizes, below - above)))


def predictions(model: Model, data: Data, unknown: str, smooth: bool) -> OneStep:
    """Each step given the earlier ones, or with `smooth` given all the others."""
    with EncodedData(model, data, unknown) as encoded:
        trellis = encoded.trellis(model)
        engine.require_possible(trellis, engine.log_likelihoods(trellis))
    logs = engine.log_messages(trellis).relative
    if smooth:
        logs += engine.log_messages(trellis, backward=True).relative
    return OneStep(model, encoded, trellis.by_emission(np.exp(logs - log_sum(logs)[:, None]), -1))


def pseudo_residuals(model: Model, data: Data, given: str, seed: Seed, unknown: str) -> Floats:
    """Forecast pseudo-residuals, given the past; or ordinary ones, given the other steps."""
    if given not in GIVEN:
        raise UnknownNameError("choice for given", given, GIVEN)
    if given == "others" and model.emissions.lags:
        remedy = "--residuals past" if on_command_line.get() else 'given="past"'
        raise ValueError(
            f"in an autoregression later steps depend on the value itself; use {remedy}"
        )
    return predictions(model, data, unknown, given == "others")._residuals(seed)


def step_log_likelihoods(model: Model, data: Data, unknown: str) -> Floats:
    """(steps,) the log of the ratio of each step's sum of α to that of the step before."""
    encoded = EncodedData(model, data, unknown)
    trellis = encoded.trellis(model)
    scores = _scores(trellis)
    if scores.min() == -np.inf:
        skipping, is_impossible = _skipping_impossible(model, encoded.data, trellis, unknown)
        scores = np.where(is_impossible, -np.inf, _scores(skipping))
    return encoded.to_source_order(scores)


def _scores(trellis: engine.Trellis) -> Floats:
    """(rows,) minus infinity from where a sequence has become impossible."""
    predicted = engine.log_messages(trellis).relative
    scores = np.empty(len(predicted))
    for first in range(0, len(predicted), ROWS):
        logs = np.ascontiguousarray(predicted[first : first + ROWS].T)
        rows, before = np.arange(first, first + logs.shape[1]), log_sum(logs, 0)
        after = log_sum(logs + trellis.log_emissions_at(rows).T, 0)
        scores[rows] = after - np.where(before > -np.inf, before, 0)
    return scores


def _skipping_impossible(
    model: Model, data: Sequences, trellis: engine.Trellis, unknown: str
) -> tuple[engine.Trellis, Bools]:
    """The trellis with every impossible step missing, and (rows,) which steps those are."""

    def log_emissions(trellis: engine.Trellis) -> Floats:
        zeros = np.zeros((trellis.offsets[-1], model.emissions.n_histories))
        return engine.add_log_emissions(replace(trellis, state_of=None), zeros)

    lags, logs = model.emissions.lags, log_emissions(trellis)
    is_impossible = np.zeros(data.n_steps, np.bool_)
    for rows in impossible_rows(trellis, logs, stop_at_each=lags > 0):
        is_impossible[rows] = True
        if lags and len(rows):  # The next steps of an autoregression lose the value as a lag.
            row = int(rows[0])
            begin, end = data.offsets[int(data.sequence_at(row)) :][:2]
            first, stop = max(row - lags, begin), min(row + lags + 1, end)
            near = data.slice(first, stop)
            values = near.values.astype(object)
            values[is_impossible[first:stop]] = None
            blanked = EncodedData(model, near.replace(values=values), unknown)
            logs[row:stop] = log_emissions(blanked.trellis(model))[row - first :]
    logs[is_impossible] = 0
    return replace(trellis, log_emissions=logs.__getitem__), is_impossible


def _numbers(column: Array) -> Floats:
    try:
        return as_numbers(column)
    except ObservationError:  # Words have no distribution function.
        return np.full(column.shape, np.nan)
