"""From a specification of the transitions to an operator of the right shape for the data.

A specification is a kind with any options in brackets, such as "logit(wind, rain)"; or the
formula of a logit, such as "~ wind + cyclic(hour, 24)".
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias, cast

import numpy as np

from markovia.chain.matrices import sparse
from markovia.core.checks import whole_number
from markovia.core.errors import UnknownNameError
from markovia.core.notes import option
from markovia.core.specification import parsed, plain_name, take_number
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.data.conversion import chosen_covariates
from markovia.data.gaps import spans
from markovia.regression.formula import Formula
from markovia.transitions.base import MAX_EDGES, Transitions
from markovia.transitions.continuous.initial import continuous_builder
from markovia.transitions.continuous.operator import ContinuousTransitions
from markovia.transitions.durations.parametric import NegativeBinomialDurations, PoissonDurations
from markovia.transitions.durations.semi_markov import TableDurations
from markovia.transitions.higher_order import HigherOrderTransitions
from markovia.transitions.logit import LogitTransitions, checked_means
from markovia.transitions.matrix import DenseMatrix, SparseMatrix
from markovia.transitions.per_step import PerStepTransitions, classes_of, positions

Builder: TypeAlias = Callable[[Floats, Sequences], Transitions]
"""Gives an operator that behaves like a (states, states) matrix, whose zeros are forbidden."""


def _logit(options: list[str], formula: str | None = None) -> Builder:
    @lru_cache(maxsize=1)
    def design_and_means(data: Sequences) -> tuple[Formula, Floats]:
        if formula is None:
            design = Formula.linear(tuple(chosen_covariates(data, options, "a logit model")))
        else:
            design = Formula(formula).fitted(data)
        return design, checked_means(design, data)

    return lambda matrix, data: LogitTransitions.like(matrix, *design_and_means(data), not formula)


def _per_step(options: list[str]) -> Builder:
    period, names = take_number(options, "period")
    _expect(len(options) <= 1, "per_step", "per_step(period=12)", "per_step(month)")

    @lru_cache(maxsize=1)
    def shape(data: Sequences) -> tuple[int, dict[str, Any]]:
        if period is not None:
            return period, {"cyclic": True}
        if names:
            name = chosen_covariates(data, names, "per_step", slopes=False)[0]
            values = classes_of(data, name)
            return len(values), {"covariate": name, "values": values}
        if data.n_sequences == 1:
            raise ValueError(
                "one sequence makes each step's transition just once, which is too little to learn "
                "its matrix; share matrices, as in per_step(period=12) or per_step(month)"
            )
        return int(positions(data).max()) + 1, {}

    def build(matrix: Floats, data: Sequences) -> Transitions:
        count, choice = shape(data)
        whole_number(count * matrix.size, "matrices × states²", 1, MAX_EDGES)
        return PerStepTransitions(np.broadcast_to(matrix, (count, *matrix.shape)), **choice)

    return build


def _order(options: list[str]) -> Builder:
    order, others = take_number(options, "order")
    _expect(order is not None and not others, "order(2)", "order(3)")
    if order == 1:
        return _WITHOUT_OPTIONS["matrix"]
    return lambda matrix, _: HigherOrderTransitions.like(matrix, order)


def _durations(options: list[str]) -> Builder:
    longest, names = take_number(options, "longest")
    _expect(len(names) <= 1, "durations", "durations(poisson)", "durations(poisson, longest=200)")
    family = plain_name(names[0]) if names else "negative_binomial"
    if family == "table":
        _expect(longest is not None, "durations(table, longest=30)")
        return lambda matrix, _: TableDurations.like(matrix, longest)
    if family not in (known := ("negative_binomial", "poisson", "table")):
        raise UnknownNameError("kind of durations", family, known)
    kind = PoissonDurations if family == "poisson" else NegativeBinomialDurations
    return lambda matrix, data: kind.like(matrix, longest, int(spans(data).max()))


def _continuous(options: list[str], formula: str | None = None) -> Builder:
    _expect(len(options) <= 1, "continuous", "continuous(year)", "continuous ~ sex + age")
    formula = formula if formula and Formula(formula).covariates else None
    return continuous_builder(formula, *options)


_WITHOUT_OPTIONS: dict[str, Builder] = {
    "matrix": lambda matrix, _: DenseMatrix(matrix),
    "sparse": lambda matrix, _: SparseMatrix(sparse(matrix)),
    "second_order": lambda matrix, _: HigherOrderTransitions.like(matrix, 2),
}
_WITH_OPTIONS = {"logit": _logit, "per_step": _per_step, "order": _order, "durations": _durations}
_WITH_OPTIONS["continuous"] = _continuous
OPERATORS = (*_WITHOUT_OPTIONS, *_WITH_OPTIONS)
_SPECIFICATIONS: dict[type, str] = {
    DenseMatrix: "matrix",
    ContinuousTransitions: "continuous",
    SparseMatrix: "sparse",
    LogitTransitions: "logit",
    PerStepTransitions: "per_step",
    HigherOrderTransitions: "order",
    NegativeBinomialDurations: "durations(negative_binomial)",
    PoissonDurations: "durations(poisson)",
    TableDurations: "durations(table)",
}


def _specification(choice: Any) -> Any:
    """An operator's class as its specification, and any other choice as it is."""
    if not (isinstance(choice, type) and issubclass(choice, Transitions)):
        return choice
    if choice not in _SPECIFICATIONS:
        remedy = f"pass a model with it as {option('initial')}"
        raise ValueError(f"{choice.__name__} cannot start from data alone; {remedy}")
    return _SPECIFICATIONS[choice]


