"""Quick ways from one plain observation to its log densities, for the families that have one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.gaussian.family import Gaussian
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.streaming.steps import normal_logs

MAX_REMEMBERED = 1 << 20
"""Densities, in the table of symbols and counts that have been seen."""

Shortcut = Callable[[Any], Floats | None]
"""(states,) which the next call may overwrite; None for an observation that needs more care."""


def shortcut(model: HMM, unknown: str) -> Shortcut:
    """For a model whose densities depend on the observation alone."""
    family = model.emissions
    if type(family) is Gaussian:
        return _normal(family)
    return _remembering(model, unknown) if family.n_columns == 1 else lambda _: None


def _remembering(model: HMM, unknown: str) -> Shortcut:
    known: dict[Any, Floats] = {}
    room, first = MAX_REMEMBERED // model.n_states // 8, np.zeros(1, np.int64)

    def densities(observation: Any) -> Floats | None:
        try:
            return known[observation]
        except TypeError:
            return None
        except KeyError:
            if isinstance(observation, tuple) or observation != observation:
                return None
        try:
            observed = EncodedData(model, Sequences([observation]), unknown)
        except ValueError:
            return None
        logs = np.ascontiguousarray(model.emissions.log_likelihoods(observed.values_at(first))[0])
        if model.emissions.discrete and len(known) < room:
            known[observation] = logs
        return logs

    return densities


def _normal(family: Gaussian) -> Shortcut:
    states, columns = family.n_states, family.n_columns
    factors = np.linalg.cholesky(np.broadcast_to(family.covariances, (states, columns, columns)))
    peaks = -np.log(factors.diagonal(axis1=1, axis2=2)) - math.log(math.tau) / 2
    terms = np.ascontiguousarray(
        np.dstack((family.means.reshape(states, -1), peaks, np.linalg.inv(factors)))
    )
    point, logs, shape = np.empty(columns), np.empty(states), (columns,)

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
        normal_logs(point, terms, logs)  # A missing entry makes them NaN, which `advance` refuses.
        return logs

    return densities
