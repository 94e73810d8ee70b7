"""The score: the gradient of a fit's objective, from one E step.

By Fisher's identity it is the gradient of the expected complete-data log-likelihood, at the model
whose E step took the expectation (Cappé, Moulines and Rydén, 2005, section 10.1.3). So each
component finds its own part from its sufficient statistics, to which a prior adds pseudo-counts.
"""

from typing import Any

import numpy as np

from markovia.core.logs import log_gradient
from markovia.core.parameters import WorkingParameters
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.learning.em.m_step import EMProblem


def has_score(component: Any) -> bool:
    """Whether a model or component defines its `score` throughout.

    A user's class must do so itself, since it may have changed the density that it inherits.
    """
    if isinstance(component, HMM):
        return all(map(has_score, (component.start_model, *component.parts().values())))
    kind = type(component)
    is_defined = kind.__module__.startswith("markovia.") or "score" in vars(kind)
    return is_defined and all(map(has_score, component.parts().values()))


class Score:
    """The gradient of `problem.objective` in some working parameters of its models."""

    def __init__(self, problem: EMProblem, coordinates: WorkingParameters) -> None:
        self.problem, self.coordinates, model = problem, coordinates, problem.template
        components = {"start": model.start_model, **model.parts()}
        self._known = {label for label, component in components.items() if has_score(component)}
        self.is_known = np.zeros(coordinates.size, bool)
        """False in the parameters of a component that defines no score, where the result is 0."""
        for name, span in coordinates.spans.items():
            self.is_known[span] = (name.split(".")[0] if "." in name else "start") in self._known

    def __call__(self, model: HMM, statistics: SufficientStatistics) -> Floats:
        """At `model`, from its E step."""
        problem, known = self.problem, self._known
        with_prior = problem.prior.added(model, statistics) if problem.prior else statistics
        _, start, transitions, emissions, _ = with_prior
        gradients = model.start_model.score(start) if "start" in known else {}
        if "transitions" in known and transitions is not None:
            gradients |= _named("transitions", model.operator.score(transitions))
        if "emissions" in known and emissions is not None:
            gradients |= _named("emissions", model.emissions.score(*emissions))
        if problem.stationary:
            name = "transitions.probabilities"
            gradients[name] = gradients.get(name, 0) + through_stationary_start(model, start)
        return in_coordinates(gradients, self.coordinates, model.parameters())


def in_coordinates(
    gradients: dict[str, Floats], coordinates: WorkingParameters, parameters: dict[str, Floats]
) -> Floats:
    """A gradient in the working parameters, from one by name. What that lacks is 0."""
    vector = np.zeros(coordinates.size)
    for name, span in coordinates.spans.items():
        if span.stop > span.start and name in gradients:
            domain, free = coordinates.domains[name], coordinates.free[name]
            vector[span] = domain.chain_rule(gradients[name], parameters[name], free)
    return vector


def through_stationary_start(model: HMM, first_states: Floats) -> Floats:
    """(states, states) the gradient of Σ first_states · log π in the matrix: Poisson's equation."""
    start = model.start
    system, ratios = (
        np.eye(len(start)) - model.transitions + start,
        log_gradient(first_states, start),
    )
    try:
        gains = np.linalg.solve(system, ratios)
    except np.linalg.LinAlgError:  # The chain is all but reducible.
        gains = np.linalg.lstsq(system, ratios)[0]
    return np.asarray(start[:, None] * gains)


def _named(part: str, gradients: dict[str, Floats]) -> dict[str, Floats]:
    return {f"{part}.{name}": gradient for name, gradient in gradients.items()}
