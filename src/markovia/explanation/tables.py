"""The textbook's tables for one short sequence, from `engine/reference.py`."""

from functools import cached_property

import numpy as np

from markovia.chain.matrices import dense
from markovia.core.errors import ImpossibleDataError
from markovia.core.labels import is_missing
from markovia.core.logs import log
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.engine import reference
from markovia.engine.graph import INVALID_WEIGHT
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData, ErrorLocation
from markovia.learning.fitting import fit

MAX_STATES, MAX_STEPS = 12, 100
TIE = 1e-12
"""Products this close are equal on paper, whatever rounding made of them."""


class Tables:
    """Row `t` of each table is the textbook's step `t + 1`, and its columns are the states."""

    def __init__(self, model: HMM, data: Sequences, digits: int = 6) -> None:
        self.model, self.data, self.digits = model, data, digits
        self.log_pi = log(model.start)
        self.log_a = log(dense(model.operator.state_matrix(), "the transitions"))
        trellis = EncodedData(model, data).trellis(model)
        self.log_b = trellis.log_emissions_at(np.arange(data.n_steps))
        """0 where the observation is missing."""
        if not (self.log_b < np.inf).all():
            raise ValueError(INVALID_WEIGHT)
        parameters = self.log_pi, self.log_a, self.log_b
        self.log_alpha = reference.forward(*parameters)
        self.log_beta = reference.backward(self.log_a, self.log_b)
        self._expectations = reference.expected_counts(*parameters)
        self.log_likelihood = self._expectations.log_likelihood
        self.is_possible = self.log_likelihood > -np.inf
        best = reference.viterbi(*parameters, tolerance=TIE)
        self.log_delta, self.psi = best.log_delta, best.psi
        self.indices = best.path if self.is_possible else best.path[:0]
        """(steps,) the best path as positions; empty if the observations are impossible."""
        self.path = model.states.take(self.indices)
        """(steps,) the states of the best path."""
        with np.errstate(over="ignore"):  # A product of densities has no upper limit.
            self.alpha = np.exp(self.log_alpha)
            """α: P(the observations up to a step, and the state there)."""
            self.beta = np.exp(self.log_beta)
            """β: P(the observations after a step, given the state there)."""
            self.delta = np.exp(self.log_delta)
            """δ: as α, but along only the best path to that state."""
            self.probability = float(np.exp(self.log_likelihood))
            """P(observations)."""
        self.path_probability = float(self.delta[-1].max())
        """P(observations, best path)."""

    @cached_property
    def observations(self) -> list[str]:
        """Each step's observation, as text."""
        rows = self.data.values.reshape(self.data.n_steps, -1)
        cells = np.where(is_missing(rows), "?", rows.astype(object))
        return [", ".join(str(cell).removesuffix(".0") for cell in row) for row in cells]

    @property
    def gamma(self) -> Floats:
        """γ: P(the state at a step, given all the observations)."""
        return self._posterior().gamma

    @property
    def xi(self) -> Floats:
        """(steps - 1, states, states) ξ: P(the states at a step and the next, given them all)."""
        return self._posterior().xi

    @cached_property
    def updated(self) -> HMM:
        """The model after one Baum-Welch step."""
        return fit(self.data, initial=self.model, max_iterations=1, tolerance=0).model

    def _posterior(self) -> reference.Expectations:
        if not self.is_possible:
            with ErrorLocation(self.data):
                raise ImpossibleDataError(self._first_impossible_step())
        return self._expectations

    def _first_impossible_step(self) -> int:
        return int(np.isinf(self.log_alpha).all(axis=1).argmax())
