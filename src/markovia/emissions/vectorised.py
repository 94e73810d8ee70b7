"""Logarithms and exponentials of many numbers at once."""

from functools import partial
from typing import Any

import numpy as np

from markovia.core.types import Floats
from markovia.emissions import kernels
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.operations import VECTOR

_MIN_SIZE = 256
"""Below this many, NumPy is faster."""


def _apply(function: int, ufunc: Any, values: Floats) -> Floats:
    if values.size < _MIN_SIZE:
        return np.asarray(ufunc(values))
    values = np.require(values, np.float64, ["C", "W"])
    results = empty(*values.shape)
    kernels.elementwise(VECTOR, function, values.reshape(-1), results.reshape(-1))
    return results


log = partial(_apply, kernels.LOG, np.log)
"""Of finite numbers above 0, or NaN."""
log1p = partial(_apply, kernels.LOG1P, np.log1p)
"""Of finite numbers above -1, or NaN."""
exp = partial(_apply, kernels.EXP, np.exp)
"""Of numbers below 700."""
