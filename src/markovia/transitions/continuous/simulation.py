"""Paths in continuous time, jump by jump (Gillespie, 1977), as they are seen at given visits."""

from typing import NamedTuple

import numpy as np

from markovia.chain.continuous import MAX_JUMPS
from markovia.core.jit import kernel
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.transitions.continuous.operator import ContinuousTransitions


class Visits(NamedTuple):
    """The rows of simulated data: the visits, and the entries into exactly timed states."""

    rows: Ints
    """The visit at each, or the last before it."""
    delays: Floats
    """The time since that visit."""
    states: Ints


def visits(
    operator: ContinuousTransitions, firsts: Ints, data: Sequences, rng: np.random.Generator
) -> Visits:
    """From each sequence's first state. One that enters an exactly timed absorbing state ends."""
    intervals = operator.encode(data).by_row()
    (sources, targets), rates = operator.structure.cells, operator.rates_in(intervals.design)
    bounds = sources.searchsorted(np.arange(operator.n_states + 1))
    is_exact = np.isin(np.arange(operator.n_states), operator.exact or ())
    jumps = bounds, np.ascontiguousarray(targets), is_exact
    table = _simulate(data.offsets, firsts, jumps, np.array(rates), intervals.lengths, rng)
    if not len(table):
        raise ValueError(f"paths this long are above the limit of {MAX_JUMPS:,} jumps")
    return Visits(table[:, 0].astype(np.int64), table[:, 1], table[:, 2].astype(np.int64))


@kernel
def _simulate(
    offsets: Ints,
    firsts: Ints,
    jumps: tuple[Ints, Ints, Bools],
    rates: Floats,
    lengths: Floats,
    rng: np.random.Generator,
) -> Floats:
    """(rows, 3) the fields of `Visits`; none if there are too many jumps."""
    bounds, targets, is_exact = jumps
    table, count, n_jumps = np.empty((2 * offsets[-1], 3)), 0, 0
    for sequence in range(len(firsts)):
        state = firsts[sequence]
        for row in range(offsets[sequence], offsets[sequence + 1]):
            passed, column = 0.0, min(row, rates.shape[2] - 1)
            for period in range(len(lengths)):
                end = passed + lengths[period, row]
                while True:
                    # The first of the competing risks, each of which is exponential.
                    soonest, following = end, state
                    for jump in range(bounds[state], bounds[state + 1]):
                        time = passed + rng.standard_exponential() / rates[period, jump, column]
                        if time < soonest:
                            soonest, following = time, targets[jump]
                    if following == state:
                        break
                    passed, state, n_jumps = soonest, following, n_jumps + 1
                    if n_jumps > MAX_JUMPS:
                        return table[:0]
                    if is_exact[state]:
                        if count + offsets[-1] - row >= len(table):
                            table = np.concatenate((table, table))
                        table[count, 0], table[count, 1], table[count, 2] = row - 1, passed, state
                        count += 1
                passed = end
            if is_exact[state] and bounds[state] == bounds[state + 1] and row > offsets[sequence]:
                break
            table[count, 0], table[count, 1], table[count, 2] = row, 0.0, state
            count += 1
    return table[:count]
