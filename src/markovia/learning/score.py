"""The score: the gradient of a fit's objective, from one E step.

By Fisher's identity it is the gradient of the expected complete-data log-likelihood, at the model
whose E step took the expectation (Cappé, Moulines and Rydén, 2005, section 10.1.3). So each
component finds its own part from its sufficient statistics, to which a prior adds pseudo-counts.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from markovia.core.logs import log, log_gradient
from markovia.core.parameters import Parametric, flattened, unflattened
from markovia.core.statistics import add
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.inference.e_step import SufficientStatistics
from markovia.learning.em.stack import Stack
from markovia.transitions.stationary import stationary_gradients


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
    """The gradient of the objective in the working parameters of a stack's models."""

    def __init__(self, stack: Stack) -> None:
        self.stack, self.coordinates, like = stack, stack.coordinates, stack.like
        components = {"start": like.start_model, **like.parts()}
        self._known = {label for label, component in components.items() if has_score(component)}
        self.is_known = np.zeros(self.coordinates.size, bool)
        """False in the parameters of a component that defines no score, where the result is 0."""
        for name, span in self.coordinates.spans.items():
            self.is_known[span] = (name.split(".")[0] if "." in name else "start") in self._known

    def of(self, model: HMM, statistics: SufficientStatistics) -> Floats:
        """(size,) from the E step of one model."""
        gradient = self._gradient(model, statistics)
        return self._working(gradient[None], flattened(model)[None]).ravel()

    def at(self, vectors: Floats) -> tuple[Floats, Floats, Floats]:
        """Many log-likelihoods and scores, and the `flattened` models; NaN for an invalid one."""
        stack, like = self.stack, flattened(self.stack.like)
        rows = self.coordinates.rows(vectors, like[None].repeat(len(vectors), axis=0))
        log_likelihoods, gradients = np.full(len(rows), np.nan), np.zeros(rows.shape)
        for part in stack.parts(len(rows)) if "emissions" in self._known else ():
            with suppress(ValueError):
                log_likelihoods[part], gradients[part] = self._together(rows[part])
        model, last = stack.like, self.coordinates.template
        for at in np.flatnonzero(np.isnan(log_likelihoods)):
            with suppress(ValueError):
                # Only what moves is built again, since on short data that costs an E step's time.
                new = unflattened(model, rows[at].copy())
                moved = {name: x for name, x in new.items() if x.tobytes() != last[name].tobytes()}
                model, last = stack.problem.constrained(model.with_parameters(moved)), new
                statistics = stack.source.e_step(model)
                gradients[at], rows[at] = self._gradient(model, statistics), flattened(model)
                log_likelihoods[at] = statistics.log_likelihood
        is_valid = np.isfinite(log_likelihoods)[:, None]
        scores = self._working(gradients, np.where(is_valid, rows, like))
        return log_likelihoods, np.where(is_valid, scores, np.nan), rows

    def _gradient(self, model: HMM, statistics: SufficientStatistics) -> Floats:
        """In the entries of the `flattened` model."""
        problem, known = self.stack.problem, self._known
        with_prior = problem.prior.added(model, statistics) if problem.prior else statistics
        _, start, transitions, emissions, _ = with_prior
        gradients = model.start_model.score(start) if "start" in known else {}
        gradients = _named("start", gradients) if "start" in model.parts() else gradients
        if "transitions" in known and transitions is not None:
            gradients |= _named("transitions", model.operator.score(transitions))
        if "emissions" in known and emissions is not None:
            gradients |= _named("emissions", model.emissions.score(*emissions))
        if problem.stationary:
            name = "transitions.probabilities"
            through_start = stationary_gradients(model.transitions, model.start, start)
            gradients[name] = gradients.get(name, 0) + through_start
        return np.concatenate(_in_order(gradients, model), axis=None)

    def _together(self, rows: Floats) -> tuple[Floats, Floats]:
        """The log-likelihoods and `_gradient` of models that share an E step."""
        stack, count = self.stack, len(rows)
        assert stack.data is not None
        family, chains = stack.components(rows)
        log_likelihoods, counts, sums = stack.data.e_step(family, log(chains), np.zeros(count, int))
        in_family = family.score(
            *add(sums, stack.form(np.zeros(count, int)).prior.statistics(family))
        )
        gradients = log_gradient(counts + stack.chain_prior, chains), *_in_order(in_family, family)
        return log_likelihoods, np.hstack([each.reshape(count, -1) for each in gradients])

    def _working(self, gradients: Floats, rows: Floats) -> Floats:
        """(models, size) by the chain rule."""
        scores = np.empty((len(rows), self.coordinates.size))
        for domain, entries, span, free in self.coordinates.stacked(len(rows)):
            gradient, values = (each[:, entries].reshape(free.shape) for each in (gradients, rows))
            scores[:, span] = domain.chain_rule(gradient, values, free).reshape(len(rows), -1)
        return scores


def _named(part: str, gradients: dict[str, Floats]) -> dict[str, Floats]:
    return {f"{part}.{name}": gradient for name, gradient in gradients.items()}


def _in_order(gradients: dict[str, Floats], value: Parametric) -> list[Floats]:
    """One for each parameter. A part that saw no data has given none."""
    pairs = value.parameters().items()
    return [gradients[name] if name in gradients else 0 * values for name, values in pairs]
