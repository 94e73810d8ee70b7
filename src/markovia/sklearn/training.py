"""Fitting an estimator: the steps of `markovia.fit`, with hmmlearn's priors and stopping rule."""

import math
import sys
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from markovia.core import progress
from markovia.core.parameters import frozen_masks
from markovia.core.priors import FLAT, PseudoCountPrior
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.encoding import EncodedData
from markovia.inference.sources import MemorySource
from markovia.learning import diagnostics
from markovia.learning.em.driver import MAX_ITERATIONS
from markovia.learning.em.m_step import EMProblem
from markovia.learning.fitting import count_observations
from markovia.learning.initialisation.lockstep import completed
from markovia.learning.initialisation.search import StoppingRule, search, single_start
from markovia.learning.label_switching import OrderConstraints, order_states
from markovia.learning.priors import ModelPrior, Prior, given_prior, weak_prior
from markovia.learning.result import fit_result
from markovia.learning.specification import ModelSpecification
from markovia.sklearn.priors import CovarianceConstraints


class ConvergenceMonitor:
    """Holds the objective before each iteration. Override `converged` to stop by another rule.

    >>> monitor = ConvergenceMonitor(tol=0.1, n_iter=10, verbose=False)
    >>> monitor.report(-5.0), monitor.report(-4.95), monitor.converged
    (None, None, True)
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self._reset()

    def _reset(self) -> None:
        self.history: deque[float] = deque()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        """Record one iteration."""
        self.history.append(log_prob)
        self.iter += 1
        if self.verbose:
            print(f"{self.iter:10} {log_prob:16.8f} {self._gain:+16.8f}", file=sys.stderr)

    @property
    def _gain(self) -> float:
        return self.history[-1] - self.history[-2] if len(self.history) > 1 else math.nan

    @property
    def converged(self) -> bool:
        """Whether the last gain was below `tol`. Running out of iterations does not count."""
        return self._gain < self.tol

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged})"


class TrainingOptions(NamedTuple):
    """An estimator's arguments, in the terms of `markovia.learning`."""

    n_states: int
    family: Callable[[Sequences, int], Emissions]
    given: Collection[str]
    """The letters, as in `init_params`, of the parameters that the caller has set."""
    with_given: Callable[[HMM], HMM]
    """Puts those parameters into a model."""
    frozen: list[str]
    pseudo_counts: Prior
    emission_prior: PseudoCountPrior
    covariances: CovarianceConstraints
    has_weak_prior: bool
    """Whether the default prior stands in for those that were not given."""

    @property
    def identifies_states(self) -> bool:
        """Given emission probabilities, means or rates leave nothing to search for."""
        return any(letter in self.given for letter in "eml")


@progress.shown("Fitting")
def train(
    data: Sequences, options: TrainingOptions, n_iter: int, monitor: ConvergenceMonitor, seed: Any
) -> HMM:
    """The model at which `monitor` has converged, or after `n_iter` iterations."""
    source, specification = MemorySource(data), _Specification(data, options)
    template = specification.template
    n_observations = count_observations(source, template)
    spreads = next((name for name in template.parameters() if name.endswith("variances")), "")
    frozen = frozen_masks(template, [spreads if n == "spreads" else n for n in options.frozen])
    prior = _prior(options, template, source.encoded(template))
    limits = options.covariances
    constraint = limits.applied if limits.floor or limits.n_tied > 1 else None
    problem = EMProblem(template, frozen, prior=prior, constraint=constraint)
    stopping = StoppingRule(n_iter, max(monitor.tol, 0))
    monitor._reset()
    if options.identifies_states:
        # The monitor takes every iteration. A script that counts them means unaccelerated ones.
        accelerated = n_iter == MAX_ITERATIONS
        optimum = single_start(source, problem, template, StoppingRule(0, 0), accelerated)
    else:
        optimum = completed(search(source, specification, problem, generator(seed), stopping))
        is_by_state = any(map(np.ndim, vars(options.pseudo_counts).values()))
        if not (options.given or is_by_state) and options.emission_prior is FLAT:
            order_states(optimum.run, OrderConstraints.of(specification, data, None), stopping)
    run = optimum.run
    for value in run.history[:-1].tolist():
        monitor.report(value)
    while monitor.iter < n_iter and not (monitor.iter and monitor.converged):
        monitor.report(run.objective)
        run.step(is_last=monitor.iter == n_iter or monitor.converged)
    # An `n_iter` of the caller's own is a count of iterations, as in hmmlearn, and gets no warning.
    tolerance = 0 if monitor.converged or n_iter < MAX_ITERATIONS else stopping.tolerance
    diagnostics.issue(fit_result(optimum, n_observations, tolerance).warnings)
    return run.model


class _Specification(ModelSpecification):
    """Every initial model has the given parameters."""

    def __init__(self, data: Sequences, options: TrainingOptions) -> None:
        self.with_given, self.has_given = options.with_given, bool(options.given)
        super().__init__(data, options.n_states, None, options.family, keeps_constants=True)
        self.allowed = self.template.transitions > 0
        self.start = self.template.start if "s" in options.given else None

    def model(self, emissions: Any, start_counts: Floats, transition_counts: Floats) -> HMM:
        return self.with_given(super().model(emissions, start_counts, transition_counts))


def _prior(options: TrainingOptions, template: HMM, encoded: EncodedData) -> ModelPrior | None:
    """The given priors, with the weak one on each part that has none."""
    prior = given_prior(options.pseudo_counts, template, encoded)
    if options.emission_prior is not FLAT:
        prior = prior._replace(emissions=options.emission_prior)
    if options.has_weak_prior and not options.identifies_states:
        weak = weak_prior(template, encoded, "start" not in options.frozen)
        parts = (weak[at] if prior[at] is FLAT else prior[at] for at in range(3))
        return ModelPrior._make((*parts, prior.emissions is FLAT))
    return None if all(part is FLAT for part in prior[:3]) else prior


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, int | np.integer | np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
