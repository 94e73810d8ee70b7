"""Initial rates: those that behave like a transition matrix over a typical interval of the data."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.data.covariates import require_distinct
from markovia.data.time.grid import Intervals
from markovia.data.time.lengths import calendar_unit
from markovia.regression.formula import Formula
from markovia.transitions.continuous.operator import ContinuousTransitions, times_of

MIN_STAYING = 0.05
"""A lower probability of staying says only that the state is left fast."""


def continuous_builder(
    formula: str | None, unit: str | None = None, changes: Iterable[Any] | None = None, **fixed: Any
) -> Callable[[Floats, Sequences], ContinuousTransitions]:
    """A builder as in `transitions.registry`. `fixed` are further arguments of the operator."""

    @lru_cache(maxsize=1)
    def shape(data: Sequences) -> tuple[ContinuousTransitions, float]:
        times = times_of(data)
        grid = Intervals.sampled(times, data.offsets, data.time_zone)
        is_dated = times.dtype.kind in "Mm"
        calendar = calendar_unit(times, grid.step(None)) if is_dated else None
        design = _fitted(Formula(formula), data) if formula else None
        timing = unit or calendar or ("day" if is_dated else None), bool(calendar)
        bare = ContinuousTransitions([[0]], None, design, None, changes, None, None, *timing)
        return bare, _mean_length(bare, data)

    def build(matrix: Floats, data: Sequences) -> ContinuousTransitions:
        bare, length = shape(data)
        jumps = matrix * (1 - np.eye(len(matrix)))
        leaving = jumps.sum(axis=1, keepdims=True).clip(1e-100)
        rates = -np.log1p(-leaving.clip(max=1 - MIN_STAYING)) / length * jumps / leaving
        is_offset = np.append(~bare.design.is_free[1:], np.zeros(bare.periods.count - 1))
        slopes = np.broadcast_to(is_offset, (*matrix.shape, len(is_offset)))
        return bare.replace(rates=rates, slopes=slopes if slopes.size else None, **fixed)

    return build


def _fitted(formula: Formula, data: Sequences) -> Formula:
    """Its typical numbers are means over the intervals, or of just two values the lower."""
    fitted = formula.fitted(data)
    typical = dict(fitted.typical or {})
    for name in typical.keys() & data.covariates.keys():
        column = np.delete(data.covariates[name], data.offsets[1:] - 1)
        is_numeric = column.dtype.kind == "f" and name not in (fitted.levels or {})
        if is_numeric and len(column := column[np.isfinite(column)]):
            is_binary = ((column == column.min()) | (column == column.max())).all()
            typical[name] = float(column.min() if is_binary else column.mean())
    with suppress(ValueError):  # A mean need not be a level of C(x), or suit log(abs(x)).
        (centred := fitted.replace(typical=typical)).at()
        return centred
    return fitted


def _mean_length(operator: ContinuousTransitions, data: Sequences) -> float:
    """Of the intervals. It refuses data that cannot tell the terms apart."""
    every = operator.encode(data).by_row()
    lengths = every.lengths.sum(axis=0)
    if not (is_moving := lengths > 0).any():
        raise ValueError("no time passes in the data: a sequence needs rows at two times")
    if operator.formula:
        design = operator.design
        require_distinct(every.design[1:, is_moving].T, design.names, design.is_free)
    if not (is_covered := every.lengths.any(axis=1)).all():
        changes, period = operator.changes or (), int(is_covered.argmin())
        where = f"just after {changes[period - 1]}" if period else f"before {changes[0]}"
        raise ValueError(f"no interval of the data lies {where}, so the rates cannot change there")
    return float(lengths[is_moving].mean())
