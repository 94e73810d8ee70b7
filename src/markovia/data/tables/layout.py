"""The role of each column of a table, and the fields of `Sequences` that the columns give."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np

from markovia.core.errors import UnknownNameError
from markovia.core.labels import Labels, is_missing
from markovia.core.notes import note, on_command_line, option
from markovia.core.types import Array, Floats, Ints
from markovia.data.levels import keyed, pooled
from markovia.data.tables.adoption import Adoption, adopted
from markovia.data.tables.columns import Expect, column_values, holds_times, number_grid
from markovia.data.tables.interleaving import Interleaving
from markovia.data.tables.ordering import Arrangement, Grouping, grouped, in_time_order
from markovia.data.tables.table import Table
from markovia.data.tables.timing import looks_like_times, time_column
from markovia.data.time.spellings import DATE_ORDERS
from markovia.data.time.steps import ROW, step_name
from markovia.data.time.values import Reading, timing

Names: TypeAlias = str | Iterable[str] | None
Expected: TypeAlias = Expect | Mapping[str, Expect]
"""What every observed column should hold, or what each should, by name."""
Roles: TypeAlias = dict[str, dict[str, int]]
"""For each role, the position of each of its columns."""

_ROLES = ("columns", "by", "sort_by", "covariates", "known_states", "weights")
OBSERVED = "\0"
"""In a mapping of what is expected, it stands for every observed column that is not named."""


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
    is_adopted: bool = False
    """Whether `sort_by` is what was found in a table, and not what the user named."""
    reading: Reading = ()
    """How `sort_by` is read, where that was settled for all the chunks of larger data."""

    def settings(self) -> dict[str, Any]:
        """The arguments that differ from the defaults."""
        inferred = ("is_adopted", "reading", *["sort_by"] * self.is_adopted)
        return {name: value for name, value in vars(self).items() if value and name not in inferred}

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
        if "sort_by" in settings:
            settings.setdefault("is_adopted", False)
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
        """With each column named singly, and with what the table shows for `sort_by` and `columns`.

        With no `sort_by` the rows' evident time is adopted. With no `columns` the rest is observed.
        """
        roles = self._completed(table, self._named(table), None)
        return self.updated(**roles, is_adopted=self.is_adopted or not self.sort_by)

    def _named(self, table: Table) -> Roles:
        roles = {role: table.select(getattr(self, role)) for role in _ROLES}
        for role in ("known_states", "weights"):
            if len(roles[role]) > 1:
                raise ValueError(f"{option(role)} takes one column")
        if self.wide and (self.sort_by or self.known_states):
            raise ValueError(
                "in a wide table a row is a sequence, "
                f"so it takes neither {option('sort_by')} nor {option('known_states')}"
            )
        return roles

    def _adoption(self, table: Table, roles: Roles, grouping: Grouping | None) -> Adoption:
        """The time of the rows, if that is still open: the index, or else an unnamed column."""
        if self.sort_by or self.is_adopted or self.reading or self.wide:
            return Adoption()
        unnamed, index = _unnamed(table, roles), list(table.select(table.index).values())
        if index and index[0] in unnamed:
            return Adoption(index[:1])
        if not (unnamed and table.n_rows) or (self.step == ROW and self.columns):
            return Adoption()
        grouping = grouping or grouped(table, list(roles["by"].values()))[0]
        return adopted(table, unnamed, grouping, self.date_order)

    def _completed(self, table: Table, roles: Roles, grouping: Grouping | None) -> Roles:
        time = self._adoption(table, roles, grouping)
        if not self.columns:
            rest = [at for at in _unnamed(table, roles) if table.names[at] not in table.index]
            if not rest:
                raise ValueError(f"{table.title} has no column left to observe")
            observed = [at for at in rest if at not in time.columns and not _is_dated(table, at)]
            roles["columns"] = table.select(table.names[at] for at in observed or rest)
            time = time if observed else Adoption()
        if time.columns and self.step != ROW:
            roles["sort_by"] = {table.names[at]: at for at in time.columns if time.is_readable}
            if time.remark:
                note(time.remark)
        return roles

    def arranged(self, table: Table, offsets: Ints | None = None) -> tuple[Roles, Arrangement]:
        """The position of each role's columns, and the rows in their sequences and in time.

        `offsets` divide the rows into sequences in place of `by`.
        """
        roles = self._named(table)
        grouping, names = grouped(table, list(roles["by"].values()))
        grouping = grouping if offsets is None else Grouping(None, offsets)
        roles = self._completed(table, roles, grouping)
        lengths = None if names is None else np.diff(grouping.offsets)
        if not (sort_by := roles["sort_by"].values()):
            return roles, Arrangement(grouping.rows, lengths, names)
        read = timing([time_column(table, at, self.date_order) for at in sort_by], self.reading)
        order, times = in_time_order(grouping, read)
        if self.step != ROW and not self.reading:
            # Several columns may be observed only by default, and one may separate sequences.
            *others, observed = roles["columns"].values()
            unnamed = _unnamed(table, roles | {"columns": {}} if others else roles)
            keys = [read.times.values, *read.tie_breakers]
            is_stated = bool(self.sort_by) and not self.is_adopted
            Interleaving(table, grouping, order, keys, is_stated).refuse(unnamed, observed)
        return roles, Arrangement(order.rows, lengths, names, None if read.is_rank else times)

    def fields(self, table: Table, expect: Expected = None) -> dict[str, Any]:
        """The arguments of `Sequences`, and its `levels`, from a whole table or from one chunk."""
        if not table.n_rows:
            raise ValueError(f"{table.title} has no rows of data")
        roles, order = self.arranged(table)
        columns, by, _, _, known, weights = (list(at.values()) for at in roles.values())
        if self.wide:
            values, order = _wide(table, columns, by, order, _expectation(expect, ""))
            levels = keyed("columns", {None: pooled(map(table.levels, columns))})
        else:
            observed = roles["columns"].items()
            expects = [_expectation(expect, name) for name, _ in observed]
            values = _in_order(_side_by_side(table, columns, expects), order)
            levels = keyed("columns", {name: table.levels(at) for name, at in observed})
        covariates = {}
        for name, at in roles["covariates"].items():
            levels |= keyed("covariates", {name: table.levels(at)})
            covariates[name] = _in_order(_covariate(table, at, name, expect), order)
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


def _unnamed(table: Table, roles: Roles) -> list[int]:
    taken = {at for chosen in roles.values() for at in chosen.values()}
    return [at for at in range(len(table.names)) if at not in taken]


def _is_dated(table: Table, column: int) -> bool:
    """Whether a frame's column holds dates. The reader of a file leaves those out with a note."""
    return table.notation is None and looks_like_times(table, column) and holds_times(table, column)


