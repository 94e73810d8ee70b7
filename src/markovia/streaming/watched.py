"""The streams of many sequences, as one value that can be saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from markovia.core.value import Value
from markovia.streaming.recent import StreamState
from markovia.streaming.stream import Stream
from markovia.streaming.wear import stream_class


@dataclass(frozen=True, eq=False, repr=False)
class Watched(Value):
    """The saved state of `markovia watch`: a stream for each sequence, and their one model."""

    model: Any
    lag: int
    decode: bool
    streams: dict[str, list[Any]]

    def __post_init__(self) -> None:
        self.resumed("error")  # So that loading refuses a damaged file, and names it.

    @classmethod
    def of(cls, streams: Mapping[str, Stream]) -> Self:
        first = next(iter(streams.values()))
        saved = {n: [s.n_steps, s.log_likelihood, s.state().memory] for n, s in streams.items()}
        return cls(first.state().model, first.lag, first.decodes, saved)

    def resumed(self, unknown: str) -> dict[str, Stream]:
        shared = self.model, self.lag, self.decode, unknown
        resume = stream_class(self.model).resume
        return {n: resume(StreamState(*shared, *saved)) for n, saved in self.streams.items()}
