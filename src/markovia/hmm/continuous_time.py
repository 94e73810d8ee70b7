"""What a model in continuous time adds to the methods of `HMM`: rows at any times."""

from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.matrices import require_dense_size
from markovia.core.labels import is_missing
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.data.arrays import as_array
from markovia.data.copies import end_to_end
from markovia.data.sequences import take_steps, with_ordered_times
from markovia.data.time.future import times_after
from markovia.data.time.lengths import later_by, step_of
from markovia.data.time.order import falls, sequence_numbers
from markovia.data.time.steps import ROW
from markovia.data.time.values import Times, as_times
from markovia.emissions.composite.coded import Coded, without_rows
from markovia.emissions.vectorised import sample_categorical
from markovia.hmm import evaluation
from markovia.inference.model import Model
from markovia.transitions.continuous import simulation
from markovia.transitions.continuous.operator import ContinuousTransitions, times_of
from markovia.transitions.logit import LogitTransitions


def rates_of(model: Model) -> ContinuousTransitions:
    if not isinstance(model.operator, ContinuousTransitions):
        raise ValueError("this needs a model in continuous time")
    return model.operator


def heading(model: Model) -> str:
    family = model.emissions.family if isinstance(model.emissions, Coded) else model.emissions
    kind = f"hidden states and {type(family).__name__} emissions" if family else "observed states"
    if isinstance(model.emissions, Coded) and model.emissions.is_misclassification(model.states):
        kind = "misclassified states"
    exact = ", ".join(str(model.states[at]) for at in rates_of(model).exact or ())
    timed = f"; entries into {exact} are timed exactly" * bool(exact)
    return f"Multi-state model in continuous time, with {model.n_states} {kind}{timed}"


def chain_at(model: Model, covariates: Any, time: Any) -> Any:
    """The arguments are those of `HMM.chain_at`."""
    operator, start = model.operator, model.start_model.typical
    if isinstance(operator, ContinuousTransitions):
        return ContinuousChain(operator.at(covariates, time), model.states, start, operator.unit)
    if not isinstance(operator, LogitTransitions) or time is not None:
        raise ValueError("chain_at is for transitions that follow covariates; others have `chain`")
    return MarkovChain(operator.at(covariates), model.states, start, model.step)


def steady_chain(model: Model, covariates: Any) -> Any:
    """The chain for as long as the covariates keep these values, all of which must be given."""
    if (operator := rates_of(model)).changes:
        raise ValueError(
            "these rates change with time, so they make no one chain; "
            "the fit's results take the time from which they count"
        )
    return chain_at(model, operator.steady_covariates(covariates or {}), None)


def with_held_covariates(data: Sequences) -> Sequences:
    """The data, in which a covariate that is missing keeps its last value in the sequence."""

    def held(column: Array) -> Array:
        is_kept = ~is_missing(column)
        is_kept[data.offsets[:-1]] = True
        return column[np.maximum.accumulate(np.arange(data.n_steps) * is_kept)]

    return data.replace(covariates={name: held(x) for name, x in data.covariates.items()})


def with_future_times(
    model: Model, past: Sequences, extended: Sequences, interval: Any
) -> tuple[Sequences, str]:
    """The rows of one sequence and of its forecast, with their times; and the step of those."""
    times, steps = times_of(past), extended.n_steps - past.n_steps
    step = step_of(1 if interval is None else interval, rates_of(model).unit, times)
    future = as_times(times_after(times, step, past.time_zone, steps)).values
    extended = with_held_covariates(extended)
    return with_ordered_times(extended, Times(end_to_end([times, future]), None), ROW), step


def posterior_at(model: Model, data: Sequences, times: Any, unknown: str) -> Floats:
    """The posterior at a missing row that is put in at each time, after any row at that time."""
    own, shape = times_of(data), np.shape(times) or (1,)
    if rates_of(model).lags:
        raise ValueError("a row at another time would change what the formula's lags refer to")
    if shape[:-1] not in ((), (data.n_sequences,)):
        raise ValueError(f"times must be (times,) or ({data.n_sequences}, times), not {shape}")
    require_dense_size(data.n_sequences * shape[-1], model.n_states, "the probabilities")
    wanted = _alike(_flat_times(times if np.ndim(times) else [times]), data)
    wanted = np.broadcast_to(wanted.reshape(shape), (data.n_sequences, shape[-1]))
    is_inside = wanted >= own[data.offsets[:-1], None]
    sequences = np.append(sequence_numbers(data.offsets), is_inside.nonzero()[0])
    every = end_to_end([own, wanted[is_inside]])
    order = np.lexsort((every, sequences))
    is_added = order >= data.n_steps
    sources = np.maximum.accumulate(np.where(is_added, 0, order))
    rows = take_steps(with_held_covariates(data).replace(times=None), sources)
    rows = without_rows(rows, is_added)
    known = rows.known_states
    known = None if known is None else np.where(is_added, np.array(None), known)
    rows = rows.replace(lengths=np.bincount(sequences), known_states=known, names=data.names)
    rows = with_ordered_times(rows, Times(every[order], None), ROW)
    posterior = evaluation.state_probabilities(model, rows, unknown, True)
    result = np.full((*wanted.shape, model.n_states), np.nan)
    result[is_inside] = posterior[order.argsort()[data.n_steps :]]
    return result


def _flat_times(times: Any) -> Times:
    """From a list of times, or from one for each sequence."""
    is_nested = isinstance(times, list | tuple | np.ndarray) and len(times) and np.ndim(times[0])
    return as_times(end_to_end(list(map(as_array, times))) if is_nested else times)


def _alike(times: Times, data: Sequences) -> Array:
    kinds = [
        {"M": "dates", "m": "durations"}.get(values.dtype.kind, "numbers")
        + " with a time zone" * (zone is not None)
        for values, zone in (times, (times_of(data), data.time_zone))
    ]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"the times asked for are {kinds[0]}, but those of the data are {kinds[1]}"
        )
    return times.values


def sample_visits(
    model: Model, data: Sequences, times: Any, rng: np.random.Generator
) -> tuple[Sequences, Ints]:
    """The rows of simulated sequences, with their times and covariates; and the state at each."""
    operator, positions = rates_of(model), np.arange(data.n_steps)
    positions -= data.offsets[:-1].repeat(data.lengths)
    if times is None:
        values, zone = positions, None
    else:
        values, zone = _flat_times(times)
    if len(values) != data.n_steps:
        if len(values) != data.lengths.max():
            raise ValueError(
                f"times needs one for each of the {data.n_steps:,} steps, or the "
                f"{data.lengths.max():,} of the longest sequence, not {len(values):,}"
            )
        values = values[positions]
    if falls([values], data.offsets).any():
        raise ValueError("the times of each sequence's visits must be in order")
    data = with_ordered_times(data, Times(values, zone), ROW)
    starts = model.start_model.probabilities(model.start_model.encode(data))
    starts = np.array(np.broadcast_to(starts, (data.n_sequences, model.n_states)))
    firsts = sample_categorical(starts, np.arange(len(starts)), rng)
    rows, delays, states = simulation.visits(operator, firsts, data, rng)
    if operator.exact:
        values, lengths = later_by(values[rows], delays, operator.unit), data.sequence_at(rows)
        data = take_steps(data.replace(times=None), rows).replace(lengths=np.bincount(lengths))
        data = with_ordered_times(data, Times(values, zone), ROW)
    return data, states
