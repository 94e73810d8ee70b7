"""Each entry of the tables as a line of arithmetic, with steps counted from 1."""

from collections.abc import Iterable, Iterator
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_UP, Context, Decimal
from itertools import product

import numpy as np

from markovia.core.labels import is_missing
from markovia.core.logs import log
from markovia.core.types import Floats
from markovia.emissions.discrete.categorical import Categorical
from markovia.emissions.discrete.poisson import Poisson
from markovia.emissions.gaussian.family import Gaussian
from markovia.explanation.tables import TIE, Tables

SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_RELIABLE = Context(13, Emin=MIN_EMIN, Emax=MAX_EMAX)


def format_log(logarithm: float, digits: int) -> str:
    """The number that has this logarithm, with halves rounded up as by hand.

    >>> format_log(np.log(0.03031875), 6), format_log(-2000.0, 3), format_log(-np.inf, 6)
    ('0.0303188', '2.58e-869', '0')
    """
    rounding = Context(digits, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX)
    number = _RELIABLE.exp(Decimal(logarithm)).normalize(rounding)
    return format(number, "f" if -6 <= number.adjusted() < 12 else "e")


class Arithmetic:
    """The lines of one explanation. `times` takes logarithms, and `number` does not."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.digits = tables, tables.digits
        self.names = [str(state) for state in tables.model.states]
        self.steps, self.states = range(tables.data.n_steps), range(len(self.names))

    def times(self, *logs: float) -> str:
        return " × ".join(format_log(factor, self.digits) for factor in logs)

    def number(self, value: float) -> str:
        return "-" * bool(value < 0) + self.times(float(log(np.abs(value))))

    def entry(self, letter: str, step: int, *states: int) -> str:
        inside = ", ".join(self.names[state] for state in states)
        return f"{letter}{str(step + 1).translate(SUBSCRIPTS)}({inside})"

    def _initialisation(self, letter: str) -> Iterator[str]:
        for state, pair in enumerate(zip(self.tables.log_pi, self.tables.log_b[0], strict=True)):
            yield f"{self.entry(letter, 0, state)} = {self.times(*pair)} = {self.times(sum(pair))}"

    def forward(self) -> Iterator[str]:
        a, b, alpha = self.tables.log_a, self.tables.log_b, self.tables.log_alpha
        yield from self._initialisation("α")
        for t, j in product(self.steps[1:], self.states):
            terms = " + ".join(map(self.times, alpha[t - 1], a[:, j]))
            result = self.times(alpha[t, j])
            yield f"{self.entry('α', t, j)} = ({terms}) × {self.times(b[t, j])} = {result}"
        yield self._termination(map(self.times, alpha[-1]))

    def backward(self) -> Iterator[str]:
        a, b, beta = self.tables.log_a, self.tables.log_b, self.tables.log_beta
        yield " = ".join([*(self.entry("β", self.steps[-1], i) for i in self.states), "1"])
        for t, i in product(self.steps[-2::-1], self.states):
            terms = " + ".join(map(self.times, a[i], b[t + 1], beta[t + 1]))
            yield f"{self.entry('β', t, i)} = {terms} = {self.times(beta[t, i])}"
        yield self._termination(map(self.times, self.tables.log_pi, b[0], beta[0]))

    def _termination(self, terms: Iterable[str]) -> str:
        return f"P(O) = {' + '.join(terms)} = {self.times(self.tables.log_likelihood)}"

    def viterbi(self) -> Iterator[str]:
        a, b, delta = self.tables.log_a, self.tables.log_b, self.tables.log_delta
        yield from self._initialisation("δ")
        for t, j in product(self.steps[1:], self.states):
            terms = ", ".join(map(self.times, delta[t - 1], a[:, j]))
            result = f"{self.times(delta[t, j])}; ψ = {self.argmax(delta[t - 1] + a[:, j])}"
            yield f"{self.entry('δ', t, j)} = max({terms}) × {self.times(b[t, j])} = {result}"

    def argmax(self, logs: Floats) -> str:
        """The first state with the greatest of these, and any that tie with it."""
        if logs.max() == -np.inf:
            return "none"
        first, *others = (self.names[at] for at in np.flatnonzero(logs >= logs.max() - TIE))
        return f"{first} (tied with {', '.join(others)})" if others else first

    def gamma(self) -> Iterator[str]:
        alpha, beta, total = self.tables.log_alpha, self.tables.log_beta, self.tables.log_likelihood
        for t, i in product(self.steps, self.states):
            ratio = f"{self.times(alpha[t, i], beta[t, i])} / {self.times(total)}"
            yield f"{self.entry('γ', t, i)} = {ratio} = {self.number(self.tables.gamma[t, i])}"

    def xi(self) -> Iterator[str]:
        tables, total = self.tables, self.times(self.tables.log_likelihood)
        for t, i, j in product(self.steps[:-1], self.states, self.states):
            future = tables.log_b[t + 1, j], tables.log_beta[t + 1, j]
            joint = self.times(tables.log_alpha[t, i], tables.log_a[i, j], *future)
            result = self.number(tables.xi[t, i, j])
            yield f"{self.entry('ξ', t, i, j)} = {joint} / {total} = {result}"

    def _estimate(self, name: str, numerator: Iterable[str], weights: Floats, result: float) -> str:
        if not weights.any():
            return f"{name} stays {self.number(result)}: there is nothing to count"
        sums = (" + ".join(terms) or "0" for terms in (numerator, map(self.number, weights)))
        ratio = " / ".join(f"({terms})" if " " in terms else terms for terms in sums)
        return f"{name} = {ratio} = {self.number(result)}"

    def new_transitions(self) -> Iterator[str]:
        gamma, xi, new = self.tables.gamma, self.tables.xi, self.tables.updated
        for i in self.states:
            yield f"π′({self.names[i]}) = {self.entry('γ', 0, i)} = {self.number(new.start[i])}"
        for i, j in product(self.states, self.states):
            name, terms = f"a′({self.names[i]}, {self.names[j]})", map(self.number, xi[:, i, j])
            yield self._estimate(name, terms, gamma[:-1, i], new.operator.state_matrix()[i, j])

    def new_emissions(self) -> Iterator[str]:
        """For the families whose estimates are weighted averages."""
        family = self.tables.updated.emissions
        if family.n_columns > 1 or type(family) not in (Categorical, Poisson, Gaussian):
            return
        values = family.encode(self.tables.data)[:, 0]
        gamma, values = self.tables.gamma[~is_missing(values)], values[~is_missing(values)]
        for i, (name, weights) in enumerate(zip(self.names, gamma.T, strict=True)):
            if isinstance(family, Categorical):
                for k, symbol in enumerate(family.symbols):
                    terms, new = map(self.number, weights[values == k]), family.probabilities[i, k]
                    yield self._estimate(f"b′({name}, {symbol})", terms, weights, new)
                continue
            mean = next(iter(family.parameters().values())).ravel()[i]
            pairs = [(self.number(w), self.number(x)) for w, x in zip(weights, values, strict=True)]
            yield self._estimate(f"mean′({name})", map(" × ".join, pairs), weights, mean)
            if isinstance(family, Gaussian) and not family.shared():
                minus_mean = f"{'+' if mean < 0 else '-'} {self.number(abs(mean))}"
                squares = (f"{w} × ({x} {minus_mean})²" for w, x in pairs)
                variance = family.variances.ravel()[i]
                yield self._estimate(f"variance′({name})", squares, weights, variance)


def worked_lines(rule: str, lines: Iterable[str]) -> str:
    """A rule, with the lines that apply it indented below."""
    return "\n  ".join([rule, *lines])
