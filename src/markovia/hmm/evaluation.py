"""How probable the data is, and the tables that lead there."""

import numpy as np

from markovia import engine
from markovia.core.logs import weighted_sum
from markovia.core.types import Data, Floats, Label
from markovia.engine.cpu.forward import add_log_emissions
from markovia.hmm.parts import Parts
from markovia.inference.encoding import EncodedData, ending_in, sequences_for
from markovia.inference.model import Model
from markovia.out_of_core import queries
from markovia.out_of_core.chunks import Chunks, MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages

WINDOW = 1 << 20
"""The most rows that are scored at a time, so that memory does not follow the length."""


class Evaluation(Parts):
    """The forward and backward algorithms."""

    def log_likelihood(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> float:
        """The log probability of the data, with each sequence counted by its weight.

        Minus infinity means impossible. `unknown="missing"` takes a symbol that the model lacks
        as a missing observation, and `unknown="rare"` charges it the family's `rare` probability,
        here and in every other method.

        `final_state` counts only the paths on which every sequence ends in that state, as in
        `fit`: the result is then log P(observations, final state).

        >>> from markovia.examples.textbook import urns
        >>> round(float(np.exp(urns.log_likelihood(["red", "white", "red"]))), 6)
        0.130218
        """
        data = data if isinstance(data, Chunks) else sequences_for(self, data)
        totals = self.log_likelihoods(data, final_state=final_state, unknown=unknown)
        return weighted_sum(totals, data.weights)

    def log_likelihoods(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(sequences,) the log probability of each sequence.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_likelihoods([["red"], ["red", "white", "red"]]))
        array([0.54    , 0.130218])
        """
        if isinstance(data, Chunks) and final_state is None:
            return queries.log_likelihoods(BoundaryMessages(data, self, unknown))
        data = ending_in(self, data, final_state)
        size = min(max((WINDOW << 7) // self.operator.n_expanded, 1024), WINDOW)
        if data.n_steps <= size:
            return engine.log_likelihoods(EncodedData(self, data, unknown).trellis(self))
        return self.log_likelihoods(MemoryChunks(data, size), unknown=unknown)

    def log_forward(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(steps, states) log α: of the observations up to a step, and of the state there.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_forward(["red", "white"]))
        array([[0.1   , 0.16  , 0.28  ],
               [0.077 , 0.1104, 0.0606]])
        """
        observed = EncodedData(self, ending_in(self, data, final_state), unknown)
        logs = _by_state(self, _log_alpha(observed.trellis(self)))
        return observed.data.to_source_order(logs)

    def log_backward(
        self, data: Data, *, final_state: Label = None, unknown: str = "error"
    ) -> Floats:
        """(steps, states) log β: of the observations after a step, given the state there.

        Where the transitions have memory, it is given the observations so far as well.

        >>> from markovia.examples.textbook import urns
        >>> np.exp(urns.log_backward(["red", "white"]))
        array([[0.46, 0.51, 0.43],
               [1.  , 1.  , 1.  ]])
        """
        observed = EncodedData(self, ending_in(self, data, final_state), unknown)
        trellis = observed.trellis(self)
        logs, constants = engine.log_messages(trellis, backward=True)
        if trellis.state_of is not None:
            alpha = _log_alpha(trellis)
            reached = _by_state(self, alpha)
            logs = _by_state(self, alpha + logs) - np.where(reached > -np.inf, reached, 0)
        logs += constants[:, None]
        return observed.data.to_source_order(logs)


def _log_alpha(trellis: engine.Trellis) -> Floats:
    logs, constants = engine.log_messages(trellis)
    logs += constants[:, None]
    return add_log_emissions(trellis, logs)


def _by_state(model: Model, logs: Floats) -> Floats:
    if (owners := model.operator.state_of) is None:
        return logs
    return np.logaddexp.reduceat(logs, np.searchsorted(owners, np.arange(model.n_states)), axis=1)
