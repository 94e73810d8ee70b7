"""Slices of data, put end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from markovia.core.types import Array
from markovia.data.sequences import Sequences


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
    return parts[-1].replace(
        values=end_to_end([part.values for part in parts]),
        covariates={n: end_to_end([p.covariates[n] for p in parts]) for n in parts[0].covariates},
        known_states=known,
        source_rows=None,
        levels=parts[-1].levels,
        **changes,
    )
