"""Shaping observations for a family, and refusing those that it cannot take."""

import numpy as np

from markovia.core.errors import ObservationError
from markovia.core.threads import parallel_map
from markovia.core.types import Array, Bools, Floats
from markovia.data.arrays import as_numbers

_MAX_CHECKED_AT_ONCE = 1 << 18


def as_columns(values: Array, n_columns: int) -> Floats:
    """Observations as (steps, n_columns) floats."""
    if (values.shape[1] if values.ndim == 2 else 1) != n_columns:
        raise wrong_shape(values, n_columns)
    return as_numbers(values).reshape(len(values), n_columns)


def wrong_shape(values: Array, n_columns: int) -> ValueError:
    """The error for data whose columns are not the model's."""
    if n_columns == 1:
        remedy = "if each row is a sequence, pass list(data); otherwise choose one column"
    else:
        remedy = f"pass an array of shape (steps, {n_columns}), or a list of such arrays"
    return ValueError(
        f"the model observes {n_columns} column(s), but the data has shape {values.shape}: {remedy}"
    )


def refuse(wrong: Bools, values: Floats, problem: str, hint: str = "") -> None:
    """Raise `ObservationError` for the first entry of (steps, columns) `values` that is `wrong`."""
    if wrong.any():
        step, column = np.argwhere(wrong)[0]
        raise ObservationError(int(step), f"{values[step, column]:.15g} {problem}", hint)


def is_finite(values: Floats) -> bool:
    """Whether no entry is NaN or infinite. It makes no large temporary array."""
    if values.size <= _MAX_CHECKED_AT_ONCE:
        return bool(np.count_nonzero(np.isfinite(values)) == values.size)
    rows = max(_MAX_CHECKED_AT_ONCE * len(values) // values.size, 1)
    slices = [values[first : first + rows] for first in range(0, len(values), rows)]
    return all(parallel_map(lambda rows: bool(np.isfinite(rows).all()), slices))


def require_squarable(magnitudes: Floats) -> None:
    """Refuse to learn from a column whose squares would overflow or underflow."""
    if not ((magnitudes > 1e-140) & (magnitudes < 1e140)).all():
        raise ValueError("the data is too large or too small to square; change its units")


def impute_rows(values: Floats, missing: Bools) -> Floats:
    """A copy with an observed row in place of each missing one, so that all are in the support."""
    imputed = values.copy(order="F")
    np.copyto(imputed, values[missing.argmin()], where=missing[:, None])
    return imputed


def encoded_codes(n_values: int) -> Floats:
    """(n_values, 1) the integer codes 0 ... n_values - 1, as encoded observations."""
    return np.arange(n_values, dtype=np.float64)[:, None]
