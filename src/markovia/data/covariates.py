"""Covariates: their values, in every form in which a caller may give them."""

from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from markovia.core.checks import require
from markovia.core.errors import ObservationError, UnknownNameError, listing
from markovia.core.labels import is_missing
from markovia.core.notes import on_command_line
from markovia.core.types import Array, Bools, Floats, Ints
from markovia.data import levels
from markovia.data.arrays import as_array, as_numbers, is_sequence, is_table, parts_of
from markovia.data.nesting import per_step
from markovia.data.tables.table import matching


def resolve_covariates(
    given: Any,
    names: Sequence[str],
    shape: tuple[int, ...] | None,
    need: str = "the model needs the covariate",
    offsets: Ints | None = None,
) -> dict[str, Array]:
    """New arrays of a model's covariates, from any form in which a caller may give them.

    Each is floats, or objects if it has text. A missing value passes, since a model may do without
    one, as at a first step. In the future, which has the shape (sequences, steps), none may be.

    Args:
        given: a mapping or table, whose names match whatever their case and spacing, and whose
            other columns are ignored; an array with a column for each of `names`; or a list of
            these, one for each sequence. A column may also be a list with one for each sequence.
        shape: what each is broadcast to, so that one number holds at every step. None leaves
            the shapes as they are.
        need: how the message for one that is not given begins.
        offsets: those of the sequences, to check lists against.

    >>> resolve_covariates({"Wind": 2, "site": "a"}, ["wind"], (3,))
    {'wind': array([2., 2., 2.])}
    """
    if not names:
        return {}
    columns = {} if given is None else _by_name(given, names, shape[-1] if shape else None)
    known, resolved = list(columns), {}
    for name in names:
        if len(positions := matching(name, known)) != 1:
            remedy = f"--covariates {name}=NUMBER, or a table as --covariates FILE"
            if not on_command_line.get():
                remedy = f"covariates={{{name!r}: ...}}"
            raise ValueError(f"{need} {name!r}: pass {remedy}")
        column = columns[known[positions[0]]]
        is_flat = shape is not None and len(shape) == 1
        values, _ = _read_column(name, column, is_flat, offsets)
        values = values.reshape(()) if shape == () and values.size == 1 else values
        if shape is not None and values.shape not in ((), shape[-1:], shape):
            noun = "values" if is_flat else "future values"
            wanted = f"{shape[-1]} {noun} or one" if shape and shape[-1] > 1 else "one value"
            actual = f"a column of {len(values)}" if values.ndim == 1 else f"shape {values.shape}"
            raise ValueError(f"the covariate {name!r} needs {wanted}, not {actual}")
        if shape and not is_flat:
            checked = np.where(is_missing(values), np.nan, 0) if values.dtype == object else values
            require(np.isfinite(checked), checked, f"the covariate {name!r}", "finite")
        resolved[name] = np.full(values.shape if shape is None else shape, values)
    return resolved


def read_covariates(given: Any, offsets: Ints) -> tuple[dict[str, Array], levels.ByColumn]:
    """Every covariate in an argument of `Sequences`, and the levels of the categorical ones."""
    columns, declared = {}, {}
    for name, column in _by_name(given, (), int(offsets[-1])).items():
        columns[name], declared[name] = _read_column(name, column, True, offsets)
    return columns, levels.keyed("covariates", declared)


