"""Which method solves a system, and the refusal where none can be trusted."""

from math import isqrt

import numpy as np

from markovia.chain.matrices import Matrix, sparse, with_diagonal
from markovia.chain.solvers.dense import DenseFactors, restricted
from markovia.core.types import Bools, Floats, Ints

ALWAYS_DENSE = 400
MAX_WORK = 6e10
"""In sparse multiplications: about a minute."""
LONGEST_STAY = 1e100
"""Underflow loses under 1e-300 a step, which is nothing over a mean stay shorter than this."""


class TooHard(ValueError):
    """A chain too large to eliminate, for which iteration could not prove its answer."""


def solve(
    weights: Matrix,
    states: Ints,
    exiting: Bools,
    leaks: Floats,
    sources: Floats,
    left: bool = False,
    groups: Ints | None = None,
) -> Floats:
    """Solve the system of `states`, for (states,) or (states, columns) non-negative `sources`.

    A move into a state marked `exiting` is an exit, and `leaks` are further exits. Every state
    must lead to one. Where `groups` are given, each may come back multiplied by its own factor.
    """
    with np.errstate(all="ignore"):
        if isinstance(weights, np.ndarray):
            factors = DenseFactors(restricted(weights, states, exiting, leaks))
            if factors.stays < LONGEST_STAY:
                return factors.solve(sources, left)
        moves, exits = _restricted(sparse(weights), states, exiting, leaks)
        found = None if isinstance(weights, np.ndarray) else _in_floats(moves, exits, sources, left)
        return _in_wide_numbers(moves, exits, sources, left, groups) if found is None else found


def _restricted(
    weights: Matrix, states: Ints, exiting: Bools, leaks: Floats
) -> tuple[Matrix, Floats]:
    moves = with_diagonal(weights, np.zeros(len(exiting)))
    exits = (moves @ exiting.astype(np.float64) + leaks)[states]
    moves.data[exiting[moves.indices]] = 0
    moves.eliminate_zeros()
    return (moves if len(states) == len(exiting) else sparse(moves[states][:, states])), exits


def _in_floats(moves: Matrix, exits: Floats, sources: Floats, left: bool) -> Floats | None:
    """Quick elimination, brief iteration, slow elimination, long iteration. None on underflow."""
    from markovia.chain.solvers.ordering import plan
    from markovia.chain.solvers.sparse import SparseFactors

    size = len(exits)
    factors: DenseFactors | SparseFactors
    if size <= ALWAYS_DENSE:
        factors = DenseFactors(np.column_stack((moves.toarray(), exits)))
    else:
        sweep_work = (moves.nnz + 4 * size) * (sources.size // size)
        quick = min(MAX_WORK, 3e7 + 100 * sweep_work)
        steps = plan(moves, quick) if 32 * moves.nnz**2 / size < quick else None
        if not steps and (found := _iterated(moves, exits, sources, left, 100)) is not None:
            return found
        if not (steps := steps or plan(moves, MAX_WORK)):
            most = min(4 * isqrt(size), int(MAX_WORK / 10 / sweep_work))
            if (found := _iterated(moves, exits, sources, left, max(most, 1))) is None:
                raise _refusal(size, "it mixes too slowly for iteration to prove an answer")
            return found
        factors = SparseFactors(moves, exits, steps)
    stays = factors.solve(np.ones(size))
    return factors.solve(sources, left) if stays.max() < LONGEST_STAY else None


def _iterated(
    moves: Matrix, exits: Floats, sources: Floats, left: bool, most: int
) -> Floats | None:
    from markovia.chain.solvers.iterative import iterate

    columns = []
    for column in sources.reshape(len(exits), -1).T:
        if (found := iterate(moves, exits, column, left, most)) is None:
            return None
        columns.append(found)
    return np.stack(columns, axis=1).reshape(sources.shape)


def _in_wide_numbers(
    moves: Matrix, exits: Floats, sources: Floats, left: bool, groups: Ints | None
) -> Floats:
    from markovia.chain.solvers.extended import narrowed
    from markovia.chain.solvers.ordering import plan
    from markovia.chain.solvers.sparse import SparseFactors

    steps = plan(moves, MAX_WORK / 2)
    if not steps or steps.core**3 > MAX_WORK * 2:
        raise _refusal(len(exits), "its probabilities span more than floating point can hold")
    return narrowed(SparseFactors(moves, exits, steps, wide=True).solve(sources, left), groups)


def _refusal(size: int, reason: str) -> TooHard:
    return TooHard(
        f"this chain of {size:,} states is too well connected to solve by elimination, and "
        f"{reason}; lump its states, or analyse its weakly joined parts one at a time"
    )
