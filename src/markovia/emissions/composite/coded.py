"""Codes: values that say which states are possible, such as "dead" or "alive, state unknown"."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from markovia.core.display import Table
from markovia.core.errors import ObservationError, UnknownNameError, plain
from markovia.core.labels import MISSING, UNKNOWN, Labels
from markovia.core.logs import log
from markovia.core.parameters import Frozen
from markovia.core.statistics import Statistics
from markovia.core.types import Array, Bools, Floats, Ints, Label
from markovia.data import Sequences
from markovia.data.tables.notation import number
from markovia.emissions.base import Covariates, Diagnosis, Emissions
from markovia.emissions.composite.base import Composite
from markovia.emissions.marginals import Marginals
from markovia.emissions.observations import wrong_shape


class Coded(Composite):
    """A row is a code, which has a likelihood of 1 in the states that it allows; or else a draw
    from a family, which only some of the states have.

    With no family the states are observed: each has a code of its own.

    Args:
        codes: the values that are codes. Of several columns, the first holds them.
        allows: (codes, states) flags.
        family: for the states that are `emitting`, in their order.
        emitting: (states,) flags. A state that emits nothing needs a code of its own.
        skips_first: whether the family leaves out each first row, which shows the true state.

    >>> import markovia as mk
    >>> counts = Coded([999], [[0, 0, 1]], mk.Poisson([1, 2]), emitting=[1, 1, 0])
    >>> counts.log_density(counts.encode(mk.Sequences([0, 999])))
    array([[ -1.,  -2., -inf],
           [-inf, -inf,   0.]])
    """

    codes: Labels
    allows: Bools
    family: Any
    emitting: Bools
    skips_first: bool
    accepts_missing_rows = True
    _logs: Floats
    """(states, 1 + codes) with a missing row first."""

    def __init__(
        self,
        codes: Iterable[Label],
        allows: Any,
        family: Emissions | None = None,
        emitting: Any = None,
        skips_first: bool = False,
    ) -> None:
        allows = np.array(allows, bool, ndmin=2)
        codes, count = Labels.of(codes, len(allows), "code"), allows.shape[1]
        emitting = np.array(np.full(count, bool(family)) if emitting is None else emitting, bool)
        if not isinstance(family, Emissions | None) or (family and (family.lags or family.memory)):
            raise ValueError(f"codes go with a family that has no lags, not with {family!r:.60}")
        if emitting.shape != (count,) or emitting.sum() != (family.n_states if family else 0):
            raise ValueError(
                f"emitting needs {count} flags, and a True for each state of the family"
            )
        if not (emitting | allows[allows.sum(axis=1) == 1].any(axis=0)).all():
            raise ValueError("each state that emits nothing needs a code of its own")
        self._set(codes=codes, allows=allows, family=family, emitting=emitting, n_states=count)
        self._set(_parts={"family": family} if family else {}, skips_first=bool(skips_first))
        self._set(_logs=np.column_stack((np.zeros(count), log(allows.T * 1.0))), discrete=True)
        if family:
            inherited = "n_columns", "covariates", "columns", "discrete"
            self._set(**{name: getattr(family, name) for name in inherited})
        if not family or family.symbols:
            self._set(symbols=Labels((*(getattr(family, "symbols", ())), *codes)))
        self._set(width=1 + (family.width if family else 0))

    def part_states(self, states: Sequence[Any]) -> list[Any]:
        return [state for state, emits in zip(states, self.emitting, strict=True) if emits]

    def is_misclassification(self, states: Sequence[Any]) -> bool:
        """Whether the family's symbols are the names of its own states."""
        return bool(self.family) and list(self.family.symbols or ()) == self.part_states(states)

    def integer_codes(self, data: Sequences, unknown: str = "error") -> tuple[Ints, int] | None:
        if self.family:
            return None
        if data.values[:1].size > 1:
            raise wrong_shape(data.values, 1)
        codes = self.codes.codes(values := data.values.reshape(-1))
        if codes.min() == UNKNOWN and unknown == "error":
            step = int(codes.argmin())
            error = UnknownNameError("state", plain(values[step]), self.codes)
            raise ObservationError(step, error.problem, error.hint)
        return codes.clip(min=MISSING), len(self.codes)

    def encode(self, data: Sequences, unknown: str = "error") -> Floats:
        """(steps, width) the family's columns, and then the position of any code."""
        if coded := self.integer_codes(data, unknown):
            return np.where(coded[0] == MISSING, np.nan, coded[0])[:, None]
        codes = self.codes.codes(data.values.reshape(data.n_steps, -1)[:, 0])
        is_skipped = codes >= 0
        if self.skips_first:
            firsts = data.offsets[:-1]
            is_skipped[firsts if data.elapsed is None else firsts[data.elapsed == 0]] = True
        inner = self.family.encode(measurements(data, is_skipped, not self.symbols), unknown)
        return np.column_stack((inner, np.where(codes >= 0, codes, np.nan)))

    def missing_rows(self, values: Floats) -> Bools:
        lacks_code = np.isnan(values[:, -1])
        return lacks_code & self.family.missing_rows(values[:, :-1]) if self.family else lacks_code

    def log_density(self, values: Floats) -> Floats:
        logs = self._logs.take(np.fmax(values[:, -1] + 1, 0).astype(np.intp), axis=1)
        if self.family:
            own = iter(self.family.log_likelihoods(values[:, :-1]).T)
            never = np.where(self.family.missing_rows(values[:, :-1]), 0, -np.inf)
            for row, emits in zip(logs, self.emitting, strict=True):
                row += next(own) if emits else never
        return logs.T

    def statistics(self, values: Floats, weights: Floats) -> Statistics:
        if not self.family:
            return {}
        own = weights.T[self.emitting].T
        return {"family": self.family.sufficient_statistics(values[:, :-1], own)}

    def m_step(self, summary: Statistics, frozen: Frozen) -> Self:
        return super().m_step(summary, frozen) if self.family else self

    def restacked(self, parameters: Any) -> Self:
        return self.with_parameters(parameters) if parameters else self

    def _by_state(self, flags: Any) -> Bools:
        spread = np.zeros(self.n_states, bool)
        spread[self.emitting] = flags
        return spread

    def diagnose(self, statistics: Statistics, mass: Floats) -> Diagnosis:
        if statistics.get("family") is None:
            return Diagnosis(self._by_state(False))
        collapsed, notes = self.family.diagnose(*statistics["family"])
        return Diagnosis(self._by_state(collapsed), notes)

    def separated(self, summary: Statistics) -> Bools:
        inner = summary[0].get("family")
        return self._by_state(inner is not None and self.family.separated(inner))

    def marginals(self, values: Floats) -> Marginals:
        raise ValueError(
            "a row may be a code, such as that of death, so it has no mean, quantile or residual; "
            "the states' probabilities, and each row's log-likelihood, are still defined"
        )

    def mean_and_variance(self, values: Floats, weights: Floats) -> Floats:
        moments = np.full((2, self.n_states, self.n_columns), np.nan)
        if self.family and not self.symbols:
            own = weights[:, self.emitting]
            moments[:, self.emitting] = self.family.mean_and_variance(values[:, :-1], own)
        return moments

    def sample(self, states: Ints, rng: np.random.Generator, covariates: Covariates) -> Array:
        is_own = self.allows & (self.allows.sum(axis=1, keepdims=True) == 1)
        values = self.codes.take(is_own.argmax(axis=0)[states])
        if not (emits := self.emitting[states]).any():
            return values if self.n_columns == 1 else np.tile(values[:, None], self.n_columns)
        own = {name: column[emits] for name, column in covariates.items()}
        drawn = self.family.sample(self.emitting.cumsum()[states[emits]] - 1, rng, own)
        are_numbers = {drawn.dtype.kind, values.dtype.kind} <= set("iuf")
        mixed = np.empty(
            (len(states), *drawn.shape[1:]),
            np.result_type(drawn, values) if are_numbers else object,
        )
        mixed.T[..., ~emits], mixed[emits] = values[~emits], drawn
        return mixed

    def reordered(self, order: Ints) -> Self:
        inner = (self.emitting.cumsum() - 1)[order[self.emitting[order]]]
        family = self.family and self.family.reordered(inner)
        allows, emitting = self.allows[:, order], self.emitting[order]
        return self.replace(allows=allows, emitting=emitting, family=family)

    def tables(self, states: Sequence[Any], columns: Sequence[str] | None = None) -> list[Table]:
        tables = self.family.tables(self.part_states(states), columns) if self.family else []
        if self.is_misclassification(states):
            tables = [replace(table, title="misclassification", corner="true") for table in tables]
        meanings = {
            code: " or ".join(str(states[at]) for at in row.nonzero()[0].tolist())
            for code, row in zip(self.codes, self.allows, strict=True)
        }
        others = {code: [meaning] for code, meaning in meanings.items() if meaning != str(code)}
        listed = Table("", list(others), ["state"], list(others.values()), "code")
        return [*tables, listed] if others else tables


def measurements(data: Sequences, is_code: Bools, are_numbers: bool) -> Sequences:
    """The data with its codes missing. A word among numbers makes text of them, which is undone."""
    data = without_rows(data, is_code)
    if not (are_numbers and data.values.dtype == object):
        return data

    def parsed(cell: Any) -> Any:
        readings = (number(cell.strip(), mark) for mark in ".,") if isinstance(cell, str) else ()
        return next((value for value in readings if value is not None), cell)

    return data.replace(values=np.frompyfunc(parsed, 1, 1)(data.values))


def without_rows(data: Sequences, rows: Bools) -> Sequences:
    """The same data, with these rows missing."""
    blank = np.nan if data.values.dtype.kind in "iuf" else np.array(None)
    return data.replace(values=np.where(rows, blank, data.values.T).T)
