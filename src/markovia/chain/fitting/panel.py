"""The likelihood of panel data: states seen at certain times, and not in between.

An interval of length t from state i to state j contributes exp(Q t)[i, j] (Kalbfleisch and Lawless,
1985). As in `chain/continuous.py`, that comes from uniformisation and squaring, which subtract
nothing and need no eigenvectors. Time is counted in units of 1 / λ. The fraction of a unit in an
interval takes the Poisson series, and each binary digit of its whole units takes one square.
"""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

import numpy as np

from markovia.chain.analysis.powers import squares
from markovia.chain.analysis.uniformisation import uniformised
from markovia.core.types import Floats, Ints

N_TERMS = 24
"""With a mean of at most 1, the later Poisson probabilities total less than 1e-24."""
CHUNK_CELLS = 1 << 15
LEAST_PROBABILITY = 1e-250
"""What an impossible interval counts as, so that an optimiser can step back from it."""
_RECIPROCAL_FACTORIALS = 1 / np.arange(N_TERMS, dtype=float).clip(1).cumprod()


class PanelLikelihood:
    """The log-likelihood of some intervals, each given its first state, as a function of the rates.

    Intervals with the same first state and length are computed once.

    Args:
        sources, targets: (intervals,) the states at the two ends, each below `n_states`.
        lengths, weights: (intervals,) all above 0.

    >>> one = np.ones(1)
    >>> likelihood = PanelLikelihood(np.array([0]), np.array([0]), 3 * one, one, n_states=2)
    >>> round(likelihood(np.array([[0, 0.5], [0, 0]]))[0], 12)
    -1.5
    """

    def __init__(
        self, sources: Ints, targets: Ints, lengths: Floats, weights: Floats, n_states: int
    ) -> None:
        distinct, numbers = np.unique(lengths, return_inverse=True)
        keys, groups = np.unique(sources * len(distinct) + numbers, return_inverse=True)
        self.sources, self.lengths = keys // len(distinct), distinct[keys % len(distinct)]
        cells = np.bincount(groups * n_states + targets, weights, len(keys) * n_states)
        self.counts = cells.reshape(-1, n_states)
        """(groups, states) the weight of the intervals that end in each state."""
        self.mean_weight = float(weights.mean())

    def __call__(self, rates: Floats) -> tuple[float, Floats]:
        """The log-likelihood of `rates` with no diagonal, and its derivative in each entry of Q.

        Given the data, the expected time in state i is the derivative at [i, i], and the expected
        number of jumps to j is the rate times that at [i, j].
        """
        matrix, rate = uniformised(rates)
        powers = np.array(
            [*accumulate([matrix] * (N_TERMS - 1), np.dot, initial=np.eye(len(rates)))]
        )
        n_digits, in_one_unit = (
            int(rate * self.lengths.max()).bit_length(),
            _poisson(np.ones(1))[:, 0],
        )
        squared = list(islice(squares(np.tensordot(in_one_unit, powers, 1)), n_digits + 1))
        by_powers, by_squares = np.zeros(powers.shape), np.zeros((n_digits + 1, *rates.shape))
        total = 0.0
        for chunk in self._chunks():
            fractions, units = np.modf(rate * self.lengths[chunk])
            terms, sources, counts = _poisson(fractions), self.sources[chunk], self.counts[chunk]
            edges = np.flatnonzero(np.diff(sources, prepend=-1, append=-1))
            runs = [(sources[first], slice(first, stop)) for first, stop in pairwise(edges)]
            rows = np.concatenate([terms[:, run].T @ powers[:, state] for state, run in runs])
            products = []
            for digit in range(n_digits):
                at = np.flatnonzero(units.astype(np.int64) >> digit & 1)
                products.append((digit, at, before := rows.take(at, axis=0)))
                rows[at] = before @ squared[digit]
            rows = np.maximum(rows, LEAST_PROBABILITY)
            total += float(np.vdot(counts, np.log(rows)))
            # The chain rule takes the derivatives back through the same products.
            by_rows = counts / rows
            for digit, at, before in reversed(products):
                by_squares[digit] += before.T @ (after := by_rows.take(at, axis=0))
                by_rows[at] = after @ squared[digit].T
            for state, run in runs:
                by_powers[:, state] += terms[:, run] @ by_rows[run]
        for digit in reversed(range(n_digits)):
            later, half = by_squares[digit + 1], squared[digit].T
            by_squares[digit] += later @ half + half @ later
        by_powers += np.multiply.outer(in_one_unit, by_squares[0])
        for term in reversed(range(1, N_TERMS - 1)):
            by_powers[term] += by_powers[term + 1] @ matrix.T
        return total, np.tensordot(powers[:-1], by_powers[1:], ((0, 1), (0, 1))) / rate

    def _chunks(self) -> Iterator[slice]:
        size = CHUNK_CELLS // self.counts.shape[1]
        return (slice(first, first + size) for first in range(0, len(self.counts), size))


def score(derivatives: Floats) -> Floats:
    """The derivative in each rate, whose diagonal entry falls as it rises, from those in Q."""
    return np.asarray(derivatives - derivatives.diagonal()[:, None])


def _poisson(means: Floats) -> Floats:
    """(terms, means) the Poisson probabilities."""
    terms = np.empty((N_TERMS, len(means)))
    terms[0] = np.exp(-means)
    for count in range(1, N_TERMS):
        np.multiply(terms[count - 1], means, out=terms[count])
    terms *= _RECIPROCAL_FACTORIALS[:, None]
    return terms
