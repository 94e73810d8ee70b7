"""The prior of a fit: the default one, or the caller's pseudo-counts."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.domains import POSITIVE, Simplex, Unit
from markovia.core.priors import FLAT, Product, PseudoCountPrior, uniform_counts
from markovia.core.statistics import Statistics, add
from markovia.core.types import Floats
from markovia.emissions.base import Emissions
from markovia.emissions.observations import encoded_codes
from markovia.emissions.priors import weak_prior_of
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.inference.encoding import EncodedData

WEAK_START, WEAK = 1.0, 0.1
"""The default prior: pseudo-sequences on the start; pseudo-observations on each other part."""
MAX_ROWS = 20_000
"""The rows of the data from which a prior takes its scale."""
MAX_PSEUDO_OBSERVATIONS = 2048


@dataclass(frozen=True)
class Prior:
    """Pseudo-counts that a fit adds to the data. It then finds the posterior's mode.

    A count of c is a Dirichlet parameter of c + 1. Forbidden starts and transitions stay forbidden.
    A part that is not named has a flat prior.

    Args:
        start: how many sequences began in each state: a number, or (states,).
        transitions: how often each transition was made: a number, or (states, states).
        emissions: for symbols, how often each state gave each one: a number, or (states, symbols).
            Otherwise how many observations each state gave, spread as the whole data is:
            a number, or (states,). So the prior follows the data's units.
        observations: pseudo-observations to use instead. `emissions` is then the weight of
            each one in each state: a number, or (states, observations).

    >>> import markovia as mk
    >>> data = mk.Sequences(list("aab"), known_states=[0, 0, 0])
    >>> mk.fit(data, prior=Prior(emissions=1)).model.emissions.probabilities
    array([[0.6, 0.4]])
    """

    start: Any = 0
    transitions: Any = 0
    emissions: Any = 0
    observations: Any = None


PriorChoice: TypeAlias = Prior | Literal["auto"] | None


class ModelPrior(NamedTuple):
    """Independent conjugate priors on the three parts of an HMM."""

    start: PseudoCountPrior = FLAT
    transitions: PseudoCountPrior = FLAT
    emissions: PseudoCountPrior = FLAT
    is_weak: bool = False
    """Whether it is the default, which is not meant to decide any estimate."""

    def log_density(self, model: HMM) -> float:
        """Up to a constant."""
        of_chain = self.start.log_density(model.start_model)
        of_chain += self.transitions.log_density(model.operator)
        return of_chain + self.emissions.log_density(model.emissions)

    def added(self, model: HMM, statistics: SufficientStatistics) -> Statistics:
        """The data's sufficient statistics plus the pseudo-counts."""
        start, _ = self.start.statistics(model.start_model) or (None, None)
        transitions = self.transitions.statistics(model.operator)
        emissions = self.emissions.statistics(model.emissions)
        return add(statistics, SufficientStatistics(0, start, transitions, emissions))


def weak_prior(model: HMM, encoded: EncodedData, learns_start: bool) -> ModelPrior:
    """The default prior, under which only what `model` forbids is impossible."""
    weights = encoded.data.weights
    # Weights that sum to 1, say, must not let the prior outweigh the data.
    unit = 1.0 if weights is None else min(float(weights[weights > 0].mean()), 1)
    counts = uniform_counts(model.start_model.typical > 0, WEAK_START * unit)
    start = model.start_model.prior_from(counts, encoded.start_design) if learns_start else FLAT
    transitions = model.operator.weak_prior(encoded.design, WEAK * unit)
    emissions = weak_prior_of(model.emissions, _evenly_spaced_rows(encoded, MAX_ROWS), WEAK * unit)
    return ModelPrior(start, transitions, emissions, is_weak=True)


def given_prior(prior: Prior, model: HMM, encoded: EncodedData) -> ModelPrior:
    """The caller's pseudo-counts, laid out for models of this shape."""
    count = model.n_states
    start = _counts(prior.start, "start", (count,)) * (model.start_model.typical > 0)
    transitions = _counts(prior.transitions, "transitions", (count, count))
    if transitions.any() and not model.operator.has_transition_counts:
        raise ValueError(
            "a prior on transitions counts them step by step, which has no meaning where "
            "explicit durations say how long a state lasts"
        )
    on_start = model.start_model.prior_from(start, encoded.start_design) if start.any() else FLAT
    on_chain = model.operator.prior_from(transitions, encoded.design) if transitions.any() else FLAT
    return ModelPrior(on_start, on_chain, _on_emissions(prior, model, encoded))


def _on_emissions(prior: Prior, model: HMM, encoded: EncodedData) -> PseudoCountPrior:
    family, count = model.emissions, model.n_states
    if prior.observations is not None:
        given = EncodedData(model, prior.observations)
        values = given.values_at(np.arange(given.data.n_steps))
        weights = _counts(prior.emissions, "emissions", (count, len(values))).T
        is_seen = ~family.missing_rows(values)
        if not (weights.any() and is_seen.any()):
            raise ValueError(
                "the prior's observations count for nothing: they must not all be missing, "
                "and need a weight, as in Prior(emissions=1, observations=...)"
            )
        return family.prior_from(np.asfortranarray(values[is_seen]), weights[is_seen])
    if family.symbols and family.width == 1:
        weights = _counts(prior.emissions, "emissions", (count, len(family.symbols))).T
        return family.prior_from(encoded_codes(len(weights)), weights) if weights.any() else FLAT
    values = _evenly_spaced_rows(encoded, MAX_PSEUDO_OBSERVATIONS)
    values = np.asfortranarray(values[~family.missing_rows(values)])
    counts = _counts(prior.emissions, "emissions", (count,))
    if not (counts.any() and len(values)):
        return FLAT
    weights = np.tile(counts / len(values), (len(values), 1))
    pooled = family.reestimated(values, np.ones_like(weights))
    conjugate = pooled.prior_from(values, weights)
    if _rules_something_out(pooled):  # The data cannot stand in for what it never shows.
        return Product((conjugate, family.weak_prior(values, WEAK * min(counts.max(), 1))))
    return conjugate


def _rules_something_out(family: Emissions) -> bool:
    domains = family._all_domains()
    return any(
        not values.all() or (isinstance(domains[name], Unit) and values.max() == 1)
        for name, values in family.parameters().items()
        if isinstance(domains[name], Simplex | Unit) or domains[name] is POSITIVE
    )


def _evenly_spaced_rows(encoded: EncodedData, most: int) -> Floats:
    steps = encoded.data.n_steps
    return encoded.values_at(np.linspace(0, steps - 1, min(steps, most)).astype(np.int64))


def _counts(given: Any, name: str, shape: tuple[int, ...]) -> Floats:
    counts = numbers(given, f"the prior's {name}", (0, len(shape)))
    require(counts >= 0, counts, f"the prior's {name}", "at least 0")
    if counts.ndim and counts.shape != shape:
        raise ValueError(f"the prior's {name} must be a number or have shape {shape}")
    return np.broadcast_to(counts, shape)
