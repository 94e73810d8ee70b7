"""Sampling from categorical distributions, by inverting their cumulative probabilities."""

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints


def sample_categorical(probabilities: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """For each entry of `rows`, a column drawn from that row of `probabilities`."""
    cumulative = probabilities.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    chosen = np.array(rows, dtype=np.int64)
    _bisect(cumulative, rng.random(len(rows)), chosen)
    return chosen


@lean_kernel
def _bisect(cumulative: Floats, uniforms: Floats, chosen: Ints) -> None:
    """Replace each row in `chosen` by its first column above the uniform, without a branch."""
    for at in range(len(chosen)):
        row, low, size = np.uint64(chosen[at]), 0, cumulative.shape[1]
        while size > 1:
            half = size >> 1
            low += half * (cumulative[row, np.uint64(low + half - 1)] <= uniforms[at])
            size -= half
        chosen[at] = low
