"""Compiled loops for the families: logarithms and exponentials, mixing, tallying and sampling.

NumPy takes logarithms and exponentials one at a time on most processors; these take a vector.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd import operations as simd
from markovia.engine.cpu.simd.memory import empty
from markovia.engine.cpu.simd.operations import WIDTH, fill, get, load_floats, put, store
from markovia.engine.cpu.simd.semirings import LN2, LOWEST, Scaled

_LOG, _LOG1P, _EXP, _LOGISTIC, _SOFTPLUS = range(5)
_LOG_SERIES = [2 / odd for odd in range(21, 0, -2)]


@simd.floats
def fast_log(number: Scaled) -> Scaled:
    """log of positive finite numbers, by the series of artanh, to a few ulps. NaN stays NaN."""
    x = number.as_floats()
    # Scaling keeps denormals, and the largest floats, within the range of the exponent's bits.
    shift = x.if_above(1e-250, x.if_above(1e250, -200, 0), 200)
    x = x * shift.power_of_two()
    exponent = (x * math.sqrt(2)).exponent()
    near_one = x * (exponent * -1).power_of_two()
    ratio = (near_one - 1) * (1 / (near_one + 1))
    square, series = ratio * ratio, x.like(_LOG_SERIES[0])
    for term in _LOG_SERIES[1:]:
        series = series * square + term
    return Scaled(series * ratio + (exponent - shift) * LN2)


@lean_kernel
def _elementwise(dtype: Any, function: int, values: Floats, results: Floats) -> None:
    """One of the functions numbered above, of a flat array that is at least one vector long."""
    zero, one, lowest = fill(dtype, 0.0), fill(dtype, 1.0), fill(dtype, -700.0)
    for first in range(0, len(values), WIDTH):
        at = min(first, len(values) - WIDTH)
        x = load_floats(dtype, values, 0, at)
        if function == _LOG:
            store(fast_log(x), results, 0, at)
        elif function == _LOG1P:
            rounded = one + x
            correction = (x - (rounded - one)) * simd.reciprocal(rounded)
            store(fast_log(rounded) + correction, results, 0, at)
        elif function == _EXP:
            store(simd.from_log(dtype, x), results, 0, at)
        elif function == _LOGISTIC:
            odds_against = simd.from_log(dtype, zero - simd.larger(x, lowest))
            store(simd.reciprocal(one + odds_against), results, 0, at)
        else:
            small = simd.from_log(dtype, simd.larger(zero - simd.larger(x, zero - x), lowest))
            store(simd.larger(x, zero) + fast_log(one + small), results, 0, at)


def _apply(function: int, ufunc: Any, values: Floats) -> Floats:
    if values.size < 256:  # On so few, NumPy is faster.
        return np.asarray(ufunc(values))
    values = np.require(values, np.float64, ["C", "W"])
    results = empty(*values.shape)
    _elementwise(simd.VECTOR, function, values.reshape(-1), results.reshape(-1))
    return results


log = partial(_apply, _LOG, np.log)
"""Of finite numbers above 0, or NaN."""
log1p = partial(_apply, _LOG1P, np.log1p)
"""Of finite numbers above -1, or NaN."""
exp = partial(_apply, _EXP, np.exp)
"""Of numbers below 700."""
logistic = partial(_apply, _LOGISTIC, lambda x: 1 / (1 + np.exp(np.minimum(-x, 700))))
softplus = partial(_apply, _SOFTPLUS, partial(np.logaddexp, 0))
"""log(1 + exp(x)), with an absolute error of some 1e-16."""


@lean_kernel
def mix(dtype: Any, logs: Floats, log_weights: Floats, by_state: Floats, split: bool) -> None:
    """From `logs` (states * components, rows), fill `by_state` with each mixture's log density.

    With `split`, `by_state` holds each state's responsibilities instead, and `logs` gets those of
    its components.
    """
    states, count = log_weights.shape
    mode = simd.flush_denormals(dtype)
    for state in range(states):
        for row in range(0, logs.shape[1], WIDTH):
            largest, total, first = fill(dtype, -math.inf), fill(dtype, 1e-300), state * count
            for at in range(count):
                log = load_floats(dtype, logs, first + at, row)
                log = log + fill(dtype, get(log_weights, state, at))
                store(log, logs, first + at, row)
                largest = simd.larger(log, largest)
            shift = simd.larger(largest, fill(dtype, LOWEST))
            for at in range(first, first + count):
                relative = simd.from_log(dtype, load_floats(dtype, logs, at, row) - shift)
                store(relative, logs, at, row)
                total = total + relative
            if split:
                factor = load_floats(dtype, by_state, state, row) * simd.reciprocal(total)
                for at in range(first, first + count):
                    store(load_floats(dtype, logs, at, row) * factor, logs, at, row)
            else:
                store(largest + fast_log(total), by_state, state, row)
    simd.restore_denormals(dtype, mode)


@lean_kernel
def tally_rows(counts: Floats, log_factorials: Floats, values: Floats) -> bool:
    """Copy rows of counts, each followed by the sums of their log factorials and of themselves.

    NaN is left out of the sums. Returns whether all the other entries are counts.
    """
    rows, columns = counts.shape
    for row in range(rows):
        total = logs = 0.0
        for column in range(columns):
            count = get(counts, row, column)
            put(values, row, column, count)
            if 0 <= count < len(log_factorials) and count == int(count):
                total, logs = total + count, logs + get(log_factorials, 0, int(count))
            elif 0 <= count < math.inf and count == np.floor(count):
                total, logs = total + count, logs + math.lgamma(count + 1)
            elif count == count:
                return False
        put(values, row, columns, logs)
        put(values, row, columns + 1, total)
    return True


def sample_categorical(probabilities: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """For each entry of `rows`, a column drawn from that row of `probabilities`."""
    cumulative = probabilities.cumsum(axis=1)
    cumulative /= cumulative[:, -1:]
    chosen = np.array(rows, dtype=np.int64)
    _bisect(cumulative, rng.random(len(rows)), chosen)
    return chosen


@lean_kernel
def _bisect(cumulative: Floats, uniforms: Floats, chosen: Ints) -> None:
    """Replace each row in `chosen` by its first column above the uniform, without a branch."""
    for at in range(len(chosen)):
        row, low, size = np.uint64(chosen[at]), 0, cumulative.shape[1]
        while size > 1:
            half = size >> 1
            low += half * (cumulative[row, np.uint64(low + half - 1)] <= uniforms[at])
            size -= half
        chosen[at] = low
