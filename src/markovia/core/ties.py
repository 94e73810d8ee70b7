"""Ties: entries of one parameter that are constrained to be equal."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from markovia.core.domains import Domain, Simplex
from markovia.core.types import Bools, Floats, Ints

Ties: TypeAlias = Mapping[str, Ints]
"""For each parameter that has any, in its shape: the flat position of the first entry that each is
tied to, or else its own."""


class Tied(Domain):
    """A domain in which only the first entry of each tie is a working parameter.

    Arrays may have a first axis more than `firsts`, for a stack of models.
    """

    def __init__(self, domain: Domain, firsts: Ints) -> None:
        self.domain, self.firsts, self.max_step = domain, firsts.ravel(), domain.max_step
        self.is_first = firsts == np.arange(firsts.size).reshape(firsts.shape)
        self.is_tied = np.bincount(self.firsts)[firsts] > 1

    def learnable(self, values: Floats) -> Bools:
        return self.domain.learnable(values)

    def to_vector(self, values: Floats, free: Bools) -> Floats:
        return self.domain.to_vector(values, free & self.is_first)

    def from_vector(self, vector: Floats, template: Floats, free: Bools) -> Floats:
        values = self.domain.from_vector(vector, template, free & self.is_first)
        copies = values.reshape(-1, self.firsts.size)[:, self.firsts].reshape(values.shape)
        return self.domain.completed(copies, free & self.is_first)

    def chain_rule(self, gradient: Floats, values: Floats, free: Bools) -> Floats:
        own = free & self.is_first
        if isinstance(self.domain, Simplex):  # What a later entry gains, the rest of its row loses.
            rest = values * own
            lost = np.vecdot(gradient, rest) / (rest.sum(axis=-1) + 1e-300)
            gradient = gradient - lost[..., None] * ~self.is_first
        return self.domain.chain_rule(self.totals(gradient), values, own)

    def totals(self, terms: Floats) -> Floats:
        """At each entry, the sum over its tie."""
        totals = np.zeros((terms.size // self.firsts.size, self.firsts.size))
        np.add.at(totals.T, self.firsts, terms.reshape(totals.shape).T)
        return totals[:, self.firsts].reshape(terms.shape)

    def pooled(self, values: Floats, weights: Floats, free: Bools) -> Floats:
        """`values`, with each tie at its weighted mean."""
        weights = np.broadcast_to(weights, values.shape) + 1e-290
        means = self.totals(values * (weights / self.totals(weights)))
        return self.domain.completed(np.where(self.is_tied, means, values), free & ~self.is_tied)
