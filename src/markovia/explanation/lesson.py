"""`explain`: the three questions of an HMM, answered with every number filled in."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.types import Data, Floats
from markovia.explanation.tables import Tables
from markovia.explanation.working import Working, written
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData

MAX_STATES, MAX_STEPS = 12, 100
ANSWER_DIGITS = 10

NOTATION = """\
Steps count from 1. π is the start, a(i, j) the move from i to j, and bₜ(j) the probability
(or density) in state j of what was seen at step t."""
FORWARD = """\
1. Forward: how probable are the observations?
α₁(j) = π(j) × b₁(j), then αₜ(j) = (Σᵢ αₜ₋₁(i) × a(i, j)) × bₜ(j)"""
BACKWARD = """\
2. Backward: the same answer, from the end
β is 1 at the last step, then βₜ(i) = Σⱼ a(i, j) × bₜ₊₁(j) × βₜ₊₁(j)"""
VITERBI = """\
3. Viterbi: which path is the most probable?
δ₁(j) = π(j) × b₁(j), then δₜ(j) = maxᵢ(δₜ₋₁(i) × a(i, j)) × bₜ(j), and ψₜ(j) is that best i"""
BAUM_WELCH = """\
4. One Baum-Welch step: which model fits better?
The probability of being in i at step t is γₜ(i) = αₜ(i) × βₜ(i) / P(O)"""
MOVES = """\
That of then moving to j is ξₜ(i, j) = αₜ(i) × a(i, j) × bₜ₊₁(j) × βₜ₊₁(j) / P(O)"""
NEW_CHAIN = "The new start is γ₁, and a′(i, j) = Σₜ ξₜ(i, j) / Σₜ γₜ(i), without the last step"
NEW_EMISSIONS = "Each state's emissions are fitted to the observations, weighted by its γ"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed, Tables):
    """A worked example. It prints in full, and holds its tables as (steps, states) arrays:

    `alpha`, `beta`, `delta`, `psi`, `gamma` and `xi`; then `probability`, `path`,
    `path_probability`, and the model after one Baum-Welch step, `updated`.
    """

    digits: int = 6

    def _sections(self) -> list[str | Table]:
        work = Working(self, self.digits)
        pointers = [["-" if at < 0 else work.names[at] for at in row] for row in self.psi]
        trellis = self._written(self.log_delta)
        for row, at in zip(trellis, self.indices, strict=False):
            row[at] = f"[{row[at]}]"
        sections = [
            *self.model._sections(),
            f"Observations O: {'; '.join(self.observations)}\n{NOTATION}",
            self._by_step("b", self._written(self.log_b)),
            _worked(FORWARD, work.forward()),
            self._by_step("α", self._written(self.log_alpha)),
            _worked(BACKWARD, work.backward()),
            self._by_step("β", self._written(self.log_beta)),
            _worked(VITERBI, work.viterbi()),
            self._by_step("δ, with the best path in brackets", trellis),
            self._by_step("ψ", pointers),
        ]
        if not self.is_possible:
            step = int(np.isinf(self.log_alpha).all(axis=1).argmax()) + 1
            ending = "so there is no best path and nothing to learn"
            return [*sections, f"P(O) = 0: no state is possible at step {step}, {ending}."]
        before, after, best = (
            written(each, max(ANSWER_DIGITS, self.digits))
            for each in (
                self.log_likelihood,
                self.updated.log_likelihood(self.data),
                self.log_delta[-1].max(),
            )
        )
        path = " → ".join(work.names[at] for at in self.indices)
        return [
            *sections,
            f"The greatest last δ is in {work.best(self.log_delta[-1])}; ψ leads back: {path}",
            _worked(BAUM_WELCH, work.occupancies()),
            _worked(MOVES, work.moves()),
            _worked(NEW_CHAIN, work.new_chain()),
            _worked(NEW_EMISSIONS, work.new_emissions()),
            "The new model",
            *self.updated._sections()[1:],
            f"Answers\nP(O) = {before}\nBest path: {path}, with P(O, path) = {best}\n"
            f"After one Baum-Welch step, P(O) = {after}",
        ]

    def _written(self, logs: Floats) -> list[list[str]]:
        return [[written(each, self.digits) for each in row] for row in logs]

    def _by_step(self, title: str, cells: list[list[str]]) -> Table:
        steps = [f"{step} {seen}" for step, seen in enumerate(self.observations, 1)]
        return Table(title, steps, self.model.states, cells, "step", whole=True)

    def __repr__(self) -> str:
        return str(self)


def _worked(rule: str, lines: Iterable[str]) -> str:
    return "\n  ".join([rule, *lines])


def explain(model: Any, data: Data, *, digits: int = 6) -> Explanation:
    """Work through forward, backward, Viterbi and one Baum-Welch step on one short sequence.

    Args:
        model: an HMM of up to 12 states with a transition matrix, or a fit of one.
        data: up to 100 steps.
        digits: the significant digits to print. The arithmetic itself is not rounded.

    >>> from markovia.examples.textbook import urns
    >>> worked = explain(urns, ["red", "white", "red"])
    >>> worked.delta[-1].round(5), worked.path
    (array([0.00756, 0.01008, 0.0147 ]), array([3, 3, 3]))
    >>> print(worked)
    HMM with 3 states ...
      α₂(1) = (0.1 × 0.5 + 0.16 × 0.3 + 0.28 × 0.2) × 0.5 = 0.077
    ...
    """
    model = getattr(model, "model", model)
    if not isinstance(model, HMM):
        raise ValueError(f"explain needs an HMM, not a {type(model).__name__}")
    whole_number(digits, "digits", 1, 12)
    data = copy.copy(EncodedData(model, data).data)
    if data.n_sequences > 1:
        raise ValueError(f"explain works through one sequence, not {data.n_sequences:,}")
    if model.n_states > MAX_STATES or data.n_steps > MAX_STEPS:
        raise ValueError(
            f"explain writes out every number, for up to {MAX_STATES} states and {MAX_STEPS} "
            f"steps, and here are {model.n_states:,} and {data.n_steps:,}; log_forward, "
            "log_backward and decode have no such limit"
        )
    if model.transitions is model.operator:
        kind = type(model.operator).__name__
        raise ValueError(
            f"the textbook's tables need one transition matrix, not {kind} transitions"
        )
    # The tables run in the order of the steps, and show the states as hidden.
    data.source_rows = data.known_states = data.weights = None
    return Explanation(model, data, digits)
