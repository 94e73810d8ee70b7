"""Higher-order Markov chains, in which the next state depends on several before it."""

import itertools
from collections.abc import Iterable
from functools import cached_property
from math import exp
from typing import Any

import numpy as np

from markovia.chain import likelihood, simulation
from markovia.chain.analysis.powers import require_step_limit
from markovia.chain.discrete import MarkovChain, in_steps_of
from markovia.chain.matrices import MAX_CELLS, Matrix, dense, normalised, require_dense_size, sparse
from markovia.chain.ngrams import count_table, lagged, tally
from markovia.chain.states import States, start_vector, state_labels
from markovia.core.checks import generator, numbers, require, whole_number
from markovia.core.display import Displayed, Table
from markovia.core.labels import MISSING, Labels
from markovia.core.logs import log, weighted_sum
from markovia.core.types import Array, Data, Floats, Ints, Label, Seed
from markovia.core.value import Value
from markovia.data import as_sequences
from markovia.data.time.steps import step_name


class HigherOrderChain(Displayed, Value):
    """A chain of order 2 or more, as `fit_chain` makes it. It holds only the contexts seen.

    After a history that is too short, or was never seen, it backs off to the longest suffix
    that was.

    Args:
        windows: (n-grams, order + 1) positions in `states`, oldest first; -1 where not known.
        counts: (n-grams,) how often each was seen.
        start: the distribution of the first state; uniform if not given.
        smoothing: a pseudo-count, added for every state after each context.
        step: the time that one transition takes, as for `MarkovChain`.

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
    step: str | None
    order: int
    _tree: "ContextTree"
    _row_sums: Floats

    def __init__(
        self,
        states: Iterable[Label],
        windows: Any,
        counts: Any,
        start: Any = None,
        smoothing: float = 0.0,
        step: Any = None,
    ) -> None:
        labels = state_labels(states)
        ngrams, counts = numbers(windows, "windows", 2), numbers(counts, "counts", 1)
        if ngrams.shape[1] < 3 or len(ngrams) != len(counts):
            raise ValueError("windows must have a row of three or more steps for each count")
        is_code = (ngrams == ngrams.round()) & (ngrams >= -1) & (ngrams < len(labels))
        is_code[:, -1] &= ngrams[:, -1] >= 0
        require(is_code, ngrams, "windows", "positions of states")
        require(counts > 0, counts, "counts", "above 0")
        windows, counts = tally(ngrams.T.astype(np.int64), len(ngrams), len(labels), counts)
        tree, smoothing = ContextTree(windows, counts, len(labels)), checked_smoothing(smoothing)
        row_sums = tree.counts.sum(axis=1) + smoothing * len(labels)
        if not row_sums[1:].all():
            raise ValueError(f"nothing follows the state {labels[row_sums[1:].argmin()]!r}")
        self._set(states=labels, windows=windows, counts=counts, start=start_vector(start, labels))
        self._set(smoothing=smoothing, order=tree.order, _tree=tree, _row_sums=row_sums)
        self._set(step=step_name(step))

    @cached_property
    def _table(self) -> tuple[Ints, Matrix]:
        return count_table(self.windows, self.counts, len(self.states))

    @property
    def contexts(self) -> list[States]:
        """The histories of `order` states that were seen with a successor, each oldest first."""
        return list(map(tuple, self.states.take(self._table[0]).tolist()))

    @property
    def transitions(self) -> Matrix:
        """(contexts, states) the probability of each next state; sparse if it is large."""
        table = self._table[1]
        return normalised(dense(table, "smoothing") + self.smoothing if self.smoothing else table)

    @cached_property
    def _expanded(self) -> tuple[MarkovChain, Ints]:
        """The first-order chain whose expanded states are the contexts, and their `state_of`."""
        tree, count = self._tree, len(self.states)
        weights, size = tree.counts[1:], len(tree.depths) - 1
        if self.smoothing:
            require_dense_size(size, 4 * count, "the chain of smoothed contexts")
            weights = sparse(weights.toarray() + self.smoothing)
        entries = weights.tocoo()
        older = (tree.state_at(entries.row + 1, lag) for lag in range(self.order - 1))
        nodes = tree.longest_suffix(itertools.chain([entries.col.astype(np.int64)], older))
        matrix = sparse((entries.data, (entries.row, nodes - 1)), (size, size))
        chain = MarkovChain.from_counts(matrix, start=np.pad(self.start, (0, size - count)))
        return chain, tree.state_at(np.arange(1, size + 1), 0)

    @cached_property
    def chain(self) -> MarkovChain:
        """The same process as a first-order chain, whose states are contexts as tuples."""
        tree = self._tree
        nodes = np.arange(1, len(tree.depths))
        rows = np.column_stack([tree.state_at(nodes, lag) for lag in range(self.order)[::-1]])
        names = [tuple(self.states[at] for at in row if at >= 0) for row in rows.tolist()]
        return self._expanded[0].replace(states=names, step=self.step)

    def stationary(self) -> Floats:
        """(states,) the stationary distribution; an error if it is not unique."""
        chain = self._expanded[0]
        return self._by_state((chain if chain._graph.n_closed == 1 else self.chain).stationary())

    def long_run(self) -> Floats:
        """(states,) the expected proportion of time spent in each state, from `start`."""
        return self._by_state(self._expanded[0].long_run())

    def predict(self, history: Data) -> Floats:
        """(states,) the probability of each next state, after one sequence."""
        codes, gaps = likelihood.encoded_history(history, self.states, self.step)
        if not len(codes):
            return self.start.copy()
        if (codes[-self.order :] == MISSING).any() or gaps[1 - self.order :].any():
            return self._by_state(self._filter(codes, gaps) @ self._expanded[0].transitions)
        node = self._tree.longest_suffix(codes[::-1][: self.order, None])
        counts = self._tree.counts[node].toarray()[0]
        return np.asarray((counts + self.smoothing) / self._row_sums[node])

    def forecast(self, history: Data = None, steps: int = 1) -> Floats:
        """(steps + 1, states) the distribution at the last step of `history`, and after it.

        With no history, row 0 is `start`.
        """
        matrix, distribution = self._expanded[0].transitions, self._filtered(history)
        require_step_limit(matrix, whole_number(steps, "steps"))
        require_dense_size(steps + 1, len(self.states), "a forecast")
        rows = [self._by_state(distribution)]
        for _ in range(steps):
            rows.append(self._by_state(distribution := distribution @ matrix))
        return np.array(rows)

    def sample(self, steps: int, *, history: Data = None, seed: Seed = None) -> Array:
        """(steps,) one sampled path, whose first state is the last of `history`."""
        return self.sample_paths(1, steps, history=history, seed=seed).reshape(-1)

    def sample_paths(
        self, count: int, steps: int, *, history: Data = None, seed: Seed = None
    ) -> Array:
        """(count, steps) independent sampled paths, as in `sample`."""
        (chain, state_of), rng = self._expanded, generator(seed)
        shape = whole_number(count, "count", 1), whole_number(steps, "steps")
        nodes = simulation.walks(chain.transitions, self._filtered(history), *shape, rng)
        return self.states.take(state_of[nodes])

    def log_likelihoods(self, data: Data, unknown: str = "error") -> Floats:
        """(sequences,) the log probability of each, as in `MarkovChain.log_likelihoods`."""
        sequences = as_sequences(data, step=self.step)
        codes, offsets = likelihood.encoded(sequences, self.states, unknown), sequences.offsets
        if sequences.gaps is not None or codes.min() == MISSING:
            chain, state_of = self._expanded
            steps = codes, likelihood.gaps_of(sequences), offsets
            return likelihood.forward(chain.transitions, chain.start, steps, state_of)[0]
        earlier = (lagged(codes, offsets, lag + 1) for lag in range(self.order))
        return np.add.reduceat(log(self._conditionals(earlier, codes)), offsets[:-1])

    def log_likelihood(self, data: Data, unknown: str = "error") -> float:
        """The total for the sequences, each by its weight; minus infinity if one is impossible."""
        sequences = as_sequences(data, step=self.step)
        return weighted_sum(self.log_likelihoods(sequences, unknown), sequences.weights)

    def probability(self, data: Data) -> float:
        """The probability of a short sequence, its first state included."""
        return exp(self.log_likelihood(data))

    def _conditionals(self, newest_first: Iterable[Ints], codes: Ints) -> Floats:
        """The probability of each code after its own history, or at the start if it has none."""
        nodes = self._tree.longest_suffix(newest_first)
        counts: Floats = self._tree.counts[nodes, codes] + self.smoothing
        return np.divide(counts, self._row_sums[nodes], out=self.start[codes], where=nodes > 0)

    def _by_state(self, distribution: Floats) -> Floats:
        return np.bincount(self._expanded[1], distribution, len(self.states)).astype(np.float64)

    def _filtered(self, history: Data) -> Floats:
        """The distribution over the expanded states at the end of a history."""
        history = [] if history is None else history
        return self._filter(*likelihood.encoded_history(history, self.states, self.step))

    def _filter(self, codes: Ints, gaps: Ints) -> Floats:
        chain, state_of = self._expanded
        if not len(codes):
            return chain.start
        # The filter begins at the last full context, or else at the end of the first gapless run.
        steps = np.arange(len(codes))
        breaks = np.select([codes == MISSING, gaps > 0], [steps, steps - 1], -1)
        since_gap = steps - np.maximum.accumulate(breaks)
        known = (since_gap >= np.minimum(steps + 1, self.order)).nonzero()[0]
        distribution, last = chain.start, 0
        if len(known):
            distribution, last = np.zeros(len(state_of)), known[-1]
            distribution[self._tree.longest_suffix(codes[last::-1][: self.order, None]) - 1] = 1
        rest = codes, np.where(steps > last, gaps, 0), np.array([last, len(codes)])
        matrix = chain.transitions
        _, filtered, n_possible = likelihood.forward(matrix, distribution, rest, state_of)
        if (step := last + n_possible) < len(codes):
            raise ValueError(f"step {step} of the history cannot follow what came before it")
        return filtered

    def _sections(self) -> list[str | Table]:
        (codes, table), count = self._table, len(self.states)
        heading = f"Markov chain of order {self.order}: {count:,} states, {len(codes):,} contexts"
        heading += in_steps_of(self.step)
        if self.smoothing and not isinstance(table, np.ndarray):
            return [f"{heading}, smoothed by {self.smoothing:g}"]
        names = [" → ".join(map(str, context)) for context in self.contexts]
        return [heading, Table("Transitions", names, self.states, self.transitions, "after")]


def checked_smoothing(smoothing: Any) -> float:
    """The pseudo-count that is added to every transition."""
    value = numbers(smoothing, "smoothing", 0)
    require((value >= 0) & (value <= 1e100), value, "smoothing", "between 0 and 1e100")
    return float(value)


class ContextTree:
    """Every context seen, of every length, as a suffix tree: a node's children add one older step.

    Node 0 is the empty context, and node 1 + s is state s. `counts` is (nodes, states), and sparse.
    """

    def __init__(self, windows: Ints, frequencies: Floats, count: int) -> None:
        self.count, self.order = count, windows.shape[1] - 1
        # Each node has an example among these rows, of which it is the last `depths` steps.
        singles = np.broadcast_to(np.arange(count)[:, None], (count, self.order))
        self._rows = np.concatenate((singles, windows[:, :-1]))
        keys, examples = [np.arange(count)], [np.zeros(1, np.int64), np.arange(count)]
        reaching = (windows[:, -2] >= 0).nonzero()[0]
        nodes, size = windows[reaching, -2] + 1, count + 1
        entries = [(frequencies[reaching], nodes, windows[reaching, -1])]
        for older in windows.T[-3::-1]:
            known = older[reaching] >= 0
            reaching, parents = reaching[known], nodes[known]
            children, first, inverse = np.unique(parents * count + older[reaching], True, True)
            nodes, size = inverse + size, size + len(children)
            if size > MAX_CELLS // 10:
                raise ValueError(f"the contexts are above the limit of {MAX_CELLS // 10:,}")
            keys.append(children)
            examples.append(reaching[first] + count)
            entries.append((frequencies[reaching], nodes, windows[reaching, -1]))
        self._keys, self._examples = np.concatenate(keys), np.concatenate(examples)
        self.depths = np.repeat(np.arange(self.order + 1), list(map(len, examples)))
        weights, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self.counts = sparse((weights, (rows, columns)), (size, count))

    def state_at(self, nodes: Ints, lag: int) -> Ints:
        """The state `lag` steps before the end of each context; -1 beyond its beginning."""
        return np.where(self.depths[nodes] > lag, self._rows[self._examples[nodes], -1 - lag], -1)

    def longest_suffix(self, newest_first: Iterable[Ints]) -> Ints:
        """The node of the longest known suffix of each history, given a step at a time."""
        columns = iter(newest_first)
        nodes = next(columns) + 1
        for depth, older in enumerate(columns, 1):
            keys = nodes * self.count + older
            at = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
            deeper = (self._keys[at] == keys) & (older >= 0) & (self.depths[nodes] == depth)
            nodes = np.where(deeper, at + 1, nodes)
        return nodes