def _by_name(given: Any, names: Sequence[str], steps: int | None) -> dict[str, Any]:
    """Each column as it was given. Those of an array are called `names`, or "x0", "x1", ..."""
    if isinstance(given, dict | Mapping):
        return {str(name): column for name, column in given.items()}
    if isinstance(given, str):
        raise ValueError(
            f"covariates takes values, as in {{{given!r}: values}}; "
            "to name a table's column, use Sequences.from_table"
        )
    if is_table(given):
        table = given.collect() if hasattr(type(given), "collect") else given
        index = table.index.names if hasattr(type(table), "iloc") else ()
        wanted = [level for level in index if level and matching(str(level), names)]
        columns = {str(level): table.index.get_level_values(level) for level in wanted}
        headings = table.column_names if hasattr(type(table), "column_names") else table.columns
        return columns | {str(heading): table[heading] for heading in headings}
    if (parts := parts_of(given)) and (is_table(parts[0]) or steps not in (None, len(parts))):
        tables = [_by_name(part, names, len(part) if is_sequence(part) else 1) for part in parts]
        if any(table.keys() != tables[0].keys() for table in tables):
            raise ValueError("the sequences differ in their covariates")
        return {name: [table[name] for table in tables] for name in tables[0]}
    if fields := getattr(getattr(given, "dtype", None), "names", None):  # A record array.
        return {name: given[name] for name in fields}
    # A row of a pandas table has names for its index, and must never be read by position.
    is_named = hasattr(given, "iloc") and all(isinstance(key, str) for key in given.index[:1])
    if names and is_named and (len(names) > 1 or matching(names[0], list(given.index))):
        return _by_name(dict(given), names, steps)
    if isinstance(name := getattr(given, "name", None), str) and name:
        return {name: given}
    array = as_array(given) if is_sequence(given) else np.array(given)
    is_row = array.ndim == 1 and len(names) > 1 and not levels.levels_of(given)
    unnamed = list(array.T) if array.ndim > 1 or is_row else [given]
    if names and len(unnamed) != len(names):
        raise ValueError(f"the covariates need a column for each of {listing(names)}")
    return dict(zip(names or (f"x{at}" for at in range(len(unnamed))), unnamed, strict=True))


def _read_column(
    name: str, column: Any, joins_sequences: bool, offsets: Ints | None
) -> tuple[Array, levels.Levels | None]:
    """One covariate as floats, or as objects if it has text, and any levels that it declares."""
    if type(column) is np.ndarray and column.dtype.kind in "fiub":
        return column.astype(np.float64, copy=False), None
    if isinstance(column, float | Real):
        return np.array(column, np.float64), None
    parts = parts_of(column)
    declared = levels.pooled_levels(parts) if parts else levels.levels_of(column)
    if parts and joins_sequences:
        array = per_step(column, offsets, f"covariate {name!r}")
    else:
        array = as_array(column) if is_sequence(column) else np.array(column, dtype=object)
    try:
        return as_numbers(array if array.ndim else array[None]).reshape(array.shape), declared
    except ObservationError as error:
        if any(isinstance(value, str) for value in array.flat):
            return array.astype(object), declared
        if any(hasattr(value, "closed") for value in array.flat):  # The intervals of pandas.cut.
            return np.where(
                is_missing(array), np.array(None), array.astype(str).astype(object)
            ), declared
        raise ValueError(f"covariate {name!r}: {error}") from None


def numeric_covariate(name: str, column: Array) -> Floats:
    """The floats of a covariate that a model takes for a measurement."""
    try:
        return as_numbers(column) if column.ndim else as_numbers(column[None])[0]
    except ObservationError as error:
        hint = f"to use its values as categories, fit a formula such as '~ {name}'"
        problem = f"in the covariate {name!r}, {error.problem}"
        raise ObservationError(error.step, problem, hint) from None


def position_of(name: str, known: Sequence[str], noun: str) -> int:
    """The position of a name, whatever its case and spacing."""
    if len(positions := matching(name, known)) != 1:
        raise UnknownNameError(noun, name, known)
    return positions[0]


def require_distinct(terms: Floats, names: Sequence[str], is_free: Bools | None = None) -> None:
    """Refuse a constant or collinear covariate, whose effect is not identifiable.

    `terms` is (rows, covariates). `is_free` says if the intercept, and then each slope, is learned.
    """
    if is_free is not None:
        terms, names = terms[:, is_free[1:]], list(compress(names, is_free[1:]))
    if not terms.size:
        return
    centred = terms if is_free is not None and not is_free[0] else terms - terms.mean(axis=0)
    ranges = np.ptp(terms, axis=0) if centred is not terms else np.abs(terms).max(axis=0)
    scaled = centred / np.where(ranges > 0, ranges, np.inf)
    # The diagonal of R is the norm of each column's residual on those before it.
    residuals = np.abs(np.diagonal(np.linalg.qr(scaled, mode="r")))
    for at, name in enumerate(names):
        if at >= len(residuals) or residuals[at] <= 1e-7 * np.linalg.norm(scaled[:, at]):
            cause = "follows from the others" if ranges[at] else "never changes"
            raise ValueError(
                f"the covariate {name!r} {cause}, so it has no effect of its own to learn; "
                "leave it out (an intercept is added by itself)"
            )
