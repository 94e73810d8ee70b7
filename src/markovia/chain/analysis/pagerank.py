"""The random surfer of PageRank, whose matrix is full but is never stored that way."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from markovia.chain.matrices import divide_rows, frozen, sparse, weight_matrix
from markovia.core.checks import probabilities
from markovia.core.types import Floats, Ints
from markovia.core.value import Value

TOLERANCE = 1e-12
MAX_SWEEPS = 1000


class DampedMatrix(Value):
    """Transitions that follow a link with probability `damping`, and otherwise jump.

    It multiplies vectors with `@`, takes `[rows, columns]`, and has `toarray()`.

    Args:
        links: (states, states) weights. A state with no link always jumps.
        damping: at least 0 and below 1, or 1 if there is a `prior`.
        teleport: (states,) where a jump lands; uniform if not given.
        prior: a weight that every state gives to jumping, beside those of its links.

    >>> DampedMatrix([[0, 1], [0, 0]], 0.5).toarray().tolist()
    [[0.25, 0.75], [0.5, 0.5]]
    """

    links: Any
    damping: float
    teleport: Floats
    prior: float
    shape: tuple[int, int]
    _followed: Any
    _jumps: Floats

    __array_ufunc__ = None  # So that `array @ self` comes here.

    def __init__(
        self, links: Any, damping: float, teleport: Any = None, prior: float = 0.0
    ) -> None:
        links = frozen(sparse(weight_matrix(links, "links")))
        size = links.shape[0]
        if not isinstance(prior, Real) or not 0 <= prior < np.inf:
            raise ValueError(f"prior must be a number, at least 0, not {prior!r}")
        if not isinstance(damping, Real) or not (0 <= damping < 1 or (damping == 1 and prior)):
            raise ValueError(f"damping must be at least 0 and below 1, not {damping!r}")
        landing = np.full(size, 1 / size) if teleport is None else teleport
        landing = probabilities(landing, "teleport", 1)
        if len(landing) != size:
            raise ValueError(f"teleport has {len(landing)} entries, but there are {size} states")
        totals = links.sum(axis=1)
        whole = np.where(totals > 0, totals + prior, 1)
        jumps = np.where(totals > 0, (1.0 - damping) * (totals / whole) + prior / whole, 1)
        followed = divide_rows(links, whole)
        followed.data *= damping
        self._set(links=links, damping=float(damping), teleport=landing, shape=links.shape)
        self._set(prior=float(prior), _followed=followed, _jumps=jumps)

    @cached_property
    def _arriving(self) -> Any:
        return self._followed.T

    def __matmul__(self, values: Floats) -> Any:
        return self._followed @ values + np.multiply.outer(self._jumps, self.teleport @ values)

    def __rmatmul__(self, shares: Floats) -> Any:
        jumped = np.multiply.outer(shares @ self._jumps, self.teleport)
        return (self._arriving @ shares.T).T + jumped

    def __getitem__(self, pairs: tuple[Ints, Ints]) -> Any:
        return self._followed[pairs] + self._jumps[pairs[0]] * self.teleport[pairs[1]]

    def toarray(self) -> Any:
        """The whole (states, states) matrix."""
        return self._followed.toarray() + np.outer(self._jumps, self.teleport)

    @cached_property
    def with_hub(self) -> Any:
        """A sparse matrix with one more state, through which every jump passes in no time."""
        from scipy.sparse import block_array

        # The hub's own loop changes no route. It shows that a jump breaks any period.
        blocks = [[self._followed, self._jumps[:, None]], [self.teleport[None], np.ones((1, 1))]]
        matrix = sparse(block_array([[sparse(block) for block in row] for row in blocks]))
        matrix.eliminate_zeros()
        return matrix

    def row_entropies(self) -> Any:
        """(states,) the entropy of each row, in nats."""
        from scipy.special import entr

        links = self._followed.tocoo()
        jumped = self._jumps[links.row] * self.teleport[links.col]
        extra = np.bincount(links.row, entr(jumped + links.data) - entr(jumped), self.shape[0])
        return extra + entr(self._jumps) + self._jumps * entr(self.teleport).sum()

    def page_rank(self) -> Floats | None:
        """The stationary distribution, or None where damping is too near 1 to find it quickly.

        A step shrinks the total error by the least chance of a jump, so the last change bounds it.
        """
        allowed = TOLERANCE * self._jumps.min()
        shares = self.teleport
        for _ in range(MAX_SWEEPS):
            before, shares = shares, shares @ self
            if (np.abs(shares - before) <= allowed * shares).all():
                return np.asarray(shares / shares.sum())
        return None
