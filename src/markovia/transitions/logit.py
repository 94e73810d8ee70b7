"""Transition probabilities that are multinomial logits in covariates."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from markovia.core.checks import numbers, require, whole_number
from markovia.core.display import Table
from markovia.core.domains import REAL, Domain
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.data.covariates import position_of, require_distinct, resolve_covariates
from markovia.engine import TransitionGraph, TransitionWeights
from markovia.transitions import multinomial_logit
from markovia.transitions.base import PseudoTransitions, Transitions, covariate_column, restricted

_MAX_HESSIAN_SIZE = 50_000_000
"""States times the square of the coefficients of one state."""


class _Choices(NamedTuple):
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


class LogitTransitions(Transitions):
    """P(i → j) at a step is proportional to exp(intercepts[i, j] + slopes[i, j] · (x − centres)).

    The covariates x of a step govern the transition into it. None may be missing, except at the
    first step of a sequence, which no transition enters. Each row is kept as log odds against
    staying, or where staying is forbidden, against the row's first allowed transition.

    Args:
        intercepts: (states, states) the log odds where the covariates are at their centres.
        slopes: (states, states, covariates) per unit of each; (states, states) for just one.
        covariates: their names; "x0", "x1", ... if not given.
        centres: (covariates,) 0 if not given. A fit takes the means.
        allowed: (states, states) flags for the transitions that may happen.

    >>> windy = LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [0, 0]], covariates="wind")
    >>> windy.at({"wind": 2}).round(2)
    array([[0.5 , 0.5 ],
           [0.12, 0.88]])
    """

    intercepts: Floats
    slopes: Floats
    centres: Floats
    allowed: Bools | None
    _choices: _Choices

    def __init__(
        self,
        intercepts: Any,
        slopes: Any,
        covariates: str | Iterable[str] | None = None,
        centres: Any = None,
        allowed: Any = None,
    ) -> None:
        intercepts = numbers(intercepts, "intercepts", 2)
        slopes = np.atleast_3d(numbers(slopes, "slopes", (2, 3)))
        count, width = len(intercepts), slopes.shape[2]
        if not intercepts.shape == slopes.shape[:2] == (count, count):
            raise ValueError(
                "intercepts must be (states, states) and slopes (states, states, covariates), "
                f"but their shapes are {intercepts.shape} and {slopes.shape}"
            )
        if covariates is None:
            covariates = (f"x{at}" for at in range(width))
        names = (covariates,) if isinstance(covariates, str) else tuple(map(str, covariates))
        centres = np.zeros(width) if centres is None else numbers(centres, "centres", (0, 1))
        if not len(names) == len(set(names)) == centres.size == width:
            raise ValueError(f"the slopes need {width} distinct covariate(s), and as many centres")
        flags = np.ones((count, count), bool) if allowed is None else np.array(allowed, dtype=bool)
        if flags.shape != (count, count) or not flags.any(axis=1).all():
            raise ValueError(f"allowed must be {count} by {count}, with a True in every row")
        choices = _choices(flags.tobytes(), count)
        reference = choices.cells[0], choices.cells[1][:, :1]
        self._set(
            intercepts=np.where(flags, intercepts - intercepts[reference], 0),
            slopes=np.where(flags[..., None], slopes - slopes[reference], 0),
            covariates=names,
            centres=centres.reshape(width),
            allowed=None if flags.all() else flags,
            n_states=count,
            _choices=choices,
        )

    @classmethod
    def like(cls, matrix: Floats, centres: Mapping[str, float]) -> Self:
        """The operator that equals this constant matrix: every slope is 0."""
        allowed = matrix > 0
        size = len(matrix) * (int(allowed.sum(axis=1).max()) * (len(centres) + 1)) ** 2
        whole_number(size, "states × (next states × coefficients)²", 1, _MAX_HESSIAN_SIZE)
        intercepts, slopes = np.where(allowed, log(matrix), 0), (*matrix.shape, len(centres))
        return cls(intercepts, np.zeros(slopes), centres, list(centres.values()), allowed)

    def at(self, covariates: Mapping[str, Any] | None = None) -> Floats:
        """(states, states) the matrix at these values; any that are not named, at their centres.

        Arrays of n values give (n, states, states).
        """
        names = self.covariates
        if not isinstance(covariates, Mapping | None):
            raise ValueError(f"give the values by name, as in {{{names[0]!r}: 1}}")
        values = dict(zip(names, self.centres, strict=True))
        for name, value in (covariates or {}).items():
            values[names[position_of(name, names, "covariate")]] = value
        columns = resolve_covariates(values, names, None).values()
        if len(shape := np.broadcast_shapes(*map(np.shape, columns))) > 1:
            raise ValueError(f"each covariate takes a number or a list of them, not shape {shape}")
        design = np.ones((1 + len(names), *(shape or (1,))))
        for row, name, column, centre in zip(design[1:], names, columns, self.centres, strict=True):
            require(np.isfinite(column), column, name, "finite")
            row[:] = column - centre
        logs = multinomial_logit.log_probabilities(self._coefficients, design)
        matrices = np.zeros((logs.shape[2], self.n_states, self.n_states))
        matrices.transpose(1, 2, 0)[self._choices.cells] = np.exp(logs)
        return matrices if shape else matrices[0]

    def domains(self) -> dict[str, Domain]:
        free = np.zeros(self.intercepts.shape, bool)
        (sources, targets), is_allowed, _ = self._choices
        free[sources, targets[:, 1:]] = is_allowed[:, 1:]
        return {"intercepts": restricted(REAL, free), "slopes": restricted(REAL, free[..., None])}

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
        design = np.ones((1 + len(self.covariates), data.n_steps))
        for row, name, centre in zip(design[1:], self.covariates, self.centres, strict=True):
            np.subtract(covariate_column(data, name, centre), centre, out=row)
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
        masks = (frozen.get(n, np.zeros(x.shape, bool)) for n, x in self._own_parameters().items())
        (sources, targets), is_allowed, _ = self._choices
        free = ~self._by_choice(*masks) & is_allowed[:, 1:, None]
        both = np.dstack((self.intercepts, self.slopes))
        both[sources, targets[:, 1:]] += multinomial_logit.newton_step(statistics, free)
        return self.replace(intercepts=both[..., 0], slopes=both[..., 1:])

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        sources, targets = self._choices.cells
        both = np.zeros((self.n_states, self.n_states, 1 + len(self.covariates)))
        both[sources, targets[:, 1:]] = statistics.gradient
        return {"intercepts": both[..., 0], "slopes": both[..., 1:]}

    def prior_from(self, counts: Floats, encoded: Floats) -> PseudoCountPrior:
        """The counts lie on either side of the covariates' means, so they bound the slopes too."""
        means = encoded.mean(axis=0)
        deviations = np.diag(np.abs(encoded - means).mean(axis=0))[1:]
        design = means + np.vstack((deviations, -deviations))
        return PseudoTransitions(counts / len(design), np.asfortranarray(design))

    def separated(self, statistics: Statistics) -> Bools:
        return multinomial_logit.is_separated(statistics, self._choices.is_allowed[:, 1:])

    def reordered(self, order: Ints) -> Self:
        cells = np.ix_(order, order)
        allowed = None if self.allowed is None else self.allowed[cells]
        intercepts, slopes = self.intercepts[cells], self.slopes[cells]
        return self.replace(intercepts=intercepts, slopes=slopes, allowed=allowed)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        pairs = zip(self.covariates, self.centres, strict=True)
        centres = ", ".join(f"{name} = {centre:.6g}" for name, centre in pairs)
        cells = self.domains()["intercepts"].learnable(self.intercepts).nonzero()
        rows = [f"{states[source]} → {states[target]}" for source, target in np.transpose(cells)]
        headings = ["intercept", *(f"per {name}" for name in self.covariates)]
        odds = np.dstack((self.intercepts, self.slopes))[cells]
        title = "log odds against staying"
        if self.allowed is not None and not self.allowed.diagonal().all():
            title += ", or else against the state's first transition"
        matrix = Table(f"transitions at {centres}", states, states, self.at())
        return [matrix, Table(title, rows, headings, odds)]

    def state_matrix(self) -> Any:
        raise ValueError(
            "these transitions follow covariates, so the states have no one matrix; "
            "model.transitions.at({name: value}) gives the matrix at any values"
        )


def centres_of(data: Sequences, names: Sequence[str]) -> dict[str, float]:
    """The mean of each covariate over the transitions. Refuses a constant or collinear one."""
    if data.n_steps == data.n_sequences:
        raise ValueError("every sequence has just one step, so there are no transitions to learn")
    columns = np.delete([covariate_column(data, name, 0) for name in names], data.offsets[:-1], 1)
    require_distinct(columns.T, names)
    return dict(zip(names, np.ascontiguousarray(columns).mean(axis=1).tolist(), strict=True))
