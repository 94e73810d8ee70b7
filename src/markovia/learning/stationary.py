"""Learning where the first state is drawn from the chain's own long-run distribution."""

import numpy as np

from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.transitions.matrix import DenseMatrix


def with_stationary_start(model: HMM) -> HMM:
    """The model with the start that its transitions imply."""
    if not isinstance(model.operator, DenseMatrix):
        raise ValueError(
            'start="stationary" needs one constant, dense matrix of transitions, '
            f"not {type(model.operator).__name__}"
        )
    return model.rebuilt({"start": model.chain.stationary()}, {})


def with_start_counted(model: HMM, counts: Floats, openings: Floats) -> Floats:
    """(states, states) counts of moves, adjusted for the pull of the first states on the matrix.

    The gradient of Σ openings · log π in the entry (i, j) is π[i] · gain[j], where the gains solve
    Poisson's equation. Each row then maximises Σ counts · log a + gradient · a.
    """
    matrix, shares = model.transitions, model.start
    ratios = np.divide(openings, shares, out=np.zeros_like(shares), where=shares > 0)
    gains = np.linalg.lstsq(np.eye(len(shares)) - matrix + shares, ratios)[0]
    pulls = np.where(counts > 0, shares[:, None] * gains, -np.inf)
    gaps = np.where(counts > 0, pulls.max(axis=1, keepdims=True, initial=-1e300) - pulls, 1)
    # Newton's method on the multiplier rises to the root from this bound.
    multipliers = (counts - gaps).max(axis=1, keepdims=True, initial=1e-300)
    for _ in range(50):
        rows = counts / (multipliers + gaps)
        totals = rows.sum(axis=1, keepdims=True)
        if totals.max() < 1 + 1e-12:
            break
        slopes = np.maximum((rows / (multipliers + gaps)).sum(axis=1, keepdims=True), 1e-300)
        multipliers += np.maximum(totals * (totals - 1), 0) / slopes
    return np.asarray(rows)
