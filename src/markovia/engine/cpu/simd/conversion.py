"""Between logarithms and the planes of a semiring."""

import math
from typing import Any

from markovia.core.jit import lean_kernel
from markovia.core.types import Floats
from markovia.engine.cpu.simd.operations import (
    WIDTH,
    any_below,
    fill,
    from_log,
    if_above,
    larger,
    load,
    load_floats,
    store,
    to_log,
)
from markovia.engine.cpu.simd.semirings import LOWEST

_STRIP = 128
"""Columns taken at a time, so that they are still in cache when they are read again."""


@lean_kernel
def from_logs(form: Any, logs: Floats, planes: Floats, shifts: Floats) -> bool:
    """Convert `logs` (rows, columns), which `planes` may overlay. False if any is NaN or +inf.

    Unless `shifts` is empty, each column's largest entry is taken out and put there.
    """
    rows, columns = logs.shape
    valid, zeros, infinity = fill(form, 1.0), fill(form, 0.0), fill(form, math.inf)
    for strip in range(0, columns, _STRIP):
        stop = min(strip + _STRIP, columns)
        for column in range(strip, stop, WIDTH):
            shift = fill(form, LOWEST)
            for row in range(rows):
                log = load_floats(form, logs, row, column)
                shift = larger(log, shift)
                valid = if_above(valid, infinity, log, zeros)
            if shifts.size:
                store(shift, shifts, 0, column)
        for row in range(rows):
            for column in range(strip, stop, WIDTH):
                shift = load_floats(form, shifts, 0, column) if shifts.size else zeros
                number = from_log(form, load_floats(form, logs, row, column) - shift)
                store(number, planes, row, column)
    return not any_below(valid, 1.0)


@lean_kernel
def to_logs(form: Any, planes: Floats, logs: Floats) -> None:
    for row in range(logs.shape[0]):
        for column in range(0, logs.shape[1], WIDTH):
            store(to_log(load(form, planes, row, column)), logs, row, column)
