"""The model specification: the states, the family and the transitions that a caller asks for."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from markovia.chain.edges import labelled
from markovia.chain.matrices import is_sparse
from markovia.chain.states import start_vector
from markovia.core.checks import whole_number
from markovia.core.errors import listing, plain
from markovia.core.labels import Labels
from markovia.core.notes import option
from markovia.core.parameters import flattened
from markovia.core.types import Bools, Floats, Label
from markovia.data import Sequences
from markovia.data.arrays import as_numbers
from markovia.data.nesting import WIDEST_ROW
from markovia.emissions import registry
from markovia.emissions.base import Emissions
from markovia.hmm.model import HMM
from markovia.inference.encoding import ErrorLocation
from markovia.learning.constraints import Constraints
from markovia.regression.formula import Formula
from markovia.regression.terms import is_formula
from markovia.transitions.logit_start import LogitStart
from markovia.transitions.registry import builder, is_continuous, is_semi_markov
from markovia.transitions.start import Start

MAX_STATES = 2000
"""For a fit from data alone, whose matrix is dense."""
LEFT_TO_RIGHT = "left_to_right"
ROUNDING = 1e-14
"""Values that differ by this fraction of their size are one value, computed in two ways."""


class ModelSpecification:
    """All that is settled before a search begins. The arguments are those of `fit`."""

    has_given = False
    """Whether `model` puts given parameters in place of some that it is passed."""
    constraints = Constraints()

    def __init__(
        self,
        data: Sequences,
        n_states: int | None,
        states: Iterable[Label] | None,
        emissions: Any,
        transitions: Any = None,
        allowed: Any = None,
        start: Any = None,
        *,
        keeps_constants: bool = False,
    ) -> None:
        self.states = _states(data, n_states, states)
        n_states = len(self.states)
        _refuse_transposed(data, n_states, emissions)
        if _says_left_to_right(transitions):
            transitions, allowed = None, LEFT_TO_RIGHT
        with ErrorLocation(data):
            family = registry.provisional(emissions, data, n_states)
            self.left_out = {} if keeps_constants else _constant_columns(family, data)
            """The columns that are left out of the model, by position, with their names."""
            if self.left_out:
                family = registry.provisional(emissions, data, n_states, self.left_out)
                data = registry.columns_without(data, self.left_out)
        self._data, self._build_operator = data, builder(transitions)
        self.allowed = _allowed(allowed, self.states, is_continuous(transitions))
        if is_semi_markov(transitions):  # Sojourn times govern staying, so it is never forbidden.
            self.allowed |= np.eye(n_states, dtype=bool)
        if start is None and isinstance(allowed, str):
            start = self.states[0]
        self._start_model = _start_model(start, data, n_states)
        is_fixed = not (start is None or is_formula(start) or isinstance(start, Start))
        self.start = start_vector(start, self.states) if is_fixed else None
        """The start, if it is not to be learned."""
        self.template = self.model(family, np.ones(n_states), np.ones(self.allowed.shape))
        """A model in which nothing is impossible that the caller allows."""

    def constrain(self, constraints: Constraints) -> None:
        """From now on, every model obeys these."""
        self.constraints, self.template = constraints, constraints.imposed(self.template)

    def first_order(self) -> Self:
        """The same specification, but with a plain transition matrix."""
        plain, counts = copy.copy(self), np.ones(self.allowed.shape)
        plain._build_operator = builder(None)
        plain.constraints = self.constraints.without_transitions()
        plain.template = plain.model(self.template.emissions, counts[0], counts)
        return plain

    def model(self, emissions: Any, start_counts: Floats, transition_counts: Floats) -> HMM:
        """A model of this form, from a family and positive counts."""
        start = start_counts / start_counts.sum() if self.start is None else self.start
        counts = transition_counts * self.allowed
        operator = self._build_operator(counts / counts.sum(axis=1, keepdims=True), self._data)
        reading = self._data.columns, self.left_out, self._data.step
        model = HMM(self._start_model or start, operator, emissions, self.states, *reading)
        return self.constraints.imposed(model) if self.constraints else model

    def rows(self, family: Emissions, transition_counts: Floats) -> Floats:
        """The `flattened` models of a stack, from counts (models, states, states)."""
        count, n_states, _ = transition_counts.shape
        is_plain = not (self.has_given or self.constraints or self._start_model)
        if not is_plain or self._build_operator is not builder(None):
            states = np.arange(family.n_states).reshape(count, n_states)
            families = [family] if count == 1 else map(family.reordered, states)
            models = map(self.model, families, np.ones((count, n_states)), transition_counts)
            return np.array(list(map(flattened, models)))
        counts = transition_counts * self.allowed
        starts = self.template.start[None].repeat(count, axis=0)
        arrays = starts, counts / counts.sum(axis=2, keepdims=True), *family.parameters().values()
        return np.concatenate([array.reshape(count, -1) for array in arrays], axis=1)


def _start_model(start: Any, data: Sequences, n_states: int) -> Start | None:
    """The start of every initial model, if it is not a plain distribution."""
    if not is_formula(start) or not Formula(start).covariates:
        return start if isinstance(start, Start) else None
    with ErrorLocation(data):
        return LogitStart.provisional(data, n_states, start)


def _says_left_to_right(argument: Any) -> bool:
    return isinstance(argument, str) and argument.replace("-", "_") == LEFT_TO_RIGHT


def _constant_columns(family: Emissions, data: Sequences) -> dict[int, str]:
    """Continuous columns with one value, which have no density; none if every column is so."""
    candidates = family.continuous_columns() if family.n_columns > 1 else ()
    constant = {}
    rows = slice(None) if data.weights is None else np.repeat(data.weights > 0, data.lengths)
    for at in candidates:
        column = as_numbers(data.values[rows, at])
        lowest, highest = np.fmin.reduce(column), np.fmax.reduce(column)
        if highest - lowest <= ROUNDING * abs(highest):
            constant[at] = repr(data.columns[at]) if data.columns else f"{at} (counting from 0)"
    return constant if len(constant) < family.n_columns else {}


def _refuse_transposed(data: Sequences, n_states: int, emissions: Any) -> None:
    """Refuse an array too wide to learn from, whose rows are likely to be sequences."""
    steps, width = data.n_steps, data.values.size // data.n_steps
    is_full = emissions in (None, "gaussian")
    if data.columns is None and width > max(steps, WIDEST_ROW) and (is_full or steps <= n_states):
        raise ValueError(
            f"the data has {steps} step(s) of {width} columns, which is too few to learn from: "
            "if each row is a sequence pass list(data), and if each is a variable, its transpose"
        )


def _states(data: Sequences, n_states: int | None, states: Iterable[Label] | None) -> Labels:
    """The names given; or else the known states in the data, and numbers for any others."""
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
        raise ValueError(
            f"say how many states with {option('n_states')}, or give a model in {option('initial')}"
        )
    return Labels.of(states, count, "state")


def flagged_pairs(pairs: Any, states: Labels, name: str) -> Bools:
    """(states, states) from a list of (from, to)."""
    flags = np.zeros((len(states), len(states)), bool)
    for source, target in as_pairs(pairs, name):
        flags[states.position(source, "state"), states.position(target, "state")] = True
    return flags


def as_pairs(pairs: Any, name: str) -> list[tuple[Label, Label]]:
    """A list of (from, to), checked."""
    listed: Any = (
        list(pairs) if isinstance(pairs, Iterable) and not isinstance(pairs, str) else [None]
    )
    if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in listed):
        raise ValueError(f"{name} takes pairs of states, as in [(1, 2), (2, 3)], not {pairs!r:.60}")
    return [(plain(source), plain(target)) for source, target in listed]


def _allowed(allowed: Any, states: Labels, is_continuous: bool) -> Bools:
    count = len(states)
    if allowed is None:
        return np.ones((count, count), bool)
    if _says_left_to_right(allowed):
        return np.eye(count, dtype=bool) | np.eye(count, k=1, dtype=bool)
    if is_continuous and isinstance(allowed, list) and all(type(x) is tuple for x in allowed):
        allowed = flagged_pairs(allowed, states, "allowed")
    allowed, _ = labelled(allowed, states)
    flags = np.asarray(allowed.toarray() if is_sparse(allowed) else allowed)
    if flags.shape != (count, count) or not np.isin(flags, (0, 1)).all():
        raise ValueError(f'allowed must be "{LEFT_TO_RIGHT}", or {count} by {count} True and False')
    if is_continuous:  # A state can always be stayed in.
        return np.asarray(flags.astype(bool) | np.eye(count, dtype=bool))
    if not flags.any(axis=1).all():
        stuck = states[flags.any(axis=1).argmin()]
        raise ValueError(f"no transition is allowed from the state {stuck!r}, not even to itself")
    return flags.astype(bool)
