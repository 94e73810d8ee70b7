"""The probability of one given path, and of every path in turn."""

import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from markovia import engine
from markovia.core.display import Displayed, Table
from markovia.core.errors import ObservationError
from markovia.core.labels import MISSING
from markovia.core.logs import log_sum
from markovia.core.types import Array, Data, Floats, Ints, Label
from markovia.data import Sequences, as_sequences
from markovia.data.covariates import at_each_step
from markovia.hmm.parts import Parts
from markovia.inference.encoding import (
    EncodedData,
    ErrorLocation,
    ending_in,
    ruled_out,
    sequences_for,
    state_codes,
)
from markovia.inference.model import Model

MAX_ENUMERATED = 20_000_000
"""Paths times steps."""


@dataclass(frozen=True, repr=False)
class Enumeration(Displayed):
    """Every path through one short sequence, in dictionary order."""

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

    def _sections(self) -> list[str | Table]:
        logs = self.path_log_probabilities, self.conditional_log_probabilities
        cells = np.exp(np.column_stack((*logs, self.joint_log_probabilities)))
        headings = "P(path)", "P(observations | path)", "product"
        total = f"P(observations) = {np.exp(self.log_likelihood):.10g}"
        return [Table("", list(self.states), headings, cells, "path"), total]


class Paths(Parts):
    """Questions about paths that the caller names."""

    def path_log_probability(self, states: Data, covariates: Any = None) -> float:
        """log P(path), for one path of state labels or a list of them.

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.path_log_probability([3, 3, 3]))), 6)
        0.1
        """
        path = as_sequences(states, may_be_rows=False)
        if covariates is not None:
            covariates = at_each_step(covariates, self.operator.covariates, path.n_steps)
            path = Sequences(path.values, path.lengths, covariates)
        return float(_of_paths(self, path, _codes(self, path, path.values)).sum())

    def conditional_log_probability(
        self, data: Data, states: Data, *, unknown: str = "error"
    ) -> float:
        """log P(observations | path).

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.conditional_log_probability(["red", "red"], [1, 3]))), 6)
        0.35
        """
        observed, path = _aligned(self, data, states, unknown)
        return _given_path(self, observed, path)

    def joint_log_probability(self, data: Data, states: Data, *, unknown: str = "error") -> float:
        """log P(observations, path): that of the path, plus that of the observations given it.

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.joint_log_probability(["red", "white", "red"], [3, 3, 3]))), 6)
        0.0147
        """
        observed, path = _aligned(self, data, states, unknown)
        return float(_of_paths(self, observed.data, path).sum()) + _given_path(self, observed, path)

    def enumerate_paths(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Enumeration:
        """Try every path through one sequence: the slow way that the forward algorithm replaces.

        >>> from markovia.examples.textbook import urns
        >>> every = urns.enumerate_paths(["red", "white", "red"])
        >>> len(every.states), round(float(np.exp(every.log_likelihood)), 6)
        (27, 0.130218)
        """
        observed = EncodedData(self, ending_in(self, data, final_state), unknown)
        data, steps = observed.data, observed.data.n_steps
        if data.n_sequences > 1:
            raise ValueError("paths are enumerated for one sequence at a time")
        if self.n_states ** min(steps, 64) * steps > MAX_ENUMERATED:
            raise ValueError(
                f"{self.n_states}^{steps} paths are too many to list (the limit is "
                f"{MAX_ENUMERATED:,} steps in all); log_likelihood and decode need no list"
            )
        paths = np.array(list(product(range(self.n_states), repeat=steps)))
        copies = {name: np.tile(column, len(paths)) for name, column in data.covariates.items()}
        priors = _of_paths(
            self, Sequences(paths.ravel(), [steps] * len(paths), copies), paths.ravel()
        )
        rows = np.arange(steps)
        given = _log_densities(self, observed, rows)[rows, paths].sum(axis=1)
        total = float(log_sum(priors + given))
        return Enumeration(self.states.take(paths), priors, given, priors + given, total)


def _codes(model: Model, data: Sequences, states: Array) -> Ints:
    if states.ndim != 1 or len(states) != data.n_steps:
        raise ValueError(f"the path has shape {states.shape}, but there are {data.n_steps} steps")
    with ErrorLocation(data):
        codes = state_codes(model, data.from_source_order(states))
        if codes.min() == MISSING:
            raise ObservationError(int(codes.argmin()), "the path has no state")
    return codes


def _aligned(model: Model, data: Data, states: Data, unknown: str) -> tuple[EncodedData, Ints]:
    data, path = copy.copy(sequences_for(model, data)), as_sequences(states, may_be_rows=False)
    if path.n_sequences > 1 and not np.array_equal(path.offsets, data.offsets):
        raise ValueError("the paths and the sequences differ in their lengths")
    data.known_states = None
    if path.n_sequences > 1:  # Paths given one by one are already in the order of the steps.
        data.source_rows = None
    return EncodedData(model, data, unknown), _codes(model, data, path.values)


def _of_paths(model: Model, data: Sequences, path: Ints) -> Floats:
    """(sequences,) the weight of all routes through slots that keep to the path."""

    def only_the_path(rows: Ints) -> Floats:
        return np.where(ruled_out(path[rows], model.n_states), -np.inf, 0)

    operator = model.operator
    moves = operator.weights(operator.encode(data))
    trellis = engine.Trellis(
        data.offsets, model.operator.log_start(model.start), moves, only_the_path, operator.state_of
    )
    return engine.log_likelihoods(trellis)


def _log_densities(model: Model, observed: EncodedData, rows: Ints) -> Floats:
    return replace(observed.trellis(model), state_of=None).log_emissions_at(rows)


def _given_path(model: Model, observed: EncodedData, path: Ints) -> float:
    total, size = 0.0, max((1 << 17) // model.n_states, 8)
    for first in range(0, len(path), size):
        rows = np.arange(first, min(first + size, len(path)))
        total += _log_densities(model, observed, rows)[rows - first, path[rows]].sum()
    return float(total)
