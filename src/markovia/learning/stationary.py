"""Learning where the first state is drawn from the chain's own long-run distribution."""

import numpy as np

from markovia.chain.model import MarkovChain
from markovia.chain.solvers.dense import BLOCK, invert
from markovia.core.jit import lean_kernel
from markovia.core.labels import Labels
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.transitions.base import Transitions
from markovia.transitions.matrix import DenseMatrix


def with_stationary_start(model: HMM) -> HMM:
    """The model with the start that its transitions imply."""
    return model.rebuilt({"start": stationary_start(model.operator, model.states)}, {})


def stationary_start(operator: Transitions, states: Labels) -> Floats:
    """(states,) the distribution that these transitions leave unchanged."""
    if not isinstance(operator, DenseMatrix):
        raise ValueError(
            "a stationary start needs one constant, dense matrix of transitions, "
            f"not {type(operator).__name__}"
        )
    # The time in each state between visits to the last, unless some state hardly ever leads there.
    matrix = operator.probabilities
    if len(matrix) <= BLOCK and invert(visits := matrix[:-1].copy()) < 1e100:
        times = np.concatenate((matrix[-1, :-1] @ visits[:, :-1], (1,)))
        return np.asarray(times / np.add.reduce(times))
    return MarkovChain(matrix, states).stationary()


def with_start_counted(model: HMM, counts: Floats, openings: Floats) -> Floats:
    """(states, states) counts of moves, adjusted for the pull of the first states on the matrix.

    The gradient of Σ openings · log π in the entry (i, j) is π[i] · gain[j], where the gains solve
    Poisson's equation. Each row then maximises Σ counts · log a + gradient · a.
    """
    matrix, shares = model.transitions, model.start
    ratios = np.divide(openings, shares, out=np.zeros(len(shares)), where=shares > 0)
    system = shares - matrix
    system.flat[:: len(shares) + 1] += 1
    try:
        gains = np.linalg.solve(system, ratios)
    except np.linalg.LinAlgError:  # The chain has all but fallen apart.
        gains = np.linalg.lstsq(system, ratios)[0]
    rows = np.zeros(counts.shape)
    _maximise_rows(counts, shares[:, None] * gains, rows)
    return rows


@lean_kernel
def _maximise_rows(counts: Floats, pulls: Floats, rows: Floats) -> None:
    size = len(counts)
    for row in range(size):
        top, multiplier = -1e300, 1e-300
        for at in range(size):
            top = pulls[row, at] if counts[row, at] > 0 and pulls[row, at] > top else top
        # Newton's method on the multiplier rises to the root from this bound.
        for at in range(size):
            bound = counts[row, at] - (top - pulls[row, at])
            multiplier = bound if counts[row, at] > 0 and bound > multiplier else multiplier
        for _ in range(50):
            total = slope = 0.0
            for at in range(size):
                if counts[row, at] > 0:
                    room = multiplier + (top - pulls[row, at])
                    rows[row, at] = counts[row, at] / room
                    total, slope = total + rows[row, at], slope + rows[row, at] / room
            if total < 1 + 1e-12:
                break
            multiplier += total * (total - 1) / slope
