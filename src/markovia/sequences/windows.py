"""Stretches of long data, as views that copy nothing."""

import copy

import numpy as np

from markovia.sequences.container import Sequences


def window(data: Sequences, start: int, stop: int) -> Sequences:
    """The steps from `start` up to `stop`. The sequences at either end may be cut short."""
    first, end = int(data.sequence_at(start)), int(data.sequence_at(stop - 1)) + 1
    part = copy.copy(data)
    part.values, part.source_rows = data.values[start:stop], None
    part.offsets = data.offsets[first : end + 1].clip(start, stop) - start
    part.n_steps, part.n_sequences = stop - start, end - first
    part.covariates = {name: column[start:stop] for name, column in data.covariates.items()}
    part.known_states = None if data.known_states is None else data.known_states[start:stop]
    part.weights = None if data.weights is None else data.weights[first:end]
    part.names = None if data.names is None else data.names[first:end]
    part.elapsed = data.steps_before(part.offsets[:-1] + start, np.arange(first, end))
    return part
