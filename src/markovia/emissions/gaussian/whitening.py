"""The factors that standardise a Gaussian. LAPACK spends its time on each small matrix's call."""

import math

import numpy as np

from markovia.core.jit import summing_kernel
from markovia.core.types import Floats

_LOG_ROOT_PI = math.log(math.pi) / 2


def density_terms(means: Floats, covariances: Floats) -> Floats:
    """For each state and column: the mean, a term of the log normaliser, a row of Σ^(−½) / √2.

    They are NaN or infinite for a matrix that is not positive definite.
    """
    matrices = covariances.reshape(means.size, 1, 1) if covariances.ndim == 2 else covariances
    size = matrices.shape[1]
    terms = np.zeros((len(matrices), size, 2 + size))
    terms[..., 0] = means.reshape(-1, size)
    _whiten(matrices.copy(), terms)
    return terms.reshape(means.size, -1)


@summing_kernel
def _whiten(matrices: Floats, terms: Floats) -> None:
    """Overwrite each matrix with its Cholesky factor, and put the inverse of that in `terms`."""
    for at in range(len(matrices)):
        factor, own = matrices[at], terms[at]
        for row in range(len(factor)):
            entries, inverse, scale = factor[row], own[row, 2:], 0.0
            for column in range(row + 1):
                rest, above = entries[column], factor[column]
                for inner in range(column):
                    rest -= entries[inner] * above[inner]
                if column < row:
                    entries[column] = rest / above[column]
                else:
                    entries[row] = math.sqrt(rest) if rest > 0 else math.nan
                    scale = 1 / entries[row]
            for earlier in range(row):
                multiple, known = entries[earlier] * scale, own[earlier, 2:]
                for column in range(earlier + 1):
                    inverse[column] -= multiple * known[column]
            inverse[row] = scale * math.sqrt(0.5)
            own[row, 1] = math.log(inverse[row]) - _LOG_ROOT_PI
