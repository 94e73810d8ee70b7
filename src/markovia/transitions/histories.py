"""The chain on histories of states, for emissions that depend on earlier states too.

With a memory of m, the history (sₜ, ..., sₜ₋ₘ) is numbered by those digits in base `n_states`.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from markovia.core.logs import log
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions.base import Transitions

LOG_NEGLIGIBLE = -92.0
"""The log start of a history that cannot be. What came before a sequence affects no density, so
this changes no result, and a true zero would send the engine to its slower arithmetic."""


class Histories(Transitions):
    """First-order transitions, on histories. A sequence has always been in its first state.

    It has no parameters: its statistics are those of the `operator`.
    """

    operator: Transitions
    memory: int

    def __init__(self, operator: Transitions, memory: int) -> None:
        if operator.state_of is not None:
            raise ValueError(
                "emissions that depend on earlier states need transitions of the first order, "
                f"not {type(operator).__name__}"
            )
        count = operator.n_states
        state_of = np.arange(count ** (memory + 1)) // count**memory
        self._set(operator=operator, memory=memory, n_states=count, state_of=state_of)
        self._set(covariates=operator.covariates, lags=operator.lags)

    def encode(self, data: Sequences) -> Any:
        return self.operator.encode(data)

    def weights(self, encoded: Any) -> TransitionWeights:
        first_order = self.operator.weights(encoded)
        logs, (graph, edge_of) = first_order.log_weights, _graph(first_order.graph, self.memory)
        if callable(logs):
            return TransitionWeights(graph, lambda rows: logs(rows).T[edge_of].T)
        return TransitionWeights(graph, logs[edge_of])

    def log_start(self, start: Floats) -> Floats:
        return np.asarray(
            log(start)[..., self.state_of] + np.where(self.is_steady, 0, LOG_NEGLIGIBLE)
        )

    @property
    def is_steady(self) -> Bools:
        """(histories,) those that have always been in one state."""
        all_ones = sum(self.n_states**lag for lag in range(1 + self.memory))
        return np.asarray(np.arange(self.n_expanded) % all_ones == 0)

    def first_order_counts(self, counts: Floats) -> Floats:
        """(..., edges of the operator) from (..., edges between histories)."""
        by_edge = counts.T.reshape(-1, self.n_states**self.memory, *counts.shape[:-1])
        return np.asarray(by_edge.sum(axis=1).T)

    def statistics(self, encoded: Any, rows: Ints, counts: Floats) -> Statistics:
        return self.operator.statistics(encoded, rows, self.first_order_counts(counts))


@lru_cache(maxsize=16)
def _graph(first_order: TransitionGraph, memory: int) -> tuple[TransitionGraph, Ints]:
    """Each first-order edge becomes one for every earlier history; and which each came from."""
    count = first_order.n_expanded
    n_earlier = count**memory
    edge_of, earlier = np.divmod(np.arange(first_order.n_edges * n_earlier), n_earlier)
    sources = first_order.sources[edge_of] * n_earlier + earlier
    targets = first_order.targets[edge_of] * n_earlier + sources // count
    return TransitionGraph(count * n_earlier, sources, targets), edge_of
