"""Newton's method for regression coefficients, and the pseudo-data that keeps them finite."""

from typing import NamedTuple

import numpy as np

from markovia.core.jit import summing_kernel
from markovia.core.types import Bools, Floats, Ints
from markovia.engine.cpu.simd.memory import empty

_RIDGE = 1e-12
"""Damps a step, so that a coefficient that the data does not identify stays as it is."""
_EVENLY_SPACED_ROWS = 8
_STRIP = 256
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


def linear_predictors(coefficients: Floats, design: Floats) -> Floats:
    """(n, rows) from coefficients (n, terms) and a design (terms, rows).

    BLAS would start threads of its own, inside those of the engine.
    """
    predictors = empty(len(coefficients), design.shape[1])
    _predict(_plain(coefficients), _plain(design), predictors)
    return predictors


@summing_kernel
def _predict(coefficients: Floats, design: Floats, predictors: Floats) -> None:
    terms, rows = design.shape
    for first in range(0, rows, _STRIP):
        count = min(_STRIP, rows - first)
        for at in range(len(coefficients)):
            total = predictors[at, first:]
            total[:count] = 0
            for term in range(terms):
                column, factor = design[term, first:], coefficients[at, term]
                for row in range(count):
                    total[row] += factor * column[row]


def weighted_products(design: Floats, weights: Floats) -> Floats:
    """(n, terms, terms) X W Xᵀ, for a design (terms, rows) and each of the weights (n, rows)."""
    products = np.zeros((len(weights), len(design), len(design)))
    _add_products(_plain(design), _plain(weights), products)
    return products


@summing_kernel
def _add_products(design: Floats, weights: Floats, products: Floats) -> None:
    """Four sums go together, so that each product of two terms is loaded once for them all."""
    (terms, rows), last = design.shape, len(weights) - 1
    for first in range(0, rows, _STRIP):
        count = min(_STRIP, rows - first)
        for at in range(0, len(weights), 4):
            one, two = weights[at, first:], weights[min(at + 1, last), first:]
            three, four = weights[min(at + 2, last), first:], weights[min(at + 3, last), first:]
            for left in range(terms):
                for right in range(left + 1):
                    column, other = design[left, first:], design[right, first:]
                    a = b = c = d = 0.0
                    for row in range(count):
                        product = column[row] * other[row]
                        a, b = a + product * one[row], b + product * two[row]
                        c, d = c + product * three[row], d + product * four[row]
                    for offset, total in enumerate((a, b, c, d)):
                        if at + offset <= last:
                            products[at + offset, left, right] += total
                            products[at + offset, right, left] = products[at + offset, left, right]


def weighted_sums(design: Floats, weights: Floats, factors: Floats) -> Floats:
    """(n, terms) the design's rows, summed by the product of two arrays (n, rows)."""
    sums = np.zeros((len(weights), len(design)))
    _add_sums(_plain(design), _plain(weights), _plain(factors), sums)
    return sums


@summing_kernel
def _add_sums(design: Floats, weights: Floats, factors: Floats, sums: Floats) -> None:
    terms, rows = design.shape
    for first in range(0, rows, _STRIP):
        count = min(_STRIP, rows - first)
        for at in range(len(weights)):
            weight, factor = weights[at, first:], factors[at, first:]
            for term in range(terms):
                column, total = design[term, first:], 0.0
                for row in range(count):
                    total += weight[row] * factor[row] * column[row]
                sums[at, term] += total


def _plain(array: Floats) -> Floats:
    """The one type of array for which the kernels are compiled."""
    is_plain = array.flags.c_contiguous and array.flags.writeable and array.dtype == np.float64
    return array if is_plain else np.array(array, np.float64, order="C")


def solved(matrices: Floats, sides: Floats) -> Floats:
    """Solve positive semidefinite systems, scaled so that the covariates' units cancel."""
    solutions, factor = np.array(sides, np.float64, order="C"), np.empty(matrices.shape[1:])
    _solve(_plain(matrices), factor, np.empty(len(factor)), solutions)
    return solutions


@summing_kernel
def _solve(matrices: Floats, factor: Floats, scales: Floats, sides: Floats) -> None:
    """By Cholesky's method, in place. On a few coefficients LAPACK's set-up would take longer."""
    size = len(factor)
    for at in range(len(matrices)):
        for row in range(size):
            diagonal = matrices[at, row, row]
            scales[row] = diagonal**-0.5 if diagonal > 1e-290 else 0.0
            for column in range(row + 1):
                total = matrices[at, row, column] * scales[row] * scales[column]
                for inner in range(column):
                    total -= factor[row, inner] * factor[column, inner]
                is_pivot = column == row
                factor[row, column] = (
                    (abs(total) + _RIDGE) ** 0.5 if is_pivot else total / factor[column, column]
                )
        for side in range(sides.shape[2]):
            for row in range(size):
                total = sides[at, row, side] * scales[row]
                for inner in range(row):
                    total -= factor[row, inner] * sides[at, inner, side]
                sides[at, row, side] = total / factor[row, row]
            for row in range(size - 1, -1, -1):
                total = sides[at, row, side]
                for inner in range(row + 1, size):
                    total -= factor[inner, row] * sides[at, inner, side]
                sides[at, row, side] = total / factor[row, row]
            for row in range(size):
                sides[at, row, side] *= scales[row]


def step(information: Floats, gradient: Floats, free: Bools | None) -> Floats:
    """The change to the `free` coefficients, or all, in the shape of `gradient` (blocks, ...)."""
    if free is None or np.count_nonzero(free) == free.size:
        return solved(information, gradient.reshape(len(gradient), -1, 1)).reshape(gradient.shape)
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
