"""The embedding problem: a generator Q for a transition matrix P, such that exp(Q) is near P.

A published matrix seldom has an exact one, since it holds zeros where two jumps could lead (Israel,
Rosenthal and Wei, 2001). So the logarithm of P loses its negative rates, and the rest are then
adjusted by least squares.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np

from markovia.chain.analysis.uniformisation import matrix_after
from markovia.chain.matrices import with_diagonal
from markovia.core.checks import whole_number
from markovia.core.notes import note
from markovia.core.types import Floats

MAX_STATES = 200
EXACT, MAX_ERROR = 1e-10, 0.05


class Embedding(NamedTuple):
    """What `MarkovChain.embedding` returns.

    >>> import markovia as mk
    >>> rates, error = mk.MarkovChain([[0.5, 0.5], [0, 1]]).embedding()
    >>> rates[0].round(4), error < 1e-12
    (array([-0.6931,  0.6931]), True)
    """

    rates: Floats
    """(states, states) the generator Q, per step."""
    error: float
    """The largest difference between an entry of exp(Q) and that of the transitions."""

    def after(self, steps: float) -> Floats:
        """(states, states) exp(Q × steps)."""
        return matrix_after(with_diagonal(self.rates, 0), steps)

    def noted(self) -> Self:
        """Itself, after a note of its error; or a refusal, if that is too large for any use."""
        if self.error > MAX_ERROR:
            raise ValueError(
                "this chain has no transitions for part of a step, as one that alternates has "
                f"none: the nearest would miss a probability by {self.error:.2g}"
            )
        if self.error > EXACT:
            note(
                "no generator gives these transitions exactly; with the nearest, the parts of a "
                f"step make up the whole to within {self.error:.2g} in every probability"
            )
        return self


def nearest_generator(matrix: Floats) -> Embedding:
    from scipy.linalg import expm, expm_frechet, logm
    from scipy.optimize import minimize

    count = whole_number(len(matrix), "the states of a chain whose step is divided", 1, MAX_STATES)
    is_free = ~np.eye(count, dtype=bool) & (matrix.diagonal() < 1)[:, None]

    def generator(free: Floats) -> Floats:
        rates = np.zeros(matrix.shape)
        rates[is_free] = free
        return np.asarray(with_diagonal(rates, 0 - rates.sum(axis=1)))

    def error_of(free: Floats) -> float:
        return float(np.abs(expm(generator(free)) - matrix).max())

    def squared_error(free: Floats) -> tuple[float, Floats]:
        residuals = expm(rates := generator(free)) - matrix
        gradient = np.asarray(expm_frechet(rates.T, residuals, compute_expm=False), float)
        return np.vdot(residuals, residuals) / 2, (gradient - gradient.diagonal()[:, None])[is_free]

    # A singular matrix, or one with a negative eigenvalue, has no real logarithm.
    with warnings.catch_warnings(action="ignore"):
        logarithm = np.nan_to_num(logm(matrix + 1e-14 * (np.eye(count) - matrix)).real)
    free = min(logarithm[is_free].clip(0, 50), matrix[is_free], key=error_of)
    if error_of(free) > EXACT:
        options = {"ftol": 0, "gtol": 1e-12, "maxiter": 200}
        bounds = [(0, 50)] * len(free)
        free = minimize(squared_error, free, jac=True, bounds=bounds, options=options).x  # type: ignore[call-overload]
    return Embedding(generator(free), error_of(free))
