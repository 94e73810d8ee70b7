"""The fields of `Sequences`: how each is converted, and checked against the others.

The kernels index by `offsets` with no bounds check, so every length is checked here.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.types import Array, Floats, Ints
from markovia.data.arrays import as_array
from markovia.data.covariates import read_covariates
from markovia.data.levels import ByColumn, keyed, levels_of, renamed
from markovia.data.nesting import Fields, per_step
from markovia.data.time.grid import Intervals, absent_steps, note_gaps
from markovia.data.time.order import time_order
from markovia.data.time.steps import step_name
from markovia.data.time.values import Times


class ReadOnlyDict(dict[Any, Any]):
    """A dict that copies can share. Unlike a `MappingProxyType`, it can be pickled."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Sequences cannot be changed; .replace(covariates=...) gives new ones")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyDict, (dict(self),)


_UNITS = {"known_states": "step", "source_rows": "step", "times": "step"}
_UNITS |= {"weights": "sequence", "names": "sequence", "elapsed": "sequence"}
OPTIONAL: Fields = dict.fromkeys(("columns", "step", "time_zone", "is_step_stated", *_UNITS))
OPTIONAL |= dict.fromkeys(("covariates", "levels"), ReadOnlyDict())
"""The fields that data may lack, with the value that each then has."""


def set_values(fields: Fields, values: Array, lengths: Any, offsets: Ints | None = None) -> None:
    """Store the values and their division into sequences: by checked offsets, or else lengths."""
    if values.ndim not in (1, 2):
        raise ValueError(
            f"the data has shape {values.shape}, not (steps,), (steps, columns) "
            "or (sequences, steps, columns)"
        )
    steps = len(values)
    if offsets is None:
        if not values.size:
            raise ValueError("the data is empty")
        offsets = one_sequence(steps) if lengths is None else _from_lengths(lengths, steps)
    elif offsets[-1] != steps:
        raise ValueError(f"lengths sum to {offsets[-1]}, but the data has {steps} steps")
    fields["values"], fields["n_steps"] = values, steps
    fields["offsets"], fields["n_sequences"] = offsets, len(offsets) - 1


@lru_cache(maxsize=64)
def one_sequence(steps: int) -> Ints:
    return read_only(np.array((0, steps)))


def _from_lengths(lengths: Any, steps: int) -> Ints:
    counts = numbers(lengths, "lengths", 1)
    require((counts >= 1) & (counts == counts.round()), counts, "lengths", "whole and at least 1")
    if (ends := counts.cumsum())[-1] != steps:
        raise ValueError(f"lengths sum to {ends[-1]:.0f}, but the data has {steps} steps")
    return read_only(np.concatenate(((0,), ends.astype(np.int64))))


def read_only(offsets: Ints) -> Ints:
    """The same array, which can now be shared."""
    offsets.setflags(write=False)
    return offsets


def as_offsets(given: Any) -> Ints:
    """A checked, read-only copy."""
    offsets = np.array(given)
    is_vector = offsets.dtype.kind in "iu" and offsets.ndim == 1 and len(offsets) > 1
    if not is_vector or offsets[0] or np.count_nonzero(offsets[1:] <= offsets[:-1]):
        raise ValueError("offsets must be whole numbers that rise from 0")
    return read_only(offsets.astype(np.int64, copy=False))


def as_weights(given: Any, may_all_be_zero: bool = False) -> Floats:
    """A checked copy. In a part of larger data, every weight may be 0."""
    weights = numbers(given, "weights", 1)
    require(weights >= 0, weights, "weights", "at least 0")
    if not (may_all_be_zero or weights.any()):
        raise ValueError("every weight is 0")
    return weights


def as_columns(names: Any) -> tuple[str, ...] | None:
    """Column names, from one name or several."""
    return names if names is None else (names,) if isinstance(names, str) else tuple(names)


def set_optional(fields: Fields, changes: Fields) -> None:
    """Convert and store the `changes` that `set_values` does not take, and check every length."""
    offsets, levels = fields["offsets"], changes.get("levels", fields["levels"]) or {}
    for name, given in changes.items():
        if name in ("values", "lengths", "offsets", "levels"):
            continue
        if given is None:
            given = OPTIONAL.get(name)
        elif name == "covariates":
            columns, new_levels = read_covariates(given, offsets)
            given, levels = ReadOnlyDict(columns), levels | new_levels
        elif name == "weights":
            given = as_weights(given, type(given) is np.ndarray)
        elif name == "known_states":
            if type(given) is not np.ndarray:
                levels = levels | keyed("known_states", {None: levels_of(given)})
            given = per_step(given, offsets, name)
        elif name in ("names", "source_rows", "elapsed"):
            given = as_array(given)
        fields[name] = given
    if levels is not fields["levels"]:
        fields["levels"] = ReadOnlyDict(levels) if levels else OPTIONAL["levels"]
    _check_lengths(fields)


def set_times(fields: Fields, times: Times, step: Any, default: str | None = None) -> None:
    """Store the times, put the rows in their order, settle the step, and note any gaps.

    `step` is the user's, and `default` a model's.
    """
    fields["times"], fields["time_zone"] = times
    _check_length(times.values, "times", "step", fields["n_steps"])
    if (order := time_order(times.values, fields["offsets"], (), not times.zone)) is not None:
        for name in ("values", "known_states", "times"):
            fields[name] = None if fields[name] is None else fields[name][order]
        rows, covariates = fields["source_rows"], fields["covariates"]
        fields["source_rows"] = order if rows is None else rows[order]
        fields["covariates"] = ReadOnlyDict({n: column[order] for n, column in covariates.items()})
    grid = fields["times"], fields["offsets"]
    stated, zone = step_name(step), times.zone
    fields["step"] = Intervals.sampled(*grid, zone).step(stated, default)
    fields["is_step_stated"] = stated is not None
    if (gaps := absent_steps(*grid, fields["step"], zone)) is not None:
        rows, has_covariates = np.flatnonzero(gaps), bool(fields["covariates"])
        note_gaps(int(gaps.sum()), len(rows), grid[0][rows[0] - 1], fields["step"], has_covariates)
    fields["gaps"] = gaps


def levels_after(fields: Fields, changes: Fields) -> ByColumn:
    """The levels that still hold. New values or known states in a plain array share the old."""
    levels, covariates = fields["levels"], changes.get("covariates", fields["covariates"])
    if "columns" in changes and "values" not in changes:
        levels = renamed(levels, fields["columns"], changes["columns"])

    def is_kept(role: str, name: str | None) -> bool:
        if role == "covariates":
            old = fields[role].get(name)
            return isinstance(covariates, Mapping) and covariates.get(name) is old
        argument = "values" if role == "columns" else role
        return argument not in changes or type(changes[argument]) is np.ndarray

    return {key: levels[key] for key in levels if is_kept(*key)}


def _check_lengths(fields: Fields) -> None:
    values, columns = fields["values"], fields["columns"]
    # Values may have been dropped to save memory, which leaves no columns.
    if columns and values.ndim == 2 and values.shape[1] not in (len(columns), 0):
        raise ValueError(f"{len(columns)} columns are named, but the data has {values.shape[1]}")
    for name, column in fields["covariates"].items():
        _check_length(column, f"covariate {name!r}", "step", len(values))
    for name, unit in _UNITS.items():
        if fields[name] is not None:
            _check_length(fields[name], name, unit, fields[f"n_{unit}s"])


def _check_length(column: Array, name: str, unit: str, count: int) -> None:
    if column.shape != (count,):
        raise ValueError(f"{name} needs one value per {unit} ({count}), not shape {column.shape}")