def _formula_in(choice: Any) -> str | None:
    if not isinstance(choice, str) or "~" not in choice:
        return None
    kind, _, terms = choice.partition("~")
    _expect(plain_name(kind) in ("", "logit") or is_continuous(choice), "~ wind + site")
    return f"~{terms}"


def _expect(is_well_formed: bool, *examples: str) -> None:
    if not is_well_formed:
        raise ValueError(f"write these transitions in the form {' or '.join(map(repr, examples))}")


def named_covariates(choice: Any) -> list[str]:
    """The covariates that a specification names, to be read with the data.

    >>> named_covariates("logit(wind, rain)")
    ['wind', 'rain']
    """
    if formula := _formula_in(choice := _specification(choice)):
        return list(Formula(formula).covariates)
    name, options = parsed(choice) if isinstance(choice, str) else ("", [])
    if name == "per_step":
        return take_number(options, "period")[1]
    return options if name == "logit" else []


def is_logit(choice: Any) -> bool:
    """Whether a specification is that of `LogitTransitions`."""
    if formula := _formula_in(choice := _specification(choice)):
        return bool(Formula(formula).covariates) and not is_continuous(choice)
    return isinstance(choice, str) and parsed(choice)[0] == "logit"


def is_semi_markov(choice: Any) -> bool:
    """Whether a specification is that of an HSMM."""
    return _kind_of(choice) == "durations"


def is_continuous(choice: Any) -> bool:
    """Whether a specification is that of `ContinuousTransitions`."""
    return _kind_of(choice) == "continuous"


def _kind_of(choice: Any) -> str:
    kind = choice.partition("~")[0] if isinstance(choice := _specification(choice), str) else ""
    return parsed(kind)[0] if kind.strip() else ""


def builder(choice: Any) -> Builder:
    """`choice` is a specification, an operator's class, a `Builder`, or None for a matrix."""
    if callable(choice := _specification(choice)):
        return cast(Builder, choice)
    if not isinstance(choice, str | None):
        raise ValueError(
            f"{option('transitions')} names a kind of model; give forbidden transitions in "
            f"{option('allowed')}, and given parameters in {option('initial')}"
        )
    if formula := _formula_in(choice):
        if is_continuous(choice):
            return _continuous(parsed(str(choice).partition("~")[0])[1], formula)
        return _logit([], formula) if Formula(formula).covariates else _WITHOUT_OPTIONS["matrix"]
    name, options = parsed("matrix" if choice is None else choice)
    if name not in OPERATORS:
        raise UnknownNameError("kind of transitions", name, [*OPERATORS, "left_to_right"])
    if name in _WITH_OPTIONS:
        return _WITH_OPTIONS[name](options)
    _expect(not options, name)
    return _WITHOUT_OPTIONS[name]
