"""Iterative refinement with a verified error bound, for systems too large to eliminate.

A small residual proves nothing, since a nearly decomposable chain has one at a wrong answer. But
A = D - W is an M-matrix, whose inverse has no negative entry. So if some y has A y > 0, and the
residual of x is at most δ A y in every row, then the error of x is at most δ y in every row.
Residuals are summed in twice the working precision, and the bound allows for their rounding.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.chain.matrices import CSR, Matrix, sparse, transposed
from markovia.chain.solvers import graph
from markovia.core.jit import lean_kernel
from markovia.core.types import Floats

TOLERANCE = 5e-13
MAX_REFINEMENTS = 10
EPSILON = float(np.finfo(np.float64).eps)


def iterate(weights: Matrix, exits: Floats, rhs: Floats, left: bool, limit: int) -> Floats | None:
    """The solution to a relative `TOLERANCE`; None if runs of `limit` iterations prove none."""
    size = len(exits)
    ones, diagonal = np.ones(size), np.zeros((2, size))
    for term in diagonal:  # D rounded to a float, then its rounding error.
        term[:] = _System(weights, diagonal).residual(ones, exits)
    rows, columns = (transposed(weights), weights) if left else (weights, transposed(weights))
    postorder, solution = graph.classes(graph.adjacency(rows)).postorder, np.zeros(rhs.shape)
    for column, out in zip(rhs.reshape(size, -1).T, solution.reshape(size, -1).T, strict=True):
        # Only the states whose solution is positive, in an order that suits Gauss-Seidel.
        positive = graph.reachable(graph.adjacency(columns), column > 0, np.zeros(size, np.bool_))
        if len(order := postorder[positive[postorder]]):
            system = _System(sparse(rows[order][:, order]), diagonal.take(order, axis=1))
            scale = 1 / system.diagonal if left else np.ones(len(order))
            if (values := system.solve(column[order], scale, limit)) is None:
                return None
            out[order] = values
    return solution


class _System:
    """A x = b, where x has no zero. `diagonal` is (2, size): D, and its rounding error."""

    def __init__(self, weights: Matrix, diagonal: Floats) -> None:
        self.csr = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32), weights.data
        self.diagonal_terms, self.diagonal = diagonal, diagonal[0]

    def solve(self, rhs: Floats, scale: Floats, limit: int) -> Floats | None:
        """Refine a multiple of `scale` until its error is proved to be small."""
        x = scale * (rhs / (self.diagonal * scale)).max()
        for _ in range(MAX_REFINEMENTS):
            residual = self.residual(x, rhs)
            if (correction := self.estimate(residual, x, 1e-11, limit)) is None:
                return None
            if (np.abs(correction) < 1e-2 * x).all():
                if (y := self.estimate(self.diagonal * x, x, 1e-6, limit)) is None:
                    return None
                if self.is_verified(y, x, residual, correction):
                    return np.asarray(x + correction)
                x = x + correction
            else:
                # Entries lost in the noise of larger ones are rebuilt from their neighbours.
                floor, x = 1e-9 * x, x + correction
                x[x < floor] = 0
                for _ in range(3):
                    _gauss_seidel(self.csr, self.diagonal, rhs, x)
                x = np.where(x > 0, x, floor)
        return None

    def is_verified(self, y: Floats, x: Floats, residual: Floats, correction: Floats) -> bool:
        """Whether `y` proves that `x + correction` is within the tolerance."""
        rounding = self.diagonal * (2 * EPSILON * (np.diff(self.csr[0]) + 3)) ** 2
        a_times_y = -self.residual(y, np.zeros(len(x))) - rounding * np.abs(y)
        remainder = np.abs(self.residual(correction, residual)) + EPSILON * np.abs(residual)
        delta = ((remainder + rounding * x) / a_times_y).max()
        return bool((a_times_y > 0).all() and (delta * y <= TOLERANCE * x).all())

    def residual(self, x: Floats, rhs: Floats) -> Floats:
        """b - A x, correct to about its last bit."""
        residual = rhs.copy()
        _add_residual(self.csr, self.diagonal_terms, x, residual)
        return residual

    def estimate(self, rhs: Floats, scale: Floats, tolerance: float, limit: int) -> Floats | None:
        """BiCGSTAB preconditioned by a Gauss-Seidel sweep, on the unknowns divided by `scale`."""
        zeros = np.zeros(len(scale))

        def sweep(x: Floats, b: Floats) -> Floats:
            x = x * scale
            _gauss_seidel(self.csr, self.diagonal, b, x)
            return x / scale

        target = sweep(zeros, rhs)
        if not (largest := np.abs(target).max()):
            return zeros
        x = _bicgstab(lambda v: v - sweep(v, zeros), target / largest, tolerance, limit)
        return None if x is None else x * scale * largest


def _dot(first: Floats, second: Floats) -> Any:
    # BLAS would share this between threads, which on a busy machine costs twenty times the work.
    return np.einsum("i,i", first, second)


def _bicgstab(
    operator: Callable[[Floats], Floats], rhs: Floats, tolerance: float, limit: int
) -> Floats | None:
    """BiCGSTAB (van der Vorst, 1992) for operator(x) = rhs; None if it does not converge."""
    # The usual shadow residual, the first residual, breaks down where that is nearly all zeros.
    shadow = np.random.default_rng(0).random(len(rhs))
    x, residual, direction = np.zeros(len(rhs)), rhs.copy(), rhs.copy()
    threshold, rho = tolerance**2 * _dot(rhs, rhs), _dot(shadow, rhs)
    for _ in range(limit):
        v = operator(direction)
        alpha = rho / _dot(shadow, v)
        x += alpha * direction
        residual -= alpha * v
        if not _dot(residual, residual) > threshold:
            break
        t = operator(residual)
        omega = _dot(t, residual) / _dot(t, t)
        x += omega * residual
        residual -= omega * t
        if not _dot(residual, residual) > threshold:
            break
        previous_rho, rho = rho, _dot(shadow, residual)
        direction -= omega * v
        direction *= rho / previous_rho * alpha / omega
        direction += residual
    else:
        return None
    return x if np.isfinite(x).all() else None


@lean_kernel
def _gauss_seidel(csr: CSR, diagonal: Floats, rhs: Floats, x: Floats) -> None:
    indptr, indices, weights = csr
    for state in range(len(x)):
        total = rhs[state]
        for at in range(np.uint64(indptr[state]), np.uint64(indptr[state + 1])):
            total += weights[at] * x[indices[at]]
        x[state] = total / diagonal[state]


@lean_kernel
def _add_product(total: float, error: float, a: float, b: float) -> tuple[float, float]:
    """Add a × b to `total`, and the rounding to `error`: Dekker's (1971) product, Knuth's sum."""
    product, splitter = a * b, 2.0**27 + 1
    a_high, b_high = a * splitter - (a * splitter - a), b * splitter - (b * splitter - b)
    a_low, b_low = a - a_high, b - b_high
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    added = (total + product) - total
    sum_error = (total - (total + product - added)) + (product - added)
    return total + product, error + sum_error + product_error


@lean_kernel
def _add_residual(csr: CSR, diagonal: Floats, x: Floats, out: Floats) -> None:
    indptr, indices, weights = csr
    for state in range(len(x)):
        error = -diagonal[1, state] * x[state]
        total, error = _add_product(out[state], error, -diagonal[0, state], x[state])
        for at in range(indptr[state], indptr[state + 1]):
            total, error = _add_product(total, error, weights[at], x[indices[at]])
        out[state] = total + error
