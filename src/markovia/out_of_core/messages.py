"""The messages that cross from piece to piece of data that is not all at hand.

A piece that continues a sequence repeats the row before it, and takes the message that arrived
there as its entry; the piece before takes its exit from the same row. In one process the messages
are simply handed along. On a cluster that would leave all workers but one idle, so each piece
first guesses its message from its last few rows, as the engine does at its own seams. Every guess
is then checked against the true message, and a piece that was given a wrong one is redone.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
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
from markovia.out_of_core.chunks import Call, Chunk, Chunks
from markovia.out_of_core.spill import shelf

RUN_UP = 4096
"""The rows from which a message is guessed."""


class Handed(NamedTuple):
    """What a piece hands to its neighbour, of the sequence that they share."""

    message: Floats
    log_gain: float
    is_guess: bool = False


class BoundaryMessages:
    """One model's work on pieces. Under a `token`, they are encoded once for all of its shape."""

    def __init__(
        self, pieces: Chunks, model: Model, unknown: str = "error", token: str | None = None
    ) -> None:
        self.pieces, self.model, self.unknown, self.token = pieces, model, unknown, token
        self.handed: dict[tuple[int, bool], Handed] = {}
        """By the piece that gave it, and whether it went backward."""
        self._given: dict[tuple[int, bool], Floats | None] = {}

    def entry(self, piece: int) -> Floats | None:
        return self.handed[piece - 1, False].message if self.pieces.continues[piece] else None

    def exit(self, piece: int) -> Floats | None:
        found = self.handed.get((piece + 1, True))
        return None if found is None else found.message

    def gain(self, piece: int) -> float | None:
        """If its last sequence goes on, this piece's part of that sequence's log total."""
        return self.handed[piece, False].log_gain if self.pieces.continues[piece + 1] else None

    def is_inside(self, piece: int) -> bool:
        """Whether one sequence comes into a piece and goes out of it."""
        start, stop = self.pieces.outline.bounds[piece : piece + 2]
        before, after = self.pieces.sequence_at([start - 1, stop])
        return bool(before == after)

    def each(self, job: Callable[..., Any], arguments: Mapping[int, Call]) -> Iterator[Any]:
        """`job(model, observed, *its arguments)` for some pieces, in the order given."""
        tails, bounds = self.pieces.tails(self.model.emissions.lags + 1), self.pieces.outline.bounds
        visit = partial(_visited, job, self.model, self.unknown, self.token)
        calls = {at: (int(bounds[at]), tails.get(at), *own) for at, own in arguments.items()}
        try:
            yield from self.pieces.map(visit, calls)
        except ObservationError as error:
            raise error.at(error.step, self.pieces.place(error.step)) from None

    def settle(self, look_ahead: bool = False, best: bool = False) -> None:
        """Find every entry, and with `look_ahead` every exit. `best` asks for Viterbi's."""
        later = np.flatnonzero(self.pieces.continues).tolist()
        forward, backward = [(at - 1, False) for at in later], [(at, True) for at in later[::-1]]
        givers = forward + backward if look_ahead else forward
        inside = {at for at in later if self.is_inside(at)}
        if self.pieces.runner.is_parallel:
            self._carry(dict.fromkeys(givers), best, RUN_UP)
            guessed = [giver for giver in givers if self.handed[giver].is_guess]
            self._carry({g: self._incoming(g) if g[0] in inside else None for g in guessed}, best)
        else:
            self._carry(dict.fromkeys(giver for giver in givers if giver[0] not in inside), best)
        waves: dict[int, list[tuple[int, bool]]] = {}
        depth = 0
        for giver in givers:
            depth = depth + 1 if giver[0] in inside else 0
            waves.setdefault(depth, []).append(giver)
        for depth in range(1, len(waves)):
            self._carry({g: self._incoming(g) for g in waves[depth] if self._is_stale(g)}, best)

    def _incoming(self, giver: tuple[int, bool]) -> Floats:
        piece, backward = giver
        return self.handed[piece + 1 if backward else piece - 1, backward].message

    def _is_stale(self, giver: tuple[int, bool]) -> bool:
        given = self._given.get(giver)
        return given is None or not agree(given, self._incoming(giver)).all()

    def _carry(
        self, given: Mapping[tuple[int, bool], Floats | None], best: bool, most: int | None = None
    ) -> None:
        by_piece: dict[int, dict[bool, Floats | None]] = {}
        for (piece, backward), message in given.items():
            by_piece.setdefault(piece, {})[backward] = message
        found = self.each(_handed, {at: (own, best, most) for at, own in by_piece.items()})
        for piece, handed in zip(by_piece, found, strict=True):
            self.handed |= {(piece, backward): each for backward, each in handed.items()}
        self._given |= given


