"""Views of data that copy nothing, and snapshots that share nothing."""

import copy
import zlib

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


def snapshot(data: Sequences) -> Sequences:
    """The same data in arrays of its own, out of the reach of whoever supplied it."""
    own = copy.copy(data)
    vars(own).update({n: a.copy("K") for n, a in vars(data).items() if isinstance(a, np.ndarray)})
    own.covariates = {name: column.copy() for name, column in data.covariates.items()}
    return own


def checksum(data: Sequences) -> int:
    """Tells whether data too long for a `snapshot` has changed. Python objects are not covered."""
    total, rows = 0, 1 << 16
    for array in (data.values, data.known_states, data.weights, *data.covariates.values()):
        if array is not None and array.dtype != object:
            for start in range(0, len(array), rows):
                total = zlib.crc32(array[start : start + rows].tobytes(), total)
    return total
