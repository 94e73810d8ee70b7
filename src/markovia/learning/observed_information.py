"""Standard errors from the observed information (Efron and Hinkley, 1978).

That is minus the Hessian of the objective at its maximum. It is taken in the working parameters
(`hessian.py`), and carried to the parameters by the delta method, as in Zucchini, MacDonald and
Langrock (2016).
"""

from dataclasses import replace

import numpy as np

from markovia.core.domains import Simplex, Unit
from markovia.core.parameters import unflattened
from markovia.core.types import Bools, Floats
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.sources import Source
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.stack import Stack
from markovia.learning.hessian import NegativeHessian
from markovia.learning.score import Score

MAX_PARAMETERS = 5000
"""The information is a dense matrix, which is decomposed."""
MAX_WITHOUT_SCORE = 600
"""Parameters of a user's component that defines no score. Every pair takes two passes."""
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
    statistics, n_observations = source.e_step(model), source.n_observations(model)
    boundary = _on_boundary(model, statistics, n_observations, problem)
    frozen = {name: flags | problem.frozen.get(name, False) for name, flags in boundary.items()}
    score = Score(Stack(source, replace(problem, frozen=frozen), model))
    _require_few(score.coordinates.size, MAX_PARAMETERS, "free parameters")
    _require_few(int((~score.is_known).sum()), MAX_WITHOUT_SCORE, "parameters that have no score")
    hessian = NegativeHessian(score, statistics.log_likelihood, n_observations)
    errors, is_unidentified = _delta_method(hessian.matrix, hessian.changes.T)
    learned = problem.coordinates(problem.template)
    sizes = {name: span.stop - span.start for name, span in learned.spans.items()}
    held = [flags & learned.free[name] & (sizes[name] > 0) for name, flags in boundary.items()]
    is_held = np.concatenate(held, axis=None)
    notes = []
    if is_held.any():
        notes.append("Probabilities at 0 or 1 have no standard error, and were held there.")
    if (is_unidentified & ~is_held).any():
        notes.append("The data does not determine some parameters; try fewer states.")
    return unflattened(model, np.where(is_held | is_unidentified, np.nan, errors)), tuple(notes)


def _on_boundary(
    model: HMM, statistics: SufficientStatistics, n_observations: float, problem: EMProblem
) -> dict[str, Bools]:
    """The probabilities that lie at 0 or 1, or that only the default prior keeps from there."""
    boundary, domains, without_prior = {}, model._all_domains(), model.parameters()
    if problem.prior is not None and problem.prior.is_weak:
        without_prior = replace(problem, prior=None).m_step(model, statistics).parameters()
    for name, values in model.parameters().items():
        trials = statistics.start.sum() if name == "start" else n_observations
        gap, gap_without_prior = (np.minimum(p, 1 - p) for p in (values, without_prior[name]))
        is_near = (gap * trials < MIN_EXPECTED_COUNT) | (gap_without_prior < gap / 2)
        boundary[name] = isinstance(domains[name], Simplex | Unit) & is_near
    return boundary


def _require_few(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(
            f"{count:,} {what} are above the limit of {limit:,} for standard errors; "
            "the bootstrap has no such limit"
        )


def _delta_method(information: Floats, jacobian: Floats) -> tuple[Floats, Bools]:
    """The parameters' standard errors, and which of them vary in an unidentified direction."""
    scales = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(information / scales / scales[:, None]))
    loadings = ((jacobian / scales) @ vectors) ** 2
    is_flat = eigenvalues < MIN_EIGENVALUE
    variances = loadings @ (1 / np.where(is_flat, np.inf, eigenvalues))
    return np.sqrt(variances), loadings @ is_flat > MIN_EIGENVALUE * variances
