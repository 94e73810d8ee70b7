"""The M step where the start is the stationary distribution, and so depends on the transitions."""

import numpy as np

from markovia.chain.discrete import MarkovChain
from markovia.chain.solvers.dense import BLOCK, invert
from markovia.core.jit import lean_kernel
from markovia.core.labels import Labels
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.transitions.base import Transitions
from markovia.transitions.matrix import DenseMatrix
from markovia.transitions.stationary import no_stationary_start, stationary_gradients


def stationary_start(operator: Transitions, states: Labels) -> Floats:
    """(states,) the distribution that these transitions leave unchanged."""
    if not isinstance(operator, DenseMatrix):
        raise no_stationary_start(operator)
    # The time in each state between visits to the last, unless some state hardly ever leads there.
    matrix = operator.probabilities
    if len(matrix) <= BLOCK and invert(visits := matrix[:-1].copy()) < 1e100:
        times = np.concatenate((matrix[-1, :-1] @ visits[:, :-1], (1,)))
        return np.asarray(times / np.add.reduce(times))
    return MarkovChain(matrix, states).stationary()


def with_start_counted(
    model: HMM, transitions: Floats, first_states: Floats, is_constrained: bool
) -> Floats:
    """(edges,) expected transitions, adjusted for what the first states say of the matrix.

    Each row maximises Σ counts · log a + gradient · a, with that of `stationary_gradients`. For a
    constrained M step, they are counts that have the same gradient at the present matrix.
    """
    matrix = model.transitions
    counts, rows = np.zeros((2, *matrix.shape))
    counts[matrix > 0] = transitions
    gradients = stationary_gradients(matrix, model.start, first_states)
    if is_constrained:
        rows = counts + matrix * (gradients - gradients.min(axis=1, keepdims=True))
    else:
        _maximise_rows(counts, gradients, rows)
    return rows[matrix > 0]  # type: ignore[no-any-return]


@lean_kernel
def _maximise_rows(counts: Floats, gradients: Floats, rows: Floats) -> None:
    size = len(counts)
    for row in range(size):
        top, multiplier = -1e300, 1e-300
        for at in range(size):
            top = gradients[row, at] if counts[row, at] > 0 and gradients[row, at] > top else top
        # Newton's method on the Lagrange multiplier rises to the root from this bound.
        for at in range(size):
            bound = counts[row, at] - (top - gradients[row, at])
            multiplier = bound if counts[row, at] > 0 and bound > multiplier else multiplier
        for _ in range(50):
            total = slope = 0.0
            for at in range(size):
                if counts[row, at] > 0:
                    denominator = multiplier + (top - gradients[row, at])
                    rows[row, at] = counts[row, at] / denominator
                    total, slope = total + rows[row, at], slope + rows[row, at] / denominator
            if total < 1 + 1e-12:
                break
            multiplier += total * (total - 1) / slope
