"""Transition probabilities that are multinomial logits in covariates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import numpy as np

from markovia.core.checks import numbers, whole_number
from markovia.core.display import Table
from markovia.core.domains import REAL, Domain, restricted
from markovia.core.logs import log
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import require_distinct
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.regression import multinomial_logit, newton
from markovia.regression.formula import Formula, chosen_formula, described
from markovia.transitions.base import COVARIATES_HINT, PseudoTransitions, Transitions
from markovia.transitions.stationary import stationary_distributions

_MAX_HESSIAN_SIZE = 50_000_000
"""States times the square of the coefficients of one state."""


@dataclass(frozen=True, eq=False)
class _Choices:
    """The transitions out of each state, side by side, with its reference category first."""

    cells: tuple[Ints, Ints]
    """Indexes a (states, states) array as (states, choices)."""
    is_allowed: Bools
    """(states, choices) False where a state has fewer transitions than another."""
    graph: TransitionGraph


@lru_cache(maxsize=16)
def _choices(pattern: bytes, n_states: int) -> _Choices:
    allowed = np.frombuffer(pattern, bool).reshape(n_states, -1)
    rank = -(allowed * (1 + np.eye(n_states)))
    targets = rank.argsort(axis=1, kind="stable")[:, : allowed.sum(axis=1).max()]
    cells = np.arange(n_states)[:, None], targets
    graph = TransitionGraph(n_states, allowed[cells].nonzero()[0], targets[allowed[cells]])
    return _Choices(cells, allowed[cells], graph)


@lru_cache(maxsize=16)
def _domains(choices: _Choices, is_free: bytes) -> dict[str, Domain]:
    (sources, targets), count = choices.cells, choices.graph.n_expanded
    free = np.zeros((count, count, len(is_free)), bool)
    free[sources, targets[:, 1:]] = choices.is_allowed[:, 1:, None] & np.frombuffer(is_free, bool)
    return {"intercepts": restricted(REAL, free[..., 0]), "slopes": restricted(REAL, free[..., 1:])}


class LogitTransitions(Transitions):
    """P(i → j) at a step is proportional to exp(intercepts[i, j] + slopes[i, j] · (x − centres)).

    The covariates x of a step govern the transition into it. None may be missing, except at the
    first step of a sequence, which no transition enters. Each row is kept as log odds against
    staying, or where staying is forbidden, against the row's first allowed transition.

    Args:
        intercepts: (states, states) the log odds where the covariates are at their centres.
        slopes: (states, states, covariates) per unit of each; (states, states) for just one.
        covariates: their names; "x0", "x1", ... if not given.
        centres: (covariates,) 0 if not given. A fit takes the means, unless it has a formula.
        allowed: (states, states) flags for the transitions that may happen.
        formula: in place of `covariates`; x is then the columns of its design matrix.

    >>> windy = LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [0, 0]], covariates="wind")
    >>> windy.at({"wind": 2}).round(2)
    array([[0.5 , 0.5 ],
           [0.12, 0.88]])
    """

    intercepts: Floats
    slopes: Floats
    centres: Floats
    allowed: Bools | None
    formula: Formula | None
    design: Formula
    """The formula, or else that of the plain covariates."""
    _choices: _Choices

    def __init__(
        self,
        intercepts: Any,
        slopes: Any,
        covariates: str | Iterable[str] | None = None,
        centres: Any = None,
        allowed: Any = None,
        formula: Formula | str | None = None,
    ) -> None:
        intercepts = numbers(intercepts, "intercepts", 2)
        slopes = np.atleast_3d(numbers(slopes, "slopes", (2, 3)))
        count, width = len(intercepts), slopes.shape[2]
        if not intercepts.shape == slopes.shape[:2] == (count, count):
            raise ValueError(
                "intercepts must be (states, states) and slopes (states, states, covariates), "
                f"but their shapes are {intercepts.shape} and {slopes.shape}"
            )
        design = chosen_formula(formula, covariates, width)
        centres = np.zeros(width) if centres is None else numbers(centres, "centres", (0, 1))
        if centres.size != width:
            raise ValueError(f"the slopes need {width} distinct covariate(s), and as many centres")
        flags = np.ones((count, count), bool) if allowed is None else np.array(allowed, dtype=bool)
        if flags.shape != (count, count) or not flags.any(axis=1).all():
            raise ValueError(f"allowed must be {count} by {count}, with a True in every row")
        choices = _choices(flags.tobytes(), count)
        reference = choices.cells[0], choices.cells[1][:, :1]
        self._set(
            intercepts=np.where(flags, intercepts - intercepts[reference], 0),
            slopes=np.where(flags[..., None], slopes - slopes[reference], 0),
            covariates=design.covariates,
            formula=None if formula is None else design,
            design=design,
            lags=design.lags,
            centres=centres.reshape(width),
            allowed=None if flags.all() else flags,
            n_states=count,
            _choices=choices,
        )

    def arguments(self) -> dict[str, Any]:
        return self.design.as_arguments(super().arguments())

    @classmethod
    def like(cls, matrix: Floats, design: Formula, means: Floats, is_centred: bool) -> Self:
        """The operator that equals this constant matrix, where the design is at its `means`."""
        allowed, is_offset = matrix > 0, ~design.is_free[1:]
        size = len(matrix) * (int(allowed.sum(axis=1).max()) * (len(means) + 1)) ** 2
        whole_number(size, "states × (next states × coefficients)²", 1, _MAX_HESSIAN_SIZE)
        intercepts, slopes = (
            np.where(allowed, log(matrix), 0),
            np.zeros((*matrix.shape, len(means))),
        )
        if is_centred:
            return cls(intercepts, slopes, design.covariates, means, allowed)
        sources, targets = _choices(allowed.tobytes(), len(matrix)).cells
        slopes[sources, targets[:, 1:]] = is_offset
        intercepts = (intercepts - slopes @ means) * design.is_free[0]
        return cls(intercepts, slopes, allowed=allowed, formula=design)

    @cached_property
    def typical(self) -> dict[str, Any]:
        """The value of each covariate that `at` takes where none is named."""
        centres = {} if self.formula else zip(self.covariates, self.centres.tolist(), strict=True)
        return dict(self.design.typical or centres)

    def at(self, covariates: Mapping[str, Any] | None = None) -> Floats:
        """(states, states) the matrix at these values, and at the `typical` ones of the others.

        Arrays of n values give (n, states, states).
        """
        columns = self.design.at(covariates, self.typical)
        matrices = self.matrices(np.insert(columns - self.centres, 0, 1, axis=1))
        return matrices if any(map(np.ndim, (covariates or {}).values())) else matrices[0]

    def stationary(self, covariates: Mapping[str, Any] | None = None) -> Floats:
        """([n,] states) the stationary distribution, were the covariates to stay as in `at`.

        >>> windy = LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [0, 0]], covariates="wind")
        >>> windy.stationary({"wind": [0, 2]}).round(2)
        array([[0.5 , 0.5 ],
               [0.19, 0.81]])
        """
        return stationary_distributions(self.at(covariates))

    def matrices(self, encoded: Floats) -> Floats:
        """(rows, states, states) at rows of what `encode` gives."""
        logs = multinomial_logit.log_probabilities(self._coefficients, encoded.T)
        matrices = np.zeros((len(encoded), self.n_states, self.n_states))
        matrices.transpose(1, 2, 0)[self._choices.cells] = np.exp(logs)
        return matrices

    def domains(self) -> dict[str, Domain]:
        return _domains(self._choices, self.design.is_free.tobytes())

    def axes(self, name: str) -> Axes:
        return (STATE, STATE, self.design.names) if name == "slopes" else (STATE, STATE)

    def _by_choice(self, intercepts: Any, slopes: Any) -> Any:
        """(states, choices - 1, 1 + covariates)"""
        return np.dstack((intercepts, slopes))[self._choices.cells][:, 1:]

    @cached_property
    def _coefficients(self) -> Floats:
        coefficients: Floats = self._by_choice(self.intercepts, self.slopes)
        coefficients[~self._choices.is_allowed[:, 1:], 0] = -np.inf
        return coefficients

    def encode(self, data: Sequences) -> Floats:
        """(steps, 1 + covariates), column-major."""
        design = np.ones((1 + len(self.centres), data.n_steps))
        filler = self.design.typical_row if self.formula else self.centres
        np.subtract(entering(self.design, data, filler).T, self.centres[:, None], out=design[1:])
        return design.T

    def _log_weights(self, design: Floats, rows: Ints) -> Floats:
        logs = multinomial_logit.log_probabilities(self._coefficients, design.T.take(rows, axis=1))
        is_allowed = self._choices.is_allowed
        return (logs.reshape(-1, len(rows)) if is_allowed.all() else logs[is_allowed]).T

    def weights(self, encoded: Floats) -> TransitionWeights:
        return TransitionWeights(self._choices.graph, partial(self._log_weights, encoded))

    def statistics(self, encoded: Floats, rows: Ints, counts: Floats) -> Statistics:
        is_allowed = self._choices.is_allowed
        if is_allowed.all():
            by_choice = counts.T.reshape(*is_allowed.shape, -1)
        else:
            by_choice = np.zeros((*is_allowed.shape, len(rows)))
            by_choice[is_allowed] = counts.T
        design = encoded.T.take(rows, axis=1)
        return multinomial_logit.newton_sums(self._coefficients, design, by_choice)

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        (sources, targets), free = self._choices.cells, self._free(frozen)
        information = multinomial_logit.damped_information(statistics, free)
        both = np.dstack((self.intercepts, self.slopes))
        both[sources, targets[:, 1:]] += newton.step(information, statistics.gradient, free)
        return self.replace(intercepts=both[..., 0], slopes=both[..., 1:])

    def _free(self, frozen: Frozen) -> Any:
        return self._by_choice(*self.free_entries(frozen).values())

    def newton_systems(self, statistics: Statistics, frozen: Frozen) -> list[newton.NewtonSystem]:
        positions = self._by_choice(*newton.positions_in(self.intercepts, self.slopes))
        return [multinomial_logit.newton_system(statistics, self._free(frozen), positions)]

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        sources, targets = self._choices.cells
        both = np.zeros((self.n_states, self.n_states, 1 + len(self.centres)))
        both[sources, targets[:, 1:]] = statistics.gradient
        return {"intercepts": both[..., 0], "slopes": both[..., 1:]}

    def prior_from(self, counts: Floats, encoded: Floats) -> PseudoCountPrior:
        """The counts are spread over rows in which the covariates vary, to bound the slopes too."""
        design = encoded[newton.typical_rows(encoded[:, 1:])]
        return PseudoTransitions(counts / len(design), np.asfortranarray(design))

    def separated(self, statistics: Statistics) -> Bools:
        allowed = self._choices.is_allowed[:, 1:]
        return multinomial_logit.is_separated(statistics, allowed, self.design.is_free)

    def reordered(self, order: Ints) -> Self:
        cells = np.ix_(order, order)
        allowed = None if self.allowed is None else self.allowed[cells]
        intercepts, slopes = self.intercepts[cells], self.slopes[cells]
        return self.replace(intercepts=intercepts, slopes=slopes, allowed=allowed)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        (sources, targets), is_allowed = self._choices.cells, self._choices.is_allowed
        has_odds = np.zeros(self.intercepts.shape, bool)
        has_odds[sources, targets[:, 1:]] = is_allowed[:, 1:]
        cells = has_odds.nonzero()
        rows = [f"{states[source]} → {states[target]}" for source, target in np.transpose(cells)]
        per = "" if self.formula else "per "
        headings = ["intercept", *(f"{per}{name}" for name in self.design.names)]
        odds = np.dstack((self.intercepts, self.slopes))[cells]
        title = "log odds against staying"
        if self.allowed is not None and not self.allowed.diagonal().all():
            title += ", or else against the state's first transition"
        if self.typical.keys() < set(self.covariates):
            return [Table(title, rows, headings, odds)]
        matrix = Table(
            f"transitions at {described(self.typical)}",
            states,
            states,
            self.at(),
            are_probabilities=True,
        )
        return [matrix, Table(title, rows, headings, odds)]

    def state_matrix(self) -> Any:
        raise ValueError(
            "these transitions follow covariates, so the states have no one matrix; "
            "model.transitions.at({name: value}) gives the matrix at any values"
        )


def entering(design: Formula, data: Sequences, filler: Floats) -> Floats:
    """(steps, columns) the design of the transitions, with `filler` where none need be given.

    That is at a first step, which no transition enters, and for lags from before it.
    """
    columns = design.matrix(data)
    for step in range(max(design.lags, 1)):
        rows = data.offsets[:-1][data.lengths > step] + step
        columns[rows] = np.where(np.isnan(columns[rows]), filler, columns[rows])
    design.require(columns, COVARIATES_HINT)
    return columns


def checked_means(design: Formula, data: Sequences) -> Floats:
    """The mean of each column over the transitions. Refuses a constant or collinear one."""
    if data.n_steps == data.n_sequences:
        raise ValueError("every sequence has just one step, so there are no transitions to learn")
    columns = np.delete(entering(design, data, design.typical_row).T, data.offsets[:-1], 1)
    require_distinct(columns.T, design.names, design.is_free)
    return np.asarray(np.ascontiguousarray(columns).mean(axis=1))
