"""The role of each column of a table, and the fields of `Sequences` that the columns give."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np

from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels, is_missing
from markovia.core.notes import option
from markovia.core.types import Array, Floats
from markovia.data.levels import keyed, pooled, require_numeric
from markovia.data.tables.columns import Expect, column_values, holds_times
from markovia.data.tables.dates import DATE_ORDERS
from markovia.data.tables.ordering import Arrangement, arrange
from markovia.data.tables.table import Table
from markovia.data.time.steps import step_name

Names: TypeAlias = str | Iterable[str] | None
Expected: TypeAlias = Expect | Mapping[str, Expect]
"""What every observed column should hold, or what each should, by name."""

_ROLES = ("columns", "by", "sort_by", "covariates", "known_states", "weights")


@dataclass(frozen=True)
class Layout:
    """The arguments of `Sequences.from_table`, which a model file keeps under "reading"."""

    columns: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    sort_by: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    known_states: tuple[str, ...] = ()
    weights: tuple[str, ...] = ()
    step: str | None = None
    wide: bool = False
    date_order: str | None = None
    left_out: tuple[int, ...] = ()
    """The positions that a model ignores, where a file with no header may have more columns."""
    default_step: str | None = None
    """A model's step, for where `step` is not stated."""

    def settings(self) -> dict[str, Any]:
        """The arguments that differ from the defaults."""
        return {name: value for name, value in asdict(self).items() if value}

    def updated(self, **changes: Any) -> Self:
        """With the settings that are not None. A role takes a name or a list of them."""
        known = [field.name for field in fields(self)]
        settings = {name: value for name, value in changes.items() if value is not None}
        for name, value in settings.items():
            if name not in known:
                raise UnknownNameError("reading setting", name, known)
            if name in _ROLES:
                items = [value] if isinstance(value, str) or not np.iterable(value) else value
                settings[name] = tuple(str(item) for item in items if item != "")
        if "step" in settings:
            settings["step"] = step_name(settings["step"])
        if settings.get("date_order", "dmy") not in DATE_ORDERS:
            raise UnknownNameError("date order", settings["date_order"], DATE_ORDERS)
        return replace(self, **settings)

    @property
    def named(self) -> list[str]:
        """Every column that is named, in any role."""
        return [name for role in _ROLES for name in getattr(self, role)]

    def resolved(self, table: Table) -> Self:
        """With each column named singly, and the unnamed ones observed if `columns` is empty."""
        return self.updated(**self._positions(table))

    def _positions(self, table: Table) -> dict[str, dict[str, int]]:
        """For each role, the position of each of its columns."""
        roles = {role: table.select(getattr(self, role)) for role in _ROLES}
        if not self.columns:
            taken = {at for chosen in roles.values() for at in chosen.values()}
            others = [name for at, name in enumerate(table.names) if at not in taken]
            roles["columns"] = table.select(others)
        if not roles["columns"]:
            raise ValueError(f"{table.title} has no column left to observe")
        for role in ("known_states", "weights"):
            if len(roles[role]) > 1:
                raise ValueError(f"{option(role)} takes one column")
        if self.wide and (self.sort_by or self.known_states):
            raise ValueError(
                "in a wide table a row is a sequence, "
                f"so it takes neither {option('sort_by')} nor {option('known_states')}"
            )
        return roles

    def fields(self, table: Table, expect: Expected = None) -> dict[str, Any]:
        """The arguments of `Sequences`, and its `levels`, from a whole table or from one chunk."""
        if not table.n_rows:
            raise ValueError(f"{table.title} has no rows of data")
        roles = self._positions(table)
        columns, by, sort_by, _, known, weights = (list(at.values()) for at in roles.values())
        if self.wide:
            values, order = _wide(table, columns, by, _expectation(expect, ""))
            levels = keyed("columns", {None: pooled(map(table.levels, columns))})
        else:
            order = arrange(table, by, sort_by, self.date_order)
            observed = roles["columns"].items()
            parts = [_observed(table, [at], _expectation(expect, name)) for name, at in observed]
            values = _in_order(_side_by_side(parts), order)
            levels = keyed("columns", {name: table.levels(at) for name, at in observed})
        covariates = {}
        for name, at in roles["covariates"].items():
            require_numeric(name, declared := table.levels(at))
            levels |= keyed("covariates", {name: declared})
            covariates[name] = _in_order(column_values(table, [at], "numbers"), order)
        states = _in_order(column_values(table, known, "symbols"), order) if known else None
        return {
            "values": values,
            "lengths": order.lengths,
            "covariates": covariates,
            "known_states": states,
            "weights": _weights(table, weights[0], order) if weights else None,
            "columns": None if self.wide else tuple(roles["columns"]),
            "names": order.names,
            "source_rows": None if self.wide else order.rows,
            "times": order.times,
            "step": self.step,
            "default_step": self.default_step,
            "levels": levels | keyed("known_states", {None: pooled(map(table.levels, known))}),
        }


def _expectation(expect: Expected, name: str) -> Expect:
    chosen = expect.get(name) if isinstance(expect, Mapping) else expect
    return chosen if chosen is None or isinstance(chosen, str | Labels) else Labels(chosen)


def _observed(table: Table, columns: list[int], expect: Expect) -> Array:
    values = column_values(table, columns, expect)
    name = table.names[columns[0]]
    if expect is None and values.dtype.kind == "O" and holds_times(table, columns[0]):
        where = "in Sequences.from_table, " if table.notation is None else ""
        raise ValueError(
            f"{table.title}: the column {name!r} holds times, not observations; "
            f"{where}name those with {option('columns')}, and this one with {option('sort_by')}"
        )
    # A model can score a column that is all missing, but nothing can be learned from it.
    if expect is None and is_missing(values[:1]).all() and is_missing(values).all():
        raise ValueError(f"{table.title}: the column {name!r} has no values")
    return values


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    are_numbers = all(part.dtype.kind in "fiub" for part in parts)
    return np.column_stack(parts if are_numbers else [part.astype(object) for part in parts])


def _in_order(values: Array, order: Arrangement) -> Array:
    return values if order.rows is None else values[order.rows]


def _wide(
    table: Table, columns: list[int], by: list[int], expect: Expect
) -> tuple[Array, Arrangement]:
    """Each row's cells up to its last value. A row with none is one missing step."""
    grid = _observed(table, columns, expect).reshape(table.n_rows, len(columns))
    steps = np.arange(len(columns))
    lengths = np.where(is_missing(grid), 0, steps).max(axis=1) + 1
    named = arrange(table, by, [], None)
    if named.lengths is not None and named.lengths.max() > 1:
        step = named.lengths[: named.lengths.argmax()].sum() + 1
        row = step if named.rows is None else named.rows[step]
        raise table.error(row, by[0], "an earlier row has this name, and a row is a sequence")
    rows = np.repeat(np.arange(table.n_rows), lengths)
    return grid[steps < lengths[:, None]], Arrangement(rows, lengths, named.names)


def _weights(table: Table, column: int, order: Arrangement) -> Floats:
    weights = _in_order(column_values(table, [column], "numbers"), order).astype(np.float64)
    lengths = np.array([len(weights)]) if order.lengths is None else order.lengths
    firsts = weights[lengths.cumsum() - lengths]
    for wrong, problem in (
        (~(np.isfinite(weights) & (weights >= 0)), "a weight must be a number, at least 0"),
        (weights != np.repeat(firsts, lengths), "a sequence has one weight, and this one differs"),
    ):
        if wrong.any():
            step = int(wrong.argmax())
            raise table.error(step if order.rows is None else order.rows[step], column, problem)
    return np.asarray(firsts)
