"""From the arguments of `fit_multistate` to a model of the right shape, with crude rates."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from markovia.core.checks import one_or_several
from markovia.core.errors import ObservationError, UnknownNameError, listing, plain
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.notes import on_command_line, option
from markovia.core.types import Bools, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.sequences import sequence_weights
from markovia.emissions.composite.coded import Coded
from markovia.emissions.discrete.categorical import Categorical
from markovia.engine.exponential import reachable
from markovia.learning.specification import as_pairs, flagged_pairs
from markovia.regression.formula import Formula
from markovia.regression.terms import is_formula
from markovia.transitions.continuous.initial import continuous_builder
from markovia.transitions.continuous.operator import MAX_STATES, ContinuousTransitions

Codes = dict[Label, list[Label]]
INITIAL_ERROR = 0.1
"""The probability of misclassification from which a fit starts."""


def listed(states: Any) -> list[Label]:
    """One state or several."""
    return list(map(plain, one_or_several(states)))


def formulas_of(rates: Any) -> dict[Any, str]:
    """The formula of each transition that has one, under None if it is for all."""
    formulas = rates if isinstance(rates, Mapping) else {} if rates is None else {None: rates}
    if not all(map(is_formula, formulas.values())):
        raise ValueError(
            f"{option('rates')} takes a formula such as '~ sex + age', or one for each of some "
            f"transitions, not {rates!r:.60}"
        )
    return dict(formulas)


def joined(formulas: Iterable[str]) -> str | None:
    """One formula with every term."""
    texts = dict.fromkeys(text.partition("~")[2].strip() for text in formulas)
    terms = [text if len(texts) == 1 else f"({text})" for text in texts if text != "1"]
    return f"~ {' + '.join(terms)}" if terms else None


class StateSpace:
    """The states, what each value says of them, and the jumps between them.

    The arguments are those of `fit_multistate`.
    """

    states: Labels
    allowed: Bools
    """(states, states)"""
    exact: list[int]
    errors: Bools
    """(true states, states seen) the misclassifications."""
    emitting: Bools
    """(states,) those that are hidden, or are involved in a misclassification."""
    codes: Labels
    allows: Bools
    """(codes, states)"""
    shown_by: list[Label]
    """For each state, the value that shows it."""
    shown: Ints
    """(steps,) the state that each row shows, rightly or not; or `MISSING`."""

    def __init__(
        self,
        data: Sequences,
        states: Any,
        allowed: Any,
        exact: Any,
        codes: Mapping[Label, Any] | None,
        misclassified: Any,
        is_hidden: bool,
    ) -> None:
        if not isinstance(codes, Mapping | None):
            raise ValueError(f"{option('codes')} gives states by value, as in {{99: [1, 2]}}")
        if not is_hidden and data.values[:1].size > 1:
            raise ValueError(
                f"the data has the columns {listing(data.columns or range(data.values.shape[1]))}; "
                f"name the one of states, and give any covariates a formula in {option('rates')}"
            )
        if allowed is None and (is_hidden or misclassified is not None):
            raise ValueError(
                "hidden or misclassified states do not show their transitions; "
                f"list them in {'--allowed' if on_command_line.get() else 'allowed='}"
            )
        self.data, self.is_hidden = data, is_hidden
        self.values = data.values.reshape(data.n_steps, -1)[:, 0]
        given = {plain(code): listed(named) for code, named in (codes or {}).items()}
        pairs = [] if allowed is None else as_pairs(allowed, "allowed")
        self.states = self._states(states, pairs, given)
        self.allowed = flagged_pairs(pairs, self.states, "allowed")
        np.fill_diagonal(self.allowed, False)
        self.exact = self._positions(
            self.states if exact is True else () if exact is False else exact
        )
        self.errors = self._errors(misclassified)
        self._set_codes(given)
        self.shown = self._shown()
        if allowed is None:
            self.allowed = (self.counts(self.shown) > 0) & ~np.eye(len(self.states), dtype=bool)
        if not self.allowed.any():
            raise ValueError("no state is ever left, so there are no rates to estimate")

    def _positions(self, states: Any) -> list[int]:
        return sorted({self.states.position(state, "state") for state in listed(states)})

    def _states(self, given: Any, pairs: list[tuple[Label, Label]], codes: Codes) -> Labels:
        names = listed(given) or list(dict.fromkeys(state for pair in pairs for state in pair))
        if not names:
            names = [value for value in Labels.seen_in(self.values) if value not in codes]
            names += [named[0] for named in codes.values() if len(named) == 1]
        has_order = pairs and not self.data.orders and any(isinstance(n, str) for n in names)
        if given is None and not has_order:
            names = list(self.data.labels_in(np.array(names, object)))
        if len(names) > MAX_STATES:
            raise ValueError(
                f"there are {len(names):,} states, above the limit of {MAX_STATES}; if the values "
                f"are measurements, give their family in {option('emissions')}"
            )
        return Labels.of(names, len(names), "state")

    def _errors(self, misclassified: Any) -> Bools:
        if misclassified is None:
            return np.zeros(self.allowed.shape, bool)
        if self.is_hidden:
            raise ValueError(f"pass either {option('misclassified')} or {option('emissions')}")
        if isinstance(misclassified, str) and misclassified in ("neighbours", "neighbors"):
            is_ordinary = np.array(self.allowed.any(axis=1))
            is_ordinary[self.exact] = False
            return np.asarray((self.allowed | self.allowed.T) & np.outer(is_ordinary, is_ordinary))
        errors = flagged_pairs(misclassified, self.states, "misclassified, unless 'neighbours',")
        np.fill_diagonal(errors, False)
        for at in (at for at in self.exact if errors[at].any() or errors[:, at].any()):
            raise ValueError(f"the state {self.states[at]!r} is exactly timed, so is seen rightly")
        return errors

    def _set_codes(self, given: Codes) -> None:
        """The given codes, and its own name for each state that has no other way to show."""
        states, self.shown_by = self.states, list(self.states)
        alone = {self._positions(x)[0]: code for code, x in given.items() if len(x) == 1}
        if self.is_hidden:
            self.emitting = ~np.isin(np.arange(len(states)), [*alone, *self.exact])
            if not self.emitting.any():
                raise ValueError("every state has a code or is exactly timed, so none is hidden")
        else:
            self.emitting = np.array((self.errors | self.errors.T).any(axis=1))
            for code in (code for code in given if code in states):
                raise ValueError(f"{code!r} is a state, so it cannot be a code for others")
        codes = {}
        for at in np.flatnonzero(~self.emitting).tolist():
            if at in alone and (self.is_hidden or at in self.exact):
                self.shown_by[at] = alone[at]
            elif self.is_hidden and not isinstance(states[at], str):
                problem = f"say which value marks the state {states[at]!r} among the measurements"
                raise ValueError(f"{problem}, in {option('codes')}")
            else:
                codes[states[at]] = [states[at]]
        self.codes = Labels(codes := codes | given)
        self.allows = np.zeros((len(codes), len(states)), bool)
        for row, (code, named) in zip(self.allows, codes.items(), strict=True):
            if not named:
                raise ValueError(f"the code {code!r} allows no state")
            row[self._positions(named)] = True

    def _shown(self) -> Ints:
        by_code = np.where(self.allows.sum(axis=1) == 1, self.allows.argmax(axis=1), MISSING)
        codes = self.codes.codes(self.values)
        shown = np.append(by_code, [MISSING, MISSING])[codes]
        if self.is_hidden:
            return shown
        shown = np.where(codes == UNKNOWN, self.states.codes(self.values), shown)
        if shown.min() == UNKNOWN:
            step = int(shown.argmin())
            error = UnknownNameError("state", plain(self.values[step]), self.states)
            hint = f"list its transitions, or if it is censored, its states in {option('codes')}"
            hint = f"{error.hint}; {hint}"
            raise ObservationError(step, error.problem, hint, self.data.place(step))
        return shown

    def intervals(self, shown: Ints) -> tuple[Ints, Ints]:
        """The rows at the two ends of each interval between states that are shown."""
        rows = np.flatnonzero(shown >= 0)
        is_within = np.diff(self.data.sequence_at(rows)) == 0
        return rows[:-1][is_within], rows[1:][is_within]

    def weights_at(self, rows: Ints) -> Floats:
        return np.asarray(sequence_weights(self.data)[self.data.sequence_at(rows)])

    def counts(self, shown: Ints) -> Floats:
        """(states, states) those intervals, by weight."""
        (earlier, later), count = self.intervals(shown), len(self.states)
        cells = shown[earlier] * count + shown[later]
        return np.bincount(cells, self.weights_at(later), count**2).reshape(count, -1).astype(float)

    def require_consistent(self) -> None:
        """Refuse states that are seen rightly, and that no allowed path joins."""
        (earlier, later), times = self.intervals(self.shown), self.data.times
        assert times is not None
        sources, targets = self.shown[earlier], self.shown[later]
        is_sure = ~(self.emitting[sources] | self.emitting[targets]) & (self.weights_at(later) > 0)
        is_change, is_entry = sources != targets, np.isin(targets, self.exact)
        is_sudden = (times[earlier] == times[later]) & is_change
        # A path between two rows enters no exact state, except by its last jump.
        unseen = reachable(self.allowed & ~np.isin(np.arange(len(self.states)), self.exact))
        has_path = np.where(
            is_entry, (unseen @ self.allowed)[sources, targets], unseen[sources, targets]
        )
        for hint, is_wrong in {
            "the allowed transitions rule that out": ~reachable(self.allowed)[sources, targets],
            "that passes through an exactly timed state, which needs a row": is_change & ~has_path,
            "no time passes, so keep one of the two rows": is_sudden & ~is_entry,
            "no time passes, so that needs a jump of its own": is_sudden
            & ~self.allowed[sources, targets],
        }.items():
            for at in np.flatnonzero(is_wrong & is_sure)[:1]:
                source, target = self.states[sources[at]], self.states[targets[at]]
                problem, step = f"the state goes from {source!r} to {target!r}", int(later[at])
                raise ObservationError(step, problem, hint, self.data.place(step))

    def first_states(self) -> Ints:
        """(sequences,) the state that each first row shows, or `MISSING`."""
        return self.shown[self.data.offsets[:-1]]

    def emissions(self, family: Any = None, skips_first: bool = False) -> Any:
        """With the `family` of hidden states; or else for observed or misclassified ones."""
        if self.errors.any():
            errors = self.errors[np.ix_(self.emitting, self.emitting)] * 1.0
            errors *= INITIAL_ERROR / errors.sum(axis=1, keepdims=True).clip(min=1)
            seen = self.states.array[self.emitting].tolist()
            family = Categorical(errors + np.diag(1 - errors.sum(axis=1)), seen)
        if self.is_hidden and not self.codes:
            return family
        return Coded(self.codes, self.allows, family, self.emitting, skips_first and bool(family))

    def transitions(self, counts: Floats, rates: Any, **timing: Any) -> ContinuousTransitions:
        """Rates near the (states, states) counts of transitions between visits."""
        formulas, allowed = formulas_of(rates), self.allowed
        exact: Any = {"exact": self.exact, "marks": [self.shown_by[at] for at in self.exact]}
        build = continuous_builder(joined(formulas.values()), **timing, **exact)
        # A change that no single jump makes is shared among the jumps that could begin it.
        unexplained = (counts * ~allowed).sum(axis=1) - counts.diagonal()
        spare = unexplained + 0.02 * counts.sum(axis=1) + 1e-3 * counts.sum() + 1e-100
        counts = np.diag(counts.diagonal() + spare) + allowed * (
            counts + (spare / allowed.sum(axis=1).clip(min=1))[:, None]
        )
        operator = build(counts / counts.sum(axis=1, keepdims=True), self.data)
        if None in formulas or operator.slopes is None:
            return operator
        effects = np.zeros(operator.slopes.shape, bool)
        effects[..., len(operator.design.names) :] = True
        for source, target in as_pairs(formulas, "rates"):
            text = formulas[source, target]
            cell = self.states.position(source, "state"), self.states.position(target, "state")
            if not allowed[cell]:
                raise ValueError(f"{source} → {target} has a formula, but is not allowed")
            names = Formula(text).fitted(self.data).names
            if not set(names) <= set(operator.terms):
                raise ValueError(f"give each interaction in {text!r} its main effects as well")
            effects[cell] |= np.isin(operator.terms, names)
        return operator.replace(effects=effects, slopes=operator.slopes * effects)
