"""`Uncertainty`: the table of standard errors and intervals, whichever method gave them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovia.core.display import Displayed, Table
from markovia.core.types import Floats
from markovia.hmm.model import HMM
from markovia.learning.result import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Displayed):
    """Standard errors and intervals, under the names of `model.parameters()` and in their shapes.

    A frozen or forbidden entry has an error of 0. NaN marks one that the method cannot estimate.

    >>> import markovia as mk
    >>> uncertainty = mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson"))
    >>> uncertainty.errors["emissions.rates"].round(2)
    array([1.])
    """

    model: HMM
    errors: dict[str, Floats]
    lower: dict[str, Floats]
    upper: dict[str, Floats]
    level: float
    notes: tuple[str, ...]

    @property
    def estimates(self) -> dict[str, Floats]:
        return self.model.parameters()

    def _sections(self) -> list[str | Table]:
        names, cells = [], []
        for name, values in self.estimates.items():
            axes = index_labels(self.model, name, values.shape)
            columns = values, self.errors[name], self.lower[name], self.upper[name]
            for at in np.ndindex(values.shape):
                place = ", ".join(str(axis[index]) for axis, index in zip(axes, at, strict=True))
                names.append(f"{name.removesuffix('.probabilities')}[{place}]")
                cells.append([column.item(at) for column in columns])
        tail = 50 * (1 - self.level)
        headings = "estimate", "standard error", f"{tail:.3g}%", f"{100 - tail:.4g}%"
        return [Table("", names, headings, cells, whole=True), *self.notes]

    def __repr__(self) -> str:
        return f"Uncertainty(errors={self.errors!r}, level={self.level})"


def index_labels(model: HMM, name: str, shape: tuple[int, ...]) -> list[Sequence[Any]]:
    """The labels along each axis of a parameter: states, symbols, columns or positions."""
    part, *_, parameter = name.split(".") if "." in name else (name, name)
    component: Any = model.parts().get(part, model)
    if part == "emissions":
        inner = getattr(component, "symbols", model.columns) or ()
    else:
        inner = model.states if parameter == "probabilities" else ()
    axes = [inner if parameter in component.shared() else model.states, *[inner] * len(shape)]
    return [axis if len(axis) == n else range(n) for axis, n in zip(axes, shape, strict=False)]


def check_fit(fit: Fit, level: float) -> None:
    """Refuse arguments for which no interval is defined."""
    if not isinstance(fit, Fit):
        raise ValueError(f"pass the result of fit(), not {type(fit).__name__}")
    fit._require_regular(level)
