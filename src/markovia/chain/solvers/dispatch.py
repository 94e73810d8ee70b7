"""The choice of a method for the linear system, and the error where none can be trusted."""

from math import isqrt

import numpy as np

from markovia.chain.matrices import Matrix, sparse, with_diagonal
from markovia.chain.solvers.dense import DenseFactors, subsystem
from markovia.chain.solvers.extended import from_extended
from markovia.core import progress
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


@progress.shown("Solving the chain's equations")
def solve(
    system: tuple[Matrix, Ints, Bools, Floats], rhs: Floats, left: bool, groups: Ints | None = None
) -> Floats:
    """Solve on the system's `states`, for a non-negative (states,) or (states, columns) `rhs`.

    A transition into a state marked `exiting` is an exit, and so is `killing`, a rate per state.
    Every state must lead to an exit. With `groups`, each group's solution may be rescaled.
    """
    weights, states, exiting, killing = system
    with np.errstate(all="ignore"):
        if is_dense := isinstance(weights, np.ndarray):
            factors = DenseFactors(subsystem(*system))
            if factors.total_exit_time < MAX_EXIT_TIME:
                return factors.solve(rhs, left)
        inner = with_diagonal(sparse(weights), 0)
        exits = (inner @ exiting.astype(np.float64) + killing)[states]
        inner.data[exiting[inner.indices]] = 0
        inner.eliminate_zeros()
        inner = inner if len(states) == len(exiting) else sparse(inner[states][:, states])
        return _solve_sparse(inner, exits, rhs, left, groups, try_floats=not is_dense)


def _solve_sparse(
    weights: Matrix, exits: Floats, rhs: Floats, left: bool, groups: Ints | None, try_floats: bool
) -> Floats:
    """Try cheap elimination, brief iteration, costly elimination, then long iteration.

    Extended exponents take over if underflow may have changed the solution.
    """
    from markovia.chain.solvers.iterative import iterate  # Most dense chains never load these.
    from markovia.chain.solvers.sparse import SparseFactors, minimum_degree

    size = len(exits)
    factors: DenseFactors | SparseFactors | None = None
    if try_floats and size <= ALWAYS_DENSE:
        factors = DenseFactors(np.column_stack((weights.toarray(), exits)))
    elif try_floats:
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
        factors = SparseFactors(weights, exits, ordering, extended=False)
    if factors and factors.solve(np.ones(size)).max() < MAX_EXIT_TIME:
        return factors.solve(rhs, left)
    factors, ordering = None, minimum_degree(weights, MAX_WORK / 2)  # The floats' memory is freed.
    if not ordering or ordering.core_size**3 > MAX_WORK * 2:
        raise _too_hard(size, "its probabilities span more than floating point can hold")
    factors = SparseFactors(weights, exits, ordering, extended=True)
    return from_extended(factors.solve(rhs, left), groups)


def _too_hard(size: int, reason: str) -> TooHard:
    return TooHard(
        f"this chain of {size:,} states is too well connected to solve by elimination, and "
        f"{reason}; lump its states, or analyse its weakly joined parts one at a time"
    )
