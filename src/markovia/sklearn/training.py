"""`fit` for the estimators: the usual search and EM, held to the parameters that were given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from markovia.core.parameters import frozen_masks
from markovia.core.types import Floats
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.learning.blueprint import Blueprint
from markovia.learning.em import MOST_ITERATIONS, Run
from markovia.learning.priors import ImaginaryData, Prior
from markovia.learning.rules import Rules
from markovia.learning.search import search
from markovia.learning.sources import InMemory, Totals
from markovia.sequences import Sequences
from markovia.sklearn.monitor import ConvergenceMonitor
from markovia.sklearn.priors import Belief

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
    belief: Belief


class _Begun(Blueprint):
    """Every start has the given parameters."""

    def __init__(self, data: Sequences, wishes: Wishes) -> None:
        self.with_given = wishes.with_given
        super().__init__(data, wishes.n_states, None, wishes.family, None, None, None)
        self.allowed = self.template.transitions > 0
        self.is_one_way = wishes.n_states > 1 and not np.tril(self.allowed, -1).any()
        self.start = self.template.start if "s" in wishes.given else None

    def model(self, emissions: Any, openings: Floats, moves: Floats) -> HMM:
        return self.with_given(super().model(emissions, openings, moves))


@dataclass(frozen=True)
class _Believing(Rules):
    belief: Belief = field(default_factory=Belief)

    def completed(self, model: HMM) -> HMM:
        return _with(model, self.belief.constrained(model.emissions))

    def objective(self, model: HMM, log_likelihood: float) -> float:
        return super().objective(model, log_likelihood) + self.belief.log_density(model.emissions)

    def maximised(self, model: HMM, totals: Totals) -> HMM:
        plain = Rules(self.template, self.frozen, prior=self.prior).maximised(model, totals)
        return self.completed(_with(plain, self.belief.mode(plain.emissions, totals.states)))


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
    source, blueprint = InMemory(data), _Begun(data, wishes)
    template = blueprint.template
    if not source.n_observations(template):
        raise ValueError("every observation is missing")
    counts = wishes.start_counts, wishes.move_counts, wishes.emission_counts
    prior = ImaginaryData(Prior(*counts), template, data) if any(map(np.any, counts)) else None
    is_symmetric = not wishes.given and prior is None and wishes.belief.is_symmetric
    spreads = next((n for n in template.parameters() if n.endswith("variances")), "")
    frozen = frozen_masks(template, [spreads if n == "spreads" else n for n in wishes.frozen])
    rules = _Believing(template, frozen, False, prior, False, is_symmetric, wishes.belief)
    monitor._reset()
    if PLACING & set(wishes.given):
        # A script that counts its iterations means plain ones.
        run = Run(source, rules, template, accelerated=n_iter == MOST_ITERATIONS)
        run.require_possible()
    else:
        limits = n_iter, max(monitor.tol, 0)
        run = search(source, blueprint, rules, rng(), None, limits, lambda run: None).run
        for objective in run.history[:-1]:
            monitor.report(objective)
    while monitor.iter < n_iter and not (monitor.iter and monitor.converged):
        monitor.report(run.objective)
        run.step(is_last=monitor.iter == n_iter or monitor.converged)
    return run.model
