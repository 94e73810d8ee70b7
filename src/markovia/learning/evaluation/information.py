"""Standard errors from the observed information: the log-likelihood's curvature at its peak."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from markovia.core import progress
from markovia.core.domains import Simplex, Unit
from markovia.core.types import Bools, Floats
from markovia.hmm.model import HMM
from markovia.learning.evaluation.uncertainty import Uncertainty, by_name, check, flattened
from markovia.learning.result import Fit

MAX_PARAMETERS = 600
"""The curvature takes a pass over the data for every pair of them."""
NEVER = 0.02
"""A probability whose event is expected less often than this, in all the data, lies at 0."""
FLAT = 1e-4
"""A direction with less than this share of its coordinates' own curvature has none."""


def standard_errors(fit: Fit, level: float = 0.95) -> Uncertainty:
    """Standard errors and Wald intervals for every parameter of a fit.

    Intervals are symmetric in the logarithm of a positive parameter and in the log odds of a
    probability. A probability at 0 or 1 is held there, and has NaN. So has a parameter that the
    data does not determine. With a prior, the curvature is the posterior's.

    >>> import markovia as mk
    >>> found = standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson", prior=None))
    >>> found.errors["emissions.rates"].round(4)
    array([1.])
    """
    check(fit, level)
    if fit.rules.best_path or not fit.converged:
        reason = "Viterbi training does not seek" if fit.converged else "this fit stopped short of"
        raise ValueError(f"standard errors need the likelihood's peak, which {reason}")
    model, edges = fit.model, _edges(fit)
    frozen = {name: edge | fit.rules.frozen.get(name, False) for name, edge in edges.items()}
    coordinates = replace(fit.rules, frozen=frozen).coordinates(model)
    if coordinates.size > MAX_PARAMETERS:
        raise ValueError(
            f"{coordinates.size:,} free parameters are above the limit of {MAX_PARAMETERS} "
            "for standard errors; bootstrap(fit) has no such limit"
        )
    peak = coordinates.vector(model)

    def moved(offset: Floats) -> HMM:
        return fit.rules.completed(coordinates.at(peak + offset))

    def height(offset: Floats) -> float:
        with suppress(ValueError), np.errstate(all="ignore"):
            near = moved(offset)
            return fit.rules.objective(near, fit.source.score(near))
        return -np.inf

    steps, curvature = _curvature(height, peak)
    slopes = np.zeros((len(flattened(model)), len(steps)))
    for at, step in enumerate(steps):
        slopes[:, at] = (flattened(moved(step)) - flattened(moved(-step))) / 2
    spreads, is_loose = _propagated(curvature, slopes)
    learned = fit.rules.coordinates(fit.rules.template)
    is_learned = {name: span.stop > span.start for name, span in learned.spans.items()}
    at_edge = np.concatenate([(edges[n] & learned.free[n] & is_learned[n]).ravel() for n in edges])
    errors = by_name(model, np.where(at_edge | is_loose, np.nan, spreads))
    reach, domains = NormalDist().inv_cdf((1 + level) / 2), model.all_domains()
    with np.errstate(invalid="ignore"):
        lower, upper = (
            {n: domains[n].bound(each, side * errors[n]) for n, each in model.parameters().items()}
            for side in (-reach, reach)
        )
    notes = []
    if at_edge.any():
        notes.append("Probabilities at 0 or 1 have no standard error, and were held there.")
    if (is_loose & ~at_edge).any():
        notes.append("The data does not determine some parameters; try fewer states.")
    return Uncertainty(model, errors, lower, upper, level, tuple(notes))


def _edges(fit: Fit) -> dict[str, Bools]:
    """The probabilities that lie at 0 or 1."""
    edges, domains, totals = {}, fit.model.all_domains(), fit.source.e_step(fit.model)
    alone = fit.model
    if fit.prior == "auto":  # What it alone keeps off the boundary has no curvature in the data.
        alone = replace(fit.rules, prior=None).m_step(fit.model, totals)
    for name, values in fit.model.parameters().items():
        trials = totals.start.sum() if name == "start" else fit.n_observations
        gap, unaided = (np.minimum(each, 1 - each) for each in (values, alone.parameters()[name]))
        is_probability = isinstance(domains[name], Simplex | Unit)
        edges[name] = is_probability & ((gap * trials < NEVER) | (unaided < gap / 2))
    return edges


def _curvature(height: Callable[[Floats], float], peak: Floats) -> tuple[Floats, Floats]:
    """A step along each coordinate (in rows), and minus the Hessian in units of those steps."""
    top = height(np.zeros_like(peak))
    # Far above rounding, yet a small part of a standard error, whatever the parameter's units.
    wanted = max(1e-4, 1e-10 * abs(top))

    def fall(step: Floats) -> float:
        return 2 * top - height(step) - height(-step)

    steps, falls = np.zeros((len(peak),) * 2), np.zeros((len(peak),) * 2)
    for row, unit in enumerate(np.eye(len(peak))):
        progress.report(f"Measuring the curvature: parameter {row + 1} of {len(peak)}")
        size, falls[row, row] = _step(fall, unit, peak[row], wanted)
        steps[row] = size * unit
        for column in np.flatnonzero(falls.diagonal()[:row] * falls[row, row]):
            both = fall(steps[row] + steps[column]) - falls[row, row] - falls[column, column]
            falls[row, column] = falls[column, row] = both / 2
    return steps, falls


def _step(
    fall: Callable[[Floats], float], unit: Floats, position: float, wanted: float
) -> tuple[float, float]:
    """The step that gives about the wanted fall, and that fall: 0 where there is no peak."""
    size = first = 1e-4 * (abs(position) or 1)
    for _ in range(60):
        found = fall(size * unit)
        if wanted / 4 < found < wanted * 4:
            is_parabola = abs(4 * fall(size / 2 * unit) / found - 1) < 0.2
            return (size, found) if is_parabola else (first, 0)
        ratio = wanted / max(found, 1e-300) if found == found else 0
        size *= min(max(ratio**0.5, 1e-3), 30)
    return first, 0


def _propagated(curvature: Floats, slopes: Floats) -> tuple[Floats, Bools]:
    """The errors of quantities with these slopes, and which of them move in a flat direction."""
    scales = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
    values, vectors = np.linalg.eigh(np.nan_to_num(curvature / scales / scales[:, None]))
    loads = ((slopes / scales) @ vectors) ** 2
    is_flat = values < FLAT
    variances = loads[:, ~is_flat] @ (1 / values[~is_flat])
    return np.sqrt(variances), loads[:, is_flat].sum(axis=1) > FLAT * variances
