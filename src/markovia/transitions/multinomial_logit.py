"""Multinomial logistic regression, for the choice among each state's moves.

`coefficients` are (states, choices - 1, terms), against a first choice whose log odds are 0.
An intercept of minus infinity forbids a choice. A `design` is (terms, rows), with 1s first.
"""

from typing import NamedTuple

import numpy as np

from markovia.core.types import Bools, Floats

RADIUS = 4.0
"""The most that one step changes any log odds, as a root mean square over the data."""
MIN_INFORMATION = 0.1
"""Log odds with less Fisher information, a tenth of one rare transition's, are running away."""


class Sums(NamedTuple):
    """What Newton's method needs, by state."""

    gradient: Floats
    """(states, choices - 1, terms)"""
    curvature: Floats
    """(states, choices - 1, terms, choices - 1, terms)"""
    moments: Floats
    """(states, terms, terms) of the design, weighted by the moves made from the state."""


def _lowered_odds(coefficients: Floats, design: Floats) -> Floats:
    """(states, choices, rows) log odds against the likeliest choice."""
    states, others, _ = coefficients.shape
    odds = np.empty((states, others + 1, design.shape[1]))
    odds[:, 0] = 0
    slopes = coefficients[..., 1:]
    (np.multiply if len(design) == 2 else np.matmul)(slopes, design[1:], out=odds[:, 1:])
    odds[:, 1:] += coefficients[..., :1]
    odds -= odds.max(axis=1, keepdims=True)
    return odds


def log_chances(coefficients: Floats, design: Floats) -> Floats:
    """(states, choices, rows)"""
    odds = _lowered_odds(coefficients, design)
    totals = np.exp(odds).sum(axis=1, keepdims=True)
    odds -= np.log(totals, out=totals)
    return odds


def sums(coefficients: Floats, design: Floats, made: Floats) -> Sums:
    """From the expected count of each choice at each row, (states, choices, rows)."""
    (states, others, terms), rows = coefficients.shape, design.shape[1]
    odds = _lowered_odds(coefficients, design)
    np.exp(odds, out=odds)
    chances = odds[:, 1:] / odds.sum(axis=1, keepdims=True)
    visits = made.sum(axis=1)
    expected = chances * visits[:, None]
    gradient = (made[:, 1:] - expected).reshape(-1, rows) @ design.T
    products = (design[:, None] * design).reshape(-1, rows).T
    curvature = np.empty((states, others, terms, others, terms))
    for choice in range(others):
        spreads = expected[:, choice:] * chances[:, choice, None]
        spreads[:, 0] -= expected[:, choice]
        blocks = -(spreads.reshape(-1, rows) @ products).reshape(states, -1, terms, terms)
        curvature[:, choice:, :, choice] = blocks
        curvature[:, choice, :, choice:] = blocks.swapaxes(1, 2)
    moments = (visits @ products).reshape(states, terms, terms)
    return Sums(gradient.reshape(coefficients.shape), curvature, moments)


def _solved(matrices: Floats, sides: Floats) -> Floats:
    """Solve positive semidefinite systems, scaled so that no unit has a say."""
    diagonals = np.diagonal(matrices, axis1=1, axis2=2)[..., None]
    scales = np.where(diagonals > 1e-290, diagonals, np.inf) ** -0.5
    balanced = matrices * scales * scales.swapaxes(1, 2) + 1e-12 * np.eye(matrices.shape[1])
    return np.asarray(np.linalg.solve(balanced, sides * scales) * scales)


def newton_step(found: Sums, free: Bools) -> Floats:
    """A change to the `free` coefficients that raises the expected log-likelihood.

    Each choice is damped in proportion to its gradient. That bounds a step far from the peak,
    where the curvature misleads, and leaves Newton's own step near it.
    """
    gradient, (states, others, terms) = found.gradient * free, free.shape
    moments = found.moments / np.maximum(found.moments[:, :1, :1], 1e-300)
    pulls = (gradient * _solved(moments, gradient.swapaxes(1, 2)).swapaxes(1, 2)).sum(axis=2)
    damping = np.sqrt(np.maximum(pulls, 0))[..., None] * np.eye(others) / RADIUS
    curvature = found.curvature + damping[:, :, None, :, None] * moments[:, None, :, None]
    size = others * terms
    kept = free.reshape(states, size, 1)
    curvature = curvature.reshape(states, size, size) * kept * kept.swapaxes(1, 2)
    return _solved(curvature, gradient.reshape(states, size, 1)).reshape(free.shape)


def is_separated(sums: Sums, allowed: Bools) -> Bools:
    """(states,) whether the data puts no bound on some combination of a state's log odds.

    `allowed` is (states, choices - 1). The information is per unit of root mean square log odds.
    """
    states, others, terms = sums.gradient.shape
    moments = sums.moments / np.maximum(sums.moments[:, :1, :1], 1e-300)
    scales = np.maximum(moments.diagonal(axis1=1, axis2=2), 1e-290)[..., None] ** -0.5
    sizes, axes = np.linalg.eigh(moments * scales * scales.mT)
    whitening = axes * scales / np.sqrt(np.maximum(sizes, 1e-12))[:, None]
    information = np.einsum("sia,sminj,sjb->smanb", whitening, sums.curvature, whitening)
    information = information.reshape(states, others * terms, others * terms)
    forbidden = np.repeat(~allowed, terms, axis=1)[..., None] * np.eye(others * terms)
    least = np.linalg.eigvalsh(information + forbidden).min(axis=1, initial=np.inf)
    return np.asarray(least < MIN_INFORMATION)
