"""How far the estimates of a fit can be trusted: the record that both methods return."""

from collections.abc import Iterator, Sequence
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

    A frozen or forbidden entry has an error of 0. NaN marks one that the method cannot judge.

    >>> import markovia as mk
    >>> found = mk.standard_errors(mk.fit([3, 5, 4, 4], 1, "poisson"))
    >>> found.errors["emissions.rates"].round(2)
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

    def _entries(self) -> Iterator[tuple[str, list[float]]]:
        for name, values in self.estimates.items():
            axes = index_labels(self.model, name, values.shape)
            for at in np.ndindex(values.shape):
                place = ", ".join(str(axis[index]) for axis, index in zip(axes, at, strict=True))
                cells = values, self.errors[name], self.lower[name], self.upper[name]
                row = [each.item(at) for each in cells]
                yield f"{name.removesuffix('.probabilities')}[{place}]", row

    def _sections(self) -> list[str | Table]:
        names, cells = zip(*self._entries(), strict=True)
        tail = 50 * (1 - self.level)
        headings = "estimate", "error", f"{tail:.3g}%", f"{100 - tail:.4g}%"
        return [Table("", names, headings, cells, whole=True), *self.notes]

    def __repr__(self) -> str:
        return f"Uncertainty(errors={self.errors!r}, level={self.level})"


def index_labels(model: HMM, name: str, shape: tuple[int, ...]) -> list[Sequence[Any]]:
    """What each index of a parameter stands for."""
    part, *_, own = name.split(".") if "." in name else (name, name)
    holder: Any = model.parts().get(part, model)
    if part == "emissions":
        inner = getattr(holder, "symbols", model.columns) or ()
    else:
        inner = model.states if own == "probabilities" else ()
    labels = [inner if own in holder.shared() else model.states, *[inner] * len(shape)]
    return [each if len(each) == n else range(n) for each, n in zip(labels, shape, strict=False)]


def flattened(model: HMM) -> Floats:
    """Every entry of every parameter, in one vector."""
    return np.concatenate([each.ravel() for each in model.parameters().values()])


def by_name(model: HMM, entries: Floats) -> dict[str, Floats]:
    """The inverse of `flattened`."""
    like = model.parameters()
    pieces = np.split(entries, np.cumsum([each.size for each in like.values()])[:-1])
    return {name: piece.reshape(like[name].shape) for name, piece in zip(like, pieces, strict=True)}


def check(fit: Fit, level: float) -> None:
    """Refuse what has no meaningful interval."""
    if not isinstance(fit, Fit):
        raise ValueError(f"pass the result of fit(), not {type(fit).__name__}")
    fit.source.require_unchanged()
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does; it is {level!r}")
    if fit.collapsed_states:
        raise ValueError("a state of this fit has collapsed, so its estimates have no errors")
