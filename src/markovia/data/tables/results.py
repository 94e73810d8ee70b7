"""Results per step as named columns, to be added to the user's table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from markovia.core.types import Array, Label
from markovia.data.arrays import as_array


def flat_columns(
    results: Mapping[str, Any], steps: int, labels: Sequence[Label] | None = None
) -> dict[str, Array]:
    """(steps,) results as they are, and a (steps, states) one as a column for each label."""
    columns: dict[str, Array] = {}
    for name, result in results.items():
        values = as_array(result)
        if values.ndim not in (1, 2) or len(values) != steps:
            raise ValueError(f"{name} has shape {values.shape}, but the table has {steps} rows")
        if values.ndim == 1:
            columns[name] = values
            continue
        suffixes = range(values.shape[1]) if labels is None else labels
        if len(suffixes) != values.shape[1]:
            raise ValueError(f"{name} has {values.shape[1]} columns, for {len(suffixes)} labels")
        for label, column in zip(suffixes, values.T, strict=True):
            heading = f"{name}_{label}"
            # The labels 1 and "1" are different states.
            columns[f"{name}_{label}_2" if heading in columns else heading] = column
    return columns


def unused_names(columns: Mapping[str, Array], existing: Iterable[Any]) -> dict[str, Array]:
    """The columns, with "_2", "_3", ... after each name that is taken in any letter case."""
    taken = {str(name).strip().casefold() for name in existing}
    renamed = {}
    for name, values in columns.items():
        candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
        free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
        taken.add(free.casefold())
        renamed[free] = values
    return renamed
