"""Simulation: a path of hidden states, then an observation in each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from markovia.chain.simulation import walks
from markovia.core.checks import generator, whole_number
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints, Seed
from markovia.data import Sequences
from markovia.data.results import frame_with_data
from markovia.hmm import continuous_time
from markovia.inference.encoding import with_covariates
from markovia.inference.model import Model
from markovia.transitions.matrix import ConstantMatrix

MAX_VALUES = 2_000_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Simulated sequences, laid end to end. `HMM.sample` has an example."""

    data: Sequences
    """The observations with their lengths and covariates, ready to score or to fit."""
    indices: Ints
    """(steps,) positions among the model's states."""
    labels: Labels

    @property
    def observations(self) -> Array:
        """(steps,) or (steps, columns)."""
        return self.data.values

    @cached_property
    def states(self) -> Array:
        """(steps,) state labels."""
        return self.labels.take(self.indices)

    def to_frame(self) -> Any:
        """A pandas frame of the observations, the covariates and the "state"."""
        return frame_with_data(self.data, {"state": self.states})

    def __repr__(self) -> str:
        return f"Sample(observations={self.observations!r}, states={self.states!r})"


def sample(model: Model, steps: Any, seed: Seed, covariates: Any, times: Any = None) -> Sample:
    """`steps` is one length, or a list of them."""
    lengths = [
        n if type(n) is int and n > 0 else whole_number(n, "steps", 1)
        for n in (steps if np.ndim(steps) else [steps])
    ]
    emissions, rng = model.emissions, generator(seed)
    n_steps = whole_number(sum(lengths), "steps", 1, MAX_VALUES // emissions.n_columns)
    data = Sequences(np.broadcast_to(np.nan, n_steps), lengths if len(lengths) > 1 else None)
    if covariates is not None or model.covariates:
        data = with_covariates(data, covariates, model.covariates)
    if model.operator.is_continuous:
        data, states = continuous_time.sample_visits(model, data, times, rng)
    elif times is not None:
        raise ValueError("only a model in continuous time is sampled at given times")
    else:
        states = _sample_states(model, data, rng)
    if emissions.lags:
        parts = [emissions.sample(states[rows], rng, own) for rows, own in _by_sequence(data)]
        values = np.concatenate(parts)
    else:
        values = emissions.sample(states, rng, data.covariates)
    if getattr(emissions, "skips_first", False):
        values[data.offsets[:-1]] = model.states.take(states[data.offsets[:-1]])
    return Sample(data.replace(values=values, columns=model.columns), states, model.states)


def _sample_states(model: Model, data: Sequences, rng: np.random.Generator) -> Ints:
    operator, lengths = model.operator, data.lengths
    start = model.start_model.probabilities(model.start_model.encode(data))
    if len(lengths) == 1 or start.ndim > 1 or not isinstance(operator, ConstantMatrix):
        starts = start if start.ndim > 1 else [start] * len(lengths)
        paths = [
            operator.sample(first, rows.stop - rows.start, rng, covariates)
            for first, (rows, covariates) in zip(starts, _by_sequence(data), strict=True)
        ]
        return paths[0] if len(paths) == 1 else np.concatenate(paths)
    # Sequences within a factor of 2 in length are drawn together, then cut short.
    states, sizes = np.empty(data.n_steps, np.int64), np.frexp(lengths)[1]
    for size in np.unique(sizes):
        alike = lengths[sizes == size]
        drawn = walks(operator.state_matrix(), start, len(alike), int(alike.max()), rng)
        states[(sizes == size).repeat(lengths)] = drawn[np.arange(alike.max()) < alike[:, None]]
    return states


def _by_sequence(data: Sequences) -> Iterator[tuple[slice, dict[str, Floats]]]:
    """Each sequence's rows and covariates."""
    for rows in starmap(slice, pairwise(data.offsets.tolist())):
        yield rows, {name: column[rows] for name, column in data.covariates.items()}
