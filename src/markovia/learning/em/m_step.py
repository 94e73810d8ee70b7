"""The M step, and the objective that it raises.

The expected complete-data log-likelihood is a sum of three terms, for the start, the transitions
and the emissions. So each component updates itself, from its own sufficient statistics and the
prior's pseudo-counts. `inference/e_step.py` has the E step, and `driver.py` the loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from markovia.core.domains import POSITIVE, Simplex, Unit
from markovia.core.parameters import Frozen, Parametric, WorkingParameters, within
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.ties import Ties
from markovia.core.types import Ints
from markovia.emissions.base import Diagnosis, Emissions
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.learning.em.stationary import stationary_start, with_start_counted
from markovia.learning.em.tied import tied_m_step
from markovia.learning.priors import ModelPrior
from markovia.transitions.start import Start

Parameters = TypeVar("Parameters", bound=Parametric)
ROUNDING = 1e-14
"""A change of this fraction of the objective cannot be told from noise."""


def without_zeros(model: Parameters, neutral: Parameters, weight: float) -> Parameters:
    """`model` mixed with a little of `neutral`, since EM cannot bring a probability back from 0."""
    domains, others, changes = model._all_domains(), neutral.parameters(), {}
    for name, values in model.parameters().items():
        if isinstance(domains[name], Simplex | Unit):
            changes[name] = values + weight * (others[name] - values)
        elif domains[name] is POSITIVE and not values.all():
            changes[name] = np.where(values > 0, values, weight * np.minimum(others[name], 1))
    return model.with_parameters(changes) if changes else model


@dataclass(frozen=True)
class EMProblem:
    """What a fit maximises, and under which constraints."""

    template: HMM
    """A model in which nothing is impossible that the caller allows."""
    frozen: Frozen = field(default_factory=dict)
    stationary: bool = False
    """Whether the start is the stationary distribution of the transitions."""
    prior: ModelPrior | None = None
    best_path: bool = False
    """Whether to count along the best path only: Viterbi training."""
    exchangeable: Ints | None = None
    """(states,) equal for states that can swap places; None if none can."""
    constraint: Callable[[Emissions, Statistics], Emissions] | None = None
    """Brings a family within some limits, given the statistics of its M step or None."""
    ties: Ties = field(default_factory=dict)

    @cached_property
    def n_parameters(self) -> int:
        return self.coordinates(self.template).size

    def without_zeros(self, model: HMM, weight: float = 1e-5) -> HMM:
        """What is allowed, but was never seen in the data, becomes unlikely and not impossible."""
        return without_zeros(model, self.template, weight)

    def coordinates(self, model: HMM) -> WorkingParameters:
        """The free parameters. Pass what `WorkingParameters.at` gives through `constrained`."""
        implied = {"start": np.ones(model.n_states, bool)} if self.stationary else {}
        return WorkingParameters(model, {**self.frozen, **implied}, self.ties)

    def constrained(self, model: HMM) -> HMM:
        """The model with the parameters that follow from others, and within any constraint."""
        if self.constraint:
            model = model._rebuilt({}, {"emissions": self.constraint(model.emissions, None)})
        if not self.stationary:
            return model
        return model._rebuilt({"start": stationary_start(model.operator, model.states)}, {})

    def objective(self, model: HMM, log_likelihood: float) -> float:
        """The log-likelihood plus the log prior."""
        return log_likelihood + (self.prior.log_density(model) if self.prior else 0)

    def diagnosis(
        self, family: Emissions, sums: Statistics, prior: PseudoCountPrior | None = None
    ) -> Diagnosis:
        """A weak prior bounds the likelihood of a collapsed state, but must not hide it.

        The family of a stack comes with the `prior` of that stack.
        """
        if sums is None:
            return Diagnosis(np.zeros(family.n_states, bool))
        collapsed, notes = family.diagnose(*sums)
        if self.prior and self.prior.is_weak:
            collapsed = collapsed | (prior or self.prior.emissions).collapsed(family, sums)
        return Diagnosis(collapsed, notes)

    def family_m_step(
        self, family: Emissions, with_prior: Statistics, of_data: Statistics, frozen: Frozen
    ) -> Emissions:
        """The M step of one model's family, or of a stack's."""
        new = tied_m_step(family, with_prior, frozen, within("emissions", self.ties))
        return self.constraint(new, of_data) if self.constraint else new

    def m_step(self, model: HMM, statistics: SufficientStatistics) -> HMM:
        """The next model of EM, from the E step of `model`."""
        with_prior = self.prior.added(model, statistics) if self.prior else statistics
        _, start, transitions, emissions, _ = with_prior
        frozen, operator = self.frozen, model.operator
        masks, ties = within("transitions", frozen), within("transitions", self.ties)
        if self.stationary:
            transitions = with_start_counted(model, transitions, start, bool(masks or ties))
        if transitions is not None:
            operator = tied_m_step(operator, transitions, masks, ties)
        masks = within("emissions", frozen)
        family = self.family_m_step(model.emissions, emissions, statistics.emissions, masks)
        if self.stationary:
            start = Start(stationary_start(operator, model.states))
        else:
            own = frozen if type(model.start_model) is Start else within("start", frozen)
            start = tied_m_step(model.start_model, start, own, within("start", self.ties))
        return model._rebuilt({}, {"start": start, "transitions": operator, "emissions": family})