def with_symbols_in(covariates: Iterable[str], expect: Expected) -> Any:
    """What is expected of the observed columns, and that these covariates hold levels."""
    if not (kinds := dict.fromkeys(covariates, "symbols")):
        return expect
    return kinds | (dict(expect) if isinstance(expect, Mapping) else {OBSERVED: expect})


def _expectation(expect: Expected, name: str) -> Expect:
    chosen = expect.get(name, expect.get(OBSERVED)) if isinstance(expect, Mapping) else expect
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


def _covariate(table: Table, column: int, name: str, expect: Expected) -> Array:
    """Numbers, or the levels of a categorical one. A stray word among numbers is an error."""
    chosen = _expectation(expect, name) if isinstance(expect, Mapping) and name in expect else None
    if chosen or table.levels(column):
        return column_values(table, [column], chosen or "symbols")
    if not table.declares_text(column):
        with suppress(ValueError):
            return column_values(table, [column], "numbers")
    try:
        values = column_values(table, [column])
    except ValueError as error:
        remedy = (
            f"C({name}) in the formula"
            if on_command_line.get()
            else f"expect={{{name!r}: 'symbols'}}"
        )
        raise ValueError(f"{error} (for a covariate, {remedy})") from None
    if holds_times(table, column):
        raise ValueError(
            f"{table.title}: the covariate {name!r} holds times; make a column of numbers from "
            "them, such as the hour or the year"
        )
    return values


def _side_by_side(table: Table, columns: list[int], expects: list[Expect]) -> Array:
    if len(columns) > 1 and (grid := number_grid(table, columns, expects)) is not None:
        return grid
    parts = [_observed(table, [at], expect) for at, expect in zip(columns, expects, strict=True)]
    if len(parts) == 1:
        return parts[0]
    are_numbers = all(part.dtype.kind in "fiub" for part in parts)
    return np.column_stack(parts if are_numbers else [part.astype(object) for part in parts])


def _in_order(values: Array, order: Arrangement) -> Array:
    return values if order.rows is None else values[order.rows]


def _wide(
    table: Table, columns: list[int], by: list[int], named: Arrangement, expect: Expect
) -> tuple[Array, Arrangement]:
    """Each row's cells up to its last value. A row with none is one missing step."""
    grid = _observed(table, columns, expect).reshape(table.n_rows, len(columns))
    steps = np.arange(len(columns))
    lengths = np.where(is_missing(grid), 0, steps).max(axis=1) + 1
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
