"""The E step in continuous time where every row shows its state, so that only jumps are hidden.

The transitions between visits are then counted once, and no forward-backward pass is needed.
"""

from functools import reduce
from typing import Any

import numpy as np

from markovia.core.statistics import add
from markovia.core.threads import parallel_map
from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.data.sequences import sequence_weights
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.model import Model
from markovia.inference.sources import MemorySource
from markovia.transitions.continuous.intervals import Intervals

MAX_CELLS = 1 << 16
"""Intervals times edges in one block."""
Block = tuple[Intervals, Ints, Floats]
"""Distinct intervals; and the transitions in them, as places in (edges, intervals), and weights."""


class SeenStates(MemorySource):
    """Data whose (steps,) `states` are all seen, and all possible, given each first one."""

    def __init__(self, data: Sequences, states: Ints) -> None:
        super().__init__(data)
        self._states, self._blocks = states, list[Block]()
        weights = sequence_weights(data)
        self._weights = weights.repeat(data.lengths)

    def e_step(self, model: Model, best_path: bool = False) -> SufficientStatistics:
        operator: Any = model.operator

        def on_block(block: Block) -> Any:
            intervals, places, weights = block
            size = operator.structure.graph.n_edges * len(intervals.kinds)
            counts = np.bincount(places, weights, size).reshape(-1, len(intervals.kinds))
            sums, logs = operator.jump_sums(intervals, counts)
            return float(np.vecdot(logs.take(places), weights)), sums

        log_likelihood, sums = reduce(add, parallel_map(on_block, self._counted(model)))
        occupancy = np.bincount(self._states, self._weights, model.n_states)
        return SufficientStatistics(log_likelihood, None, sums, ({}, occupancy))

    def _counted(self, model: Model) -> list[Block]:
        if not self._blocks:
            operator: Any = model.operator
            encoded, graph = self.encoded(model).design, operator.structure.graph
            edges = np.zeros((model.n_states,) * 2, np.int64)
            edges[graph.sources, graph.targets] = np.arange(graph.n_edges)
            rows = np.delete(np.arange(self.data.n_steps), self.data.offsets[:-1])
            rows = rows[encoded.index[rows].argsort()]
            size = max(MAX_CELLS // graph.n_edges, 64)
            for own in np.split(rows, np.flatnonzero(np.diff(encoded.index[rows] // size)) + 1):
                intervals, index = encoded.among(own)
                edge = edges[self._states[own - 1], self._states[own]]
                counts: Any = np.bincount(edge * len(intervals.kinds) + index, self._weights[own])
                self._blocks.append((intervals, counts.nonzero()[0], counts[counts > 0]))
        return self._blocks
