"""An initial distribution that is a multinomial logit in covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers
from markovia.core.display import Table
from markovia.core.domains import REAL, Domain, restricted
from markovia.core.errors import ObservationError
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import require_distinct
from markovia.data.sequences import take_steps
from markovia.regression import multinomial_logit, newton
from markovia.regression.formula import Formula, chosen_formula
from markovia.transitions.start import Start


class LogitStart(Start):
    """P(the first state is i) is proportional to exp(intercepts[i] + slopes[i] · x).

    The covariates x are those of a sequence's first step. The coefficients are kept as log odds
    against the first state. With sequences of one step, this is latent class regression (Dayton
    and Macready, 1988).

    Args:
        intercepts: (states,)
        slopes: (states, columns of the formula), or (states,) for one.

    >>> LogitStart([0, 0], [0, np.log(3)], "~ smoker").at({"smoker": 1})
    array([0.25, 0.75])
    """

    intercepts: Floats
    slopes: Floats
    formula: Formula
    _coefficients: Floats
    """(1, states - 1, 1 + columns)"""

    def __init__(self, intercepts: Any, slopes: Any, formula: Formula | str) -> None:
        intercepts, slopes = numbers(intercepts, "intercepts", 1), numbers(slopes, "slopes", (1, 2))
        if len(slopes) != len(intercepts):
            raise ValueError(f"slopes needs a row for each of the {len(intercepts)} states")
        both = np.column_stack((intercepts, slopes))
        formula = chosen_formula(formula, None, both.shape[1] - 1)
        _refuse_lags(formula)
        both -= both[0]
        self._set(intercepts=both[:, 0].copy(), slopes=both[:, 1:].copy(), formula=formula)
        self._set(n_states=len(both), covariates=formula.covariates, _coefficients=both[None, 1:])

    @classmethod
    def provisional(cls, data: Sequences, n_states: int, formula: str) -> Self:
        """With no effect of any covariate. The levels and knots are those of the first steps."""
        _refuse_lags(Formula(formula))
        if data.n_sequences == 1:
            raise ValueError("a formula for the start needs many sequences, and the data has one")
        fitted = Formula(formula).fitted(firsts := take_steps(data, data.offsets[:-1]))
        slopes = np.outer(np.arange(n_states) > 0, ~fitted.is_free[1:])
        start = cls(np.zeros(n_states), slopes, fitted)
        start.encode(data)  # It refuses a missing value.
        columns = fitted.matrix(firsts)
        require_distinct(columns[~np.isnan(columns).any(axis=1)], fitted.names, fitted.is_free)
        return start

    def at(self, covariates: Mapping[str, Any] | None = None) -> Floats:
        """(states,) at these values, and at typical ones of the others; (n, states) for n."""
        columns = self.formula.at(covariates)
        probabilities = self.probabilities(np.insert(columns, 0, 1, axis=1))
        is_list = any(np.ndim(value) for value in (covariates or {}).values())
        return probabilities if is_list else probabilities[0]

    @property
    def typical(self) -> Floats:
        return np.asarray(self.probabilities(np.append(1, self.formula.typical_row)[None])[0])

    def domains(self) -> dict[str, Domain]:
        free = np.outer(np.arange(self.n_states) > 0, self.formula.is_free)
        return {"intercepts": restricted(REAL, free[:, 0]), "slopes": restricted(REAL, free[:, 1:])}

    def axes(self, name: str) -> Axes:
        return (STATE, self.formula.names) if name == "slopes" else (STATE,)

    def encode(self, data: Sequences) -> Floats:
        """(sequences, 1 + columns)"""
        design, firsts = np.ones((data.n_sequences, 1 + self.slopes.shape[1])), data.offsets[:-1]
        design[:, 1:] = self.formula.typical_row
        # A slice from the middle of a sequence does not hold the first step.
        begins = (
            np.arange(len(firsts)) if data.elapsed is None else (data.elapsed == 0).nonzero()[0]
        )
        try:
            if len(begins):
                design[begins, 1:] = columns = self.formula.matrix(take_steps(data, firsts[begins]))
                self.formula.require(columns, "the start needs it at each first step")
        except ObservationError as error:
            raise error.at(int(firsts[begins[error.step]]), "") from None
        return design

    def log_probabilities(self, encoded: Floats) -> Floats:
        """(sequences, states)"""
        return np.asarray(multinomial_logit.log_probabilities(self._coefficients, encoded.T)[0].T)

    def probabilities(self, encoded: Floats) -> Floats:
        return np.exp(self.log_probabilities(encoded))

    def statistics(self, encoded: Floats, counts: Floats) -> Statistics:
        return multinomial_logit.newton_sums(self._coefficients, encoded.T, counts.T[None])

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        free = np.column_stack(list(self.free_entries(frozen).values()))[None, 1:]
        information = multinomial_logit.damped_information(statistics, free)
        both = np.column_stack((self.intercepts, self.slopes))
        both[1:] += newton.step(information, statistics.gradient, free)[0]
        return type(self)(both[:, 0], both[:, 1:], self.formula)

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[newton.NewtonSystem]:
        free = np.column_stack(list(self.free_entries(frozen).values()))[None, 1:]
        positions = np.column_stack(newton.positions_in(self.intercepts, self.slopes))[None, 1:]
        return [multinomial_logit.newton_system(statistics, free, positions)]

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        both = np.insert(statistics.gradient[0], 0, 0, axis=0)
        return {"intercepts": both[:, 0], "slopes": both[:, 1:]}

    def separated(self, statistics: Statistics) -> bool:
        allowed: Bools = np.ones((1, self.n_states - 1), bool)
        return bool(multinomial_logit.is_separated(statistics, allowed, self.formula.is_free)[0])

    def prior_from(self, counts: Floats, encoded: Floats) -> PseudoCountPrior:
        design = encoded[newton.typical_rows(encoded[:, 1:])]
        return PseudoStarts(np.tile(counts / len(design), (len(design), 1)), design)

    def reordered(self, order: Ints) -> Self:
        return type(self)(self.intercepts[order], self.slopes[order], self.formula)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        title, headings = f"start: log odds against {states[0]}", ["intercept", *self.formula.names]
        return [Table(title, states[1:], headings, self._coefficients[0])]


def _refuse_lags(formula: Formula) -> None:
    if formula.lags:
        raise ValueError("nothing comes before a first step, so the start's formula takes no lag")


@dataclass(frozen=True)
class PseudoStarts(PseudoCountPrior):
    """Pseudo-counts (rows, states) of first states, at the rows of an encoded `design`."""

    counts: Floats
    design: Floats

    def log_density(self, component: LogitStart) -> float:
        return float((self.counts * component.log_probabilities(self.design)).sum())

    def statistics(self, component: LogitStart) -> Statistics:
        return component.statistics(self.design, self.counts), None
