"""The contexts of a higher-order chain, as a suffix tree: read from the present backwards."""

from collections.abc import Iterable

import numpy as np

from markovia.chain.matrices import MAX_CELLS, sparse
from markovia.core.types import Floats, Ints


class ContextTree:
    """Every context seen, of every length. Node 0 is the empty one, and node 1 + s is state s.

    A node's children add one older step. `counts` is (nodes, states), and sparse.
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

    def following(self, nodes: Ints, states: Ints) -> Ints:
        """The context that each one becomes when its state is seen next."""
        lags = range(-1, self.order - 1)
        return self.longest_suffix(states if lag < 0 else self.state_at(nodes, lag) for lag in lags)
