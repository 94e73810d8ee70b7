"""What a fit maximises, and the M step that does it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from markovia.core.domains import POSITIVE, Simplex, Unit
from markovia.core.parameters import Coordinates, Frozen, Parametric, within
from markovia.core.types import Ints
from markovia.emissions.base import Diagnosis
from markovia.hmm.model import HMM
from markovia.inference.sources import SufficientStatistics
from markovia.learning.priors import ModelPrior
from markovia.learning.stationary import stationary_start, with_start_counted, with_stationary_start
from markovia.transitions.matrix import DenseMatrix

Model = TypeVar("Model", bound=Parametric)


def softened(model: Model, neutral: Model, share: float) -> Model:
    """What `model` rules out, and `neutral` does not, becomes unlikely."""
    domains, others, changes = model.all_domains(), neutral.parameters(), {}
    for name, values in model.parameters().items():
        if isinstance(domains[name], Simplex | Unit):
            changes[name] = values + share * (others[name] - values)
        elif domains[name] is POSITIVE and not values.all():
            changes[name] = np.where(values > 0, values, share * np.minimum(others[name], 1))
    return model.with_parameters(changes) if changes else model


@dataclass(frozen=True)
class Objective:
    """The constraints on a fit, and its objective."""

    template: HMM
    """A model in which nothing is impossible that the caller allows."""
    frozen: Frozen = field(default_factory=dict)
    stationary: bool = False
    """Whether the start follows from the transitions."""
    prior: ModelPrior | None = None
    best_path: bool = False
    """Whether to count along the best path only: Viterbi training."""
    groups: Ints | None = None
    """(states,) equal for states that can swap places; None if none can."""

    @cached_property
    def n_parameters(self) -> int:
        return self.coordinates(self.template).size

    def softened(self, model: HMM, share: float = 1e-5) -> HMM:
        """What the data never showed, and the rules allow, becomes unlikely, not impossible."""
        return softened(model, self.template, share)

    def coordinates(self, model: HMM) -> Coordinates:
        """The free parameters. Pass what `Coordinates.at` gives through `completed`."""
        tied = {"start": np.ones(model.n_states, bool)} if self.stationary else {}
        return Coordinates(model, {**self.frozen, **tied})

    def completed(self, model: HMM) -> HMM:
        """The model with the parameters that follow from others."""
        return with_stationary_start(model) if self.stationary else model

    def objective(self, model: HMM, log_likelihood: float) -> float:
        return log_likelihood + (self.prior.log_density(model) if self.prior else 0)

    def diagnosis(self, model: HMM, totals: SufficientStatistics) -> Diagnosis:
        """A weak prior bounds the likelihood of a collapsed state, but must not hide it."""
        if totals.emissions is None:
            return Diagnosis(np.zeros(model.n_states, bool))
        collapsed, notes = model.emissions.diagnose(*totals.emissions)
        if self.prior and self.prior.is_weak:
            collapsed = collapsed | self.prior.emissions.collapsed(
                model.emissions, totals.emissions
            )
        return Diagnosis(collapsed, notes)

    def m_step(self, model: HMM, totals: SufficientStatistics) -> HMM:
        """The M step."""
        _, start, moves, states = self.prior.added(model, totals) if self.prior else totals
        operator = model.operator
        if self.stationary:
            assert isinstance(operator, DenseMatrix)
            moves = with_start_counted(model, operator.counts(moves), start)[model.transitions > 0]
        parts: dict[str, Any] = {
            "transitions": operator.updated(moves, within("transitions", self.frozen)),
            "emissions": model.emissions.updated(states, within("emissions", self.frozen)),
        }
        if self.stationary:
            own = {"start": stationary_start(parts["transitions"], model.states)}
        else:
            own = model.restored({"start": start / np.add.reduce(start)}, self.frozen)
        return model.rebuilt(own, parts)
