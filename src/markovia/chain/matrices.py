"""Square matrices of probabilities, counts or rates: checking them and changing their storage."""

from typing import Any, TypeAlias

import numpy as np

from markovia.core.checks import EXACT_ENOUGH, PRINT_ROUNDING, numbers, probabilities, require
from markovia.core.types import Array, Floats, Ints

Matrix: TypeAlias = Any
"""A square array, a `scipy.sparse.csr_array`, or where a chain is damped a `DampedMatrix`."""
CSR: TypeAlias = tuple[Array, Array, Array]
"""A sparse matrix as a kernel takes it: `indptr`, `indices` and `data`."""
MAX_CELLS = 200_000_000
"""The largest dense table that is ever made: 1.6 GB, or 14,142 states by as many."""


def is_sparse(values: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices, found without importing SciPy."""
    return hasattr(values, "tocsr")


def transition_matrix(values: Any, name: str = "transitions", remedy: str = "") -> Matrix:
    """A checked copy of a square matrix whose rows sum to 1: an array, or CSR if it was sparse.

    `remedy` says how to pass a matrix whose columns sum to 1 instead.

    >>> transition_matrix([[0.5, 0.5], [1, 0]]).tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    if not is_sparse(values):
        return _square(probabilities(values, name, 2, remedy), name)
    matrix = weight_matrix(values, name)
    sums = matrix.sum(axis=1)
    errors = np.abs(sums - 1)
    if errors.max() > PRINT_ROUNDING:
        if np.abs(matrix.sum(axis=0) - 1).max() <= PRINT_ROUNDING:
            remedy = remedy or "pass its transpose, matrix.T"
            raise ValueError(f"the columns of {name} sum to 1, but its rows must: {remedy}")
        row = np.argmax(errors > PRINT_ROUNDING)
        raise ValueError(f"row {row} of {name} sums to {sums[row]:.6g}, not 1")
    if errors.max() > EXACT_ENOUGH:
        matrix = divide_rows(matrix, np.where(errors > EXACT_ENOUGH, sums, 1))
    return frozen(matrix)


def weight_matrix(values: Any, name: str) -> Matrix:
    """A checked copy of a square matrix with no negative entry."""
    matrix = square_matrix(values, name)
    if is_sparse(matrix):
        _require_stored(matrix.data >= 0, matrix, name, "at least 0")
    else:
        require(matrix >= 0, matrix, name, "at least 0")
    return matrix


def square_matrix(values: Any, name: str) -> Matrix:
    """A copy of a square matrix of finite numbers. A sparse one stores no zero and no repeat."""
    if not is_sparse(values):
        return _square(numbers(values, name, 2), name)
    if _square(values, name).dtype.kind not in "fiub":
        raise ValueError(f"{name} must be real numbers")
    matrix = sparse(values.astype(np.float64, copy=True))
    matrix.check_format()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    _require_stored(np.isfinite(matrix.data), matrix, name, "finite")
    return matrix


def _square(matrix: Matrix, name: str) -> Matrix:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"{name} must be square, but has shape {matrix.shape}")
    return matrix


def _require_stored(holds: Any, matrix: Matrix, name: str, quality: str) -> None:
    if not holds.all():
        at = holds.argmin()
        entry = f"{name}[{entry_rows(matrix)[at]}, {matrix.indices[at]}]"
        raise ValueError(f"{name} must be {quality}, but {entry} is {matrix.data[at]:g}")


def frozen(matrix: Matrix) -> Matrix:
    """The same matrix, made read-only."""
    if is_sparse(matrix):
        matrix.sum_duplicates()  # SciPy would otherwise try to do this later, in place.
    for array in (matrix.data, matrix.indices, matrix.indptr) if is_sparse(matrix) else (matrix,):
        array.setflags(write=False)
    return matrix


def sparse(values: Any, shape: tuple[int, int] | None = None) -> Matrix:
    """A CSR array with 32-bit indices, from anything that `scipy.sparse.csr_array` takes."""
    from scipy.sparse import csr_array

    matrix: Matrix = csr_array(values, shape=shape)
    if max(matrix.nnz, *matrix.shape) >= 2**31:
        raise ValueError("a sparse matrix is limited to 2,147,483,647 states and entries")
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def dense(matrix: Matrix, purpose: str) -> Floats:
    """The matrix as an array, unless it is too large for that."""
    if isinstance(matrix, np.ndarray):
        return matrix
    require_dense_size(matrix.shape[0], matrix.shape[1], purpose)
    return np.ascontiguousarray(matrix.toarray())


def require_dense_size(rows: int, columns: int, purpose: str) -> None:
    """Refuse a dense table beyond `MAX_CELLS`."""
    if int(rows) * int(columns) > MAX_CELLS:
        raise ValueError(
            f"{purpose} needs a table of {rows:,} by {columns:,} numbers, "
            f"above the limit of {MAX_CELLS:,} in all"
        )


def entry_rows(matrix: Matrix) -> Ints:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def transposed(matrix: Matrix) -> Matrix:
    """The transpose: an array, or CSR."""
    return sparse(matrix.T) if is_sparse(matrix) else matrix.T


def divide_rows(matrix: Matrix, divisors: Array) -> Matrix:
    """A new matrix, each row divided by its own number."""
    if not is_sparse(matrix):
        return matrix / divisors[:, None]
    data = matrix.data / np.repeat(divisors, np.diff(matrix.indptr))
    return sparse((data, matrix.indices, matrix.indptr), matrix.shape)


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """A new matrix, each row multiplied by its own number."""
    if not is_sparse(matrix):
        return matrix * factors[:, None]
    scaled = sparse(matrix).copy()
    scaled.data *= np.repeat(factors, np.diff(scaled.indptr))
    scaled.eliminate_zeros()
    return scaled


def with_diagonal(matrix: Matrix, diagonal: Floats | float) -> Matrix:
    """A new matrix with another diagonal."""
    if not is_sparse(matrix):
        changed = matrix.copy()
        np.fill_diagonal(changed, diagonal)
        return changed
    from scipy.sparse import diags_array

    old = matrix.diagonal()
    return sparse(matrix - diags_array(old) + diags_array(np.full(len(old), diagonal, np.float64)))


def normalised(weights: Matrix) -> Matrix:
    """Each row divided by its sum. A state whose row is empty becomes absorbing."""
    sums = weights.sum(axis=1)
    if not sums.all():
        weights = with_diagonal(weights, weights.diagonal() + (sums == 0))
    return divide_rows(weights, np.where(sums > 0, sums, 1))


def group_sums(matrix: Matrix, groups: Ints, count: int) -> Matrix:
    """(rows, count) the sum of each row within each group of columns. Group -1 is dropped."""
    members = (groups >= 0).nonzero()[0]
    if isinstance(matrix, np.ndarray):
        membership = np.zeros((len(groups), count))
        membership[members, groups[members]] = 1
        return matrix @ membership
    entries = np.ones(len(members)), (members, groups[members])
    return matrix @ sparse(entries, (len(groups), count))
