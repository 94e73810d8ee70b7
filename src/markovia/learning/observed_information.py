"""Standard errors from the observed information (Efron and Hinkley, 1978).

That is minus the Hessian of the objective at its maximum. It is taken in the working parameters
(`hessian.py`), and carried to the parameters by the delta method, as in Zucchini, MacDonald and
Langrock (2016).
"""

from dataclasses import replace

import numpy as np

from markovia.core.domains import Simplex, Unit
from markovia.core.parameters import WorkingParameters, flattened, unflattened, within
from markovia.core.types import Bools, Floats
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.sources import Source
from markovia.learning.em.m_step import EMProblem
from markovia.learning.em.stack import Stack
from markovia.learning.hessian import NegativeHessian
from markovia.learning.score import Score
from markovia.transitions.continuous.operator import ContinuousTransitions
from markovia.transitions.continuous.regression import JumpSums

MAX_PARAMETERS = 5000
"""The information is a dense matrix, which is decomposed."""
MAX_WITHOUT_SCORE = 600
"""Parameters of a user's component that defines no score. Every pair takes two passes."""
MIN_EXPECTED_COUNT = 0.02
"""A probability whose event is expected less often than this, in all the data, lies at 0."""
N_DRAWS = 2000
MIN_EIGENVALUE = 1e-4
"""Of the information scaled to a unit diagonal. Below it, a direction is not identified."""


