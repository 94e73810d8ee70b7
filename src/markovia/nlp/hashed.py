"""Log-linear weights stored by feature hashing (Weinberger et al., 2009).

The weight of a feature and a label lies at `key ^ label`, modulo the table's size, so a feature's
labels share a cache line. Features that collide share a weight, and training allows for that.
A look-up is ten times faster than in a `WeightTable`, and suits choices among few labels.
"""

from base64 import b64decode, b64encode
from typing import Any, Self

import numpy as np

from markovia.core.jit import inlined
from markovia.core.types import Array, Floats, Ints
from markovia.core.value import Value
from markovia.engine.cpu.simd.operations import get
from markovia.nlp.tables import SCALE

MIN_SIZE, MAX_SIZE = 1 << 14, 1 << 24
"""Every label is below the first. Below the second, a key's low 32 bits are all that count."""


class HashedWeights(Value):
    """A table whose size is a power of two. Each weight is one byte, in units of 1/`SCALE`."""

    values: Array

    def __init__(self, values: Array | str) -> None:
        table = np.frombuffer(b64decode(values) if isinstance(values, str) else values, np.int8)
        if len(table) < MIN_SIZE or len(table).bit_count() != 1:
            raise ValueError(f"{len(table):,} hashed weights are not a whole table")
        self._set(values=table.copy())

    @classmethod
    def quantised(cls, weights: Floats) -> Self:
        return cls(np.rint(weights * SCALE).clip(-127, 127).astype(np.int8))

    def arguments(self) -> dict[str, Any]:
        return {"values": b64encode(self.values.tobytes()).decode()}

    def __repr__(self) -> str:
        return f"<HashedWeights of {len(self.values):,} values>"


@inlined
def hashed_index(table: Array, key: int, label: int) -> Any:
    """Where the weight of a (feature, label) pair lies."""
    return np.uint64((key ^ label) & (len(table) - 1))


@inlined
def hashed_score(values: Array, features: Ints, label: int) -> int:
    """The sum of the features' weights for a label."""
    total = 0
    for at in range(len(features)):
        total += get(values, 0, hashed_index(values, get(features, 0, at), label))
    return total


@inlined
def hashed_scores_of_four(values: Array, features: Ints) -> tuple[int, int, int, int]:
    """`hashed_score` of the labels 0 to 3, in one pass over the features."""
    first = second = third = fourth = 0
    for at in range(len(features)):
        index = hashed_index(values, get(features, 0, at), 0)
        first += get(values, 0, index)
        second += get(values, 0, index ^ 1)
        third += get(values, 0, index ^ 2)
        fourth += get(values, 0, index ^ 3)
    return first, second, third, fourth
