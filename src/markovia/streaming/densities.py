"""Fast paths from one observation to its emission log-likelihoods, for families that have one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.gaussian.kernels import row_densities
from markovia.emissions.gaussian.moments import density_terms
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData

_MAX_MEMOISED = 1 << 20
"""Densities, in the table of symbols and counts that have been seen."""

FastDensities = Callable[[Any], Floats | None]
"""(states,) which the next call may overwrite; None if the general path must be taken."""


def fast_densities(model: HMM, unknown: str) -> FastDensities:
    """For a model whose densities depend on the observation alone."""
    family = model.emissions
    if type(family) is Gaussian:
        return _gaussian(family)
    return _memoised(model, unknown) if family.n_columns == 1 else lambda _: None


def _memoised(model: HMM, unknown: str) -> FastDensities:
    memo: dict[Any, Floats] = {}
    capacity, first = _MAX_MEMOISED // model.n_states // 8, np.zeros(1, np.int64)

    def densities(observation: Any) -> Floats | None:
        try:
            return memo[observation]
        except TypeError:
            return None
        except KeyError:
            if isinstance(observation, tuple) or observation != observation:
                return None
        try:
            encoded = EncodedData(model, Sequences([observation]), unknown)
        except ValueError:
            return None
        logs = np.ascontiguousarray(model.emissions.log_likelihoods(encoded.values_at(first))[0])
        if model.emissions.discrete and len(memo) < capacity:
            memo[observation] = logs
        return logs

    return densities


def _gaussian(family: Gaussian) -> FastDensities:
    states, columns = family.n_states, family.n_columns
    covariances = np.broadcast_to(family.covariances, (states, columns, columns))
    terms = density_terms(family.means.reshape(states, -1), covariances)
    work, column = np.empty((2, columns, 1)), np.empty((states, 1))
    point, logs, shape = work[0, :, 0], column[:, 0], (columns,)

    def densities(observation: Any) -> Floats | None:
        if columns == 1 and isinstance(observation, float | int):
            point[0] = observation
        elif type(observation) is np.ndarray and observation.dtype.kind in "fi":
            if observation.shape != shape:
                return None
            point[:] = observation
        elif type(observation) in (list, tuple) and [*map(type, observation)] == [float] * columns:
            point[:] = observation
        else:
            return None
        row_densities(work, terms, column)  # A missing entry gives NaN, which the filter refuses.
        return logs

    return densities
