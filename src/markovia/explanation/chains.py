"""A visible chain's three exercises: a path, the next distributions, and the stationary one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from markovia.chain import likelihood
from markovia.chain.discrete import MarkovChain
from markovia.chain.matrices import dense
from markovia.chain.states import start_vector
from markovia.core.checks import whole_number
from markovia.core.display import Displayed, Table
from markovia.core.logs import log
from markovia.core.types import Data, Floats
from markovia.data import as_sequences
from markovia.explanation.arithmetic import SUBSCRIPTS, format_log, worked_lines
from markovia.explanation.tables import MAX_STATES, MAX_STEPS
from markovia.inference.encoding import ErrorLocation

DEFAULT_STEPS = 3


class ChainExplanation(Displayed):
    """What `explain` gives for a `MarkovChain`. It prints in full.

    >>> import markovia as mk
    >>> weather = mk.MarkovChain([[0.5, 0.5], [1, 0]], ["sunny", "rainy"])
    >>> print(mk.explain(weather, ["sunny", "sunny", "rainy"]))
    Markov chain ...
      P(sunny → sunny → rainy | sunny) = 0.5 × 0.5 = 0.25
    ...
      p₂(sunny) = 0.5 × 0.5 + 0.5 × 1 = 0.75
    ...
    """

    path: list[Any]
    probability: float | None
    """That of the `path`, given its first state."""
    distributions: Floats
    """(steps + 1, states) at the start, and after each step."""
    stationary: Floats
    """(closed classes, states)"""

    def __init__(
        self, model: MarkovChain, data: Data, start: Any, steps: int | None, digits: int
    ) -> None:
        whole_number(model.n_states, "the states of a worked example", 1, MAX_STATES)
        self.model, self.digits, self._matrix = model, digits, dense(model.transitions, "explain")
        self._codes = [] if data is None else self._encoded(data)
        self.path = [model.states[at] for at in self._codes]
        self._factors = [float(self._matrix[pair]) for pair in pairwise(self._codes)]
        self.probability = float(np.prod(self._factors)) if self.path else None
        self._own_start = model.start if start is None else start_vector(start, model.states)
        self._is_assumed = start is None and not self.path
        first = start_vector(self.path[0], model.states) if self.path and start is None else None
        steps = (len(self._factors) or DEFAULT_STEPS) if steps is None else steps
        self.distributions = model.forecast(
            self._own_start if first is None else first, whole_number(steps, "steps", 0, MAX_STEPS)
        )
        self.stationary = model.stationary_distributions()

    def _encoded(self, data: Data) -> list[int]:
        sequences = as_sequences(data, step=self.model.step)
        with ErrorLocation(sequences):
            codes = likelihood.encoded(sequences, self.model.states)
        if sequences.n_sequences > 1 or sequences.gaps is not None or codes.min() < 0:
            raise ValueError("explain works through one path, with no step missing")
        whole_number(len(codes), "the steps of a worked example", 1, MAX_STEPS)
        return list(codes.tolist())

    def _number(self, value: float) -> str:
        return format_log(float(log(value)), self.digits)

    def _path_lines(self) -> Iterator[str]:
        path, first = " → ".join(map(str, self.path)), float(self._own_start[self._codes[0]])
        total = float(log(self._factors).sum())
        product = " × ".join(map(self._number, self._factors))
        given = format_log(total, self.digits)
        yield f"P({path} | {self.path[0]}) = {product + ' = ' if self._factors[1:] else ''}{given}"
        if np.ptp(self._own_start) and first < 1:
            whole = format_log(total + float(log(first)), self.digits)
            yield f"With the start, P({path}) = {self._number(first)} × {given} = {whole}"

    def _step_lines(self) -> Iterator[str]:
        for step, (before, after) in enumerate(pairwise(self.distributions), 1):
            for at, state in enumerate(self.model.states):
                pairs = zip(before, self._matrix[:, at], strict=True)
                terms = " + ".join(f"{self._number(p)} × {self._number(a)}" for p, a in pairs)
                name = f"p{step}".translate(SUBSCRIPTS)
                yield f"{name}({state}) = {terms} = {self._number(after[at])}"

    def _stationary_lines(self) -> Iterator[str]:
        names = [f"π({state})" for state in self.model.states]
        for name, column in zip(names, self._matrix.T, strict=True):
            terms = (f"{self._number(a)} {x}" for a, x in zip(column, names, strict=True) if a)
            yield f"{name} = {' + '.join(terms) or 0}"
        yield f"{' + '.join(names)} = 1"
        if len(self.stationary) > 1:
            yield "Each closed class has a solution of its own, and any mixture of them is one:"
        for row in self.stationary:
            yield ", ".join(f"{x} = {self._number(p)}" for x, p in zip(names, row, strict=True))

    def _sections(self) -> list[str | Table]:
        cells = [list(map(self._number, row)) for row in self.distributions]
        start = ", which with no start given is the chain's own" * self._is_assumed
        path = "The probability of a path is the product of its transitions"
        return [
            *self.model._sections(),
            *([worked_lines(path, self._path_lines())] if self.path else []),
            worked_lines(
                f"p₀ is the start{start}, and after t steps pₜ(j) = Σᵢ pₜ₋₁(i) × a(i, j)",
                self._step_lines(),
            ),
            Table("p", range(len(cells)), self.model.states, cells, "step", whole=True),
            worked_lines("The stationary distribution solves π = π A", self._stationary_lines()),
        ]

    def __repr__(self) -> str:
        return str(self)
