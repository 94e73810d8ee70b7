"""Copies of `Sequences`: slices put end to end, and snapshots of the caller's arrays."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from markovia.core.types import Array
from markovia.data.sequences import Sequences, with_ordered_times
from markovia.data.time.values import Times


def end_to_end(arrays: Sequence[Array]) -> Array:
    """Concatenate arrays so that no number turns into text."""
    kinds = {array.dtype.kind for array in arrays}
    return np.concatenate(arrays, dtype=None if len(kinds) == 1 or kinds < {*"fiuM"} else object)


def concatenate(parts: Sequence[Sequences]) -> Sequences:
    """The steps of all the parts as one sequence, with the columns and levels of the last."""
    return _joined(parts, lengths=None, weights=None, names=None, elapsed=None)


def continued(earlier: Sequences, later: Sequences) -> Sequences:
    """`later`, with `earlier`, a slice of one sequence, put at the head of its first sequence."""
    elapsed = np.zeros(later.n_sequences, np.int64)
    elapsed[0] = 0 if earlier.elapsed is None else earlier.elapsed[0]
    offsets = later.offsets + earlier.n_steps
    offsets[0] = 0
    return _joined([earlier, later], offsets=offsets, elapsed=elapsed)


def _joined(parts: Sequence[Sequences], **changes: Any) -> Sequences:
    known = None
    if any(part.known_states is not None for part in parts):
        known = end_to_end(
            [np.full(p.n_steps, None) if p.known_states is None else p.known_states for p in parts]
        )
    last, by_part = parts[-1], [part.times for part in parts if part.times is not None]
    times = Times(end_to_end(by_part), last.time_zone) if len(by_part) == len(parts) else None
    joined = last.replace(
        values=end_to_end([part.values for part in parts]),
        covariates={n: end_to_end([p.covariates[n] for p in parts]) for n in parts[0].covariates},
        known_states=known,
        source_rows=None,
        times=None,
        levels=last.levels,
        **changes,
    )
    return with_ordered_times(joined, times, last.step)


def snapshot(data: Sequences) -> Sequences:
    """The same data, in arrays that the caller cannot change after a fit."""
    names = "values", "known_states", "weights", "names", "source_rows"
    arrays = {n: array.copy("K") for n in names if (array := getattr(data, n)) is not None}
    covariates = {name: column.copy() for name, column in data.covariates.items()}
    return data.replace(**arrays, covariates=covariates, levels=data.levels)


def checksum(data: Sequences) -> int:
    """Tells whether data too long for a `snapshot` has changed. Python objects are not covered."""
    total, rows = 0, 1 << 16
    for array in (data.values, data.known_states, data.weights, *data.covariates.values()):
        if array is not None and array.dtype != object:
            for start in range(0, len(array), rows):
                total = zlib.crc32(array[start : start + rows].tobytes(), total)
    return total
