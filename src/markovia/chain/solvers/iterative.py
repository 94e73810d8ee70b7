"""Iteration for systems too large to eliminate. It answers only with a proof of its accuracy.

A small residual proves nothing, since a nearly decomposable chain has one at a wrong answer. But
the inverse of A = D - W has no negative entry. So if some y has A y > 0, and the residual of x is
at most δ A y in every row, then the error of x is at most δ y in every row. Residuals are summed in
twice the working precision, and what rounding is left in them is counted against the proof.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.chain.analysis import graph
from markovia.chain.matrices import Matrix, sparse
from markovia.core.jit import lean_kernel
from markovia.core.types import Array, Floats

TOLERANCE = 5e-13
ROUNDS = 10
EPSILON = float(np.finfo(np.float64).eps)


def iterate(moves: Matrix, exits: Floats, sources: Floats, left: bool, most: int) -> Floats | None:
    """The solution to within `TOLERANCE` of each entry, or None. `most` limits each inner solve."""
    size = len(exits)
    ones, totals = np.ones(size), np.zeros((2, size))
    for part in totals:  # D as a float, then what rounding took from that.
        part[:] = _System(moves, totals).residual(ones, exits)
    turned = sparse(moves.T)
    rows, columns = (turned, moves) if left else (moves, turned)
    positive = graph.reached(graph.edges(columns), sources > 0, np.zeros(size, np.bool_))
    order = graph.classes(graph.edges(rows)).finishing_order
    order = order[positive[order]]
    solution = np.zeros(size)
    if len(order):
        system = _System(sparse(rows[order][:, order]), totals.take(order, axis=1))
        del turned, rows, columns
        shape = 1 / system.diagonal if left else np.ones(len(order))
        if (found := system.solve(sources[order], shape, most)) is None:
            return None
        solution[order] = found
    return solution


class _System:
    """A x = b for a solution with no zero in it."""

    def __init__(self, moves: Matrix, totals: Floats) -> None:
        self.begins, self.others = moves.indptr.astype(np.int64), moves.indices.astype(np.uint32)
        self.weights, self.totals, self.diagonal = moves.data, totals, totals[0]

    def solve(self, sources: Floats, shape: Floats, most: int) -> Floats | None:
        """Refine a guess of this shape until its error is proved to be small."""
        guess = shape * (sources / (self.diagonal * shape)).max()
        for _ in range(ROUNDS):
            residual = self.residual(guess, sources)
            if (change := self.roughly(residual, guess, 1e-11, most)) is None:
                return None
            if (np.abs(change) < 1e-2 * guess).all():
                if (witness := self.roughly(self.diagonal * guess, guess, 1e-6, most)) is None:
                    return None
                if self.proves(witness, guess, residual, change):
                    return np.asarray(guess + change)
                guess = guess + change
            else:
                # Entries lost in the noise of larger ones are rebuilt from their neighbours.
                floor, guess = 1e-9 * guess, guess + change
                guess[guess < floor] = 0
                for _ in range(3):
                    _sweep(self.begins, self.others, self.weights, self.diagonal, sources, guess)
                guess = np.where(guess > 0, guess, floor)
        return None

    def proves(self, witness: Floats, guess: Floats, residual: Floats, change: Floats) -> bool:
        """Whether `witness`, the y above, shows that `guess + change` is close enough."""
        rounding = self.diagonal * (2 * EPSILON * (np.diff(self.begins) + 3)) ** 2
        push = -self.residual(witness, np.zeros(len(guess))) - rounding * np.abs(witness)
        slack = np.abs(self.residual(change, residual)) + EPSILON * np.abs(residual)
        worst = ((slack + rounding * guess) / push).max()
        return bool((push > 0).all() and (worst * witness <= TOLERANCE * guess).all())

    def residual(self, values: Floats, sources: Floats) -> Floats:
        """b - A x, correct to about its last bit."""
        residual = sources.copy()
        _add_residual(self.begins, self.others, self.weights, self.totals, values, residual)
        return residual

    def roughly(self, sources: Floats, scale: Floats, tolerance: float, most: int) -> Floats | None:
        """BiCGSTAB over Gauss-Seidel sweeps, on the unknowns divided by `scale`."""
        zeros = np.zeros(len(scale))

        def swept(values: Floats, added: Floats) -> Floats:
            values = values * scale
            _sweep(self.begins, self.others, self.weights, self.diagonal, added, values)
            return values / scale

        target = swept(zeros, sources)
        if not (largest := np.abs(target).max()):
            return zeros
        found = _bicgstab(lambda v: v - swept(v, zeros), target / largest, tolerance, most)
        return None if found is None else found * scale * largest


def _dot(first: Floats, second: Floats) -> Any:
    # BLAS would share this between threads, which on a busy machine costs twenty times the work.
    return np.einsum("i,i", first, second)


def _bicgstab(
    product: Callable[[Floats], Floats], target: Floats, tolerance: float, most: int
) -> Floats | None:
    """Van der Vorst's method for product(x) = target; None if `most` rounds are too few."""
    # The usual shadow, the first residual, breaks down where that is nearly all zeros.
    shadow = np.random.default_rng(0).random(len(target))
    found, residual, direction = np.zeros(len(target)), target.copy(), target.copy()
    goal, rho = tolerance**2 * _dot(target, target), _dot(shadow, target)
    for _ in range(most):
        pushed = product(direction)
        alpha = rho / _dot(shadow, pushed)
        found += alpha * direction
        residual -= alpha * pushed
        if not _dot(residual, residual) > goal:
            break
        turned = product(residual)
        omega = _dot(turned, residual) / _dot(turned, turned)
        found += omega * residual
        residual -= omega * turned
        if not _dot(residual, residual) > goal:
            break
        before, rho = rho, _dot(shadow, residual)
        direction -= omega * pushed
        direction *= rho / before * alpha / omega
        direction += residual
    else:
        return None
    return found if np.isfinite(found).all() else None


@lean_kernel
def _sweep(
    begins: Array, others: Array, weights: Floats, diagonal: Floats, sources: Floats, values: Floats
) -> None:
    for state in range(len(values)):
        total = sources[state]
        for at in range(np.uint64(begins[state]), np.uint64(begins[state + 1])):
            total += weights[at] * values[others[at]]
        values[state] = total / diagonal[state]


@lean_kernel
def _add_product(total: float, lost: float, first: float, second: float) -> tuple[float, float]:
    """Add a product to `total`, and its rounding errors to `lost` (Dekker; Knuth)."""
    product, splitter = first * second, 2.0**27 + 1
    first_high = first * splitter - (first * splitter - first)
    second_high = second * splitter - (second * splitter - second)
    first_low, second_low = first - first_high, second - second_high
    error = first_high * second_high - product + first_high * second_low + first_low * second_high
    added = (total + product) - total
    dropped = (total - (total + product - added)) + (product - added)
    return total + product, lost + dropped + (error + first_low * second_low)


@lean_kernel
def _add_residual(
    begins: Array, others: Array, weights: Floats, totals: Floats, values: Floats, out: Floats
) -> None:
    for state in range(len(values)):
        lost = -totals[1, state] * values[state]
        total, lost = _add_product(out[state], lost, -totals[0, state], values[state])
        for at in range(begins[state], begins[state + 1]):
            total, lost = _add_product(total, lost, weights[at], values[others[at]])
        out[state] = total + lost
