"""The transition probabilities of a generator, after any time.

P(t) = exp(Q t) comes from uniformisation (Jensen, 1953). With a rate λ above every exit rate,
R = I + Q / λ is a transition matrix, and P(t) is the mean of Rⁿ for a Poisson n with mean λ t.
That sum has no negative term, where the usual matrix exponential subtracts and loses small entries.
"""

from itertools import count
from math import ceil, log2

import numpy as np

from markovia.chain.analysis import powers
from markovia.chain.matrices import Matrix, dense, with_diagonal
from markovia.core.types import Floats

MAX_POISSON_MEAN = 200
"""The largest that is summed at once, so that the terms stay in range."""
NEGLIGIBLE = 1e-17


def uniformised(rates: Matrix) -> tuple[Matrix, float]:
    """R and λ. The margin in λ keeps the diagonal of R clear of cancellation."""
    exit_rates = rates.sum(axis=1)
    rate = 1.125 * float(exit_rates.max()) or 1.0
    return with_diagonal(rates / rate, 1 - exit_rates / rate), rate


def _poisson_mixture(start: Floats, matrix: Matrix, mean: float) -> Floats:
    total, term = start.copy(), start
    for n in count(1):
        term = term @ matrix * (mean / n)
        total += term
        if n > mean and (term <= NEGLIGIBLE * total).all():
            break
    return np.asarray(total / total.sum(axis=-1, keepdims=True))


def matrix_after(rates: Matrix, time: float) -> Floats:
    """P(t) for rates with no diagonal, by scaling and squaring."""
    jumps, rate = uniformised(dense(rates, "the matrix of probabilities after a time"))
    halvings = max(0, ceil(log2(rate) + log2(time)) + 3) if time else 0
    mean = rate * np.ldexp(time, -halvings)
    matrix = _poisson_mixture(np.eye(len(jumps)), jumps, mean)
    for _ in range(halvings):
        matrix = powers.product(matrix, matrix)
    return matrix


def distribution_after(distribution: Floats, rates: Matrix, time: float) -> Floats:
    """The distribution `time` later, for rates with no diagonal."""
    jumps, rate = uniformised(rates)
    mean = min(rate * time, 1e300)
    if mean > MAX_POISSON_MEAN and powers.squaring_is_faster(jumps, mean / 4):
        return distribution @ matrix_after(rates, time)
    intervals = max(1, ceil(mean / MAX_POISSON_MEAN))
    for _ in range(intervals):
        distribution = _poisson_mixture(distribution, jumps, mean / intervals)
    return distribution
