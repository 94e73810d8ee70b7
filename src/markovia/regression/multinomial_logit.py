"""Multinomial logistic regression, for a choice that is made in each state.

`coefficients` are (states, choices - 1, terms), against a first choice whose log odds are 0.
An intercept of minus infinity forbids a choice. A `design` is (terms, rows), with 1s first.
"""

from typing import NamedTuple

import numpy as np

from markovia.core.types import Bools, Floats, Ints
from markovia.regression.newton import NewtonSystem, solved, weighted_products

_TRUST_RADIUS = 4.0
"""The most that one step changes any log odds, as a root mean square over the data."""
_MIN_INFORMATION = 0.1
"""Log odds with less Fisher information, a tenth of one rare choice's, are diverging."""


class NewtonSums(NamedTuple):
    """What Newton's method needs of the expected log-likelihood, by state."""

    gradient: Floats
    """(states, choices - 1, terms)"""
    hessian: Floats
    """(states, choices - 1, terms, choices - 1, terms) with its sign reversed."""
    moments: Floats
    """(states, terms, terms) of the design, weighted by the choices made in the state."""


def _shifted_log_odds(coefficients: Floats, design: Floats) -> Floats:
    """(states, choices, rows) log odds against the likeliest choice."""
    states, others, _ = coefficients.shape
    odds = np.empty((states, others + 1, design.shape[1]))
    odds[:, 0] = 0
    slopes = coefficients[..., 1:]
    (np.multiply if len(design) == 2 else np.matmul)(slopes, design[1:], out=odds[:, 1:])
    odds[:, 1:] += coefficients[..., :1]
    odds -= odds.max(axis=1, keepdims=True)
    return odds


def log_probabilities(coefficients: Floats, design: Floats) -> Floats:
    """(states, choices, rows)"""
    odds = _shifted_log_odds(coefficients, design)
    normaliser = np.exp(odds).sum(axis=1, keepdims=True)
    odds -= np.log(normaliser, out=normaliser)
    return odds


def newton_sums(coefficients: Floats, design: Floats, counts: Floats) -> NewtonSums:
    """From the expected count of each choice at each row, (states, choices, rows)."""
    (states, others, terms), rows = coefficients.shape, design.shape[1]
    odds = _shifted_log_odds(coefficients, design)
    np.exp(odds, out=odds)
    probabilities = odds[:, 1:] / odds.sum(axis=1, keepdims=True)
    visits = counts.sum(axis=1)
    expected = probabilities * visits[:, None]
    gradient = (counts[:, 1:] - expected).reshape(-1, rows) @ design.T
    hessian = np.empty((states, others, terms, others, terms))
    for choice in range(others):
        covariances = -expected[:, choice, None] * probabilities[:, choice:]
        covariances[:, 0] += expected[:, choice]
        blocks = weighted_products(design, covariances.reshape(-1, rows))
        hessian[:, choice:, :, choice] = blocks = blocks.reshape(states, -1, terms, terms)
        hessian[:, choice, :, choice:] = blocks.swapaxes(1, 2)
    return NewtonSums(
        gradient.reshape(coefficients.shape), hessian, weighted_products(design, visits)
    )


def damped_information(sums: NewtonSums, free: Bools) -> Floats:
    """(states, coefficients, coefficients) for a Newton step in the `free` ones.

    It has Levenberg-Marquardt damping in proportion to each choice's gradient. That bounds a step
    far from the maximum, and leaves Newton's own step near it.
    """
    gradient, (states, others, terms) = sums.gradient * free, sums.gradient.shape
    moments = sums.moments / np.maximum(sums.moments[:, :1, :1], 1e-300)
    norms = (gradient * solved(moments, gradient.mT).mT).sum(axis=2)
    damping = np.sqrt(np.maximum(norms, 0))[..., None] * np.eye(others) / _TRUST_RADIUS
    hessian = sums.hessian + damping[:, :, None, :, None] * moments[:, None, :, None]
    return np.asarray(hessian.reshape(states, others * terms, others * terms))


def newton_system(sums: NewtonSums, free: Bools, positions: Ints) -> NewtonSystem:
    """Of intercepts and slopes. `free` and `positions` have the shape of the coefficients."""
    places = positions.reshape(len(positions), -1)
    gradient = sums.gradient.reshape(places.shape)
    return NewtonSystem(("intercepts", "slopes"), places, gradient, damped_information(sums, free))


def is_separated(sums: NewtonSums, allowed: Bools, is_free: Bools) -> Bools:
    """(states,) whether the data puts no bound on some combination of a state's log odds.

    This is separation (Albert and Anderson, 1984). `allowed` is (states, choices - 1), and
    `is_free` (terms,). The information is per unit of root mean square log odds.
    """
    states, others, terms = sums.gradient[..., is_free].shape
    moments = sums.moments / np.maximum(sums.moments[:, :1, :1], 1e-300)
    moments, hessian = moments[:, is_free][..., is_free], sums.hessian[:, :, is_free][..., is_free]
    scales = np.maximum(moments.diagonal(axis1=1, axis2=2), 1e-290)[..., None] ** -0.5
    eigenvalues, axes = np.linalg.eigh(moments * scales * scales.mT)
    whitening = axes * scales / np.sqrt(np.maximum(eigenvalues, 1e-12))[:, None]
    information = np.einsum("sia,sminj,sjb->smanb", whitening, hessian, whitening)
    information = information.reshape(states, others * terms, others * terms)
    forbidden = np.repeat(~allowed, terms, axis=1)[..., None] * np.eye(others * terms)
    least = np.linalg.eigvalsh(information + forbidden).min(axis=1, initial=np.inf)
    return np.asarray(least < _MIN_INFORMATION)
