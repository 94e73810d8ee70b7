"""The stationary distributions of many small matrices at once, and their gradients."""

import numpy as np

from markovia.core.logs import log_gradient
from markovia.core.types import Floats


def stationary_distributions(matrices: Floats) -> Floats:
    """(..., states) by the elimination of Grassmann, Taksar and Heyman (1985)."""
    reduced, count = matrices.copy(), matrices.shape[-1]
    for last in range(count - 1, 0, -1):
        leaving = reduced[..., last, :last].sum(axis=-1, keepdims=True)
        reduced[..., :last, last] /= np.maximum(leaving, 1e-150)
        reduced[..., :last, :last] += (
            reduced[..., :last, last, None] * reduced[..., None, last, :last]
        )
    weights = np.ones(matrices.shape[:-1])
    for state in range(1, count):
        weights[..., state] = np.vecdot(weights[..., :state], reduced[..., :state, state])
        weights[..., : state + 1] /= weights[..., : state + 1].sum(axis=-1, keepdims=True)
    return weights


def stationary_gradients(matrices: Floats, stationary: Floats, counts: Floats) -> Floats:
    """(..., states, states) the gradient of Σ counts · log π in each matrix.

    In the entry (i, j) it is π[i] · gain[j], where the gains solve Poisson's equation.
    """
    system = stationary[..., None, :] - matrices + np.eye(matrices.shape[-1])
    ratios = log_gradient(counts, stationary)[..., None]
    try:
        gains = np.linalg.solve(system, ratios)
    except np.linalg.LinAlgError:  # A chain is all but reducible.
        gains = np.linalg.pinv(system) @ ratios
    return np.asarray(stationary[..., None] * gains.mT)


def no_stationary_start(operator: object) -> ValueError:
    return ValueError(
        "a stationary start needs a dense matrix of transitions, constant or logit, "
        f"not {type(operator).__name__}"
    )
