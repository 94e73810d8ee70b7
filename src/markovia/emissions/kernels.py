"""The inner loops of the families other than the Gaussian.

NumPy takes logarithms and exponentials one at a time on most processors; these take a vector.
"""

import math
from typing import Any

import numpy as np

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats
from markovia.engine.cpu.simd.operations import (
    WIDTH,
    fill,
    floats,
    flush_denormals,
    from_log,
    get,
    larger,
    load_floats,
    put,
    reciprocal,
    restore_denormals,
    store,
)
from markovia.engine.cpu.simd.semirings import LN2, LOWEST, Scaled

LOG, LOG1P, EXP = range(3)
_LOG_SERIES = [2 / odd for odd in range(21, 0, -2)]


@floats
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
def elementwise(form: Any, function: int, values: Floats, results: Floats) -> None:
    """`LOG`, `LOG1P` or `EXP` of a flat array that is at least one vector long."""
    one = fill(form, 1.0)
    for first in range(0, len(values), WIDTH):
        at = min(first, len(values) - WIDTH)
        x = load_floats(form, values, 0, at)
        if function == LOG:
            store(fast_log(x), results, 0, at)
        elif function == LOG1P:
            rounded = one + x
            store(fast_log(rounded) + (x - (rounded - one)) * reciprocal(rounded), results, 0, at)
        else:
            store(from_log(form, x), results, 0, at)


@lean_kernel
def mix(form: Any, logs: Floats, log_weights: Floats, by_state: Floats, split: bool) -> None:
    """From `logs` (states * components, rows), fill `by_state` with each mixture's log density.

    With `split`, `by_state` holds each state's responsibilities instead, and `logs` gets those of
    its components.
    """
    states, count = log_weights.shape
    mode = flush_denormals(form)
    for state in range(states):
        for row in range(0, logs.shape[1], WIDTH):
            largest, total, first = fill(form, -math.inf), fill(form, 1e-300), state * count
            for at in range(count):
                log = load_floats(form, logs, first + at, row)
                log = log + fill(form, get(log_weights, state, at))
                store(log, logs, first + at, row)
                largest = larger(log, largest)
            shift = larger(largest, fill(form, LOWEST))
            for at in range(first, first + count):
                relative = from_log(form, load_floats(form, logs, at, row) - shift)
                store(relative, logs, at, row)
                total = total + relative
            if split:
                factor = load_floats(form, by_state, state, row) * reciprocal(total)
                for at in range(first, first + count):
                    store(load_floats(form, logs, at, row) * factor, logs, at, row)
            else:
                store(largest + fast_log(total), by_state, state, row)
    restore_denormals(form, mode)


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
