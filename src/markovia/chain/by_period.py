"""A chain with a matrix for each period, such as each year of age or of tenure."""

from typing import Any

import numpy as np

from markovia.chain.discrete import MarkovChain, in_steps_of
from markovia.chain.fitting.counting import state_codes
from markovia.chain.journeys import as_journeys
from markovia.chain.matrices import dense, normalised, require_dense_size
from markovia.chain.states import Names, note_assumed_start, start_vector
from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.notes import note
from markovia.core.types import Data, Floats
from markovia.core.value import Value
from markovia.data import as_sequences
from markovia.data.sequences import sequence_weights
from markovia.data.timing import steps_since_first

MAX_PRINTED = 6


class PeriodChain(Displayed, Value):
    """A chain whose first step takes the first matrix, and so on. The last holds from then on.

    Args:
        transitions: a `MarkovChain`, or a matrix as that takes it, for each period. Those with
            names are matched by them.
        states, start, step: as for `MarkovChain`.

    >>> ageing = PeriodChain([[[0.9, 0.1], [0, 1]], [[0.5, 0.5], [0, 1]]], ["alive", "dead"])
    >>> ageing.forecast("alive", 3)[:, 0]
    array([1.   , 0.9  , 0.45 , 0.225])
    """

    transitions: Floats
    """(periods, states, states)"""
    states: Labels
    start: Floats
    step: str | None
    last: MarkovChain

    def __init__(
        self, transitions: Any, states: Names = None, start: Any = None, step: Any = None
    ) -> None:
        if not np.iterable(transitions) or not len(given := list(transitions)):
            raise ValueError("transitions takes a matrix for each period")
        chains = []
        for period, each in enumerate(given, 1):
            try:
                chains.append(each if isinstance(each, MarkovChain) else MarkovChain(each, states))
            except ValueError as error:
                raise ValueError(f"period {period}: {error}") from None
        labels, matrices = chains[0].states, []
        for period, chain in enumerate(chains, 1):
            if set(chain.states) != set(labels):
                raise ValueError(f"period {period} has other states: {listing(chain.states)}")
            order = list(map(chain.states.index, labels))
            matrices.append(dense(chain.transitions, "a period")[np.ix_(order, order)])
        start = chains[0].start if start is None else start
        last = MarkovChain(matrices[-1], labels, start, step or chains[0].step)
        self._set(transitions=np.array(matrices), states=labels, start=last.start, step=last.step)
        self._set(last=last)

    def forecast(self, start: Any = None, steps: int = 1) -> Floats:
        """(steps + 1, states) the distribution now, in row 0, and after each step."""
        note_assumed_start(start, self.start)
        rows = [self.start if start is None else start_vector(start, self.states)]
        for matrix in self.transitions[: whole_number(steps, "steps")]:
            rows.append(rows[-1] @ matrix)
        return np.vstack((*rows[:-1], self.last.forecast(rows[-1], steps + 1 - len(rows))))

    def _sections(self) -> list[str | Table]:
        count, states = len(self.transitions), self.states
        tables = [
            Table(f"Period {period}", states, states, matrix, "from")
            for period, matrix in enumerate(self.transitions[:MAX_PRINTED], 1)
        ]
        heading = f"Markov chain with {len(states):,} states and {count:,} periods"
        rest = [f"and {count - MAX_PRINTED:,} more periods"] * (count > MAX_PRINTED)
        return [heading + in_steps_of(self.step), *tables, *rest]


def fit_chain_by_period(data: Data, *, states: Names = None) -> PeriodChain:
    """Estimate a matrix for each step since a sequence began, by maximum likelihood.

    A state that no sequence leaves in some period takes its transitions over all the periods.

    >>> fit_chain_by_period([list("aab"), list("abb")]).transitions[:, 0]
    array([[0.5, 0.5],
           [0. , 1. ]])
    """
    sequences = as_journeys(data, states=states) or as_sequences(data)
    if sequences.n_sequences < 2:
        raise ValueError("a matrix for each period needs many sequences, and the data has one")
    (labels, codes), lengths = state_codes(sequences, states), sequences.lengths
    weights = sequence_weights(sequences)
    periods, firsts, size = steps_since_first(sequences), sequences.offsets[:-1], len(labels)
    rows = np.flatnonzero((np.diff(periods) == 1) & (codes[:-1] >= 0) & (codes[1:] >= 0))
    if not len(rows):
        raise ValueError("the data has no transition: no two steps in a row are both observed")
    require_dense_size(periods[rows].max() + 1, size * size, "a matrix for each period")
    counts = np.zeros((periods[rows].max() + 1, size, size))
    np.add.at(counts, (periods[rows], codes[rows], codes[rows + 1]), weights.repeat(lengths)[rows])
    pooled, totals = normalised(counts.sum(axis=0)), counts.sum(axis=2, keepdims=True)
    if n_pooled := np.count_nonzero((totals[..., 0] == 0) & (pooled.diagonal() < 1)):
        note(f"{n_pooled:,} row(s) have no data in their period, and take that of all the periods")
    matrices = np.where(totals > 0, counts / np.where(totals > 0, totals, 1), pooled)
    starts = np.bincount(codes[firsts] + 1, weights, size + 1)[1:]
    return PeriodChain(
        matrices, labels, starts / starts.sum() if starts.any() else None, sequences.step
    )
