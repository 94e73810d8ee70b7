"""What inference needs of a model."""

from typing import Any, Protocol

from markovia.core.labels import Labels
from markovia.core.types import Floats
from markovia.emissions.base import Emissions
from markovia.transitions.base import Transitions
from markovia.transitions.start import Start


class Model(Protocol):
    """The attributes of `HMM`, which documents them."""

    start: Any
    start_model: Start
    operator: Transitions
    expanded: Transitions
    emissions: Emissions
    states: Labels
    n_states: int
    columns: tuple[str, ...] | None
    left_out: tuple[int, ...] | None
    step: str | None

    @property
    def covariates(self) -> tuple[str, ...]: ...

    @property
    def lags(self) -> int: ...

    @property
    def _log_start(self) -> Floats: ...
