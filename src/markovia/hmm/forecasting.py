"""What comes after the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.checks import numbers, whole_number
from markovia.core.labels import is_missing
from markovia.core.logs import log_sum
from markovia.core.types import Data, Floats, Ints
from markovia.data import Sequences
from markovia.emissions.marginals import Horizon
from markovia.engine.cpu.forward import require_possible
from markovia.hmm.forecasting_results import Forecast
from markovia.hmm.parts import Parts
from markovia.inference.encoding import EncodedData, ErrorLocation, sequences_for
from markovia.inference.model import Model

MAX_STEPS = 1_000_000


class Forecasting(Parts):
    """The distribution of future states and observations."""

    def forecast(
        self, data: Data, steps: int = 1, *, covariates: Any = None, unknown: str = "error"
    ) -> Forecast:
        """The distribution of each of the `steps` steps that follow one sequence.

        A model that uses covariates needs their future values, in a mapping or a table:
        for each one a number, or (steps,).

        >>> import markovia as mk
        >>> traffic = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Poisson([2, 10]))
        >>> ahead = traffic.forecast([1], steps=2)
        >>> ahead.state_probabilities
        array([[0.5 , 0.5 ],
               [0.25, 0.75]])
        >>> ahead.mean, ahead.quantile(0.9)
        (array([6., 8.]), array([13., 14.]))
        """
        data = sequences_for(self, data)
        if data.n_sequences > 1:
            raise ValueError(
                f"forecast follows one sequence, but the data has {data.n_sequences}; "
                "forecasts gives one for each"
            )
        return self.forecasts(data, steps, covariates=covariates, unknown=unknown)[0]

    def forecasts(
        self, data: Data, steps: int = 1, *, covariates: Any = None, unknown: str = "error"
    ) -> list[Forecast]:
        """A `forecast` for each sequence. A covariate may also be (sequences, steps).

        >>> from markovia.examples.textbook import urns
        >>> [each.density("red").round(3) for each in urns.forecasts([["red"], ["white"] * 2])]
        [array([0.541]), array([0.522])]
        """
        data, steps = sequences_for(self, data), whole_number(steps, "steps", 1, MAX_STEPS)
        coming = _coming(self, covariates, (data.n_sequences, steps))
        found = []
        for index, (start, stop) in enumerate(zip(data.offsets, data.offsets[1:], strict=False)):
            own = {name: column[index] for name, column in coming.items()}
            with ErrorLocation(data, start):
                rows = data.slice(start, stop)
                slots = _last_filter(self, rows.slice(0, _n_known(self, rows)), unknown)
                found.append(_forecast(self, rows, steps, own, slots))
        return found


def forecast_from(
    model: Model, data: Sequences, slots: Floats, steps: int, covariates: Any
) -> Forecast:
    """From the last rows of a sequence, and its filter (slots,) at the last that was observed."""
    coming = _coming(model, covariates, (1, whole_number(steps, "steps", 1, MAX_STEPS)))
    return _forecast(model, data, steps, {name: each[0] for name, each in coming.items()}, slots)


def _coming(model: Model, given: Any, shape: tuple[int, int]) -> dict[str, Floats]:
    """The future values of each covariate that the model uses."""
    if isinstance(given, list | tuple | np.ndarray) and model.covariates:
        table = numbers(given, "the future covariates", (1, 2))
        if (columns := table.reshape(len(table), -1).T).shape[0] != len(model.covariates):
            raise ValueError(f"the future covariates need a column for each of {model.covariates}")
        given = dict(zip(model.covariates, columns, strict=True))
    names = getattr(given, "column_names", getattr(given, "columns", ()))
    found = {}
    for name in model.covariates:
        if name not in (given if isinstance(given, Mapping) else names):
            raise ValueError(
                f"a forecast needs the future values of {name!r}: pass covariates={{{name!r}: ...}}"
            )
        values = numbers(given[name], f"the future values of {name!r}", (0, 1, 2))
        if values.shape not in ((), shape[1:], shape):
            raise ValueError(f"{name!r} needs {shape[1]} future values, not shape {values.shape}")
        found[name] = np.broadcast_to(values, shape)
    return found


def _n_known(model: Model, data: Sequences) -> int:
    """With lags, the missing steps at the end are lags to come, and are forecast too."""
    if not model.emissions.lags:
        return data.n_steps
    gaps = is_missing(data.values.reshape(data.n_steps, -1)[::-1]).all(axis=1)
    return data.n_steps - int(gaps.argmin())


def _forecast(
    model: Model, data: Sequences, steps: int, coming: dict[str, Floats], slots: Floats
) -> Forecast:
    values, known = data.values.reshape(data.n_steps, -1), _n_known(model, data)
    whole = {name: np.append(data.covariates[name], each) for name, each in coming.items()}
    length, operator = data.n_steps + steps, model.operator
    extended = Sequences(np.broadcast_to(0, length), covariates=whole)
    extended.elapsed = data.elapsed
    moves = operator.weights(operator.encode(extended))
    graph, logs = moves.graph, moves.log_weights

    def moves_into(step: int) -> tuple[Ints, Ints, Floats]:
        weights = logs(np.array([known + step]))[0] if callable(logs) else logs
        return graph.sources, graph.targets, np.exp(weights)

    owners = np.arange(model.n_states) if operator.state_of is None else operator.state_of
    later = {name: column[known:] for name, column in whole.items()}
    past = values[max(known - model.emissions.lags, 0) : known].copy()
    future = Horizon(length - known, later, past, slots, owners, moves_into)
    probabilities = np.empty((future.steps, model.n_states))
    for step in range(future.steps):
        sources, targets, chances = moves_into(step)
        slots = np.bincount(targets, slots[sources] * chances, len(slots)).astype(np.float64)
        slots /= slots.sum()
        probabilities[step] = np.bincount(owners, slots)
    return Forecast(model, probabilities, slice(future.steps - steps, None), future)


def _last_filter(model: Model, data: Sequences, unknown: str) -> Floats:
    """(slots,) at the last row of one sequence."""
    trellis = EncodedData(model, data, unknown).trellis(model)
    totals, message, _ = engine.boundary_message(trellis)
    require_possible(trellis, totals)
    logs = message + trellis.log_emissions_at(np.array([data.n_steps - 1]))[0]
    return np.asarray(np.exp(logs - log_sum(logs)))
