"""What the engine works on: weighted paths through slots, with no notion of a model.

A *slot* is what a path occupies at one step. In a plain HMM the slots are the states; a model
with memory (a higher order, durations) has several slots for each state. A *row* is a position in
the sequences laid end to end. A path's weight is the product of its start, its moves and its
evidence; the weights need not sum to anything.
"""

from dataclasses import dataclass

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.moves import ByRow, Moves, to_planes
from markovia.kernels.numbers import Number


class Impossible(ValueError):
    """No path reaches `row` with any weight."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


class Lookup:
    """Evidence for data with few distinct values: log weights (values, states), at most 0."""

    def __init__(self, log_weights: Floats) -> None:
        # The first row serves the code -1, a missing observation.
        self.logs = np.zeros((len(log_weights) + 1, log_weights.shape[1]))
        self.logs[1:] = log_weights
        self._planes: dict[type[Number], Floats] = {}

    def planes(self, kind: type[Number]) -> Floats:
        if kind not in self._planes:
            self._planes[kind] = to_planes(kind, self.logs)
        return self._planes[kind]


@dataclass(slots=True)
class Trellis:
    """Every path through one or many sequences."""

    offsets: Ints
    """(sequences + 1,) the row at which each sequence begins, then the number of rows."""
    log_start: Floats
    """(slots,) none far above 0."""
    moves: Moves
    evidence: ByRow | tuple[Lookup, Ints]
    """The log weight of each state at each row: a function, or a table and each row's code."""
    owners: Ints | None = None
    """(slots,) the state of each slot, ascending and with none left out, where they differ."""
    entry: Floats | None = None
    """If the first sequence began in earlier data: the message that `carry` brought to its last
    row. That row is repeated as the first one here, and is not counted again."""
    exit: Floats | None = None
    """If the last sequence goes on: the message that `carry` brought back to the last row here."""

    def log_evidence(self, rows: Ints) -> Floats:
        """(len(rows), slots)"""
        if callable(self.evidence):
            logs = self.evidence(rows)
        else:
            lookup, codes = self.evidence
            logs = lookup.logs[codes[rows] + 1]
        return logs if self.owners is None else logs[:, self.owners]
