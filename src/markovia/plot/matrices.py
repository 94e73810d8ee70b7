"""One transition matrix between the states of any model, averaged where it has no single one."""

from typing import Any, NamedTuple

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.discrete import MarkovChain
from markovia.chain.higher_order import HigherOrderChain
from markovia.chain.matrices import normalised, scale_rows, sparse
from markovia.core.types import Data, Floats, Ints
from markovia.hmm.model import HMM
from markovia.plot.style import largest
from markovia.plot.views import DataView, model_and_data
from markovia.transitions.base import expanded_matrix


class AverageTransitions(NamedTuple):
    """A model's own Markov chain, or its average."""

    chain: Any
    title: str

    @property
    def are_rates(self) -> bool:
        return isinstance(self.chain, ContinuousChain)

    def entries(self, rows: Ints, columns: Ints) -> Floats:
        """At these pairs of positions, which broadcast."""
        matrix = self.chain.rates if self.are_rates else self.chain.transitions
        rows, columns = np.broadcast_arrays(rows, columns)
        return np.asarray(matrix[rows.flatten(), columns.flatten()]).reshape(rows.shape)

    def most_visited(self, most: int) -> tuple[Ints, Floats, str]:
        """Up to so many states, the matrix among them, and a title that says what was left out."""
        count, title = self.chain.n_states, self.title
        kept = np.arange(count)
        if count > most:
            kept = largest(self.chain.long_run(), most)
            title += f"\namong the {most} most visited of {count:,} states"
        return kept, self.entries(kept[:, None], kept).clip(min=0), title


def average_transitions(model: Any, data: Data = None) -> AverageTransitions:
    """Transitions with memory are averaged over the long run, and varying ones over the data."""
    model, data = model_and_data(model, data)
    if isinstance(model, ContinuousChain):
        return AverageTransitions(model, "Transition rates")
    if isinstance(model, HigherOrderChain):
        state_of = [model.states.position(history[-1], "state") for history in model.chain.states]
        return _over_the_long_run(model, model.chain, np.array(state_of))
    if not isinstance(model, HMM) or model.transitions is not model.operator:
        return AverageTransitions(getattr(model, "chain", model), "Transition probabilities")
    operator = model.operator
    if operator.state_of is not None:
        start = np.exp(operator.log_start(model.start))
        expanded = MarkovChain(expanded_matrix(operator.weights(None)), None, start)
        return _over_the_long_run(model, expanded, operator.state_of)
    if data is None:
        raise ValueError("these transitions vary by step, so their average needs data")
    data = DataView(model, data).data
    transitions, filtered = operator.weights(operator.encode(data)), model.filter(data)
    graph, rows = transitions.graph, np.delete(np.arange(data.n_steps), data.offsets[:-1])
    if not len(rows) or not callable(transitions.log_weights):
        raise ValueError("these transitions vary by step, and no sequence has a second step")
    rows = rows[:: 1 + len(rows) * graph.n_edges // 20_000_000]
    flows = (filtered[rows - 1][:, graph.sources] + 1e-100) * np.exp(transitions.log_weights(rows))
    return _from_flows(model, flows.sum(axis=0), graph.sources, graph.targets, "the data")


def _over_the_long_run(model: Any, expanded: MarkovChain, state_of: Ints) -> AverageTransitions:
    # A transient state has no probability in the long run, so it is weighted by its visits.
    visits = expanded.expected_visits()
    weights = np.where(np.isinf(visits), expanded.long_run(), visits * 1e-30) + 1e-200
    flows = scale_rows(sparse(expanded.transitions), weights).tocoo()
    return _from_flows(model, flows.data, state_of[flows.row], state_of[flows.col], "the long run")


def _from_flows(
    model: Any, flows: Floats, sources: Ints, targets: Ints, over: str
) -> AverageTransitions:
    matrix = normalised(sparse((flows, (sources, targets)), (len(model.states),) * 2))
    chain = MarkovChain(matrix, model.states, model.start)
    return AverageTransitions(chain, f"Transition probabilities, averaged over {over}")
