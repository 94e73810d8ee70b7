"""`fit` for the estimators: the usual search and EM, held to the parameters that were given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from markovia.core.parameters import frozen_masks
from markovia.core.priors import FLAT, Conjugate
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import MemorySource, SufficientStatistics
from markovia.learning import diagnostics, ordering
from markovia.learning.em.driver import MAX_ITERATIONS, EMRun
from markovia.learning.em.m_step import Objective
from markovia.learning.initialisation.search import SearchResult, search
from markovia.learning.priors import ModelPrior, Prior, given_prior, weak_prior
from markovia.learning.result import fit_result
from markovia.learning.specification import ModelSpecification
from markovia.sklearn.monitor import ConvergenceMonitor
from markovia.sklearn.priors import Covariances

PLACING = set("eml")
"""The letters of the parameters that say which state is which, and so leave nothing to search."""


class Wishes(NamedTuple):
    """An estimator's arguments, in the terms of `markovia.learning`."""

    n_states: int
    family: Callable[[Sequences, int], Emissions]
    with_given: Callable[[HMM], HMM]
    """Puts the given parameters into a model."""
    given: Mapping[str, Any]
    frozen: list[str]
    start_counts: Any
    move_counts: Any
    emission_counts: Any
    on_emissions: Conjugate
    covariances: Covariances
    is_auto: bool
    """Whether the default weak prior stands in for those that were not given."""


class _Begun(ModelSpecification):
    """Every start has the given parameters."""

    def __init__(self, data: Sequences, wishes: Wishes) -> None:
        self.with_given = wishes.with_given
        super().__init__(
            data, wishes.n_states, None, wishes.family, None, None, None, keeps_constants=True
        )
        self.allowed = self.template.transitions > 0
        self.is_left_to_right = wishes.n_states > 1 and not np.tril(self.allowed, -1).any()
        self.start = self.template.start if "s" in wishes.given else None

    def model(self, emissions: Any, openings: Floats, moves: Floats) -> HMM:
        return self.with_given(super().model(emissions, openings, moves))


@dataclass(frozen=True)
class _Constrained(Objective):
    covariances: Covariances = field(kw_only=True)

    def completed(self, model: HMM) -> HMM:
        return _with(model, self.covariances.applied(model.emissions))

    def m_step(self, model: HMM, totals: SufficientStatistics) -> HMM:
        free = super().m_step(model, totals)
        return _with(free, self.covariances.applied(free.emissions, totals.emissions))


def _prior(wishes: Wishes, template: HMM, observed: EncodedData) -> ModelPrior | None:
    counts = Prior(wishes.start_counts, wishes.move_counts, wishes.emission_counts)
    prior = given_prior(counts, template, observed)
    if wishes.on_emissions is not FLAT:
        prior = prior._replace(emissions=wishes.on_emissions)
    if wishes.is_auto and not PLACING & set(wishes.given):
        weak = weak_prior(template, observed, "start" not in wishes.frozen)
        parts = (weak[at] if prior[at] is FLAT else prior[at] for at in range(3))
        return ModelPrior._make((*parts, prior.emissions is FLAT))
    return None if all(part is FLAT for part in prior[:3]) else prior


def _with(model: HMM, family: Emissions) -> HMM:
    return model if family is model.emissions else model.rebuilt({}, {"emissions": family})


def trained(
    data: Sequences,
    wishes: Wishes,
    n_iter: int,
    monitor: ConvergenceMonitor,
    rng: Callable[[], np.random.Generator],
) -> HMM:
    """The model at which `monitor` calls a halt, or after `n_iter` iterations."""
    source, blueprint = MemorySource(data), _Begun(data, wishes)
    template = blueprint.template
    if not source.n_observations(template):
        raise ValueError("every observation is missing")
    spreads = next((n for n in template.parameters() if n.endswith("variances")), "")
    frozen = frozen_masks(template, [spreads if n == "spreads" else n for n in wishes.frozen])
    prior = _prior(wishes, template, source.observed(template))
    rules = _Constrained(template, frozen, prior=prior, covariances=wishes.covariances)
    monitor._reset()
    if PLACING & set(wishes.given):
        # A script that counts its iterations means plain ones.
        run = EMRun(source, rules, template, accelerated=n_iter == MAX_ITERATIONS)
        run.require_possible()
        found = SearchResult(run)
    else:
        limits = n_iter, max(monitor.tol, 0)
        found = search(source, blueprint, rules, rng(), None, limits, lambda run: None)
        run, counts = found.run, (wishes.start_counts, wishes.move_counts, wishes.emission_counts)
        if not (wishes.given or any(map(np.ndim, counts))) and wishes.on_emissions is FLAT:
            ordering.put_in_order(run, ordering.Constraints.of(blueprint, data))
        for objective in run.history[:-1]:
            monitor.report(objective)
    while monitor.iter < n_iter and not (monitor.iter and monitor.converged):
        monitor.report(run.objective)
        run.step(is_last=monitor.iter == n_iter or monitor.converged)
    # An `n_iter` of the caller's own is a count of steps, as it is in hmmlearn.
    tolerance = 0 if monitor.converged or n_iter < MAX_ITERATIONS else max(monitor.tol, 0)
    diagnostics.issue(fit_result(found, data.n_steps, tolerance).warnings)
    return run.model
