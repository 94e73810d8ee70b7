"""Where rows lie on their time grid: counted in steps, and said in words."""

from collections.abc import Callable
from typing import Any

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


def observed_rows(data: Sequences) -> Bools:
    """(rows,) whether any column is observed."""
    return np.asarray(~is_missing(data.values.reshape(data.n_steps, -1)).all(axis=1))


def grid_record(data: Sequences) -> dict[str, Any]:
    """The step and the number of absent steps; nothing if the data has no times."""
    if data.times is None or data.step is None:
        return {}
    return {"step": data.step, "n_absent": 0 if data.gaps is None else int(data.gaps.sum())}


def grid_sentence(data: Sequences) -> str:
    """`grid_record` in words. Rows that are only numbered 1, 2, 3 need none."""
    if not grid_record(data) or (data.step == "1" and data.gaps is None):
        return ""
    if data.step == ROW:
        return "Each row is one step, whatever its time."
    if data.gaps is None:
        return f"The time step is {data.step}, and no step is absent."
    absent = f"{data.gaps.sum():,} step(s) are absent, in {np.count_nonzero(data.gaps):,} gap(s)"
    return f"The time step is {data.step}, and {absent}."


def in_time_units(steps: float, step: str | None, text: Callable[[float], str] = cell_text) -> str:
    """So many steps as a length of time; empty if the step has no unit.

    >>> in_time_units(4.5, "10 minutes"), in_time_units(4.5, "row")
    ('45 minutes', '')
    """
    if step is None or step == ROW or not (length := parse_step(step)).unit:
        return ""
    count = text(steps * length.size)
    return f"{count} {length.unit}{'s' * (count != '1')}"
