"""Many steps at once: by stepping a vector, or by squaring the matrix where that is less work."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from math import log2
from operator import matmul

import numpy as np

from markovia.chain.matrices import (
    MAX_CELLS,
    Matrix,
    dense,
    is_sparse,
    normalised,
    require_room,
    sparse,
)
from markovia.core.types import Array, Bools, Floats

MAX_WORK = 1e11
"""Multiplications by a vector's entries: a few minutes."""
SETTLED = 2e-15
FEW_STEPS = 1000
"""Fewer roundings than this add up to under 1e-12."""
_CALL = 5000
"""What any call of NumPy costs, in such multiplications."""


def step_work(matrix: Matrix) -> int:
    """The cost of one product with a vector."""
    stored: Matrix = getattr(matrix, "links", matrix)
    return int(stored.size if isinstance(stored, np.ndarray) else 4 * stored.size + _CALL) + _CALL


def squaring_is_quicker(matrix: Matrix, steps: float) -> bool:
    """Whether to square. Refuses a job that is too large either way."""
    size, stepping = matrix.shape[0], steps * step_work(matrix)
    squaring = log2(max(steps, 1)) * (size**3 / 8 + 4 * _CALL)
    # Products of matrices run on every core, which is worth more than their count allows for.
    if 4 * size * size > MAX_CELLS or squaring > 20 * MAX_WORK:
        require_patience(matrix, steps)
        return False
    return bool(steps > 1 and squaring < stepping)


def require_patience(matrix: Matrix, steps: float) -> None:
    """Refuse to take more steps than can be waited for."""
    if steps > (most := int(MAX_WORK / step_work(matrix))):
        raise ValueError(f"{steps:,.0f} steps is above the limit of {most:,} for this chain")


def product(first: Floats, second: Floats) -> Floats:
    """Distributions times a transition matrix. Rescaling keeps rounding from compounding."""
    result = first @ second
    result /= result.sum(axis=-1, keepdims=True)
    return result


def squares(matrix: Matrix) -> Iterator[Floats]:
    """The matrix to the powers 1, 2, 4, ..."""
    square = dense(matrix, "a power of the matrix")
    while True:
        yield square
        square = product(square, square)


def _binary_factors(matrix: Matrix, steps: int) -> Iterator[Floats]:
    bits = range(steps.bit_length())
    return (square for bit, square in zip(bits, squares(matrix), strict=False) if steps >> bit & 1)


def power(matrix: Matrix, steps: int) -> Matrix:
    """The matrix of `steps` steps: sparse if `matrix` is."""
    size = matrix.shape[0]
    if is_sparse(matrix):
        return _sparse_power(matrix, steps)
    require_room(size, size, "a power of the matrix")
    factors = _binary_factors(matrix, steps)
    result = next(factors).copy() if steps else np.eye(size)
    for factor in factors:
        result = product(result, factor)
    return result


def _sparse_power(matrix: Matrix, steps: int) -> Matrix:
    from scipy.sparse import eye_array

    size = matrix.shape[0]
    result = sparse(eye_array(size))
    for done, bit in enumerate(f"{steps:b}"):
        for factor in (result, matrix)[: 1 + int(bit)]:
            work = np.diff(factor.indptr)[result.indices].sum(dtype=np.int64)
            if work > size**3 / 100 and done:
                return sparse(power(dense(matrix, "a power of the matrix"), steps))
            if min(work, size * size) > MAX_CELLS:
                raise ValueError(f"the matrix of {steps:,} steps has too many entries to hold")
            result = normalised(sparse(result @ factor))
    return result


def _orbit(values: Floats, step: Callable[[Floats], Floats], steps: int) -> Iterator[Floats]:
    """`values`, then the result of each step, until a step changes no more than rounding does.

    A step has no negative weight, so no later one could change them by more than that.
    """
    yield values
    for done in range(1, steps + 1):
        before, values = values, step(values)
        yield values
        if not done % 8 and (np.abs(values - before) <= SETTLED * np.abs(values)).all():
            return


def advance(shares: Floats, matrix: Matrix, steps: int) -> Floats:
    """The distribution `steps` later."""
    if squaring_is_quicker(matrix, steps):
        for factor in _binary_factors(matrix, steps):
            shares = shares @ factor
    else:
        shares = deque(_orbit(shares, lambda now: now @ matrix, steps), maxlen=1).pop()
    return np.asarray(shares / shares.sum())


def history(shares: Floats, matrix: Matrix, steps: int) -> Floats:
    """(steps + 1, states) the distribution now and after each step."""
    require_room(steps + 1, len(shares), "a forecast")
    require_patience(matrix, steps)
    rows = np.empty((steps + 1, len(shares)))
    for step, row in enumerate(_orbit(shares, lambda now: now @ matrix, steps)):
        rows[step] = row
    rows[step + 1 :] = row
    return rows


def arrivals(shares: Floats, matrix: Matrix, targets: Bools, steps: int) -> Floats:
    """(steps + 1,) the probability that each step is the first after 0 to be in `targets`."""
    require_patience(matrix, steps)
    chances, hit = np.zeros(steps + 1), targets.astype(np.float64)
    missed, times = 1 - hit, np.dot if isinstance(matrix, np.ndarray) else matmul
    for step in range(1, steps + 1):
        shares = times(shares, matrix)
        chances[step] = shares.dot(hit)
        shares *= missed
    return chances


def series(values: Floats, matrix: Matrix, kept: Array, steps: int, left: bool) -> Floats:
    """The sum of `steps` terms: `values`, then each term times the matrix and times `kept`."""
    if squaring_is_quicker(matrix, steps):
        return _doubled_series(values, dense(matrix, "a total over many steps"), kept, steps, left)
    total = np.zeros(len(values))
    terms = _orbit(values, lambda term: kept * (term @ matrix if left else matrix @ term), steps)
    for term in islice(terms, steps):
        total += term
        steps -= 1
    return total + steps * term if steps else total


def _doubled_series(values: Floats, matrix: Floats, kept: Floats, steps: int, left: bool) -> Floats:
    """`series` by strides of 1, 2, 4, ... steps. `values` sums as many terms as a stride has."""
    stride, total = matrix * (kept if left else kept[:, None]), np.zeros(len(values))
    ended = matrix @ (1 - kept) if left else 1 - kept
    for bit in f"{steps:b}"[::-1]:
        onward = stride.T if left else stride
        total = values + onward.dot(total) if bit == "1" else total
        values = values + onward.dot(values)
        if steps < FEW_STEPS:
            stride = stride.dot(stride)
        else:
            # A walk has either ended or is somewhere. Rescaling keeps rounding from compounding.
            stride, ended = stride.dot(stride), ended + stride.dot(ended)
            whole = stride.sum(axis=1) + ended
            stride, ended = stride / whole[:, None], ended / whole
    return total
