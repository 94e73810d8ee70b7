"""The transition probabilities of many intervals of continuous time, and what happens within them.

An interval may have several *pieces*, each with its own generator Q. Its matrix is the product of
their exp(Q t), and of any last factor. `cpu/kernels/exponential.py` has the method.
"""

import math
from typing import NamedTuple

import numpy as np

from markovia.core.logs import log
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.kernels.exponential import MAX_NORM, N_TERMS, exponentiate
from markovia.engine.cpu.simd.intrinsics import vector_type
from markovia.engine.cpu.simd.memory import empty, workspace
from markovia.engine.cpu.simd.operations import WIDTH
from markovia.engine.cpu.simd.semirings import LN2, Extended, Scaled

_LOWEST_LOG = -550
"""Entries above this are ordinary floats, and so are their reciprocals times any count."""
_WIDE, _MAX_WIDE_ENTRIES = 64, 256
"""Many lanes share the cost of finding each term, as long as the tape stays in cache."""
_NOTHING = np.empty((0, 0))


def reachable(jumps: Bools) -> Bools:
    """(states, states) where any number of these jumps can lead, none included."""
    paths = jumps | np.eye(len(jumps), dtype=bool)
    for _ in range(len(jumps).bit_length()):
        paths = paths @ paths
    return paths


class Expectations(NamedTuple):
    """What happens within some intervals, given their two ends."""

    times: Floats
    """(pieces, states, intervals) the expected time in each state."""
    jumps: Floats
    """(factors, jumps, intervals)"""
    log_probabilities: Floats
    """(entries, intervals) of those ends."""


class JumpGraph:
    """The jumps that a generator allows, and the entries of exp(Q t) that they make positive."""

    def __init__(self, n_states: int, sources: Ints, targets: Ints) -> None:
        self.n_states, self.sources, self.n_jumps = n_states, sources, len(sources)
        is_in_q = np.eye(n_states, dtype=bool)
        is_in_q[sources, targets] = True
        is_entry = reachable(is_in_q)
        self.entries = np.array(is_entry.nonzero())
        """(2, entries) the states at the two ends."""
        numbers, states = is_entry.cumsum().reshape(is_entry.shape) - 1, np.arange(n_states)
        bounds, terms, size = [], list[Ints](), self.entries.shape[1]
        for is_in_left in is_in_q, is_entry:
            row, column, inner = (is_in_left[:, None] & is_entry.T).nonzero()
            earlier = sum(map(len, terms))
            bounds.append(earlier + numbers[row, column].searchsorted(np.arange(size + 1)))
            terms.append(np.column_stack((numbers[row, inner], numbers[inner, column])))
        rows, columns = np.append(states, sources), np.append(states, targets)
        row_bounds = self.entries[0].searchsorted(np.arange(n_states + 1))
        self._pattern = np.array(bounds), np.vstack(terms), rows, numbers[rows, columns], row_bounds
        """For each kind of product, where each entry's terms begin; the two factors of each term;
        the row and the entry of each part of Q; and where each row of entries begins."""
        self._degree = int(np.bincount(sources, minlength=1).max())

    def log_probabilities(self, rates: Floats, lengths: Floats, last: Floats | None) -> Floats:
        """(entries, intervals)

        Args:
            rates: (pieces, jumps, intervals), or with 1 for all the intervals.
            lengths: (pieces, intervals)
            last: (states + jumps, intervals) the diagonal and the jumps of a last factor.
        """
        return self.expectations(rates, lengths, last, None).log_probabilities

    def expectations(
        self, rates: Floats, lengths: Floats, last: Floats | None, counts: Floats | None
    ) -> Expectations:
        """`counts` (entries, intervals) are how often each interval has each pair of ends."""
        (n_pieces, count), n_states, size = lengths.shape, self.n_states, self.entries.shape[1]
        columns = count + -count % _WIDE
        factors = empty(n_pieces + (last is not None), n_states + self.n_jumps, columns)
        factors[..., count:] = 0
        jumps = np.multiply(rates, lengths[:, None], out=factors[:n_pieces, n_states:, :count])
        if last is not None:
            factors[-1, :, :count] = last
        if not (norm := float(jumps.max(initial=0)) * self._degree) < 1e300:
            raise ValueError("a rate times the length of an interval is too large for a float")
        # A positive entry has a path of fewer jumps than states, which bounds it from below.
        least = [float(x[x > 0].min(initial=1)) for x in (rates, lengths)]
        lowest = n_states * (math.log(least[0]) + math.log(least[1] / n_states)) - n_pieces * norm
        dtype = vector_type(Extended, WIDTH)
        if lowest > _LOWEST_LOG:
            dtype = vector_type(Scaled, _WIDE if size <= _MAX_WIDE_ENTRIES else WIDTH)
        n_slots = len(factors) * (N_TERMS + n_states + 5 + math.frexp(norm / MAX_NORM + 1)[1])
        tape = workspace(dtype.parts, 2 * n_slots * size, dtype.lanes)
        given, results = _NOTHING, empty(dtype.parts, size, columns)
        if counts is not None:
            given = empty(size, columns)
            given[:, :count], given[:, count:] = counts, 0
        by_row, steps = factors.reshape(-1, columns), np.empty((n_slots, 3), np.int64)
        exponentiate(dtype, self._pattern, n_pieces, by_row, given, results, tape, steps)
        logs = log(results[0, :, :count])
        if dtype.parts > 1:
            logs += results[1, :, :count] * LN2
        if counts is None:
            return Expectations(_NOTHING, _NOTHING, logs)
        times = factors[:n_pieces, :n_states, :count] * lengths[:, None]
        return Expectations(times, factors[:, n_states:, :count], logs)
