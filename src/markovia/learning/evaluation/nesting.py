"""Whether one fit's model is a special case of another's, so that Wilks's theorem holds.

The test goes by the form of the models. Where it cannot tell, as for x within poly(x, 2), it says
no. It also says no for fewer states or a forbidden transition, which lie on a boundary.
"""

from typing import Any

import numpy as np

from markovia.core.domains import Simplex, Unit
from markovia.core.parameters import Parametric
from markovia.emissions.composite.independent import Independent
from markovia.emissions.gaussian.family import Gaussian
from markovia.emissions.regression.family import Regression
from markovia.emissions.regression.glm import GLM
from markovia.learning.entries import entry_names, labelled_axes
from markovia.learning.result import Fit
from markovia.transitions.continuous.operator import ContinuousTransitions
from markovia.transitions.logit import LogitTransitions
from markovia.transitions.logit_start import LogitStart
from markovia.transitions.matrix import DenseMatrix, SparseMatrix
from markovia.transitions.start import Start
from markovia.transitions.stationary_start import StationaryStart

_PLAIN: dict[type, type] = {LogitTransitions: DenseMatrix, SparseMatrix: DenseMatrix}
_PLAIN |= {LogitStart: Start, StationaryStart: Start}
_WIDER = {"spherical": ("diagonal", "full"), "diagonal": ("full",), "tied": ("full",)}


def is_nested(small: Fit, large: Fit) -> bool:
    """Whether `small` is `large` with some parameters held at interior values, or tied."""
    if small.n_parameters >= large.n_parameters or small.model.n_states != large.model.n_states:
        return False
    if any(
        fit.prior == "given" or fit.method != "em" or fit.collapsed_states for fit in (small, large)
    ):
        return False
    if _is_stationary(small) != _is_stationary(large) or _support(small) != _support(large):
        return False
    names = "start_model", "operator", "emissions"
    pairs = ((getattr(small.model, name), getattr(large.model, name)) for name in names)
    return all(_has_form_within(*pair) for pair in pairs) and _obeys_constraints(small, large)


def _is_stationary(fit: Fit) -> bool:
    return fit._problem.stationary or isinstance(fit.model.start_model, StationaryStart)


def _support(fit: Fit) -> tuple[Any, ...]:
    """What can happen at all."""
    model = fit._problem.template
    operator = model.operator
    allowed = operator.at() > 0 if isinstance(operator, LogitTransitions) else None
    allowed = operator.state_matrix() > 0 if isinstance(operator, DenseMatrix) else allowed
    allowed = operator.rates > 0 if isinstance(operator, ContinuousTransitions) else allowed
    return (model.start_model.typical > 0).tolist(), None if allowed is None else allowed.tolist()


def _kind(part: Any) -> str:
    """The same for a component with a formula as for that without."""
    if isinstance(part, GLM):
        return part.family.replace("_", "")
    kind = Gaussian if isinstance(part, Regression) else _PLAIN.get(type(part), type(part))
    return kind.__name__.lower()


def _terms(part: Any) -> tuple[set[str], set[str]]:
    """The columns of its design whose coefficients are learned, and its offsets."""
    design = getattr(part, "design", None) or getattr(part, "formula", None)
    flags = dict(zip(("1", *design.names), design.is_free, strict=True)) if design else {"1": True}
    flags |= {
        f"lag {lag + 1}": True for lag in range(part.order if isinstance(part, Regression) else 0)
    }
    if isinstance(part, ContinuousTransitions):
        free = part.free_entries({}).get("slopes", np.zeros((0, 0, 0)))
        offsets = {name for name, is_free in flags.items() if not is_free}
        by_rate = {f"{i} {j} {part.terms[at]}" for i, j, at in np.argwhere(free)}
        return by_rate, offsets | {f"{part.exact} {part.in_months}"}
    learned = {name for name, is_free in flags.items() if is_free}
    return learned, flags.keys() - learned - {"1"}


def _has_form_within(small: Parametric, large: Any) -> bool:
    if isinstance(large, Independent) and not small.parts():  # A GLM for each column.
        is_by_column = getattr(small, "structure", "diagonal") == "diagonal"
        return is_by_column and all(_has_form_within(small, p) for p in large.parts().values())
    (terms, offsets), (more_terms, same_offsets) = _terms(small), _terms(large)
    if _kind(small) != _kind(large) or not terms <= more_terms or offsets != same_offsets:
        return False
    if (getattr(small, "trials", None) or 1) != (getattr(large, "trials", None) or 1):
        return False
    if isinstance(large, Gaussian):
        structure = getattr(small, "structure", "")
        return large.structure in (structure, *_WIDER.get(structure, ()))
    if (
        type(small) is type(large)
        and not hasattr(large, "design")
        and not hasattr(large, "formula")
    ):
        shapes = ([x.shape for x in each._own_parameters().values()] for each in (small, large))
        if next(shapes) != next(shapes):
            return False
    shared = [{name.removeprefix("co") for name in each.shared()} for each in (small, large)]
    if shared[1] - shared[0] or small.parts().keys() != large.parts().keys():
        return False
    return all(map(_has_form_within, small.parts().values(), large.parts().values()))


def _entries(fit: Fit) -> dict[str, tuple[Any, bool]]:
    """By name: a fixed value or else the name of its tie, and whether it is on a boundary."""
    model, problem, entries = fit.model, fit._problem, {}
    for name, axes in labelled_axes(model.replace(states=range(model.n_states))).items():
        values, names = model.parameters()[name].ravel(), entry_names(name, axes)
        firsts = problem.ties.get(name, np.arange(len(names))).ravel()
        frozen = np.ravel(problem.frozen.get(name, np.zeros(len(names), bool)))
        is_probability = isinstance(model._all_domains()[name], Simplex | Unit)
        for entry, value, first, is_fixed in zip(names, values, firsts, frozen, strict=True):
            is_extreme = is_fixed and is_probability and value in (0, 1)
            entries[entry] = float(value) if is_fixed else names[first], bool(is_extreme)
    return entries


def _obeys_constraints(small: Fit, large: Fit) -> bool:
    """Whether all that is fixed or tied in the larger model is so in the smaller."""
    own, others = _entries(small), _entries(large)

    def setting(entry: str) -> Any:
        return own[entry][0] if entry in own else 0.0 if "slopes[" in entry else entry

    return all(
        setting(entry) == (setting(wanted) if isinstance(wanted, str) else wanted)
        and (entry not in own or own[entry][1] == is_extreme)
        for entry, (wanted, is_extreme) in others.items()
    )
