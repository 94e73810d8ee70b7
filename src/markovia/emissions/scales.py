"""Location and scale of columns with missing values, whose states may differ vastly in size."""

import numpy as np

from markovia.core.types import Bools, Floats

MIN_WEIGHT = 1e-200
"""A state with no more total responsibility than this has no data, and keeps its parameters."""
MAX_MEDIAN_ROWS = 1000


def has_data(counts: Floats) -> Bools:
    """(states, columns) which have enough of their state's weight to say anything of a variance."""
    return np.asarray(counts > np.maximum(1e-6 * counts.max(axis=1, keepdims=True), MIN_WEIGHT))


def observed_mean(values: Floats) -> Floats:
    """(columns,) the mean of the entries that are not NaN; 0 if there are none."""
    seen = values == values
    return np.asarray(np.where(seen, values, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1))


def standardised(values: Floats) -> Floats:
    """(rows, columns) with mean 0 and variance 1, and 0 where missing."""
    seen = values == values
    centred = np.where(seen, values - observed_mean(values), 0)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)  # So that no square overflows.
    variances = (centred**2).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    return np.asarray(centred / np.sqrt(np.maximum(variances, 1e-300)))


def robust_scores(values: Floats) -> Floats:
    """(rows, columns) the arcsinh of robust z-scores: linear for most rows, then logarithmic."""
    medians, mads = median_and_mad(values[:: len(values) // MAX_MEDIAN_ROWS + 1])
    scales = np.where(mads > 0, mads, np.fmax.reduce(np.abs(values - medians)))
    return np.arcsinh(np.nan_to_num((values - medians) / np.maximum(scales, 1e-300)))


def median_and_mad(values: Floats) -> tuple[Floats, Floats]:
    """(columns,) the median and the median absolute deviation. NaN for a column with no value."""

    def median(table: Floats) -> Floats:
        middles = np.count_nonzero(table == table, axis=0) // 2
        return np.asarray(np.sort(table, axis=0)[middles, np.arange(table.shape[1])])

    medians = median(values)
    return medians, median(np.abs(values - medians))


def rank_scores(values: Floats) -> Floats:
    """(rows, columns) each value's rank in its column, standardised. Ties share their mid-rank."""
    ranks = np.empty(values.shape, order="F")
    for column, own in zip(values.T, ranks.T, strict=True):
        ordered = column[order := column.argsort()]
        own[order] = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")
    return standardised(ranks)
