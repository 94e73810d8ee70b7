"""The probability of a given path, and of every path in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.display import Table
from markovia.core.errors import ObservationError
from markovia.core.frames import Tabulated
from markovia.core.labels import MISSING
from markovia.core.logs import log_sum
from markovia.core.types import Array, Data, Floats, Ints
from markovia.data import Sequences, as_sequences
from markovia.data.sequences import by_row, with_ordered_times
from markovia.data.time.values import Times
from markovia.inference.encoding import (
    EncodedData,
    ErrorLocation,
    excluded_states,
    log_start_of,
    sequences_for,
    state_codes,
    with_covariates,
)
from markovia.inference.gaps import with_gaps_filled
from markovia.inference.model import Model

MAX_ENUMERATED = 20_000_000
"""Paths times steps."""


@dataclass(frozen=True, repr=False)
class Enumeration(Tabulated):
    """Every path through one short sequence, in dictionary order, from `HMM.enumerate_paths`."""

    states: Array
    """(paths, steps) labels."""
    path_log_probabilities: Floats
    """(paths,) log P(path)."""
    conditional_log_probabilities: Floats
    """(paths,) log P(observations | path)."""
    joint_log_probabilities: Floats
    """(paths,) their sum."""
    log_likelihood: float
    """log P(observations), from adding up all the paths."""

    def _table(self) -> Table:
        logs = self.path_log_probabilities, self.conditional_log_probabilities
        cells = np.exp(np.column_stack((*logs, self.joint_log_probabilities)))
        headings = "P(path)", "P(observations | path)", "product"
        return Table("", list(self.states), headings, cells, "path")

    def _sections(self) -> list[str | Table]:
        return [self._table(), f"P(observations) = {np.exp(self.log_likelihood):.10g}"]


def prior(model: Model, states: Data, covariates: Any) -> float:
    """log P(path)."""
    is_timed = model.operator.is_continuous and isinstance(states, Sequences)
    path = as_sequences(by_row(states) if is_timed else states, may_be_rows=False, step=model.step)
    path = path.replace(source_rows=None)
    if covariates is not None:
        names = list(dict.fromkeys((*model.start_model.covariates, *model.operator.covariates)))
        path = with_covariates(path, covariates, names)
    return float(_log_priors(model, path, _codes(model, path, path.values)).sum())


def given_path(model: Model, data: Data, states: Data, unknown: str, joint: bool) -> float:
    """log P(observations | path), or if `joint` log P(observations, path)."""
    data, paths = sequences_for(model, data), as_sequences(states, may_be_rows=False)
    if paths.n_sequences > 1:
        if not np.array_equal(paths.offsets, data.offsets):
            raise ValueError("the paths and the sequences differ in their lengths")
        data = data.replace(source_rows=None)  # Paths given one by one are in the order of time.
    log_emissions = _log_emissions(model, data.replace(known_states=None), unknown)
    path = _codes(model, data, paths.to_source_order(paths.values))
    total, size = 0.0, max((1 << 17) // model.emissions.n_histories, 8)
    histories = _histories(model, path)
    for first in range(0, len(path), size):
        rows = np.arange(first, min(first + size, len(path)))
        total += log_emissions(rows)[rows - first, histories[rows]].sum()
    return float(total + (_log_priors(model, data, path).sum() if joint else 0))


def enumeration(model: Model, data: Sequences, unknown: str) -> Enumeration:
    """The direct calculation of the likelihood (Rabiner, 1989, equation 17)."""
    log_emissions, steps = _log_emissions(model, data, unknown), data.n_steps
    if data.n_sequences > 1:
        raise ValueError("paths are enumerated for one sequence at a time")
    if model.n_states ** min(steps, 64) * steps > MAX_ENUMERATED:
        raise ValueError(
            f"{model.n_states}^{steps} paths are too many to list (the limit is "
            f"{MAX_ENUMERATED:,} steps in all); log_likelihood and decode need no list"
        )
    paths, rows = np.array(list(product(range(model.n_states), repeat=steps))), np.arange(steps)
    covariates = {name: np.tile(column, len(paths)) for name, column in data.covariates.items()}
    copies = Sequences(np.concatenate([data.values] * len(paths)), [steps] * len(paths), covariates)
    if data.times is not None:
        times = Times(np.tile(data.times, len(paths)), data.time_zone)
        copies = with_ordered_times(copies, times, data.step)
    priors = _log_priors(model, copies, paths.ravel())
    conditional = log_emissions(rows)[rows, _histories(model, paths)].sum(axis=1)
    joint = priors + conditional
    return Enumeration(model.states.take(paths), priors, conditional, joint, float(log_sum(joint)))


def _histories(model: Model, paths: Ints) -> Ints:
    """The column of the emissions' densities at each step of paths (..., steps).

    A history that reaches back past a gap or a first step is wrong, but its row lacks those lags,
    and so is missing.
    """
    histories = paths
    for lag in range(1, model.emissions.memory + 1):
        histories = histories * model.n_states + np.roll(paths, lag, axis=-1)
    return histories


def _codes(model: Model, data: Sequences, states: Array) -> Ints:
    if states.ndim != 1 or len(states) != data.n_steps:
        raise ValueError(f"the path has shape {states.shape}, but there are {data.n_steps} steps")
    with ErrorLocation(data):
        codes = state_codes(model, data.from_source_order(states))
        if codes.min() == MISSING:
            raise ObservationError(int(codes.argmin()), "the path has no state")
    return codes


def _log_priors(model: Model, data: Sequences, path: Ints) -> Floats:
    """(sequences,) log P(path), summed over the expanded states, and the states in any gaps."""

    (data, positions), long_gaps = with_gaps_filled(model, data)
    if positions is not None:
        given, path = path, np.full(data.n_steps, MISSING)
        path[positions] = given

    def only_the_path(rows: Ints) -> Floats:
        return np.where(excluded_states(path[rows], model), -np.inf, 0)

    operator, log_start = model.expanded, log_start_of(model, model.start_model.encode(data))
    transitions = operator.weights(operator.encode(data))
    parts = data.offsets, log_start, transitions, only_the_path, operator.state_of
    has_memory = model.emissions.memory > 0
    trellis = engine.Trellis(*parts, long_gaps=long_gaps, emits_by_expanded=has_memory)
    return engine.log_likelihoods(trellis)


def _log_emissions(model: Model, data: Sequences, unknown: str) -> Callable[[Ints], Floats]:
    """From rows to their emission log-likelihoods (rows, states)."""
    encoded = EncodedData(model, data, unknown)
    at, positions = (
        replace(encoded.trellis(model), state_of=None).log_emissions_at,
        encoded.positions,
    )
    return at if positions is None else lambda rows: at(positions[rows])
