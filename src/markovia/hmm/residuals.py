"""How well each observation was foreseen."""

from dataclasses import replace

import numpy as np

from markovia import engine
from markovia.core.checks import generator
from markovia.core.errors import ObservationError, UnknownNameError
from markovia.core.logs import log_sum
from markovia.core.types import Array, Bools, Data, Floats, Seed
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.emissions.marginals import Marginals
from markovia.engine.cpu.forward import add_log_emissions, require_possible
from markovia.engine.support import impossible_rows
from markovia.hmm.forecasting_results import Prediction
from markovia.hmm.parts import Parts
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model

GIVEN = ("past", "others")
ROWS = 1 << 13
"""Rows taken at a time, so that they stay in the cache."""


class OneStep(Prediction):
    """The distribution of each observation, given the earlier ones of its sequence."""

    def __init__(self, model: Model, observed: EncodedData, probabilities: Floats) -> None:
        self._observed, self._rows = observed, np.arange(len(probabilities))
        super().__init__(model, probabilities, observed.data.to_source_order(self._rows))

    def _by_state(self) -> Marginals:
        return self._model.emissions.marginals(self._observed.values_at(self._rows))

    def _residuals(self, seed: Seed) -> Floats:
        from scipy.special import ndtri

        marginals, columns = self._marginals, self._observed.data.values.reshape(self._shape)
        values = np.dstack([_numbers(column) for column in np.moveaxis(columns, 2, 0)])
        angles = list(self._model.emissions.angles)
        values[..., angles] = np.angle(np.exp(1j * values[..., angles]))
        # An atom, such as a count, spans the probabilities from just below it up to its own.
        before = np.nextafter(values, -np.inf)
        share = 0.5 if seed is None else generator(seed).random(values.shape)
        below = share * marginals.cdf(values) + (1 - share) * marginals.cdf(before)
        above = share * marginals.sf(values) + (1 - share) * marginals.sf(before)
        sizes = ndtri(np.minimum(below, above).clip(min=np.finfo(float).tiny))
        return self._result(np.where(np.isnan(values), np.nan, np.copysign(sizes, below - above)))


class Residuals(Parts):
    """Each observation beside what the model expected of it, in the order of the rows."""

    def step_log_likelihoods(self, data: Data, *, unknown: str = "error") -> Floats:
        """(steps,) log P(observation | the earlier ones). A low one marks an anomaly.

        They add up to the log-likelihood, so a missing observation gets 0. A step that is
        impossible given the earlier ones gets minus infinity, and the later steps are scored as if
        its observation, and any known state, were missing.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.step_log_likelihoods(["red", "white", "red"])).round(3)
        array([0.54 , 0.459, 0.525])
        """
        observed = EncodedData(self, data, unknown)
        trellis = observed.trellis(self)
        scores = _scores(trellis)
        if scores.min() == -np.inf:
            skipping, is_impossible = _skipping_impossible(self, observed, trellis, unknown)
            scores = np.where(is_impossible, -np.inf, _scores(skipping))
        return observed.data.to_source_order(scores)

    def one_step_ahead(self, data: Data, *, unknown: str = "error") -> OneStep:
        """The forecast of every step from those before it: states, mean, quantiles and bands.

        >>> import markovia as mk
        >>> mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Poisson([2, 10])).one_step_ahead([1, 9]).mean
        array([2., 6.])
        """
        return _predicted(self, data, unknown, look_ahead=False)

    def pseudo_residuals(
        self, data: Data, *, given: str = "past", seed: Seed = None, unknown: str = "error"
    ) -> Floats:
        """(steps,) or (steps, columns): each value's place in its distribution, as a normal score.

        If the model is right they are standard normal, and given the past, independent in time.
        They are NaN where missing, and stop at ±37.5, where floats run out.

        Args:
            given: "past", or "others" for all the other steps of the sequence.
            seed: a count, or any value with a probability of its own, spans an interval of
                scores. By default it gets the middle; with a seed, a point drawn at random.

        >>> import markovia as mk
        >>> mk.HMM([1], [[1]], mk.Gaussian([10], 4)).pseudo_residuals([9, 13, -10]).round(6)
        array([ -0.5,   1.5, -10. ])
        """
        if given not in GIVEN:
            raise UnknownNameError("choice for given", given, GIVEN)
        if given == "others" and self.emissions.lags:
            raise ValueError(
                'in an autoregression later steps depend on the value itself; use given="past"'
            )
        return _predicted(self, data, unknown, given == "others")._residuals(seed)


def _skipping_impossible(
    model: Model, observed: EncodedData, trellis: engine.Trellis, unknown: str
) -> tuple[engine.Trellis, Bools]:
    """The trellis with every impossible step missing, and (rows,) which steps those are."""
    data, lags = observed.data, model.emissions.lags
    logs, is_impossible = _log_emissions(trellis), np.zeros(data.n_steps, np.bool_)
    for rows in impossible_rows(trellis, logs, singly=lags > 0):
        is_impossible[rows] = True
        if lags and len(rows):  # The next steps of an autoregression lose the value as a lag.
            row = int(rows[0])
            begin, end = data.offsets[int(data.sequence_at(row)) :][:2]
            first, stop = max(row - lags, begin), min(row + lags + 1, end)
            near = data.slice(first, stop)
            values = near.values.astype(object)
            values[is_impossible[first:stop]] = None
            blanked = Sequences(
                values, None, near.covariates, near.known_states, columns=near.columns
            )
            again = EncodedData(model, blanked, unknown).trellis(model)
            logs[row:stop] = _log_emissions(again)[row - first :]
    logs[is_impossible] = 0
    return replace(trellis, log_emissions=logs.__getitem__), is_impossible


def _log_emissions(trellis: engine.Trellis) -> Floats:
    """(rows, states)"""
    slots = trellis.transitions.graph.n_expanded
    n_states = slots if trellis.state_of is None else trellis.state_of[-1] + 1
    return add_log_emissions(
        replace(trellis, state_of=None), np.zeros((trellis.offsets[-1], n_states))
    )


def _scores(trellis: engine.Trellis) -> Floats:
    """(rows,) minus infinity from where a sequence has become impossible."""
    reached = engine.log_messages(trellis).relative
    scores = np.empty(len(reached))
    for first in range(0, len(reached), ROWS):
        logs = np.ascontiguousarray(reached[first : first + ROWS].T)
        rows, total = np.arange(first, first + logs.shape[1]), log_sum(logs, 0)
        found = log_sum(logs + trellis.log_emissions_at(rows).T, 0)
        scores[rows] = found - np.where(total > -np.inf, total, 0)
    return scores


def _predicted(model: Model, data: Data, unknown: str, look_ahead: bool) -> OneStep:
    with EncodedData(model, data, unknown) as observed:
        trellis = observed.trellis(model)
        require_possible(trellis, engine.log_likelihoods(trellis))
    logs = engine.log_messages(trellis).relative
    if look_ahead:
        logs += engine.log_messages(trellis, backward=True).relative
    found = np.exp(logs - log_sum(logs)[:, None])
    if (owners := trellis.state_of) is not None:
        found = np.add.reduceat(found, owners.searchsorted(np.arange(model.n_states)), axis=1)
    return OneStep(model, observed, found)


def _numbers(column: Array) -> Floats:
    try:
        return as_numbers(column)
    except ObservationError:  # Words have no place in a distribution.
        return np.full(column.shape, np.nan)
