"""Powers of a transition matrix: by repeated products with a vector, or by repeated squaring."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from math import log2
from operator import matmul

import numpy as np

from markovia.chain import matrices
from markovia.chain.matrices import MAX_CELLS, Matrix, dense, is_sparse, require_dense_size, sparse
from markovia.core.types import Array, Floats

MAX_WORK = 1e11
"""Multiplications by a vector's entries: a few minutes."""
CONVERGED = 2e-15
MAX_UNSCALED_STEPS = 1000
"""Fewer roundings than this add up to under 1e-12."""
_CALL_WORK = 5000
"""What any call of NumPy costs, in such multiplications."""


def step_work(matrix: Matrix) -> int:
    """The cost of one product with a vector."""
    stored: Matrix = getattr(matrix, "links", matrix)
    work = stored.size if isinstance(stored, np.ndarray) else 4 * stored.size + _CALL_WORK
    return int(work) + _CALL_WORK


def squaring_is_faster(matrix: Matrix, steps: float) -> bool:
    """Whether squaring is less work than stepping; an error if both are too much."""
    size, stepping = matrix.shape[0], steps * step_work(matrix)
    squaring = log2(max(steps, 1)) * (size**3 / 8 + 4 * _CALL_WORK)
    # Products of matrices run on every core, which is worth more than their count allows for.
    if 4 * size * size > MAX_CELLS or squaring > 20 * MAX_WORK:
        require_step_limit(matrix, steps)
        return False
    return bool(steps > 1 and squaring < stepping)


def require_step_limit(matrix: Matrix, steps: float) -> None:
    """Refuse a number of single steps that is above `MAX_WORK`."""
    if steps > (limit := int(MAX_WORK / step_work(matrix))):
        raise ValueError(f"{steps:,.0f} steps is above the limit of {limit:,} for this chain")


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
    if not is_sparse(matrix):
        require_dense_size(size, size, "a power of the matrix")
        return reduce(product, _binary_factors(matrix, steps)).copy() if steps else np.eye(size)
    from scipy.sparse import eye_array

    result = sparse(eye_array(size))
    for done, bit in enumerate(f"{steps:b}"):
        for factor in (result, matrix)[: 1 + int(bit)]:
            work = np.diff(factor.indptr)[result.indices].sum(dtype=np.int64)
            if work > size**3 / 100 and done:
                return sparse(power(dense(matrix, "a power of the matrix"), steps))
            if min(work, size * size) > MAX_CELLS:
                raise ValueError(f"the matrix of {steps:,} steps has too many entries to hold")
            result = matrices.normalised(sparse(result @ factor))
    return result


def iterates(values: Floats, step: Callable[[Floats], Floats], steps: int) -> Iterator[Floats]:
    """`values`, then the result of each step, until a step changes no more than rounding does.

    A step has no negative weight, so no later one could change them by more than that.
    """
    yield values
    for done in range(1, steps + 1):
        previous, values = values, step(values)
        yield values
        if not done % 8 and (np.abs(values - previous) <= CONVERGED * np.abs(values)).all():
            return


def distribution_after(current: Floats, matrix: Matrix, steps: int) -> Floats:
    """The distribution `steps` later."""
    if squaring_is_faster(matrix, steps):
        current = reduce(matmul, _binary_factors(matrix, steps), current)
    else:
        current = deque(iterates(current, lambda row: row @ matrix, steps), maxlen=1).pop()
    return np.asarray(current / current.sum())


def series(values: Floats, matrix: Matrix, survival: Array, steps: int, left: bool) -> Floats:
    """A geometric series of `steps` terms: each is the last times the matrix and `survival`."""
    if squaring_is_faster(matrix, steps):
        matrix = dense(matrix, "a total over many steps")
        return _by_doubling(values, matrix, survival, steps, left)
    total = np.zeros(len(values))
    terms = iterates(values, lambda v: survival * (v @ matrix if left else matrix @ v), steps)
    for term in islice(terms, steps):
        total += term
        steps -= 1
    return total + steps * term if steps else total


def _by_doubling(values: Floats, matrix: Floats, survival: Array, steps: int, left: bool) -> Floats:
    """`series` in blocks of 1, 2, 4, ... steps. `values` is the sum of one block's terms."""
    block, total = matrix * (survival if left else survival[:, None]), np.zeros(len(values))
    killed = matrix @ (1 - survival) if left else 1 - survival
    for bit in f"{steps:b}"[::-1]:
        operator = block.T if left else block
        total = values + operator.dot(total) if bit == "1" else total
        values = values + operator.dot(values)
        if steps < MAX_UNSCALED_STEPS:
            block = block.dot(block)
        else:
            # Surviving and killed mass sum to 1. Rescaling keeps rounding from compounding.
            block, killed = block.dot(block), killed + block.dot(killed)
            row_sums = block.sum(axis=1) + killed
            block, killed = block / row_sums[:, None], killed / row_sums
    return total
