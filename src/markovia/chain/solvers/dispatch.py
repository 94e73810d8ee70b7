"""The choice of a method for the linear system, and the error where none can be trusted."""

from math import isqrt

import numpy as np

from markovia.chain.matrices import Matrix, sparse, with_diagonal
from markovia.chain.solvers.dense import DenseFactors, subsystem
from markovia.core.types import Bools, Floats, Ints

ALWAYS_DENSE = 400
MAX_WORK = 6e10
"""In sparse multiplications: about a minute."""
MAX_EXIT_TIME = 1e100
"""Underflow loses under 1e-300 a step, which is negligible over a mean exit time below this."""


class TooHard(ValueError):
    """A chain is too large to solve directly, and iteration could not verify its accuracy.

    The usual cause is a nearly decomposable chain: large parts joined by very rare transitions.
    """


def solve(
    weights: Matrix,
    states: Ints,
    exiting: Bools,
    killing: Floats,
    rhs: Floats,
    left: bool = False,
    groups: Ints | None = None,
) -> Floats:
    """Solve the system on `states`, for a non-negative (states,) or (states, columns) `rhs`.

    A transition into a state marked `exiting` is an exit, and so is `killing`, a rate per state.
    Every state must lead to an exit. With `groups`, each group's solution may be rescaled.
    """
    with np.errstate(all="ignore"):
        if is_dense := isinstance(weights, np.ndarray):
            factors = DenseFactors(subsystem(weights, states, exiting, killing))
            if factors.total_exit_time < MAX_EXIT_TIME:
                return factors.solve(rhs, left)
        inner, exits = _sparse_subsystem(sparse(weights), states, exiting, killing)
        solution = None if is_dense else _solve_in_floats(inner, exits, rhs, left)
        return _solve_extended(inner, exits, rhs, left, groups) if solution is None else solution


def _sparse_subsystem(
    weights: Matrix, states: Ints, exiting: Bools, killing: Floats
) -> tuple[Matrix, Floats]:
    inner = with_diagonal(weights, np.zeros(len(exiting)))
    exits = (inner @ exiting.astype(np.float64) + killing)[states]
    inner.data[exiting[inner.indices]] = 0
    inner.eliminate_zeros()
    return (inner if len(states) == len(exiting) else sparse(inner[states][:, states])), exits


def _solve_in_floats(weights: Matrix, exits: Floats, rhs: Floats, left: bool) -> Floats | None:
    """Try cheap elimination, brief iteration, costly elimination, then long iteration.

    None if underflow may have changed the solution. A dense chain never loads these solvers.
    """
    from markovia.chain.solvers.iterative import iterate
    from markovia.chain.solvers.ordering import minimum_degree
    from markovia.chain.solvers.sparse import SparseFactors

    size = len(exits)
    factors: DenseFactors | SparseFactors
    if size <= ALWAYS_DENSE:
        factors = DenseFactors(np.column_stack((weights.toarray(), exits)))
    else:
        sweep_work = (weights.nnz + 4 * size) * (rhs.size // size)
        cheap = min(MAX_WORK, 3e7 + 100 * sweep_work)
        ordering = minimum_degree(weights, cheap) if 32 * weights.nnz**2 / size < cheap else None
        if not ordering and (solution := iterate(weights, exits, rhs, left, 100)) is not None:
            return solution
        if not (ordering := ordering or minimum_degree(weights, MAX_WORK)):
            iterations = max(1, min(4 * isqrt(size), int(MAX_WORK / 10 / sweep_work)))
            if (solution := iterate(weights, exits, rhs, left, iterations)) is None:
                raise _too_hard(size, "it mixes too slowly for iteration to prove an answer")
            return solution
        factors = SparseFactors(weights, exits, ordering)
    exit_times = factors.solve(np.ones(size))
    return factors.solve(rhs, left) if exit_times.max() < MAX_EXIT_TIME else None


def _solve_extended(
    weights: Matrix, exits: Floats, rhs: Floats, left: bool, groups: Ints | None
) -> Floats:
    from markovia.chain.solvers.extended import from_extended
    from markovia.chain.solvers.ordering import minimum_degree
    from markovia.chain.solvers.sparse import SparseFactors

    ordering = minimum_degree(weights, MAX_WORK / 2)
    if not ordering or ordering.core_size**3 > MAX_WORK * 2:
        raise _too_hard(len(exits), "its probabilities span more than floating point can hold")
    return from_extended(
        SparseFactors(weights, exits, ordering, extended=True).solve(rhs, left), groups
    )


def _too_hard(size: int, reason: str) -> TooHard:
    return TooHard(
        f"this chain of {size:,} states is too well connected to solve by elimination, and "
        f"{reason}; lump its states, or analyse its weakly joined parts one at a time"
    )