class NormalApproximation:
    """The sampling distribution of a `model` that maximises the objective."""

    def __init__(self, model: HMM, source: Source, problem: EMProblem) -> None:
        if problem.best_path:
            raise ValueError(
                "Viterbi training does not seek the maximum, so it has no standard errors"
            )
        statistics, n_observations = source.e_step(model), source.n_observations(model)
        boundary = _on_boundary(model, statistics, n_observations, problem)
        frozen = {name: flags | problem.frozen.get(name, False) for name, flags in boundary.items()}
        score = Score(stack := Stack(source, replace(problem, frozen=frozen), model))
        _require_few(score.coordinates.size, MAX_PARAMETERS, "free parameters")
        _require_few(
            int((~score.is_known).sum()), MAX_WITHOUT_SCORE, "parameters that have no score"
        )
        basis = _uncorrelated_basis(stack, statistics)
        hessian = NegativeHessian(score, statistics.log_likelihood, n_observations, basis)
        axes, is_flat = _principal_axes(hessian.matrix)
        loadings = hessian.changes.T @ axes
        self._model, self._problem, self._is_flat = model, stack.problem, is_flat
        self._steps = hessian.in_working_parameters(axes.T)
        self.factor: Floats = loadings[:, ~is_flat]
        """(entries, any) its product with its transpose is the covariance, by the delta method."""
        variances = np.vecdot(self.factor, self.factor)
        is_unidentified = (loadings**2) @ is_flat > MIN_EIGENVALUE * variances
        learned = problem.coordinates(problem.template)
        sizes = {name: span.stop - span.start for name, span in learned.spans.items()}
        by_name = [
            flags & learned.free[name] & (sizes[name] > 0) for name, flags in boundary.items()
        ]
        is_held = np.concatenate(by_name, axis=None)
        self.errors = unflattened(
            model, np.where(is_held | is_unidentified, np.nan, variances**0.5)
        )
        self.notes: tuple[str, ...] = ()
        """On any errors that are NaN."""
        if is_held.any():
            held = (
                "Rates at 0, and probabilities" if model.operator.is_continuous else "Probabilities"
            )
            self.notes += (f"{held} at 0 or 1 have no standard error, and were held there.",)
        if (is_unidentified & ~is_held).any():
            self.notes += ("The data does not determine some parameters; try fewer states.",)

    @property
    def _coordinates(self) -> WorkingParameters:
        return self._problem.coordinates(self._model)

    def draws(self) -> Floats:
        """(draws, entries) `flattened` models, normal in the working parameters.

        They come in opposite pairs, and are scaled to have just the right covariance.
        """
        steps = self._steps[~self._is_flat]
        normals = np.random.default_rng(0).standard_normal((N_DRAWS // 2, len(steps)))
        if len(steps) < len(normals):
            normals = np.linalg.qr(normals)[0] * len(normals) ** 0.5
        return self._rows(np.vstack((normals, -normals)) @ steps)

    def along_axes(self, length: float) -> Floats:
        """(axes, entries) models so many standard errors along each of some independent axes."""
        return self._rows(length * self._steps[~self._is_flat])

    def undetermined(self) -> Floats:
        """(any, entries) models a step away in each direction that the data does not determine."""
        bounds = self._coordinates.bounds
        return self._rows(self._steps[self._is_flat].clip(-bounds, bounds))

    def _rows(self, steps: Floats) -> Floats:
        coordinates, model = self._coordinates, self._model
        centre = flattened(model)
        if not steps.size:
            return np.tile(centre, (len(steps), 1))
        vectors = coordinates.vector(model) + steps
        rows = coordinates.rows(vectors, np.tile(centre, (len(steps), 1)))
        if self._problem.stationary:
            models = (model.with_parameters(unflattened(model, row)) for row in rows)
            rows = np.array([flattened(self._problem.constrained(each)) for each in models])
        return rows


def _uncorrelated_basis(stack: Stack, statistics: SufficientStatistics) -> Floats | None:
    """(size, size) directions in the working parameters; None if the axes themselves will do.

    A covariate such as the year lies far from 0, so its slope is nearly the intercept again. Along
    these directions the complete-data information of the coefficients is diagonal.
    """
    model, coordinates, basis = stack.like, stack.coordinates, None
    by_part = {"start": statistics.start, "transitions": statistics.transitions}
    for label, part in model.parts().items():
        own, frozen = by_part.get(label, statistics.emissions), within(label, stack.problem.frozen)
        for system in part.newton_systems(own, frozen) if own is not None else ():
            names = [f"{label}.{name}" for name in system.names]
            places = np.concatenate([coordinates.positions(name) for name in names], axis=None)
            free = np.unique(places[places >= 0])
            if len(free) and any(name.endswith("slopes") for name in names):
                at = np.where(places >= 0, free.searchsorted(places), -1)[system.positions]
                information = np.zeros((len(free) + 1,) * 2)
                np.add.at(information, (at[..., None], at[:, None]), system.information)
                basis = np.eye(coordinates.size) if basis is None else basis
                basis[np.ix_(free, free)] = _gram_schmidt(information[:-1, :-1])
    return basis


def _gram_schmidt(information: Floats) -> Floats:
    """Rows with a unit diagonal, which are orthogonal in this inner product."""
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-290))
    balanced = information / scales / scales[:, None] + 1e-11 * np.eye(len(scales))
    rows = np.linalg.inv(np.linalg.cholesky(balanced)) / scales
    return np.asarray(np.tril(rows) / rows.diagonal()[:, None])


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
    if isinstance(model.operator, ContinuousTransitions):
        at_zero = rates_at_zero(model.operator, statistics.transitions)
        at_zero |= without_prior["transitions.rates"] < model.operator.rates / 2
        boundary["transitions.rates"] = at_zero
        if model.operator.slopes is not None:
            boundary["transitions.slopes"] |= at_zero[..., None]
    return boundary


def rates_at_zero(operator: ContinuousTransitions, sums: JumpSums) -> Bools:
    """(states, states) the allowed jumps that the data is not expected to hold at all."""
    at_zero, jumps = np.zeros(operator.rates.shape, bool), sums.jumps[:, 0]
    at_zero[operator.structure.cells] = jumps <= MIN_EXPECTED_COUNT * min(jumps.sum() / 10, 1)
    return at_zero


def _require_few(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(
            f"{count:,} {what} are above the limit of {limit:,} for standard errors; "
            "the bootstrap has no such limit"
        )


def _principal_axes(information: Floats) -> tuple[Floats, Bools]:
    """Columns that are one standard error long, and which are flat: those are left unscaled."""
    scales = np.sqrt(np.where(information.diagonal() > 0, information.diagonal(), 1))
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(information / scales / scales[:, None]))
    is_flat = eigenvalues < MIN_EIGENVALUE
    return vectors / scales[:, None] / np.sqrt(np.where(is_flat, 1, eigenvalues)), is_flat
