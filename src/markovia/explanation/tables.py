"""The textbook's tables for one short sequence, kept as logarithms so that none underflows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovia.chain.matrices import dense
from markovia.core.labels import is_missing
from markovia.core.logs import log
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.learning.fitting import fit

TIE = 1e-12
"""Products this close are equal on paper, whatever rounding made of them."""


def near_best(logs: Floats) -> Array:
    """Which entries tie for the greatest of their column."""
    return np.asarray(logs >= logs.max(axis=0) - TIE)


@dataclass(frozen=True, eq=False, repr=False)
class Tables:
    """Row `t` of each table is the textbook's step `t + 1`, and its columns are the states."""

    model: HMM
    data: Sequences

    @cached_property
    def observations(self) -> list[str]:
        """What was seen at each step, in writing."""
        rows = self.data.values.reshape(self.data.n_steps, -1)
        cells = np.where(is_missing(rows), "?", rows.astype(object))
        return [", ".join(str(cell).removesuffix(".0") for cell in row) for row in cells]

    @cached_property
    def log_a(self) -> Floats:
        """(states, states) of the transitions."""
        return log(dense(self.model.operator.state_matrix(), "the transitions"))

    @cached_property
    def log_b(self) -> Floats:
        """Of each step's observation in each state; 0 where it is missing."""
        trellis = EncodedData(self.model, self.data).trellis(self.model)
        return trellis.log_emissions_at(np.arange(self.data.n_steps))

    @cached_property
    def log_alpha(self) -> Floats:
        return self.model.log_forward(self.data)

    @cached_property
    def log_beta(self) -> Floats:
        return self.model.log_backward(self.data)

    @cached_property
    def log_likelihood(self) -> float:
        return self.model.log_likelihood(self.data)

    @cached_property
    def log_delta(self) -> Floats:
        # The engine rescales its Viterbi scores and keeps no pointers; a student needs both whole.
        rows = [log(self.model.start) + self.log_b[0]]
        for evidence in self.log_b[1:]:
            rows.append((rows[-1][:, None] + self.log_a).max(axis=0) + evidence)
        return np.array(rows)

    @property
    def is_possible(self) -> bool:
        return self.log_likelihood > -np.inf

    @property
    def probability(self) -> float:
        """P(observations)."""
        return float(np.exp(self.log_likelihood))

    @property
    def alpha(self) -> Floats:
        """α: P(the observations up to a step, and the state there)."""
        return np.exp(self.log_alpha)

    @property
    def beta(self) -> Floats:
        """β: P(the observations after a step, given the state there)."""
        return np.exp(self.log_beta)

    @property
    def delta(self) -> Floats:
        """δ: as α, but along only the best path to that state."""
        return np.exp(self.log_delta)

    @cached_property
    def psi(self) -> Ints:
        """ψ: the position of the state before, on that path; -1 where there is none."""
        pointers = np.full(self.log_delta.shape, -1)
        for step, before in enumerate(self.log_delta[:-1], 1):
            ways = before[:, None] + self.log_a
            pointers[step] = np.where(ways.max(axis=0) > -np.inf, near_best(ways).argmax(0), -1)
        return pointers

    @cached_property
    def indices(self) -> Ints:
        """(steps,) the best path as positions; empty if the observations are impossible."""
        if not self.is_possible:
            return np.zeros(0, np.int64)
        backwards = [near_best(self.log_delta[-1]).argmax()]
        for pointers in self.psi[:0:-1]:
            backwards.append(pointers[backwards[-1]])
        return np.array(backwards[::-1])

    @property
    def path(self) -> Array:
        """(steps,) the states of the best path."""
        return self.model.states.take(self.indices)

    @property
    def path_probability(self) -> float:
        """P(observations, best path)."""
        return float(self.delta[-1].max())

    @cached_property
    def gamma(self) -> Floats:
        """γ: P(the state at a step, given all the observations)."""
        return self.model.posterior(self.data)

    @cached_property
    def xi(self) -> Floats:
        """(steps - 1, states, states) ξ: P(a move from a step to the next, given them all)."""
        self.gamma  # noqa: B018 - it names the step at which impossible data fails.
        ahead = (self.log_b + self.log_beta)[1:, None]
        return np.exp(self.log_alpha[:-1, :, None] + self.log_a + ahead - self.log_likelihood)

    @cached_property
    def updated(self) -> HMM:
        """The model after one Baum-Welch step."""
        return fit(self.data, initial=self.model, max_iterations=1).model
