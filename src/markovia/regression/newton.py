"""Newton's method for regression coefficients, and the pseudo-data that keeps them finite."""

from typing import NamedTuple

import numpy as np

from markovia.core.jit import summing_kernel
from markovia.core.types import Bools, Floats, Ints

_RIDGE = 1e-12
"""Damps a step, so that a coefficient that the data does not identify stays as it is."""
_EVENLY_SPACED_ROWS = 8
_STRIP = 512
"""Rows taken at a time, so that every product finds them in the first-level cache."""


class NewtonSystem(NamedTuple):
    """The expected log-likelihood as a quadratic in some coefficients, in independent blocks."""

    names: tuple[str, ...]
    """The parameters that hold the coefficients."""
    positions: Ints
    """(blocks, size) where each lies among the entries of those parameters, end to end."""
    gradient: Floats
    """(blocks, size)"""
    information: Floats
    """(blocks, size, size)"""


def positions_in(*parameters: Floats) -> list[Ints]:
    """For each parameter, in its shape, where its entries lie among all of them end to end."""
    ends = np.cumsum([0, *(values.size for values in parameters)])
    return [np.arange(ends[at], ends[at + 1]).reshape(x.shape) for at, x in enumerate(parameters)]


def weighted_products(design: Floats, weights: Floats) -> Floats:
    """(n, terms, terms) X W Xᵀ, for a design (terms, rows) and each of the weights (n, rows)."""
    products = np.zeros((len(weights), len(design), len(design)))
    design, weights = (np.require(each, np.float64, ["C", "W"]) for each in (design, weights))
    _add_products(design, weights, np.empty(_STRIP), products)
    return products


@summing_kernel
def _add_products(design: Floats, weights: Floats, work: Floats, products: Floats) -> None:
    terms, rows = design.shape
    for first in range(0, rows, _STRIP):
        count = min(_STRIP, rows - first)
        for at in range(len(weights)):
            weight = weights[at, first:]
            for left in range(terms):
                column = design[left, first:]
                for row in range(count):
                    work[row] = weight[row] * column[row]
                for right in range(left + 1):
                    other, total = design[right, first:], 0.0
                    for row in range(count):
                        total += work[row] * other[row]
                    products[at, left, right] += total
                    products[at, right, left] = products[at, left, right]


def solved(matrices: Floats, sides: Floats) -> Floats:
    """Solve positive semidefinite systems, scaled so that the covariates' units cancel."""
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)[..., None]
    scales = np.where(diagonals > 1e-290, diagonals, np.inf) ** -0.5
    balanced = matrices * scales * scales.mT + _RIDGE * np.eye(matrices.shape[1])
    return np.asarray(np.linalg.solve(balanced, sides * scales) * scales)


def step(information: Floats, gradient: Floats, free: Bools) -> Floats:
    """The change to the `free` coefficients, in the shape of `gradient`: (blocks, ...)."""
    kept = np.broadcast_to(free, gradient.shape).reshape(len(gradient), -1, 1)
    sides = gradient.reshape(kept.shape) * kept
    return solved(information * kept * kept.mT, sides).reshape(gradient.shape)


def typical_rows(design: Floats) -> Ints:
    """A few rows of a design (rows, columns) in which every column varies, but to no extreme.

    A weak prior at these bounds every coefficient, a rare level's too. They are real rows, since
    columns such as x and x² mean nothing apart.
    """
    rows = [np.linspace(0, len(design) - 1, _EVENLY_SPACED_ROWS + 2)[1:-1].astype(np.int64)]
    for column in design.T:
        firsts = np.unique(column, return_index=True)[1]
        rows.append(firsts[np.round(np.array((0.15, 0.85)) * (len(firsts) - 1)).astype(np.int64)])
    return np.unique(np.concatenate(rows))
