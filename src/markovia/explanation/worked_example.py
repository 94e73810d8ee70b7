"""`explain`: Rabiner's (1989) three problems of an HMM, solved with every number filled in."""

from typing import Any

from markovia.chain.discrete import MarkovChain
from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.notes import counts_from_one
from markovia.core.types import Data, Floats
from markovia.data.timing import step_numbers
from markovia.explanation.arithmetic import Arithmetic, format_log, worked_lines
from markovia.explanation.chains import ChainExplanation
from markovia.explanation.tables import MAX_STATES, MAX_STEPS, Tables
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData, sequences_for

ANSWER_DIGITS = 10

NOTATION = """\
Steps count from 1. π is the start, a(i, j) the transition probability from i to j, and bₜ(j)
the probability (or density) in state j of the observation at step t."""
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
XI = "That of then going to j is ξₜ(i, j) = αₜ(i) × a(i, j) × bₜ₊₁(j) × βₜ₊₁(j) / P(O)"
NEW_TRANSITIONS = """\
The new start is γ₁, and a′(i, j) = Σₜ ξₜ(i, j) / Σₜ γₜ(i), without the last step"""
NEW_EMISSIONS = "Each state's emissions are fitted to the observations, weighted by its γ"


class Explanation(Displayed, Tables):
    """A worked example. It prints in full, and holds its tables as (steps, states) arrays:

    `alpha`, `beta`, `delta`, `psi`, `gamma` and `xi`; then `probability`, `path`,
    `path_probability`, and the model after one Baum-Welch step, `updated`.
    """

    def _sections(self) -> list[str | Table]:
        lines = Arithmetic(self)
        pointers = [["-" if at < 0 else lines.names[at] for at in row] for row in self.psi]
        trellis = self._formatted(self.log_delta)
        for row, at in zip(trellis, self.indices, strict=False):
            row[at] = f"[{row[at]}]"
        sections = [
            *self.model._sections(),
            f"Observations O: {'; '.join(self.observations)}\n{NOTATION}",
            self._by_step("b", self._formatted(self.log_b)),
            worked_lines(FORWARD, lines.forward()),
            self._by_step("α", self._formatted(self.log_alpha)),
            worked_lines(BACKWARD, lines.backward()),
            self._by_step("β", self._formatted(self.log_beta)),
            worked_lines(VITERBI, lines.viterbi()),
            self._by_step("δ, with the best path in brackets", trellis),
            self._by_step("ψ", pointers),
        ]
        if not self.is_possible:
            step = self._first_impossible_step() + 1
            ending = "so there is no best path and nothing to learn"
            return [*sections, f"P(O) = 0: no state is possible at step {step}, {ending}."]
        updated = self.updated.log_likelihood(self.data)
        logs = self.log_likelihood, updated, self.log_delta[-1].max()
        before, after, best = (format_log(log, max(ANSWER_DIGITS, self.digits)) for log in logs)
        path = " → ".join(lines.names[at] for at in self.indices)
        return [
            *sections,
            f"The greatest last δ is in {lines.argmax(self.log_delta[-1])}; ψ leads back: {path}",
            worked_lines(BAUM_WELCH, lines.gamma()),
            worked_lines(XI, lines.xi()),
            worked_lines(NEW_TRANSITIONS, lines.new_transitions()),
            worked_lines(NEW_EMISSIONS, lines.new_emissions()),
            "The new model",
            *self.updated._sections()[1:],
            f"Answers\nP(O) = {before}\nBest path: {path}, with P(O, path) = {best}\n"
            f"After one Baum-Welch step, P(O) = {after}",
        ]

    def _formatted(self, logs: Floats) -> list[list[str]]:
        return [[format_log(entry, self.digits) for entry in row] for row in logs]

    def _by_step(self, title: str, cells: list[list[str]]) -> Table:
        steps = [f"{step} {text}" for step, text in enumerate(self.observations, 1)]
        return Table(title, steps, self.model.states, cells, "step", whole=True)

    def __repr__(self) -> str:
        return str(self)


def explain(
    model: Any, data: Data = None, *, start: Any = None, steps: int | None = None, digits: int = 6
) -> Any:
    """Work through forward, backward, Viterbi and one Baum-Welch step on one short sequence.

    For a visible chain, it works out the probability of a path, the distribution after each step
    and the stationary distribution: a `ChainExplanation`. Observations count from 1, in errors too.

    Args:
        model: an HMM with a transition matrix, or a `MarkovChain`, of up to 12 states; or a fit.
        data: up to 100 steps. An absent step is shown as a missing one. A chain needs none.
        start, steps: for a chain, the first state or distribution, and how many transitions to
            follow. By default they are those of the path; or else the chain's own start, and 3.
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
    if not isinstance(model, HMM | MarkovChain):
        raise ValueError(f"explain needs an HMM or a MarkovChain, not a {type(model).__name__}")
    whole_number(digits, "digits", 1, 12)
    token = counts_from_one.set(True)
    try:
        if isinstance(model, MarkovChain):
            return ChainExplanation(model, data, start, steps, digits)
        if data is None or start is not None or steps is not None:
            raise ValueError("an HMM is explained on some observations, and has its own start")
        return _of_hmm(model, data, digits)
    finally:
        counts_from_one.reset(token)


def _of_hmm(model: HMM, data: Data, digits: int) -> Explanation:
    data = sequences_for(model, data)
    n_steps = int(step_numbers(data)[-1]) + 1
    if data.n_sequences > 1:
        raise ValueError(f"explain works through one sequence, not {data.n_sequences:,}")
    if model.n_states > MAX_STATES or n_steps > MAX_STEPS:
        absent = f", of which {n_steps - data.n_steps:,} are absent" * (n_steps > data.n_steps)
        raise ValueError(
            f"explain writes out every number, for up to {MAX_STATES} states and {MAX_STEPS} "
            f"steps, and here are {model.n_states:,} and {n_steps:,}{absent}; log_forward, "
            "log_backward and decode have no such limit"
        )
    if model.transitions is model.operator:
        given = f"{type(model.operator).__name__} transitions"
        raise ValueError(f"the textbook's tables need one transition matrix, not {given}")
    if model.emissions.memory or model.start is model.start_model:
        raise ValueError(
            "the textbook's tables need one start, and emissions of one state at a time"
        )
    # The tables run in the order of the steps, and show the states as hidden.
    data = EncodedData(model, data, by_powers=False).data
    data = data.replace(source_rows=None, known_states=None, weights=None)
    return Explanation(model, data, digits)
