"""Probabilities after a time, from rates, by sums that have no negative term.

Let a clock tick at a rate above every state's own. The moves at each tick make a discrete chain,
and the number of ticks is Poisson. The usual matrix exponential subtracts, and loses rare entries.
"""

from itertools import count
from math import ceil, log2

import numpy as np

from markovia.chain.analysis import powers
from markovia.chain.matrices import Matrix, dense, with_diagonal
from markovia.core.types import Floats

MAX_TICKS = 200
"""The largest Poisson mean that is summed at once, so that its terms stay in range."""
NEGLIGIBLE = 1e-17


def _ticking(moves: Matrix) -> tuple[Matrix, float]:
    """The chain of ticks, and their rate. The margin keeps the diagonal clear of cancellation."""
    leaving = moves.sum(axis=1)
    rate = 1.125 * float(leaving.max()) or 1.0
    return with_diagonal(moves / rate, 1 - leaving / rate), rate


def _poisson_mixture(shares: Floats, ticks: Matrix, mean: float) -> Floats:
    total, term = shares.copy(), shares
    for tick in count(1):
        term = term @ ticks * (mean / tick)
        total += term
        if tick > mean and (term <= NEGLIGIBLE * total).all():
            break
    return np.asarray(total / total.sum(axis=-1, keepdims=True))


def matrix_after(moves: Matrix, time: float) -> Floats:
    """P(t) for rates with no diagonal: a short time's, squared again and again."""
    ticks, rate = _ticking(dense(moves, "the matrix of probabilities after a time"))
    halvings = max(0, ceil(log2(rate) + log2(time)) + 3) if time else 0
    matrix = _poisson_mixture(np.eye(len(ticks)), ticks, rate * np.ldexp(time, -halvings))
    for _ in range(halvings):
        matrix = powers.product(matrix, matrix)
    return matrix


def shares_after(shares: Floats, moves: Matrix, time: float) -> Floats:
    """The distribution after `time`."""
    ticks, rate = _ticking(moves)
    mean = min(rate * time, 1e300)
    if mean > MAX_TICKS and powers.squaring_is_quicker(ticks, mean / 4):
        return shares @ matrix_after(moves, time)
    pieces = max(1, ceil(mean / MAX_TICKS))
    for _ in range(pieces):
        shares = _poisson_mixture(shares, ticks, mean / pieces)
    return shares
