"""The domains of parameters: `REAL`, `POSITIVE`, `UNIT`, `SIMPLEX` and `COVARIANCE`.

Each maps natural parameters to unconstrained working parameters and back (Zucchini, MacDonald and
Langrock, 2016, section 3.3), for acceleration and for standard errors.
"""

import copy
from functools import lru_cache
from typing import Any

import numpy as np

from markovia.core.types import Bools, Floats, Ints


class Real:
    """Any numbers. `free` has the shape of `values`, and marks the entries that may move."""

    limits: tuple[float, float] = -np.inf, np.inf
    max_step = np.inf
    """The most by which an extrapolation may change a working parameter."""

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        """The working parameters, one for each degree of freedom."""
        return self._link(values[free])

    def from_vector(self, vector: Floats, template: Floats, free: Bools) -> Floats:
        """The inverse of `to_vector`. What is not free is as in `template`."""
        values = template.copy()
        values[free] = self._inverse_link(vector)
        return values

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        """The gradient in the working parameters, from that in `values`, which has their shape."""
        return gradient[free]

    def learnable(self, values: Floats) -> Bools:
        """The entries that learning can change at all."""
        return np.ones(values.shape, bool)

    def with_frozen(self, new: Floats, old: Floats, frozen: Bools) -> Floats:
        """`new`, but with the frozen entries of `old`."""
        return np.where(frozen, old, new)

    def completed(self, values: Floats, free: Bools) -> Floats:
        """`values`, with the free entries brought into line with the others."""
        return values

    def bound(self, values: Floats, distance: Floats) -> Floats:
        """`values` changed by about `distance`, on the working scale: so within the domain."""
        return values + distance

    def _link(self, values: Floats) -> Floats:
        return values

    def _inverse_link(self, vector: Floats) -> Floats:
        return vector


Domain = Real


class Positive(Real):
    """Numbers from 0 upward, as logarithms."""

    limits, max_step = (0, np.inf), 4.0

    def bound(self, values: Floats, distance: Floats) -> Floats:
        return values * self._inverse_link(distance / np.maximum(values, 1e-150))

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        return (gradient * values)[free]

    def _link(self, values: Floats) -> Floats:
        return _log(values)

    def _inverse_link(self, vector: Floats) -> Floats:
        return np.exp(np.minimum(vector, 700))


class Unit(Real):
    """Single probabilities, as log odds."""

    limits, max_step = (0, 1), 8.0

    def bound(self, values: Floats, distance: Floats) -> Floats:
        slopes = np.maximum(values * (1 - values), 1e-150)
        return np.where(
            distance == 0, values, self._inverse_link(self._link(values) + distance / slopes)
        )

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        return (gradient * values * (1 - values))[free]

    def _link(self, values: Floats) -> Floats:
        return _log(values) - _log(1 - values)

    def _inverse_link(self, vector: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -vector))


