"""Where rows lie on their time grid: counted in steps, and said in words."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from markovia.core.display import cell_text
from markovia.core.labels import is_missing
from markovia.core.types import Bools, Ints
from markovia.data.sequences import Sequences
from markovia.data.time.steps import ROW, parse_step


def step_numbers(data: Sequences) -> Ints:
    """(rows,) each row's step, counted through all the sequences and their absent steps."""
    rows = np.arange(data.n_steps)
    return rows if data.gaps is None else rows + data.gaps.cumsum()


def steps_since_first(data: Sequences) -> Ints:
    """(rows,) each row's step within its sequence, from 0 and with the absent steps counted."""
    steps = step_numbers(data)
    return np.asarray(steps - steps[data.offsets[:-1]].repeat(data.lengths))


def observed_rows(data: Sequences) -> Bools:
    """(rows,) whether any column is observed."""
    return np.asarray(~is_missing(data.values.reshape(data.n_steps, -1)).all(axis=1))


def grid_record(data: Any) -> dict[str, Any]:
    """The step and the number of absent steps, of `Sequences` or a scan; nothing with no times."""
    counts = _gap_counts(data)
    return {"step": data.step, "n_absent": counts[0]} if counts and data.step else {}


def grid_sentence(data: Any) -> str:
    """`grid_record` in words. Rows that are only numbered 1, 2, 3 need none."""
    if not ((counts := _gap_counts(data)) and data.step) or (data.step, counts[0]) == ("1", 0):
        return ""
    if data.step == ROW:
        return "Each row is one step, whatever its time."
    absent = "{:,} step(s) are absent, in {:,} gap(s)".format(*counts)
    return f"The time step is {data.step}, and {absent if counts[0] else 'no step is absent'}."


def _gap_counts(data: Any) -> tuple[int, int] | None:
    """The number of absent steps, and of the gaps that they form. None with no times."""
    if not isinstance(data, Sequences):
        return cast(tuple[int, int] | None, data.gap_counts)
    gaps = np.zeros(0, int) if data.gaps is None else data.gaps
    return None if data.times is None else (int(gaps.sum()), int(np.count_nonzero(gaps)))


def in_time_units(steps: float, step: str | None, text: Callable[[float], str] = cell_text) -> str:
    """So many steps as a length of time; empty if the step has no unit.

    >>> in_time_units(4.5, "10 minutes"), in_time_units(4.5, "row")
    ('45 minutes', '')
    """
    if step is None or step == ROW or not (length := parse_step(step)).unit:
        return ""
    count = text(steps * length.size)
    return f"{count} {length.unit}{'s' * (count != '1')}"
