"""Log-linear weights that are found by a feature's key alone, with no search.

The weight of a feature and a label lies at `key ^ label`, cut to the table's size, so a feature's
labels share a cache line. Features that collide share a weight, and training allows for that.
This is ten times quicker to consult than a `WeightTable`, and suits choices among few labels.
"""

from base64 import b64decode, b64encode
from typing import Any, Self

import numpy as np

from markovia.core.types import Array, Floats, Ints
from markovia.core.value import Value
from markovia.engine.cpu.simd.operations import get
from markovia.nlp.tables import NAT, inlined

SMALLEST, LARGEST = 1 << 14, 1 << 24
"""Weights in a table. Every label is below the first."""


class HashedWeights(Value):
    """A power of two of weights, each one byte in units of 1/`NAT`."""

    values: Array

    def __init__(self, values: Array | str) -> None:
        found = np.frombuffer(b64decode(values) if isinstance(values, str) else values, np.int8)
        if len(found) < SMALLEST or len(found).bit_count() != 1:
            raise ValueError(f"{len(found):,} hashed weights are not a whole table")
        self._set(values=found.copy())

    @classmethod
    def rounding(cls, weights: Floats) -> Self:
        return cls(np.rint(weights * NAT).clip(-127, 127).astype(np.int8))

    def arguments(self) -> dict[str, Any]:
        return {"values": b64encode(self.values.tobytes()).decode()}

    def __repr__(self) -> str:
        return f"<HashedWeights of {len(self.values):,} values>"


@inlined
def weight_of(values: Array, features: Ints, label: int) -> int:
    """The sum of the features' weights for a label."""
    total = 0
    for at in range(len(features)):
        total += get(values, 0, (get(features, 0, at) ^ label) & (len(values) - 1))
    return total


def untrained(n_examples: int, caution: float) -> Array:
    """(size, 2) each weight, and AdaGrad's sum of squared gradients, which begins at `caution`."""
    state = np.zeros((min(max(8 << n_examples.bit_length(), SMALLEST), LARGEST), 2), np.float32)
    state[:, 1] = caution
    return state


@inlined
def weight_so_far(state: Array, features: Ints, label: int) -> float:
    total = np.float32(0)
    for at in range(len(features)):
        total += get(state, (get(features, 0, at) ^ label) & (len(state) - 1), 0)
    return float(total)


@inlined
def correct(state: Array, features: Ints, label: int, error: float, rate: float) -> None:
    """One step of AdaGrad, for a label whose probability was too high by `error`."""
    if abs(error) > 0.005:
        for key in features:
            cell = np.uint64((key ^ label) & (len(state) - 1))
            state[cell, 1] += np.float32(error * error)
            state[cell, 0] -= np.float32(rate * error) / np.sqrt(state[cell, 1])
