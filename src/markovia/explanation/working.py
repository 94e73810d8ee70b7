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
from markovia.explanation.tables import Tables, near_best

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_RELIABLE = Context(13, Emin=MIN_EMIN, Emax=MAX_EMAX)


def written(logarithm: float, digits: int) -> str:
    """The number that has this logarithm, with halves rounded up as by hand.

    >>> written(np.log(0.03031875), 6), written(-2000.0, 3), written(-np.inf, 6)
    ('0.0303188', '2.58e-869', '0')
    """
    rounding = Context(digits, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX)
    number = _RELIABLE.exp(Decimal(logarithm)).normalize(rounding)
    return format(number, "f" if -6 <= number.adjusted() < 12 else "e")


class Working:
    """The lines of one explanation. Numbers that come in are logarithms, unless called plain."""

    def __init__(self, tables: Tables, digits: int) -> None:
        self.tables, self.digits = tables, digits
        self.names = [str(state) for state in tables.model.states]
        self.steps, self.states = range(tables.data.n_steps), range(len(self.names))

    def times(self, *logs: float) -> str:
        return " × ".join(written(each, self.digits) for each in logs)

    def plain(self, value: float) -> str:
        return "-" * bool(value < 0) + self.times(float(log(np.abs(value))))

    def entry(self, letter: str, step: int, *states: int) -> str:
        inside = ", ".join(self.names[state] for state in states)
        return f"{letter}{str(step + 1).translate(_SUBSCRIPTS)}({inside})"

    def _openings(self, letter: str) -> Iterator[str]:
        for state, pair in enumerate(
            zip(log(self.tables.model.start), self.tables.log_b[0], strict=True)
        ):
            yield f"{self.entry(letter, 0, state)} = {self.times(*pair)} = {self.times(sum(pair))}"

    def forward(self) -> Iterator[str]:
        a, b, alpha = self.tables.log_a, self.tables.log_b, self.tables.log_alpha
        yield from self._openings("α")
        for t, j in product(self.steps[1:], self.states):
            ways = " + ".join(map(self.times, alpha[t - 1], a[:, j]))
            result = self.times(alpha[t, j])
            yield f"{self.entry('α', t, j)} = ({ways}) × {self.times(b[t, j])} = {result}"
        yield self._total(map(self.times, alpha[-1]))

    def backward(self) -> Iterator[str]:
        a, b, beta = self.tables.log_a, self.tables.log_b, self.tables.log_beta
        yield " = ".join([*(self.entry("β", self.steps[-1], i) for i in self.states), "1"])
        for t, i in product(self.steps[-2::-1], self.states):
            ways = " + ".join(map(self.times, a[i], b[t + 1], beta[t + 1]))
            yield f"{self.entry('β', t, i)} = {ways} = {self.times(beta[t, i])}"
        yield self._total(map(self.times, log(self.tables.model.start), b[0], beta[0]))

    def _total(self, terms: Iterable[str]) -> str:
        return f"P(O) = {' + '.join(terms)} = {self.times(self.tables.log_likelihood)}"

    def viterbi(self) -> Iterator[str]:
        a, b, delta = self.tables.log_a, self.tables.log_b, self.tables.log_delta
        yield from self._openings("δ")
        for t, j in product(self.steps[1:], self.states):
            ways = ", ".join(map(self.times, delta[t - 1], a[:, j]))
            result, before = self.times(delta[t, j]), self.best(delta[t - 1] + a[:, j])
            yield (
                f"{self.entry('δ', t, j)} = max({ways}) × {self.times(b[t, j])} = {result}; "
                f"ψ = {before}"
            )

    def best(self, logs: Floats) -> str:
        """The first state with the greatest of these, and any that tie with it."""
        if logs.max() == -np.inf:
            return "none"
        first, *others = (self.names[at] for at in np.flatnonzero(near_best(logs)))
        return f"{first} (tied with {', '.join(others)})" if others else first

    def occupancies(self) -> Iterator[str]:
        alpha, beta, total = self.tables.log_alpha, self.tables.log_beta, self.tables.log_likelihood
        for t, i in product(self.steps, self.states):
            ratio = f"{self.times(alpha[t, i], beta[t, i])} / {self.times(total)}"
            yield f"{self.entry('γ', t, i)} = {ratio} = {self.plain(self.tables.gamma[t, i])}"

    def moves(self) -> Iterator[str]:
        tables, total = self.tables, self.times(self.tables.log_likelihood)
        for t, i, j in product(self.steps[:-1], self.states, self.states):
            ahead = tables.log_b[t + 1, j], tables.log_beta[t + 1, j]
            joint = self.times(tables.log_alpha[t, i], tables.log_a[i, j], *ahead)
            result = self.plain(tables.xi[t, i, j])
            yield f"{self.entry('ξ', t, i, j)} = {joint} / {total} = {result}"

    def _estimate(self, name: str, above: Iterable[str], below: Floats, result: float) -> str:
        if not below.any():
            return f"{name} stays {self.plain(result)}: there is nothing to count"
        sums = (" + ".join(terms) or "0" for terms in (above, map(self.plain, below)))
        ratio = " / ".join(f"({terms})" if " " in terms else terms for terms in sums)
        return f"{name} = {ratio} = {self.plain(result)}"

    def new_chain(self) -> Iterator[str]:
        gamma, xi, new = self.tables.gamma, self.tables.xi, self.tables.updated
        for i in self.states:
            yield f"π′({self.names[i]}) = {self.entry('γ', 0, i)} = {self.plain(new.start[i])}"
        for i, j in product(self.states, self.states):
            name, terms = f"a′({self.names[i]}, {self.names[j]})", map(self.plain, xi[:, i, j])
            yield self._estimate(name, terms, gamma[:-1, i], new.operator.state_matrix()[i, j])

    def new_emissions(self) -> Iterator[str]:
        """For the families whose estimates are weighted averages."""
        family = self.tables.updated.emissions
        if family.n_columns > 1 or type(family) not in (Categorical, Poisson, Gaussian):
            return
        values = family.encode(self.tables.data)[:, 0]
        seen = ~is_missing(values)
        for i, name in enumerate(self.names):
            weights = self.tables.gamma[seen, i]
            if isinstance(family, Categorical):
                for k, symbol in enumerate(family.symbols):
                    terms, share = weights[values[seen] == k], family.probabilities[i, k]
                    yield self._estimate(
                        f"b′({name}, {symbol})", map(self.plain, terms), weights, share
                    )
                continue
            mean = next(iter(family.parameters().values())).ravel()[i]
            pairs = [
                (self.plain(w), self.plain(x)) for w, x in zip(weights, values[seen], strict=True)
            ]
            yield self._estimate(f"mean′({name})", map(" × ".join, pairs), weights, mean)
            if isinstance(family, Gaussian) and not family.shared():
                centre = f"{'+' if mean < 0 else '-'} {self.plain(abs(mean))}"
                squares = (f"{w} × ({x} {centre})²" for w, x in pairs)
                yield self._estimate(
                    f"variance′({name})", squares, weights, family.variances.ravel()[i]
                )
