"""The fields of `Sequences`: how each is converted, and checked against the others.

The kernels index by `offsets` with no bounds check, so every length is checked here.
"""

from typing import Any, NoReturn

import numpy as np

from markovia.core.checks import numbers, require
from markovia.core.types import Array, Floats, Ints
from markovia.data.arrays import as_array
from markovia.data.covariates import read_covariates
from markovia.data.gathering import Fields, per_step
from markovia.data.levels import keyed, levels_of


class ReadOnlyDict(dict[Any, Any]):
    """A dict that copies can share. Unlike a `MappingProxyType`, it can be pickled."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Sequences cannot be changed; .replace(covariates=...) gives new ones")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyDict, (dict(self),)


_PER_SEQUENCE = ("weights", "names", "elapsed")
OPTIONAL: Fields = dict.fromkeys(("columns", "known_states", "source_rows", *_PER_SEQUENCE))
OPTIONAL |= dict.fromkeys(("covariates", "levels"), ReadOnlyDict())
"""The fields that data may lack, with the value that each then has."""


def shape_fields(values: Array, lengths: Any = None, offsets: Any = None) -> Fields:
    """The values with their division into sequences; one sequence, unless either is given."""
    if values.ndim not in (1, 2):
        raise ValueError(
            f"the data has shape {values.shape}, not (steps,) or (steps, columns); "
            "for several sequences pass a list of arrays"
        )
    if not values.size:
        raise ValueError("the data is empty")
    steps = len(values)
    if offsets is None:
        offsets = np.array((0, steps)) if lengths is None else _from_lengths(lengths, steps)
        offsets.setflags(write=False)
    elif offsets[-1] != steps:
        raise ValueError(f"lengths sum to {offsets[-1]}, but the data has {steps} steps")
    return {"values": values, "offsets": offsets, "n_steps": steps, "n_sequences": len(offsets) - 1}


def _from_lengths(lengths: Any, steps: int) -> Ints:
    counts = numbers(lengths, "lengths", 1)
    require((counts >= 1) & (counts == counts.round()), counts, "lengths", "whole and at least 1")
    if counts.sum() != steps:
        raise ValueError(f"lengths sum to {counts.sum():.0f}, but the data has {steps} steps")
    return np.concatenate(((0,), counts.astype(np.int64).cumsum()))


def as_offsets(given: Any) -> Ints:
    """A checked, read-only copy."""
    offsets = np.array(given)
    is_vector = offsets.dtype.kind in "iu" and offsets.ndim == 1 and len(offsets) > 1
    if not is_vector or offsets[0] or np.count_nonzero(offsets[1:] <= offsets[:-1]):
        raise ValueError("offsets must be whole numbers that rise from 0")
    offsets = offsets.astype(np.int64, copy=False)
    offsets.setflags(write=False)
    return offsets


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
    """Convert the `OPTIONAL` ones among `changes` into `fields`, and check every length."""
    offsets, levels = fields["offsets"], changes.get("levels", fields["levels"]) or {}
    for name, given in changes.items():
        if name not in OPTIONAL or name == "levels":
            continue
        if given is None:
            given = OPTIONAL[name]
        elif name == "covariates":
            columns, new_levels = read_covariates(given, offsets)
            given, levels = ReadOnlyDict(columns), levels | new_levels
        elif name == "weights":
            given = as_weights(given, type(given) is np.ndarray)
        elif name == "known_states":
            if type(given) is not np.ndarray:
                levels = levels | keyed("known_states", {None: levels_of(given)})
            given = per_step(given, offsets, name)
        elif name != "columns":
            given = as_array(given)
        fields[name] = given
    if levels is not fields["levels"]:
        fields["levels"] = ReadOnlyDict(levels) if levels else OPTIONAL["levels"]
    _check_lengths(fields)


def _check_lengths(fields: Fields) -> None:
    steps, values, columns = fields["n_steps"], fields["values"], fields["columns"]
    if columns and values.ndim == 2 and len(columns) != values.shape[1]:
        raise ValueError(f"{len(columns)} columns are named, but the data has {values.shape[1]}")
    for name, column in fields["covariates"].items():
        _check_length(column, f"covariate {name!r}", "step", steps)
    for name in ("known_states", "source_rows"):
        if fields[name] is not None:
            _check_length(fields[name], name, "step", steps)
    for name in _PER_SEQUENCE:
        if fields[name] is not None:
            _check_length(fields[name], name, "sequence", fields["n_sequences"])


def _check_length(column: Array, name: str, unit: str, count: int) -> None:
    if column.shape != (count,):
        raise ValueError(f"{name} needs one value per {unit} ({count}), not shape {column.shape}")
