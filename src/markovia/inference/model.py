"""What inference needs of a model. `HMM` is the class that has it."""

from typing import Protocol

from markovia.core.labels import Labels
from markovia.core.types import Floats
from markovia.emissions.base import Emissions
from markovia.transitions.base import Transitions


class Model(Protocol):
    """The attributes of `HMM`, which documents them."""

    start: Floats
    operator: Transitions
    emissions: Emissions
    states: Labels
    n_states: int
    columns: tuple[str, ...] | None
    left_out: tuple[int, ...] | None

    @property
    def covariates(self) -> tuple[str, ...]: ...
