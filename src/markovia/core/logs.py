"""Logarithms of probabilities, where impossible is minus infinity."""

from typing import Any

import numpy as np

from markovia.core.types import Floats


@np.errstate(divide="ignore")
def log(values: Any) -> Floats:
    """The logarithm, with no warning for 0."""
    return np.asarray(np.log(values))


def log_gradient(counts: Floats, values: Floats) -> Floats:
    """The gradient of Σ counts × log values. A value of 0 has no count, and gets 0."""
    return counts / np.maximum(values, 1e-300)


def log_sum(logs: Floats, axis: int = -1) -> Floats:
    """The logarithm of a sum, from the logarithms of its terms."""
    top: Floats = np.maximum(logs.max(axis=axis, keepdims=True), -np.finfo(float).max)
    return log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def weighted_sum(logs: Floats, weights: Floats | None) -> float:
    """Of log-likelihoods. One with no weight does not count, even if it is minus infinity."""
    if weights is None:
        return float(logs[0] if len(logs) == 1 else logs.sum())
    return float((np.where(weights > 0, logs, 0) * weights).sum())