def _visited(
    job: Callable[..., Any],
    model: Model,
    unknown: str,
    token: str | None,
    shard: Chunk,
    start: int,
    earlier: Sequences | None,
    *arguments: Any,
) -> Any:
    """Do a job on one piece, where it lies. Errors come to count their steps in all the data."""
    repeated = 0 if earlier is None else earlier.n_steps

    def encoded() -> EncodedData:
        rows = shard.rows() if earlier is None else shard.after(earlier)
        observed = EncodedData(model, rows, unknown, max(repeated - 1, 0))
        observed.data = bare = copy.copy(observed.data)
        bare.values, bare.covariates = bare.values[:0], {}
        bare.known_states = bare.source_rows = bare.names = bare.elapsed = None
        return observed

    try:
        with encoded() if token is None else shelf(token).kept(start, encoded) as observed:
            return job(model, observed, *arguments)
    except ObservationError as error:
        raise error.at(start - repeated + error.step, "") from None


def _handed(
    model: Model,
    observed: EncodedData,
    given: dict[bool, Floats | None],
    best: bool,
    most: int | None,
) -> dict[bool, Handed]:
    found = {}
    for backward, message in given.items():
        start, stop = (observed.offsets[:2] if backward else observed.offsets[-2:]).tolist()
        if is_guess := most is not None and stop - start > most:
            start, stop = (start, start + RUN_UP) if backward else (stop - RUN_UP, stop)
            message = np.zeros(model.operator.n_expanded)
        part = _between(observed, start, stop)
        trellis = part.trellis(model, *((None, message) if backward else (message, None)))
        found[backward] = carried(trellis, backward, best)._replace(is_guess=is_guess)
    return found


def carried(trellis: engine.Trellis, backward: bool = False, best: bool = False) -> Handed:
    """What a trellis hands on from its last row, or backward from its first."""
    if trellis.offsets[-1] - trellis.offsets[-2] == 1 and not backward:
        return _opening(trellis)
    return Handed(*engine.boundary_message(trellis, backward, best)[1:])


def _opening(trellis: engine.Trellis) -> Handed:
    """Of a sequence's first row. The next piece will take it that a move led into that row."""
    log_start = np.atleast_2d(trellis.log_start)[-1]
    slots = len(log_start)
    row = np.array([trellis.offsets[-2]])
    moves = trellis.transitions
    if callable(logs := moves.log_weights):
        moves = engine.TransitionWeights(moves.graph, lambda rows: logs(rows + row))
    alone = engine.Trellis(np.arange(2), log_start, moves, lambda at: np.zeros((len(at), slots)))
    entered = replace(alone, continues=True)
    surplus = engine.log_likelihoods(entered)[0] - engine.log_likelihoods(alone)[0]
    return Handed(log_start, -surplus)


def _between(observed: EncodedData, start: int, stop: int) -> EncodedData:
    """Rows of one sequence."""
    part, rows = copy.copy(observed), slice(start, stop)
    part.offsets = np.array([0, stop - start])
    if observed.coded is None:
        part.values = observed.values[rows]
    else:
        part.coded = observed.coded[0][rows], observed.coded[1]
    part.known = None if observed.known is None else observed.known[rows]
    part.design = None if observed.design is None else observed.design[rows]
    return part
