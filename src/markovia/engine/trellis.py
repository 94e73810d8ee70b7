"""What the engine works on: weighted paths through slots, with no notion of a model.

A *slot* is what a path occupies at one step. In a plain HMM the slots are the states; a model
with memory (a higher order, durations) has several slots for each state. A *row* is a position in
the sequences laid end to end. A path's weight is the product of its start, its moves and its
evidence; the weights need not sum to anything.
"""

from dataclasses import dataclass

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.engine.cpu.simd.semirings import Number
from markovia.engine.graph import ByRow, TransitionWeights, to_planes


class EmissionTable:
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
    transitions: TransitionWeights
    log_emissions: ByRow | tuple[EmissionTable, Ints]
    """The log weight of each state at each row: a function, or a table and each row's code."""
    state_of: Ints | None = None
    """(slots,) the state of each slot, ascending and with none left out, where they differ."""
    log_end: Floats | None = None
    """(expanded,) or (sequences, expanded) the log weight of ending in each state."""
    continues: bool = False
    """Whether the first sequence began in earlier data. Its start is then the boundary message at
    that data's last row, which is repeated as the first row here and is not counted again."""

    @property
    def has_shared_ends(self) -> bool:
        return self.log_start.ndim == 1 and self.log_end is None and not self.continues

    def log_emissions_at(self, rows: Ints) -> Floats:
        """(len(rows), slots)"""
        if callable(self.log_emissions):
            logs = self.log_emissions(rows)
        else:
            lookup, codes = self.log_emissions
            logs = lookup.logs[codes[rows] + 1]
        return logs if self.state_of is None else logs[:, self.state_of]
