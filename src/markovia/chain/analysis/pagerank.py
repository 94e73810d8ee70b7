"""PageRank (Brin and Page, 1998), whose transition matrix is stored as sparse plus rank one."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from markovia.chain.matrices import divide_rows, frozen, sparse, weight_matrix
from markovia.core.checks import probabilities
from markovia.core.types import Floats, Ints
from markovia.core.value import Value

TOLERANCE = 1e-12
MAX_ITERATIONS = 1000


class DampedMatrix(Value):
    """Transitions that follow a link with probability `damping`, and otherwise teleport.

    It multiplies vectors with `@`, takes `[rows, columns]`, and has `toarray()`.

    Args:
        links: (states, states) weights. A state with no link always teleports.
        damping: at least 0 and below 1, or 1 if there is a `prior`.
        teleport: (states,) the distribution after teleporting; uniform if not given.
        prior: a weight that every state gives to teleporting, beside those of its links.

    >>> DampedMatrix([[0, 1], [0, 0]], 0.5).toarray().tolist()
    [[0.25, 0.75], [0.5, 0.5]]
    """

    links: Any
    damping: float
    teleport: Floats
    prior: float
    shape: tuple[int, int]
    _link_part: Any
    _teleporting: Floats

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
        target = np.full(size, 1 / size) if teleport is None else teleport
        target = probabilities(target, "teleport", 1)
        if len(target) != size:
            raise ValueError(f"teleport has {len(target)} entries, but there are {size} states")
        sums = links.sum(axis=1)
        divisors = np.where(sums > 0, sums + prior, 1)
        teleporting = np.where(sums > 0, (1.0 - damping) * (sums / divisors) + prior / divisors, 1)
        link_part = divide_rows(links, divisors)
        link_part.data *= damping
        self._set(links=links, damping=float(damping), teleport=target, shape=links.shape)
        self._set(prior=float(prior), _link_part=link_part, _teleporting=teleporting)

    @cached_property
    def _link_part_transposed(self) -> Any:
        return self._link_part.T

    def __matmul__(self, values: Floats) -> Any:
        teleported = np.multiply.outer(self._teleporting, self.teleport @ values)
        return self._link_part @ values + teleported

    def __rmatmul__(self, current: Floats) -> Any:
        teleported = np.multiply.outer(current @ self._teleporting, self.teleport)
        return (self._link_part_transposed @ current.T).T + teleported

    def __getitem__(self, pairs: tuple[Ints, Ints]) -> Any:
        return self._link_part[pairs] + self._teleporting[pairs[0]] * self.teleport[pairs[1]]

    def toarray(self) -> Any:
        """The whole (states, states) matrix."""
        return self._link_part.toarray() + np.outer(self._teleporting, self.teleport)

    @cached_property
    def augmented(self) -> Any:
        """A sparse matrix with one more state, through which every teleport passes in no time."""
        from scipy.sparse import block_array

        # That state's self-loop changes no result, but shows that teleporting breaks any period.
        last_row = [self.teleport[None], np.ones((1, 1))]
        blocks = [[self._link_part, self._teleporting[:, None]], last_row]
        matrix = sparse(block_array([[sparse(block) for block in row] for row in blocks]))
        matrix.eliminate_zeros()
        return matrix

    def row_entropies(self) -> Any:
        """(states,) the entropy of each row, in nats."""
        from scipy.special import entr

        links = self._link_part.tocoo()
        teleported = self._teleporting[links.row] * self.teleport[links.col]
        excess = entr(teleported + links.data) - entr(teleported)
        extra = np.bincount(links.row, excess, self.shape[0])
        return extra + entr(self._teleporting) + self._teleporting * entr(self.teleport).sum()

    def page_rank(self) -> Floats | None:
        """The stationary distribution by power iteration; None if damping is too near 1 for that.

        A step shrinks the error by the least teleport probability, so the last change bounds it.
        """
        allowed = TOLERANCE * self._teleporting.min()
        current = self.teleport
        for _ in range(MAX_ITERATIONS):
            previous, current = current, current @ self
            if (np.abs(current - previous) <= allowed * current).all():
                return np.asarray(current / current.sum())
        return None
