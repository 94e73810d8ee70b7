"""Choosing covariates for a model."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from markovia.core.checks import numbers
from markovia.core.errors import UnknownNameError, listing
from markovia.core.notes import on_command_line, option
from markovia.core.types import Floats
from markovia.data.levels import categorical_covariate
from markovia.data.nesting import is_table
from markovia.data.sequences import Sequences
from markovia.data.tables.table import matching


def position_of(name: str, known: Sequence[str], noun: str) -> int:
    """Where a name stands, whatever its case and spacing."""
    if len(places := matching(name, known)) != 1:
        raise UnknownNameError(noun, name, known)
    return places[0]


def chosen_covariates(
    data: Sequences, names: Iterable[str], user: str, *, slopes: bool = True
) -> list[str]:
    """The data's own spelling of these covariates, or all that it has. `user` needs them.

    `slopes` says that each gets one, which has no meaning for the codes of three or more levels.
    """
    if not (known := list(data.covariates)):
        where = "" if on_command_line.get() else " of Sequences, from_table or read"
        raise ValueError(
            f"{user} needs covariates, and the data has none; see {option('covariates')}{where}"
        )
    chosen = [known[position_of(name, known, "covariate")] for name in names] or known
    for name in chosen if slopes else ():
        if (levels := data.levels.get(("covariates", name))) and (count := len(levels.labels)) > 2:
            raise categorical_covariate(name, f"and {user} would give its {count} levels one slope")
    return chosen


def resolve_covariates(
    given: Any, names: Sequence[str], shape: tuple[int, ...] | None, needed_by: str
) -> dict[str, Floats]:
    """The values of a model's covariates, from any form in which a caller may give them.

    Args:
        given: a mapping or table, whose names match whatever their case and spacing, and whose
            other columns are ignored; or an array with a column for each of `names`.
        shape: what each is broadcast to, so that one number holds at every step. None leaves
            the shapes as they are.
        needed_by: the subject of the message for one that is not given, such as "a forecast".
    """
    if not names:
        return {}
    if given is None:
        given = {}
    elif not is_table(given):
        table = numbers(given, "the covariates", (0, 1, 2))
        is_row = table.ndim == 1 and len(names) > 1
        columns = list(table.T) if table.ndim == 2 or is_row else [table]
        if len(columns) != len(names):
            raise ValueError(f"the covariates need a column for each of {listing(names)}")
        given = dict(zip(names, columns, strict=True))
    keys = list(getattr(given, "column_names", getattr(given, "columns", given)))
    resolved = {}
    for name in names:
        if len(places := matching(name, list(map(str, keys)))) != 1:
            remedy = f"--covariates {name}=NUMBER, or a table as --covariates FILE"
            if not on_command_line.get():
                remedy = f"covariates={{{name!r}: ...}}"
            raise ValueError(f"{needed_by} needs the covariate {name!r}: pass {remedy}")
        values = numbers(given[keys[places[0]]], f"the covariate {name!r}", (0, 1, 2))
        if shape is not None and values.shape not in ((), shape[-1:], shape):
            wanted = f"one value or {shape[-1]}" if shape else "one value"
            raise ValueError(f"the covariate {name!r} needs {wanted}, not shape {values.shape}")
        resolved[name] = values if shape is None else np.full(shape, values)
    return resolved


def at_each_step(given: Any, names: Sequence[str], steps: int) -> Any:
    """Covariates for `Sequences`. A number holds throughout, and a table gives only `names`."""
    if isinstance(given, Mapping):
        return {
            name: np.full(steps, each) if isinstance(each, Real) else each
            for name, each in given.items()
        }
    if names and is_table(given):
        table = Sequences.from_table(given, names, expect="numbers")
        return dict(zip(names, table.values.reshape(table.n_steps, -1).T, strict=True))
    return given


def require_distinct(terms: Floats, names: Sequence[str]) -> None:
    """Refuse a covariate whose effect could not be told. `terms` is (rows, covariates)."""
    if not terms.size:
        return
    spans = np.ptp(terms, axis=0)
    scaled = (terms - terms.mean(axis=0)) / np.where(spans > 0, spans, np.inf)
    # The diagonal of R is what each column has beyond those before it.
    novel = np.abs(np.diagonal(np.linalg.qr(scaled, mode="r")))
    for at, name in enumerate(names):
        if at >= len(novel) or novel[at] <= 1e-7 * np.linalg.norm(scaled[:, at]):
            cause = "follows from the others" if spans[at] else "never changes"
            raise ValueError(
                f"the covariate {name!r} {cause}, so it has no effect of its own to learn; "
                "leave it out (an intercept is always added)"
            )
