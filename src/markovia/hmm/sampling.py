"""Simulation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.labels import Labels
from markovia.core.types import Array, Ints, Seed
from markovia.hmm.observed import sequences_for
from markovia.hmm.parts import Parts
from markovia.sequences import Sequences

MOST_VALUES = 2_000_000_000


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

        A model that uses covariates needs their values at every step.

        >>> from markovia.examples.textbook import urns
        >>> drawn = urns.sample([3, 2], seed=0)
        >>> drawn.observations.shape, drawn.data.lengths.tolist()
        ((5,), [3, 2])
        """
        lengths = [whole_number(n, "steps", 1) for n in (steps if np.ndim(steps) else [steps])]
        most = MOST_VALUES // self.emissions.n_columns
        blank = np.broadcast_to(0, whole_number(sum(lengths), "steps", 1, most))
        data = Sequences(blank, lengths if len(lengths) > 1 else None, covariates)
        data, rng = sequences_for(self, data), np.random.default_rng(seed)
        spans = list(map(slice, data.offsets, data.offsets[1:]))
        given = [{name: each[span] for name, each in data.covariates.items()} for span in spans]
        paths = [
            self.operator.sample(self.start, length, rng, each)
            for length, each in zip(lengths, given, strict=True)
        ]
        indices = paths[0] if len(paths) == 1 else np.concatenate(paths)
        if self.emissions.lags:
            pairs = zip(paths, given, strict=True)
            data.values = np.concatenate([self.emissions.sample(p, rng, each) for p, each in pairs])
        else:
            data.values = self.emissions.sample(indices, rng, data.covariates)
        data.columns = self.columns
        return Sample(data, indices, self.states)
