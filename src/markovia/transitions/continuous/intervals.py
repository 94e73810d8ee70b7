"""What the transitions between two visits depend on, and the matrices that follow from it.

Every entry into an *exactly timed* state, such as death, has a row at its time. So an interval that
ends in such an entry contributes a density, Σₖ P[i, k] Q[k, j], and any other interval held no such
entry. If every state is exactly timed, that is the likelihood of a log of jumps.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from markovia.core.labels import MISSING, Labels, is_missing
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.engine import TransitionGraph
from markovia.engine.exponential import Expectations, JumpGraph, reachable

OPEN, WITHOUT_ENTRY, ENDS_IN_ENTRY = range(3)
"""What is known of the exact entries in an interval: after the last observation, nothing."""


class Intervals(NamedTuple):
    """Some intervals between visits, one in each column."""

    kinds: Ints
    last_periods: Ints
    """The period in which each ends."""
    lengths: Floats
    """(periods, intervals) the time that it spends in each."""
    design: Floats
    """(1 + columns, intervals) 1, and the covariates at its start less their typical values."""

    def take(self, which: Ints) -> "Intervals":
        return Intervals._make(field.take(which, axis=-1) for field in self)


@dataclass(frozen=True)
class EncodedIntervals:
    """The interval that ends at each row. Equal ones are computed once, so they are kept once."""

    distinct: Intervals
    """In order of length, so that neighbours need as many squarings."""
    index: Ints
    """(rows,)"""

    @classmethod
    def of(cls, intervals: Intervals) -> "EncodedIntervals":
        fields = np.vstack(intervals)
        # Equal intervals get equal keys. Others seldom do, which would only keep some apart.
        mixed = np.sin(fields * np.arange(1, len(fields) + 1)[:, None]).sum(axis=0)
        order = (intervals.lengths.sum(axis=0) * (1 + 1e-6 * mixed) + 1e-30 * mixed).argsort()
        is_new = np.append(True, np.diff(fields.take(order, axis=1)).any(axis=0))
        index = np.empty(len(order), np.int64)
        index[order] = is_new.cumsum() - 1
        return cls(intervals.take(order[is_new]), index)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Any) -> "EncodedIntervals":
        return EncodedIntervals(self.distinct, self.index[rows])

    def by_row(self) -> Intervals:
        return self.distinct.take(self.index)

    def among(self, rows: Ints) -> tuple[Intervals, Ints]:
        """The distinct intervals of some rows, and which of them each row has."""
        used, index = np.unique(self.index[rows], return_inverse=True)
        return self.distinct.take(used), index


def interval_kinds(data: Sequences, marks: Labels) -> Ints:
    """(rows,) the kind of the interval that ends at each, from the values that mark an entry."""
    values = data.values.reshape(data.n_steps, -1)
    seen = np.flatnonzero(~is_missing(values).all(axis=1))
    codes, sequences = marks.codes(values[seen, 0]), data.sequence_at(seen)
    lasts = np.full(data.n_sequences, MISSING)
    lasts[sequences] = seen
    is_followed = np.arange(data.n_steps) <= lasts.repeat(data.lengths)
    kinds = np.where(is_followed, WITHOUT_ENTRY, OPEN)
    is_repeat = np.append(False, (codes[1:] == codes[:-1]) & (sequences[1:] == sequences[:-1]))
    kinds[seen[(codes >= 0) & ~is_repeat]] = ENDS_IN_ENTRY
    return kinds


class Structure:
    """The allowed jumps, and the transitions between two visits that they make possible.

    An exactly timed state that can be left has an absorbing *copy*. Where an interval is known to
    hold no entry, the jumps into that state lead to the copy, so that no path goes on through it.
    """

    def __init__(self, allowed: Bools, exact: tuple[int, ...]) -> None:
        count = len(allowed)
        self.cells = sources, targets = allowed.nonzero()
        is_reached = reachable(allowed)
        self.graph = TransitionGraph(count, is_reached.nonzero()[0], is_reached.nonzero()[1])
        self.graph.has_transient_states = not is_reached.all()
        is_exact = np.isin(np.arange(count), exact)
        is_copied = is_exact & allowed.any(axis=1)
        copied = np.flatnonzero(is_copied[targets])
        self._copied, self._has_ends = copied, bool(exact)
        self._jump_of = np.append(np.arange(len(sources)), copied)
        to_copies = count + is_copied.cumsum()[targets[copied]] - 1
        state_of = np.append(np.arange(count), np.flatnonzero(is_copied))
        self._jumps = JumpGraph(
            len(state_of), sources[self._jump_of], np.append(targets, to_copies)
        )
        is_copy = np.arange(len(self._jump_of)) >= len(sources)
        is_diverted = ~is_copy & is_copied[targets[self._jump_of]]
        self._is_in_use = np.column_stack((~is_copy, ~is_diverted, ~is_diverted))
        """(jumps, kinds)"""
        self._entries = np.flatnonzero(is_exact[targets[self._jump_of]] & ~is_diverted)
        self._n_parts = len(state_of) + len(self._jump_of)
        starts, ends = self._jumps.entries
        edges = is_reached.cumsum().reshape(count, count) - 1
        self._edge_of = np.where(starts < count, edges[state_of[starts], state_of[ends]], 0)
        self._real = np.flatnonzero(ends < count)
        self._in_copies = np.flatnonzero((starts < count) & (ends >= count))

    def log_probabilities(self, rates: Floats, intervals: Intervals) -> Floats:
        """(edges, intervals) from rates (periods, jumps, intervals or 1)."""
        return self._by_edge(self._jumps.log_probabilities(*self._factors(rates, intervals)))

    def _by_edge(self, logs: Floats) -> Floats:
        if not len(self._copied):
            return logs
        merged, edges = logs[self._real], self._edge_of[self._in_copies]
        merged[edges] = np.maximum(merged[edges], logs[self._in_copies])  # One of the two is 0.
        return merged

    def expectations(self, rates: Floats, intervals: Intervals, counts: Floats) -> Expectations:
        """By period, from the (edges, intervals) expected transitions."""
        n_states, n_periods = self.graph.n_expanded, len(rates)
        if len(self._copied):
            counts = counts[self._edge_of] * (self._jumps.entries[0] < n_states)[:, None]
        times, jumps, logs = self._jumps.expectations(*self._factors(rates, intervals), counts)
        for period in range(n_periods if self._has_ends else 0):
            jumps[period] += jumps[-1] * (n_periods == 1 or intervals.last_periods == period)
        if len(self._copied):
            jumps[:, self._copied] += jumps[:, -len(self._copied) :]
        jumps = jumps[:n_periods, : len(self.cells[0])]
        return Expectations(times[:, :n_states], jumps, self._by_edge(logs))

    def _factors(self, rates: Floats, intervals: Intervals) -> tuple[Floats, Floats, Floats | None]:
        kinds, last_periods, lengths, _ = intervals
        if len(self._copied):
            rates = rates[:, self._jump_of] * self._is_in_use[:, kinds]
        if not self._has_ends:
            return rates, lengths, None
        last, is_entry = np.zeros((self._n_parts, len(kinds))), kinds == ENDS_IN_ENTRY
        last[: self.graph.n_expanded] = ~is_entry
        for period, own in enumerate(rates[:, self._entries]):
            ends_here = is_entry if len(rates) == 1 else is_entry & (last_periods == period)
            last[self._jumps.n_states + self._entries] += own * ends_here
        return rates, lengths, last


@lru_cache(maxsize=16)
def structure_of(allowed: bytes, n_states: int, exact: tuple[int, ...]) -> Structure:
    """A fit asks for the same one at every iteration."""
    return Structure(np.frombuffer(allowed, bool).reshape(n_states, -1), exact)
