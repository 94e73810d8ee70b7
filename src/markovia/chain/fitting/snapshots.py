"""The maximum-likelihood estimate of a generator from snapshots, with its standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from markovia.chain.continuous import ContinuousChain
from markovia.chain.fitting.panel import PanelLikelihood, score
from markovia.chain.fitting.results import ContinuousFit, Intervals
from markovia.chain.matrices import with_diagonal
from markovia.core.checks import tail_probability
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.types import Bools, Floats

MAX_STATES = 200
MAX_STATES_FOR_ERRORS = 50
"""The information matrix takes a pass over the data for each rate."""
MAX_JUMPS = 1e6
"""A rate that has no bound is stopped at this many jumps in an interval of median length."""
NEGLIGIBLE = 1e-4
"""A change in the log-likelihood, or an expected number of jumps, at a mean weight of 1."""
N_EM_STEPS = 10
N_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class PanelFit(ContinuousFit):
    """A `ContinuousFit` to snapshots.

    Its `counts` are the intervals by their two states, and `n_observations` their total. Its
    `exposure` is the expected time in each state.
    """

    converged: bool = field()
    unbounded: Bools
    """(states, states) the rates whose estimate is infinite. The model has large ones for them."""
    _likelihood: PanelLikelihood = field(repr=False)
    snapshots = True

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        rates = self.model.rates
        at_zero = (rates == 0) & rates.any(axis=1, keepdims=True)
        named = rate_notes(self.model.states, at_zero, self.unbounded)
        return (*super().notes, *named, *["The fit did not converge"] * (not self.converged))

    def standard_errors(self) -> Floats:
        """(states, states) from the observed information; 0 for a rate of 0.

        Infinite where the data sets no bound. NaN on the diagonal, and where no time was spent.
        """
        return self._curvature[0].copy()

    def intervals(self, level: float = 0.95) -> Intervals:
        """(states, states) Wald's interval for the logarithm of each rate; NaN on the diagonal.

        For a rate of 0 it is the likelihood-ratio interval, from a quadratic profile likelihood.
        """
        z, rates = abs(NormalDist().inv_cdf(tail_probability(level))), self.model.rates
        errors, slopes, curvatures = self._curvature
        with np.errstate(all="ignore"):
            factors = np.exp(z * errors / rates)
            from_zero = z * z / (slopes + np.sqrt(slopes**2 + z * z * curvatures))
            lower = np.where(rates > 0, rates / factors, 0)
            upper = np.where(rates > 0, rates * factors, from_zero)
        return Intervals(with_diagonal(lower, np.nan), with_diagonal(upper, np.nan))

    @cached_property
    def _curvature(self) -> tuple[Floats, Floats, Floats]:
        """The standard errors; and how fast the profile likelihood falls, and bends, from 0."""
        rates, size = with_diagonal(self.model.rates, 0), self.model.n_states
        if size > MAX_STATES_FOR_ERRORS:
            raise ValueError(
                f"standard errors from snapshots take up to {MAX_STATES_FOR_ERRORS} states, "
                f"not {size}"
            )
        is_free = self.counts.any(axis=1, keepdims=True) & ~np.eye(size, dtype=bool)
        gradient = score(self._likelihood(rates)[1])
        scales = rates[is_free] + 1 / self.exposure[is_free.nonzero()[0]]
        information = np.empty((len(scales), len(scales)))
        for at, (source, target) in enumerate(np.argwhere(is_free)):
            moved = rates.copy()
            moved[source, target] += 1e-6 * scales[at]
            change = gradient - score(self._likelihood(moved)[1])
            information[at] = change[is_free] * scales / 1e-6
        information, inside = (information + information.T) / 2, rates[is_free] > 0
        values, vectors = np.linalg.eigh(information[inside][:, inside])
        root = vectors / np.sqrt(np.abs(values).clip(1e-10))
        relative = np.zeros(len(scales))
        relative[inside] = np.linalg.norm(root, axis=1)
        relative[(relative > 1e3) | self.unbounded[is_free]] = np.inf
        explained = np.square(information[:, inside] @ root).sum(axis=1)
        errors, curvatures = np.full((size, size), np.nan), np.zeros((size, size))
        errors[is_free] = relative * scales
        curvatures[is_free] = (information.diagonal() - explained).clip(0) / scales**2
        return errors, np.where(is_free, -gradient, 0).clip(0), curvatures


def rate_notes(states: Labels, at_zero: Bools, unbounded: Bools) -> list[str]:
    """Sentences that name the (states, states) rates whose estimates lie on a boundary."""
    kinds = {
        "Estimated at 0": at_zero,
        "Too fast for these snapshots to measure, so that any higher rates fit as well": unbounded,
    }
    return [
        f"{kind}: {listing([f'{states[i]} → {states[j]}' for i, j in np.argwhere(chosen)])}"
        for kind, chosen in kinds.items()
        if chosen.any()
    ]


def fit_panel(
    likelihood: PanelLikelihood, states: Labels, start: Floats | None, unit: str | None
) -> PanelFit:
    """Maximise over the rates out of every state that is seen to be left."""
    counts = np.zeros((len(states), len(states)))
    np.add.at(counts, likelihood.sources, likelihood.counts)
    changes, weights = with_diagonal(counts, 0), likelihood.counts.sum(axis=1)
    is_free = with_diagonal(np.outer(changes.any(axis=1), counts.any(axis=0)), False)
    typical = float(np.quantile(likelihood.lengths, 0.5, weights=weights, method="inverted_cdf"))
    rates, converged = np.zeros(counts.shape), True
    if is_free.any():
        exposure = np.bincount(likelihood.sources, likelihood.lengths * weights, len(states))
        # Any rate may be needed, even where no interval has both its states.
        guess = changes + 0.1 * is_free * changes.sum(axis=1, keepdims=True) / len(states)
        guess /= np.where(exposure, exposure, 1)[:, None]
        rates, converged = _maximise(likelihood, guess, typical)
    log_likelihood, derivatives = likelihood(rates)
    model = ContinuousChain(rates, states, start, unit)
    sizes = int(counts.any(axis=1).sum()) * (len(states) - 1), float(counts.sum())
    estimates = model, counts, derivatives.diagonal(), log_likelihood, model.absorbing_states
    least = log_likelihood - 10 * NEGLIGIBLE * likelihood.mean_weight
    unbounded = unbounded_rates(lambda others: likelihood(others)[0], rates, typical, least)
    return PanelFit(*estimates, *sizes, converged, unbounded, likelihood)


def _maximise(likelihood: PanelLikelihood, rates: Floats, typical: float) -> tuple[Floats, bool]:
    """A few steps of EM (Bladt and Sørensen, 2005), then rounds of L-BFGS. A rate of 0 stays 0."""
    is_free, negligible = rates > 0, NEGLIGIBLE * likelihood.mean_weight
    for _ in range(N_EM_STEPS):
        best, derivatives = likelihood(rates)
        rates = rates * derivatives / derivatives.diagonal().clip(1e-300)[:, None]
    for _ in range(N_ROUNDS):
        exposure = derivatives.diagonal()[:, None].clip(likelihood.mean_weight * typical / 100)
        # The derivative in a working parameter vanishes at 0, so each round begins away from it.
        rates = np.maximum(rates, 100 * negligible / exposure) * is_free
        rates = _quasi_newton(likelihood, rates, exposure, typical)
        previous, (best, derivatives) = best, likelihood(rates)
        if converged := best - previous < negligible / 100:
            break
    is_zero = rates * derivatives < negligible
    is_zero &= likelihood(rates * ~is_zero)[0] > best - 10 * negligible
    return rates * ~is_zero, converged


def _quasi_newton(
    likelihood: PanelLikelihood, rates: Floats, exposure: Floats, typical: float
) -> Floats:
    """L-BFGS in x, where a rate is in proportion to sinh² x.

    For a slow rate x is its square root, in which the information is nearly constant and 0 is an
    ordinary maximum. For a fast one it is its logarithm, so that one with no bound gets there soon.
    """
    from scipy.optimize import minimize

    is_free, rates, weight = rates > 0, rates.copy(), likelihood.mean_weight
    scales = 2 * np.sqrt(np.broadcast_to(exposure, rates.shape)[is_free] / typical / weight)
    highest = np.arcsinh(np.sqrt(MAX_JUMPS))

    def objective(working: Floats) -> tuple[float, Floats]:
        x = (working / scales).clip(-highest, highest)
        rates[is_free] = np.sinh(x) ** 2 / typical
        value, derivatives = likelihood(rates)
        gradient = score(derivatives)[is_free] * np.sinh(2 * x) * (np.abs(x) < highest)
        return -value / weight, -gradient / (typical * scales * weight)

    initial = np.arcsinh(np.sqrt(rates[is_free] * typical)) * scales
    options: Any = {"ftol": 1e-14, "gtol": 1e-7, "maxcor": 30, "maxiter": 1000}
    objective(minimize(objective, initial, jac=True, method="L-BFGS-B", options=options).x)
    return rates


def unbounded_rates(
    log_likelihood: Callable[[Floats], float], rates: Floats, typical: float, least: float
) -> Bools:
    """The rates that can be raised tenfold, and leave a log-likelihood above `least`.

    They are sought among those out of one state, those within a set that fast rates join, and all.
    """
    unbounded, is_fast = np.zeros(rates.shape, bool), rates.sum(axis=1) * typical > 2
    if not is_fast.any():
        return unbounded
    from scipy.sparse.csgraph import connected_components

    states = np.arange(len(rates))
    sets = connected_components(rates * typical > 2 / len(rates))[1]
    candidates = [(states == state)[:, None] for state in states[is_fast]]
    candidates += [np.outer(sets == one, sets == one) for one in np.unique(sets[is_fast])]
    for chosen in [*candidates, rates > 0]:
        if log_likelihood(np.where(chosen, 10 * rates, rates)) > least:
            unbounded |= chosen & (rates > 0)
    return unbounded
