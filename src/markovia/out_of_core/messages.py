"""Chunked message passing: the forward and backward messages at the boundaries between chunks.

A chunk that continues a sequence repeats the last row of the chunk before. The forward message at
that row is its `alpha_in`, and the backward message there is the earlier chunk's `beta_in`. Given
both, a chunk's part of any inference is exact and independent of the other chunks.

One process passes the messages along in order. On a cluster that would leave all workers but one
idle, so each chunk first guesses its message from a warm-up, as the engine does between its
subsequences. Every guess is then checked, and a chunk that received a wrong one is redone.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from markovia import engine
from markovia.core.errors import ObservationError
from markovia.core.types import Floats
from markovia.data import Sequences
from markovia.engine.cpu.passes import agree
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Call, Chunk, Chunks

WARM_UP = 4096
"""The rows before a boundary from which its message is guessed."""

Message = Floats | None
"""A boundary message in logs; None where no sequence crosses the boundary."""
_Sender = tuple[int, bool]
"""A chunk, and whether it sends backward."""


class Outgoing(NamedTuple):
    """What a chunk sends to its neighbour, about the sequence that they share."""

    message: Floats
    log_scale: float
    """The chunk's term in the log-likelihood of that sequence."""
    is_guess: bool = False


class BoundaryMessages:
    """The boundary messages of one model on chunked data, and the means to run a job on each chunk.

    With the name of a spill `cache`, a chunk is encoded once for all models of the same shape.
    """

    def __init__(
        self, chunks: Chunks, model: Model, unknown: str = "error", cache: str | None = None
    ) -> None:
        self.chunks, self.model, self._unknown, self._cache = chunks, model, unknown, cache
        self.sent: dict[_Sender, Outgoing] = {}
        self._received: dict[_Sender, Message] = {}
        """The incoming message from which each of `sent` was computed."""

    def alpha_in(self, at: int) -> Message:
        return self.sent[at - 1, False].message if self.chunks.continues[at] else None

    def beta_in(self, at: int) -> Message:
        return self.sent[at + 1, True].message if (at + 1, True) in self.sent else None

    def log_scale(self, at: int) -> float | None:
        """If a chunk's last sequence continues, its term in that sequence's log-likelihood."""
        return self.sent[at, False].log_scale if self.chunks.continues[at + 1] else None

    def each(self, job: Callable[..., Any], arguments: Mapping[int, Call]) -> Iterator[Any]:
        """`job(model, encoded chunk, *its arguments)` for some chunks, in the order given."""
        overlaps, bounds = (
            self.chunks.overlaps(self.model.lags + 1),
            self.chunks.index.bounds,
        )
        run = partial(_run_on_chunk, job, self.model, self._unknown, self._cache)
        calls = {at: (int(bounds[at]), overlaps.get(at), *arguments[at]) for at in arguments}
        try:
            yield from self.chunks.map(run, calls)
        except ObservationError as error:
            raise error.at(error.step, self.chunks.place(error.step)) from None

    def propagate(self, smooth: bool = False, max_plus: bool = False) -> None:
        """Compute every entry, and with `smooth` every exit. `max_plus` asks for Viterbi's."""
        continuing = np.flatnonzero(self.chunks.continues).tolist()
        senders = [(at - 1, False) for at in continuing]
        senders += [(at, True) for at in reversed(continuing) if smooth]
        # Only a chunk that lies wholly inside one sequence must receive before it can send.
        bounds, sequence_at = self.chunks.index.bounds, self.chunks.sequence_at
        inner = set(np.flatnonzero(sequence_at(bounds[:-1] - 1) == sequence_at(bounds[1:])))
        if self.chunks.runner.is_parallel:
            self._send(dict.fromkeys(senders), max_plus, may_guess=True)
            guessed = [sender for sender in senders if self.sent[sender].is_guess]
            self._send({s: self._incoming(s) if s[0] in inner else None for s in guessed}, max_plus)
        else:
            self._send(dict.fromkeys(s for s in senders if s[0] not in inner), max_plus)
        # The senders at one distance from the end of their sequence can be checked together.
        by_distance: dict[int, list[_Sender]] = {}
        distance = 0
        for sender in senders:
            if distance := distance + 1 if sender[0] in inner else 0:
                by_distance.setdefault(distance, []).append(sender)
        for group in by_distance.values():
            self._send({s: self._incoming(s) for s in group if self._is_stale(s)}, max_plus)

    def _incoming(self, sender: _Sender) -> Floats:
        at, backward = sender
        return self.sent[at + 1 if backward else at - 1, backward].message

    def _is_stale(self, sender: _Sender) -> bool:
        received = self._received.get(sender)
        return received is None or not agree(received, self._incoming(sender)).all()

    def _send(
        self, incoming: Mapping[_Sender, Message], max_plus: bool, may_guess: bool = False
    ) -> None:
        """Compute what these senders send, given what they receive."""
        by_chunk: dict[int, dict[bool, Message]] = {}
        for (at, backward), message in incoming.items():
            by_chunk.setdefault(at, {})[backward] = message
        results = self.each(_outgoing, {at: (by_chunk[at], max_plus, may_guess) for at in by_chunk})
        for at, by_direction in zip(by_chunk, results, strict=True):
            self.sent |= {(at, backward): sent for backward, sent in by_direction.items()}
        self._received |= incoming


def _run_on_chunk(
    job: Callable[..., Any],
    model: Model,
    unknown: str,
    cache: str | None,
    chunk: Chunk,
    start: int,
    tail: Sequences | None,
    *arguments: Any,
) -> Any:
    """Run a job on the chunk that begins at step `start`. Errors count steps in all the data."""
    n_repeated = 0 if tail is None else tail.n_steps

    def encode() -> EncodedData:
        data = chunk.load() if tail is None else chunk.load_after(tail)
        return EncodedData(model, data, unknown, max(n_repeated - 1, 0)).without_raw_data()

    try:
        encoded = encode() if cache is None else spill.cache(cache).get_or_make(start, encode)
        with encoded:
            return job(model, encoded, *arguments)
    except ObservationError as error:
        raise error.at(start - n_repeated + error.step, "") from None


def _outgoing(
    model: Model,
    encoded: EncodedData,
    incoming: dict[bool, Message],
    max_plus: bool,
    may_guess: bool,
) -> dict[bool, Outgoing]:
    """What a chunk sends in each direction: forward from its last sequence, back from its first."""
    sent = {}
    for backward, message in incoming.items():
        start, stop = (encoded.offsets[:2] if backward else encoded.offsets[-2:]).tolist()
        if is_guess := may_guess and stop - start > WARM_UP:
            start, stop = (start, start + WARM_UP) if backward else (stop - WARM_UP, stop)
            message = np.zeros(model.expanded.n_expanded)
        alpha_in, beta_in = (None, message) if backward else (message, None)
        trellis = encoded.slice(start, stop).trellis(model, alpha_in, beta_in)
        sent[backward] = outgoing(trellis, backward, max_plus)._replace(is_guess=is_guess)
    return sent


def outgoing(trellis: engine.Trellis, backward: bool = False, max_plus: bool = False) -> Outgoing:
    """What a trellis sends forward from its last row, or backward from its first."""
    return Outgoing(*engine.boundary_message(trellis, backward, max_plus)[1:])
