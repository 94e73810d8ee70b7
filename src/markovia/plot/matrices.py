"""One matrix of moves between states, for any model."""

from typing import Any, NamedTuple

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.higher_order import HigherOrderChain
from markovia.chain.matrices import normalised, scale_rows, sparse
from markovia.chain.model import MarkovChain
from markovia.core.types import Data, Floats, Ints
from markovia.hmm.model import HMM
from markovia.plot.subjects import Subject, unpacked
from markovia.transitions.base import expanded_matrix


class TransitionMatrix(NamedTuple):
    """A model's own chain, or the one that it makes on average."""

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

    def busiest(self, most: int) -> tuple[Ints, Floats, str]:
        """Up to so many states, the matrix among them, and a title that says what was left out."""
        count, title = self.chain.n_states, self.title
        kept = np.arange(count)
        if count > most:
            kept = np.sort(np.argsort(-self.chain.long_run(), kind="stable")[:most])
            title += f"\namong the {most} most visited of {count:,} states"
        matrix = self.entries(kept[:, None], kept)
        return kept, matrix.clip(min=0), title


def transition_matrix_of(given: Any, data: Data = None) -> TransitionMatrix:
    """Transitions with memory are averaged over the long run, and varying ones over the data."""
    model, data = unpacked(given, data)
    if isinstance(model, ContinuousChain):
        return TransitionMatrix(model, "Transition rates")
    if isinstance(model, HigherOrderChain):
        owners = np.array([model.states.position(each[-1], "state") for each in model.chain.states])
        return _averaged(model, model.chain, owners)
    if not isinstance(model, HMM) or model.transitions is not model.operator:
        return TransitionMatrix(getattr(model, "chain", model), "Transition probabilities")
    operator = model.operator
    if operator.state_of is not None:
        slots = MarkovChain(
            expanded_matrix(operator.weights(None)),
            None,
            np.exp(model.operator.log_start(model.start)),
        )
        return _averaged(model, slots, operator.state_of)
    if data is None:
        raise ValueError("these transitions change from step to step, so their average needs data")
    steps = Subject(model, data).data
    moves, chances = operator.weights(operator.encode(steps)), model.filter(steps)
    into = np.delete(np.arange(steps.n_steps), steps.offsets[:-1])
    if not len(into) or not callable(moves.log_weights):
        raise ValueError("these transitions change from step to step, and the data has no moves")
    into = into[:: 1 + len(into) * moves.graph.n_edges // 20_000_000]
    ends = moves.graph.sources, moves.graph.targets
    totals = ((chances[into - 1][:, ends[0]] + 1e-100) * np.exp(moves.log_weights(into))).sum(
        axis=0
    )
    matrix = normalised(sparse((totals, ends), (model.n_states,) * 2))
    chain = MarkovChain(matrix, model.states, model.start)
    return TransitionMatrix(chain, "Transition probabilities, averaged over the data")


def _averaged(model: Any, slots: MarkovChain, owners: Ints) -> TransitionMatrix:
    count = len(model.states)
    # A state that is left for good has no share of the long run, but does have its visits.
    visits = slots.expected_visits()
    weights = np.where(np.isinf(visits), slots.long_run(), visits * 1e-30) + 1e-200
    flows = scale_rows(sparse(slots.transitions), weights).tocoo()
    matrix = normalised(
        sparse((flows.data, (owners[flows.row], owners[flows.col])), (count, count))
    )
    chain = MarkovChain(matrix, model.states, model.start)
    return TransitionMatrix(chain, "Transition probabilities, averaged over the long run")
