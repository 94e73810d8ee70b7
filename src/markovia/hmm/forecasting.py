"""Forecasts: the filter at the last step, carried forward through the transitions."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from markovia import engine
from markovia.chain.discrete import MarkovChain
from markovia.chain.matrices import require_dense_size
from markovia.chain.states import state_mask
from markovia.core.checks import whole_number
from markovia.core.logs import log_sum
from markovia.core.notes import option
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences
from markovia.data.copies import end_to_end
from markovia.data.covariates import resolve_covariates
from markovia.data.gaps import filled
from markovia.data.tables.table import matching
from markovia.data.time.future import RECENT
from markovia.data.timing import observed_rows
from markovia.emissions.marginals import Horizon
from markovia.hmm.continuous_time import steady_chain, with_future_times, with_held_covariates
from markovia.hmm.predictions import Forecast
from markovia.inference.encoding import EncodedData, ErrorLocation
from markovia.inference.model import Model

MAX_STEPS = 1_000_000
_NEED = "a forecast needs the future values of"


def forecasts(
    model: Model, data: Sequences, steps: int, covariates: Any, unknown: str, interval: Any = None
) -> list[Forecast]:
    """One for each sequence."""
    shape = data.n_sequences, whole_number(steps, "steps", 1, MAX_STEPS)
    if interval is not None and not model.operator.is_continuous:
        raise ValueError(f"{option('interval')} is for a model in continuous time")
    future, results = _future(model, covariates, shape, data), []
    for index, (start, stop) in enumerate(pairwise(data.offsets)):
        with ErrorLocation(data, start):
            past = data.slice(start, stop)
            n_observed = _n_observed(model, past)
            filtered = _last_filter(model, past.slice(0, n_observed), unknown)
            past = with_held_covariates(past) if model.operator.is_continuous else past
            own_future = {name: column[index] for name, column in future.items()}
            first_lag = max(n_observed - max(model.lags, 1), 0)
            results.append(_forecast(model, past, first_lag, filtered, steps, own_future, interval))
    return results


def forecast_from(
    model: Model, past: Sequences, filtered: Floats, steps: int, covariates: Any
) -> Forecast:
    """From the last steps of a sequence, and the filter (expanded,) at the last observed one."""
    steps = whole_number(steps, "steps", 1, MAX_STEPS)
    future = _future(model, covariates, (1, steps), past)
    return _forecast(model, past, 0, filtered, steps, {n: x[0] for n, x in future.items()})


def _future(model: Model, given: Any, shape: tuple[int, int], past: Sequences) -> dict[str, Array]:
    """(sequences, steps) of each covariate. One that is only read at long lags is not needed."""
    future, needed = {}, []
    for part in model.operator, model.emissions:
        for name in part.covariates:
            future[name] = np.full(shape, np.nan)
            lags = part.design.least_lags if hasattr(part, "design") else {}
            needed += [name] * (lags.get(name, 0) < shape[1] and name not in needed)
    if model.operator.is_continuous and isinstance(given, Mapping | None):
        held = with_held_covariates(past).covariates
        lasts = {name: held[name][past.offsets[1:] - 1, None] for name in needed}
        unnamed = (name for name in needed if not matching(name, list(map(str, given or ()))))
        given = {name: lasts[name].repeat(shape[1], axis=1) for name in unnamed} | dict(given or {})
    return future | resolve_covariates(given, needed, shape, _NEED)


def _forecast(
    model: Model,
    data: Sequences,
    first: int,
    filtered: Floats,
    steps: int,
    future: dict[str, Array],
    interval: Any = None,
) -> Forecast:
    """Of the rows before `first`, it reads only the times."""
    operator, past = model.expanded, filled(data.slice(first) if first else data).data
    columns = {name: end_to_end([past.covariates[name], values]) for name, values in future.items()}
    length, n_observed = past.n_steps + steps, _n_observed(model, past)
    extended, step = Sequences(np.broadcast_to(np.nan, length), covariates=columns), data.step
    if model.operator.is_continuous:
        extended, step = with_future_times(model, past, extended, interval)
    with ErrorLocation(data, first):
        transitions = operator.weights(operator.encode(extended.replace(elapsed=past.elapsed)))
    graph, logs = transitions.graph, transitions.log_weights

    def transitions_into(step: int) -> tuple[Ints, Ints, Floats]:
        log_weights = logs(np.array([n_observed + step]))[0] if callable(logs) else logs
        return graph.sources, graph.targets, np.exp(log_weights)

    state_of = operator.states_of(np.arange(len(filtered)))
    later = {name: column[n_observed:] for name, column in columns.items()}
    first_lag = max(n_observed - model.emissions.lags, 0)
    lags = past.values.reshape(past.n_steps, -1)[first_lag:n_observed]
    earlier = {name: column[first_lag:n_observed] for name, column in columns.items()}
    parts = later, lags.copy(), filtered, state_of, transitions_into, earlier
    horizon = Horizon(length - n_observed, *parts)
    probabilities, predicted = np.empty((horizon.steps, model.n_states)), filtered
    for ahead in range(horizon.steps):
        sources, targets, weights = transitions_into(ahead)
        arrivals = np.bincount(targets, predicted[sources] * weights, len(predicted))
        predicted = arrivals / arrivals.sum()
        probabilities[ahead] = np.bincount(state_of, predicted)
    grid = None if data.times is None else data.times[-RECENT:].copy(), step, data.time_zone
    return Forecast(model, probabilities, slice(horizon.steps - steps, None), horizon, grid)


def hitting_times(model: Model, data: Data, targets: Any, covariates: Any, unknown: str) -> Floats:
    """(steps,) the hidden chain's mean hitting times, averaged over each step's filter."""
    is_target = state_mask(targets, model.states, "targets")
    if model.operator.is_continuous:
        times = steady_chain(model, covariates).hitting_times(targets)
    else:
        matrix = model.expanded.steady_matrix({} if covariates is None else covariates)
        expanded = np.flatnonzero(is_target[model.expanded.states_of(np.arange(matrix.shape[0]))])
        times = MarkovChain(matrix).hitting_times(expanded.tolist())
    is_infinite = np.isinf(times)
    with EncodedData(model, data, unknown) as encoded:
        require_dense_size(encoded.data.n_steps, len(times), "the filter of every step")
        trellis = encoded.trellis(model)
        engine.require_possible(trellis, engine.log_likelihoods(trellis))
    # In logarithms, since a probability of never arriving counts however far it underflows.
    logs = engine.log_messages_with_emissions(trellis)
    may_miss = logs.max(axis=1, where=is_infinite, initial=-np.inf) > -np.inf
    logs -= logs.max(axis=1, keepdims=True)
    filtered = np.exp(logs, out=logs)
    means = filtered @ np.where(is_infinite, 0, times) / (filtered @ np.ones(len(times)))
    return encoded.to_source_order(np.where(may_miss, np.inf, means))


def _n_observed(model: Model, data: Sequences) -> int:
    """An autoregression needs its missing last steps as lags, so they are forecast too."""
    if not model.emissions.lags:
        return data.n_steps
    return data.n_steps - int(observed_rows(data)[::-1].argmax())


def _last_filter(model: Model, data: Sequences, unknown: str) -> Floats:
    """(expanded,) at the last step of one sequence."""
    with EncodedData(model, data, unknown) as encoded:
        trellis = encoded.trellis(model)
        log_likelihoods, message, _ = engine.boundary_message(trellis)
        engine.require_possible(trellis, log_likelihoods)
    logs = message + trellis.log_emissions_at(trellis.offsets[1:] - 1)[0]
    return np.asarray(np.exp(logs - log_sum(logs)))
