"""Simulation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from markovia.chain.simulation import walks
from markovia.core.checks import generator, whole_number
from markovia.core.labels import Labels
from markovia.core.types import Array, Floats, Ints, Seed
from markovia.data import Sequences
from markovia.data.covariates import at_each_step
from markovia.hmm.parts import Parts
from markovia.inference.encoding import sequences_for
from markovia.transitions.matrix import DenseMatrix, SparseMatrix

MAX_VALUES = 2_000_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Simulated sequences, laid end to end."""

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

    def __repr__(self) -> str:
        return f"Sample(observations={self.observations!r}, states={self.states!r})"


class Sampling(Parts):
    """Drawing data from the model."""

    def sample(self, steps: Any, seed: Seed = None, *, covariates: Any = None) -> Sample:
        """Simulate one sequence of `steps` steps, or one for each of a list of lengths.

        A model that uses covariates needs, for each, one number or one for every step.

        >>> from markovia.examples.textbook import urns
        >>> drawn = urns.sample([3, 2], seed=0)
        >>> drawn.observations.shape, drawn.data.lengths.tolist()
        ((5,), [3, 2])
        """
        lengths = [
            n if type(n) is int and n > 0 else whole_number(n, "steps", 1)
            for n in (steps if np.ndim(steps) else [steps])
        ]
        most = MAX_VALUES // self.emissions.n_columns
        blank = np.broadcast_to(0, whole_number(sum(lengths), "steps", 1, most))
        covariates = at_each_step(covariates, self.covariates, len(blank))
        data = Sequences(blank, lengths if len(lengths) > 1 else None, covariates)
        data, rng = sequences_for(self, data), generator(seed)
        is_matrix = isinstance(self.operator, DenseMatrix | SparseMatrix)
        if is_matrix and data.n_sequences > 1:
            indices = _walks(self.transitions, self.start, data, rng)
        else:
            draw = partial(self.operator.sample, self.start)
            paths = [draw(span.stop - span.start, rng, given) for span, given in _each(data)]
            indices = paths[0] if len(paths) == 1 else np.concatenate(paths)
        if self.emissions.lags:
            parts = [self.emissions.sample(indices[at], rng, given) for at, given in _each(data)]
            data.values = np.concatenate(parts)
        else:
            data.values = self.emissions.sample(indices, rng, data.covariates)
        data.columns = self.columns
        return Sample(data, indices, self.states)


def _each(data: Sequences) -> Iterator[tuple[slice, dict[str, Floats]]]:
    """Each sequence's rows and covariates."""
    for span in starmap(slice, pairwise(data.offsets.tolist())):
        yield span, {name: column[span] for name, column in data.covariates.items()}


def _walks(matrix: Any, start: Floats, data: Sequences, rng: np.random.Generator) -> Ints:
    """(steps,) Sequences within a factor of 2 in length are drawn together, then cut short."""
    indices, lengths = np.empty(data.n_steps, np.int64), data.lengths
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes):
        own = lengths[sizes == size]
        paths = walks(matrix, start, len(own), int(own.max()), rng)
        indices[(sizes == size).repeat(lengths)] = paths[np.arange(own.max()) < own[:, None]]
    return indices
