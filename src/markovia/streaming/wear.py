"""A live feed of one machine's readings, and the life that it has left."""

from dataclasses import replace
from typing import Any

import numpy as np

from markovia.core.types import Floats, Ints
from markovia.data import Sequences
from markovia.learning.wear.model import Baseline, WearModel
from markovia.streaming.gaps import NO_ROWS
from markovia.streaming.recent import StreamState, saved_array
from markovia.streaming.stream import Stream, Update


class _KeptBaseline:
    """As a part of a stream's memory."""

    def __init__(self, n_columns: int) -> None:
        self.value = Baseline.empty(1, n_columns)

    def saved(self) -> list[Floats]:
        return list(self.value)

    def restore(self, saved: Any) -> None:
        self.value = Baseline._make(saved_array(each, self.value.means.shape) for each in saved)


class WearStream(Stream):
    """A `Stream` of the stages of a `WearModel`, from when the machine is new.

    >>> import markovia as mk
    >>> stages = mk.HMM(0, [[0.9, 0.1], [0, 1]], mk.Gaussian([0, 10], 1))
    >>> model = mk.WearModel(stages, np.log1p([[10, 30], [0, 2]]), [0, 0], [[0, 9]] * 2, baseline=1)
    >>> stream = WearStream(model)
    >>> _ = stream.extend([50.0, 60.0])
    >>> stream.remaining_life().round()
    array([1., 0., 2.])
    """

    def __init__(self, model: WearModel, *arguments: Any, **options: Any) -> None:
        if not isinstance(model, WearModel):
            raise ValueError(f"this stream follows a WearModel, not a {type(model).__name__}")
        super().__init__(model.hmm, *arguments, **options)
        self.wear, self._baseline = model, _KeptBaseline(model.hmm.emissions.n_columns)
        self._densities = None  # They would not see the baseline.

    def remaining_life(self, level: float = 0.9) -> Floats:
        """(3,) the expected life in steps, and the ends of its interval."""
        return self.wear.lives(self.probabilities[None], np.array([self.n_steps]), level)[:, 0]

    def update(self, observation: Any, covariates: Any = None, time: Any = None) -> Update:
        self.wear.require_new(None if self.n_steps else time)
        return super().update(observation, covariates, time)

    def _extended(self, data: Sequences, absent: Ints = NO_ROWS, skipped: int = 0) -> Update:
        centred, after = self._baseline.value.centred(data, self.wear.baseline)
        update = super()._extended(centred, absent, skipped)
        self._baseline.value = after
        return update

    def _parts(self) -> list[Any]:
        return [*super()._parts(), self._baseline]

    def state(self) -> StreamState:
        return replace(super().state(), model=self.wear)


def stream_class(model: Any) -> type[Stream]:
    """That which follows this model."""
    return WearStream if isinstance(model, WearModel) else Stream
