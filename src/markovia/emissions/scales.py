"""Measures of the data's scale that hold when its states differ by many orders of magnitude."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from markovia.core.types import Floats

CLUSTER = 16
"""No state with this many observations is widened by much."""
MAX_PRIOR_SHARE = 0.9
"""A state that owes more of its variance to a weak prior has collapsed."""
MAX_MEDIAN_ROWS = 1000


def harmless_weight(values: Floats, weight: float) -> float:
    """How many pseudo-observations, from all over (rows, columns) values, each state can take.

    They add at most `weight` times the sum of squares of the data's tightest cluster. A tenth of
    an observation from the whole data would swamp a state a thousand times narrower than that.
    """
    ratios = [1.0]
    for column in np.sort(values.T):
        column = column[column == column]
        if len(column) and (extent := column[-1] - column[0]) > 0:
            column = (column - column[0]) / extent
            size, gaps = min(CLUSTER, len(column)), np.diff(column)
            windows = sliding_window_view(column, size)
            tightest = windows[(windows[:, -1] - windows[:, 0]).argmin()]
            # Values that were rounded to the same one still differ by their rounding error.
            ratios.append(size * (tightest.var() + gaps[gaps > 0].min() ** 2 / 12))
    return weight * min(ratios)


def standardised(values: Floats) -> Floats:
    """(rows, columns) with mean 0 and variance 1, and 0 where missing."""
    seen = values == values
    counts = np.maximum(seen.sum(axis=0), 1)
    centred = np.where(seen, values - np.where(seen, values, 0).sum(axis=0) / counts, 0)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    return np.asarray(centred / np.sqrt(np.maximum((centred**2).sum(axis=0) / counts, 1e-300)))


def compressed(values: Floats) -> Floats:
    """(rows, columns) about the median, linear among most rows and logarithmic beyond them."""
    some = values[:: len(values) // MAX_MEDIAN_ROWS + 1]
    centres, deviations = median_and_deviation(some)
    usual = np.where(deviations > 0, deviations, np.fmax.reduce(np.abs(values - centres)))
    return np.arcsinh(np.nan_to_num((values - centres) / np.maximum(usual, 1e-300)))


def median_and_deviation(values: Floats) -> tuple[Floats, Floats]:
    """(columns,) the median, and the median distance from it. NaN for a column with no value."""

    def median(table: Floats) -> Floats:
        middles = np.count_nonzero(table == table, axis=0) // 2
        return np.asarray(np.sort(table, axis=0)[middles, np.arange(table.shape[1])])

    centres = median(values)
    return centres, median(np.abs(values - centres))


def ranked(values: Floats) -> Floats:
    """(rows, columns) each value's rank in its column, standardised. Equal values share one."""
    pairs = zip(np.sort(values.T), values.T, strict=True)
    ranks = [order.searchsorted(own) + order.searchsorted(own, "right") for order, own in pairs]
    return standardised(np.transpose(ranks).astype(np.float64))
