"""The shape of the model that a caller asks for, and the way from weighted data to one."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from markovia.chain.edges import labelled
from markovia.chain.matrices import is_sparse
from markovia.chain.structure import start_vector
from markovia.core.checks import whole_number
from markovia.core.errors import listing
from markovia.core.labels import Labels
from markovia.core.types import Bools, Floats, Label
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.data.nesting import WIDEST_ROW
from markovia.emissions import registry
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.encoding import ErrorLocation
from markovia.transitions.registry import builder, is_semi_markov

MAX_STATES = 2000
"""For a fit from data alone, whose matrix is dense."""
LEFT_TO_RIGHT = "left_to_right"
ROUNDING = 1e-14
"""Values that differ by this share of their size are one value, computed in two ways."""


class ModelSpecification:
    """All that is settled before a search begins."""

    def __init__(
        self,
        data: Sequences,
        n_states: int | None,
        states: Iterable[Label] | None,
        emissions: Any,
        transitions: Any,
        allowed: Any,
        start: Any,
        *,
        keeps_constants: bool = False,
    ) -> None:
        self.states = _states(data, n_states, states)
        count = len(self.states)
        _check_upright(data, count, emissions)
        if isinstance(transitions, str) and transitions.replace("-", "_") == LEFT_TO_RIGHT:
            transitions, allowed = None, LEFT_TO_RIGHT
        with ErrorLocation(data):
            family = registry.provisional(emissions, data, count)
            self.left_out = {} if keeps_constants else _constant_columns(family, data)
            """The columns that are left out of the model, by position, with their names."""
            if self.left_out:
                family = registry.provisional(emissions, data, count, self.left_out)
                data = registry.columns_without(data, self.left_out)
        self.data, self.build = data, builder(transitions)
        self.allowed = _allowed(allowed, self.states)
        if is_semi_markov(transitions):  # Staying is then no move, and cannot be forbidden.
            self.allowed |= np.eye(count, dtype=bool)
        self.is_left_to_right = count > 1 and not np.tril(self.allowed, -1).any()
        if start is None and isinstance(allowed, str):
            start = self.states[0]
        self.start = None if start is None else start_vector(start, self.states)
        """The start, if it is not to be learned."""
        self.template = self.model(family, np.ones(count), np.ones((count, count)))
        """A model in which nothing is impossible that the caller allows."""

    def without_memory(self) -> Self:
        """The same wishes, but with a plain matrix."""
        plain = copy.copy(self)
        plain.build = builder(None)
        count = len(self.states)
        plain.template = plain.model(
            self.template.emissions, np.ones(count), np.ones((count, count))
        )
        return plain

    def model(self, emissions: Any, openings: Floats, moves: Floats) -> HMM:
        """From a family and positive counts of first states and of moves."""
        start = openings / openings.sum() if self.start is None else self.start
        moves = moves * self.allowed
        operator = self.build(moves / moves.sum(axis=1, keepdims=True), self.data)
        return HMM(start, operator, emissions, self.states, self.data.columns, self.left_out)


def _constant_columns(family: Emissions, data: Sequences) -> dict[int, str]:
    """Continuous columns with one value, which have no density. Not if they are all there is."""
    candidates = family.continuous_columns() if family.n_columns > 1 else ()
    constant = {}
    rows = slice(None) if data.weights is None else np.repeat(data.weights > 0, data.lengths)
    for at in candidates:
        column = as_numbers(data.values[rows, at])
        lowest, highest = np.fmin.reduce(column), np.fmax.reduce(column)
        if highest - lowest <= ROUNDING * abs(highest):
            constant[at] = repr(data.columns[at]) if data.columns else f"{at} (counting from 0)"
    return constant if len(constant) < family.n_columns else {}


def _check_upright(data: Sequences, n_states: int, emissions: Any) -> None:
    """Refuse an array too wide to learn from, whose rows are likely to be sequences."""
    steps, width = data.n_steps, data.values.size // data.n_steps
    is_full = emissions in (None, "gaussian")
    if data.columns is None and width > max(steps, WIDEST_ROW) and (is_full or steps <= n_states):
        raise ValueError(
            f"the data has {steps} step(s) of {width} columns, which is too few to learn from: "
            "if each row is a sequence pass list(data), and if each is a variable, its transpose"
        )


def _states(data: Sequences, n_states: int | None, states: Iterable[Label] | None) -> Labels:
    count = None if n_states is None else whole_number(n_states, "n_states", 1, MAX_STATES)
    if states is None and data.known_states is not None:
        seen = list(data.labels_in(data.known_states))
        if count is not None and len(seen) > count:
            raise ValueError(
                f"the data has {len(seen)} known states ({listing(seen)}), more than the {count} "
                "to fit; a state that is not known is left missing"
            )
        if count is None or not set(seen) <= set(range(count)):
            spare = (at for at in range(MAX_STATES * 2) if at not in seen)
            states = seen + [next(spare) for _ in range((count or 0) - len(seen))]
    if states is not None:
        if not isinstance(states, Iterable):
            raise ValueError(f"states takes names; to give their number, pass n_states={states!r}")
        states = list(states)
        count = count or whole_number(len(states), "the number of states", 1, MAX_STATES)
    if count is None:
        raise ValueError("say how many states to fit with n_states=, or give a model in initial=")
    return Labels.of(states, count, "state")


def _allowed(allowed: Any, states: Labels) -> Bools:
    count = len(states)
    if allowed is None:
        return np.ones((count, count), bool)
    if isinstance(allowed, str) and allowed.replace("-", "_") == LEFT_TO_RIGHT:
        return np.eye(count, dtype=bool) | np.eye(count, k=1, dtype=bool)
    allowed, _ = labelled(allowed, states)
    flags = np.asarray(allowed.toarray() if is_sparse(allowed) else allowed)
    if flags.shape != (count, count) or not np.isin(flags, (0, 1)).all():
        raise ValueError(f'allowed must be "{LEFT_TO_RIGHT}", or {count} by {count} True and False')
    if not flags.any(axis=1).all():
        stuck = states[flags.any(axis=1).argmin()]
        raise ValueError(f"no move at all is allowed from the state {stuck!r}, not even staying")
    return flags.astype(bool)
