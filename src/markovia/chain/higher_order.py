"""A chain whose next state depends on several before it."""

from collections.abc import Iterable
from functools import cached_property
from math import exp
from typing import Any

import numpy as np

from markovia.chain import likelihood, simulation
from markovia.chain.analysis.powers import require_patience
from markovia.chain.contexts import ContextTree
from markovia.chain.fitting.ngrams import count_table, lagged, tally
from markovia.chain.matrices import Matrix, dense, normalised, require_room, sparse
from markovia.chain.model import MarkovChain
from markovia.chain.structure import States, start_vector
from markovia.core.checks import generator, numbers, require, whole_number
from markovia.core.display import Displayed, Table
from markovia.core.labels import MISSING, Labels
from markovia.core.types import Array, Data, Floats, Ints, Label, Seed
from markovia.core.value import Value
from markovia.data import as_sequences


class HigherOrderChain(Displayed, Value):
    """A chain of order 2 or more, as `fit_chain` makes it. It holds only the contexts seen.

    After a history that is too short, or was never seen, it uses the longest ending that was.

    Args:
        windows: (runs, order + 1) positions in `states`, oldest first; -1 where not known.
        counts: (runs,) how often each run was seen.
        start: the distribution of the first state; uniform if not given.
        smoothing: added to the count of every state after each context.

    >>> import markovia as mk
    >>> model = mk.fit_chain("aabaabaab", order=2).model
    >>> model.predict("aa"), model.predict("ba")
    (array([0., 1.]), array([1., 0.]))
    """

    states: Labels
    windows: Ints
    counts: Floats
    start: Floats
    smoothing: float
    order: int
    _tree: ContextTree
    _totals: Floats

    def __init__(
        self,
        states: Iterable[Label],
        windows: Any,
        counts: Any,
        start: Any = None,
        smoothing: float = 0.0,
    ) -> None:
        labels = Labels.of(names := list(states), len(names), "state")
        runs, counts = numbers(windows, "windows", 2), numbers(counts, "counts", 1)
        if runs.shape[1] < 3 or len(runs) != len(counts):
            raise ValueError("windows must have a row of three or more steps for each count")
        is_code = (runs == runs.round()) & (runs >= -1) & (runs < len(labels))
        is_code[:, -1] &= runs[:, -1] >= 0
        require(is_code, runs, "windows", "positions of states")
        require(counts > 0, counts, "counts", "above 0")
        windows, counts = tally(runs.T.astype(np.int64), len(runs), len(labels), counts)
        tree, smoothing = ContextTree(windows, counts, len(labels)), checked_smoothing(smoothing)
        totals = tree.counts.sum(axis=1) + smoothing * len(labels)
        if not totals[1:].all():
            raise ValueError(f"nothing follows the state {labels[totals[1:].argmin()]!r}")
        self._set(states=labels, windows=windows, counts=counts, smoothing=smoothing)
        self._set(start=start_vector(start, labels), order=tree.order, _tree=tree, _totals=totals)

    @cached_property
    def _table(self) -> tuple[Ints, Matrix]:
        return count_table(self.windows, self.counts, len(self.states))

    @property
    def contexts(self) -> list[States]:
        """The runs of `order` states that were seen to lead somewhere, oldest first."""
        return list(map(tuple, self.states.take(self._table[0]).tolist()))

    @property
    def transitions(self) -> Matrix:
        """(contexts, states) the probability of each next state; sparse if it is large."""
        table = self._table[1]
        return normalised(dense(table, "smoothing") + self.smoothing if self.smoothing else table)

    @cached_property
    def _lifted(self) -> tuple[MarkovChain, Ints]:
        """The first-order chain of the tree's nodes but its root, and the state each ends in."""
        tree, count = self._tree, len(self.states)
        weights, size = tree.counts[1:], len(tree.depths) - 1
        if self.smoothing:
            require_room(size, 4 * count, "the chain of smoothed contexts")
            weights = sparse(weights.toarray() + self.smoothing)
        moves = weights.tocoo()
        nodes = tree.following(moves.row + 1, moves.col.astype(np.int64))
        matrix = sparse((moves.data, (moves.row, nodes - 1)), (size, size))
        chain = MarkovChain.from_counts(matrix, start=np.pad(self.start, (0, size - count)))
        return chain, tree.step_back(np.arange(1, size + 1), 0)

    @cached_property
    def chain(self) -> MarkovChain:
        """The same process as a first-order chain, whose states are contexts as tuples."""
        tree = self._tree
        nodes = np.arange(1, len(tree.depths))
        rows = np.column_stack([tree.step_back(nodes, lag) for lag in range(self.order)[::-1]])
        names = [tuple(self.states[at] for at in row if at >= 0) for row in rows.tolist()]
        return self._lifted[0].replace(states=names)

    def stationary(self) -> Floats:
        """(states,) the share of each state in the long run; an error if that is not unique."""
        chain = self._lifted[0]
        return self._by_state(
            (chain if len(chain.recurrent_classes) == 1 else self.chain).stationary()
        )

    def long_run(self) -> Floats:
        """(states,) the expected share of all time spent in each state, from `start`."""
        return self._by_state(self._lifted[0].long_run())

    def predict(self, history: Data) -> Floats:
        """(states,) the probability of each next state, after one sequence."""
        codes = likelihood.encoded_history(history, self.states)[::-1]
        if not len(codes):
            return self.start.copy()
        if (codes[: self.order] == MISSING).any():
            return np.asarray(self.forecast(history)[1])
        node = self._tree.longest(codes[: self.order, None])
        counts = self._tree.counts[node].toarray()[0]
        return np.asarray((counts + self.smoothing) / self._totals[node])

    def forecast(self, history: Data = None, steps: int = 1) -> Floats:
        """(steps + 1, states) the distribution at the last step of `history`, and after it.

        With no history, row 0 is `start`.
        """
        matrix, shares = self._lifted[0].transitions, self._after(history)
        require_patience(matrix, whole_number(steps, "steps"))
        require_room(steps + 1, len(self.states), "a forecast")
        rows = [self._by_state(shares)]
        for _ in range(steps):
            rows.append(self._by_state(shares := shares @ matrix))
        return np.array(rows)

    def sample(self, steps: int, history: Data = None, seed: Seed = None) -> Array:
        """(steps,) the states of one random walk, whose first is the last of `history`."""
        return self.sample_paths(1, steps, history, seed).reshape(-1)

    def sample_paths(
        self, count: int, steps: int, history: Data = None, seed: Seed = None
    ) -> Array:
        """(count, steps) the states of independent random walks."""
        (chain, shown), rng = self._lifted, generator(seed)
        shape = whole_number(count, "count", 1), whole_number(steps, "steps")
        nodes = simulation.walks(chain.transitions, self._after(history), *shape, rng)
        return self.states.take(shown[nodes])

    def log_likelihoods(self, data: Data, unknown: str = "error") -> Floats:
        """(sequences,) the log probability of each, as in `MarkovChain.log_likelihoods`."""
        sequences = as_sequences(data)
        codes, offsets = likelihood.encoded(sequences, self.states, unknown), sequences.offsets
        if codes.min() == MISSING:
            chain, shown = self._lifted
            return likelihood.log_likelihoods(chain.transitions, chain.start, codes, offsets, shown)
        earlier = (lagged(codes, offsets, lag + 1) for lag in range(self.order))
        with np.errstate(divide="ignore"):
            return np.add.reduceat(np.log(self._chances(earlier, codes)), offsets[:-1])

    def log_likelihood(self, data: Data, unknown: str = "error") -> float:
        """The total for the sequences, each by its weight; minus infinity if one cannot happen."""
        sequences = as_sequences(data)
        return likelihood.total(self.log_likelihoods(sequences, unknown), sequences)

    def probability(self, data: Data) -> float:
        """The probability of a short sequence, its first state included."""
        return exp(self.log_likelihood(data))

    def _chances(self, newest_first: Iterable[Ints], codes: Ints) -> Floats:
        """The probability of each code after its own history, or at the start if it has none."""
        nodes = self._tree.longest(newest_first)
        counts = self._tree.counts[nodes, codes] + self.smoothing
        return np.asarray(
            np.divide(counts, self._totals[nodes], self.start[codes], where=nodes > 0)
        )

    def _by_state(self, shares: Floats) -> Floats:
        return np.bincount(self._lifted[1], shares, len(self.states)).astype(np.float64)

    def _after(self, history: Data) -> Floats:
        """The distribution over the lifted chain's states at the end of a history."""
        chain, shown = self._lifted
        codes = likelihood.encoded_history([] if history is None else history, self.states)
        if not len(codes):
            return chain.start
        # The filter sets out from the last full context, or else from the opening run.
        runs = np.arange(len(codes)) - np.maximum.accumulate(
            np.where(codes == MISSING, np.arange(len(codes)), -1)
        )
        sure = (runs >= np.minimum(np.arange(len(codes)) + 1, self.order)).nonzero()[0]
        shares, last = chain.start, 0
        if len(sure):
            shares, last = np.zeros(len(shown)), sure[-1]
            shares[self._tree.longest(codes[last::-1][: self.order, None]) - 1] = 1
        rest = codes[last:]
        _, filtered, n_possible = likelihood.forward(
            chain.transitions, shares, rest, np.array([0, len(rest)]), shown
        )
        if (step := last + n_possible) < len(codes):
            raise ValueError(f"step {step} of the history cannot follow what came before it")
        return filtered

    def _sections(self) -> list[str | Table]:
        (codes, table), count = self._table, len(self.states)
        heading = f"Markov chain of order {self.order}: {count:,} states, {len(codes):,} contexts"
        if self.smoothing and not isinstance(table, np.ndarray):
            return [f"{heading}, smoothed by {self.smoothing:g}"]
        names = [" → ".join(map(str, context)) for context in self.contexts]
        return [heading, Table("Transitions", names, self.states, self.transitions, "after")]


def checked_smoothing(smoothing: Any) -> float:
    """The count that is added to every transition."""
    value = numbers(smoothing, "smoothing", 0)
    require((value >= 0) & (value <= 1e100), value, "smoothing", "between 0 and 1e100")
    return float(value)
