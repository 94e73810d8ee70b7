"""Powers of the transition matrix by repeated squaring, so that a long gap takes few rows.

A row at *level* k is entered by 2ᵏ transitions, through steps at which nothing is observed. A gap
then needs a row for each 1 in its length written in binary. Everything is kept in logarithms, since
the probability of staying in a transient state soon falls below the least float.
"""

import numpy as np

from markovia.core.logs import log, log_sum
from markovia.core.types import Floats, Ints

MAX_STATES = 1000
"""The most expanded states whose powers are formed. They are dense."""
_MAX_CELLS = 1 << 18
_SAFE = 1e-90
"""A sum of at least this has lost nothing to underflow, as `cpu/kernels/recursion.py` proves."""
_LOWEST = -np.finfo(float).max


def log_product(first: Floats, second: Floats, max_plus: bool = False) -> Floats:
    """The product of two matrices of logarithms; with `max_plus`, along the best path only."""
    if max_plus or len(first) * second.size <= 1000:
        size, total = max(_MAX_CELLS // second.size, 1), np.max if max_plus else log_sum
        starts = range(0, len(first), size)
        return np.concatenate([total(first[at : at + size, :, None] + second, 1) for at in starts])
    rows, columns = first.max(1, initial=_LOWEST)[:, None], second.max(0, initial=_LOWEST)
    scaled = np.exp(first - rows) @ np.exp(second - columns)
    product = log(scaled) + rows + columns
    is_reached = np.isfinite(first).astype(np.float32) @ np.isfinite(second).astype(np.float32) > 0
    is_unsafe = is_reached & (scaled < _SAFE)
    for row in np.flatnonzero(is_unsafe.any(axis=1)):
        product[row, is_unsafe[row]] = log_sum(first[row, :, None] + second[:, is_unsafe[row]], 0)
    return np.asarray(product)


def log_powers(log_matrix: Floats, n_levels: int, max_plus: bool = False) -> Floats:
    """(levels, states, states) log A, log A², log A⁴ and so on. A's rows sum to 1."""
    powers = np.empty((n_levels, *log_matrix.shape))
    powers[0] = log_matrix
    for level in range(1, n_levels):
        square = log_product(powers[level - 1], powers[level - 1], max_plus)
        # An error in the sum of a row would double at every level.
        powers[level] = square if max_plus else square - log_sum(square)[:, None]
    return powers


def count_pairs(powers: Floats, levels: Ints, log_alpha: Floats, log_beta: Floats) -> Floats:
    """(levels, states, states) Σ ξ over rows at these levels, by the states at their two ends.

    `log_alpha` and `log_beta` are (states, rows), scaled such that ξ is α times the power times β.
    """
    pairs = np.zeros(powers.shape)
    for level in np.unique(levels):
        rows = levels == level
        pairs[level] = np.exp(log_product(log_alpha[:, rows], log_beta[:, rows].T) + powers[level])
    return pairs


def single_transitions(powers: Floats, pairs: Floats) -> Floats:
    """(states, states) the expected transitions that lie between the ends of those `pairs`.

    A count is a weight times the log-likelihood's derivative in that weight. So the derivatives
    are taken back through the squarings, by the chain rule.
    """
    derivatives = log(pairs) - np.where(pairs > 0, powers, 0)
    for level in reversed(range(1, len(powers))):
        later, half = derivatives[level], powers[level - 1].T
        both_halves = np.logaddexp(log_product(later, half), log_product(half, later))
        derivatives[level - 1] = np.logaddexp(derivatives[level - 1], both_halves)
    return np.asarray(np.exp(derivatives[0] + powers[0]))


def binary_rows(gaps: Ints, plain: int) -> tuple[Ints, Ints]:
    """The rows that stand for gaps of these lengths: how many for each, and all their levels.

    At least `plain` steps of a gap, if it has so many, keep a row each, and come last.

    >>> binary_rows(np.array([2, 41]), plain=0)
    (array([2, 3]), array([0, 0, 3, 5, 0]))
    """
    # Up to seven steps are faster one by one.
    doubled = np.maximum(gaps - plain, 0) & ~7
    counts = gaps - doubled + np.bitwise_count(doubled)
    levels, rows = np.zeros(counts.sum(), np.int64), counts.cumsum() - counts
    for level in range(3, int(doubled.max()).bit_length()):
        is_set = (doubled >> level & 1).astype(bool)
        levels[rows[is_set]] = level
        rows += is_set
    return counts, levels
