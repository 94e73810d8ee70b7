"""The grid that the times of some sequences lie on, and its absent steps."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from markovia.core.notes import note, option
from markovia.core.types import Array, Ints
from markovia.data.time.steps import ROW, SAMPLE_SIZE, infer_step, parse_step


class Intervals(NamedTuple):
    """Pairs of neighbouring times within sequences."""

    earlier: Array
    later: Array
    zone: datetime.tzinfo | None

    @classmethod
    def sampled(cls, times: Array, offsets: Ints, zone: datetime.tzinfo | None) -> "Intervals":
        """All of them, or of long data a sample."""
        rows = sampled_rows(offsets)
        return cls(times[rows - 1], times[rows], zone)

    def step(self, stated: str | None, default: str | None = None) -> str | None:
        """The user's step; or else a model's, if it suits such times; or else the inferred one."""
        is_usable = default == ROW or (default and parse_step(default).suits(self.later))
        if (name := stated or (default if is_usable else None)) is None:
            return infer_step(*self)
        if name == ROW:
            return name
        step, whose = parse_step(name), "the step" if stated else "the model's step"
        remedy = f"pass another {option('step')}, or {option('step', ROW)} for a step to each row"
        if not step.suits(self.later):
            kind = {"M": "dates", "m": "durations"}.get(self.later.dtype.kind, "plain numbers")
            raise ValueError(f"{whose} is {name}, but the times are {kind}; {remedy}")
        is_apart = self.earlier != self.later
        if is_apart.any() and (step.intervals(*self)[is_apart] <= 0.5).mean() > 0.5:
            raise ValueError(f"{whose} is {name}, but most rows are closer than that; {remedy}")
        return name


def sampled_rows(offsets: Ints) -> Ints:
    """The rows that follow another, or a sample of them. A stride would fall in with the week."""
    if offsets[-1] <= SAMPLE_SIZE:
        rows = np.arange(offsets[-1])
    else:
        rows = np.unique(np.random.default_rng(0).integers(0, offsets[-1], SAMPLE_SIZE))
    return np.asarray(rows[offsets[offsets.searchsorted(rows)] != rows])


def absent_steps(
    times: Array, offsets: Ints, step: str | None, zone: datetime.tzinfo | None
) -> Ints | None:
    """(rows,) the steps that are absent just before each row; None if there are none."""
    if step is None or step == ROW:
        return None
    # An interval of exactly one step, as nearly all are, needs no further arithmetic.
    rows = np.flatnonzero(np.diff(times) != parse_step(step).interval) + 1
    rows = rows[offsets[offsets.searchsorted(rows)] != rows]
    if not len(rows):
        return None
    gaps = np.zeros(len(times), np.int64)
    gaps[rows] = absent = parse_step(step).absent(times[rows - 1], times[rows], zone)
    return gaps if absent.any() else None


def note_gaps(n_steps: int, n_gaps: int, first_after: Any, step: str, has_covariates: bool) -> None:
    """Say how many steps are absent, and after which time the first gap lies."""
    if isinstance(first_after, np.datetime64):
        first_after = np.datetime_as_string(first_after, "auto").replace("T", " ")
    held = ", at which covariates keep their last values" * has_covariates
    note(
        f"the times have a step of {step}, and {n_gaps:,} gap(s), the first after {first_after}. "
        f"These count as {n_steps:,} missing step(s){held}; "
        f"{option('step', ROW)} takes the rows as consecutive"
    )
