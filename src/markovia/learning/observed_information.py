"""Standard errors from the observed information (Efron and Hinkley, 1978).

That is minus the Hessian of the objective at its maximum. It is taken by central differences in
unconstrained coordinates, and carried to the parameters by the delta method, as in Zucchini,
MacDonald and Langrock (2016).
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from markovia.core import progress
from markovia.core.domains import Simplex, Unit
from markovia.core.types import Bools, Floats
from markovia.hmm.model import HMM
from markovia.inference.sources import Source
from markovia.learning.em.m_step import EMProblem

MAX_PARAMETERS = 600
"""The Hessian takes a pass over the data for every pair of them."""
MIN_EXPECTED_COUNT = 0.02
"""A probability whose event is expected less often than this, in all the data, lies at 0."""
MIN_EIGENVALUE = 1e-4
"""Of the information scaled to a unit diagonal. Below it, a direction is not identified."""


def standard_errors(
    model: HMM, source: Source, problem: EMProblem
) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """Those of a `model` that maximises the objective, by name, and notes on any that are NaN."""
    if problem.best_path:
        raise ValueError("Viterbi training does not seek the maximum, so it has no standard errors")
    boundary = _on_boundary(model, source, problem)
    frozen = {name: flags | problem.frozen.get(name, False) for name, flags in boundary.items()}
    coordinates = replace(problem, frozen=frozen).coordinates(model)
    if coordinates.size > MAX_PARAMETERS:
        raise ValueError(
            f"{coordinates.size:,} free parameters are above the limit of {MAX_PARAMETERS} "
            "for standard errors; the bootstrap has no such limit"
        )
    maximum = coordinates.vector(model)

    def model_at(offset: Floats) -> HMM:
        return problem.constrained(coordinates.at(maximum + offset))

    def objective_at(offset: Floats) -> float:
        with suppress(ValueError), np.errstate(all="ignore"):
            nearby = model_at(offset)
            return problem.objective(nearby, source.score(nearby))
        return -np.inf

    steps, information = _negative_hessian(objective_at, maximum)
    jacobian = np.zeros((len(flattened(model)), len(steps)))
    for at, step in enumerate(steps):
        jacobian[:, at] = (flattened(model_at(step)) - flattened(model_at(-step))) / 2
    errors, is_unidentified = _delta_method(information, jacobian)
    learned = problem.coordinates(problem.template)
    sizes = {name: span.stop - span.start for name, span in learned.spans.items()}
    held = [flags & learned.free[name] & (sizes[name] > 0) for name, flags in boundary.items()]
    is_held = np.concatenate(held, axis=None)
    notes = []
    if is_held.any():
        notes.append("Probabilities at 0 or 1 have no standard error, and were held there.")
    if (is_unidentified & ~is_held).any():
        notes.append("The data does not determine some parameters; try fewer states.")
    return by_name(model, np.where(is_held | is_unidentified, np.nan, errors)), tuple(notes)


def flattened(model: HMM) -> Floats:
    """Every entry of every parameter, in one vector."""
    return np.concatenate([values.ravel() for values in model.parameters().values()])


def by_name(model: HMM, entries: Floats) -> dict[str, Floats]:
    """The inverse of `flattened`."""
    like = model.parameters()
    arrays = np.split(entries, np.cumsum([values.size for values in like.values()])[:-1])
    return {name: array.reshape(like[name].shape) for name, array in zip(like, arrays, strict=True)}


def _on_boundary(model: HMM, source: Source, problem: EMProblem) -> dict[str, Bools]:
    """The probabilities that lie at 0 or 1, or that only the default prior keeps from there."""
    boundary, domains, statistics = {}, model._all_domains(), source.e_step(model)
    n_observations, without_prior = source.n_observations(model), model.parameters()
    if problem.prior is not None and problem.prior.is_weak:
        without_prior = replace(problem, prior=None).m_step(model, statistics).parameters()
    for name, values in model.parameters().items():
        trials = statistics.start.sum() if name == "start" else n_observations
        gap, gap_without_prior = (np.minimum(p, 1 - p) for p in (values, without_prior[name]))
        is_near = (gap * trials < MIN_EXPECTED_COUNT) | (gap_without_prior < gap / 2)
        boundary[name] = isinstance(domains[name], Simplex | Unit) & is_near
    return boundary


def _negative_hessian(
    objective_at: Callable[[Floats], float], maximum: Floats
) -> tuple[Floats, Floats]:
    """A step along each coordinate (in rows), and minus the Hessian in units of those steps."""
    top, size = objective_at(np.zeros_like(maximum)), len(maximum)
    # Far above rounding, yet a small part of a standard error, whatever the parameter's units.
    target = max(1e-4, 1e-10 * abs(top))

    def difference(step: Floats) -> float:
        return 2 * top - objective_at(step) - objective_at(-step)

    steps, matrix = np.zeros((2, size, size))
    for row, unit in enumerate(np.eye(size)):
        progress.report(f"Computing the observed information: parameter {row + 1} of {size}")
        length, matrix[row, row] = _step_length(difference, unit, maximum[row], target)
        steps[row] = length * unit
        for column in np.flatnonzero(matrix.diagonal()[:row] * matrix[row, row]):
            both = difference(steps[row] + steps[column]) - matrix[row, row]
            matrix[row, column] = matrix[column, row] = (both - matrix[column, column]) / 2
    return steps, matrix


def _step_length(
    difference: Callable[[Floats], float], unit: Floats, position: float, target: float
) -> tuple[float, float]:
    """A step whose second difference is near `target`, and that difference: 0 if not quadratic."""
    length = first = 1e-4 * (abs(position) or 1)
    for _ in range(60):
        drop = difference(length * unit)
        if target / 4 < drop < target * 4:
            is_quadratic = abs(4 * difference(length / 2 * unit) / drop - 1) < 0.2
            return (length, drop) if is_quadratic else (first, 0)
        ratio = 0 if np.isnan(drop) else target / max(drop, 1e-300)
        length *= min(max(ratio**0.5, 1e-3), 30)
    return first, 0


def _delta_method(information: Floats, jacobian: Floats) -> tuple[Floats, Bools]:
    """The parameters' standard errors, and which of them vary in an unidentified direction."""
    scales = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(information / scales / scales[:, None]))
    loadings = ((jacobian / scales) @ vectors) ** 2
    is_flat = eigenvalues < MIN_EIGENVALUE
    variances = loadings[:, ~is_flat] @ (1 / eigenvalues[~is_flat])
    return np.sqrt(variances), loadings[:, is_flat].sum(axis=1) > MIN_EIGENVALUE * variances
