"""A transition matrix for each step, season or other class of steps."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from markovia.chain.matrices import Matrix
from markovia.core.checks import numbers, probabilities
from markovia.core.display import Table
from markovia.core.domains import SIMPLEX, Domain, restricted
from markovia.core.errors import ObservationError
from markovia.core.logs import log, log_gradient
from markovia.core.parameters import STATE, Axes, Frozen
from markovia.core.priors import PseudoCountPrior
from markovia.core.statistics import Statistics
from markovia.core.types import Bools, Floats, Ints
from markovia.data import Sequences
from markovia.engine import TransitionWeights
from markovia.transitions import base

_MAX_SHOWN = 12


class PerStepTransitions(base.Transitions):
    """Time-inhomogeneous transitions: each step takes one of several matrices.

    By default `matrices[t]` governs the transition into step t of every sequence. None enters
    step 0, so `matrices[0]` is not used. `HMM` reads a 3-D array in this way.

    Args:
        matrices: (matrices, states, states) probabilities whose rows sum to 1.
        cyclic: begin again after the last matrix, as the seasons do.
        covariate: the name of a covariate that chooses the matrix instead.
        values: (matrices,) the value of that covariate for each; 0, 1, ... if not given.

    >>> import markovia as mk
    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> alternating = PerStepTransitions([stay, swap], cyclic=True)
    >>> mk.HMM([1, 0], alternating, mk.Poisson([1, 5])).sample(6).states
    array([0, 1, 1, 0, 0, 1])
    """

    matrices: Floats
    cyclic: bool
    covariate: str | None
    values: Floats | None
    _allowed: Bools
    _first_used: int

    def __init__(
        self, matrices: Any, cyclic: bool = False, covariate: str | None = None, values: Any = None
    ) -> None:
        matrices = probabilities(matrices, "matrices", 3)
        if matrices.shape[1] != matrices.shape[2]:
            raise ValueError(f"matrices must be (matrices, states, states), not {matrices.shape}")
        if covariate is None and values is not None:
            raise ValueError("values belong to a covariate; name it with covariate=")
        if covariate is not None:
            if cyclic:
                raise ValueError("a covariate chooses the matrix, so cyclic has no meaning")
            values = numbers(range(len(matrices)) if values is None else values, "values", 1)
            if not len(values) == len(np.unique(values)) == len(matrices):
                raise ValueError(f"{len(matrices)} matrices need as many distinct values")
            self._set(covariates=(str(covariate),))
        self._set(matrices=matrices, cyclic=bool(cyclic), covariate=covariate, values=values)
        allowed, first_used = matrices.max(axis=0) > 0, int(not cyclic and values is None)
        self._set(n_states=len(allowed), _allowed=allowed, _first_used=first_used)

    def domains(self) -> dict[str, Domain]:
        is_used = np.arange(len(self.matrices)) >= self._first_used
        return {"matrices": restricted(SIMPLEX, is_used[:, None, None])}

    def axes(self, name: str) -> Axes:
        values = range(len(self.matrices)) if self.values is None else self.values
        return [f"{value:g}" for value in values], STATE, STATE

    def encode(self, data: Sequences) -> Ints:
        """(steps,) the index of each step's matrix."""
        if self.values is not None:
            column = base.covariate_column(data, self.covariates[0], self.values[0])
            order = self.values.argsort()
            chosen: Ints = order.take(self.values.searchsorted(column, sorter=order), mode="clip")
            is_unknown = self.values[chosen] != column
            is_unknown[data.offsets[:-1]] = False
            if is_unknown.any():
                step = int(is_unknown.argmax())
                problem = f"no matrix is for {self.covariate} = {column[step]:.15g}"
                raise ObservationError(step, problem)
            return chosen
        steps, count = positions(data), len(self.matrices)
        if not self.cyclic and steps.max() >= count:
            hint = "matrices[t] leads into step t, so every step needs one, the first too"
            step = int((steps >= count).argmax())
            raise ObservationError(step, f"the {count} matrices run out", hint)
        return steps % count if self.cyclic else steps

    @cached_property
    def _logs(self) -> Floats:
        """(edges, matrices)"""
        return np.ascontiguousarray(log(self.matrices[:, self._allowed]).T)

    def _log_weights(self, chosen: Ints, rows: Ints) -> Floats:
        return self._logs.take(chosen[rows], axis=1).T

    def weights(self, encoded: Ints) -> TransitionWeights:
        graph = base.graph_of(self._allowed.tobytes(), self.n_states)
        return TransitionWeights(graph, partial(self._log_weights, encoded))

    def statistics(self, encoded: Ints, rows: Ints, counts: Floats) -> Statistics:
        """The counts of only those matrices that a block uses, in a list, which adds by joining."""
        chosen = encoded[rows]
        first = chosen.min()
        return [(first, np.array([np.bincount(chosen - first, edge) for edge in counts.T]))]

    def _counts(self, statistics: Statistics) -> Floats:
        """The expected transitions, in the shape of `matrices`."""
        by_edge, counts = np.zeros_like(self._logs), np.zeros_like(self.matrices)
        for first, block in statistics:
            by_edge[:, first : first + block.shape[1]] += block
        counts[:, self._allowed] = by_edge.T
        return counts

    def m_step(self, statistics: Statistics, frozen: Frozen) -> Self:
        estimates = {"matrices": base.proportions(self._counts(statistics), self.matrices)}
        return self.replace(**self.with_frozen(estimates, frozen))

    def score(self, statistics: Statistics) -> dict[str, Floats]:
        return {"matrices": log_gradient(self._counts(statistics), self.matrices)}

    def prior_from(self, counts: Floats, encoded: Ints) -> PseudoCountPrior:
        return base.PseudoTransitions(counts, np.arange(len(self.matrices)))

    @property
    def n_distributions(self) -> int:
        return len(self.matrices) * self.n_states

    def reordered(self, order: Ints) -> Self:
        matrices = self.matrices[:, order][:, :, order]
        return self.replace(matrices=matrices / matrices.sum(axis=2, keepdims=True))

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        count, tables = len(self.matrices), []
        for at in range(self._first_used, min(count, _MAX_SHOWN)):
            where = f"into step {at}" + f" of {count} in a cycle" * self.cyclic
            if self.values is not None:
                where = f"at {self.covariate} = {self.values[at]:g}"
            more = f" ({count - at - 1:,} more follow)" * (at + 1 == _MAX_SHOWN < count)
            tables.append(
                Table(
                    f"transitions {where}{more}",
                    states,
                    states,
                    self.matrices[at],
                    are_probabilities=True,
                )
            )
        return tables

    def steady_matrix(self, covariates: Mapping[str, float]) -> Matrix:
        return self.state_matrix() if self.values is None else super().steady_matrix(covariates)

    def state_matrix(self) -> Any:
        raise ValueError(
            "these transitions change from step to step, so no one matrix holds; "
            "model.transitions.matrices has them all"
        )


def positions(data: Sequences) -> Ints:
    """(steps,) how many steps of its sequence come before each, absent ones too."""
    steps = np.arange(data.n_steps) + (0 if data.gaps is None else data.gaps.cumsum())
    origins = steps[data.offsets[:-1]] - (0 if data.elapsed is None else data.elapsed)
    return steps - np.repeat(origins, data.lengths)


def classes_of(data: Sequences, name: str) -> Floats:
    """The values of a covariate that are each to have a matrix."""
    values = np.unique(np.delete(base.covariate_column(data, name, 0), data.offsets[:-1]))
    if not 0 < len(values) <= max((data.n_steps - data.n_sequences) // 2, 1):
        raise ValueError(
            f"the values of {name!r} hardly repeat, so they cannot each have a matrix; "
            f"logit({name}) follows a continuous covariate"
        )
    return values
