"""`Estimates`: an array that follows from a fit, with its intervals and the names of its axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.display import Displayed, Table
from markovia.core.frames import data_frame
from markovia.core.types import Array, Bools, Floats

NUMBERS = ("estimate", "standard_error", "lower", "upper")


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Displayed):
    """Four arrays of one shape. The last three are NaN where the data sets no interval.

    >>> import markovia as mk
    >>> log = mk.Sequences(["up", "down", "up", "up"], times=[0, 8, 10, 12], step="row")
    >>> mk.fit_multistate(log, exact=True).sojourn_times().to_frame().round(1)
           estimate  standard_error  lower  upper
    state
    down        2.0             2.0    0.3   14.2
    up         10.0            10.0    1.4   71.0
    """

    estimate: Floats
    standard_error: Floats
    lower: Floats
    upper: Floats
    level: float
    title: str
    axes: dict[str, Sequence[Any]]
    """The labels along each axis, by its name."""
    is_listed: Bools
    """The entries that get a row: not those that the model's form settles, as at 0."""

    def table(self) -> dict[str, Array]:
        """The columns of `to_frame`, after those of its index."""
        places = self.is_listed.nonzero()
        pairs = zip(self.axes.items(), places, strict=True)
        index = {name: np.array(labels, object)[at] for (name, labels), at in pairs}
        return index | {name: getattr(self, name)[places] for name in NUMBERS}

    def to_frame(self) -> Any:
        """A pandas frame, with a row for each entry that is listed."""
        table = self.table()
        index = {name: table.pop(name).tolist() for name in self.axes}
        return data_frame(table, index)

    def _sections(self) -> list[str | Table]:
        table, tail = self.table(), 50 * (1 - self.level)

        def joined(labels: Sequence[Any]) -> str:
            texts = (f"{x:.10g}" if isinstance(x, float) else str(x) for x in labels)
            marks = (" → " if name == "to" else ", " for name in self.axes)
            return "".join(map(str.__add__, marks, texts)).removeprefix(", ")

        rows = list(map(joined, zip(*(table[name] for name in self.axes), strict=True)))
        cells = np.column_stack([table[name] for name in NUMBERS])
        headings = "estimate", "standard error", f"{tail:.3g}%", f"{100 - tail:.4g}%"
        shown = np.where(np.isnan(cells), None, cells)  # type: ignore[call-overload]
        return [Table(self.title, rows, headings, shown, joined([*self.axes]), whole=True)]

    def __repr__(self) -> str:
        return f"Estimates({self.title!r}, estimate={self.estimate!r})"