class Simplex(Real):
    """Distributions along the last axis, as log ratios to the first free entry of each."""

    limits, max_step = (0, 1), 8.0  # EM never brings a probability back from 0.

    def learnable(self, values: Floats) -> Bools:
        return values > 0

    def bound(self, values: Floats, distance: Floats) -> Floats:
        return UNIT.bound(values, distance)

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        logs = _log(values)
        if np.count_nonzero(free) == free.size:
            return (logs[..., 1:] - logs[..., :1]).ravel()
        rank = np.add.accumulate(free, axis=-1, dtype=np.intp)
        first = np.add.reduce(logs, axis=-1, keepdims=True, where=free & (rank == 1))
        return np.asarray((logs - first)[free & (rank > 1)])

    def from_vector(self, vector: Floats, template: Floats, free: Bools) -> Floats:
        is_whole = np.count_nonzero(free) == free.size
        if is_whole:
            logs = np.zeros(free.shape)
            logs[..., 1:] = vector.reshape(*free.shape[:-1], -1)
        else:
            logs = np.where(free, 0.0, -np.inf)
            logs[free & (np.add.accumulate(free, axis=-1, dtype=np.intp) > 1)] = vector
        odds = np.exp(logs - np.maximum.reduce(logs, axis=-1, keepdims=True, initial=0))
        if is_whole:
            return np.asarray(odds / np.add.reduce(odds, axis=-1, keepdims=True))
        return self.with_frozen(odds, template, ~free)

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        """A constant that is added to the gradient of a whole distribution has no effect."""
        shares = values * free
        in_logs, left = gradient * shares, np.add.reduce(shares, axis=-1, keepdims=True)
        in_logs -= shares * np.add.reduce(in_logs, axis=-1, keepdims=True) / (left + 1e-300)
        return in_logs[free & (np.add.accumulate(free, axis=-1, dtype=np.intp) > 1)]

    def with_frozen(self, new: Floats, old: Floats, frozen: Bools) -> Floats:
        """The free entries share what the frozen ones leave, in the proportions of `new`."""
        left, total = (np.where(frozen, 0, each).sum(axis=-1, keepdims=True) for each in (old, new))
        kept = frozen | (total == 0)
        return np.where(kept, old, new / np.where(total > 0, total, 1) * left)

    def completed(self, values: Floats, free: Bools) -> Floats:
        total, taken = (values.sum(axis=-1, keepdims=True, where=at) for at in (free, ~free))
        return np.where(free, values * (1 - taken).clip(min=0) / np.maximum(total, 1e-300), values)


class Covariance(Real):
    """Positive definite matrices on the last two axes, as Cholesky factors."""

    max_step = 2.0

    def bound(self, values: Floats, distance: Floats) -> Floats:
        is_variance = np.eye(values.shape[-1], dtype=bool)
        return np.where(is_variance, POSITIVE.bound(values, distance), values + distance)

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        factors = np.linalg.cholesky(values[free.all(axis=(-2, -1))])
        scales = factors.diagonal(axis1=-2, axis2=-1)
        rows, columns = _below_diagonal(values.shape[-1])
        slopes = factors[:, rows, columns] / scales[:, rows]
        return np.concatenate((np.log(scales), slopes), axis=1).ravel()

    def from_vector(self, vector: Floats, template: Floats, free: Bools) -> Floats:
        size = template.shape[-1]
        entries = vector.reshape(-1, size * (size + 1) // 2)
        factors = np.eye(size)[None].repeat(len(entries), axis=0)
        factors[(slice(None), *_below_diagonal(size))] = entries[:, size:]
        factors *= np.exp(np.minimum(entries[:, :size, None], 350))
        values = template.copy()
        values[free.all(axis=(-2, -1))] = factors @ factors.swapaxes(1, 2)
        return values

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        """`gradient` is symmetric: it takes the entries on either side of the diagonal apart."""
        is_free = free.all(axis=(-2, -1))
        factors = np.linalg.cholesky(values[is_free])
        in_factors = 2 * gradient[is_free] @ factors
        rows, columns = _below_diagonal(values.shape[-1])
        in_slopes = in_factors[:, rows, columns] * factors[:, rows, rows]
        return np.concatenate((np.vecdot(in_factors, factors), in_slopes), axis=1).ravel()

    def with_frozen(self, new: Floats, old: Floats, frozen: Bools) -> Floats:
        if (frozen.any(axis=(-2, -1)) != frozen.all(axis=(-2, -1))).any():
            raise ValueError("a covariance matrix can be frozen only as a whole")
        return np.where(frozen, old, new)


def restricted(domain: Domain, entries: Bools) -> Domain:
    """The domain, for a parameter of which only these entries are learned."""
    limited: Any = copy.copy(domain)
    limited.learnable = lambda values: domain.learnable(values) & entries
    return limited  # type: ignore[no-any-return]


@lru_cache(maxsize=8)
def _below_diagonal(size: int) -> tuple[Ints, Ints]:
    return np.tril_indices(size, -1)


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))


REAL, POSITIVE, UNIT, SIMPLEX, COVARIANCE = Real(), Positive(), Unit(), Simplex(), Covariance()
