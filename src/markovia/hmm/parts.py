"""What a hidden Markov model is made of."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from markovia.chain.edges import labelled
from markovia.chain.model import MarkovChain
from markovia.chain.structure import start_vector
from markovia.core.checks import probabilities, whole_number
from markovia.core.domains import SIMPLEX, Domain
from markovia.core.labels import Labels
from markovia.core.parameters import Parametric
from markovia.core.types import Floats, Ints, Label
from markovia.emissions.base import Emissions
from markovia.emissions.log_densities import LogDensities
from markovia.transitions.base import Transitions
from markovia.transitions.matrix import DenseMatrix, SparseMatrix, as_operator


class Parts(Parametric):
    """The attributes of `HMM`, on which each of its topics builds."""

    start: Floats
    transitions: Any
    emissions: Emissions
    states: Labels
    columns: tuple[str, ...] | None
    left_out: tuple[int, ...] | None
    operator: Transitions
    """`transitions` behind the protocol that they all share."""
    n_states: int

    def __init__(
        self,
        start: Any,
        transitions: Any,
        emissions: Emissions,
        states: Iterable[Label] | None = None,
        columns: Iterable[str] | None = None,
        left_out: Iterable[int] | None = None,
    ) -> None:
        if not isinstance(emissions, Emissions):
            raise ValueError(
                "emissions must be a family, such as Categorical(probabilities) or Poisson(rates), "
                f"not {type(emissions).__name__}"
            )
        if not isinstance(transitions, Transitions):
            transitions, states = labelled(transitions, states)
        operator = as_operator(transitions)
        if (count := operator.n_states) != emissions.n_states:
            raise ValueError(
                f"the transitions have {count} states, but the emissions have {emissions.n_states}"
            )
        columns = emissions.columns if columns is None else columns
        if columns is not None:
            columns = (columns,) if isinstance(columns, str) else tuple(columns)
            if len(columns) != emissions.n_columns:
                raise ValueError(
                    f"{len(columns)} columns are named, but the model has {emissions.n_columns}"
                )
        rows = emissions.row_names or ()
        if states is None and rows and all(isinstance(name, str) for name in rows):
            states = rows
        labels = Labels.of(states, count, "state")
        if rows and rows != labels and set(rows) == set(labels):
            emissions = emissions.reordered(np.array([rows.index(state) for state in labels]))
        # `reordered` gives the default names, which must not undo the order that it chose.
        if isinstance(emissions, LogDensities) and columns and not labels.are_positions:
            emissions = emissions.matched(labels, columns)
        is_matrix = isinstance(operator, DenseMatrix | SparseMatrix)
        is_vector = type(start) is np.ndarray and start.shape == (count,)
        self._set(
            start=probabilities(start, "start", 1) if is_vector else start_vector(start, labels),
            transitions=operator.state_matrix() if is_matrix else operator,
            emissions=emissions,
            states=labels,
            columns=columns,
            left_out=None if left_out is None else _positions(left_out, emissions.n_columns),
            operator=operator,
            n_states=count,
        )

    @cached_property
    def chain(self) -> MarkovChain:
        """The hidden Markov chain."""
        return MarkovChain(self.operator.state_matrix(), self.states, self.start)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """The covariates that data for this model must have."""
        return tuple(dict.fromkeys((*self.operator.covariates, *self.emissions.covariates)))

    def domains(self) -> dict[str, Domain]:
        return {"start": SIMPLEX}

    def parts(self) -> Mapping[str, Parametric]:
        return {"transitions": self.operator, "emissions": self.emissions}

    def rebuilt(self, own: Mapping[str, Floats], parts: Mapping[str, Any]) -> Self:
        return type(self)(
            own.get("start", self.start),
            parts.get("transitions", self.operator),
            parts.get("emissions", self.emissions),
            self.states,
            self.columns,
            self.left_out,
        )

    def reordered(self, order: Ints) -> Self:
        """A copy whose state `k` is this one's state `order[k]`, under the default names."""
        operator, emissions = self.operator.reordered(order), self.emissions.reordered(order)
        start = self.start[order]
        start = start / start.sum()
        return type(self)(start, operator, emissions, None, self.columns, self.left_out)


def _positions(left_out: Iterable[int], n_observed: int) -> tuple[int, ...] | None:
    """`left_out`, checked and sorted. None if it is empty."""
    if not isinstance(left_out, Iterable):
        raise ValueError(f"left_out takes a list of column positions, not {left_out!r}")
    given = list(left_out)
    last = n_observed + len(given) - 1
    positions = {whole_number(at, "a position in left_out", 0, last) for at in given}
    if len(positions) < len(given):
        raise ValueError("left_out names a column twice")
    return tuple(sorted(positions)) or None
