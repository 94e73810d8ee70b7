"""Slices of data, put end to end."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.data.sequences import Sequences


class Columns(NamedTuple):
    """What `Sequences` holds for each step, with no regard to sequences."""

    values: Array
    covariates: dict[str, Floats]
    known_states: Array | None
    names: tuple[str, ...] | None

    @classmethod
    def of(cls, data: Sequences) -> Self:
        return cls(data.values, dict(data.covariates), data.known_states, data.columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        first, known = parts[0], None
        if any(part.known_states is not None for part in parts):
            blank = (np.full(len(part.values), None) for part in parts)
            pairs = zip(parts, blank, strict=True)
            known = end_to_end([b if p.known_states is None else p.known_states for p, b in pairs])
        named = {n: end_to_end([part.covariates[n] for part in parts]) for n in first.covariates}
        return cls(end_to_end([part.values for part in parts]), named, known, first.names)

    def taken(self, rows: Ints | slice) -> Self:
        known = None if self.known_states is None else self.known_states[rows]
        named = {name: column[rows] for name, column in self.covariates.items()}
        return type(self)(self.values[rows], named, known, self.names)

    def arguments(self, lengths: Any) -> tuple[Array, Any, dict[str, Floats], Array | None]:
        """The first four of `Sequences`."""
        return self.values, lengths, self.covariates, self.known_states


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
