"""Scores, probabilities and the best path of data in pieces, exactly as if it were whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from markovia import engine
from markovia.core.types import Array, Floats, Ints
from markovia.data import Sequences
from markovia.engine.cpu.forward import require_possible
from markovia.inference.encoding import EncodedData
from markovia.inference.model import Model
from markovia.out_of_core.chunks import MemoryChunks
from markovia.out_of_core.messages import BoundaryMessages

WINDOW = 1 << 21
CELLS = 1 << 22
"""The most probabilities in a window."""


class Traced(NamedTuple):
    """The best path through one piece."""

    slots: Ints
    """With the repeated row's first, if the piece continues a sequence."""
    log_likelihoods: Floats


def log_likelihoods(relay: BoundaryMessages) -> Floats:
    """(sequences,) the log probability of each."""
    relay.settle()
    pieces, totals = relay.pieces, np.zeros(relay.pieces.n_sequences)
    firsts, lasts = (pieces.sequence_at(pieces.outline.bounds - back) for back in (0, 1))
    # The relay has already scored a piece that ends no sequence.
    ending = [at for at in range(pieces.n_pieces) if firsts[at] != firsts[at + 1]]
    found = relay.each(_scored, {at: (relay.entry(at),) for at in ending})
    for at, own in zip(ending, found, strict=True):
        totals[firsts[at] : firsts[at + 1]] += own[: firsts[at + 1] - firsts[at]]
    for at in np.flatnonzero(pieces.continues).tolist():
        totals[lasts[at]] += relay.gain(at - 1)
    return totals


def _scored(model: Model, observed: EncodedData, entry: Floats | None) -> Floats:
    return engine.log_likelihoods(observed.trellis(model, entry))


def require_all_possible(relay: BoundaryMessages) -> None:
    """Raise the error that names the first impossible step, given a settled relay."""
    for at in range(relay.pieces.n_pieces):
        list(relay.each(_checked, {at: (relay.entry(at),)}))


def require_paths(relay: BoundaryMessages) -> None:
    """The same, but only if it shows at a cut. Otherwise the piece itself will raise it."""
    if any(handed.message.max() == -np.inf for handed in relay.handed.values()):
        require_all_possible(relay)


def _checked(model: Model, observed: EncodedData, entry: Floats | None) -> None:
    trellis = observed.trellis(model, entry)
    require_possible(trellis, engine.log_likelihoods(trellis))


def probabilities(relay: BoundaryMessages, look_ahead: bool) -> Iterator[tuple[int, Floats]]:
    """Each piece's number, and the (steps, states) filter or posterior of its own rows."""
    relay.settle(look_ahead)
    pieces = relay.pieces
    require_paths(relay)
    for first in range(0, pieces.n_pieces, pieces.runner.breadth):
        group = range(first, min(first + pieces.runner.breadth, pieces.n_pieces))
        arguments = {at: (relay.entry(at), relay.exit(at), look_ahead) for at in group}
        for at, found in zip(group, relay.each(_smoothed, arguments), strict=True):
            yield at, found[int(pieces.continues[at]) :]


def _smoothed(
    model: Model, observed: EncodedData, entry: Floats | None, exit: Floats | None, look_ahead: bool
) -> Floats:
    return engine.posterior(observed.trellis(model, entry, exit), look_ahead)


def best_states(relay: BoundaryMessages, totals: Floats) -> Iterator[tuple[int, Ints]]:
    """Each piece's number and its part of the best path, the last piece first.

    Each path's log probability is added to `totals` (sequences,).
    """
    relay.settle(best=True)
    pieces, ending = relay.pieces, None
    require_paths(relay)
    for at in reversed(range(pieces.n_pieces)):
        ((slots, found),) = relay.each(traced, {at: (relay.entry(at), ending)})
        if (gain := relay.gain(at)) is not None:
            found[-1] = gain
        first = pieces.sequence_at(pieces.outline.bounds[at])
        totals[first : first + len(found)] += found
        ending = int(slots[0]) if pieces.continues[at] else None
        yield at, relay.model.operator.states_of(slots[ending is not None :])


def traced(model: Model, observed: EncodedData, entry: Floats | None, ending: int | None) -> Traced:
    """`ending` is the slot in which the path must end, if the sequence goes on."""
    return Traced(*engine.viterbi(observed.trellis(model, entry, pinned(model, ending))))


def pinned(model: Model, slot: int | None) -> Floats | None:
    """The message that allows only this slot."""
    return (
        None if slot is None else np.where(np.arange(model.operator.n_expanded) == slot, 0, -np.inf)
    )


def windowed_path(model: Model, data: Sequences, unknown: str) -> tuple[Ints, Floats]:
    """The states of the best path in the order of the user's rows, and its log probabilities."""
    relay, totals = (
        BoundaryMessages(MemoryChunks(data, WINDOW), model, unknown),
        np.zeros(data.n_sequences),
    )
    path = np.empty(data.n_steps, np.int64)
    _fill(path, best_states(relay, totals), relay, data)
    return path, totals


def windowed_probabilities(model: Model, data: Sequences, unknown: str, look_ahead: bool) -> Floats:
    """(steps, states) in the order of the user's rows."""
    relay = BoundaryMessages(MemoryChunks(data, max(CELLS // model.n_states, 1024)), model, unknown)
    found = np.empty((data.n_steps, model.n_states))
    _fill(found, probabilities(relay, look_ahead), relay, data)
    return found


def _fill(
    whole: Array, parts: Iterator[tuple[int, Array]], relay: BoundaryMessages, data: Sequences
) -> None:
    for at, part in parts:
        steps = slice(*relay.pieces.outline.bounds[at : at + 2])
        whole[steps if data.source_rows is None else data.source_rows[steps]] = part
